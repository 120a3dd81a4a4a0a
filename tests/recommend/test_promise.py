"""A recommender keeps the contract, equals its naive twin after any history, and keeps nothing of the erased."""

import pickle
import tracemalloc

import numpy as np
import pytest

from delible import Recommender
from tests.contract import Contract, kept_bytes
from tests.recommend import naive

both_methods = pytest.mark.parametrize("method", ["neighbours", "ridge"])


class OfRows(Recommender):
    """In the contract's terms: a row of X lists items, and a negative one is a return."""

    n_features_in_ = 4

    def fit(self, X, ids=None, sample_weight=None):
        return self._with(super().fit, X, range(len(X)) if ids is None else ids, sample_weight, X.shape[1])

    def add(self, X, ids, sample_weight=None):
        return self._with(super().add, X, ids, sample_weight, 4)

    def _with(self, verb, X, ids, weights, width):
        amounts = np.sign(X) * (1 if weights is None else weights[:, None])
        return verb(abs(X).ravel(), ids=[id_ for id_ in ids for _ in range(width)], amounts=amounts.ravel())

    def forget(self, ids):
        erasure = super().forget(ids)
        return erasure._replace(rows_removed=erasure.rows_removed / 4)

    def predict(self, X):
        return np.array([f"{one}" for one in self.recommend([50, 51, "nobody"], 4)])


class TestNeighbours(Contract):
    most_refits, stride = 0, 5
    #: It has no positions to mistake, and is no step of a pipeline.
    test_forgetting_by_position_warns_if_the_data_had_an_index = test_metadata_routing = None

    def make(self):
        return OfRows(n_neighbours=4)

    def draw(self, random, count):
        return (60 ** random.random((count, 4))).astype(int) * random.choice([1, 1, 1, 1, 1, -1], (count, 4)), None


class TestRidge(TestNeighbours):
    stride = 25

    def make(self):
        return OfRows("ridge")


def drawn(random, count, people, items):
    """Some items have hundreds of holders, where a list ranks by the rounded number, and some have one."""
    columns = random.integers(people, size=count), (items ** random.random(count) ** 2).astype(int)
    return list(
        zip(*(one.tolist() for one in columns), random.choice([0.1, 0.2, 1, -0.3], count).tolist(), strict=True)
    )


def fitted(rows, method="neighbours", **settings):
    ids, items, amounts = zip(*rows, strict=True)
    return Recommender(method, **settings).fit(items, ids=ids, amounts=amounts)


def assert_twins(model, twin, ids, items):
    assert model.items_.tolist() == sorted(twin.holders)
    assert model.recommend(ids, 8) == [twin.recommend(str(id_), 8) for id_ in ids]
    for item in sorted(twin.holders)[:items]:
        assert model.similar_items(item, 99) == naive.first(twin.like(item), 99)


@pytest.mark.parametrize(("people", "items", "length"), [(12, 9, 1), (40, 60, 3), (400, 25, 4), (300, 12, 30)])
def test_neighbours_are_the_naive_ones_after_each_erasure(people, items, length):
    random = np.random.default_rng(people)
    rows = drawn(random, 8 * people, people, items)
    model, order = fitted(rows, n_neighbours=length), random.permutation(sorted({row[0] for row in rows}))
    for turn, leaving in enumerate(np.array_split(order, min(people, 250))):
        assert not model.forget(leaving).refit
        assert model.verify()
        rows = [row for row in rows if row[0] not in leaving.tolist()]
        if not turn % (1 + people // 20):
            assert_twins(model, naive.Neighbours(rows, length), order[-3:].tolist(), items)
    assert (model.recommend(0), model.items_.tolist()) == ([], [])


@pytest.mark.parametrize("alpha", [0.5, 100])
def test_ridge_is_the_naive_one_and_near_the_true_solution(alpha):
    rows = drawn(np.random.default_rng(0), 400, 50, 30)
    (model := fitted(rows, "ridge", alpha=alpha)).forget([3, 4])
    twin = naive.Ridge([row for row in rows if row[0] not in (3, 4)], alpha)
    assert_twins(model, twin, list(range(20)), 3)
    items = sorted(twin.holders)
    held = np.array([[item in basket for item in items] for basket in twin.baskets.values()], float)
    penalty = alpha + held.sum(axis=0)
    solved = -penalty * np.linalg.solve(held.T @ held + np.diag(penalty), np.eye(len(items))[0])
    for item, score in model.similar_items(items[0]):
        assert score == pytest.approx(solved[items.index(item)], rel=1e-3)


def test_threads_give_the_same_lists():
    items, ids = np.random.default_rng(0).integers(5000, size=(2, 50_000))
    assert len({Recommender(n_jobs=jobs).fit(items, ids=ids).fingerprint() for jobs in (1, 2)}) == 1


@both_methods
def test_an_item_goes_with_its_last_holder_from_every_array_and_pickle(method):
    rows = drawn(np.random.default_rng(0), 300, 40, 20)
    theirs = [("ann-x", "only-anns", 1), ("ann-x", "sent-back", -7.125), ("ann-x", "1", 1)]
    shared = [("ann-x", "theirs-both", 1), ("bob-x", "theirs-both", 1), ("bob-x", "1", 1)]
    model, marks = fitted(rows + theirs + shared, method), [b"only-anns", b"sent-back", b"ann-x"]
    marks.append(np.float64(-7.125).tobytes())
    assert "only-anns" in dict(model.recommend("bob-x", 99))
    assert all(mark in kept_bytes(model) for mark in marks)
    model.forget("ann-x")
    assert not any(mark in kept_bytes(model) + pickle.dumps(model) for mark in marks)
    assert "theirs-both" in model.items_
    model.forget("bob-x")
    assert b"theirs-both" not in kept_bytes(model)
    assert pickle.dumps(model) == pickle.dumps(fitted(rows, method))


def test_verify_fails_if_a_list_or_a_basket_is_changed():
    rows = drawn(np.random.default_rng(0), 300, 40, 20)
    lists, ridge = fitted(rows), fitted(rows, "ridge")
    lists._model._state.catalogue._counts[0, 0] += 1
    ridge._model._state.held.indices[0] += 1
    assert (lists.verify(), ridge.verify()) == (False, False)


@both_methods
def test_one_large_account_takes_memory_in_step_with_its_items(method):
    fitted([(1, 1, 1)], method).forget(1)
    count = 5000
    tracemalloc.start()
    try:
        model = Recommender(method).fit([*range(count), 0, 1, 0], ids=["large"] * count + ["a", "a", "b"])
        assert model.recommend(["large", "b"], 1)[1][0][0] == "1"
        model.forget("large")
        assert tracemalloc.get_traced_memory()[1] < 3000 * count  # a byte for each two items would be 5,000
    finally:
        tracemalloc.stop()
    assert model.items_.tolist() == ["0", "1"]
