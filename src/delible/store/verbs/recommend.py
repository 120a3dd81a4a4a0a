"""`recommend`: a recommender's items for people, from the rows that the store holds of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from delible.errors import DamagedStoreError
from delible.evidence.absence import describe_lookalikes
from delible.evidence.guard import Guard
from delible.exact.ids import TEXT
from delible.messages import counted, notify
from delible.store.files.layout import StoreFolder
from delible.store.files.opened import Served
from delible.store.files.shards import UNKNOWN, ShardFile
from delible.store.files.snapshot import Snapshot
from delible.store.models.protocol import Predictor, Recommend
from delible.store.records.edit import rows_of, rows_without
from delible.store.records.lookalikes import find_lookalikes
from delible.store.records.split import ShardSplit
from delible.store.records.table import Resources
from delible.store.verbs.output import OutputRows
from delible.store.verbs.predict import layout_of


def guarded(predictor: Predictor, n: int, allow: Any, exclude: Any, guard: Guard) -> Recommend:
    """A barred person gets the popular items, even from a store that still has their rows."""
    return partial(_without_barred, predictor.recommender(n, allow, exclude), guard)


def _without_barred(answer: Recommend, guard: Guard, ids: pa.Array, records: pa.RecordBatch) -> list[Any]:
    return answer(ids, rows_without(records, pa.array(guard.among(records[0].unique()), TEXT)))


def recommend(
    snapshot: Snapshot, ids: list[str] | None, n: int, allow: Any, exclude: Any, guard: Guard, resources: Resources
) -> OutputRows:
    """For these people in their order, or for everyone in the store's."""
    predictor, table = snapshot.predictor(), snapshot.table
    answer, layout = guarded(predictor, n, allow, exclude, guard), layout_of(table.schema.id_name, predictor.outputs)
    if ids is None:
        return OutputRows(layout, table.map(partial(_for_shard, answer, layout), resources, "Recommending"))
    records = _rows_of(table.shards, ids, resources)
    stored = set(records[0].unique().to_pylist())
    if unknown := [id_ for id_ in ids if id_ not in stored]:
        hint = describe_lookalikes(find_lookalikes(table, unknown, resources)[0])
        notify(f"Popular items go to {counted(len(unknown), 'id')} that the store has no rows of.{hint}")
    return OutputRows(layout, [pa.record_batch(answer(pa.array(ids, TEXT), records), schema=layout)])


def recommend_now(
    served: Served, folder: StoreFolder, answer: Recommend, ids: list[str] | None, resources: Resources
) -> list[dict[str, Any]]:
    """Without the lock. No ids give the popular items alone."""
    schema, people, names = served.snapshot.settings.schema, pa.array(ids or [""], TEXT), served.manifest.records
    while True:
        shards = [ShardFile(folder.root / "records" / name, schema.arrow, UNKNOWN) for name in names]
        try:
            records = _rows_of(shards, ids or [], resources)
            break
        except DamagedStoreError:  # a change that is under way may have replaced the shard
            if (newer := folder.manifest().records) == names:
                raise
            names = newer
    rows = pa.record_batch(answer(people, records), schema=layout_of(schema.id_name, served.predictor.outputs))
    return (rows if ids else rows.remove_column(0)).to_pylist()


def _for_shard(answer: Recommend, layout: pa.Schema, shard: ShardFile) -> pa.RecordBatch:
    records = shard.records()
    return pa.record_batch(answer(records[0].unique(), records), schema=layout)


def _rows_of(shards: Sequence[ShardFile], ids: list[str], resources: Resources) -> pa.RecordBatch:
    theirs = [shards[number] for number in ShardSplit.of_ids(ids, len(shards)).shares]
    found = resources.executor.map(partial(_rows_in, pa.array(ids, TEXT)), theirs, "Reading")
    return pa.concat_batches([pa.RecordBatch.from_pylist([], shards[0].layout), *found])


def _rows_in(ids: pa.Array, shard: ShardFile) -> pa.RecordBatch:
    return rows_of(shard.records(), ids)
