"""Models that delible cannot change, and other files in the folder."""

import hashlib
import shutil

import pytest

from delible import InputError, Store
from tests.folder.support import REGISTER, contacts, copy, email, fit, pending, person
from tests.store.support import customers, failed, holders, run

EVERYONE = list(map(person, range(60)))


@pytest.fixture
def model(tmp_path, folder):
    (path := tmp_path / "ranker.txt").write_text("first")
    folder.track("ranker", EVERYONE, file=path)
    return path


def test_an_erasure_is_pending_until_the_model_is_replaced_without_the_person(folder, model):
    assert folder.forget(person(99), ignore_missing=True)["complete"]
    assert pending(folder.forget(person(50), request="DSR-1")) == [("DSR-1", "ranker")]
    others = [id_ for id_ in EVERYONE if id_ != person(50)]
    for ids, content, file in [
        (others, "first", model),
        (others, "x", None),
        (EVERYONE, "second", model),
        (others, "second", model),
    ]:
        model.write_text(content)
        assert pending(folder.track("ranker", ids, file=file)) == pending(folder.status()) == [("DSR-1", "ranker")]
        assert "pending" in failed(folder.verify())
    model.write_text("third")
    assert folder.track("ranker", others, file=model)["complete"]
    assert Store.receipt(folder.path, request="DSR-1")["complete"]
    assert (result := folder.verify(absent=person(50)))
    assert result.reserves == ["with tracked models taken on trust"]
    model.write_text("first")
    assert "has changed" in failed(folder.verify())["tracked"]
    assert not folder.track("ranker", others, file=model)["complete"]
    assert not holders(folder.path, person(51))


def test_a_readmission_does_not_finish_a_pending_erasure(folder, model):
    folder.forget(person(1), request="DSR-1")
    folder.readmit(person(1), request="BACK")
    assert pending(folder.status()) == [("DSR-1", "ranker")]


@pytest.mark.parametrize("listed", [person(1), person(1).upper(), email(1)])
def test_a_list_is_reached_in_another_form_and_by_a_link(folder, listed):
    folder.link(contacts(), id="id", columns="email")
    folder.track("early", [listed])
    assert pending(folder.forget(person(1))) == [(None, "early")]
    assert pending(folder.track("late", [listed])) == [(None, "late")]
    assert not folder.verify()


def test_a_model_is_retired_only_once_its_file_is_gone(folder, model):
    folder.forget(person(1))
    with pytest.raises(InputError, match="Delete"):
        folder.retire("ranker")
    model.unlink()
    folder.retire("ranker")
    assert folder.verify()


def test_a_lost_register_does_not_forget_that_there_was_a_tracked_model(folder, model):
    folder.forget(person(1))
    shutil.rmtree(folder.path / REGISTER)
    assert "Track it again" in " ".join(folder.repair()["findings"])
    assert not folder.verify()
    assert not folder.forget(person(2))["complete"]
    model.write_text("second")
    assert folder.track("ranker", EVERYONE[3:], file=model)["complete"]
    assert folder.verify()


@pytest.mark.parametrize("algorithm", ["linear", "lightgbm"])
def test_an_export_from_before_an_erasure_fails_wherever_it_lies_in_the_folder(tmp_path, folder, algorithm):
    store = fit(folder, "scores", k=None, target="member", algorithm=algorithm)
    store.export(export := folder.path / "model.txt")
    shutil.copy(export, tmp_path / "old")
    store.update(customers(40)[2:], complete=True)
    assert pending(folder.forget(person(1))) == [(None, "model.txt")]
    assert not folder.verify()
    store.export(export)
    assert folder.verify()
    shutil.copy(tmp_path / "old", folder.path / "deep" / "notes")
    assert "deep/notes" in failed(folder.verify())["exports"]
    (folder.path / "deep" / "notes").unlink()
    store.forget(person(30))
    assert "model.txt" in failed(folder.verify())["exports"]
    export.unlink()
    assert folder.verify()


def test_other_files_are_named_as_not_covered(tmp_path, folder):
    folder.forget(person(1), receipt=folder.path / "receipt.json")
    folder.key(folder.path / "public.pem")
    assert run("verify", folder.path).stdout.endswith("Verified.\n")
    Store(folder.path / "a").rows(output=folder.path / "dump.csv")
    shutil.make_archive(folder.path / "backup", "tar", folder.path / "a")
    printed = run("verify", folder.path).stdout
    assert "'backup.tar', 'dump.csv'." in printed
    assert printed.endswith("Verified, but for the files that are not covered.\n")


@pytest.mark.parametrize("value", ["+47 555 0001", hashlib.sha256(email(1).lower().encode()).hexdigest(), email(1)])
def test_a_list_of_any_linked_values_is_reached_or_must_be_tracked_again(folder, value):
    folder.track("early", [value])
    folder.link(contacts().rename(columns={"email": "address"}), id="id", columns=["address", "phone"])
    assert pending(folder.status()) == [(None, "early")]
    assert pending(folder.forget(person(1), dry_run=True)) == [(None, "early")]
    assert folder.track("early", [value])["complete"]
    assert pending(folder.forget(person(1), request="DSR-1")) == [("DSR-1", "early")]


def test_the_same_file_still_holds_those_whom_a_shorter_list_leaves_out(folder, model):
    folder.track("ranker", EVERYONE[10:], file=model)
    assert not folder.forget(person(1))["complete"]


@pytest.mark.parametrize("harm", ["an older register", "a store with other bars"])
def test_a_list_that_can_no_longer_be_vouched_for_is_pending(tmp_path, folder, model, harm):
    if harm == "an older register":
        backup = copy(folder.path / REGISTER, tmp_path / "backup")
        folder.track("ranker", [person(99)])
        copy(backup, folder.path / REGISTER)
    else:
        (other := Store.create(tmp_path / "other", customers(60), id="id", k=2)).forget(person(55))
        other.path.rename(folder.path / "other")
    folder.repair()
    assert pending(folder.status()) == [(None, "ranker")]


def test_an_old_export_fails_also_when_its_store_is_renamed_or_retired(tmp_path, folder):
    (store := Store(folder.path / "a")).export(export := folder.path / "model.json")
    store.forget(person(30))
    store.path.rename(folder.path / "renamed")
    assert "exports" in failed(folder.verify())
    export.rename(folder.path / "loose.json")
    for name in ("renamed", "deep/b"):
        folder.retire(name)
    assert "exports" in failed(folder.verify())


def test_retiring_an_export_deletes_no_other_file_of_its_name(folder):
    Store(folder.path / "a").export(export := folder.path / "model.json")
    export.write_text("my notes")
    folder.retire("model.json")
    assert export.read_text() == "my notes"


def test_a_new_export_may_hold_the_twin_that_its_store_keeps(folder):
    Store(folder.path / "a").add(customers(2)[1:].assign(id=person(1).upper()))
    folder.forget(person(1))
    Store(folder.path / "a").export(folder.path / "model.json")
    assert folder.verify()
