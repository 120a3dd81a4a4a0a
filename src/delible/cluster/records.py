"""The (id, row) pairs of a model in memory."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from delible.cluster.directory import Directory, link, look_up, new_directory, read_ids, text_size, write_ids
from delible.cluster.extremes import Extremes, amend_extremes, find_extremes
from delible.cluster.points import Points, allocate, chunks, fill, fits_float32, values_of
from delible.cluster.rows import Change, Result, Rows, Shard, Source, rows_in_memory
from delible.compute.jit import pinned
from delible.compute.threads import split, spread
from delible.errors import UnknownIdError
from delible.exact.keys import hash_rows, number_repeats, part_of
from delible.exact.sums import NO_WINDOW
from delible.messages import counted, listed


class Records:
    """A `Population` that owns a copy of its rows, in the order given.

    A row keeps its slot for life, because bands refer to slots. An erased row's slot is zeroed and not used
    again; when slots run out or most are dead, the model moves to new `Records`.
    """

    live = True

    def __init__(self, ids: pa.Array, values: np.ndarray, threads: int, distinct: bool = False) -> None:
        """`distinct` promises that no id repeats."""
        slots = len(ids) + len(ids) // 4 + 64  # memory that is never written costs nothing
        self.threads = threads
        self.points = allocate(slots, values, narrow=np.can_cast(values.dtype, np.float32))
        self.window = NO_WINDOW
        self.size = self.used = 0
        self._directory = new_directory(slots, text_size(ids) * 3 // 2 + 4096)
        self._found = np.empty(slots + 1, np.uint32)
        self._linked = 0
        self._extremes: Extremes | None = None
        self._parts: dict[int, np.ndarray] = {}
        self._write(ids, values)
        if not distinct:
            number_repeats(self.points.keys[: len(ids)], self._directory.hashes[: len(ids)])
        self._commit(len(ids))

    def members(self) -> np.ndarray:
        return self.points.alive[: self.used].nonzero()[0].astype(np.uint32)

    def ids(self) -> pa.Array:
        return read_ids(self._directory, self.used, self.members())

    def values(self) -> np.ndarray:
        return values_of(self.points)[self.members()]

    def rows(self) -> Rows:
        return rows_in_memory(self.points, self.members(), self.threads)

    def over_leaves(
        self, function: Callable[[int, Source], Result], indices: Sequence[int], leaves: int, heavy: int
    ) -> list[Result]:
        # A leaf that has its run needs microseconds, which is not worth a thread.
        threads = len(split(self.size * heavy // leaves, len(self.points.origin), self.threads)) if heavy else 1
        return spread(lambda index: function(index, _Leaf(self, index, leaves)), indices, threads)

    def leaf_members(self, index: int, leaves: int) -> np.ndarray:
        if (parts := self._parts.get(leaves)) is None:
            parts = part_of(self._directory.hashes[: self.used], leaves).astype(np.uint16)
            self._parts = {leaves: parts}
        slots = (parts == index).nonzero()[0]
        return slots[self.points.alive[slots]].astype(np.uint32)

    def extent(self) -> float:
        if self._extremes is None or not self._extremes.holders.all():
            self._extremes = find_extremes(self.points, self.members())
        return float((self._extremes.tops[0] + self._extremes.tops[1]).max()) if self.size else 0.0

    def find(self, ids: list[str], missing_ok: bool = False) -> np.ndarray:
        """The slots of distinct ids. The result is overwritten by the next call."""
        if self._linked < self.used:
            link(self._directory, self._linked, self.used)
            self._linked = self.used
        count, unknown = 0, []
        for id_ in ids:
            count, before = (look_up(self._directory, id_.encode(errors="surrogatepass"), self._found, count), count)
            if count == before:
                unknown.append(id_)
        if unknown and not missing_ok:
            raise UnknownIdError(
                f"Found {counted(len(unknown), 'unknown id')}: {listed(unknown)}. Nothing was erased. "
                "Ids are compared as text, and one that was already erased is unknown."
            )
        return self._found[:count]

    def change(self, slots: np.ndarray, sign: int) -> Change:
        return Change(self.points, slots, sign, self._directory.hashes, self.window)

    def erase(self, slots: np.ndarray) -> None:
        if self._extremes is not None:
            amend_extremes(self.points, slots, -1, self._extremes)
        self.size -= len(slots)
        _wipe(self.points, self._directory, slots)

    def has_room(self, ids: pa.Array, values: np.ndarray) -> bool:
        return (
            self.used + len(ids) <= len(self.points.alive)
            and self._directory.offsets[self.used] + text_size(ids) <= len(self._directory.text)
            and (len(self.points.wide) > 0 or fits_float32(values))
        )

    def append(self, ids: pa.Array, values: np.ndarray) -> np.ndarray:
        """Add valid rows for which there is room, and return their slots."""
        new = np.arange(self.used, self.used + len(ids), dtype=np.uint32)
        old = self.find(ids.unique().to_pylist(), missing_ok=True)
        self._write(ids, values)
        # Occurrences are counted on from the rows that these people already have.
        slots = np.concatenate([old, new])
        keys, id_hashes = self.points.keys[slots], self._directory.hashes[slots]
        for start, chunk in chunks(values_of(self.points)[old], slice(0, len(old))):
            hash_rows(chunk, id_hashes[start:], keys[start : start + len(chunk)])
        number_repeats(keys, id_hashes)
        self.points.keys[new] = keys[len(old) :]
        self._commit(len(ids))
        if self._extremes is not None:
            amend_extremes(self.points, new, 1, self._extremes)
        return new

    def _write(self, ids: pa.Array, values: np.ndarray) -> None:
        def hash_chunk(start: int, chunk: np.ndarray) -> None:
            first = self.used + start
            hash_rows(chunk, self._directory.hashes[first:], self.points.keys[first : first + len(chunk)])

        write_ids(self._directory, self.used, ids)
        self.window = self.window.union(fill(self.points, self.used, values, self.threads, hash_chunk))

    def _commit(self, count: int) -> None:
        self.points.alive[self.used : self.used + count] = True
        self.used, self.size, self._parts = self.used + count, self.size + count, {}

    def wipe(self) -> None:
        """Zero every row, so that freed memory does not hold people who are erased later."""
        _wipe(self.points, self._directory, self.members())


class _Leaf:
    """A `Source` that looks for its rows only if they are asked for."""

    live = True

    def __init__(self, records: Records, index: int, leaves: int) -> None:
        self.points, self.window = records.points, records.window
        self._records, self._place = records, (index, leaves)
        self._slots: np.ndarray | None = None

    def _members(self) -> np.ndarray:
        if self._slots is None:
            self._slots = self._records.leaf_members(*self._place)
        return self._slots

    @property
    def size(self) -> int:
        return len(self._members())

    def rows(self) -> Rows:
        return Shard(self.points, self._members())


@pinned
def _wipe(points: Points, directory: Directory, slots: np.ndarray) -> None:
    for slot in slots:
        points.alive[slot] = False
        points.keys[slot] = points.lengths[slot] = directory.hashes[slot] = 0
        for at in range(directory.offsets[slot], directory.offsets[slot + 1]):
            directory.text[at] = 0
        for column in range(len(points.origin)):
            points.sketch[slot, column] = 0
            if len(points.narrow):
                points.narrow[slot, column] = 0
            else:
                points.wide[slot, column] = 0
