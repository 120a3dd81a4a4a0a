"""After any change, however awkward, a model is a shuffled fresh fit."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

from delible import InputError, LogisticRegression, Ridge, RidgeClassifier
from delible.compute import threads
from delible.linear.line import LEFT, broken_line
from tests.contract import Ledger

MODELS = [
    Ridge(),
    Ridge(0, fit_intercept=False),
    RidgeClassifier(scale=True, class_weight="balanced"),
    LogisticRegression(),
    LogisticRegression(np.inf, scale=True, class_weight="balanced"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def drawn(model, count, width=3):
    random = np.random.default_rng(count)
    X = random.random((count, width)) * 4 - 2
    score = X[:, 0] - X[:, 1] + random.random(count) * 4 - 2
    return X, np.digitize(score, [-1, 1]) if is_classifier(model) else score


def spoil(X, y, how):
    if how == "separable":
        X[:, 0] += 100 * y
    elif how == "collinear and constant":
        X[:, 1], X[:, 2] = 3 * X[:, 0], 0.7
    elif how == "offsets":
        X += [1.7e12, -1e15, 2**40]
    elif how == "an offset but for one":
        X[1:, 0] += 1.7e12
    elif how == "extremes":
        X[0, 0], X[1, 1], X[2, 2] = 1e100, -1e9, 1e-300
    elif how == "duplicates and ties":
        X[:] = X.round()[np.arange(len(X)) // 3]
    elif how == "a class of one":
        y[5] = 9


@each_model
@pytest.mark.parametrize(
    "how",
    [
        "plain",
        "separable",
        "collinear and constant",
        "offsets",
        "an offset but for one",
        "extremes",
        "duplicates and ties",
        "a class of one",
    ],
)
def test_erasing_everyone_in_turn_and_adding_them_again(model, how):
    X, y = drawn(model, 14)
    spoil(X, y, how)
    ledger = Ledger(clone(model), X, None, y)
    whole = ledger.model.fingerprint()
    for row in range(len(X)):
        ledger.forget(row)
        ledger.check()
        assert np.isfinite(ledger.model.coef_).all()
    assert not ledger.model.coef_.any()
    for row in reversed(range(len(X))):
        ledger.add(X[[row]], [row], y[[row]])
    assert ledger.model.fingerprint() == whole


@each_model
def test_erasing_any_one_row_of_a_small_set(model):
    X, y = drawn(model, 25)
    for row in range(len(X)):
        ledger = Ledger(clone(model), X, None, y)
        ledger.forget(row)
        ledger.check()


@pytest.mark.parametrize("kind", [LogisticRegression, RidgeClassifier])
def test_a_class_goes_with_its_only_member_and_no_class_cannot_predict(kind):
    model = kind().fit([[0], [1], [2], [3]], ["a", "rare", "b", "b"])
    model.forget(1)
    assert (model.classes_.tolist(), model.decision_function([[0]]).shape) == (["a", "b"], (1,))
    model.forget(0)
    assert model.predict([[-9], [9]]).tolist() == ["b", "b"]
    model.forget([2, 3])
    with pytest.raises(InputError, match="no rows left"):
        model.predict([[0]])


@each_model
def test_a_person_with_many_rows_and_a_batch_that_is_quicker_refitted(model):
    X, y = drawn(model, 3000)
    ledger = Ledger(clone(model), X, np.maximum(np.arange(3000), 250), y)
    ledger.forget(250)
    ledger.check()
    assert ledger.forget(*range(300, 2000)).refit
    ledger.check()


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced", "scale": True}, {"C": 1e4}])
def test_looking_only_at_rows_near_a_knot_misses_none(options):
    random = np.random.default_rng(0)
    X = np.column_stack([random.standard_t(2, size=(6000, 3)), random.random((6000, 2)) < [0.001, 0.3]])
    y = X[:, 0] + X[:, 4] + random.logistic(size=6000) > 1
    ledger = Ledger(LogisticRegression(**options), X[:5000], None, y[:5000], random.choice([0, 0.3, 1], 5000))
    for step in range(400):
        if step % 3:
            ledger.model.forget(step)
        else:
            ledger.model.add(X[[5000 + step]], y[[5000 + step]], ids=["new"])
        assert step % 20 or ledger.model.verify()
    assert ledger.model._model._state._fit._problems[0]._band._count < 2500


def test_rows_on_a_knot_and_next_to_it():
    X, y = drawn(LogisticRegression(), 60)
    X, y = np.vstack([X, X[:1]]), np.append(y > 0, True)
    knot = broken_line(0)[133, LEFT]

    def fitted(value):
        X[-1, 0] = value
        return LogisticRegression().fit(X, y)

    def on_the_first_line(model):
        return model._model._state._fit._problems[0]._problem.line is broken_line(0)

    # Bisection ends on the knot itself, since beside it the first line is used.
    low, high = -9.0, 9.0
    while on_the_first_line(model := fitted(value := (low + high) / 2)):
        assert low < value < high
        low, high = (value, high) if model.decision_function(X[-1:])[0] < knot else (low, value)
    lines = set()
    for nudge in np.linspace(-4e-12, 4e-12, 33):
        fresh = fitted(value + nudge)
        lines.add(on_the_first_line(fresh))
        added = LogisticRegression().fit(X[:-1], y[:-1]).add(X[-1:], y[-1:], ids=[60])
        erased = LogisticRegression().fit(np.vstack([X, -X[:1]]), np.append(y, False))
        erased.forget(61)
        assert added.fingerprint() == erased.fingerprint() == fresh.fingerprint()
        fresh.forget(7)
        assert fresh.verify()
    assert lines == {True, False}


@each_model
def test_threads_and_the_rows_type_change_nothing(model, monkeypatch):
    monkeypatch.setattr(threads, "VALUES_PER_THREAD", 100)
    X, y = drawn(model, 700, 9)
    X = X.astype(np.float32)
    one, three = (clone(model).set_params(n_jobs=jobs).fit(rows, y) for jobs, rows in [(1, X + np.zeros(9)), (3, X)])
    one.forget(range(20))
    three.forget(range(20))
    assert one.fingerprint() == three.fingerprint()


def test_a_search_on_a_sample_changes_nothing():
    X, y = drawn(LogisticRegression(), 14_000)
    model = LogisticRegression().fit(X[:100], y[:100])
    assert model.add(X[100:], y[100:], ids=range(100, len(X))).verify()
    model = pickle.loads(pickle.dumps(model))
    assert model.forget(5).refit
    assert model.verify()


GOLDEN = ["301df77d16fced0b", "6c375605e369c39b", "9de63bbc64904427", "bb73a9a546b5713c", "da99cf9f1206aad2"]


def golden_fingerprints():
    for model in map(clone, MODELS):
        X, y = drawn(model, 1200, 11)
        model.fit(X + np.eye(11)[3] * 1e9, y, np.arange(1200) % 3).forget(range(5))
        yield model.fingerprint()[:16]


def test_fingerprints_are_pinned():
    assert list(golden_fingerprints()) == GOLDEN


@pytest.mark.generic_processor
def test_another_processor_and_another_blas_kernel_give_the_same_bits():
    code = "from tests.linear.test_changes import *; assert list(golden_fingerprints()) == GOLDEN"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "OPENBLAS_CORETYPE": "Nehalem"}
    process = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_the_engine_needs_no_scikit_learn():
    code = "import sys, delible.linear.model; assert 'sklearn' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
