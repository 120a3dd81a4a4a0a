"""The verbs that show what a store holds."""

from functools import partial
from typing import Any

import pyarrow as pa

from delible.errors import UnknownIdError
from delible.evidence.entries import Entry, shown
from delible.evidence.history import History
from delible.exact.ids import TEXT
from delible.messages import counted, listed, notify
from delible.store.files.shards import ShardFile, shard_of
from delible.store.files.snapshot import Snapshot, new_model
from delible.store.records import lookalikes
from delible.store.records.edit import rows_of
from delible.store.records.search import locate
from delible.store.records.table import Resources, Table
from delible.store.verbs.predict import Rows


def describe(snapshot: Snapshot, resources: Resources) -> dict[str, Any]:
    model = new_model(snapshot.settings)
    return snapshot.status() | model.describe(snapshot.table, snapshot.state.result, resources)


def entries_of(history: History) -> list[Entry]:
    if unreadable := history.length - len(history.entries):
        notify(f"{counted(unreadable, 'entry', 'entries')} of {history.folder} cannot be read.")
    return [shown(entry) for entry in history.entries.values()]


def stored_rows(table: Table, ids: list[str] | None, resources: Resources) -> Rows:
    """Of these people, or of everyone, with the columns in the source's order."""
    schema, shards, wanted = table.schema, list(table.shards), None
    if ids is not None:
        found, table = locate(table, ids, resources)
        if unknown := [id_ for id_ in ids if id_ not in found]:
            hint = lookalikes.describe(lookalikes.find_lookalikes(table, unknown, resources)[0])
            raise UnknownIdError(f"The store has no rows of {listed(unknown)}.{hint}")
        wanted = pa.array(ids, TEXT)
        shards = [table.shards[number] for number in sorted(set(shard_of(wanted, len(shards)).tolist()))]
    names = [schema.id_name, *schema.kinds]
    layout = pa.schema([schema.arrow.field(name) for name in names])
    return Rows(layout, resources.executor.map(partial(_rows_in, names, wanted), shards, "Reading"), records=True)


def _rows_in(names: list[str], ids: pa.Array | None, shard: ShardFile) -> pa.RecordBatch:
    records = shard.records()
    return (records if ids is None else rows_of(records, ids)).select(names)
