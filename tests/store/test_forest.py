"""A forest in a store."""

import json
from base64 import b64decode, b64encode

import numpy as np
import pytest

from delible import InputError, RandomForestClassifier, RandomForestRegressor, Store
from delible.forest.grower import Grower
from tests.store.family import Family, InMemory
from tests.store.support import assert_fresh, customers, files
from tests.store.test_open import kept_bytes

SMALL = {"options": {"n_estimators": 5}}


class TestClassifier(Family, InMemory):
    settings = {"target": "city", "options": {"n_estimators": 5, "class_weight": "balanced"}}


class TestRegressor(Family):
    settings = {"target": "visits", "algorithm": "forest", **SMALL}
    test_killed_at_every_step = test_a_full_disk_at_every_step = None


@pytest.mark.parametrize(("target", "forest"), [("visits", RandomForestRegressor), ("city", RandomForestClassifier)])
def test_it_predicts_as_the_estimator_does_and_leaves_out_blank_targets(tmp_path, target, forest):
    rows = customers()[["id", "member", "spend", target]]
    rows.loc[::7, "spend"], rows[target] = np.nan, rows[target].mask(rows.index % 10 == 0)
    store = Store.create(tmp_path / "store", rows, id="id", target=target, seed=3, **SMALL)
    for people in (["person-0010"], ["person-0011"], ["person-0020", "person-0021"]):
        store.forget(people)
        rows = rows[~rows["id"].isin(people)]
    assert_fresh(store, rows)
    known, X = rows[target].notna(), rows[["member", "spend"]]
    model = forest(5, random_state=3).fit(X[known], rows[target][known], ids=rows["id"][known])
    assert store.predict(rows)["prediction"].to_pylist() == model.predict(X).tolist()


def test_with_no_known_target_left_it_still_answers(tmp_path):
    rows = customers(40).assign(visits=lambda rows: rows["spend"].where(rows.index < 4))
    store = Store.create(tmp_path / "store", rows, id="id", target="visits", **SMALL)
    store.forget(rows["id"][:4])
    assert_fresh(store, rows[4:])
    assert store.predict(rows[:2])["prediction"].to_pylist() == [0, 0]


def test_a_small_change_is_no_refit_whether_cold_or_warm(tmp_path, monkeypatch):
    store, fits = Store.create(tmp_path / "store", customers(), id="id", target="city", **SMALL), []
    settle = Grower.settle
    monkeypatch.setattr(Grower, "settle", lambda self, is_fit: fits.append(is_fit) or settle(self, is_fit))
    for number in range(3):
        store.forget(f"person-000{number}")
    Store(store.path).add(customers(1, first=500))
    assert fits == [False] * 4


@pytest.mark.parametrize("by", ["itself", "another"])
def test_an_open_store_keeps_nothing_of_the_erased(tmp_path, by):
    rows = customers().astype({"visits": float})
    rows.loc[5, ["spend", "visits", "city"]] = [987654.321, 12345.678, "Ultima Thule"]
    store = Store.create(tmp_path / "store", rows, id="id", target="visits", **SMALL)
    store.forget("person-0000")
    store.forget("person-0001")
    store.predict(rows[9:10])
    marks = [b"person-0005", b"Ultima Thule", np.float64(987654.321).tobytes(), np.float64(12345.678).tobytes()]
    assert all(mark in kept_bytes(store) for mark in marks)
    (store if by == "itself" else Store(store.path)).forget("person-0005")
    if by == "another":
        store.predict(rows[9:10])
    assert not any(mark in kept_bytes(store) for mark in marks)


@pytest.fixture
def exported(tmp_path):
    rows = customers()[["id", "city", "spend", "member"]]
    rows.loc[::3, "city"] += " East"  # enough categories for splits to gather them
    store = Store.create(
        tmp_path / "store", rows, id="id", target="member", options={"n_estimators": 3, "max_depth": 4}
    )
    return store, store.export()


def test_an_exports_rule_is_enough_to_predict_with(exported):
    store, saved = exported
    kinds = {"sizes": "<i8", "codes": "<i4", "values": "<f8"}
    sizes, codes, values = (iter(np.frombuffer(b64decode(saved["trees"][name]), kinds[name])) for name in kinds)

    def read():
        if (code := next(codes)) >= 0:
            return code, next(values), read(), read()
        output, kind = divmod(-1 - code, 3)
        return np.eye(2)[output] * (next(values) if kind else 1) + (read() if kind == 2 else 0)

    def walk(tree, features):
        while isinstance(tree, tuple):
            value = features[tree[0] // 2]
            tree = tree[2] if (tree[0] % 2 if np.isnan(value) else goes_left(value, tree[1])) else tree[3]
        return tree

    def goes_left(feature, value):
        if value >= -(2**400):
            return feature < value
        w, x = np.array([value, feature]).view(np.uint64).tolist()
        h = (x + ((w >> 32) % 2**20 + 1) * 0x9E3779B97F4A7C15) % 2**64
        h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        h = (h ^ h >> 27) * 0x94D049BB133111EB % 2**64
        return not w >> (h >> 59) & 1

    trees, new = [read() for size in sizes if size], customers(30, seed=1)
    new.loc[:3, "spend"], new.loc[3:6, "city"] = np.nan, "Nowhere"
    features = zip(
        [saved["columns"][0]["categories"].get(city, np.nan) for city in new["city"]], new["spend"], strict=True
    )
    assert "on categories" in saved["rule"]
    expected = [sum(walk(tree, row) for tree in trees)[1] / 3 for row in features]
    assert store.predict(new)[f"probability_{saved['classes'][1]}"].to_pylist() == expected


def test_an_export_says_what_it_shows(exported, caplog):
    exported[0].export()
    assert "can show a person's 'member'" in caplog.text


@pytest.mark.parametrize("damage", ["feature", "cut", "text", "classes", "columns", "categories"])
def test_a_damaged_export_is_refused(tmp_path, exported, damage):
    saved = exported[1]
    trees, codes = saved["trees"], b64decode(saved["trees"]["codes"])
    saved |= {
        "feature": {"trees": trees | {"codes": b64encode(np.int32(4).tobytes() + codes[4:]).decode()}},
        "cut": {"trees": trees | {"codes": b64encode(codes[:-4]).decode()}},
        "text": {"trees": trees | {"values": "?"}},
        "classes": {"classes": None},
        "columns": {"columns": saved["columns"][:1]},
        "categories": {"columns": [saved["columns"][0] | {"categories": {"Oslo": "many"}}, saved["columns"][1]]},
    }[damage]
    (path := tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="damaged"):
        Store.open(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trees": 3}, "no option 'trees'"),
        ({"max_depth": "deep"}, "max_depth"),
        ({"class_weight": {"a": 1}}, "balanced"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", customers(), id="id", target="member", options=options)
    assert not list(tmp_path.iterdir())


def test_dask_gives_the_same_files(cluster, tmp_path):
    customers().to_parquet(data := tmp_path / "rows.parquet")
    stores = []
    for name, scheduler in {"here": None, "there": cluster.address}.items():
        stores.append(Store.create(tmp_path / name, data, id="id", target="city", scheduler=scheduler, **SMALL))
        stores[-1].forget("person-0003")
    assert files(stores[0].path) == files(stores[1].path)
    assert stores[0].predict() == stores[1].predict()
