"""LightGBM in a store."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store
from tests.store.family import Family, InMemory
from tests.store.support import assert_fresh, customers

SMALL = {"algorithm": "lightgbm", "options": {"n_estimators": 4, "min_child_samples": 5}}


class TestClassifier(Family, InMemory):
    settings = {"target": "city", **SMALL}


def test_lightgbm_itself_loads_the_export_and_agrees(tmp_path):
    rows = customers()[["id", "spend", "member", "visits"]]
    store = Store.create(tmp_path / "store", rows, id="id", target="visits", **SMALL)
    store.export(path := tmp_path / "model.txt")
    theirs = lightgbm.Booster(model_file=path).predict(rows[["member", "spend"]].to_numpy(float), num_threads=1)
    assert np.ptp(theirs) > 1
    assert store.predict(rows)["prediction"].to_pylist() == theirs.tolist()
    assert Store.open(path).predict(rows) == store.predict(rows)


X = np.linspace(100, 200, 200)


def regression(folder, y, x=X, **options):
    """The store, and its export as LightGBM loads it."""
    rows = pd.DataFrame({"id": range(len(y)), "Größe, in cm": x, "y": y})
    store = Store.create(
        folder / "store", rows, id="id", target="y", task="regression", algorithm="lightgbm", options=options
    )
    store.export(folder / "model.txt")
    return store, lightgbm.Booster(model_file=folder / "model.txt")


def predictions(store, x):
    return store.predict({"Größe, in cm": x})["prediction"].to_numpy()


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (-1.7e12, 1), (0, 1e60), (0, 1e-25), (1, 1e-9)])
def test_a_target_that_float32_cannot_hold(tmp_path, offset, unit):
    store, theirs = regression(tmp_path, y := offset + unit * X)
    assert abs(predictions(store, X) - y).mean() < 2 * unit
    assert predictions(store, X).tolist() == theirs.predict(X[:, None]).tolist()
    store.forget(0)
    assert store.verify()


def test_a_blank_that_training_never_saw_is_the_mean_and_not_0(tmp_path):
    store, theirs = regression(tmp_path, X)
    assert predictions(store, [np.nan])[0] == theirs.predict([[np.nan]])[0] == pytest.approx(150, abs=4)
    assert predictions(store, [0.0])[0] < 110
    assert theirs.feature_name() == ["Größe__in_cm"]


def test_a_blank_that_it_saw_goes_as_it_learnt(tmp_path):
    store, _ = regression(tmp_path, np.where(X > 180, 0, X), np.where(X > 180, np.nan, X))
    assert predictions(store, [np.nan])[0] == pytest.approx(0, abs=1)


def test_more_leaves_than_rows_take_no_memory_and_change_no_tree(tmp_path):
    store, theirs = regression(tmp_path, X, num_leaves=2**17, min_child_samples=1, n_estimators=2)
    options = {"num_leaves": 500, "min_child_samples": 1, "num_threads": 1, "verbosity": -1}
    assert predictions(store, X) == pytest.approx(
        lightgbm.train(options, lightgbm.Dataset(X[:, None], X), 2).predict(X[:, None])
    )
    assert theirs.params["num_leaves"] == 2**17


def test_leaves_that_would_not_fit_in_memory_are_refused(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((2000, 10)))
    with pytest.raises(InputError, match="num_leaves=131072 needs about"):
        Store.create(tmp_path / "s", rows, target="0", algorithm="lightgbm", options={"num_leaves": 2**17}, memory=0.05)


@pytest.mark.parametrize("options", [{"objective": "poisson"}, {"objective": "tweedie", "tweedie_variance_power": 1.2}])
def test_counts_and_claims(tmp_path, options):
    store, theirs = regression(tmp_path, y := np.where(X > 180, 3, 0), n_estimators=30, **options)
    assert theirs.params["objective"] == options["objective"]
    assert 0 < predictions(store, X).min() < 0.5 < 2 < predictions(store, X).max()
    with pytest.raises(InputError, match="not negative"):
        store.add({"id": "refund", "Größe, in cm": 150, "y": -1})
    store.forget(np.flatnonzero(y))
    assert not predictions(store, X).any()
    assert_fresh(store, pd.DataFrame({"id": range(200), "Größe, in cm": X, "y": y})[y == 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trees": 3}, "no option 'trees'"),
        ({"num_leaves": 1}, "num_leaves"),
        ({"max_bin": "a"}, "integer"),
        ({"num_leaves": 2**17 + 1}, "num_leaves"),
        ({"objective": "poisson"}, "task='regression'"),
        ({"tweedie_variance_power": 1.2}, "for the objective tweedie"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", customers(), id="id", target="member", algorithm="lightgbm", options=options)
    assert not list(tmp_path.iterdir())
