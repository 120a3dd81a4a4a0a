"""After any change, an additive model is the one that a fresh fit gives."""

import pickle

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from delible import AdditiveClassifier, AdditiveRegressor, InputError
from delible.additive import settings
from tests.additive.support import ADDITIVE, mixed, state_of
from tests.contract import Contract, Ledger, kept_bytes
from tests.forest.support import FORESTS, awkward


class TestClassifier(Contract):
    stride, most_refits = 150, 10

    def make(self):
        return AdditiveClassifier()


class TestRegressor(Contract):
    stride, most_refits = 100, 10

    def make(self):
        return AdditiveRegressor(categorical_features=[0])

    def draw(self, random, count):
        X, y = super().draw(random, count)
        return np.column_stack([X[:, 0].round(), X[:, 1:]]), y


@pytest.mark.parametrize("classes", [0, 2])
def test_the_threads_of_blas_change_no_bit(classes):
    X, y = mixed(np.random.default_rng(0), 5000, classes)
    with threadpool_limits(2):
        (model := ADDITIVE[not classes]().fit(X, y)).forget(range(5))
        fingerprint = model.fingerprint()
    with threadpool_limits(1):
        assert ADDITIVE[not classes]().fit(X[5:], y[5:], ids=range(5, 5000)).fingerprint() == fingerprint


@pytest.mark.parametrize("classes", [0, 2])
def test_bins_shared_values_and_categories_move_as_rows_go(classes, monkeypatch):
    monkeypatch.setattr(settings, "_UNKNOWNS", 30)  # few enough that the limits on shared values matter
    X, y = mixed(np.random.default_rng(0), 420, classes)
    X[:, 0], X[:, 3] = np.random.default_rng(1).geometric(0.05, 420), np.arange(420) % 19
    model, shapes = ADDITIVE[not classes](categorical_features=[0]).fit(X, y), set()
    for row in range(70):
        model.forget(row)
        assert model.verify()
        shapes.add(state_of(model).curves.result()["counts"].tobytes())
    assert 5 < len(shapes) < 50


@pytest.mark.parametrize("kind", [0, 1])
def test_awkward_rows_can_all_go_and_come_back(kind):
    random = np.random.default_rng(2)
    (X, y), weights = awkward(random, 24, FORESTS[kind]), random.choice([0, 1e-300, 1, 7, 1e100], 24)
    model = ADDITIVE[kind]().fit(X, y, weights)
    whole = model.fingerprint()
    for row in range(24):
        model.forget(row)
        assert model.verify()
    assert model.fingerprint() == ADDITIVE[kind]().fit(X[:0], y[:0], ids=[]).fingerprint()
    if kind:
        assert model.predict(X[:2]).tolist() == [0, 0]
    else:
        with pytest.raises(InputError, match="no class to predict"):
            model.predict(X)
    for row in range(24):
        assert model.add(X[[row]], y[[row]], weights[[row]], ids=[row]).verify()
    assert model.fingerprint() == whole


def test_classes_go_with_their_last_rows():
    X = np.arange(90.0)[:, None]
    ledger = Ledger(AdditiveClassifier(), X, None, np.array(["alone", "rare", "rare", *["usual"] * 87]))
    for row, classes in enumerate([2, 2, 1]):
        ledger.forget(row)
        ledger.check()
        assert ledger.model.predict_proba(X).shape == (90, classes)


@pytest.mark.parametrize("smoothing", [0, 1e4])
def test_separable_classes_can_swap_sides(smoothing):
    """The search then starts far on the wrong side, where the line is flat."""
    X = np.arange(400.0)[:, None] % 2 + np.arange(3)
    ledger = Ledger(AdditiveClassifier(smoothing=smoothing), X, None, X[:, 0] > 0)
    ledger.add(X[:2], ["a", "b"], X[:2, 0] == 0, np.ones(2))
    ledger.add(X[:2], ["c", "d"], X[:2, 0] == 0, np.full(2, 1e9))
    ledger.check()
    ledger.forget("c", "d")
    ledger.check()


@pytest.mark.parametrize("ends", [(0, 5e-324), (-1e100, 1e100), (1.7e12, 1.7e12 + 1), (3.3, 3.3)])
def test_a_regression_finds_targets_of_any_size(ends):
    X, y = np.arange(400)[:, None] % 2, np.array(ends * 200)
    ledger = Ledger(AdditiveRegressor(), X, None, y)
    ledger.forget(0)
    ledger.check()
    assert abs(ledger.model.predict(X[:2]) - ends).max() <= (ends[1] - ends[0]) / 50 + 1e-200


@pytest.mark.parametrize("classes", [0, 2])
def test_nothing_of_an_erased_row_stays_in_the_equations(classes):
    X, y = mixed(np.random.default_rng(3), 700, classes)
    model = ADDITIVE[not classes](categorical_features=[0]).fit(X, y)
    assert not model.forget(5).refit
    (optimum,), rows = state_of(model).equations._optima, state_of(model).equations.rows
    assert not any(np.any(array[5]) for array in (rows.codes, rows.weights, optimum._cells, optimum._factored))
    fresh = state_of(ADDITIVE[not classes](categorical_features=[0]).fit(np.delete(X, 5, 0), np.delete(y, 5))).equations
    assert (optimum._matrix == fresh._optima[0]._matrix).all()
    assert (optimum._right == fresh._optima[0]._right).all()

    # The factor is not made again, but it is that of the kept rows alone.
    kept = np.zeros((len(rows.codes), rows.starts[-1]))
    np.put_along_axis(kept, rows.codes + rows.starts[:-1], 1, axis=1)
    lag = rows.weights * (optimum._line.slopes[optimum._factored] - optimum._line.slopes[optimum._cells])
    factor = np.triu(optimum._factor)
    assert optimum._age == 1
    assert abs(np.triu(factor.T @ factor - kept.T * lag @ kept) - optimum._matrix).max() < 1e-6


def test_a_category_and_an_extreme_target_go_with_their_only_row():
    X, y = mixed(np.random.default_rng(4), 200, 0)
    X[3, 0], y[3] = 12.3456789, 98765432.1
    model = AdditiveRegressor(categorical_features=[0]).fit(X, y)
    marks = X[3, 0].tobytes(), y[3].tobytes()
    assert all(mark in kept_bytes(model) for mark in marks)
    model.forget(3)
    assert not any(mark in kept_bytes(model) + pickle.dumps(model) for mark in marks)
    assert y[3] not in state_of(model)._ends


def test_verify_sees_an_effect_that_is_not_the_fresh_one():
    model = AdditiveRegressor().fit(*mixed(np.random.default_rng(5), 60, 0))
    state_of(model).curves.effects[0, 3] += 2.0**-16
    assert not model.verify()
