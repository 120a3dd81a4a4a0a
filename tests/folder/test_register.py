"""A request outlives every model in its folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

from delible import InputError, Store, UnknownIdError
from tests.folder.support import REGISTER, contacts, copy, email, fit, ids_in, new_folder, pending, person
from tests.store.support import customers, details, failed, files, holders, run, run_json

SAMPLES = Path(__file__).parents[1] / "samples"


def test_whatever_is_made_or_changed_later_leaves_out_the_erased_and_the_unmatched(folder, caplog):
    result = folder.forget([person(1), person(45)], request="DSR-1", ignore_missing=True)
    assert [result[key] for key in ("erased", "unmatched", "complete")] == [1, 1, True]
    rows, store = customers(50), Store(folder.path / "deep" / "b")
    assert store.add(rows[44:46])["skipped_erased"] == 1
    assert store.update(rows, complete=True)["skipped_erased"] == 2
    assert store.refit(rows, k=3)["skipped_erased"] == 2
    for one in (store, fit(folder, "later", rows)):
        assert_fresh_outside(one, rows.drop([1, 45]), folder)
    assert folder.barred([person(1), person(2), person(45), person(1).upper()]).tolist() == [True, False, True, True]
    assert folder.verify(absent=[person(1), person(45)])
    for id_ in (person(1), person(45)):
        assert not holders(folder.path, id_)
        assert id_ not in caplog.text


def assert_fresh_outside(store, rows, folder):
    fresh = Store.create(folder.path.with_name(f"fresh-{store.path.name}"), rows, like=store)
    assert files(store.path) == files(fresh.path)


def test_an_unmatched_id_is_told_from_an_erasure_also_when_it_is_repeated(folder):
    for _ in range(2):
        result = folder.forget([person(1), person(99)], request="DSR-1", ignore_missing=True)
        assert (result["unmatched"], result.receipt["unmatched"], result["erased"] + result["already_erased"]) == (
            1,
            1,
            1,
        )
        assert "at these places in the list: 2." in result.notices[0]
    with pytest.raises(UnknownIdError):
        folder.forget(person(99))
    status = folder.status()
    assert (status["erased"], status["unmatched"], [one["request"] for one in status["unmatched_requests"]]) == (
        1,
        1,
        ["DSR-1"],
    )
    assert {one["unmatched"] for one in folder.log() if one["action"] == "forget"} == {1}


@pytest.mark.parametrize(
    ("asked", "ok"), [("kim@example.com", False), ("person-1", False), ("12", False), (person(99), True)]
)
def test_an_id_of_a_shape_that_nobody_has_cannot_be_called_absent(folder, asked, ok):
    for _ in range(2):  # before and after it is barred
        result = folder.verify(absent=asked)
        assert bool(result) == ok
        assert ok or "cannot tell" in details(result) or "compared as text" in details(result)
        folder.forget(asked, ignore_missing=True)


def test_barring_a_stranger_does_not_excuse_a_stored_lookalike(folder):
    folder.forget(person(1).upper(), ignore_missing=True)
    folder.repair()
    assert person(1) in ids_in(folder.path / "a")
    assert not folder.verify(absent=person(1).upper())


def test_a_readmitted_person_may_enter_every_store_again(folder):
    folder.forget(person(1))
    with pytest.raises(UnknownIdError, match="Not barred"):
        folder.readmit([person(1), person(2)], request="BACK")
    assert folder.readmit(person(1), request="BACK")["readmitted"] == 1
    assert Store(folder.path / "a").update(customers(40))["added"] == 1
    assert person(1) in ids_in(fit(folder, "later").path)
    assert folder.verify()
    assert not folder.verify(absent=person(1))


def test_adding_with_readmit_lifts_the_folders_bar(folder):
    folder.forget(person(1))
    assert Store(folder.path / "a").add(customers(40)[1:2], readmit=True)["readmitted"] == 1
    assert not folder.barred([person(1)])[0]
    assert folder.verify()


@pytest.mark.parametrize("where", [".", "a"])
def test_a_removal_bars_nobody_and_is_no_erasure(tmp_path, folder, where):
    with pytest.raises(InputError, match="together"):
        folder.forget(person(1), no_bar=True)
    target = Store(folder.path / where)
    target.forget(person(1), no_bar=True, reason="Seven years", receipt=tmp_path / "r.json")
    assert person(1) not in ids_in(folder.path / "a")
    assert target.verify(absent=person(1), receipt=tmp_path / "r.json")
    assert (folder.status()["erased"], Store(folder.path / "a").log()[-1]["action"]) == (0, "remove")
    assert Store(folder.path / "a").update(customers(40))["added"] == 1
    assert folder.verify()


def test_a_store_erased_by_itself_says_that_the_folder_was_not_told(folder):
    assert "No register has this request" in Store(folder.path / "a").forget(person(1)).notices[-1]
    assert person(1) in ids_in(folder.path / "deep" / "b")
    assert folder.verify()


def test_registers_do_not_nest_and_take_no_store_without_ids(tmp_path, folder):
    for path in (folder.path / "deep", folder.path / "new", tmp_path):
        with pytest.raises(InputError, match="do not nest"):
            Store(path).init()
    with pytest.raises(InputError, match="without ids"):
        fit(folder, "numbered", id=None, exclude="id")
    assert sorted(os.listdir(folder.path)) == ["a", "deep", REGISTER]


def test_a_refused_or_dry_first_request_makes_no_register(tmp_path):
    fit(folder := Store(tmp_path / "all"), "a")
    folder.forget(person(1), dry_run=True)
    with pytest.raises(UnknownIdError):
        folder.forget("nobody")
    assert os.listdir(folder.path) == ["a"]


def test_a_retired_stores_receipts_and_bars_stay(tmp_path, folder):
    folder.key(key := tmp_path / "public.pem")
    (receipts := tmp_path / "receipts").mkdir()
    folder.forget(person(1), receipt=receipts / "1.json")
    Store(folder.path / "a").forget(person(30), receipt=receipts / "2.json")
    for name in ("a", "deep/b"):
        folder.retire(name)
    assert not holders(folder.path, "person-")
    assert ids_in(fit(folder, "a").path) == set(customers(40)["id"]) - {person(1), person(30)}
    folder.forget(person(2), receipt=receipts / "3.json")
    assert folder.verify(absent=[person(1), person(30)], receipt=receipts)
    assert all(Store.receipt(path, key=key) for path in receipts.iterdir())


def test_a_deleted_store_is_pending_until_it_is_retired_but_a_renamed_one_is_not(folder):
    (folder.path / "a").rename(folder.path / "renamed")
    shutil.rmtree(folder.path / "deep")
    assert pending(folder.forget(person(1), request="DSR-1")) == pending(folder.status()) == [("DSR-1", "deep/b")]
    assert "deep/b is missing" in failed(folder.verify())["folder"]
    folder.retire("deep/b")
    assert folder.verify(absent=person(1))


def test_a_damaged_store_is_pending_and_the_receipt_says_so_until_it_is_issued_again(tmp_path, folder):
    (folder.path / "a" / "manifest.json").write_text("{")
    result = run_json(
        "forget", folder.path, person(1), person(30), "--request", "DSR-1", "--receipt", tmp_path / "1.json", status=3
    )
    assert (result["complete"], pending(result)) == (False, [("DSR-1", "a")])
    assert not holders(folder.path / "deep", person(1))
    folder.key(key := tmp_path / "public.pem")
    assert "NOT COMPLETE" in run("receipt", tmp_path / "1.json", "--key", key).stdout
    assert not Store.receipt(folder.path, request="DSR-1")["complete"]
    assert not folder.verify()
    assert folder.repair()["erased_again"] == 2
    run("receipt", folder.path, "--request", "DSR-1", "-o", tmp_path / "2.json")
    final = Store.receipt(tmp_path / "2.json", key=key)["receipt"]
    assert (final["complete"], [(one["store"], one["erased"]) for one in final["stores"]]) == (
        True,
        [("a", 2), ("deep/b", 1)],
    )
    assert folder.verify(absent=[person(1), person(30)], receipt=[tmp_path / "1.json", tmp_path / "2.json"])


def test_nothing_in_a_receipt_can_be_changed_or_passed_off_as_an_older_format(tmp_path, folder):
    receipt = folder.forget(person(1)).receipt
    folder.key(key := tmp_path / "public.pem")
    last = receipt["stores"][-1]
    older = {"delible": "receipt", "format": 2, "request": None, "stores": [last]}
    for altered in [
        older,
        last,
        *(receipt | {name: []} for name in receipt.keys() - {"delible", "format", "pending", "tracked"}),
    ]:
        (tmp_path / "altered.json").write_text(json.dumps(altered))
        assert not Store.receipt(tmp_path / "altered.json", key=key)
        assert not folder.verify(receipt=tmp_path / "altered.json")


def test_many_stores_take_few_descriptors_and_a_receipt_of_linear_size(tmp_path, folder, monkeypatch):
    sizes, descriptors, real = [], [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: descriptors.append(len(os.listdir("/dev/fd"))) or real(*paths))
    for round_ in range(3):
        for number in range(8):
            copy(folder.path / "deep" / "b", folder.path / f"copy-{round_}{number}")
        descriptors.clear()
        sizes.append((len(json.dumps(folder.forget(person(round_)).receipt)), max(descriptors)))
    (first, few), (second, _), (third, most) = sizes
    assert abs((third - second) - (second - first)) < 20
    assert most <= few


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_released_folder_gains_a_register_with_nothing_lost(tmp_path, release):
    folder, source = Store(tmp_path / "all"), SAMPLES / release
    names = [path.parent.relative_to(source) for path in source.rglob("manifest.json")]
    stores = [Store(shutil.copytree(source / name, folder.path / name)) for name in names]
    for store in stores:
        if store.path.name == "lightgbm":  # so that the installed LightGBM has fitted it
            store.forget(person(2), no_bar=True, reason="expired")
    receipts = [path for path in source.glob("*receipt*.json") if folder.verify(receipt=path)]
    folder.key(key := tmp_path / "public.pem")
    before = [(files(store.path), store.log()) for store in stores]
    folder.init()
    assert [(files(store.path), store.log()[:-1]) for store in stores] == before
    assert receipts
    assert folder.verify(receipt=receipts)
    someone = stores[0].rows()[0][0].as_py()
    folder.forget(someone, receipt=tmp_path / "new.json")
    assert Store.receipt(tmp_path / "new.json", key=key)
    for name in names:
        folder.retire(name.as_posix())
    assert folder.verify(receipt=[*receipts, tmp_path / "new.json"])
    assert folder.barred([someone, person(1)]).all()


def test_lists_under_other_keys_bar_and_are_lifted(tmp_path):
    folder = Store(tmp_path / "all")
    for name, rows, erased in (("a", slice(20), [1, 2]), ("b", slice(20, 40), [21]), ("c", slice(2, 4), [3])):
        fit(folder, name, customers(40)[rows]).forget(map(person, erased))
    assert "still holds them" in folder.init().notices[0]
    assert folder.barred([person(1), person(21), person(2), person(3)]).tolist() == [True, True, False, False]
    assert not holders(folder.path / REGISTER, (folder.path / "b" / "log" / "key").read_text().strip())
    folder.readmit(person(21), request="BACK")
    assert Store(folder.path / "b").update(customers(40))["skipped_erased"] == 1
    assert folder.verify()


def test_a_key_that_is_kept_apart_is_copied_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("DELIBLE_KEY_FILE", str(tmp_path / "key"))
    (folder := new_folder(tmp_path / "all")).forget(person(1))
    assert not list(folder.path.rglob("key"))
    assert folder.verify()


def test_a_linked_store_finds_its_register_from_its_own_place(tmp_path, folder):
    outside = Store.create(tmp_path / "outside", customers(40), id="id", k=2)
    (folder.path / "link").symlink_to(outside.path)
    folder.forget([person(1), person(45)], ignore_missing=True)
    assert outside.update(customers(50))["skipped_erased"] == 2
    assert "register" in {one["check"] for one in outside.verify()["checks"] if one["ok"]}


def test_an_access_request_gets_every_members_rows(tmp_path, folder):
    folder.link(contacts(), id="id", columns="email")
    folder.track("ranker", [person(1)])
    run("rows", folder.path, email(1), "--by", "email", "-o", tmp_path / "rows.json")
    answer = json.loads((tmp_path / "rows.json").read_text())
    spend = customers(40)["spend"][1]
    found = [(one["name"], one["rows"] and [row["spend"] for row in one["rows"]]) for one in answer["members"]]
    assert found == [("a", [spend]), ("deep/b", [spend]), ("ranker", None)]
    with pytest.raises(UnknownIdError):
        folder.rows(person(99))


def test_filter_and_predict_leave_out_the_barred_and_keep_other_cells_as_written(tmp_path, folder, caplog):
    folder.link(contacts(), id="id", columns="email")
    folder.forget([email(1), "stranger@example.com"], by="email", ignore_missing=True)
    rows = [f"{person(1)},a@x,1", f"{person(2)},NA,007", "new,Stranger@example.com,2", f"{person(1).upper()},b@x,3"]
    (tmp_path / "data.csv").write_text("\n".join(["id,email,code", *rows]))
    result = run_json("filter", folder.path, tmp_path / "data.csv", "--id", "id", "-o", tmp_path / "out.csv")
    assert (result["rows"], result["skipped_erased"]) == (1, 3)
    assert (tmp_path / "out.csv").read_text().splitlines() == ["id,email,code", rows[1]]
    store = Store(folder.path / "a")
    store.export(folder.path / "model.json")
    for model in (store, Store(folder.path / "model.json")):
        assert len(model.predict(customers(3))) == 3
        assert model.predict(customers(3), skip_erased=True)[0].to_pylist() == [person(0), person(2)]
    assert person(1) not in caplog.text


def test_a_store_that_alone_bars_someone_is_retired_only_once_that_is_settled(folder):
    Store(folder.path / "a").forget([person(1), person(2)])
    with pytest.raises(InputError, match="alone bars"):
        folder.retire("a")
    folder.forget(person(1))
    folder.readmit(person(2), request="BACK")
    folder.retire("a")
    assert {person(1), person(2)} & ids_in(fit(folder, "a").path) == {person(2)}


def test_a_new_store_takes_a_deleted_ones_name_unless_a_request_is_pending_there(folder):
    shutil.rmtree(folder.path / "a")
    fit(folder, "a")
    shutil.rmtree(folder.path / "a")
    assert not folder.forget(person(30))["complete"]
    with pytest.raises(InputError, match="retire it first"):
        fit(folder, "a")


def test_a_refit_may_rename_the_id_column_but_not_take_another(folder):
    folder.forget(person(1))
    rows, store = (
        customers(40).assign(mail=contacts()["email"]).rename(columns={"id": "customer"}),
        Store(folder.path / "a"),
    )
    with pytest.raises(InputError, match="could not be kept out"):
        store.refit(rows, id="mail")
    assert store.refit(rows, id="customer")["skipped_erased"] == 1
