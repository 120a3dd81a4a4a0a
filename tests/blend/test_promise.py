"""After any change, a blend is the one that a fresh fit gives, and that is what its definition gives."""

import pickle

import numpy as np
import pytest

from delible import BlendClassifier, BlendRegressor
from delible.blend import model as blends
from delible.blend import sample
from delible.forest import settings
from tests.additive.support import mixed, state_of
from tests.blend import naive
from tests.contract import Contract, Ledger, kept_bytes, outputs
from tests.forest.support import FORESTS, awkward

BLENDS = [BlendClassifier, BlendRegressor]


class TestClassifier(Contract):
    stride, most_refits = 300, 10

    def make(self):
        return BlendClassifier(3)

    def draw(self, random, count):
        X, y = super().draw(random, count)
        return X, np.where(y == "maybe", "no", y)


class TestRegressor(Contract):
    stride, most_refits = 150, 20

    def make(self):
        return BlendRegressor(4)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_weights_equal_the_twins_and_predictions_follow_its_formula(classes, monkeypatch):
    monkeypatch.setattr(sample, "_ROWS", 40)
    random = np.random.default_rng(classes)
    (X, y), weights, ids = (
        mixed(random, 80, classes),
        random.choice([1, 2.5], 80),
        random.integers(70, size=80).astype(str),
    )
    model = BLENDS[not classes](6, categorical_features=[0]).fit(X, y, weights, ids=ids)
    twin = naive.Blend(X.tolist(), y.tolist(), weights.tolist(), ids.tolist(), list(range(classes)), 6, [0], 40)
    assert 20 < len(twin.sample) < 60
    assert model.weights_ == twin.weights_chosen()
    state_of(model).mix = blends.Mix(0.75, 0.375)  # neither model drops out
    new = mixed(random, 10, classes)[0]
    expected = np.array([twin.predict(row, 0.75, 0.375) for row in new.tolist()])
    assert (model.predict_proba(new) if classes else model.predict(new)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("memo_rows", [5, 1000])
def test_kept_answers_and_leaves_follow_each_change_as_in_a_large_table(classes, memo_rows, monkeypatch):
    """There most rows are outside the sample and most trees, and both shares step as rows go."""
    rules = settings.Settings.rules
    monkeypatch.setattr(settings.Settings, "rules", lambda *given: rules(*given)._replace(memo_rows=memo_rows))
    monkeypatch.setattr(sample, "_ROWS", 45)
    monkeypatch.setattr(blends, "_TREE_ROWS", 44)
    X, y = mixed(np.random.default_rng(0), 300, classes)
    ledger, kept = Ledger(BLENDS[not classes](12, categorical_features=[0]), X[:260], None, y[:260]), 0

    def out_of_bag(model):
        blend = state_of(model)
        slots, means = blend._sample.out_of_bag(blend.additive.equations.rows, blend._effects, 1)
        return sorted(zip(model._model.records.id_hashes[slots].tolist(), means[0].T.tolist(), strict=True))

    for row in range(24):
        before = state_of(ledger.model)._sample
        ledger.add(X[[260 + row]], [260 + row], y[[260 + row]]) if row % 4 == 0 else ledger.forget(row)
        assert out_of_bag(ledger.model) == out_of_bag(ledger.check()[0])
        kept += before is state_of(ledger.model)._sample
        if row == 14:
            ledger.model = pickle.loads(pickle.dumps(ledger.model))
    ledger.forget(*range(30, 40))
    ledger.check()
    assert kept > 10
    assert (state_of(ledger.model)._sample.share, state_of(ledger.model).forest.grower.share) == (0.25, 0.25)


@pytest.mark.parametrize("kind", [0, 1])
def test_awkward_rows_can_all_go_and_come_back(kind):
    random = np.random.default_rng(2)
    (X, y), weights = awkward(random, 14, FORESTS[kind]), random.choice([0, 1e-300, 1, 7, 1e100], 14)
    model = BLENDS[kind](2).fit(X, y, weights)
    whole = model.fingerprint()
    for row in range(14):
        assert np.isfinite(np.array(outputs(model, X)[-1])).all()
        model.forget(row)
        assert model.verify()
    for row in range(14):
        model.add(X[[row]], y[[row]], weights[[row]], ids=[row])
    assert model.fingerprint() == whole


def test_nothing_of_an_erased_person_stays_in_the_sample():
    X, y = mixed(np.random.default_rng(4), 200, 0)
    X[3, 2], y[3] = 0.123456789, 1000000.123456
    model, marks = BlendRegressor(6).fit(X, y), (X[3, 2].tobytes(), y[3].tobytes())
    assert marks[0] in state_of(model)._sample._table.wide.tobytes()
    model.forget(3)
    assert not any(mark in kept_bytes(model) for mark in marks)


@pytest.mark.parametrize("kind", [0, 1])
def test_threads_change_nothing(kind):
    X, y = awkward(np.random.default_rng(5), 9000, FORESTS[kind])
    one, two = (BLENDS[kind](5, n_jobs=threads).fit(X[:300], y[:300]) for threads in (1, 2))
    assert outputs(one, X) == outputs(two, X)
