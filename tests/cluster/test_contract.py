"""The three k-means estimators keep the contract of every exact estimator."""

from functools import partial

from delible import DivideKMeans, KMeans, QuantizedKMeans
from tests.cluster.support import blobs, state
from tests.contract import Contract, interrupt, steps_of


class TestKMeans(Contract):
    most_refits = 5

    def make(self):
        return KMeans(3)


class TestQuantizedKMeans(Contract):
    most_refits, stride = 5, 5

    def make(self):
        return QuantizedKMeans(3)


class TestDivideKMeans(Contract):
    most_refits, stride = 20, 5

    def make(self):
        return DivideKMeans(3)


def test_an_interruption_of_one_persons_erasure_leaves_the_model_wholly_before_or_after():
    """One id, from a model that was fitted here, takes a quicker route than the contract's changes."""
    rows = blobs(40)
    allowed = [state(KMeans(3).fit(rows)), state(KMeans(3).fit(rows[:39]))]
    KMeans(3).fit(rows).forget(39)
    outcomes = []
    for step in steps_of(partial(KMeans(3).fit(rows).forget, 39)):
        model = KMeans(3).fit(rows)
        interrupt(partial(model.forget, 39), step, KeyboardInterrupt)
        outcomes.append(allowed.index(state(model)))
        assert model._model.records.size == len(model.ids_) == 40 - outcomes[-1]
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}
