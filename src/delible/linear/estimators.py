"""scikit-learn estimators over the exact linear models. They validate; `LinearModel` does the work."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.multiclass import OneVsRestClassifier

from delible.base.estimator import SupervisedEstimator
from delible.base.familiar import blank_copy, require, with_names
from delible.base.inputs import checked_jobs
from delible.base.labels import warn_of_absent_classes
from delible.base.records import Batch
from delible.linear.model import LinearModel
from delible.linear.settings import Settings, check_values, check_weights, checked_settings
from delible.linear.solution import Solution

__all__ = ["LogisticRegression", "Ridge", "RidgeClassifier"]


_RIDGE_SOLVERS = ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga"]
_LOGISTIC_SOLVERS = ["lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"]
_ONLY_L2 = "Only the L2 penalty has an optimum that exact sums decide."


class _Linear(SupervisedEstimator):
    # For pickles from before these were taken:
    tol, solver = 1e-4, "auto"
    max_iter: int | None = None
    random_state: Any = None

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

    @property
    def n_iter_(self) -> np.ndarray:
        """Always 1, for code that reads it. A true count would depend on earlier changes."""
        return self._read(lambda *_: np.ones(1, np.int32))

    def to_sklearn(self) -> Any:
        """A plain scikit-learn model that predicts the same, to rounding, for SHAP or ONNX. The copy does not forget.

        A logistic regression of more than two classes becomes a `OneVsRestClassifier`.
        """
        return self._copied(self._solution)

    def _copied(self, solution: Solution) -> Any:
        raise NotImplementedError


class _Ridge(_Linear):
    copy_X, positive = True, False  # for pickles from before these were taken

    def _ridge_settings(self, kind: str, class_weight: Any) -> Settings:
        require("positive", self.positive, [False], "Exact sums give only the optimum without bounds.")
        require("solver", self.solver, _RIDGE_SOLVERS)
        return checked_settings(kind, self.alpha, self.fit_intercept, self.scale, class_weight)


def _given(copy: Any, slopes: np.ndarray, intercepts: Any) -> Any:
    copy.coef_, copy.intercept_ = slopes, intercepts
    return copy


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


class Ridge(MultiOutputMixin, RegressorMixin, _Ridge):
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
    copy_X, max_iter, tol, solver, random_state
        These are scikit-learn's, and are ignored: the fit always reaches the optimum.
    positive : bool, default=False
        True is refused.

    Examples
    --------
    >>> model = Ridge(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 5, 100], ids=["a", "b", "c", "d"])
    >>> model.forget("d").rows_removed
    1
    >>> model.coef_.tolist(), model.intercept_
    ([2.0], 1.0)
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        scale: bool = False,
        n_jobs: int | None = None,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.scale, self.n_jobs = alpha, fit_intercept, scale, n_jobs
        self.copy_X, self.max_iter, self.tol = copy_X, max_iter, tol
        self.solver, self.positive, self.random_state = solver, positive, random_state

    def _settings(self) -> Settings:
        return self._ridge_settings("ridge", None)

    def _copied(self, solution: Solution) -> Any:
        copy, slopes, intercepts = blank_copy(linear_model.Ridge(), self), solution.slopes(), solution.intercepts()
        return _given(copy, slopes[0], intercepts[0]) if len(slopes) == 1 else _given(copy, slopes, intercepts)

    def predict(self, X: Any) -> np.ndarray:
        """Of shape (n_samples,), or (n_samples, n_targets) for several targets."""
        return self._from_scores(X, _flat)

    @property
    def intercept_(self) -> Any:
        intercepts = self._solution.intercepts()
        return float(intercepts[0]) if len(intercepts) == 1 else intercepts


class RidgeClassifier(_LinearClassifier, _Ridge):
    """`Ridge` on targets of 1 for a row's own class and −1 for the others.

    **Exact**, like `Ridge`. All classes share one set of sums, so many classes cost little more than two.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        "balanced" follows the kept rows. As in scikit-learn's, it counts them without their `sample_weight`.
    alpha, fit_intercept, scale, n_jobs, copy_X, max_iter, tol, solver, positive, random_state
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
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.class_weight = alpha, fit_intercept, class_weight
        self.copy_X, self.max_iter, self.tol = copy_X, max_iter, tol
        self.solver, self.positive, self.random_state = solver, positive, random_state
        self.scale, self.n_jobs = scale, n_jobs

    def _settings(self) -> Settings:
        return self._ridge_settings("ridge_classifier", self.class_weight)

    def _copied(self, solution: Solution) -> Any:
        copy = blank_copy(linear_model.RidgeClassifier(), self, solution.labels)
        return _given(copy, solution.slopes(), solution.intercepts())


class LogisticRegression(_LinearClassifier):
    """Logistic regression with an L2 penalty, which forgets and adds rows exactly.

    **Exact**, like `Ridge`. It is fitted with a broken line in place of the logistic curve, and always to that
    line's optimum, so it needs no solver, tolerance or limit on iterations. More than two classes are fitted one
    against the rest, as by scikit-learn's `OneVsRestClassifier`.

    Parameters
    ----------
    C : float, default=1.0
        One over the penalty. It may be infinite.
    class_weight : dict, "balanced" or None, default=None
        "balanced" follows the kept rows, and gives each class the same total weight as the rest.
    fit_intercept, scale, n_jobs
        As for `Ridge`.
    penalty, l1_ratio, multi_class
        These are scikit-learn's. `penalty=None` is an infinite `C`. An L1 penalty and "multinomial" are refused.
    solver, max_iter, tol, dual, intercept_scaling, warm_start, random_state, verbose
        Ignored, except that "liblinear" with an intercept is refused, since it would penalise that.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [1], [4], [5], [9]], ["no", "no", "yes", "yes", "maybe"])
    >>> model.forget(4).rows_removed
    1
    >>> model.classes_.tolist(), model.predict([[9]]).tolist()
    (['no', 'yes'], ['yes'])
    """

    # For pickles from before these were taken:
    solver, max_iter, multi_class, intercept_scaling, dual, warm_start, verbose = (
        "lbfgs",
        100,
        "ovr",
        1.0,
        False,
        False,
        0,
    )
    penalty: str | None = "l2"
    l1_ratio: float | None = 0.0

    def __init__(
        self,
        C: float = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        scale: bool = False,
        n_jobs: int | None = None,
        penalty: str | None = "l2",
        l1_ratio: float | None = 0.0,
        solver: str = "lbfgs",
        multi_class: str = "ovr",
        max_iter: int = 100,
        tol: float = 1e-4,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.C, self.fit_intercept, self.class_weight = C, fit_intercept, class_weight
        self.penalty, self.l1_ratio, self.solver, self.multi_class = penalty, l1_ratio, solver, multi_class
        self.max_iter, self.tol, self.dual, self.intercept_scaling = max_iter, tol, dual, intercept_scaling
        self.warm_start, self.random_state, self.verbose = warm_start, random_state, verbose
        self.scale, self.n_jobs = scale, n_jobs

    def _settings(self) -> Settings:
        if self.penalty not in ("deprecated", "elasticnet"):  # which leave it to l1_ratio
            require("penalty", self.penalty, ["l2", None], _ONLY_L2)
        require("l1_ratio", self.l1_ratio, [0, None], _ONLY_L2)
        if self.multi_class not in ("deprecated", "auto"):
            require("multi_class", self.multi_class, ["ovr"], "Each class is fitted against the rest.")
        if self.solver != "liblinear" or self.fit_intercept:
            reason = "It would penalise the intercept. Leave solver out." if self.solver == "liblinear" else None
            require("solver", self.solver, _LOGISTIC_SOLVERS, reason)
        strength = np.inf if self.penalty is None else self.C
        return checked_settings("logistic", strength, self.fit_intercept, self.scale, self.class_weight)

    def _copied(self, solution: Solution) -> Any:
        slopes, intercepts, plain = solution.slopes(), solution.intercepts(), linear_model.LogisticRegression()
        if len(solution.labels) <= 2:
            return _given(blank_copy(plain, self, solution.labels), slopes, intercepts)
        copy = blank_copy(OneVsRestClassifier(plain), self, solution.labels)
        for at, one in enumerate(copy.estimators_):
            _given(with_names(one, self), slopes[[at]], intercepts[[at]])
        return copy

    def predict_proba(self, X: Any) -> np.ndarray:
        """Of shape (n_samples, n_classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._from_scores(X, Solution.log_probabilities)

    @property
    def coef_(self) -> np.ndarray:
        """Of shape (n_classes, n_features), or (1, n_features) for two classes. In the columns' own units."""
        return self._solution.slopes()
