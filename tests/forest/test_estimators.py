"""The forests as scikit-learn estimators."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.datasets import load_diabetes, load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from delible import InputError, RandomForestClassifier, RandomForestRegressor
from delible.forest.trees import unpacked
from tests.forest.support import FORESTS, awkward, trees_of

# scikit-learn's own forests fail these too.
REPEATS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "A repeated row has another id, and so is in other trees.",
)
GOLDEN = {
    RandomForestClassifier: "bce6d0d7a0ca0146357b324212adba77c41547b9c6818af1cd88234b7bd9bd0b",
    RandomForestRegressor: "0be77eceac3a310413761e75dafe74b1681b2b12e242208c6e1ebcb488284744",
}
GOLDEN_WITH_CATEGORIES = "0edfa181f2c9fbb0b30afa49b7b1457df22c8908286a2868c78af58dcc3cccb0"


@parametrize_with_checks([forest(20) for forest in FORESTS], expected_failed_checks=lambda _: REPEATS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def golden_fingerprint(forest, **options):
    X = np.array([[(row * row * (column + 3) + column) % 1009 / 7 - 40 for column in range(11)] for row in range(900)])
    y, weights = X[:, :3].sum(axis=1), np.arange(900) % 5 / 3
    X[::9, 1] = np.nan
    model = forest(4, random_state=3, max_features=9, **options)
    model.fit(X, y if forest is RandomForestRegressor else y // 60, weights, ids=[f"c{row // 2}" for row in range(900)])
    model.forget("c17")
    return model.fingerprint()


@pytest.mark.parametrize("forest", FORESTS)
def test_fingerprints_never_change(forest):
    assert golden_fingerprint(forest) == GOLDEN[forest]


def golden_with_categories():
    return golden_fingerprint(RandomForestClassifier, categorical_features=[1, 4])


def test_fingerprints_with_categories_never_change():
    assert golden_with_categories() == GOLDEN_WITH_CATEGORIES


@pytest.mark.generic_processor
def test_a_processor_without_vector_extensions_gives_the_same_bits():
    script = (
        "from tests.forest.test_estimators import *; print(*map(golden_fingerprint, FORESTS), golden_with_categories())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.stdout.split() == [*GOLDEN.values(), GOLDEN_WITH_CATEGORIES], process.stderr


def test_the_engine_does_not_import_scikit_learn():
    script = "import sys, delible.forest.model; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("forest", "load"), [(FORESTS[0], load_digits), (FORESTS[1], load_diabetes)])
def test_it_scores_as_well_as_scikit_learns(forest, load):
    X, y = load(return_X_y=True)
    ours, theirs = (kind(random_state=0).fit(X[::2], y[::2]) for kind in (forest, getattr(ensemble, forest.__name__)))
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) - 0.02


def test_frames_text_labels_blanks_and_many_classes():
    random = np.random.default_rng(0)
    number = random.integers(150, size=6000)
    X = pd.DataFrame({"noise": random.normal(size=6000), "number": pd.array(number, "Int64")}).mask(
        number[:, None] == [-1, 0]
    )
    y = pd.Series([f"class {one}" for one in number], dtype="category")
    model = RandomForestClassifier(10, max_features=None).fit(X, y)
    assert (model.n_classes_, model.feature_names_in_.tolist()) == (150, ["noise", "number"])
    assert model.score(X.assign(noise=0.0), y) > 0.97
    assert model.predict(X[number == 0][:1]).tolist() == ["class 0"]
    with pytest.raises(ValueError, match="feature names"):
        model.add(X[["number", "noise"]][:1], y[:1], ids=["new"])


@pytest.mark.parametrize("forest", FORESTS)
def test_small_steps_on_a_large_offset_are_learnt(forest):
    steps = np.arange(400)
    model = forest(20).fit(1.7e12 + steps[:, None], 1.7e12 + (steps >= 200))
    assert (model.predict([[1.7e12 + 180], [1.7e12 + 220]]) - 1.7e12).tolist() == [0, 1]


def test_a_leaf_holds_its_rows_weighted_mean_or_shares():
    X, y, weights = np.zeros((4, 1)), np.array([0, 0, 0, 1]), np.array([1, 2, 3, 4])
    regressor = RandomForestRegressor(1, max_samples=1.0).fit(X, [0.1, 0.7, -3.3, 9], weights)
    assert regressor.predict(X[:1]) == pytest.approx(2.76, rel=1e-14)
    for class_weight, share in [(None, 0.4), ({1: 6}, 0.8), ("balanced", pytest.approx(0.5, abs=0.016))]:
        classifier = RandomForestClassifier(1, max_samples=1.0, class_weight=class_weight).fit(X, y, weights)
        assert classifier.predict_proba(X[:1])[0, 1] == share


@pytest.mark.parametrize("forest", FORESTS)
def test_the_rows_type_does_not_matter(forest):
    X = np.random.default_rng(0).integers(200, size=(200, 5))
    forms = X, X.astype(np.uint8), np.asfortranarray(X, np.float32), X.astype(">f8"), X.tolist()
    models = [forest(3).fit(form, X[:, 0] // 50) for form in forms]
    assert len({(model.fingerprint(), model.predict(form).tobytes()) for model in models for form in forms}) == 1


def test_no_threshold_is_a_rows_value_or_a_midpoint():
    X = np.random.default_rng(0).normal(size=(100, 1))
    trees = trees_of(RandomForestRegressor(5).fit(X, X[:, 0]))
    thresholds = {node[1] for nodes in trees for node in nodes if isinstance(node, tuple)}
    assert len(thresholds) > 100
    assert not thresholds & set(((X + X.T) / 2).ravel().tolist())


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"n_estimators": 10**9},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"min_weight_fraction_leaf": 0.6},
        {"max_features": "auto"},
        {"max_features": 0},
        {"max_samples": 1},
        {"max_samples": 0.0},
        {"class_weight": "balanced_subsample"},
        {"oob_score": "yes"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RandomForestClassifier(**options).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("value", [np.inf, -np.inf, -1.1e100])
def test_values_past_the_limit_are_refused_and_change_nothing(value):
    model = RandomForestRegressor(3).fit(np.eye(9)[:, :3], range(9))
    before, X = model.fingerprint(), [[np.nan, value, 0]]
    for call in (lambda: model.add(X, [1], ids=["x"]), lambda: model.fit(X, [1]), lambda: model.predict(X)):
        with pytest.raises(InputError, match="Column 1 holds infinity or a value beyond"):
            call()
    assert model.fingerprint() == before


def test_too_many_histograms_are_refused_and_change_nothing():
    X = np.zeros((11, 100_000), np.float32)
    model = RandomForestClassifier(1, max_features=None).fit(X[:10], range(10))
    before = model.fingerprint()
    with pytest.raises(InputError, match="11 classes times 100,000 candidate features"):
        model.add(X[10:], [10], ids=[10])
    assert model.fingerprint() == before


def test_out_of_bag_attributes_need_the_parameter():
    assert not hasattr(RandomForestRegressor(2).fit([[0], [1]], [0, 1]), "oob_score_")


def test_the_result_alone_predicts_and_a_damaged_one_is_refused():
    X, y = awkward(np.random.default_rng(0), 60, RandomForestClassifier)
    model = RandomForestClassifier(3, min_samples_leaf=3).fit(X, y)
    saved = model._read(lambda _, forest: forest.result())
    assert unpacked(saved, 13, 4).predict(X).tolist() == model.predict_proba(X).tolist()
    sizes, codes, values = saved["sizes"], saved["codes"], saved["values"]
    for damage in [
        {"sizes": sizes + np.array([1, -1, 0])},
        {"sizes": sizes + np.array([-1, 1, 0])},
        {"sizes": sizes[:2]},
        {"codes": np.r_[26, codes[1:]]},
        {"codes": np.r_[codes[:-1], -13]},
        {"codes": np.r_[codes[:-1], -3]},
        {"codes": codes[::-1]},
        {"values": values[:-1]},
        {"values": np.r_[values, 0]},
    ]:
        with pytest.raises(InputError, match="damaged"):
            unpacked(saved | damage, 13, 4)
