"""Records split by shard, in memory or on disk, and gathering one shard's again.

Shards are prefixes of one hash. So under another number of them, a shard is a part of one, or a run of whole ones.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.disk import replacing
from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.exact.ids import TEXT
from delible.messages import counted, notify
from delible.readers.arrays import count_texts
from delible.store.files.shards import ShardFile, shard_of
from delible.store.records.table import Resources
from delible.table.intake import Incoming, Part

SPILL_BYTES = 2**24
IDS = pa.schema([("id", TEXT)])

#: Some of a shard's records: in memory, a batch of an Arrow file, or a stored shard.
Share: TypeAlias = pa.RecordBatch | tuple[Path, int] | ShardFile


class Gathering(NamedTuple):
    """Where one shard's records are."""

    shares: list[Share]
    number: int
    among: int  # the number of shards, if the shares hold other shards' records too; otherwise 0

    def records(self, layout: pa.Schema) -> pa.RecordBatch:
        if not self.shares:
            return pa.record_batch([pa.nulls(0, field.type) for field in layout], schema=layout)
        records = joined([_fetched(share) for share in self.shares])
        return records.filter(shard_of(records[0], self.among) == self.number) if self.among else records


class ShardSplit(NamedTuple):
    shards: int
    shares: Mapping[int, list[Share]]

    @classmethod
    def of_files(cls, files: Sequence[ShardFile]) -> "ShardSplit":
        return cls(len(files), {number: [file] for number, file in enumerate(files)})

    @classmethod
    def of_ids(cls, ids: list[str], shards: int) -> "ShardSplit":
        split = _by_shard(pa.record_batch([pa.array(ids, TEXT)], schema=IDS), shards)
        return cls(shards, {number: [own] for number, own in split.items()})

    def reached(self, shards: int) -> set[int]:
        """Which of so many shards may get some of these records."""
        return {one for number, own in self.shares.items() if own for one in _overlapping(number, self.shards, shards)}

    def gathering(self, number: int, shards: int) -> Gathering:
        shares = [share for one in _overlapping(number, shards, self.shards) for share in self.shares.get(one, ())]
        return Gathering(shares, number, shards if self.shards < shards else 0)


NOTHING = ShardSplit(1, {})


def _overlapping(number: int, count: int, others: int) -> range:
    """The shards, of `others`, that have people of this one of `count`."""
    first = number * others // count
    return range(first, max(first + 1, (number + 1) * others // count))


class Met(NamedTuple):
    """The barred people among incoming records."""

    exactly: dict[str, bool]  # False for an id that is only another form of a barred one
    rows: Counter[str]

    def take(self, other: "Met") -> None:
        self.exactly.update(other.exactly)
        self.rows.update(other.rows)


def split_incoming(
    incoming: Incoming, shards: int, staging: Path, resources: Resources, guard: Guard
) -> tuple[ShardSplit, Met]:
    """Read the incoming records, once. Also returns the barred people among them."""
    shares, rows, erased = defaultdict(list), 0, Met({}, Counter())
    task = partial(_split_part, shards, None if incoming.resident else staging, guard)
    for placed, count, found in resources.executor.map(task, incoming.parts, "Reading"):
        for number, share in placed:
            shares[number].append(share)
        rows += count
        erased.take(found)
    incoming.parts.clear()  # each form of the records is freed before the next is made
    if rows != incoming.rows:
        raise InputError("The data changed while it was being read. Try again when it is complete.")
    return ShardSplit(shards, shares), erased


def _split_part(shards: int, spill: Path | None, guard: Guard, part: Part) -> tuple[list[tuple[int, Share]], int, Met]:
    placed: list[tuple[int, Share]] = []
    rows, erased = 0, Met({}, Counter())
    for number, records in enumerate(_enlarged(part.records())):
        own = _by_shard(records, shards)
        placed += zip(own, spilled(list(own.values()), spill, f"{part.number}-{number}"), strict=True)
        if found := guard.among(records[0]):
            erased.take(
                Met(found, Counter(count_texts(records[0].filter(pc.is_in(records[0], pa.array(found, TEXT))))))
            )
        rows += len(records)
    return placed, rows, erased


def _by_shard(records: pa.RecordBatch, shards: int) -> dict[int, pa.RecordBatch]:
    places = shard_of(records[0], shards)
    counts = np.bincount(places, minlength=shards)
    records, ends = records.take(np.argsort(places, kind="stable")), counts.cumsum()
    return {int(shard): records[ends[shard] - counts[shard] : ends[shard]] for shard in counts.nonzero()[0]}


def spilled(batches: list[pa.RecordBatch], folder: Path | None, name: str) -> list[Share]:
    """Without a folder, they stay in memory."""
    if folder is None or not batches:
        return list(batches)
    path = folder / f"{name}.arrow"
    with replacing(path, durable=False) as stream, pa.ipc.new_file(stream, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return [(path, place) for place in range(len(batches))]


def _enlarged(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Larger batches, since each is cut into as many shares as there are shards."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(one.nbytes for one in waiting) >= SPILL_BYTES:
            yield joined(waiting)
            waiting = []
    if waiting:
        yield joined(waiting)


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    filled = [batch for batch in batches if len(batch)] or batches[:1]
    return filled[0] if len(filled) == 1 else pa.concat_batches(filled)


def _fetched(share: Share) -> pa.RecordBatch:
    if isinstance(share, pa.RecordBatch):
        return share
    if isinstance(share, ShardFile):
        return share.records()
    with pa.OSFile(str(share[0])) as file:
        return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(share[1])


def remark_on_erased(erased: Mapping[str, bool], what: str, advice: str) -> None:
    """It names nobody, since notices end up in job logs."""
    if exactly := sum(erased.values()):
        notify(f"{what} {counted(exactly, 'person', 'people')} who had been erased. {advice}")
    if alike := len(erased) - exactly:
        notify(f"{what} {counted(alike, 'id')} that may be an erased person's in another form.")
