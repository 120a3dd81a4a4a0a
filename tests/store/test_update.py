"""`update` and `rows`."""

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store, UnknownIdError
from tests.store.support import assert_fresh, customers, files


def counts(result):
    return [result[key] for key in ("updated", "added", "unchanged", "dropped", "skipped_erased")]


@pytest.mark.parametrize("complete", [False, True])
def test_each_kind_of_person_is_counted_and_only_erasures_bar(store, complete):
    rows = customers()
    store.forget("person-0000")
    today = pd.concat([rows[:100], rows[1:2], customers(4, first=500)], ignore_index=True)
    today.loc[2, "spend"], today.loc[3, "city"] = np.nan, "Kyiv"
    assert counts(store.update(today, complete=complete)) == [3, 4, 96, 20 * complete, 1]
    assert_fresh(store, pd.concat([today[1:], rows[100:][: 20 * (not complete)]]))
    assert [entry["action"] for entry in store.log()] == ["fit", "forget", "update"]
    assert counts(store.update(rows[100:])) == [0, 20 * complete, 20 * (not complete), 0, 0]


def test_the_unchanged_are_not_written_in_any_order(tmp_path):
    rows = customers().assign(
        id=lambda rows: rows["id"].str[:-1], spend=lambda rows: rows["spend"].where(rows["member"])
    )
    store = Store.create(tmp_path / "store", rows, id="id", k=3)
    times = {path: path.stat().st_mtime_ns for path in store.path.rglob("*.*")}
    assert counts(store.update(rows[::-1], complete=True)) == [0, 0, 12, 0, 0]
    assert {path: path.stat().st_mtime_ns for path in store.path.rglob("*.*")} == times
    rows.loc[0, "visits"] += 1
    assert counts(store.update(rows, complete=True)) == [1, 0, 11, 0, 0]
    assert sum(path not in times for path in store.path.glob("records/*")) == 1


def test_an_erased_id_in_another_form_is_kept_out_unless_it_is_a_stored_twin(tmp_path, caplog):
    store = Store.create(tmp_path / "store", {"id": ["1", "2", "2.0", "a@x"], "v": [1, 2, 3, 4]}, id="id", k=1)
    store.forget(["1", "2", "a@x"])
    assert counts(store.update({"id": ["1.0", "001", "2.0", "A@x"], "v": [1, 1, 9, 4]})) == [1, 0, 0, 0, 3]
    assert "Left out 3 ids that may be an erased person's" in caplog.text


def test_an_empty_export_drops_nobody(store):
    before = files(store.path)
    with pytest.raises(InputError, match="drop everyone"):
        store.update(customers()[:0], complete=True)
    assert files(store.path) == before


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.jsonl"])
def test_the_stored_rows_fit_the_same_store(tmp_path, name):
    rows = customers().replace({"Oslo": "=Oslo", "person-0001": "007"})
    rows.loc[4, "spend"] = np.nan
    store = Store.create(tmp_path / "store", rows, id="id", k=3)
    assert store.rows(output=tmp_path / name) == 120
    assert files(Store.create(tmp_path / "again", tmp_path / name, like=store).path) == files(store.path)


def test_one_persons_rows(store):
    assert store.rows("person-0002").to_pylist() == customers()[2:3].to_dict("records")
    assert len(store.rows([])) == 0
    with pytest.raises(UnknownIdError, match="has 'person-0002' but not 'person-2'"):
        store.rows("person-2")


@pytest.mark.parametrize(("erased", "sent"), [("00123", "123"), ("Bob@x.org", "bob@X.org"), ("7.0", "007")])
def test_any_lookalike_of_an_erased_id_is_kept_out_until_it_is_readmitted(tmp_path, erased, sent):
    store = Store.create(tmp_path / "store", {"id": [erased, "x"], "v": [1, 2]}, id="id", k=1)
    store.forget(erased)
    (store.path / "log" / "head").unlink()
    store.repair()
    assert counts(store.update({"id": [sent], "v": [1]})) == [0, 0, 0, 0, 1]
    store.add({"id": [erased], "v": [1]}, readmit=True)
    assert counts(store.update({"id": [sent], "v": [1]})) == [0, 1, 0, 0, 0]
