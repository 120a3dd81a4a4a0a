"""Models that delible cannot change, and other files in the folder."""

import shutil

import pytest

from delible import InputError, Store
from tests.folder.support import REGISTER, contacts, email, fit, pending, person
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
