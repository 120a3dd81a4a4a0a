"""The scikit-learn side of `Sharded`: it validates, and joins the shards' answers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config, pipeline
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
from delible.sharded.model import CONFIG, Member, Settings, ShardedModel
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
        It gets an array, a list of texts, or a pandas frame with the types that it came in.
    n_shards : int, default=1
        More make a change quicker, and cost accuracy. They need a classifier, whose probabilities or votes are
        averaged, or a regressor.
    random_state : int, generator or None, default=0
        Seeds each `random_state` within the estimator that is None, a CV splitter's too.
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
        config = {name: get_config()[name] for name in CONFIG}
        settings = Settings(template, int(self.n_shards), self.seed_, self._layout, config)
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

    def _ask(self, X: Any) -> tuple[np.ndarray, list[Member]]:
        """The rows, and the shards' estimators. A change replaces those, and never alters one."""
        model, values = self._model_and_values(X)
        if not (members := model.read(lambda _, shards: shards.members())):
            raise InputError("The model has no rows left to predict from. Add some first.")
        return values, members

    @available_if(_wrapped_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        """The shards' mean, or the class with the most probability or votes; of two with the same, the first."""
        rows, members = self._ask(X)
        if len(members) == 1:
            return members[0].ask("predict", rows)
        if not is_classifier(self):
            return np.mean([member.ask("predict", rows) for member in members], axis=0)
        return _classes(members)[_shares(members, rows, hasattr(self, "predict_proba")).argmax(axis=1)]

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The shards' mean, in the order of `classes_`. A shard gives 0 to a class that it lacks."""
        rows, members = self._ask(X)
        return _shares(members, rows, True) if is_classifier(self) else members[0].ask("predict_proba", rows)

    @available_if(_wrapped_has("decision_function", joined=False))
    def decision_function(self, X: Any) -> np.ndarray:
        rows, (member,) = self._ask(X)
        return member.ask("decision_function", rows)

    @available_if(_wrapped_has("transform", joined=False))
    def transform(self, X: Any) -> Any:
        rows, (member,) = self._ask(X)
        return member.ask("transform", rows)

    @available_if(_wrapped_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """A classifier's accuracy, a regressor's R², or any other estimator's own score."""
        if self._supervised:
            measure = accuracy_score if is_classifier(self) else r2_score
            return measure(y, self.predict(X), sample_weight=sample_weight)
        rows, (member,) = self._ask(X)
        return member.ask("score", rows, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))

    @property
    def estimators_(self) -> list[Any]:
        """The fitted estimator of each shard that has rows. One that you keep does not forget."""
        return [member.estimator for member in self._read(lambda _, shards: shards.members())]

    @property
    def classes_(self) -> np.ndarray:
        """The labels that some shard has, in order."""
        return _classes(self._read(lambda _, shards: shards.members()))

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


def make_pipeline(*steps: Any, n_shards: int = 1, random_state: Any = 0, n_jobs: int | None = 1) -> Sharded:
    """A pipeline whose `fit` takes `ids`, and whose `forget` reaches every step.

    In scikit-learn's `Pipeline`, a step's `forget` leaves the person in the steps before it, and its `verify` cannot
    see them. This is a `Sharded` around one, so a change fits all the steps again. The keywords are those of `Sharded`.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from delible import Ridge
    >>> model = make_pipeline(StandardScaler(), Ridge()).fit([[0], [2], [70]], [0, 1, 2], ids=["ann", "bob", "cy"])
    >>> model.forget("cy").rows_removed
    1
    >>> model.estimators_[0][0].mean_.tolist()
    [1.0]
    """
    return Sharded(pipeline.make_pipeline(*steps), n_shards, random_state=random_state, n_jobs=n_jobs)


def _classes(members: list[Member]) -> np.ndarray:
    return np.unique(np.concatenate([member.estimator.classes_ for member in members] or [[]]))


def _shares(members: list[Member], rows: Any, probabilities: bool) -> np.ndarray:
    """Each class's mean probability, or share of the votes."""
    classes = _classes(members)
    shares = np.zeros((len(rows), len(classes)))
    for member in members:
        if probabilities:
            shares[:, classes.searchsorted(member.estimator.classes_)] += member.ask("predict_proba", rows)
        else:
            shares += member.ask("predict", rows)[:, None] == classes
    return shares / len(members)
