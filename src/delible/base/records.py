"""The records of a model in memory: ids, rows, targets and weights, in slots that can be wiped."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from delible.base.directory import look_up, new_directory, read_ids, text_size, wipe_ids, write_ids
from delible.compute.arrays import fits_float32, index_of, narrowest
from delible.errors import InputError, UnknownIdError
from delible.exact.fingerprint import canonical_json, digest_set, float_bytes
from delible.messages import counted, listed


class Batch(NamedTuple):
    """Records on their way into or out of a model, one for each id."""

    ids: pa.Array
    values: Any  # the rows: an array, or whatever a subclass of `Records` keeps
    targets: np.ndarray | None = None  # float64, or for classes also int64, bool or fixed-width text
    weights: np.ndarray | None = None  # float64; None when all are 1
    keys: np.ndarray | None = None  # the rows' keys, where they are not to be hashed from `values`
    distinct: bool | None = None  # True is a promise that no id repeats, which saves looking


class Records(ABC):
    """A copy of a model's records, in the order given. A subclass stores the rows.

    A row keeps its slot for life, so a model may refer to slots. An erased row's slot is zeroed and not used
    again; when slots run out or most are dead, the model moves to new `Records`.

    Attributes
    ----------
    alive, id_hashes, targets, weights : arrays by slot
        The last two are None if none were given.
    size, used : int
        The number of live rows, and of slots that have held a row.
    """

    def __init__(self, batch: Batch, threads: int = 1) -> None:
        slots = len(batch.ids) + len(batch.ids) // 4 + 64  # memory that is never written costs nothing
        self.threads, self.size, self.used = threads, 0, 0
        self.directory = new_directory(slots, text_size(batch.ids) * 3 // 2 + 4096)
        self.found = np.zeros(slots + 1, np.uint32)
        self.alive, self.id_hashes = np.zeros(slots, np.bool_), self.directory.hashes
        self.targets, self.weights = _slots_like(batch.targets, slots), _slots_like(batch.weights, slots)
        self.allocate(slots, batch)
        self.append(batch)

    @abstractmethod
    def allocate(self, slots: int, batch: Batch) -> None:
        """Make empty slots for rows like these."""

    @abstractmethod
    def fits(self, values: Any) -> bool:
        """Whether the slots can hold these rows without loss."""

    @abstractmethod
    def write(self, first: int, batch: Batch) -> None:
        """Copy rows into the slots from `first` on. Their id hashes, targets and weights are there already."""

    @abstractmethod
    def take(self, slots: np.ndarray) -> Any:
        """A copy of some rows, in a form that does not show which other rows there were."""

    @abstractmethod
    def wipe(self, slots: np.ndarray) -> None:
        """Zero some rows. They may be half written, or wiped already."""

    def joined(self, values: Any, more: Any) -> Any:
        return np.concatenate([values, more])

    def row_bytes(self, values: Any) -> Iterable[bytes]:
        """What the fingerprint covers of each row. No row's bytes may be the start of another's."""
        return (float_bytes(np.where(row == row, row + 0.0, np.nan)) for row in values)

    def count_rows(self, slots: np.ndarray) -> int:
        """The caller's rows in some slots."""
        return len(slots)

    def members(self) -> np.ndarray:
        """The live slots, as uint32."""
        return self.alive[: self.used].nonzero()[0].astype(np.uint32)

    def ids(self) -> pa.Array:
        return read_ids(self.directory, self.used, self.members())

    def batch(self) -> Batch:
        """A copy of the kept records. Nothing in it shows that there were others."""
        slots = self.members()
        targets = None if self.targets is None else self.targets[slots]
        if targets is not None and targets.dtype.kind == "U":
            targets = targets.astype(f"U{np.char.str_len(targets).max(initial=1)}")
        weights = None if self.weights is None or (self.weights[slots] == 1).all() else self.weights[slots]
        return Batch(self.ids(), self.take(slots), targets, weights)

    def batch_with(self, more: Batch) -> Batch:
        if not self.size:
            return more
        kept = self.batch()
        ids, values = pa.concat_arrays([kept.ids, more.ids]), self.joined(kept.values, more.values)
        targets = None if kept.targets is None else np.concatenate([kept.targets, more.targets])
        weights = None if kept.weights is more.weights is None else np.concatenate([_weights(kept), _weights(more)])
        keys = None if kept.keys is None else np.concatenate([kept.keys, more.keys])
        return Batch(ids, values, targets, weights, keys)

    def digest(self) -> str:
        """A digest of the kept records, in any order."""
        kept = self.batch()
        parts = self.row_bytes(kept.values), (id_.encode() for id_ in kept.ids.to_pylist()), _extras(kept)
        return digest_set(map(b"".join, zip(*parts, strict=True)))

    def find(self, ids: list[str], missing_ok: bool = False) -> np.ndarray:
        """The slots of distinct ids. The result is overwritten by the next call, so only a writer may ask."""
        count, unknown = 0, []
        for id_ in ids:
            before = count
            count = look_up(self.directory, self.used, id_.encode("utf-8", "surrogatepass"), self.found, count)
            if count == before:
                unknown.append(id_)
        if unknown and not missing_ok:
            raise UnknownIdError(
                f"Found {counted(len(unknown), 'unknown id')}: {listed(unknown)}. Nothing was erased. "
                "Ids are compared as text, and one that was already erased is unknown."
            )
        return self.found[:count]

    def conformed(self, batch: Batch) -> Batch:
        """The batch with targets of the kind that is kept, so that 1.0 and 1 are one class."""
        if self.targets is None or batch.targets is None or not self.size:
            return batch
        kind, given = self.targets.dtype.kind, batch.targets
        if given.shape[1:] != self.targets.shape[1:]:
            raise InputError(f"Each target must have shape {self.targets.shape[1:]}, not {given.shape[1:]}.")
        if given.dtype.kind == kind:
            return batch
        if "U" in (kind, given.dtype.kind) or (given.astype(self.targets.dtype) != given).any():
            raise InputError(f"The model's classes are {_KINDS[kind]}, but these are {_KINDS[given.dtype.kind]}.")
        return batch._replace(targets=given.astype(self.targets.dtype))

    def has_room(self, batch: Batch) -> bool:
        return (
            self.used + len(batch.ids) <= len(self.alive)
            and self.directory.offsets[self.used] + text_size(batch.ids) <= len(self.directory.text)
            and _holds(self.targets, batch.targets)
            and _holds(self.weights, batch.weights)
            and self.fits(batch.values)
        )

    def append(self, batch: Batch) -> np.ndarray:
        """Add records for which there is room, and return their slots. `truncate` undoes any part of it."""
        first, stop = self.used, self.used + len(batch.ids)
        write_ids(self.directory, first, batch.ids)
        if self.targets is not None:
            self.targets[first:stop] = batch.targets
        if self.weights is not None:
            self.weights[first:stop] = 1 if batch.weights is None else batch.weights
        self.write(first, batch)
        self.alive[first:stop] = True
        self.used, self.size = stop, self.size + stop - first
        return np.arange(first, stop, dtype=np.uint32)

    def truncate(self, first: int, stop: int) -> None:
        """Wipe the last slots, which `find` has not seen, and use them again."""
        self.alive[first:stop], self.id_hashes[first:stop] = False, 0
        self.directory.text[self.directory.offsets[first] :] = 0
        self._wipe_contents(np.arange(first, stop, dtype=np.uint32))
        self.used = first
        self.recount()

    def retire(self, slots: np.ndarray) -> None:
        """Count rows as gone. They can be read, and `revive` can bring them back, until `erase`."""
        self.alive.put(slots, False)
        self.size -= len(slots)

    def revive(self, slots: np.ndarray) -> None:
        self.alive[slots] = True
        self.recount()

    def recount(self) -> None:
        self.size = int(self.alive.sum())

    def erase(self, slots: np.ndarray) -> None:
        """Zero all that is held of retired rows."""
        wipe_ids(self.directory, slots)
        self._wipe_contents(slots)

    def erase_all(self) -> None:
        """For records that are done with, so that freed memory does not hold people who are erased later."""
        self.erase(self.members())

    def _wipe_contents(self, slots: np.ndarray) -> None:
        self.wipe(slots)
        if self.targets is not None:
            self.targets[index_of(slots)] = self.targets.dtype.type()
        if self.weights is not None:
            self.weights[index_of(slots)] = 0


class ArrayRecords(Records):
    """Rows of floats in `values`, of shape (slots, width): float32 or float64, as they came. NaN is allowed."""

    def allocate(self, slots: int, batch: Batch) -> None:
        kind = np.float32 if np.can_cast(batch.values.dtype, np.float32) else np.float64
        self.values = np.zeros((slots, batch.values.shape[1]), kind)  # freed memory may hold other people's rows

    def fits(self, values: np.ndarray) -> bool:
        return self.values.dtype == np.float64 or fits_float32(values)

    def write(self, first: int, batch: Batch) -> None:
        np.add(batch.values, 0, out=self.values[first : first + len(batch.ids)])  # −0.0 becomes 0.0

    def take(self, slots: np.ndarray) -> np.ndarray:
        return narrowest(self.values[slots])  # float64 may have been for the sake of a row that is gone

    def wipe(self, slots: np.ndarray) -> None:
        self.values[index_of(slots)] = 0


_KINDS = {"U": "text", "b": "booleans", "i": "integers", "f": "floats"}


def _slots_like(array: np.ndarray | None, slots: int) -> np.ndarray | None:
    return None if array is None else np.zeros((slots, *array.shape[1:]), array.dtype)


def _holds(slots: np.ndarray | None, new: np.ndarray | None) -> bool:
    if slots is None or new is None:
        return new is None
    return (slots.dtype.kind, slots.shape[1:]) == (new.dtype.kind, new.shape[1:]) and slots.itemsize >= new.itemsize


def _weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch.ids)) if batch.weights is None else batch.weights


def _extras(batch: Batch) -> Iterator[bytes]:
    """Each record's target and any weight but 1, after bytes that no UTF-8 id can hold."""
    targets = repeat(None) if batch.targets is None else batch.targets.tolist()
    for target, weight in zip(targets, _weights(batch).tolist(), strict=False):
        extra = b"" if target is None else b"\xff" + canonical_json(target)
        yield extra if weight == 1 else extra + b"\xfe" + canonical_json(weight)
