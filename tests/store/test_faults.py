"""A store is wholly before or wholly after a change, whatever interrupts it."""

import contextlib
import errno
import itertools
import json
import os
import random
import shutil
import stat
import time
from functools import partial

import pandas as pd
import pytest

from delible import InputError, Store, StoreError
from tests.store.family import CHANGES, moved_on, outcome
from tests.store.faults import FORK, at_step, copy_of, killed_at
from tests.store.support import assert_fresh, customers, files, holders

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def test_killed_again_at_every_step_of_the_recovery(store):
    CHANGES["forget"](done := copy_of(store, "done"), customers)
    before, after = files(store.path), files(done.path)
    for step in itertools.count():
        killed_at(step, lambda: CHANGES["forget"](store, customers))
        if (store.path / "log" / "pending.json").exists():
            break
    for step in itertools.count():
        victim = copy_of(store, step)
        killed = killed_at(step, victim.log)
        assert outcome(victim, "forget", before, after)
        if not killed:
            break
    assert step > 6


def test_a_fit_killed_at_every_step_can_be_run_again(tmp_path, store):
    for step in itertools.count():
        path = tmp_path / str(step)
        if not killed_at(step, lambda path=path: Store.create(path, customers(), like=store)):
            break
        if not (path / "manifest.json").exists():
            with pytest.raises(InputError, match="not a store"):
                Store.open(path)
            assert not holders(path, "person-")
            Store.create(path, customers(), like=store)
        assert Store.open(path).verify()
        assert files(path) == files(store.path)
    assert step > 12


def test_kill_9_at_random_moments_never_undoes_an_acknowledged_erasure(store):
    rows, chance = customers(), random.Random(0)
    store.forget(rows["id"][0])  # compiles, before the forks
    acknowledged = FORK.Value("i", 1, lock=False)

    def erase_in_turn():
        for number in range(acknowledged.value, len(rows)):
            store.forget(rows["id"][number])
            acknowledged.value = number + 1

    for _ in range(15):
        (process := FORK.Process(target=erase_in_turn)).start()
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        process.join(120)
        gone = len(rows) - store.show()["rows"]
        assert gone - acknowledged.value in (0, 1)
        assert_fresh(store, rows[gone:])
        assert not holders(store.path, rows["id"][gone - 1])


def test_four_writers_and_a_reader(store):
    rows, new = customers(), customers(8, first=500)
    assert store.verify()

    def read():
        for _ in range(8):
            assert store.verify()

    jobs = [
        lambda: [store.forget(id_) for id_ in rows["id"][:8]],
        lambda: [store.add(new[n : n + 1]) for n in range(8)],
        lambda: [store.update(moved_on(rows[n : n + 1])) for n in range(8, 12)],
        lambda: [store.repair() for _ in range(2)],
        read,
    ]
    processes = [FORK.Process(target=job, daemon=True) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    assert [process.exitcode for process in processes] == [0] * 5
    assert len(store.log()) == 23
    assert_fresh(store, pd.concat([moved_on(rows[8:12]), rows[12:], new]))


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


every_harm = pytest.mark.parametrize("harm", [os.unlink, flip_a_byte, lambda path: os.truncate(path, 20)])


@every_harm
def test_damaged_records_are_found_and_stop_an_erasure_and_a_repair(store, harm):
    harm(min(store.path.glob("records/*")))
    assert not store.verify()
    before = files(store.path)
    for verb in (lambda: store.forget(customers()["id"][:60]), store.repair):
        with pytest.raises(StoreError, match="Restore that file"):
            verb()
    assert files(store.path) == before


@every_harm
@pytest.mark.parametrize("pattern", ["state/*.json", "state/*.safetensors"])
def test_a_damaged_state_is_found_and_does_not_stop_an_erasure(store, pattern, harm):
    harm(min(store.path.glob(pattern)))
    assert not store.verify()
    Store.open(store.path).forget("person-0000")
    assert store.verify()
    assert_fresh(store, customers()[1:])


@every_harm
@pytest.mark.parametrize("name", ["manifest.json", "log/head", "log/000002.json", "log/000003.json"])
def test_other_damage_is_found_and_after_a_repair_the_erased_are_still_barred(store, name, harm):
    store.forget("person-0000")
    store.forget("person-0001")
    harm(store.path / name)
    assert not store.verify()
    assert Store.open(store.path).repair()["findings"]
    assert store.verify(absent=["person-0000", "person-0001"])
    assert store.update(customers())["skipped_erased"] == 2
    store.forget("person-0002")
    assert store.verify()
    assert_fresh(store, customers()[3:])


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_repair_cut_short_at_every_step_can_be_run_again(store, fault):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    backup = copy_of(store, "backup")
    store.forget("person-0003")
    after = files(store.path)
    shutil.copytree(backup.path, store.path, dirs_exist_ok=True)
    for step in itertools.count():
        victim = copy_of(store, step)
        if fault == "kill":
            reached = killed_at(step, victim.repair)
        else:
            with pytest.MonkeyPatch.context() as patch, contextlib.suppress(OSError):
                calls = at_step(patch, step, full)
                victim.repair()
            reached = next(calls) > step
        assert not victim.verify() or files(victim.path) == after
        victim.repair()
        assert victim.verify(absent="person-0003")
        assert files(victim.path) == after
        if not reached:
            break
    assert step > 12


def test_a_kill_leaves_no_draft_of_an_output(tmp_path, store):
    for step in itertools.count():
        (folder := tmp_path / f"outputs-{step}").mkdir()
        outputs = {"receipt": folder / "receipt.json", "moved": folder / "moved.csv", "name_people": True}
        victim = copy_of(store, step)
        killed = killed_at(step, partial(victim.forget, customers()["id"][:30], **outputs))
        assert set(os.listdir(folder)) <= {"receipt.json", "moved.csv"}
        if outputs["receipt"].exists():
            assert victim.verify(absent="person-0000", receipt=outputs["receipt"])
        if not killed:
            break
    assert len(os.listdir(folder)) == 2


def test_one_shard_in_place_of_another_is_found(store):
    first, second = sorted(store.path.glob("records/*"))[:2]
    shutil.copy(first, second)
    assert not store.verify()


def test_records_restored_from_before_an_erasure_are_refused(store):
    backup = copy_of(store, "backup")
    store.forget("person-0001")
    shutil.copytree(backup.path, store.path, ignore=shutil.ignore_patterns("log"), dirs_exist_ok=True)
    with pytest.raises(StoreError, match="erased people may be back"):
        store.predict()


@pytest.mark.parametrize(
    ("name", "key"), [("manifest.json", "format"), ("manifest.json", "scheme"), ("log/000001.json", "format")]
)
def test_a_newer_format_is_refused(store, name, key):
    path = store.path / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: 99}))
    with pytest.raises(StoreError, match="newer delible"):
        store.verify()


def test_fit_overwrites_nothing(tmp_path, store):
    (tmp_path / "mine" / "log").mkdir(parents=True)
    (tmp_path / "mine" / "log" / "notes.txt").write_text("keep")
    (headless := copy_of(store, "headless")).path.joinpath("manifest.json").unlink()
    for path in (store.path, tmp_path / "mine", tmp_path / "mine" / "log" / "notes.txt", headless.path):
        before = files(tmp_path)
        with pytest.raises(InputError, match="already exists"):
            Store.create(path, customers(), id="id", k=2)
        assert files(tmp_path) == before


def test_a_failed_fit_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="infinite"):
        Store.create(tmp_path / "store", {"x": [1, 2, float("inf")]}, k=2)
    assert not list(tmp_path.iterdir())


def test_files_are_private(tmp_path):
    mask = os.umask(0)
    try:
        (tmp_path / "store").mkdir()
        store = Store.create(tmp_path / "store", customers(), id="id", k=3)
        store.forget("person-0001", receipt=tmp_path / "receipt.json")
        store.predict(output=tmp_path / "clusters.csv")
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}
