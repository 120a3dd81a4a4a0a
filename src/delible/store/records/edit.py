"""The next table, after any change. Its new shards are staged; nothing takes effect here."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.exact.partitions import part_count
from delible.readers import limits
from delible.store.files.shards import ShardFile, canonical, write_shard
from delible.store.files.snapshot import Snapshot
from delible.store.models.protocol import Change
from delible.store.records.settings import StoreSettings
from delible.store.records.split import IDS, NOTHING, Gathering, Met, ShardSplit, joined
from delible.store.records.table import Resources, Table, bytes_of
from delible.table.schema import Schema
from delible.table.summary import Summary, summarise

_TRACED_ROWS = 50_000  # the rows of a larger change are not worth showing to a model


class Edit(NamedTuple):
    rows: int  # gained, or negative if lost
    leaving: ShardSplit = NOTHING  # the ids whose stored rows go
    incoming: ShardSplit = NOTHING
    skipped: ShardSplit = NOTHING  # the ids whose incoming rows are left out

    @classmethod
    def adding(cls, rows: int, incoming: ShardSplit, met: Met, skipped: Collection[str]) -> "Edit":
        lost = sum(met.rows[id_] for id_ in skipped)
        return cls(
            rows - lost, NOTHING, incoming, ShardSplit.of_ids(list(skipped), incoming.shards) if lost else NOTHING
        )

    @classmethod
    def erasing(cls, rows: dict[str, int], shards: int) -> "Edit":
        return cls(-sum(rows.values()), ShardSplit.of_ids(list(rows), shards))


class ShardTask(NamedTuple):
    stored: Gathering
    leaving: Gathering
    incoming: Gathering
    skipped: Gathering

    def records_in(self, layout: pa.Schema) -> pa.RecordBatch:
        return rows_without(self.incoming.records(layout), self.skipped.records(IDS)[0])


class ShardResult(NamedTuple):
    file: ShardFile
    summary: Summary
    people: int  # the distinct ids of the incoming records
    traced: tuple[pa.RecordBatch, pa.RecordBatch] | None  # the changed people's old rows, and their new ones


class Edited(NamedTuple):
    table: Table
    change: Change
    people: int  # the distinct ids of the incoming records


def build_table(
    settings: StoreSettings, stored: Sequence[ShardFile], edit: Edit, staging: Path, resources: Resources
) -> Table:
    """From nothing but records: all shards and summaries are made anew."""
    rows = edit.rows + sum(shard.rows for shard in stored)
    count = _shards_for(rows)
    built = _build(settings.schema, _tasks(stored, edit, range(count), count), rows, 0, staging, resources)
    return Table(settings.schema, settings.scale, tuple(one.file for one in built), tuple(one.summary for one in built))


def edit_table(old: Snapshot, edit: Edit, staging: Path, resources: Resources) -> Edited:
    """Only the shards that change are written."""
    before, rows = old.table, old.table.summary.rows + edit.rows
    count, parts = _shards_for(rows), dict(enumerate(zip(before.shards, before.summaries, strict=True)))
    numbers = sorted(
        edit.leaving.reached(count) | edit.incoming.reached(count) if count == len(parts) else range(count)
    )
    tasks, traced = _tasks(before.shards, edit, numbers, count), _TRACED_ROWS // len(numbers) + 32
    built = _build(before.schema, tasks, rows * len(numbers) // count, traced, staging, resources)
    parts |= {number: (one.file, one.summary) for number, one in zip(numbers, built, strict=True)}
    shards, summaries = zip(*(parts[number] for number in range(count)), strict=True)
    pairs = [one.traced for one in built if one.traced]
    removed, added = map(joined, zip(*pairs, strict=True)) if len(pairs) == len(built) else (None, None)
    change = Change(before, old.state, numbers, removed, added)
    return Edited(Table(before.schema, before.scale, shards, summaries), change, sum(one.people for one in built))


def _shards_for(rows: int) -> int:
    if rows > limits.ROWS:
        raise InputError(f"The store would have {rows:,} rows, and the limit is {limits.ROWS:,}.")
    return part_count(rows)


def _tasks(stored: Sequence[ShardFile], edit: Edit, numbers: Sequence[int], count: int) -> list[ShardTask]:
    splits = ShardSplit.of_files(stored) if stored else NOTHING, edit.leaving, edit.incoming, edit.skipped
    return [ShardTask(*(split.gathering(number, count) for split in splits)) for number in numbers]


def _build(
    schema: Schema, tasks: list[ShardTask], rows: int, traced: int, staging: Path, resources: Resources
) -> list[ShardResult]:
    build = partial(_build_shard, schema, staging, resources.can_hold(bytes_of(schema, rows)), traced)
    return list(resources.executor.map(build, tasks, "Writing"))


def _build_shard(schema: Schema, folder: Path, hold: bool, most_traced: int, task: ShardTask) -> ShardResult:
    stored, incoming = task.stored.records(schema.arrow), task.records_in(schema.arrow)
    leaving = task.leaving.records(IDS)[0]
    records = rows_without(stored, leaving)
    if len(incoming) or len(task.stored.shares) > 1:
        records = canonical(joined([records, incoming]))
    summary, traced = summarise(records, schema), None
    if most_traced and max(len(incoming), len(leaving)) <= most_traced:
        people = pa.concat_arrays([leaving, incoming[0]])
        removed = rows_of(stored, people)
        added = rows_of(records, people) if len(incoming) else incoming
        traced = (removed, added) if len(removed) <= most_traced else None
    people_in = len(incoming[0].unique()) if len(stored) else summary.subjects
    return ShardResult(write_shard(records, folder, hold), summary, people_in, traced)


def rows_of(records: pa.RecordBatch, ids: pa.Array) -> pa.RecordBatch:
    return records.filter(pc.is_in(records[0], ids))


def rows_without(records: pa.RecordBatch, ids: pa.Array) -> pa.RecordBatch:
    return records.filter(pc.invert(pc.is_in(records[0], ids))) if len(ids) else records
