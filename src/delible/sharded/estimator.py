"""The scikit-learn side of `Sharded`: it validates, and joins the shards' answers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from delible.base import inputs
from delible.base.estimator import SupervisedEstimator
from delible.base.records import Batch
from delible.checks import check_count
from delible.errors import InputError
from delible.sharded.cells import cells_of, layout_of
from delible.sharded.model import Settings, ShardedModel
from delible.sharded.template import checked_template

MOST_SHARDS = 4096


def _wrapped_has(name: str, joined: bool = True) -> Callable[["Sharded"], bool]:
    """Unless several shards' answers can be `joined`, the method needs one shard."""
    return lambda self: hasattr(self.estimator, name) and (joined or self.n_shards == 1)


class Sharded(MetaEstimatorMixin, SupervisedEstimator):
    """Any estimator or `Pipeline`, which forgets by being fitted again on the person's shard.

    **Exact** on one version of the wrapped library, one platform and one number of its threads, if the estimator
    repeats itself when given the same rows and seeds. `verify` tests that. People are dealt to shards by a hash of
    the id, and each shard's copy of the estimator is fitted on its rows in an order that only they decide.

    Parameters
    ----------
    estimator : unfitted estimator
        It gets float64 numbers, and any text as it came: an array, a pandas frame or a list of texts.
    n_shards : int, default=1
        More make a change quicker, and cost accuracy. They need a classifier, whose probabilities or votes are
        averaged, or a regressor.
    random_state : int, generator or None, default=0
        Seeds each `random_state` within the estimator that is None.
    n_jobs : int, default=1
        How many shards are fitted at once, in threads. None is all cores.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> model = Sharded(KNeighborsClassifier(1)).fit([[0], [5], [9]], ["a", "b", "c"], ids=["ann", "bob", "cy"])
    >>> model.forget("bob").rows_removed
    1
    >>> model.predict([[5]]).tolist(), model.verify()
    (['c'], True)
    """

    def __init__(self, estimator: Any, n_shards: int = 1, *, random_state: Any = 0, n_jobs: int | None = 1) -> None:
        self.estimator, self.n_shards, self.random_state, self.n_jobs = estimator, n_shards, random_state, n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, ids: Any = None) -> Self:
        """Fit copies of the estimator. `ids` says who owns each row; the default is each row's position here."""
        return self._fit(X, y, ids, sample_weight)

    def add(self, X: Any, y: Any = None, sample_weight: Any = None, *, ids: Any) -> Self:
        """Add rows, in place, and fit their shards again. An id that is there gains rows."""
        if (y is None) != self._read(lambda records, _: records.targets is None):
            raise InputError("Pass y to add if, and only if, it was passed to fit.")
        return self._add(X, y, ids, sample_weight)

    def _new_model(self, batch: Batch) -> ShardedModel:
        template = checked_template(self.estimator)
        check_count("n_shards", self.n_shards)
        if self.n_shards > (most := MOST_SHARDS if self._supervised else 1):
            raise InputError(f"n_shards must be at most {most:,} for this estimator, not {self.n_shards:,}.")
        self.seed_ = inputs.seed_of(self.random_state)
        settings = Settings(template, int(self.n_shards), self.seed_, self._layout)
        return ShardedModel(settings, batch, inputs.checked_jobs(self.n_jobs))

    @property
    def _supervised(self) -> bool:
        return is_classifier(self) or is_regressor(self)

    def _values(self, X: Any, reset: bool = False, least: int = 1) -> np.ndarray:
        X = X if hasattr(X, "iloc") or not hasattr(X, "to_pandas") else X.to_pandas()
        if reset:
            self._layout = layout_of(X)
        if self._layout.numeric:
            return super()._values(X, reset, least)
        cells = cells_of(X, self._layout)
        validate_data(self, X if hasattr(X, "columns") else cells, reset=reset, skip_check_array=True)
        if len(cells) < least:
            raise InputError("X has no rows.")
        return cells

    def _targets(self, y: Any) -> Any:
        if self._supervised:
            return super()._targets(y)
        if y is None:
            return None
        return inputs.real_targets(y, True) if np.asarray(y).dtype.kind == "f" else inputs.class_targets(y)

    def _ask(self, X: Any) -> tuple[Any, list[Any]]:
        """The rows as the estimators take them, and the estimators. A change replaces those, and never alters one."""
        model, values = self._model_and_values(X)
        if not (estimators := model.read(_estimators)):
            raise InputError("The model has no rows left to predict from. Add some first.")
        return model.settings.layout.handed_over(values), estimators

    @available_if(_wrapped_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        """The shards' mean, or the class with the most probability or votes; of two with the same, the first."""
        rows, estimators = self._ask(X)
        if len(estimators) == 1:
            return estimators[0].predict(rows)
        if not is_classifier(self):
            return np.mean([estimator.predict(rows) for estimator in estimators], axis=0)
        return _classes(estimators)[_shares(estimators, rows, hasattr(self, "predict_proba")).argmax(axis=1)]

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The shards' mean, in the order of `classes_`. A shard gives 0 to a class that it lacks."""
        rows, estimators = self._ask(X)
        return _shares(estimators, rows, True) if is_classifier(self) else estimators[0].predict_proba(rows)

    @available_if(_wrapped_has("decision_function", joined=False))
    def decision_function(self, X: Any) -> np.ndarray:
        rows, (estimator,) = self._ask(X)
        return estimator.decision_function(rows)

    @available_if(_wrapped_has("transform", joined=False))
    def transform(self, X: Any) -> Any:
        rows, (estimator,) = self._ask(X)
        return estimator.transform(rows)

    @available_if(_wrapped_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """A classifier's accuracy, a regressor's R², or any other estimator's own score."""
        if self._supervised:
            measure = accuracy_score if is_classifier(self) else r2_score
            return measure(y, self.predict(X), sample_weight=sample_weight)
        rows, (estimator,) = self._ask(X)
        return estimator.score(rows, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))

    @property
    def estimators_(self) -> list[Any]:
        """The fitted estimator of each shard that has rows. One that you keep does not forget."""
        return self._read(_estimators)

    @property
    def classes_(self) -> np.ndarray:
        """The labels that some shard has, in order."""
        return _classes(self.estimators_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            wrapped = get_tags(self.estimator)
            tags.estimator_type, tags.target_tags = wrapped.estimator_type, wrapped.target_tags
            tags.classifier_tags, tags.regressor_tags = wrapped.classifier_tags, wrapped.regressor_tags
            tags.input_tags.allow_nan = wrapped.input_tags.allow_nan
            if tags.classifier_tags:
                tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags


def _estimators(_: Any, shards: Any) -> list[Any]:
    return [estimator for estimator in shards.fitted if estimator is not None]


def _classes(estimators: list[Any]) -> np.ndarray:
    return np.unique(np.concatenate([estimator.classes_ for estimator in estimators] or [[]]))


def _shares(estimators: list[Any], rows: Any, probabilities: bool) -> np.ndarray:
    """Each class's mean probability, or share of the votes."""
    classes = _classes(estimators)
    shares = np.zeros((len(rows), len(classes)))
    for estimator in estimators:
        if probabilities:
            shares[:, classes.searchsorted(estimator.classes_)] += estimator.predict_proba(rows)
        else:
            shares += estimator.predict(rows)[:, None] == classes
    return shares / len(estimators)
