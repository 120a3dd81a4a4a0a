"""`update`: give each person in the data exactly those rows, and write nothing for the unchanged."""

from collections import Counter
from collections.abc import Iterable
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.exact.partitions import part_count
from delible.messages import setting
from delible.store.describe.shifts import Limits
from delible.store.files.shards import canonical
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.records.edit import Edit, ShardTask, edit_table, rows_of, rows_without
from delible.store.records.split import IDS, NOTHING, ShardSplit, Share, spilled, split_incoming
from delible.store.records.table import Resources, Table
from delible.store.verbs.add import remark_on_change, remark_on_skipped, to_skip
from delible.table.intake import Incoming

_COUNTS = ("updated", "added", "unchanged", "dropped")


def update(
    transaction: StoreTransaction,
    old: Snapshot,
    incoming: Incoming,
    guard: Guard,
    complete: bool,
    limits: Limits,
    dry_run: bool,
) -> dict[str, Any]:
    if complete and not incoming.rows:
        raise InputError(
            f"The data has no rows, as after a failed export, and {setting('complete', True)} would drop everyone."
        )
    resources, new = transaction.resources, old
    with transaction.staging() as staging:
        shards, spill = max(len(old.table.shards), part_count(incoming.rows)), None if incoming.resident else staging
        split, met = split_incoming(incoming, shards, staging, resources, guard)
        skipped = to_skip(old.table, met, resources)
        edit, counts = _differences(old.table, split, skipped, complete, spill, resources)
        del split
        counts["skipped_erased"] = len(skipped)
        if counts["updated"] or counts["added"] or counts["dropped"]:
            old.model.check_room(old.table.summary.rows + edit.rows, resources)
            table, change, _ = edit_table(old, edit, staging, resources)
            limits.check(old.table.summary, table.summary, counts["dropped"])
            if not dry_run:
                new = transaction.advance(old, table, change)
                transaction.commit(transaction.log.draft("update", counts | new.counts()), new, staging)
    remark_on_skipped(skipped)
    remark_on_change(old, new)
    return new.status() | counts | {"dry_run": dry_run}


class _Difference(NamedTuple):
    leaving: list[Share]
    incoming: list[Share]
    counts: Counter[str]


def _differences(
    table: Table, split: ShardSplit, skipped: Iterable[str], complete: bool, spill: Path | None, resources: Resources
) -> tuple[Edit, dict[str, int]]:
    shards = split.shards
    splits = ShardSplit.of_files(table.shards), NOTHING, split, ShardSplit.of_ids(list(skipped), shards)
    numbers = [number for number in range(shards) if complete or number in split.shares]
    tasks = [ShardTask(*(one.gathering(number, shards) for one in splits)) for number in numbers]
    compare = partial(_compare, table.schema.arrow, complete, spill)
    found = dict(zip(numbers, resources.executor.map(compare, tasks, "Comparing"), strict=True))
    total = {name: sum(one.counts[name] for one in found.values()) for name in (*_COUNTS, "rows")}
    leaving = ShardSplit(shards, {number: one.leaving for number, one in found.items()})
    incoming = ShardSplit(shards, {number: one.incoming for number, one in found.items()})
    return Edit(total.pop("rows"), leaving, incoming), total


def _compare(layout: pa.Schema, complete: bool, spill: Path | None, task: ShardTask) -> _Difference:
    given = canonical(task.records_in(layout))
    stored = task.stored.records(layout)
    stored = canonical(stored) if complete else canonical(rows_of(stored, given[0]))
    same = _unchanged(stored, given)
    old, new = rows_without(stored, same), rows_without(given, same)
    leaving, coming = old[0].unique(), new[0].unique()
    updated = pc.sum(pc.is_in(coming, leaving), min_count=0).as_py()
    counts = Counter(updated=updated, added=len(coming) - updated, dropped=len(leaving) - updated)
    counts.update(unchanged=len(same), rows=len(new) - len(old))
    shares = (
        spilled([batch] if len(batch) else [], spill, f"{name}-{task.stored.number}")
        for name, batch in (("leaving", pa.record_batch([leaving], schema=IDS)), ("incoming", new))
    )
    return _Difference(next(shares), next(shares), counts)


def _unchanged(stored: pa.RecordBatch, given: pa.RecordBatch) -> pa.Array:
    """The ids with the same rows in both. Both are in canonical order, so people with as many rows line up."""
    ours, theirs = stored[0].value_counts(), given[0].value_counts()
    counts = theirs.field("counts").take(pc.index_in(ours.field("values"), theirs.field("values")))
    ids = ours.field("values").filter(pc.equal(ours.field("counts"), counts))
    old, new = rows_of(stored, ids), rows_of(given, ids)
    equal = (
        pc.coalesce(pc.equal(one, other), pc.and_(one.is_null(), other.is_null()))
        for one, other in zip(old.columns, new.columns, strict=True)
    )
    return ids.filter(pc.invert(pc.is_in(ids, old[0].filter(pc.invert(reduce(pc.and_, equal))))))
