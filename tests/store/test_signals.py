"""What ordinary columns say reaches the model, and is forgotten with the person."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from delible import Store
from delible.store.records.settings import StoreSettings
from tests.store.support import assert_fresh, holders

MODELS = {
    "kmeans": {"k": 2},
    "forest": {"target": "y", "options": {"n_estimators": 20}},
    "linear": {"target": "y", "algorithm": "linear"},
    "lightgbm": {"target": "y", "algorithm": "lightgbm", "options": {"n_estimators": 10, "min_child_samples": 5}},
}


def people(x, y):
    noise = np.random.default_rng(1).normal(size=(2, len(x)))
    return pd.DataFrame({"id": [f"p{n}" for n in range(len(x))], "a": noise[0], "b": noise[1], "x": x, "y": y})


def format_of(path):
    return json.loads(path.read_text())["format"]


def exports_alike(store, rows, version):
    store.export(path := store.path.with_name("export.json"))
    assert format_of(path) == version
    assert Store.open(path).predict(rows) == store.predict(rows)


@pytest.fixture
def as_released(monkeypatch):
    """Makes a store without the newer rules."""

    def older(model, schema, *others):
        return StoreSettings(
            {name: model[name] for name in model if name != "rules"}, replace(schema, marks=False), *others
        )

    def create(path, rows, **settings):
        with monkeypatch.context() as patch:
            patch.setattr("delible.store.verbs.fit.StoreSettings", older)
            store = Store.create(path, rows, id="id", **settings)
        assert format_of(path / "manifest.json") == 2
        return store

    return create


@pytest.mark.parametrize("model", MODELS)
def test_a_set_has_a_feature_for_each_value_that_someone_still_has(tmp_path, model):
    has = np.random.default_rng(0).random((160, 5)) < 0.4
    rows = people([";".join(np.array(list("vwxyz"))[own]) for own in has], has[:, 2])
    rows.loc[3, "x"] = "v;Only mine"
    store = Store.create(tmp_path / "store", rows, id="id", kinds={"x": "set"}, **MODELS[model])
    shown = store.show()
    assert model == "kmeans" or shown["quality"]["auc"] > 0.95
    assert shown["rare_categories"]["x"] == ["Only mine"]
    assert (shown["blanks"]["x"], shown["means"]["x"]["z"]) == (
        (rows["x"] == "").sum(),
        rows["x"].str.contains("z").mean(),
    )
    store.forget("p2")
    store.forget("p3")
    assert not holders(store.path, "Only mine")
    store.add(new := rows[:1].assign(id="new", x="u|w"))
    assert_fresh(store, pd.concat([rows.drop([2, 3]), new]))
    assert store.predict({"a": 0.0, "b": 0.0, "y": True, "x": "w, x"}) == store.predict(
        {"a": 0.0, "b": 0.0, "y": True, "x": "x;w;?!"}
    )
    exports_alike(store, rows, format_of(store.path / "manifest.json"))
    assert format_of(store.path / "manifest.json") == 3


@pytest.mark.parametrize("model", MODELS)
def test_a_set_may_lose_all_its_values(tmp_path, model):
    rows = people(["v;w", *[""] * 29], [True, False] * 15)
    store = Store.create(tmp_path / "store", rows, id="id", columns=["x"], kinds={"x": "set"}, **MODELS[model])
    store.forget("p0")
    assert store.verify()
    exports_alike(store, rows, 3)


def test_a_linear_model_learns_from_blanks_while_there_are_enough(tmp_path, as_released):
    blank = np.arange(200) % 3 == 0
    rows = people(np.where(blank, np.nan, np.arange(200) % 7), blank)
    store = Store.create(tmp_path / "store", rows, id="id", **MODELS["linear"])
    assert store.show()["quality"]["auc"] == 1
    exports_alike(store, rows, 3)
    assert as_released(tmp_path / "old", rows, **MODELS["linear"]).show()["quality"]["auc"] < 0.8
    store.forget(rows["id"][blank][5:])
    store.forget("p0")
    assert_fresh(store, kept := rows[~blank | rows.index.isin([3, 6, 9, 12])])
    exports_alike(store, rows, 2)
    assert (
        store.export()["fingerprint"] == as_released(tmp_path / "few", kept, **MODELS["linear"]).export()["fingerprint"]
    )
    store.add(rows[:1], readmit=True)
    assert_fresh(store, pd.concat([kept, rows[:1]]))


def test_a_forest_learns_from_many_categories(tmp_path, as_released):
    random = np.random.default_rng(0)
    shops = random.integers(200, size=3000)
    rows = people([f"S{shop}" for shop in shops], random.random(3000) < np.where(shops % 3, 0.1, 0.8))
    store = Store.create(tmp_path / "store", rows, id="id", **MODELS["forest"])
    assert (
        store.show()["quality"]["auc"]
        > 0.8
        > as_released(tmp_path / "old", rows, **MODELS["forest"]).show()["quality"]["auc"]
    )
    exports_alike(store, rows[:50], 3)


@pytest.mark.parametrize("rule", ["gather", "recode"])
def test_a_forest_is_exact_as_categories_become_few_and_many(tmp_path, monkeypatch, rule):
    monkeypatch.setattr(
        "delible.store.verbs.fit.StoreSettings", lambda model, *rest: StoreSettings(model | {"rules": [rule]}, *rest)
    )
    shops = [row % 65 if rule == "recode" or row in (10, 11, 12) else row % 3 for row in range(70)]
    rows = people([f"S{shop}" for shop in shops], np.arange(70) % 2)
    store = Store.create(tmp_path / "store", rows, id="id", kinds={"x": "category"}, **MODELS["forest"])
    for gone in ([10], [10, 11], [10, 11, 12]):
        store.forget(f"p{gone[-1]}")
        assert_fresh(store, rows.drop(gone))
    store.add(rows[10:11], readmit=True)
    assert_fresh(store, rows.drop([11, 12]))


def test_a_mark_for_a_blank_stays_a_category_in_an_earlier_store(tmp_path, as_released, caplog):
    rows = people(["v", "w"] * 20, ["no", "yes"] * 20)
    old, new = (
        as_released(tmp_path / "old", rows, target="y"),
        Store.create(tmp_path / "new", rows, id="id", target="y"),
    )
    assert old.export()["fingerprint"] == new.export()["fingerprint"]
    for store in (old, new):
        store.add(rows[:1].assign(id="more", y="#NULL!"))
    assert (old.show()["classes"], new.show()["classes"]) == (["#NULL!", "no", "yes"], ["no", "yes"])
    assert "'#NULL!' is read as a category" in caplog.text


@pytest.mark.parametrize(
    ("kind", "cells", "stored"), [("tick", ["x", ""], "(blank)"), ("bound", ["7", "9", "8", "<4"], 4)]
)
def test_a_targets_kind_holds_for_later_rows_and_they_read_back(tmp_path, kind, cells, stored):
    rows = people(range(20), (cells * 10)[:20])
    store = Store.create(tmp_path / "store", rows[:-1], id="id", kinds={"y": kind}, **MODELS["forest"])
    Store.open(store.path).add(rows[-1:])
    assert store.rows(["p19"])["y"].to_pylist() == [stored]
    assert store.update(store.rows())["unchanged"] == 20
