"""After any changes, a store is byte for byte a fresh one."""

import numpy as np
import pytest

from delible import Store
from delible.store.files import shards
from delible.store.models import kmeans
from tests.cluster import naive
from tests.store.family import Family
from tests.store.support import assert_fresh, customers, every_algorithm, files, holders

PROFILES = {"segment": ["low", "middle", "high"], "spend": [0, 100, 200], "city": ["Oslo", None, None]}


class TestKMeans(Family):
    settings = {"k": 4}
    interrupted, stride = ("forget", "add", "update"), 1


class TestQuantized(Family):
    settings = {"k": 4, "algorithm": "quantized", "n_init": 2, "seed": 1}
    test_killed_at_every_step = test_a_full_disk_at_every_step = None


class TestDivide(Family):
    settings = {"k": 4, "algorithm": "divide"}
    test_killed_at_every_step = test_a_full_disk_at_every_step = None


class TestProfilesAndLogarithms(Family):
    settings = {"profiles": PROFILES, "log": ["spend", "visits"]}


@every_algorithm
@pytest.mark.parametrize("scale", ["minmax", "none"])
def test_a_person_with_an_extreme_a_blank_and_a_category_of_their_own_leaves_no_trace(tmp_path, algorithm, scale):
    rows = customers()
    rows.loc[5, ["spend", "visits", "city"]] = [987654.25, np.nan, "Ultima Thule"]
    store = Store.create(tmp_path / "store", rows, id="id", k=3, algorithm=algorithm, scale=scale)
    assert holders(store.path, "Ultima Thule")
    assert holders(store.path, "person-0005")
    store.forget("person-0005")
    assert_fresh(store, rows.drop(5))
    assert not holders(store.path, "Ultima Thule")
    assert not holders(store.path, "person-0005")
    assert not [
        path for path, content in files(store.path).items() if np.float64(987654.25).tobytes() in (content or b"")
    ]


@every_algorithm
def test_a_table_of_only_categories_can_be_emptied(tmp_path, algorithm):
    rows = customers(20)[["id", "city"]]
    store = Store.create(tmp_path / "store", rows, id="id", k=2, algorithm=algorithm)
    store.forget(rows["id"])
    assert_fresh(store, rows[:0])
    store.report(tmp_path / "report.html")
    assert store.predict(rows)["cluster"].to_pylist() == [0] * 20


@every_algorithm
def test_streaming_from_disk_and_one_thread_give_the_same_files(tmp_path, algorithm, monkeypatch):
    rows, settings = customers(400), {"id": "id", "k": 5, "algorithm": algorithm}
    rows.to_csv(tmp_path / "rows.csv", index=False)
    resident = Store.create(tmp_path / "resident", rows, **settings)
    for name in ("readers.text.BLOCK_BYTES", "readers.delimited.PIECE_BYTES", "store.records.split.SPILL_BYTES"):
        monkeypatch.setattr(f"delible.{name}", 2000)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    streamed = Store.create(tmp_path / "streamed", tmp_path / "rows.csv", memory=0, **settings)
    assert files(streamed.path) == files(resident.path)
    for store in (streamed, resident):
        store.forget(rows["id"][:60])
        store.add(customers(5, first=900))
        store.update(customers(2000, seed=1), complete=True)
    assert files(streamed.path) == files(resident.path)
    assert streamed.show() == resident.show()


@pytest.mark.parametrize("algorithm", ["kmeans", "quantized", "divide"])
def test_on_plain_numbers_a_store_is_the_slow_twin(tmp_path, algorithm):
    rows = customers(150)[["id", "spend", "visits"]]
    store = Store.create(tmp_path / "store", rows, id="id", k=4, scale="none", algorithm=algorithm)
    centres, _ = getattr(naive, algorithm)(list(rows["id"]), rows[["spend", "visits"]].to_numpy(float), 4)
    assert store.export()["centres"] == centres.tolist()


def test_the_order_of_a_files_columns_does_not_matter(tmp_path, store):
    other = Store.create(tmp_path / "other", customers().iloc[:, ::-1], id="id", k=3)
    assert other.show()["fingerprint"] == store.show()["fingerprint"]
    assert other.show()["columns"] == store.show()["columns"][::-1]


@pytest.mark.parametrize(("algorithm", "passes"), [("divide", 1), ("quantized", 0)])
def test_a_cold_erasure_reads_the_rows_of_only_the_persons_shard(tmp_path, monkeypatch, algorithm, passes):
    store = Store.create(tmp_path / "store", customers(4000), id="id", k=3, algorithm=algorithm)
    read, keyed, read_parquet, keys_of = [], [], shards.read_parquet, kmeans.keys_of
    monkeypatch.setattr(shards, "read_parquet", lambda path, only: read.append(only) or read_parquet(path, only))
    monkeypatch.setattr(kmeans, "keys_of", lambda records: keyed.append(len(records)) or keys_of(records))
    store.forget("person-0011")
    assert (read.count(None), sum(rows > 1 for rows in keyed)) == (1, passes)


def test_memos_of_another_version_are_not_used(tmp_path, store, monkeypatch):
    monkeypatch.setattr("delible.store.models.kmeans.Clusters.MEMO_VERSION", 99)
    monkeypatch.setattr("delible.cluster.run.BestRun.restore", None)
    assert store.verify()
    store.forget("person-0000")
    assert_fresh(store, customers()[1:])
