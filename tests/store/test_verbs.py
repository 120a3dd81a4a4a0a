"""What each verb does and refuses."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from delible import InputError, Store, StoreError, UnknownIdError
from delible.store.files.snapshot import Snapshot
from tests.store.support import assert_fresh, customers, failed, files, holders, run


def counts(result):
    return [result[key] for key in ("erased", "rows_removed", "already_erased", "missing")]


def test_unknown_and_already_erased_ids_are_told_apart(store):
    assert counts(store.forget(["person-0001", "person-0001"])) == [1, 1, 0, 0]
    before = files(store.path)
    assert counts(store.forget("person-0001")) == [0, 0, 1, 0]
    with pytest.raises(UnknownIdError, match="1 unknown id: 'nobody'"):
        store.forget(["person-0001", "person-0002", "nobody"])
    assert files(store.path) == before
    assert counts(store.forget(["person-0001", "person-0002", "nobody"], ignore_missing=True)) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("stored", "asked"), [("17850.0", "17850"), ("17850", "17850.0"), ("007", "7"), ("AB-01", "ab-1")]
)
def test_an_id_that_differs_only_in_form_is_pointed_out(tmp_path, caplog, stored, asked):
    store = Store.create(tmp_path / "store", {"id": [stored, "x", "y"], "v": [1, 2, 3]}, id="id", k=1)
    with pytest.raises(UnknownIdError, match=f"has '{stored}' but not '{asked}'"):
        store.forget(asked)
    assert store.forget(asked, ignore_missing=True)["erased"] == 0
    assert f"has '{stored}' but not '{asked}'" in caplog.text


def test_erased_people_come_back_only_if_readmitted(store):
    rows = customers()
    store.forget("person-0001")
    before = files(store.path)
    with pytest.raises(InputError, match=r"1 person who had been erased.*readmit=True"):
        store.add(pd.concat([customers(3, first=500), rows[1:2]]))
    assert files(store.path) == before
    assert store.add(rows[1:2], readmit=True)["readmitted"] == 1
    assert_fresh(store, rows)
    assert counts(store.forget("person-0001")) == [1, 1, 0, 0]


def test_adding_an_erased_id_in_a_floats_form_is_pointed_out(tmp_path, caplog):
    store = Store.create(tmp_path / "store", {"id": ["1", "2.0", "3"], "v": [1, 2, 3]}, id="id", k=1)
    store.forget(["1", "2.0"])
    store.add({"id": ["1.0", "2", "4"], "v": [1, 2, 3]})
    assert "Added 2 ids that may be an erased person's" in caplog.text


def test_a_dry_run_changes_nothing_and_moved_lists_who_changes_cluster(tmp_path, store):
    rows = customers()
    ids, before, content = rows["id"][rows["spend"] > 120], store.predict().to_pandas(), files(tmp_path)
    result = store.forget(ids, dry_run=True, moved=tmp_path / "preview.csv", receipt=tmp_path / "receipt.json")
    preview = pd.read_csv(tmp_path / "preview.csv")
    (tmp_path / "preview.csv").unlink()
    assert (result["erased"], result["rows"], files(tmp_path)) == (len(ids), 120, content)
    store.forget(ids, moved=tmp_path / "moved.csv")
    both = before.merge(store.predict().to_pandas(), on="id").query("cluster_x != cluster_y")
    assert len(both) == result["moved"] > 0
    assert sorted(both.values.tolist()) == sorted(preview.values.tolist())
    assert pd.read_csv(tmp_path / "moved.csv").equals(preview)


def test_the_log_holds_no_id_and_no_fingerprint(tmp_path, store):
    fingerprints = [store.show()["fingerprint"]]
    fingerprints += [store.forget(f"person-000{n}", receipt=tmp_path / f"{n}.json")["fingerprint"] for n in (1, 2)]
    signature = json.loads((tmp_path / "1.json").read_text())["signature"]
    for text in ("person-", signature, *fingerprints):
        assert not holders(store.path / "log", text)


def test_receipts(tmp_path, store):
    path = tmp_path / "receipt.json"
    result = store.forget("person-0001", request="DSR-1", receipt=path)
    receipt = json.loads(path.read_text())
    assert (receipt["request"], receipt["erased"], receipt["fingerprint"]) == ("DSR-1", 1, result["fingerprint"])
    assert store.verify(receipt=path)
    store.forget("person-0001", request="DSR-1", receipt=path)
    assert json.loads(path.read_text()) == receipt  # a repeat keeps the evidence
    store.forget("person-0002")
    assert store.verify(receipt=path)
    assert "receipt" in failed(Store.create(tmp_path / "other", customers(), like=store).verify(receipt=path))
    for key, value in [("erased", 2), ("fingerprint", "0" * 64), ("time", "2020"), ("not_covered", [])]:
        path.write_text(json.dumps(receipt | {key: value}))
        assert list(failed(store.verify(receipt=path))) == ["receipt"]


def test_an_output_that_cannot_be_written_stops_the_erasure(tmp_path, store):
    for path, message in [
        (tmp_path / "no" / "r.json", "folder"),
        (store.path / "r.json", "in the store"),
        (tmp_path, "folder"),
    ]:
        with pytest.raises(InputError, match=message):
            store.forget("person-0001", receipt=path)
    assert store.show()["rows"] == 120


def test_an_output_never_replaces_an_input(tmp_path, store):
    customers().to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="already an input"):
        store.predict(path, output=path)


def test_verify_finds_strays_and_the_people_in_them(store):
    assert "Still there" in failed(store.verify(absent="person-0001"))["absent"]
    (shard,) = holders(store.path, "person-0001")
    shutil.copy(shard, store.path / "records" / "copy.bak")
    (store.path / "log" / "notes.txt").write_text("call person-0002")
    store.forget(["person-0001", "person-0002"])
    assert "copy.bak" in failed(store.verify(absent="person-0001"))["absent"]
    (store.path / "records" / "copy.bak").unlink()
    assert list(failed(store.verify(absent="person-0001"))) == ["strays"]
    assert "notes.txt" in failed(store.verify(absent="person-0002"))["absent"]


@pytest.mark.parametrize("part", ["centres", "memos", "summaries"])
def test_verify_finds_a_consistent_store_that_a_fresh_fit_would_not_give(store, part):
    with store._opened() as (transaction, snapshot), transaction.staging() as staging:
        table, state = snapshot.table, snapshot.state
        if part == "centres":
            state = state._replace(result={"centres": np.nextafter(state.result["centres"], np.inf)})
        elif part == "memos":
            state.memos["0.totals"][0, 0, 30] += 1
        else:
            first, *rest = table.summaries
            spend = first.moments["spend"]._replace(total=first.moments["spend"].total + 1)
            table = replace(table, summaries=(replace(first, moments=first.moments | {"spend": spend}), *rest))
        snapshot = Snapshot.of(snapshot.model, table, state)
        transaction.commit(transaction.log.draft("update", snapshot.counts()), snapshot, staging)
    assert list(failed(store.verify())) == ["files" if part == "summaries" else "refit"]


def test_verify_says_when_a_column_would_no_longer_be_chosen(store, caplog):
    rows = customers()
    store.forget(rows["id"][rows["city"] != "Oslo"])
    assert store.verify()
    assert "'city' is constant" in caplog.text


def test_an_altered_log_is_found(store):
    store.forget("person-0001", request="DSR-1")
    path = store.path / "log" / "000002.json"
    path.write_text(path.read_text().replace("DSR-1", "DSR-2"))
    assert list(failed(store.verify())) == ["log"]


def test_the_key_can_live_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("DELIBLE_KEY_FILE", str(tmp_path / "key"))
    store = Store.create(tmp_path / "store", customers(), id="id", k=3)
    store.forget("person-0001")
    assert not holders(store.path, (tmp_path / "key").read_text().strip())
    (tmp_path / "key").write_text("ab" * 32)
    with pytest.raises(StoreError, match="another log's"):
        store.add(customers()[1:2])
    monkeypatch.delenv("DELIBLE_KEY_FILE")
    with pytest.raises(StoreError, match="DELIBLE_KEY_FILE"):
        store.forget("person-0002")
    assert store.show()["rows"] == 119


def test_show_gives_each_segments_true_means(store):
    rows = customers().merge(store.predict().to_pandas())
    for segment in store.show()["segments"]:
        own = rows[rows["cluster"] == segment["cluster"]]
        assert (segment["rows"], segment["subjects"]) == (len(own), len(own))
        assert segment["means"]["spend"] == pytest.approx(own["spend"].mean())
        assert segment["means"]["member"] == pytest.approx(own["member"].mean())
        assert segment["means"]["joined"] == str(own["joined"].mean().date())
        assert segment["means"]["city"] == pytest.approx(own["city"].value_counts(normalize=True).to_dict())


def test_a_segment_of_one_persons_many_rows_is_called_small(tmp_path, caplog):
    rows = {"id": ["rich"] * 50 + [f"p{n}" for n in range(50)], "spend": [1e6] * 50 + list(range(50))}
    store = Store.create(tmp_path / "store", rows, id="id", k=2)
    assert sorted((one["subjects"], one["small"]) for one in store.show()["segments"]) == [(1, True), (50, False)]
    caplog.clear()
    store.export()
    assert "Fewer than 5 people" in caplog.text


def test_an_export_is_enough_to_assign_clusters(tmp_path, store):
    new = customers(40, seed=5, first=500)
    new.loc[0, "spend"], new.loc[1, "city"] = np.nan, "Nowhere"
    exported, features = store.export(tmp_path / "model.json"), []
    assert "person-" not in (tmp_path / "model.json").read_text()
    for column in exported["columns"]:
        values = new[column["name"]]
        if column["kind"] == "date":
            values = (values - pd.Timestamp(0)).dt.days
        if "categories" in column:
            features += [values == label for label in column["categories"]]
        else:
            features.append(values.astype(float).fillna(column["fill"]) / column["scale"])
    nearest = ((np.array(features, float).T[:, None] - exported["centres"]) ** 2).sum(axis=2).argmin(axis=1)
    assert store.predict(new).to_pydict() == {"id": list(new["id"]), "cluster": nearest.tolist()}
    assert Store(tmp_path / "model.json").predict(new) == store.predict(new)


def test_no_id_becomes_a_formula_and_signed_numbers_stay(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-5", "+4912345", 'a,"b"', "007"]
    store = Store.create(tmp_path / "store", {"=id": ids, "v": list(range(8))}, id="=id", k=2)
    store.predict(output=tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'=id", "cluster"]
    assert sorted(row[0] for row in rows) == sorted(["'" + id_ for id_ in ids[:4]] + ids[4:])
    store.predict(output=tmp_path / "out.parquet")
    assert sorted(pd.read_parquet(tmp_path / "out.parquet")["=id"]) == sorted(ids)


def test_row_numbers_as_ids(tmp_path):
    rows = customers(10).drop(columns="id")
    store = Store.create(tmp_path / "store", rows, k=2)
    store.forget(3)
    assert sorted(map(int, store.predict()["row"].to_pylist())) == [1, 2, 4, 5, 6, 7, 8, 9, 10]
    fresh = Store.create(tmp_path / "fresh", rows.assign(n=range(1, 11)).drop(2), like=store, id="n")
    assert files(fresh.path) == files(store.path)
    with pytest.raises(InputError, match="row numbers"):
        store.add(rows)


def test_segment_numbers_are_steady_and_a_change_of_meaning_is_announced(tmp_path, caplog):
    rows = customers(2000)[["id", "spend"]]
    store = Store.create(tmp_path / "store", rows, id="id", k=3)
    before = store.predict(rows)["cluster"].to_numpy()
    store.forget(rows["id"][:5])
    assert (store.predict(rows)["cluster"].to_numpy() == before).mean() > 0.99
    assert "changed meaning" not in caplog.text
    store.forget(rows["id"][5:][rows["spend"][5:] > 50])
    now, was = map(int, re.search(r"changed meaning.*?(\d) is most like the old (\d)", caplog.text).groups())
    assert np.bincount(before[store.predict(rows)["cluster"].to_numpy() == now]).argmax() == was != now


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": None}, "number of segments"),
        ({"k": 500}, "120 rows"),
        ({"k": 0}, "from 1"),
        ({"algorithm": "fast"}, "kmeans, quantized, divide"),
        ({"scale": "robust"}, "standard, minmax, none"),
        ({"id": "customer"}, "no column 'customer'. Its columns are 'id'"),
        ({"id": "spend"}, "float can round"),
        ({"columns": ["id"]}, "is the id"),
        ({"columns": ["spend"], "exclude": ["city"]}, "not both"),
        ({"kinds": {"city": "colour"}}, "one of number"),
        ({"like": "elsewhere"}, "takes all settings"),
    ],
)
def test_bad_settings(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        Store.create(tmp_path / "store", customers(), **{"id": "id", "k": 3} | options)
    assert not list(tmp_path.iterdir())


def test_the_file_that_macos_leaves_is_no_stray_unless_it_is_something_else(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    store = Store.create(tmp_path / "store", customers(), id="id", k=3)
    assert store.verify()
    (store.path / ".DS_Store").write_text("person-0001")
    assert list(failed(store.verify())) == ["strays"]


def test_no_page_prints_a_category_of_few_people_however_many_rows_they_have(tmp_path, caplog):
    rows = customers()
    rows = pd.concat([rows, *[rows[:4].assign(city="Ultima Thule", spend=900)] * 10])
    store = Store.create(tmp_path / "store", rows, id="id", k=4)
    store.report(tmp_path / "page.html")
    printed = run("show", store.path, "--profiles", tmp_path / "profiles.csv").output
    for text in (printed, (tmp_path / "page.html").read_text()):
        assert "Oslo" in text
        assert "Thule" not in text
    assert "Thule" not in (tmp_path / "profiles.csv").read_text()
    store.export()
    assert "1 category of column 'city' that fewer than 5 people have" in caplog.text
