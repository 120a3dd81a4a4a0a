"""One request across a folder of stores."""

import itertools
import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from delible import InputError, Store, UnknownIdError
from tests.store.faults import killed_at
from tests.store.support import assert_fresh, customers, details, failed, files, holders

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def folder(tmp_path):
    Store.create(tmp_path / "all" / "segments", customers(), id="id", k=3)
    Store.create(tmp_path / "all" / "deep" / "half", customers()[:60], id="id", k=2)
    return Store.open(tmp_path / "all")


def test_an_id_that_one_store_has_is_barred_in_all(tmp_path, folder):
    ids, half = ["person-0001", "person-0100"], Store(folder.path / "deep" / "half")
    result = folder.forget(ids, request="DSR-1", receipt=tmp_path / "receipt.json")
    assert [result[key] for key in ("erased", "rows_removed", "missing")] == [2, 3, 0]
    assert [(one["store"], one["erased"]) for one in result["stores"]] == [("deep/half", 1), ("segments", 2)]
    assert half.update(customers())["skipped_erased"] == 2
    assert "covers 2 of the 2" in details(checked := folder.verify(absent=ids, receipt=tmp_path / "receipt.json"))
    assert checked
    assert half.verify(receipt=tmp_path / "receipt.json")
    assert sorted(one["store"] for one in folder.log() if one["action"] == "forget") == ["deep/half", "segments"]
    written = (tmp_path / "receipt.json").read_bytes()
    assert folder.forget(ids, request="DSR-1", receipt=tmp_path / "receipt.json")["already_erased"] == 2
    assert (tmp_path / "receipt.json").read_bytes() == written


def test_ids_are_checked_before_any_store_changes_and_a_store_without_its_key_is_pending(folder):
    before = files(folder.path)
    with pytest.raises(UnknownIdError, match="'nobody'"):
        folder.forget(["person-0001", "nobody"])
    assert files(folder.path) == before
    (folder.path / "segments" / "log" / "key").unlink()
    assert [one["member"] for one in folder.forget("person-0001")["pending"]] == ["segments"]
    assert not holders(folder.path / "deep", "person-0001")
    assert {"log", "folder", "pending"} <= failed(folder.verify()).keys()


def test_a_store_that_has_the_person_in_another_form_is_not_passed_over(tmp_path):
    for name, ids in (("a", ["17850", "2"]), ("b", ["17850.0", "2.0"])):
        Store.create(tmp_path / "all" / name, {"id": ids, "v": [1, 2]}, id="id", k=1)
    folder = Store(tmp_path / "all")
    with pytest.raises(UnknownIdError, match=r"store b has '17850.0' but not '17850'.*both forms"):
        folder.forget("17850")
    folder.forget("17850", ignore_missing=True)
    assert "17850.0" in failed(folder.verify(absent="17850"))["absent"]
    folder.forget(["17850", "17850.0"])
    assert folder.verify(absent="17850")


def test_row_numbers_are_not_taken_for_people(tmp_path, folder):
    Store.create(folder.path / "numbered", customers().drop(columns="id"), k=2)
    with pytest.raises(InputError, match="'numbered' are row numbers"):
        folder.forget("17")


def test_linked_hidden_and_later_stores_are_reached_once(tmp_path, folder):
    folder.forget("person-0000")
    outside = Store.create(tmp_path / "outside", customers(), id="id", k=2)
    Store.create(folder.path / ".hidden", customers(), id="id", k=2)
    for name, target in (("link", outside.path), ("again", outside.path), ("loop", folder.path)):
        (folder.path / name).symlink_to(target)
    assert len(folder.forget("person-0001")["stores"]) == 4
    assert not holders(outside.path, "person-0001")


def test_after_a_kill_the_same_command_finishes_the_rest(tmp_path, folder):
    for step in itertools.count(0, 11):
        victim = Store(shutil.copytree(folder.path, tmp_path / f"all-{step}"))
        request = partial(victim.forget, "person-0001", request="DSR-1", receipt=tmp_path / f"{step}.json")
        if not killed_at(step, request):
            break
        assert (
            not victim.verify()
            or len({bool(holders(victim.path / one, "person-0001")) for one in ("deep", "segments")}) == 1
        )
        request()
        assert victim.verify(absent="person-0001", receipt=tmp_path / f"{step}.json")
    assert step > 20
    assert_fresh(Store(victim.path / "segments"), customers().drop(1))


def test_no_part_of_a_receipt_can_be_dropped_or_swapped(tmp_path, folder):
    for number in (1, 2):
        folder.forget(f"person-000{number}", request="DSR", receipt=tmp_path / f"{number}.json")
    assert folder.key(key := tmp_path / "public.pem").count("BEGIN") == 2
    first, second = (json.loads((tmp_path / f"{number}.json").read_text()) for number in (1, 2))
    assert Store.receipt(tmp_path / "1.json", key=key)
    ours, theirs = first["stores"], second["stores"]
    changes = [{"stores": ours[:1]}, {"stores": [ours[0], theirs[1]]}, {"stores": []}, {"request": "x"}, {"erased": 9}]
    for altered in [ours[0], *(first | change for change in changes)]:
        (tmp_path / "altered.json").write_text(json.dumps(altered))
        assert not Store.receipt(tmp_path / "altered.json", key=key)
        assert not folder.verify(receipt=tmp_path / "altered.json")
    shutil.move(folder.path / "deep", tmp_path)
    assert not folder.verify(receipt=tmp_path / "1.json")


def test_a_store_rolled_back_with_its_log_or_fitted_later_is_found_by_the_others(tmp_path, folder):
    segments = Store(folder.path / "segments")
    shutil.copytree(segments.path, tmp_path / "backup")
    folder.forget(["person-0001", "person-0002"])
    segments.forget("person-0003")  # by choice from one store only
    segments.add(customers()[2:3], readmit=True)
    assert folder.verify()
    shutil.rmtree(segments.path)
    shutil.copytree(tmp_path / "backup", segments.path)
    Store.create(tmp_path / "later", customers(), like=segments).path.rename(folder.path / "later")
    assert not segments.verify()
    assert "later has 1 barred person; segments has 1 barred person." in failed(folder.verify())["folder"]
    folder.forget(["person-0001", "person-0002"])
    assert folder.verify()


def test_other_verbs_take_one_store(folder):
    for verb in (folder.show, folder.refit, partial(folder.update, customers()), partial(folder.predict, customers())):
        with pytest.raises(InputError, match="folder of stores"):
            verb()


def test_a_readmission_does_not_excuse_missing_a_later_request(tmp_path, folder):
    folder.forget("person-0001")
    Store(segments := folder.path / "segments").add(customers()[1:2], readmit=True)
    shutil.copytree(segments, tmp_path / "backup")
    folder.forget("person-0001")
    shutil.rmtree(segments)
    shutil.copytree(tmp_path / "backup", segments)
    assert list(failed(folder.verify())) == ["folder", "pending"]


def test_a_broken_link_stops_a_request_and_a_killed_fit_loses_its_rows(tmp_path, folder):
    (link := folder.path / "unmounted").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match="leads nowhere"):
        folder.forget("person-0001")
    link.unlink()
    for step in itertools.count():
        killed_at(step, partial(Store.create, folder.path / "killed", customers(), id="id", k=2))
        if holders(folder.path / "killed", "person-0001"):
            break
    assert len(folder.forget("person-0001")["stores"]) == 2
    assert not holders(folder.path, "person-0001")


@pytest.mark.parametrize("sample", ["format-1", "format-2"])  # without a log, and with one
def test_a_released_ensemble_is_pending_if_it_holds_the_person(folder, sample):
    ensemble = shutil.copytree(Path(__file__).parents[1] / "samples" / sample / "ensemble", folder.path / "networks")
    assert folder.forget("person-0001")["complete"]
    held = json.loads((ensemble / "sisa.json").read_text())["records"][0][0]
    assert [one["member"] for one in folder.forget(held)["pending"]] == ["networks"]
    assert not folder.verify()
    with pytest.raises(InputError, match="delible neural sisa"):
        Store.open(ensemble)
