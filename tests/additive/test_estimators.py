"""The additive models as scikit-learn estimators."""

import doctest

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from delible import AdditiveClassifier, AdditiveRegressor, InputError
from delible.additive import estimators, settings
from tests.additive.support import ADDITIVE, golden_fingerprint, state_of

REPEATS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Bins count rows, and weights are relative.",
)
GOLDEN = {
    AdditiveClassifier: "47a8c175c8b3e16df80e34ef04989a91621ba634b3336356b971e8c1d323eb3c",
    AdditiveRegressor: "83aaea83457cb89fa632b554360895c3c1b14f9a932f19bf78d979c7e55cc932",
}


@parametrize_with_checks([AdditiveRegressor()], expected_failed_checks=lambda _: REPEATS)
def test_scikit_learns_checks(estimator, check):
    """The classifier shares its methods with `BlendClassifier`, which takes these checks too."""
    check(estimator)


@pytest.mark.parametrize("kind", ADDITIVE)
def test_fingerprints_never_change(kind):
    """`tests/blend/test_estimators.py` checks them on another processor."""
    assert golden_fingerprint(kind) == GOLDEN[kind]


def test_the_docstrings_example_runs():
    assert tuple(doctest.testmod(estimators)) == (0, 3)


def test_it_finds_curves_categories_and_blanks():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=6000), random.integers(40, size=6000), random.random(6000)])
    X[::5, 2] = np.nan
    truth = np.sin(2 * X[:, 0]) + X[:, 1] % 3 - 1 + 2 * np.isnan(X[:, 2])
    regressor = AdditiveRegressor(categorical_features=[1]).fit(X, truth + random.normal(size=6000) / 2)
    assert regressor.score(X, truth) > 0.98
    chances = 1 / (1 + np.exp(-truth))
    classifier = AdditiveClassifier(categorical_features=[1]).fit(X, random.random(6000) < chances)
    assert abs(classifier.predict_proba(X)[:, 1] - chances).mean() < 0.045


def test_no_edge_is_a_rows_value():
    X = np.random.default_rng(0).normal(size=(300, 1))
    edges = state_of(AdditiveRegressor().fit(X, X[:, 0])).curves.columns[1].lows[1:]
    assert len(edges) > 10
    assert (np.frexp(edges)[0] * 64 % 1 == 0).all()


@pytest.mark.parametrize("smoothing", [-1, 1e5, "auto", None])
def test_a_bad_smoothing_is_named(smoothing):
    with pytest.raises(InputError, match="smoothing"):
        AdditiveRegressor(smoothing=smoothing).fit([[0], [1]], [0, 1])


def test_input_past_a_limit_is_refused_and_changes_nothing(monkeypatch):
    with pytest.raises(InputError, match="up to 362 columns, not 363"):
        AdditiveRegressor().fit(np.zeros((2, 363)), [0, 1])
    X = np.zeros((4, 210))
    model = AdditiveClassifier().fit(X[:2], [0, 1])
    before = model.fingerprint()
    with pytest.raises(InputError, match="up to 209 columns with 3 classes"):
        model.add(X[:1], [2], ids=["new"])
    monkeypatch.setattr(settings, "MOST_VALUES", 900)
    with pytest.raises(InputError, match="up to 4 rows"):
        model.add(X, [0] * 4, ids=["new"] * 4)
    assert model.fingerprint() == before
