"""scikit-learn estimators over the exact linear models. They validate; `LinearModel` does the work."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from delible.base.estimator import SupervisedEstimator
from delible.base.inputs import checked_jobs
from delible.base.labels import warn_of_absent_classes
from delible.base.records import Batch
from delible.linear.model import LinearModel
from delible.linear.settings import Settings, check_values, check_weights, checked_settings
from delible.linear.solution import Solution

__all__ = ["LogisticRegression", "Ridge", "RidgeClassifier"]


class _Linear(SupervisedEstimator):
    def _settings(self) -> Settings:
        raise NotImplementedError

    def _new_model(self, batch: Batch) -> LinearModel:
        settings = self._settings()
        settings.check_size(batch.values.shape[1], 1)
        model = LinearModel(settings, batch, checked_jobs(self.n_jobs))
        warn_of_absent_classes(settings.class_weight, model.read(lambda _, state: state.solution.labels))
        return model

    def _values(self, X: Any, reset: bool = False, least: int = 1) -> np.ndarray:
        check_values(values := super()._values(X, reset, least))
        return values

    def _batch(self, values: Any, y: Any, ids: Any, sample_weight: Any) -> Batch:
        check_weights((batch := super()._batch(values, y, ids, sample_weight)).weights)
        return batch

    def _from_scores(self, X: Any, function: Callable[[Solution, np.ndarray], np.ndarray]) -> np.ndarray:
        model, values = self._model_and_values(X)
        solution = model.read(lambda _, state: state.solution)
        return function(solution, solution.scores(values, model.threads))

    @property
    def _solution(self) -> Solution:
        """A change replaces it whole, so it can be read without the lock."""
        return self._read(lambda _, state: state.solution)

    @property
    def coef_(self) -> np.ndarray:
        """In the columns' own units, with or without `scale`. As in scikit-learn, one output's are flat."""
        slopes = self._solution.slopes()
        return slopes[0] if len(slopes) == 1 else slopes

    @property
    def intercept_(self) -> Any:
        return self._solution.intercepts()


def _flat(_: Solution, scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class _LinearClassifier(ClassifierMixin, _Linear):
    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for each class; for two classes, only for the second."""
        return self._from_scores(X, _flat)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score; of two that score the same, the first."""
        return self._from_scores(X, lambda solution, scores: solution.labels[solution.codes(scores)])

    @property
    def classes_(self) -> np.ndarray:
        """The labels of the kept rows, in order. A class goes with its last row."""
        return self._solution.labels.copy()


class Ridge(MultiOutputMixin, RegressorMixin, _Linear):
    """Least squares with an L2 penalty, which forgets and adds rows exactly.

    **Exact**: after any `forget` and `add`, the model is bit for bit a fresh fit on the kept records. A change amends
    exact sums and solves them again. A scaler before it in a `Pipeline` does not forget: use `scale=True`,
    or `delible.make_pipeline`.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty, from 0. One serves all targets.
    fit_intercept : bool, default=True
    scale : bool, default=False
        Weigh each coefficient's penalty by its column's current variance. That equals a `StandardScaler` in front,
        and forgets with the model.
    n_jobs : int, default=None
        Threads. None is all cores, or OMP_NUM_THREADS if that is less. It never changes a result.

    Examples
    --------
    >>> model = Ridge(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 5, 100], ids=["a", "b", "c", "d"])
    >>> model.forget("d").rows_removed
    1
    >>> model.coef_.tolist(), model.intercept_
    ([2.0], 1.0)
    """

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, scale: bool = False, n_jobs: int | None = None
    ) -> None:
        self.alpha, self.fit_intercept, self.scale, self.n_jobs = alpha, fit_intercept, scale, n_jobs

    def _settings(self) -> Settings:
        return checked_settings("ridge", self.alpha, self.fit_intercept, self.scale, None)

    def predict(self, X: Any) -> np.ndarray:
        """Of shape (n_samples,), or (n_samples, n_targets) for several targets."""
        return self._from_scores(X, _flat)

    @property
    def intercept_(self) -> Any:
        intercepts = self._solution.intercepts()
        return float(intercepts[0]) if len(intercepts) == 1 else intercepts


class RidgeClassifier(_LinearClassifier):
    """`Ridge` on targets of 1 for a row's own class and −1 for the others.

    **Exact**, like `Ridge`. All classes share one set of sums, so many classes cost little more than two.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        "balanced" follows the kept rows. As in scikit-learn's, it counts them without their `sample_weight`.
    alpha, fit_intercept, scale, n_jobs
        As for `Ridge`.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        scale: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.class_weight = alpha, fit_intercept, class_weight
        self.scale, self.n_jobs = scale, n_jobs

    def _settings(self) -> Settings:
        return checked_settings("ridge_classifier", self.alpha, self.fit_intercept, self.scale, self.class_weight)


class LogisticRegression(_LinearClassifier):
    """Logistic regression with an L2 penalty, which forgets and adds rows exactly.

    **Exact**, like `Ridge`. It is fitted with a broken line in place of the logistic curve, and always to that
    line's optimum, so it has no solver, tolerance or limit on iterations. More than two classes are fitted one against
    the rest, as by scikit-learn's `OneVsRestClassifier`.

    Parameters
    ----------
    C : float, default=1.0
        One over the penalty. It may be infinite.
    class_weight : dict, "balanced" or None, default=None
        "balanced" follows the kept rows, and gives each class the same total weight as the rest.
    fit_intercept, scale, n_jobs
        As for `Ridge`.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [1], [4], [5], [9]], ["no", "no", "yes", "yes", "maybe"])
    >>> model.forget(4).rows_removed
    1
    >>> model.classes_.tolist(), model.predict([[9]]).tolist()
    (['no', 'yes'], ['yes'])
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        scale: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.fit_intercept, self.class_weight = C, fit_intercept, class_weight
        self.scale, self.n_jobs = scale, n_jobs

    def _settings(self) -> Settings:
        return checked_settings("logistic", self.C, self.fit_intercept, self.scale, self.class_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Of shape (n_samples, n_classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._from_scores(X, Solution.log_probabilities)

    @property
    def coef_(self) -> np.ndarray:
        """Of shape (n_classes, n_features), or (1, n_features) for two classes. In the columns' own units."""
        return self._solution.slopes()
