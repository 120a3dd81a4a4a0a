"""`filter`: a table without the barred, for a pipeline that trains a model elsewhere."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from delible.compute.executors import ahead
from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.evidence.register import column_name
from delible.exact.ids import TEXT
from delible.folder.tables import read_people
from delible.messages import notify
from delible.readers.chunk import Chunk
from delible.store.records.source import Source
from delible.store.verbs.add import remark_on_skipped
from delible.store.verbs.output import OutputRows


def filtered(guard: Guard, linked: dict[str, Guard], source: Source, counts: Counter[str]) -> OutputRows:
    """Every column is kept as it was read. A row also goes if one of its `linked` columns has a barred value."""
    batches = _batches(guard, linked, source, counts)
    if (first := next(batches, None)) is None:
        raise InputError("The data has no rows.")
    return OutputRows(first.schema, chain([first], batches), records=True)


def _batches(guard: Guard, linked: dict[str, Guard], source: Source, counts: Counter[str]) -> Iterator[pa.RecordBatch]:
    layout, skipped = None, dict[str, bool]()
    chunks = ahead(read_people(source, notes := dict[str, None]()))
    for name, rows, kept, barred in ahead(_without_barred(guard, linked, *one) for one in chunks):
        layout, skipped = layout or kept.schema, skipped | barred
        counts["rows_skipped"] += rows - len(kept)
        if set(kept.schema.names) != set(layout.names):
            raise InputError(f"{name} has other columns than the first rows. Filter each file by itself.")
        try:
            kept = kept if kept.schema == layout else kept.select(layout.names).cast(layout)
        except pa.ArrowException:
            raise InputError(
                f"{name} has columns of other types than the first rows. Filter each file by itself."
            ) from None
        yield kept
    for note in notes:
        notify(note)
    counts["skipped_erased"] = len(skipped)
    remark_on_skipped(skipped)


def _without_barred(
    guard: Guard, linked: dict[str, Guard], chunk: Chunk, ids: pa.Array
) -> tuple[str, int, pa.RecordBatch, dict[str, bool]]:
    barred = guard.among(ids)
    for name in (name for name in chunk.header.names if column_name(name) in linked):
        values = chunk.cells(name).categories
        if found := linked[column_name(name)].among(values):
            barred |= dict.fromkeys(ids.filter(pc.is_in(values, pa.array(list(found), TEXT))).to_pylist(), True)
    batch = pa.record_batch({name: cells.values for name, cells in chunk.columns.items()})
    kept = batch.filter(pc.invert(pc.is_in(ids, pa.array(list(barred), TEXT)))) if barred else batch
    return chunk.header.source, len(batch), kept, barred
