"""Assigning rows to clusters, by a store's model or by its export, which holds no records."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from delible.cluster import predict
from delible.compute.executors import Executor
from delible.disk import output, read_json
from delible.errors import InputError
from delible.exact.ids import TEXT
from delible.exact.sums import LARGEST
from delible.messages import counted, log, quoted
from delible.store.population import Resources
from delible.store.shards import ShardFile
from delible.store.snapshot import Snapshot
from delible.store.source import Source
from delible.table.encoding import Encoding, Numeric, encode, label_places, width_of, with_all_fills
from delible.table.intake import Incoming, Part
from delible.table.schema import CATEGORICAL, KINDS, Schema
from delible.table.writing import write_table

FORMAT = 1
RULE = (
    "Make a row's features column by column. A number, a boolean (0 or 1) or a date (days since 1970-01-01) gives "
    "one: its value, or `fill` if blank, divided by `scale`. Any other column gives one for each of its `categories`: "
    "1 if that is the row's, else 0. The cluster is the index of the nearest of `centres` by Euclidean distance."
)


class Assigner(NamedTuple):
    schema: Schema
    encoding: Encoding
    centres: np.ndarray

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Assigner":
        return cls(snapshot.settings.schema, with_all_fills(snapshot.encoding, snapshot.summary), snapshot.centres)

    def labels(self, records: pa.RecordBatch) -> np.ndarray:
        return predict.labels(encode(records, self.encoding), self.centres, 1)

    def to_dict(self) -> dict[str, Any]:
        columns = [
            {"name": name, "kind": self.schema.kinds[name]}
            | (part._asdict() if isinstance(part, Numeric) else {"categories": list(part)})
            for name, part in self.encoding.items()
        ]
        model = {"id": self.schema.id, "columns": columns, "centres": self.centres.tolist()}
        return {"delible": "export", "format": FORMAT, "rule": RULE, **model}

    @classmethod
    def load(cls, path: Path) -> "Assigner":
        saved = read_json(path, "export", FORMAT)
        try:
            encoding: Encoding = {
                column["name"]: tuple(map(str, column["categories"]))
                if column["kind"] in CATEGORICAL
                else Numeric(float(column["scale"]), float(column["fill"]))
                for column in saved["columns"]
            }
            schema, centres = Schema.from_dict(saved), np.array(saved["centres"], np.float64)
            scaled = all(part.scale > 0 for part in encoding.values() if isinstance(part, Numeric))
            shaped = centres.shape[1:] == (width_of(encoding),) and (abs(centres) <= LARGEST).all()
            if scaled and shaped and set(schema.kinds.values()) <= set(KINDS):
                return cls(schema, encoding, centres)
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"{path} is a damaged export. Export the store again.")


def result_layout(id_name: str, *labels: str) -> pa.Schema:
    return pa.schema([("id" if id_name in labels else id_name, TEXT), *((label, pa.int32()) for label in labels)])


def assign_stored(snapshot: Snapshot, layout: pa.Schema, executor: Executor) -> Iterator[pa.RecordBatch]:
    return executor.map(partial(_assign_shard, Assigner.of(snapshot), layout), snapshot.shards, "Assigning")


def _assign_shard(assigner: Assigner, layout: pa.Schema, shard: ShardFile) -> pa.RecordBatch:
    records = shard.records()
    return pa.record_batch([records[0], assigner.labels(records)], schema=layout)


def moved_rows(old: Snapshot, new: Snapshot, layout: pa.Schema, executor: Executor) -> Iterator[pa.RecordBatch]:
    return executor.map(partial(_moved_in, Assigner.of(old), Assigner.of(new), layout), new.shards, "Comparing")


def _moved_in(old: Assigner, new: Assigner, layout: pa.Schema, shard: ShardFile) -> pa.RecordBatch:
    records = shard.records()
    before, after = old.labels(records), new.labels(records)
    return pa.record_batch([records[0], before, after], schema=layout).filter(before != after)


def deliver(batches: Iterable[pa.RecordBatch], layout: pa.Schema, path: str | os.PathLike[str] | None) -> Any:
    """A table; or, if they are written to a file, the number of rows."""
    if path is None:
        return pa.Table.from_batches(list(batches), layout)
    with output(path) as stream:
        return write_table(stream, str(path), layout, batches)


def assign_source(
    assigner: Assigner, source: Source, resources: Resources
) -> tuple[Iterator[pa.RecordBatch], pa.Schema]:
    schema, intake = assigner.schema, source.intake(assigner.schema, resources)
    id_column, id_name = source.id_column(schema), source.id or schema.id_name
    if source.id is None and schema.id and intake.headers and not any(one.find(schema.id) for one in intake.headers):
        log.warning(f"The data has no column {quoted(schema.id)}, so the output has row numbers. See --id.")
        id_column, id_name = None, "row"
    incoming, layout = intake.conform(id_column, schema, source.skip_blank_ids), result_layout(id_name, "cluster")
    return _assign_incoming(assigner, incoming, layout, resources.executor), layout


def _assign_incoming(
    assigner: Assigner, incoming: Incoming, layout: pa.Schema, executor: Executor
) -> Iterator[pa.RecordBatch]:
    unknown: Counter[str] = Counter()
    for batches, counts in executor.map(partial(_assign_part, assigner, layout), incoming.parts, "Assigning"):
        unknown += counts
        yield from batches
    for name, count in unknown.items():
        log.warning(
            f"Column {quoted(name)}: a category that the model lacks counts as a blank in {counted(count, 'row')}."
        )


def _assign_part(assigner: Assigner, layout: pa.Schema, part: Part) -> tuple[list[pa.RecordBatch], Counter[str]]:
    batches, unknown = [], Counter[str]()
    for records in part.records():
        batches.append(pa.record_batch([records[0], assigner.labels(records)], schema=layout))
        for name, labels in assigner.encoding.items():
            if not isinstance(labels, Numeric):
                unknown[name] += (
                    int((label_places(records[name], labels) == len(labels)).sum()) - records[name].null_count
                )
    return batches, unknown
