"""After any change, a forest is the one that a fresh fit gives."""

import pickle

import numpy as np
import pytest

from delible import InputError, RandomForestClassifier, RandomForestRegressor
from delible.forest import grower, settings
from delible.forest.layout import FREE, NODES
from tests.contract import Contract, Ledger
from tests.forest.support import FORESTS, awkward

CATEGORIES = {"categorical_features": [0, 1, 3, 8], "min_samples_leaf": 2}


class TestClassifier(Contract):
    stride, most_refits = 7, 0

    def make(self):
        return RandomForestClassifier(5)


class TestBalancedClassifier(Contract):
    stride, most_refits = 60, 15

    def make(self):
        return RandomForestClassifier(3, class_weight="balanced", min_samples_leaf=2)


class TestRegressor(Contract):
    stride, most_refits = 60, 0

    def make(self):
        return RandomForestRegressor(4)


class TestCategories(Contract):
    stride, most_refits = 200, 0

    def make(self):
        return RandomForestClassifier(3, categorical_features=[0])

    def draw(self, random, count):
        X, y = super().draw(random, count)
        return np.column_stack([(X[:, 0] * 8).round(), X[:, 1:]]), y


@pytest.fixture(params=[3, 20], ids=["memos everywhere", "some memos"])
def memos(request, monkeypatch):
    """Small data would otherwise reach no memo."""
    rules = settings.Settings.rules
    monkeypatch.setattr(settings.Settings, "rules", lambda *given: rules(*given)._replace(memo_rows=request.param))


def grower_of(model):
    return model._read(lambda _, forest: forest.grower)


@pytest.mark.usefixtures("memos")
@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("options", [{}, {"max_features": None, "max_depth": 4}, {"min_samples_leaf": 3}, CATEGORIES])
@pytest.mark.parametrize("weighted", [False, True])
def test_awkward_rows_come_and_go_one_at_a_time(forest, options, weighted):
    random = np.random.default_rng(len(options))
    X, y = awkward(random, 260, forest)
    weights = random.choice([0, 0.1, 1, 2.5, 40], 260, p=[0.1, 0.3, 0.3, 0.29, 0.01]) if weighted else np.ones(260)
    model = forest(6, **options).fit(X[:200], y[:200], weights[:200])
    for new, old in zip(range(200, 225), random.permutation(200).tolist(), strict=False):
        model.forget(old)
        assert model.verify()
        model.add(X[[new]], y[[new]], weights[[new]], ids=[new])
        assert model.verify()


@pytest.mark.usefixtures("memos")
@pytest.mark.parametrize("forest", FORESTS)
def test_each_row_of_a_small_set_can_go_and_come_back(forest):
    X, y = awkward(np.random.default_rng(1), 40, forest)
    ledger = Ledger(forest(6), X, None, y)
    whole = ledger.model.fingerprint()
    for row in range(40):
        ledger.forget(row)
        ledger.check()
        ledger.add(X[[row]], [row], y[[row]])
        assert ledger.model.fingerprint() == whole


@pytest.mark.usefixtures("memos")
@pytest.mark.parametrize("forest", FORESTS)
def test_everyone_can_go_in_turn_and_others_come(forest):
    X, y = awkward(np.random.default_rng(2), 30, forest)
    model = forest(6).fit(X, y)
    for row in range(30):
        model.forget(row)
        assert model.verify()
    assert model.fingerprint() == forest(6).fit(X[:0], y[:0], ids=[]).fingerprint()
    assert not model.feature_importances_.any()
    with pytest.raises(InputError, match="No tree has a row"):
        model.predict(X)
    for row in range(30):
        assert model.add(X[[row]], y[[row]], ids=[row]).verify()


@pytest.mark.usefixtures("memos")
@pytest.mark.parametrize("forest", FORESTS)
def test_duplicates_ties_and_people_with_many_rows(forest):
    random = np.random.default_rng(3)
    X, y = random.integers(3, size=(600, 3)), random.integers(2, size=600)
    ledger = Ledger(forest(6), X[:, [0, 0, 1, 2]], np.minimum(random.integers(55, size=600), 40), y)
    refits = [ledger.forget(person).refit for person in range(40, 25, -1) if ledger.check()]
    assert refits == [True] + [False] * 14  # the first has too many rows to take out one by one
    ledger.check()


@pytest.mark.usefixtures("memos")
@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("saved", [False, True])
def test_many_rows_go_in_one_pass_and_single_ones_follow(forest, saved):
    X, y = awkward(np.random.default_rng(7), 900, forest)
    model = forest(6).fit(X, y, np.arange(900) % 5)
    model = pickle.loads(pickle.dumps(model)) if saved else model
    for first in (0, 1):
        assert not model.forget(range(first, 10 * grower._ROWS_FOR_ONE_PASS, 5)).refit
        assert model.verify()
        model.forget(899 - first)
        assert model.add(X[[2]], y[[2]], ids=[900 + first]).verify()


@pytest.mark.usefixtures("memos")
def test_running_out_of_memos_changes_nothing(monkeypatch):
    X, y = awkward(np.random.default_rng(8), 300, RandomForestRegressor)
    with monkeypatch.context() as patch:
        patch.setattr(grower, "_new_trees", lambda *given, real=grower._new_trees: real(*given[:3], share=0.04))
        model = RandomForestRegressor(6).fit(X, y)
    assert not grower_of(model).trees.sizes[:, FREE].any()
    for row in range(20):
        model.forget(row)
        assert model.verify()


@pytest.mark.parametrize("forest", FORESTS)
def test_the_holders_of_each_columns_extremes_can_go(forest):
    X, y = awkward(np.random.default_rng(4), 3000, forest)
    X[7, 0], y[9] = 1e30, y.max() + (forest is RandomForestRegressor) * 1e12
    ledger = Ledger(forest(4), X, None, y)
    for column in (*X.T[[0, 1, 4, 5]], y):
        for row in {str(np.nanargmin(column)), str(np.nanargmax(column))} & set(ledger.ids):
            assert not ledger.forget(row).refit
            assert ledger.model.verify()


def test_a_class_goes_with_its_only_member():
    X = np.random.default_rng(0).normal(size=(90, 3))
    y = np.array(["alone", *np.where(X[1:, 0] > 0, "up", "down")])  # and the others are separable
    ledger = Ledger(RandomForestClassifier(8, class_weight={"alone": 5, "up": 2}), X, None, y)
    ledger.forget(0)
    assert ledger.model.classes_.tolist() == ["down", "up"]
    assert ledger.model.predict_proba(X).shape == (90, 2)
    with pytest.warns(UserWarning, match="alone"):
        ledger.check()


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"min_samples_leaf": 0.04},
        {"min_samples_split": 0.1},
        {"min_weight_fraction_leaf": 0.1},
    ],
)
def test_settings_that_follow_the_rows_are_followed(options):
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = RandomForestClassifier(4, **options).fit(X, np.arange(400) < 120)
    refits = [model.forget(row).refit for row in range(60) if model.verify()]
    assert len(refits) == 60
    assert 0 < sum(refits) < 30


@pytest.mark.parametrize("forest", FORESTS)
def test_threads_and_row_order_change_nothing(forest, monkeypatch):
    monkeypatch.setattr(grower, "_ROWS_FOR_THREADS", 0)
    X, y = awkward(np.random.default_rng(5), 6000, forest)
    one = forest(7, n_jobs=1, oob_score=True).fit(X, y, np.arange(6000) % 7 / 3)
    two = forest(7, n_jobs=2, oob_score=True).fit(
        X[::-1], y[::-1], (np.arange(6000) % 7 / 3)[::-1], ids=range(6000)[::-1]
    )
    two = pickle.loads(pickle.dumps(two)) if forest is RandomForestRegressor else two
    for model in (one, two):
        model.forget(range(60))
        model.forget(60)
    assert one.fingerprint() == two.fingerprint()
    assert one.predict(X).tolist() == two.predict(X).tolist()
    assert (one.oob_score_, one.feature_importances_.tolist()) == (two.oob_score_, two.feature_importances_.tolist())
    assert two.verify()


@pytest.mark.usefixtures("memos")
def test_nothing_of_an_erased_person_stays_in_memory():
    X, y = awkward(np.random.default_rng(6), 500, RandomForestRegressor)
    X[3, 0], y[3] = 12.3456789, 98765.4321  # extremes, which memos hold
    model = RandomForestRegressor(8, max_samples=1.0, max_features=None).fit(X, y)

    def traces():
        held = grower_of(model)
        arrays = [*held.trees, held.outcomes, *(array for _, scratch in held._spaces for array in scratch)]
        return [any(value.tobytes() in array.tobytes() for array in arrays) for value in (X[3, 0], y[3])]

    assert traces() == [True, True]
    model.forget(3)
    assert traces() == [False, False]
    trees = grower_of(model).trees
    for sizes, nodes, memos, free in zip(trees.sizes, trees.nodes, trees.memos, trees.free, strict=True):
        assert not nodes[sizes[NODES] :].view(np.uint8).any()
        assert not memos[free[: sizes[FREE]]].any()


def test_verify_sees_a_tree_that_is_not_the_fresh_one():
    model = RandomForestRegressor(4).fit(*awkward(np.random.default_rng(7), 60, RandomForestRegressor))
    grower_of(model).trees.nodes["value"][2, 0] = 0.123
    assert not model.verify()
