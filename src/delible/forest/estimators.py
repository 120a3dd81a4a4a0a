"""scikit-learn estimators over the exact forest. They validate; `Model` does the work."""

import math
from typing import Any, ClassVar

import numpy as np
from sklearn import ensemble
from sklearn.base import ClassifierMixin, RegressorMixin, is_regressor

from delible.base import inputs
from delible.base.categories import TableEstimator
from delible.base.familiar import blank_copy, require
from delible.base.labels import checked_class_weight, warn_of_absent_classes
from delible.base.records import ArrayRecords, Batch
from delible.errors import InputError
from delible.forest.copies import sklearn_trees
from delible.forest.model import Forest, Model
from delible.forest.settings import Settings

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]


_WHOLE_TREE = "It weighs a tree's branches against each other, and an erasure regrows each from its own rows alone."
#: scikit-learn's arguments that are taken only at these values, and why.
_FIXED: dict[str, tuple[list[Any], str]] = {
    "max_leaf_nodes": ([None], f"{_WHOLE_TREE} Use max_depth or min_samples_leaf."),
    "ccp_alpha": ([0], f"{_WHOLE_TREE} Use max_depth or min_samples_leaf."),
    "min_impurity_decrease": ([0], "It is a share of a whole tree's weight, which every erasure changes."),
    "warm_start": ([False], "Trees from an earlier fit would not forget. Use add for more rows."),
}
_SETTINGS = (
    *("n_estimators", "max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"),
    "max_features",
)


class _ExactForest(TableEstimator):
    _CRITERIA: ClassVar[list[str]]
    oob_score: Any
    max_samples: Any
    # For pickles from before these were taken:
    bootstrap, warm_start, verbose, min_impurity_decrease, ccp_alpha = True, False, 0, 0.0, 0.0
    max_leaf_nodes: Any = None
    monotonic_cst: Any = None

    def _new_model(self, batch: Batch) -> Model:
        params = self.get_params(deep=False)
        self._check_familiar(params)
        n_jobs, self.seed_ = inputs.checked_jobs(params["n_jobs"]), inputs.seed_of(params["random_state"])
        own = {name: params[name] for name in _SETTINGS} | {"max_samples": self._share(), "seed": self.seed_}
        class_weight = checked_class_weight(params.get("class_weight"))
        settings = Settings(is_regressor(self), class_weight=class_weight, categories=self._categories, **own)
        fitted = Model(settings, batch, n_jobs)
        warn_of_absent_classes(class_weight, fitted.read(lambda _, forest: forest.classes.labels))
        return fitted

    def _check_familiar(self, params: dict[str, Any]) -> None:
        require(
            "criterion", params["criterion"], self._CRITERIA, "Splits are chosen from exact sums, which give no other."
        )
        for name, (allowed, reason) in _FIXED.items():
            require(name, params[name], allowed, reason)
        if np.any(self.monotonic_cst):
            raise InputError(f"monotonic_cst must be None or all 0. {_WHOLE_TREE}")
        if str(params.get("class_weight")) == "balanced_subsample":
            raise InputError(
                'class_weight="balanced_subsample" would move with each erasure from a tree. Use "balanced".'
            )
        if not callable(self.oob_score):
            require("oob_score", self.oob_score, [False, True])

    def _share(self) -> Any:
        require("bootstrap", self.bootstrap, [True, False])
        if self.bootstrap:
            return Settings.max_samples if self.max_samples is None else self.max_samples
        reason = "With bootstrap=False, every tree has everyone."
        require("max_samples", self.max_samples, [None, Settings.max_samples, 1.0], reason)
        require("oob_score", self.oob_score, [False], reason)
        return 1.0

    def to_sklearn(self) -> Any:
        """A plain scikit-learn forest that predicts the same, for SHAP or ONNX. The copy does not forget.

        It rounds its input to float32, so a value within that rounding of a threshold may go the other way. A forest
        for which that moves over 1% of its rows is refused, as is one with a split on categories.
        """

        def copied(records: ArrayRecords, forest: Forest) -> Any:
            kind = ensemble.RandomForestRegressor if is_regressor(self) else ensemble.RandomForestClassifier
            copy = blank_copy(kind(1, random_state=0), self, None if is_regressor(self) else forest.classes.labels)
            copy.estimators_ = sklearn_trees(forest.grower, records, copy.estimators_[0])
            return copy.set_params(n_estimators=len(copy.estimators_))

        return self._read(copied)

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
        if not is_scored.any():
            return math.nan
        means, targets = means[is_scored], targets[is_scored]
        if not callable(self.oob_score):
            return self._score(means, targets)
        if is_regressor(self):
            return self.oob_score(targets, means[:, 0])
        return self.oob_score(*self.classes_[[targets.astype(int), means.argmax(axis=1)]])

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
    max_samples : float or None, default=0.5
        The share of people in each tree. It takes the place of the bootstrap. None is 0.5 too.
    bootstrap : bool, default=True
        False gives every tree everyone.
    class_weight : dict, "balanced" or None, default=None
        Balanced weights follow the current rows, rounded to within about 3%.
    categorical_features : list of int, str or bool, default=None
        The columns of categories, by position, name or mask. They may hold text or numbers. None is a frame's columns
        of text.
    oob_score : bool or callable, default=False
        Whether to offer `oob_score_` and `oob_decision_function_`. They are computed when asked for. A function of the
        true and the predicted targets takes the place of accuracy.
    random_state : int, generator or None, default=0
        None or a generator is drawn once, into `seed_`.
    n_jobs : int, default=None
        Threads. None is all cores, or OMP_NUM_THREADS if that is less. It never changes a result.
    criterion, max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst, warm_start
        These are scikit-learn's. Any value but the default is refused, with the reason.
    verbose
        Ignored.

    Examples
    --------
    >>> model = RandomForestClassifier().fit([[0], [1], [10], [11], [30]], list("nnyyz"), ids=list("abcde"))
    >>> model.forget("e").rows_removed
    1
    >>> model.classes_.tolist(), model.predict([[30]]).tolist()
    (['n', 'y'], ['y'])
    """

    _CRITERIA: ClassVar = ["gini"]
    criterion = "gini"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_samples: float | None = 0.5,
        class_weight: Any = None,
        categorical_features: Any = None,
        oob_score: Any = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        criterion: str = "gini",
        bootstrap: bool = True,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_estimators, self.max_depth, self.max_features = n_estimators, max_depth, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_samples, self.class_weight, self.oob_score = max_samples, class_weight, oob_score
        self.categorical_features, self.random_state, self.n_jobs = categorical_features, random_state, n_jobs
        self.criterion, self.bootstrap, self.max_leaf_nodes = criterion, bootstrap, max_leaf_nodes
        self.min_impurity_decrease, self.ccp_alpha, self.monotonic_cst = min_impurity_decrease, ccp_alpha, monotonic_cst
        self.warm_start, self.verbose = warm_start, verbose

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
    oob_score : bool or callable, default=False
        Whether to offer `oob_score_` and `oob_prediction_`.
    n_estimators, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_samples
    bootstrap, categorical_features, random_state, n_jobs, criterion, max_leaf_nodes, min_impurity_decrease, ccp_alpha
    monotonic_cst, warm_start, verbose
        As for `RandomForestClassifier`.
    """

    _CRITERIA: ClassVar = ["squared_error", "friedman_mse"]  # which choose the same splits
    criterion = "squared_error"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1 / 3,
        max_samples: float | None = 0.5,
        categorical_features: Any = None,
        oob_score: Any = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        criterion: str = "squared_error",
        bootstrap: bool = True,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_estimators, self.max_depth, self.max_features = n_estimators, max_depth, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_samples, self.oob_score = max_samples, oob_score
        self.categorical_features, self.random_state, self.n_jobs = categorical_features, random_state, n_jobs
        self.criterion, self.bootstrap, self.max_leaf_nodes = criterion, bootstrap, max_leaf_nodes
        self.min_impurity_decrease, self.ccp_alpha, self.monotonic_cst = min_impurity_decrease, ccp_alpha, monotonic_cst
        self.warm_start, self.verbose = warm_start, verbose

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
