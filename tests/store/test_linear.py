"""Linear models in a store."""

import json

import numpy as np
import pytest

from delible import InputError, LogisticRegression, Ridge, Store, StoreError
from delible.linear import fits
from tests.store.family import Family
from tests.store.support import assert_fresh, customers, files
from tests.store.test_open import kept_bytes

TARGETS = ["city", "member", "visits"]


class TestClassifier(Family):
    settings = {"target": "city", "algorithm": "linear", "options": {"class_weight": "balanced"}}


class TestRegression(Family):
    settings = {"target": "visits", "algorithm": "linear", "log": ["spend"]}
    test_killed_at_every_step = test_a_full_disk_at_every_step = None


def create(path, rows, target, **more):
    return Store.create(path, rows, id="id", target=target, algorithm="linear", **more)


def with_blanks(target):
    rows = customers(400)
    return rows.assign(**{target: rows[target].astype(object).where(rows.index % 7 > 0, None)})


def test_the_store_predicts_what_the_estimators_do(tmp_path):
    rows = customers()[["id", "spend", "member", "visits"]]
    store = create(tmp_path / "numbers", rows, "visits", scale="none", options={"alpha": 3})
    X = rows[["member", "spend"]].to_numpy(float)
    assert store.predict(rows)["prediction"].to_pylist() == Ridge(3).fit(X, rows["visits"]).predict(X).tolist()
    store = create(tmp_path / "classes", rows, "member", scale="none", options={"C": 0.5})
    X = rows[["spend", "visits"]].to_numpy(float)
    expected = LogisticRegression(0.5).fit(X, rows["member"]).predict_proba(X)
    assert store.predict(rows).columns[-1].to_pylist() == expected[:, 1].tolist()


def test_an_exports_rule_gives_its_predictions(tmp_path):
    rows = customers()[["id", "spend", "visits", "city"]].assign(spend=lambda rows: rows["spend"] + 1e6)
    store = create(tmp_path / "store", rows, "city")
    store.export(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    features = np.column_stack([rows[column["name"]] / column["scale"] for column in saved["columns"]])
    chances = 1 / (
        1 + np.exp(-((features - saved["origin"]) @ np.transpose(saved["coefficients"]) + saved["intercepts"]))
    )
    first = store.predict(rows)[f"probability_{saved['classes'][0]}"].to_numpy()
    assert any(saved["origin"])
    assert first == pytest.approx(chances[:, 0] / chances.sum(axis=1), rel=1e-12)
    for damage in ({"origin": [0]}, {"coefficients": [[1, 2]]}, {"intercepts": [None] * len(saved["classes"])}):
        (tmp_path / "model.json").write_text(json.dumps(saved | damage))
        with pytest.raises((InputError, StoreError), match="export"):
            Store.open(tmp_path / "model.json")


@pytest.mark.parametrize("target", TARGETS)
def test_rows_kept_loaded_or_streamed_give_the_same_bytes_with_blank_targets(tmp_path, target):
    rows = with_blanks(target)
    kept, streamed = create(tmp_path / "kept", rows, target), create(tmp_path / "streamed", rows, target, memory=0)
    assert files(kept.path) == files(streamed.path)
    for store in (kept, streamed):
        for person in ("person-0001", "person-0002", "person-0007", "person-0008"):
            store.forget(person)
        store.update(rows[3:4].assign(**{target: None}))
    assert files(kept.path) == files(streamed.path)
    rows.loc[3, target] = None
    assert_fresh(kept, rows.drop([1, 2, 7, 8]))


def test_dask_gives_the_same_bytes(cluster, tmp_path):
    for target in ("member", "visits"):
        store = create(tmp_path / target, with_blanks(target), target, scheduler=cluster.client)
        store.forget("person-0001")
        assert_fresh(Store(store.path), with_blanks(target).drop(1))


def test_an_open_store_amends_its_model_and_keeps_no_row_of_the_erased(tmp_path, monkeypatch):
    rows = customers(1500)
    rows.loc[5, "spend"] = rows["spend"].median() + 0.123456
    store = create(tmp_path / "store", rows, "member", scale="none")
    store.forget("person-0000")
    store.forget("person-0001")
    marks = [b"person-0005", rows.loc[5, "spend"].tobytes()]
    assert all(mark in kept_bytes(store) for mark in marks)
    with monkeypatch.context() as patch:
        patch.delattr(fits, "Columns")  # which every fit needs
        store.forget("person-0005")
    assert not any(mark in kept_bytes(store) for mark in marks)
    assert_fresh(store, rows.drop([0, 1, 5]))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("member", {"alpha": 1}, "no option 'alpha'"),
        ("member", {"C": 0}, "C must be"),
        ("member", {"C": np.inf}, "C must be finite"),
        ("member", {"class_weight": {"True": 2}}, "only be balanced"),
        ("visits", {"alpha": "much"}, "alpha must be"),
    ],
)
def test_bad_options(tmp_path, target, options, message):
    with pytest.raises(InputError, match=message):
        create(tmp_path / "store", customers(), target, options=options)
    assert not list(tmp_path.iterdir())
