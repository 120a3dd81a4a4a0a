"""A store's shards as the rows that the algorithms ask about: in memory if they fit, and otherwise pass by pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from delible.cluster.points import Points, Tally, allocate, chunks, fill
from delible.cluster.rows import FixedSource, Result, Rows, ShardedRows, Source, rows_in_memory
from delible.cluster.seeding import Seeding
from delible.compute.executors import Executor
from delible.exact.ids import hash_ids
from delible.exact.keys import hash_rows, number_repeats
from delible.exact.sums import Window
from delible.store.shards import ShardFile
from delible.table.encoding import Encoding, bounds_of, encode, raw_values, width_of
from delible.table.summary import Summary


class Resources(NamedTuple):
    executor: Executor
    memory: float  # bytes that rows may take in this process

    def can_hold(self, size: float) -> bool:
        return self.executor.threads > 0 and size <= self.memory


def keys_of(records: pa.RecordBatch) -> np.ndarray:
    """The records must include all of their people's rows."""
    id_hashes, keys = hash_ids(records[0]), np.empty(len(records), np.uint64)
    for start, chunk in chunks(raw_values(records), slice(0, len(records))):
        hash_rows(chunk, id_hashes[start:], keys[start : start + len(chunk)])
    number_repeats(keys, id_hashes)
    return keys


def source_of(records: pa.RecordBatch, encoding: Encoding, keys: np.ndarray | None) -> FixedSource:
    features = encode(records, encoding)
    points = allocate(len(features), features)
    if keys is not None:
        points.keys[:] = keys
    return FixedSource(points, np.arange(len(features), dtype=np.uint32), fill(points, 0, features))


class _Streamed(NamedTuple):
    """`Rows` that read their shard for each pass and keep nothing."""

    file: ShardFile
    encoding: Encoding

    def source(self, keyed: bool) -> FixedSource:
        records = self.file.records()
        return source_of(records, self.encoding, keys_of(records) if keyed else None)

    def race(self, seeding: Seeding, round_: int) -> None:
        self.source(keyed=True).rows().race(seeding, round_)

    def totals(self, seeding: Seeding, round_: int) -> None:
        self.source(keyed=False).rows().totals(seeding, round_)

    def assign(self, centres: np.ndarray, window: Window, reach: float) -> Tally:
        return self.source(keyed=False).rows().assign(centres, window, reach)

    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        pass

    def standings(self) -> list[np.ndarray]:
        return []


class _StreamedRows(ShardedRows):
    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        """Shards that keep nothing have no use for the hint."""


def _on_leaf(function: Callable[[int, Source], Result], leaf: tuple[int, _Streamed]) -> Result:
    return function(leaf[0], leaf[1].source(keyed=True))


class StoredRows:
    """A `Population` that reads no shard until it is asked to. Its shards are the leaves."""

    live = False

    def __init__(self, shards: list[ShardFile], summary: Summary, encoding: Encoding, resources: Resources) -> None:
        self._shards, self._encoding, self._resources = shards, encoding, resources
        self.size, self.width = summary.rows, width_of(encoding)
        self.window, self._extent = bounds_of(encoding, summary)
        self.points = allocate(0, np.empty((0, self.width)))  # there are no bands to refer to any

    def extent(self) -> float:
        return self._extent

    def over_leaves(
        self, function: Callable[[int, Source], Result], indices: Sequence[int], leaves: int, heavy: int
    ) -> Iterator[Result]:
        assert leaves == len(self._shards)
        items = [(index, _Streamed(self._shards[index], self._encoding)) for index in indices]
        return self._resources.executor.map(partial(_on_leaf, function), items, "Clustering")

    def rows(self) -> Rows:
        executor = self._resources.executor
        if self._resources.can_hold(self.size * (12 * self.width + 100)):
            return rows_in_memory(self._loaded(), np.arange(self.size, dtype=np.uint32), executor.threads)
        # Once is enough to check the names; after that the pages' checksums guard each read.
        list(executor.map(_check, self._shards, "Checking"))
        streamed = [_Streamed(replace(shard, checked=True), self._encoding) for shard in self._shards]
        return _StreamedRows(streamed, partial(executor.map, label="Clustering"))

    def _loaded(self) -> Points:
        sample = max(self._shards, key=lambda shard: shard.rows).records()
        points = allocate(self.size, encode(sample[:1024], self._encoding))
        starts = [0, *accumulate(shard.rows for shard in self._shards)]

        def load(index: int) -> None:
            records = self._shards[index].records()
            fill(points, starts[index], encode(records, self._encoding))
            points.keys[starts[index] : starts[index + 1]] = keys_of(records)

        list(self._resources.executor.map(load, range(len(self._shards)), "Loading"))
        return points


def _check(shard: ShardFile) -> None:
    shard.records()
