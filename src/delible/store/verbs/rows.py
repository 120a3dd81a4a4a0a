"""`rows`: the records that a store holds."""

from functools import partial

import pyarrow as pa

from delible.errors import UnknownIdError
from delible.evidence.absence import describe_lookalikes
from delible.exact.ids import TEXT
from delible.messages import listed
from delible.store.files.shards import ShardFile, shard_of
from delible.store.records.edit import rows_of
from delible.store.records.lookalikes import find_lookalikes
from delible.store.records.search import locate
from delible.store.records.table import Resources, Table
from delible.store.verbs.output import OutputRows


def stored_rows(table: Table, ids: list[str] | None, resources: Resources) -> OutputRows:
    """Of these people, or of everyone, with the columns in the source's order."""
    schema, shards, wanted = table.schema, list(table.shards), None
    if ids is not None:
        found, table = locate(table, ids, resources)
        if unknown := [id_ for id_ in ids if id_ not in found]:
            hint = describe_lookalikes(find_lookalikes(table, unknown, resources)[0])
            raise UnknownIdError(f"The store has no rows of {listed(unknown)}.{hint}")
        wanted = pa.array(ids, TEXT)
        shards = [table.shards[number] for number in sorted(set(shard_of(wanted, len(shards)).tolist()))]
    names = [schema.id_name, *schema.kinds]
    layout = pa.schema([schema.arrow.field(name) for name in names])
    return OutputRows(layout, resources.executor.map(partial(_rows_in, names, wanted), shards, "Reading"), records=True)


def _rows_in(names: list[str], ids: pa.Array | None, shard: ShardFile) -> pa.RecordBatch:
    records = shard.records()
    return (records if ids is None else rows_of(records, ids)).select(names)
