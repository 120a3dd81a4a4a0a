"""Making shards: deal incoming records out by the hash of their ids, then build each shard that changes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.disk import replacing
from delible.exact.ids import TEXT
from delible.exact.pseudonyms import named_among
from delible.store.population import keys_of
from delible.store.shards import ShardFile, canonical, shard_of, write_shard
from delible.table.intake import Part
from delible.table.schema import Schema
from delible.table.summary import Summary, summarise

SPILL_BYTES = 2**24

#: A shard's share of some incoming records: in memory, or a batch of an Arrow file.
Share: TypeAlias = pa.RecordBatch | tuple[Path, int]


class Dealing(NamedTuple):
    shards: int
    spill: Path | None  # the folder for shares, if they do not stay in memory
    key: bytes = b""
    erased: frozenset[str] = frozenset()  # pseudonyms to look out for


class Dealt(NamedTuple):
    shares: list[tuple[int, Share]]  # each after its shard's number
    rows: int
    erased: dict[str, bool]  # ids that were erased before: True if as they are, False if with or without ".0"


def deal(dealing: Dealing, part: Part) -> Dealt:
    shares: list[tuple[int, Share]] = []
    rows, erased = 0, dict[str, bool]()
    for number, records in enumerate(_gathered(part.records())):
        places = shard_of(records[0], dealing.shards)
        counts = np.bincount(places, minlength=dealing.shards)
        records, ends = records.take(np.argsort(places, kind="stable")), counts.cumsum()
        own = {int(shard): records[ends[shard] - counts[shard] : ends[shard]] for shard in counts.nonzero()[0]}
        if dealing.spill:
            path = dealing.spill / f"{part.number}-{number}.arrow"
            with replacing(path, durable=False) as stream, pa.ipc.new_file(stream, records.schema) as writer:
                for share in own.values():
                    writer.write_batch(share)
            shares += [(shard, (path, place)) for place, shard in enumerate(own)]
        else:
            shares += own.items()
        if dealing.erased:
            erased |= _erased_among(records[0].unique().to_pylist(), dealing)
        rows += len(records)
    return Dealt(shares, rows, erased)


def _erased_among(ids: list[str], dealing: Dealing) -> dict[str, bool]:
    """A trip through a float column adds ".0" to an id, or takes it off, which must not slip by unnoticed."""
    others = {id_[:-2] if id_.endswith(".0") else f"{id_}.0": id_ for id_ in ids if id_.removesuffix(".0").isdecimal()}
    alike = {others[form]: False for form in named_among(list(others), dealing.key, dealing.erased)}
    return alike | dict.fromkeys(named_among(ids, dealing.key, dealing.erased), True)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Larger batches, since each is cut into as many shares as there are shards."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(one.nbytes for one in waiting) >= SPILL_BYTES:
            yield _joined(waiting)
            waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _fetched(share: Share) -> pa.RecordBatch:
    if isinstance(share, pa.RecordBatch):
        return share
    with pa.OSFile(str(share[0])) as file:
        return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(share[1])


class Building(NamedTuple):
    schema: Schema
    shards: int
    folder: Path
    hold: bool  # keep the new shards in memory
    trace: bool  # return the rows that come or go


class Order(NamedTuple):
    """What goes into one shard."""

    number: int
    old: list[ShardFile]  # they hold its rows, and when the shards have been split, others' too
    split: bool
    shares: list[Share]
    erase: list[str]


class Built(NamedTuple):
    file: ShardFile
    summary: Summary
    newcomers: int  # the distinct ids of the incoming records
    changed: tuple[pa.RecordBatch, np.ndarray] | None  # the rows that came or went, and their keys


def build(building: Building, order: Order) -> Built:
    empty = pa.record_batch([pa.nulls(0, field.type) for field in building.schema.arrow], schema=building.schema.arrow)
    records, changed = _joined([shard.records() for shard in order.old] or [empty]), None
    if order.split:
        records = records.filter(shard_of(records[0], building.shards) == order.number)
    incoming = _joined([_fetched(share) for share in order.shares] or [empty])
    if order.erase:
        leaving = pc.is_in(records[0], pa.array(order.erase, TEXT))
        gone, records = records.filter(leaving), records.filter(pc.invert(leaving))
        changed = (gone, keys_of(gone)) if building.trace else None
    elif building.trace:  # occurrences are counted on from the rows that these people already have
        theirs = records.filter(pc.is_in(records[0], incoming[0]))
        changed = (incoming, keys_of(_joined([theirs, incoming]))[len(theirs) :])
    if len(incoming) or len(order.old) > 1:
        records = canonical(_joined([records, incoming] if len(records) else [incoming]))
    summary = summarise(records, building.schema)
    newcomers = len(incoming[0].unique()) if order.old else summary.subjects
    return Built(write_shard(records, building.folder, building.hold), summary, newcomers, changed)
