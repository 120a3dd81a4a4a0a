"""On Dask a store gets the same files, and a cluster's failures leave it whole."""

import gc
import os
import pickle
import socket
import time
from functools import partial

import pyarrow as pa
import pytest

from delible import InputError, SchedulerError, Store
from delible.compute.dask_executor import DaskExecutor
from delible.compute.executors import executor_for
from tests.store.support import customers, files, holders, run_json

SETTINGS = {"id": "id", "k": 2, "max_iter": 4}


@pytest.fixture
def parts(tmp_path):
    """Two files with rows, and two without."""
    rows, folder = customers(60), tmp_path / "parts"
    folder.mkdir()
    rows[:25].to_csv(folder / "a.csv", index=False)
    rows[:0].to_csv(folder / "b.csv", index=False)
    rows[25:].to_parquet(folder / "c.parquet")
    rows[:0].to_parquet(folder / "d.parquet")
    customers(3, first=500).to_csv(tmp_path / "new.csv", index=False)
    customers(6, seed=1).to_csv(tmp_path / "changed.csv", index=False)
    return folder


def life(parts, name, algorithm, **where):
    """The files after each step of a store's life, and its answers at the end."""
    store = Store.create(parts.with_name(name), parts, algorithm=algorithm, **SETTINGS, **where)
    seen = [files(store.path)]
    changes = partial(store.forget, "person-0003"), partial(store.add, parts.with_name("new.csv"))
    for change in (*changes, partial(store.update, parts.with_name("changed.csv")), store.repair):
        change()
        seen.append(files(store.path))
    return seen, store.predict(parts), store.verify(absent="person-0003"), store.show(), store.rows()


@pytest.mark.parametrize(("workers", "algorithm"), [(1, "kmeans"), (2, "divide"), (3, "quantized")])
def test_any_number_of_workers_gives_the_same_files(cluster, parts, workers, algorithm):
    cluster.resize(workers)
    here = life(parts, "here", algorithm)
    assert here[2]
    assert life(parts, "there", algorithm, scheduler=cluster.client) == here


def test_the_client_reads_no_rows(cluster, parts, monkeypatch):
    take = DaskExecutor._take

    def take_no_rows(self, future):
        result = take(self, future)
        assert b"person-0" not in pickle.dumps(result)
        return result

    monkeypatch.setattr(DaskExecutor, "_take", take_no_rows)
    for name in ("store.files.shards.read_parquet", "readers.delimited.Text", "readers.typed.parquet"):
        monkeypatch.setattr(f"delible.{name}", None)
    options = ["--id", "id", "-k", 2, "--store", parts.with_name("s"), "--scheduler", cluster.address]
    assert run_json("fit", parts, *options)["rows"] == 60


def twice(function, item):
    function(item)
    return function(item)


def die_after(marker, function, item):
    """The first worker to finish such a task dies before it can report."""
    result = function(item)
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return result
    os._exit(9)


def test_tasks_that_run_twice_change_nothing(cluster, parts, monkeypatch):
    real = DaskExecutor.map
    monkeypatch.setattr(DaskExecutor, "map", lambda self, task, *a, **k: real(self, partial(twice, task), *a, **k))
    assert life(parts, "there", "kmeans", scheduler=cluster.client) == life(parts, "here", "kmeans")


def test_workers_killed_in_a_fit_and_in_an_erasure_change_nothing(cluster, parts, tmp_path, monkeypatch):
    cluster.resize(3)
    real, markers = DaskExecutor.map, iter([tmp_path / "died-in-fit", tmp_path / "died-in-forget"])

    def map_(self, task, items, label):
        marker = next(markers, None) if label == "Writing" else None
        return real(self, partial(die_after, marker, task) if marker else task, items, label)

    monkeypatch.setattr(DaskExecutor, "map", map_)
    assert life(parts, "there", "divide", scheduler=cluster.client) == life(parts, "here", "divide")
    assert len(list(tmp_path.glob("died-*"))) == 2


def traces_of(text, dask_worker):
    """The worker's results, and the tables in its memory that hold the text."""
    gc.collect()
    tables = [one for holder in gc.get_objects() for one in gc.get_referents(holder) if type(one) is pa.RecordBatch]
    return len(dask_worker.data) + len(dask_worker.state.tasks) + sum(text in str(one.to_pydict()) for one in tables)


def test_workers_keep_nothing_of_an_erased_person(cluster, parts):
    store = Store.create(parts.with_name("store"), parts, **SETTINGS, scheduler=cluster.client)
    store.forget("person-0003")
    with pytest.raises(InputError, match="erased"):
        store.add(parts)
    deadline = time.monotonic() + 20  # workers are told to drop results, and do so a moment later
    while any(cluster.client.run(traces_of, "person-0003").values()):
        assert time.monotonic() < deadline
    assert not holders(cluster.folder, "person-0003") + holders(store.path, "person-0003")


def test_a_mistake_in_the_data_gets_the_same_error(cluster, parts):
    (parts / "e.csv").write_text("id,spend,visits,city,member,joined\nx,oops,1,Oslo,true,2024-01-01\n")
    with pytest.raises(InputError, match=r"e\.csv, line 2: column 'spend'"):
        Store.create(parts.with_name("store"), parts, **SETTINGS, scheduler=cluster.client)


@pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="needs a path that differs between processes")
def test_a_path_that_workers_cannot_see(cluster, store, monkeypatch):
    monkeypatch.chdir(store.path.parent)
    before = files(store.path)
    with pytest.raises(SchedulerError, match="cannot see"):
        Store("/proc/self/cwd/store", scheduler=cluster.client).forget("person-0001")
    assert files(store.path) == before


def test_no_scheduler(store, monkeypatch):
    monkeypatch.setattr("delible.compute.dask_executor.PATIENCE", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(SchedulerError, match="No Dask scheduler answers"):
            Store(store.path, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}").forget("person-0001")


@pytest.mark.ends_the_cluster
def test_a_scheduler_lost_during_an_erasure_leaves_the_store_whole(cluster, store, monkeypatch):
    real, before = DaskExecutor.map, files(store.path)

    def map_(self, task, items, label):
        if label == "Clustering":
            cluster.scheduler.kill()
        return real(self, task, items, label)

    monkeypatch.setattr(DaskExecutor, "map", map_)
    with pytest.raises(SchedulerError, match="Lost the scheduler"):
        Store(store.path, scheduler=cluster.address).forget(customers()["id"][:30])
    assert files(store.path) == before
    assert store.verify()


def test_a_local_cluster_is_on_loopback():
    with executor_for("local") as executor:
        assert list(executor.map(abs, [-1, -2], "")) == [1, 2]
        workers = executor._client.nthreads()
        assert all("//127.0.0.1:" in address for address in [executor._address, *workers])
