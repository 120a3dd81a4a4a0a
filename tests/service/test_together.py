"""Requests that are carried out together end as they would one by one, whatever cuts the change short."""

import hashlib
import itertools
import os
import random

import pandas as pd
import pytest

from delible import Store
from delible.errors import DelibleError
from delible.evidence.log import Log
from delible.folder.served import ServedFolder
from delible.folder.verbs.forget import Request
from tests.contract import kept_bytes
from tests.folder.support import REGISTER, contacts, copy, email, fit, ids_in, overlay, person
from tests.folder.test_faults import fails_at
from tests.store.faults import killed_at
from tests.store.support import customers, failed, files, holders

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
THOROUGH = "DELIBLE_TEST_HISTORIES" in os.environ
COUNTS = ("erased", "rows_removed", "already_erased", "missing", "unmatched")


def outcome(result):
    if isinstance(result, DelibleError):
        return result.code, str(result)
    stores = [[one[name] for name in ("store", *COUNTS[:-1])] for one in result["stores"]]
    notices = sorted(one for one in result.notices if "changed meaning" not in one)  # that is of a whole change
    return [result[name] for name in (*COUNTS, "complete")], stores, notices


def by_itself(folder, request):
    try:
        return folder.forget(
            request.ids, request=request.reference, ignore_missing=request.ignore_missing, by=request.by
        )
    except DelibleError as error:
        return error


def state(folder):
    stores = {
        one["name"]: files(folder.path / one["name"]) for one in folder.status()["members"] if one["kind"] == "store"
    }
    heads = [path.read_bytes().partition(b"\n")[2] for path in sorted(folder.path.rglob("log/head"))]
    logged = sorted(
        (one["store"], one["entry"], one.get("request"), one["rows"], one["subjects"]) for one in folder.log()
    )
    return stores, heads, logged, sorted(os.listdir(folder.path / REGISTER / "files"))


@pytest.mark.parametrize("seed", range(20 if THOROUGH else 2))
def test_each_request_ends_as_it_would_by_itself(folder, tmp_path, seed):
    """With a shared email, a store of emails, a tracked model, twins, and requests that overlap."""
    folder.link(contacts([1, 2]).assign(email=email(1)), id="id", columns="email")
    fit(folder, "mail", customers(12).assign(email=[*map(email, range(12))]).drop(columns="id"), id="email")
    Store(folder.path / "a").add(pd.concat([customers(1).assign(id=id_) for id_ in (person(3).upper(), "007")]))
    folder.track("ranker", [person(4)])
    chance, ids = random.Random(seed), [*map(person, range(12)), person(3).upper(), "007", "7", "nobody"]
    asked = [(chance.sample(ids, chance.choice([1, 1, 2])), None) for _ in range(12)]
    asked += [([email(number)], "email") for number in chance.sample([*range(12), 99], 4)]
    chance.shuffle(asked)
    waiting = [Request(some, f"R{n}", None, chance.random() < 0.5, by=by) for n, (some, by) in enumerate(asked)]
    served, sizes = ServedFolder(copy(folder.path, tmp_path / "served")), []
    while waiting:
        answers = served.forget_together(waiting)
        for place in sorted(answers):
            assert outcome(answers[place]) == outcome(by_itself(folder, waiting[place]))
        waiting, sizes = [one for place, one in enumerate(waiting) if place not in answers], [*sizes, len(answers)]
    assert len(sizes) > 1 < max(sizes)
    assert state(served) == state(folder)
    assert failed(served.verify()).keys() == failed(folder.verify()).keys()


def test_an_email_as_an_id_and_as_its_hash_is_erased_once(folder):
    mail = fit(folder, "mail", customers(12).assign(email=[*map(email, range(90, 102))]).drop(columns="id"), id="email")
    hashed = hashlib.sha256(email(99).lower().encode()).hexdigest()
    asked = [Request([email(99)], "R1", ignore_missing=True), Request([hashed], "R2", by="email")]
    assert list(ServedFolder(folder.path).forget_together(asked)) == [0]
    assert mail.verify(absent=email(99))


def erase_three(path):
    ServedFolder(path).forget_together([Request([person(number)], f"R{number}") for number in (1, 2, 30)])


@pytest.mark.parametrize(("fault", "stride"), [(killed_at, 11), (fails_at, 37)], ids=["killed", "full disk"])
def test_a_change_that_is_cut_short_has_all_its_requests_or_none(folder, tmp_path, monkeypatch, fault, stride):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    erase_three((done := Store(copy(folder.path, tmp_path / "done"))).path)
    sides, outcomes = [state(folder), state(done)], set()
    for step in itertools.count() if THOROUGH else itertools.chain(range(3, 18, 4), itertools.count(18, stride)):
        victim = Store(copy(folder.path, tmp_path / "victim"))
        if not fault(step, lambda victim=victim: erase_three(victim.path)):
            break
        outcomes.add(sides.index(state(victim)))
        assert (result := victim.verify()), (step, failed(result))
    assert outcomes == {0, 1}


def test_a_store_that_was_away_catches_up_in_one_change_for_each_run_of_different_people(folder, tmp_path, monkeypatch):
    present = Store(copy(folder.path, tmp_path / "present"))
    (folder.path / "a").rename(tmp_path / "away")
    for one in (folder, present):
        for numbers in ([1], [2, 3], [3, 4], [5]):
            one.forget(map(person, numbers))
    (tmp_path / "away").rename(folder.path / "a")
    changes, real = [], Log.confirm
    monkeypatch.setattr(Log, "confirm", lambda log, entry: changes.append(entry["entry"]) or real(log, entry))
    folder.init()
    assert len(changes) == 2
    logs = [[entry | {"time": 0} for entry in Store(one.path / "a").log()] for one in (folder, present)]
    assert logs[0] == logs[1]
    assert files(folder.path / "a") == files(present.path / "a")
    assert folder.verify(absent=list(map(person, range(1, 6))))


def cut_short(folder, monkeypatch, log, method):
    """Leave `log` as a kill would, just before this method of its next change."""
    real = getattr(Log, method)

    def child():
        monkeypatch.setattr(Log, method, lambda self, *more: os._exit(9) if self.folder == log else real(self, *more))
        erase_three(folder.path)

    assert killed_at(-1, child)


@pytest.mark.parametrize("where", [REGISTER, "a"])
def test_a_repair_keeps_every_request_of_a_change_that_was_cut_short(folder, monkeypatch, where):
    cut_short(folder, monkeypatch, folder.path / where / "log", "file_earlier")
    (folder.path / where / "log" / "head").write_text("{")
    folder.repair()
    assert (result := folder.verify(absent=[person(1), person(2), person(30)])), failed(result)
    assert [one.get("request") for one in Store(folder.path / "a").log() if one["action"] == "forget"] == [
        "R1",
        "R2",
        "R30",
    ]


def test_a_backup_from_the_middle_of_a_change_overwrites_no_entry(folder, tmp_path, monkeypatch):
    other = Store(copy(folder.path, tmp_path / "other"))
    cut_short(other, monkeypatch, other.path / "a" / "log", "file_earlier")
    folder.forget(person(5))
    entries = {path: path.read_bytes() for path in (folder.path / "a" / "log").glob("0*.json")}
    overlay(other.path / "a", folder.path / "a")
    assert not folder.verify()
    assert {path: path.read_bytes() for path in entries} == entries


def test_the_shards_that_an_open_store_keeps_hold_nobody_who_is_erased_and_hide_no_damage(folder):
    for number in range(12):
        folder.forget(person(number))
    kept = folder._others[folder.path / "a"].cache.records
    assert {id_ for records in kept.values() for id_ in records[0].to_pylist()} == ids_in(folder.path / "a")
    assert not holders(folder.path, person(11))
    Store(folder.path).forget(person(12))
    folder.status()
    assert person(12).encode() not in kept_bytes(folder)
    for number in range(13, 16):
        folder.forget(person(number))
    (folder.path / "a" / "records" / next(iter(folder._others[folder.path / "a"].cache.records))).write_text("lost")
    assert not folder.verify()
