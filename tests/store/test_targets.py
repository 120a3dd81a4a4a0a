"""What all models with a target share, tried with the one that is quickest to fit."""

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store
from tests.store.support import customers

FEW_TREES = {"id": "id", "algorithm": "lightgbm", "options": {"n_estimators": 30}}


def leavers(count=1000):
    """Those who spend over 150 leave, but for one in ten."""
    rows = customers(count)[["id", "spend", "city"]]
    return rows.assign(left=np.where((rows["spend"] > 150) != (rows.index % 10 == 0), "Yes", "No"))


@pytest.mark.parametrize("labels", [("No", "Yes"), ("0", "1")])
def test_classes_come_out_as_the_file_wrote_them(tmp_path, labels):
    leavers().replace(dict(zip(("No", "Yes"), labels, strict=True))).to_csv(tmp_path / "rows.csv", index=False)
    store = Store.create(tmp_path / "store", tmp_path / "rows.csv", target="left", **FEW_TREES)
    predicted = store.predict([{"id": "a", "spend": 0, "city": "Oslo"}, {"id": "b", "spend": 200, "city": "Oslo"}])
    assert predicted.column_names == ["id", "prediction", *(f"probability_{label}" for label in labels)]
    assert predicted["prediction"].to_pylist() == list(labels)


def test_rows_with_a_blank_target_are_stored_but_not_trained_on(tmp_path, caplog):
    rows, blank = leavers(), customers(20, first=5000).assign(left=None)[["id", "spend", "city", "left"]]
    store = Store.create(tmp_path / "store", rows, target="left", **FEW_TREES)
    before = store.predict(rows)
    assert store.add(blank)["rows"] == 1020
    assert "20 rows with a blank 'left'" in caplog.text
    assert store.predict(rows) == before


def test_quality_is_measured_on_other_people(tmp_path):
    rows = leavers(300).assign(left=np.random.default_rng(7).choice(["No", "Yes"], 300))
    eager = FEW_TREES | {"options": {"min_child_samples": 1, "learning_rate": 0.5}}
    store = Store.create(tmp_path / "store", pd.concat([rows] * 4), target="left", **eager)
    assert (store.predict(rows)["prediction"].to_numpy() == rows["left"]).mean() > 0.9
    assert store.show()["quality"]["accuracy"] < 0.65


def test_the_drivers_are_in_the_datas_own_units(tmp_path):
    shown = Store.create(tmp_path / "store", leavers(), target="left", **FEW_TREES).show()
    first = shown["drivers"][0]
    assert (first["column"], first["class"], first["importance"] > 0.9) == ("spend", "Yes", True)
    assert [chance > 0.5 for chance in first["predictions"]] == [spend > 150 for spend in first["values"]]
    assert 0.8 < shown["quality"]["auc"] < 0.95


@pytest.mark.parametrize("target", ["left", "spend"])
def test_a_column_that_gives_the_target_away_gets_a_notice(tmp_path, caplog, target):
    rows = leavers()
    leak = rows["spend"] * 1.2 if target == "spend" else rows["spend"].where(rows["left"] == "Yes")
    Store.create(tmp_path / "honest", rows, target=target, **FEW_TREES)
    assert "away" not in caplog.text
    Store.create(tmp_path / "store", rows.assign(refund=leak), target=target, **FEW_TREES)
    assert "'refund' almost gives" in caplog.text


@pytest.mark.parametrize("target", ["city", "member", "visits"])
def test_the_page_keeps_text_as_text_and_shows_no_rare_class(tmp_path, target):
    rows = customers(400).replace({"Oslo": r"<b>$\Oslo$"}).rename(columns={"spend": "<i>$spend^$"})
    rows.loc[:3, "city"] = "Ultima Thule"
    Store.create(tmp_path / "store", rows, target=target, **FEW_TREES).report(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert "Quality on people" in html
    assert html.count("<img") == 2
    assert not any(text in html for text in ("<i>", "<b>$", "Thule", "person-"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "lightgbm"}, "Name it with target="),
        ({"algorithm": "kmeans", "target": "city", "k": 2}, "does not take target="),
        ({"algorithm": "lightgbm", "target": "city", "k": 2}, "does not take k="),
        ({"k": 2, "options": {"a": 1}}, "does not take options="),
        ({"k": 2, "task": "regression"}, "needs a target="),
    ],
)
def test_settings_of_another_kind_of_model_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", customers(), id="id", **options)
