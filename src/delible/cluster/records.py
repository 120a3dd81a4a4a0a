"""The records of a k-means model in memory, and the algorithms' view of them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from delible.base.records import Batch, Records
from delible.cluster.extremes import Extremes, amend_extremes, find_extremes
from delible.cluster.points import Points, allocate, fill, values_of, zero_rows
from delible.cluster.rows import Change, Result, RowBlock, Rows, RowSource, rows_in_memory
from delible.compute.arrays import fits_float32, narrowest
from delible.compute.jit import pinned
from delible.compute.threads import split, spread
from delible.exact.fingerprint import float_bytes
from delible.exact.keys import hash_rows, number_repeats, part_of, row_keys
from delible.exact.sums import NO_WINDOW


class PointRecords(Records):
    """Rows as `Points`, each with its key: hashed from its values, unless every batch brings keys."""

    def __init__(self, batch: Batch, threads: int, clusters: int) -> None:
        self._clusters = clusters
        super().__init__(batch, threads)

    def allocate(self, slots: int, batch: Batch) -> None:
        narrow = np.can_cast(batch.values.dtype, np.float32)
        self.points = allocate(slots, batch.values, narrow, self._clusters)._replace(alive=self.alive)
        if self.weights is not None:
            self.points = self.points._replace(weights=self.weights)
        self.window = NO_WINDOW
        self._given_keys = batch.keys is not None

    def fits(self, values: np.ndarray) -> bool:
        return len(self.points.wide) > 0 or fits_float32(values)

    def write(self, first: int, batch: Batch) -> None:
        keys, id_hashes = self.points.keys[first : first + len(batch.ids)], self.id_hashes[first:]

        def hash_chunk(start: int, chunk: np.ndarray) -> None:
            hash_rows(chunk, id_hashes[start:], keys[start : start + len(chunk)])

        assert (batch.keys is not None) == self._given_keys
        visit = None if self._given_keys else hash_chunk
        self.window = self.window.union(fill(self.points, first, batch.values, self.threads, visit))
        if batch.keys is not None:
            keys[:] = batch.keys
        elif first and len(earlier := self.find(batch.ids.unique().to_pylist(), missing_ok=True)):
            # Occurrences are counted on from the rows that these people already have.
            slots = np.concatenate([earlier, np.arange(first, first + len(keys))])
            keys[:] = row_keys(values_of(self.points)[slots], self.id_hashes[slots], self._kinds(slots))[len(earlier) :]
        elif not batch.distinct:
            number_repeats(keys, self._kinds(slice(first, first + len(keys))))

    def _kinds(self, slots: np.ndarray | slice) -> np.ndarray:
        """Rows repeat each other only if these are equal too. Otherwise their order would decide which weighs what."""
        return self.id_hashes[slots] if self.weights is None else self.id_hashes[slots] ^ self.weights[slots].view("u8")

    def take(self, slots: np.ndarray) -> np.ndarray:
        return narrowest(values_of(self.points)[slots])

    def wipe(self, slots: np.ndarray) -> None:
        _wipe(self.points, slots)

    def joined(self, values: np.ndarray, more: np.ndarray) -> np.ndarray:
        return np.concatenate([values, narrowest(more)])

    def row_bytes(self, values: np.ndarray) -> Iterable[bytes]:
        return map(float_bytes, values)

    def batch(self) -> Batch:
        return super().batch()._replace(keys=self.points.keys[self.members()] if self._given_keys else None)


class LivePoints:
    """The `Population` of some `PointRecords`, with what it has worked out about them."""

    live = True

    def __init__(self, records: PointRecords) -> None:
        self._records, self.points = records, records.points
        self.size, self.window = records.size, records.window
        self._extremes: Extremes | None = None
        self._parts: dict[int, np.ndarray] = {}

    def change(self, slots: np.ndarray, sign: int) -> Change:
        """Catch up with rows that have come or gone."""
        records = self._records
        self.size, self.window = records.size, records.window
        if self._extremes is not None:
            amend_extremes(self.points, slots, sign, self._extremes)
        if sign > 0:
            self._parts = {}
        return Change(self.points, slots, sign, records.id_hashes, self.window)

    def rows(self) -> Rows:
        return rows_in_memory(self.points, self._records.members(), self._records.threads)

    def over_leaves(
        self, function: Callable[[int, RowSource], Result], indices: Sequence[int], leaves: int, heavy: int
    ) -> list[Result]:
        # A leaf that has its run needs microseconds, which is not worth a thread.
        rows = self.size * heavy // leaves
        threads = len(split(rows, len(self.points.origin), self._records.threads)) if heavy else 1
        return spread(lambda index: function(index, _Leaf(self, index, leaves)), indices, threads)

    def leaf_members(self, index: int, leaves: int) -> np.ndarray:
        if (parts := self._parts.get(leaves)) is None:
            parts = part_of(self._records.id_hashes[: self._records.used], leaves).astype(np.uint16)
            self._parts = {leaves: parts}
        slots = (parts == index).nonzero()[0]
        return slots[self.points.alive[slots]].astype(np.uint32)

    def extent(self) -> float:
        if self._extremes is None or not self._extremes.holders.all():
            self._extremes = find_extremes(self.points, self._records.members())
        return float((self._extremes.tops[0] + self._extremes.tops[1]).max()) if self.size else 0.0


class _Leaf:
    """A `RowSource` that looks for its rows only if they are asked for."""

    live = True

    def __init__(self, whole: LivePoints, index: int, leaves: int) -> None:
        self.points, self.window = whole.points, whole.window
        self._whole, self._place = whole, (index, leaves)
        self._slots: np.ndarray | None = None

    def _members(self) -> np.ndarray:
        if self._slots is None:
            self._slots = self._whole.leaf_members(*self._place)
        return self._slots

    @property
    def size(self) -> int:
        return len(self._members())

    def rows(self) -> Rows:
        return RowBlock(self.points, self._members())


@pinned
def _wipe(points: Points, slots: np.ndarray) -> None:
    zero_rows(points, slots)
