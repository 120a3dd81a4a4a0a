"""`verify` never passes while the person is there, and `repair` gets a store going again."""

import json
import shutil
from pathlib import Path

import pytest

from delible import InputError, Store, StoreError
from delible.evidence import entries
from tests.store.faults import copy_of
from tests.store.support import assert_fresh, customers, details, failed, files, holders

RELEASED = Path(__file__).parents[1] / "samples" / "format-1"


def restore(backup, store, *but):
    shutil.copytree(backup.path, store.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*but))


@pytest.fixture(params=["new", "released"])
def any_store(request, tmp_path):
    if request.param == "new":
        return Store.create(tmp_path / "store", customers(), id="id", k=3)
    return Store(shutil.copytree(RELEASED / "kmeans", tmp_path / "store"))


@pytest.mark.parametrize("but", [(), ("log",), ("head",)])
def test_a_backup_with_the_same_counts_is_found_and_repaired(tmp_path, any_store, but):
    store, backup, rows = any_store, copy_of(any_store, "backup"), any_store.rows().to_pandas()
    store.forget("person-0002", receipt=(receipt := tmp_path / "receipt.json"))
    store.add(rows[:1].assign(id="newcomer"))
    restore(backup, store, *but)
    for verb in (lambda: store.forget("person-0003"), lambda: store.predict(rows), store.export, store.rows):
        with pytest.raises(StoreError, match="erased people may be back"):
            verb()
    assert {"log", "erased", "receipt"} <= failed(store.verify(receipt=receipt)).keys()
    repaired = store.repair()
    assert repaired["erased_again"] == 1
    assert "send them again" in " ".join(repaired["findings"])
    assert not holders(store.path, "person-0002")
    store.forget("person-0003")
    assert store.verify(absent=["person-0002", "person-0003"], receipt=receipt)
    assert_fresh(store, rows[~rows["id"].isin(["person-0002", "person-0003"])])


def test_a_store_rolled_back_whole_fails_the_receipt(tmp_path, store):
    backup = copy_of(store, "backup")
    store.forget("person-0001", receipt=tmp_path / "receipt.json")
    backup.forget("person-0002")
    assert "no such entry" in failed(backup.verify(receipt=tmp_path / "receipt.json"))["receipt"]


def test_the_stored_ids_are_tested_even_in_a_released_log_without_a_head(tmp_path):
    store = Store(shutil.copytree(RELEASED / "kmeans", tmp_path / "store"))
    (tmp_path / "swapped.csv").write_text((RELEASED / "customers.csv").read_text())
    swapped = Store.create(tmp_path / "swapped", tmp_path / "swapped.csv", like=store)
    swapped.forget("person-0002")
    restore(swapped, store, "log")
    assert "erased" in failed(store.verify())
    with pytest.raises(StoreError, match="repair"):
        store.forget("person-0001")
    assert store.repair()["erased_again"] == 1


@pytest.mark.parametrize("also", [[], ["head"]])
def test_entries_taken_from_the_end_are_missed(store, also):
    store.forget("person-0001")
    store.add(customers(1, first=500))
    for name in ["000002.json", "000003.json", *also]:
        (store.path / "log" / name).unlink()
    assert not store.verify()
    with pytest.raises(StoreError, match="missing"):
        store.add(customers()[1:2])
    findings = " ".join(store.repair()["findings"])
    assert ("head was lost" if also else "can no longer be checked: 2 to 3") in findings
    assert store.verify()
    if not also:
        with pytest.raises(InputError, match="readmit"):
            store.add(customers()[1:2])


def test_a_repair_does_not_erase_someone_who_came_back_by_choice(store):
    store.forget("person-0001")
    backup = copy_of(store, "backup")
    store.add(customers()[1:2], readmit=True)
    shutil.copy(backup.path / "log" / "head", store.path / "log")
    assert store.repair()["erased_again"] == 0
    assert_fresh(store, customers())


def test_a_head_cannot_be_edited_to_lift_a_bar(store):
    store.forget("person-0001")
    head = store.path / "log" / "head"
    head.write_bytes(head.read_bytes()[:-32] + bytes(32))
    assert "log" in failed(store.verify())
    with pytest.raises(StoreError, match="does not match the key"):
        store.add(customers()[1:2])


def test_after_a_lost_key_a_new_chain_starts_and_says_what_is_lost(tmp_path, store):
    store.forget("person-0001", receipt=tmp_path / "old.json")
    (store.path / "log" / "key").unlink()
    old = {path: path.read_bytes() for path in store.path.glob("log/0*.json")}
    with pytest.raises(StoreError, match="repair"):
        store.forget("person-0002")
    with pytest.raises(StoreError, match="new_key=True"):
        store.repair()
    repaired = store.repair(new_key=True)
    assert (repaired["unchecked"], "no longer barred" in repaired["findings"][0]) == ([[1, 2]], True)
    assert {path: path.read_bytes() for path in old} == old
    store.forget("person-0002", receipt=tmp_path / "new.json")
    assert "no longer be checked: 1 to 2" in details(result := store.verify(receipt=tmp_path / "new.json"))
    assert result
    assert not store.verify(receipt=tmp_path / "old.json")


def test_a_key_that_is_only_elsewhere_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("DELIBLE_KEY_FILE", str(tmp_path / "key"))
    store = Store.create(tmp_path / "store", customers(), id="id", k=3)
    (tmp_path / "other").write_text("ab" * 32)
    (tmp_path / "key").unlink()  # as when its volume is not mounted
    for name, message in (("", "kept elsewhere"), ("key", "kept elsewhere"), ("other", "not this log's key")):
        monkeypatch.setenv("DELIBLE_KEY_FILE", name and str(tmp_path / name))
        with pytest.raises(StoreError, match=message):
            store.repair()
    assert len(store.log()) == 1
    monkeypatch.setenv("DELIBLE_KEY_FILE", str(tmp_path / "new"))
    assert store.repair(new_key=True)["unchecked"] == [[1, 1]]
    assert store.verify()


@pytest.mark.parametrize(
    ("stored", "asked"), [("17850.0", "17850"), ("007", "7"), ("Kim@x.org", "kim@x.org"), ("İda", "ida")]
)
def test_a_lookalike_of_an_id_that_was_never_erased_fails(tmp_path, stored, asked):
    store = Store.create(tmp_path / "store", {"id": [stored, "x", "y"], "v": [1, 2, 3]}, id="id", k=1)
    store.forget(asked, ignore_missing=True)
    assert stored in failed(store.verify(absent=asked))["absent"]


def test_a_twin_of_an_erased_id_passes_and_both_verbs_say_so(tmp_path, caplog):
    rows = customers().replace({"person-0100": "Person-0003"})
    store = Store.create(tmp_path / "store", rows, id="id", k=3)
    for number in range(4):  # the last is found through what an open store keeps
        assert "remains" not in caplog.text
        store.forget(f"person-000{number}")
    assert "remains: 'Person-0003'" in caplog.text
    caplog.clear()
    assert store.verify(absent="person-0003")
    assert "remains: 'Person-0003'" in caplog.text


def test_receipts_must_cover_the_ids(tmp_path, store):
    store.forget("person-0001", receipt=tmp_path / "1.json")
    store.forget("person-0002")
    assert "none of the 1 id" in failed(store.verify(absent="person-0002", receipt=tmp_path / "1.json"))["receipt"]
    both = store.verify(absent=["person-0001", "person-0002"], receipt=tmp_path / "1.json")
    assert both
    assert "covers 1 of the 2 ids" in details(both)
    store.forget("person-0002", receipt=tmp_path / "repeat.json")
    assert store.verify(absent="person-0002", receipt=tmp_path / "repeat.json")


def test_no_output_replaces_a_receipt_or_a_key(tmp_path, store, monkeypatch):
    store.forget("person-0001", request="DSR-1", receipt=(receipt := tmp_path / "receipt.json"))
    store.forget("person-0003")
    key, other = shutil.copy(store.path / "log" / "key", tmp_path / "secret"), copy_of(store, "other")
    (notes := tmp_path / "notes.txt").write_text("keep")
    before = files(tmp_path)
    for path in (receipt, key, notes, other.path / "log" / "key"):
        for ids, request in (("person-0002", "DSR-1"), ("person-0003", "DSR-1"), ("person-0001", "DSR-2")):
            with pytest.raises(InputError, match=r"another name|elsewhere"):
                store.forget(ids, request=request, receipt=path)
    for path in (receipt, key, other.path / "manifest.json"):
        for verb in (store.export, store.report, store.key):
            with pytest.raises(InputError, match=r"another name|elsewhere"):
                verb(path)
    assert files(tmp_path) == before


def test_no_store_is_made_inside_a_store(store):
    with pytest.raises(InputError, match="is in the store"):
        Store.create(store.path / "deep" / "inner", customers(), like=store)
    assert store.verify()


def test_an_outsider_checks_a_receipt_with_the_public_key(tmp_path, store):
    path, key = tmp_path / "receipt.json", tmp_path / "public.pem"
    store.forget("person-0001", request="DSR-1", receipt=path)
    store.key(key)
    Store.create(tmp_path / "other", customers(), like=store).key(tmp_path / "other.pem")
    shutil.rmtree(store.path)
    receipt = json.loads(text := path.read_text())
    assert Store.receipt(path, key=key)["receipt"] == receipt
    assert "person-" not in text
    assert not Store.receipt(path, key=tmp_path / "other.pem")
    assert "no public signature" in Store.receipt(RELEASED / "kmeans-receipt.json", key=key)["detail"]
    forged = [receipt | {name: "0"} for name in receipt.keys() - {"delible", "format"}]
    for altered in [*forged, receipt | {"people": ["x"]}, receipt | {"format": 1}, receipt | {"stores": [receipt]}]:
        path.write_text(json.dumps(altered))
        assert not Store.receipt(path, key=key)
    path.write_text(text.replace('"erased"', '"erased": 9, "erased"'))
    with pytest.raises(InputError, match="not a delible receipt"):
        Store.receipt(path, key=key)


def test_a_receipt_names_people_only_when_asked(tmp_path, store):
    store.forget(
        ["person-0002", "person-0001", "nobody"], receipt=tmp_path / "r.json", name_people=True, ignore_missing=True
    )
    assert json.loads((tmp_path / "r.json").read_text())["people"] == ["person-0001", "person-0002"]


def test_like_and_predict_say_when_the_data_holds_erased_people(tmp_path, store, caplog):
    store.forget("person-0001")
    for verb in (lambda: Store.create(tmp_path / "again", customers(), like=store), lambda: store.predict(customers())):
        caplog.clear()
        verb()
        assert "1 person who had been erased" in caplog.text
        assert "person-0001" not in caplog.text


def test_an_erasure_reads_only_the_end_of_the_log(store, monkeypatch):
    for number in range(10):
        store.forget(f"person-000{number}")
    read, real = set(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.add(path.name) or real(path))
    monkeypatch.setattr(entries, "entry_numbers", None)
    Store(store.path).forget("person-0010")
    assert set(filter(entries.is_entry_name, read)) == {"000010.json", "000011.json"}


def test_only_new_settings_get_the_new_format(tmp_path, store):
    store.update(customers(3, seed=1))
    store.repair()
    logged = Store.create(tmp_path / "logged", customers(), id="id", k=3, log="spend")
    assert [json.loads((one.path / "manifest.json").read_text())["format"] for one in (store, logged)] == [1, 2]


@pytest.mark.parametrize("algorithm", ["kmeans", "quantized", "divide"])
def test_a_released_stores_state_is_made_again_byte_for_byte(tmp_path, algorithm):
    store = Store(shutil.copytree(RELEASED / algorithm, tmp_path / "store"))
    shutil.rmtree(store.path / "state")
    store.repair()
    assert (store.path / "manifest.json").read_bytes() == (RELEASED / algorithm / "manifest.json").read_bytes()
    assert files(store.path).keys() == files(RELEASED / algorithm).keys()


def test_records_without_a_log_or_a_manifest_are_not_taken_for_an_unfinished_fit(store):
    manifest, before = (store.path / "manifest.json").read_bytes(), files(store.path)
    shutil.rmtree(store.path / "log")
    (store.path / "manifest.json").unlink()
    for verb in (store.repair, store.show):
        with pytest.raises(StoreError, match="manifest"):
            verb()
    with pytest.raises(InputError, match="already exists"):
        Store.create(store.path, customers(), id="id", k=3)
    (store.path / "manifest.json").write_bytes(manifest)
    assert "no longer barred" in store.repair(new_key=True)["findings"][0]
    assert (files(store.path), bool(store.verify())) == (before, True)


def test_a_table_that_was_read_as_one_id_a_line_does_not_pass(tmp_path, store):
    (path := tmp_path / "ids.csv").write_text("Customer,Date\nperson-0001,2026-01-01\n")
    assert "but 'person-0001' is" in failed(store.verify(absent_file=path))["absent"]
    with pytest.raises(InputError, match="one by one"):
        store.forget(ids_file=path, ignore_missing=True)


@pytest.mark.parametrize("but", [(), ("log",)])
def test_the_erased_rows_of_someone_who_came_back_do_not_survive_a_restore(store, but):
    backup = copy_of(store, "backup")
    store.forget("person-0001")
    store.add(customers(2, seed=1)[1:], readmit=True)
    restore(backup, store, *but)
    assert store.repair()["erased_again"] == 1
    assert_fresh(store, customers().drop(1))
    assert store.update(customers(2, seed=1)[1:])["added"] == 1


def test_receipts_are_found_at_any_depth_and_under_any_name(tmp_path, store):
    (tmp_path / "receipts" / "december").mkdir(parents=True)
    for number, name in enumerate(["1.json", "december/2.json", "DSR-3"]):
        store.forget(f"person-000{number}", receipt=tmp_path / "receipts" / name)
    assert "All 3 receipts" in details(store.verify(receipt=tmp_path / "receipts"))
    with pytest.raises(InputError, match="not this request's"):
        store.forget("nobody", ignore_missing=True, receipt=tmp_path / "receipts" / "1.json")
