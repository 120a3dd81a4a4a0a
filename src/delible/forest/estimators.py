"""scikit-learn estimators over the exact forest. They validate; `Model` does the work."""

import math
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_regressor

from delible.base import inputs
from delible.base.categories import TableEstimator
from delible.base.labels import checked_class_weight, warn_of_absent_classes
from delible.base.records import ArrayRecords, Batch
from delible.errors import InputError
from delible.forest.model import Forest, Model
from delible.forest.settings import Settings

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]


class _ExactForest(TableEstimator):
    oob_score: bool

    def _new_model(self, batch: Batch) -> Model:
        params = self.get_params(deep=False)
        n_jobs, self.seed_ = inputs.checked_jobs(params.pop("n_jobs")), inputs.seed_of(params.pop("random_state"))
        if not isinstance(params.pop("oob_score"), bool | np.bool_):
            raise InputError(f"oob_score must be True or False, not {self.oob_score!r}.")
        params["class_weight"] = checked_class_weight(params.get("class_weight"))
        del params["categorical_features"]
        settings = Settings(is_regressor(self), seed=self.seed_, categories=self._categories, **params)
        fitted = Model(settings, batch, n_jobs)
        warn_of_absent_classes(params["class_weight"], fitted.read(lambda _, forest: forest.classes.labels))
        return fitted

    def _means(self, values: np.ndarray, forest: Forest) -> np.ndarray:
        return forest.grower.predictor().predict(values, self._model.threads)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity, of shape (n_features,). It is computed when asked for."""
        return self._read(lambda _, forest: forest.importances(self._model.threads))

    def _out_of_bag(self) -> tuple[np.ndarray, np.ndarray]:
        """Each kept row's out-of-bag means, and its target or class number."""
        if not self.oob_score:
            raise AttributeError("Out-of-bag attributes need oob_score=True.")

        def read(records: ArrayRecords, forest: Forest) -> tuple[np.ndarray, np.ndarray]:
            return forest.out_of_bag(records), forest.grower.outcomes[records.members(), 0]

        return self._read(read)

    @property
    def oob_score_(self) -> float:
        """Accuracy, or R², of each row by the trees that do not have that person. Rows in every tree are left out."""
        means, targets = self._out_of_bag()
        is_scored = ~np.isnan(means[:, 0])
        return self._score(means[is_scored], targets[is_scored]) if is_scored.any() else math.nan

    def _score(self, means: np.ndarray, targets: np.ndarray) -> float:
        raise NotImplementedError

    def __dir__(self) -> list[str]:
        # A notebook displays what is listed here. These take a pass over the rows, and two show each person's target.
        costly = ("feature_importances_", "oob_score_", "oob_prediction_", "oob_decision_function_")
        return [name for name in super().__dir__() if name not in costly]


class RandomForestClassifier(ClassifierMixin, _ExactForest):
    """A random forest that forgets and adds rows exactly.

    **Exact**: after any `forget` and `add`, every tree is bit for bit that of a fresh fit on the kept records. Give it
    raw values, with NaN for blanks: it needs no scaler, and one before it in a `Pipeline` does not forget.

    Parameters
    ----------
    n_estimators : int, default=100
    max_depth : int, default=None
    min_samples_split : int or float, default=2
    min_samples_leaf : int or float, default=1
        Both count a tree's own rows. A float is a share of all the current rows.
    min_weight_fraction_leaf : float, default=0.0
        A share of the weight that a tree can expect: `max_samples` of the current total, rounded to within about 3%.
    max_features : "sqrt", "log2", int, float or None, default="sqrt"
        The candidates at each node, not counting features that are constant there.
    max_samples : float, default=0.5
        The share of people in each tree. It takes the place of the bootstrap.
    class_weight : dict, "balanced" or None, default=None
        Balanced weights follow the current rows, rounded to within about 3%.
    categorical_features : list of int, str or bool, default=None
        The columns of categories, by position, name or mask. They may hold text or numbers. None is a frame's columns
        of text.
    oob_score : bool, default=False
        Whether to offer `oob_score_` and `oob_decision_function_`. They are computed when asked for.
    random_state : int, generator or None, default=0
        None or a generator is drawn once, into `seed_`.
    n_jobs : int, default=None
        Threads. None is all cores, or OMP_NUM_THREADS if that is less. It never changes a result.

    Examples
    --------
    >>> model = RandomForestClassifier().fit([[0], [1], [10], [11], [30]], list("nnyyz"), ids=list("abcde"))
    >>> model.forget("e").rows_removed
    1
    >>> model.classes_.tolist(), model.predict([[30]]).tolist()
    (['n', 'y'], ['y'])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_samples: float = 0.5,
        class_weight: Any = None,
        categorical_features: Any = None,
        oob_score: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators, self.max_depth, self.max_features = n_estimators, max_depth, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_samples, self.class_weight, self.oob_score = max_samples, class_weight, oob_score
        self.categorical_features, self.random_state, self.n_jobs = categorical_features, random_state, n_jobs

    def predict_proba(self, X: Any) -> np.ndarray:
        """The trees' mean share of each class, of shape (n_samples, n_classes)."""
        return self._apply(X, self._means)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; of two equally likely, the first."""
        return self._apply(X, lambda values, forest: forest.classes.labels[self._means(values, forest).argmax(axis=1)])

    @property
    def classes_(self) -> np.ndarray:
        """The labels that some kept row has, in order."""
        return self._read(lambda _, forest: forest.classes.labels.copy())

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """Each kept row's class shares by the trees that do not have that person, or NaN, in the order given."""
        return self._out_of_bag()[0]

    def _score(self, means: np.ndarray, targets: np.ndarray) -> float:
        return float((means.argmax(axis=1) == targets).mean())


class RandomForestRegressor(RegressorMixin, _ExactForest):
    """A random forest for a quantity. **Exact**, like `RandomForestClassifier`.

    Parameters
    ----------
    max_features : "sqrt", "log2", int, float or None, default=1/3
    oob_score : bool, default=False
        Whether to offer `oob_score_` and `oob_prediction_`.
    n_estimators, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_samples
    categorical_features, random_state, n_jobs
        As for `RandomForestClassifier`.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1 / 3,
        max_samples: float = 0.5,
        categorical_features: Any = None,
        oob_score: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators, self.max_depth, self.max_features = n_estimators, max_depth, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_samples, self.oob_score = max_samples, oob_score
        self.categorical_features, self.random_state, self.n_jobs = categorical_features, random_state, n_jobs

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' leaves."""
        return self._apply(X, self._means)[:, 0]

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each kept row's prediction by the trees that do not have that person, or NaN, in the order given."""
        return self._out_of_bag()[0][:, 0]

    def _score(self, means: np.ndarray, targets: np.ndarray) -> float:
        """Summed exactly, so that the rows' order does not show."""
        spread = math.fsum((targets - math.fsum(targets) / len(targets)) ** 2)
        return 1 - math.fsum((targets - means[:, 0]) ** 2) / spread if spread else math.nan
