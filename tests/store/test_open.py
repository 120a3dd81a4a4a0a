"""A store that is kept open: it serves predictions without waiting, and keeps nothing of the erased."""

import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from delible import Store, StoreError
from delible.store.files import shards, transaction
from delible.store.files.transaction import StoreTransaction
from delible.store.verbs import verify as verification
from tests.contract import kept_bytes
from tests.store.faults import copy_of
from tests.store.support import assert_fresh, customers, run

ROW = {"id": "new", "spend": 10.0, "visits": 2, "city": "Ultima Thule", "member": True, "joined": "2024-05-01"}


@pytest.fixture
def warm(tmp_path):
    rows = customers(400)
    rows.loc[5, "city"] = "Ultima Thule"
    store = Store.create(tmp_path / "store", rows, id="id", k=3)
    store.forget("person-0000")
    store.forget("person-0001")
    store.predict(ROW)
    return store


@pytest.mark.parametrize("person", ["person-0005", "person-0006"])
@pytest.mark.parametrize("by", ["itself", "another"])
def test_nothing_of_the_erased_is_kept(warm, by, person):
    marks = [person.encode(), *[b"Ultima Thule"] * (person == "person-0005")]
    assert all(mark in kept_bytes(warm) for mark in marks)
    old = warm._own.cache.model._live.model  # whatever is let go of must be zeroed first
    (warm if by == "itself" else Store(warm.path)).forget(person)
    if by == "another":
        warm.predict(ROW | {"city": "Oslo"})
    assert not any(mark in kept_bytes([warm, old]) for mark in marks)
    assert b"person-0007" not in pickle.dumps(warm)


def test_a_warm_erasure_seldom_reads_a_shard(warm, monkeypatch):
    read, real = [], shards.read_parquet
    monkeypatch.setattr(shards, "read_parquet", lambda path, only: read.append(only) or real(path, only))
    for number in range(10, 30):
        warm.forget(f"person-00{number}")
    assert 0 < read.count(None) < 20  # it keeps those that it writes


def test_two_open_stores_and_the_command_line_take_turns(store):
    rows, other = customers(), Store.open(store.path)
    ways = [store.forget] * 3 + [other.forget] * 3 + [lambda id_: run("forget", store.path, id_)]
    for number, way in enumerate(ways * 2):
        way(rows["id"][number])
        assert store.predict(rows) == other.predict(rows) == Store(store.path).predict(rows)
    assert_fresh(store, rows[14:])


def test_a_prediction_is_never_from_before_an_acknowledged_erasure(warm, caplog):
    Store(warm.path).forget("person-0005")
    warm.predict(ROW)
    assert "a category that the model lacks" in caplog.text


def test_a_backup_of_the_served_state_is_not_served_after_an_erasure(warm):
    backup = copy_of(warm, "backup")
    Store(warm.path).forget("person-0005")
    shutil.copytree(backup.path, warm.path, dirs_exist_ok=True)
    with pytest.raises(StoreError, match="may be back"):
        warm.predict(ROW)


@pytest.mark.parametrize("verb", ["verify", "forget"])
def test_a_prediction_does_not_wait(warm, monkeypatch, verb):
    inside, go_on = threading.Event(), threading.Event()
    place = (verification, "_remark_on_schema") if verb == "verify" else (transaction, "edit_table")
    real = getattr(*place)
    monkeypatch.setattr(*place, lambda *arguments: (inside.set(), go_on.wait(60), real(*arguments))[2])
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(warm.verify if verb == "verify" else lambda: warm.forget("person-0009"))
        assert inside.wait(60)
        try:
            answers = pool.submit(lambda: [warm.predict(ROW), Store.open(warm.path).predict(ROW)]).result(30)
        finally:
            go_on.set()
        assert slow.result()
    assert answers[0] == answers[1]


def test_predictions_during_erasures_are_each_of_some_whole_state(store):
    rows, twin, done = customers(), copy_of(store, "twin"), threading.Event()
    states = [twin.predict(rows)] + [twin.forget(rows["id"][n : n + 8]) and twin.predict(rows) for n in range(0, 96, 8)]

    def serve(server):
        seen = []
        while not done.is_set():
            seen.append(server.predict(rows))
        return seen

    with ThreadPoolExecutor(2) as pool:
        servers = [pool.submit(serve, one) for one in (store, Store.open(store.path))]
        try:
            for number in range(0, 96, 8):
                store.forget(rows["id"][number : number + 8])
                assert store.predict(rows) == states[number // 8 + 1]
        finally:
            done.set()
    assert all(answer in states for server in servers for answer in server.result())


def test_a_failed_change_leaves_an_open_store_exact(warm, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(StoreTransaction, "install", None)
        with pytest.raises(TypeError):
            warm.forget("person-0009")
    warm.forget("person-0010")
    assert len(warm.rows("person-0009")) == 1
    assert warm.verify()
