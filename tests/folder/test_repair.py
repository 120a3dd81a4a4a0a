"""`repair` fails closed: nobody is unbarred, and nobody comes back, in silence."""

import json
import shutil
from pathlib import Path

import pytest

from delible import Store, StoreError
from delible.folder.verbs.forget import Request, forget
from tests.folder.support import REGISTER, contacts, copy, email, fit, ids_in, new_folder, overlay, pending, person
from tests.store.support import customers, failed, files, holders, run


def spoil(store, number):
    (Path(store) / "log" / f"{number:06}.json").write_text("{")


@pytest.mark.parametrize("with_register", [True, False])
def test_damage_to_the_old_stores_does_not_clear_a_later_one(tmp_path, with_register):
    folder = Store(tmp_path / "all")
    stores = [fit(folder, name) for name in "ab"]
    if with_register:
        folder.forget(person(1))
    else:
        forget_as_released(folder, [person(1)])
    Store.create(tmp_path / "later", customers(40), id="id", k=2).path.rename(folder.path / "later")
    for store in stores:
        spoil(store.path, 2)
        store.repair()
    assert "later has 1" in failed(folder.verify())["folder"]
    assert folder.repair()["erased_again"] == 1
    assert folder.verify(absent=person(1))


def forget_as_released(folder, ids):
    with folder._folder() as held:
        return forget(held.stores, Request(ids))


def test_a_mistyped_key_file_unbars_nobody(tmp_path, monkeypatch):
    monkeypatch.setenv("DELIBLE_KEY_FILE", str(tmp_path / "key"))
    (folder := new_folder(tmp_path / "all")).forget(person(1))
    before = files(tmp_path)
    monkeypatch.setenv("DELIBLE_KEY_FILE", str(tmp_path / "kye"))
    for path in (folder.path, folder.path / "a"):
        with pytest.raises(StoreError):
            Store(path).repair()
    assert files(tmp_path) == before
    assert "no longer barred" in " ".join(folder.repair(new_key=True)["findings"])
    assert folder.verify().reserves == ["with a gap in the log"]


@pytest.mark.parametrize("way_out", ["receipt", "accept_loss"])
def test_a_lost_erasure_and_an_older_backup_fail_until_the_user_settles_it(tmp_path, store, way_out):
    backup = copy(store.path, tmp_path / "backup")
    store.forget(person(1), receipt=tmp_path / "r.json", name_people=True)
    spoil(store.path, 2)
    overlay(backup, store.path)
    store.repair()
    store.forget(person(2))
    store.repair()
    assert "cannot be told whom" in failed(store.verify())["erased"]
    result = store.repair(**{"receipt": tmp_path / "r.json"} if way_out == "receipt" else {way_out: True})
    assert result["erased_again"] == (way_out == "receipt")
    assert "Verified, with a gap in the log" in run("verify", store.path).stdout


def test_under_a_register_the_same_damage_is_simply_mended(tmp_path, folder):
    backup = copy(store := folder.path / "a", tmp_path / "backup")
    folder.forget(person(1))
    spoil(store, 2)
    overlay(backup, store)
    assert Store(store).repair()["erased_again"] == 1
    assert folder.verify(absent=person(1))


def test_intact_records_are_repaired_without_the_manifest_and_the_last_entry(store):
    store.forget(person(1))
    before = files(store.path)
    spoil(store.path, 2)
    (store.path / "manifest.json").write_text("{")
    store.repair()
    assert (files(store.path), bool(store.verify())) == (before, True)


def test_receipts_bar_their_people_again_after_the_whole_folder_is_rolled_back(tmp_path, folder):
    backup = copy(folder.path, tmp_path / "backup")
    folder.forget(person(1), receipt=tmp_path / "r.json", name_people=True)
    forged = json.loads((tmp_path / "r.json").read_text()) | {"people": [person(2)]}
    (tmp_path / "forged.json").write_text(json.dumps(forged))
    copy(backup, folder.path)
    assert not folder.verify(receipt=tmp_path / "r.json")
    assert folder.repair(receipt=[tmp_path / "r.json", tmp_path / "forged.json"])["erased_again"] == 2
    assert folder.barred([person(1), person(2)]).tolist() == [True, False]
    assert folder.verify(absent=person(1))


def test_an_old_receipt_does_not_erase_someone_who_was_readmitted(tmp_path, folder):
    folder.forget(person(1), receipt=tmp_path / "r.json", name_people=True)
    folder.readmit(person(1), request="BACK")
    Store(folder.path / "a").update(customers(40))
    assert folder.repair(receipt=tmp_path / "r.json")["erased_again"] == 0


HARMS = {
    "lost": lambda register, backup: shutil.rmtree(register),
    "rolled back": lambda register, backup: copy(backup, register),
    "overlaid": lambda register, backup: overlay(backup, register),
    "headless": lambda register, backup: (register / "log" / "head").unlink(),
    "keyless": lambda register, backup: (register / "log" / "key").unlink(),
    "last entry spoiled": lambda register, backup: max(register.glob("log/0*")).write_text("{"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_register_is_made_whole_from_its_stores(tmp_path, folder, harm):
    folder.link(contacts(), id="id", columns="email")
    folder.forget(person(3))
    backup = copy(folder.path / REGISTER, tmp_path / "backup")
    folder.key(key := tmp_path / "public.pem")
    folder.readmit(person(3), request="BACK")
    Store(folder.path / "a").update(customers(40))
    folder.forget([email(1), email(45)], by="email", ignore_missing=True, receipt=tmp_path / "1.json")
    HARMS[harm](folder.path / REGISTER, backup)
    assert not folder.verify()
    assert not Store(folder.path / "a").verify()
    for verb in (lambda: folder.forget(person(2)), lambda: folder.barred([person(1)])):
        with pytest.raises(StoreError, match="repair"):
            verb()
    assert folder.repair()["findings"]
    assert folder.barred([person(1), person(3)]).tolist() == [True, False]
    assert (folder.status()["erased"], folder.status()["unmatched"]) == (1, 1)
    assert folder.link(contacts(range(50)), id="id", columns="email")["erased"] == 1
    folder.forget(person(2), receipt=tmp_path / "2.json")
    assert folder.verify(absent=person(1), receipt=[tmp_path / "1.json", tmp_path / "2.json"])
    assert Store.receipt(tmp_path / "2.json", key=key)
    assert not holders(folder.path, person(1))
    assert person(3) in ids_in(folder.path / "a")


def test_the_barred_survive_losing_the_register_after_every_old_store_was_replaced(folder):
    folder.forget(person(1))
    fit(folder, "new")
    for name in ("a", "deep/b"):
        folder.retire(name)
    shutil.rmtree(folder.path / REGISTER)
    assert "is gone" in Store(folder.path / "new").update(customers(40)).notices[0]
    folder.repair()
    assert person(1) not in ids_in(fit(folder, "newer").path)


def test_a_store_rolled_back_with_its_log_does_not_answer_until_it_has_caught_up(tmp_path, folder):
    backup, store = copy(folder.path / "a", tmp_path / "backup"), Store(folder.path / "a")
    folder.forget([person(1), person(2)], request="DSR-1")
    folder.readmit(person(2), request="BACK")
    copy(backup, store.path)
    for verb in (lambda: store.predict(customers(3)), store.export, store.rows):
        with pytest.raises(StoreError, match="older than its register"):
            verb()
    assert pending(folder.status()) == [("DSR-1", "a")]
    assert not store.verify()
    assert store.update(customers(40)[5:6])["subjects"] == 38  # also the old rows of the one who came back
    assert folder.verify()


@pytest.mark.parametrize("lost", ["log/key", "log"])
def test_a_store_gets_its_key_and_its_bars_back_from_the_register(folder, lost):
    folder.forget(person(1))
    path = folder.path / "a" / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    Store(folder.path / "a").repair()
    assert folder.verify()
    assert Store(folder.path / "a").update(customers(40))["skipped_erased"] == 1


def test_repairing_a_sound_folder_finds_nothing(folder):
    Store(folder.path / "a").forget(person(30))
    assert run("repair", folder.path).stdout == "Nothing was wrong.\n"
    assert (folder.verify().reserves, folder.status()["erased"]) == ([], 0)


def test_a_repair_counts_those_whom_a_store_that_joins_last_had_barred(tmp_path, folder):
    other = new_folder(tmp_path / "other")
    other.forget(person(30))
    Store(other.path / "a").forget(person(31))
    (other.path / "a").rename(folder.path / "z")
    result = folder.repair()
    assert (result["erased_again"], len(result.notices)) == (1, len(set(result.notices)))
    assert {person(30), person(31)} & ids_in(folder.path / "a") == {person(31)}


@pytest.mark.parametrize("barred", [False, True])
def test_a_restore_does_not_bring_back_rows_whose_owner_is_not_barred(tmp_path, folder, barred):
    backup = copy(folder.path / "a", tmp_path / "backup")
    folder.forget(person(1), no_bar=not barred, reason=None if barred else "Retention")
    if barred:
        folder.readmit(person(1), request="BACK")
    overlay(backup, folder.path / "a")
    assert folder.repair()["erased_again"] == 1
    assert not holders(folder.path, person(1))


def test_a_store_from_before_the_register_says_so_when_it_predicts(tmp_path, caplog):
    store = fit(folder := Store(tmp_path / "all"), "a")
    backup = copy(store.path, tmp_path / "backup")
    folder.forget(person(1))
    copy(backup, store.path)
    store.predict(customers(1))
    assert "has not joined" in caplog.text
    assert pending(store.status()) == [(None, "a")]
