"""Predictions for rows, by a store's model or by its export."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.exact.ids import TEXT
from delible.messages import counted, notify, quoted, setting
from delible.store.files.shards import ShardFile, canonical
from delible.store.files.snapshot import Snapshot
from delible.store.models.protocol import Predictor
from delible.store.records.edit import rows_without
from delible.store.records.source import Source
from delible.store.records.split import joined, remark_on_erased
from delible.store.records.table import Resources
from delible.store.verbs.output import OutputRows
from delible.table.encoding import label_places
from delible.table.intake import Part


def layout_of(id_name: str, fields: Sequence[pa.Field]) -> pa.Schema:
    return pa.schema([(_names(id_name, fields)[0], TEXT), *fields])


def _names(id_name: str, fields: Sequence[pa.Field]) -> list[str]:
    names = [field.name for field in fields]
    return ["id" if id_name in names else id_name, *names]


def predict_stored(snapshot: Snapshot, resources: Resources) -> OutputRows:
    predictor = snapshot.predictor()
    layout = layout_of(snapshot.settings.schema.id_name, predictor.outputs)
    return OutputRows(layout, snapshot.table.map(partial(_predict_shard, predictor, layout), resources, "Predicting"))


def _predict_shard(predictor: Predictor, layout: pa.Schema, shard: ShardFile) -> pa.RecordBatch:
    return _predicted(predictor, layout, shard.records())


def _predicted(predictor: Predictor, layout: pa.Schema, records: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch(predictor.predict(records), schema=layout)


def moved_rows(old: Snapshot, new: Snapshot, resources: Resources) -> OutputRows:
    """The kept rows whose cluster or prediction changes."""
    before, after = old.predictor(), new.predictor()
    if not after.ROW_BY_ROW:
        raise InputError(f"This model has no single prediction for a row, so leave out {setting('moved')}.")
    fields = [after.outputs[0].with_name(name) for name in ("before", "after")]
    layout = layout_of(old.settings.schema.id_name, fields)
    return OutputRows(layout, new.table.map(partial(_moved_in, before, after, layout), resources, "Comparing"))


def _moved_in(old: Predictor, new: Predictor, layout: pa.Schema, shard: ShardFile) -> pa.RecordBatch:
    records = shard.records()
    both = pa.record_batch([*old.predict(records)[:2], new.predict(records)[1]], schema=layout)
    return both.filter(pc.not_equal(both[1], both[2]).fill_null(True))


def _read(predictor: Predictor, source: Source, skip: bool, resources: Resources) -> tuple[list[Part], str | None, str]:
    """The data's parts, its id column if it has one, and the output's name for that."""
    schema, intake = predictor.schema, source.intake(predictor.schema, resources)
    id_column, id_name = source.id_column(schema), source.id or schema.id_name
    if source.id is None and schema.id and not intake.has_column(schema.id):
        notify(f"The data has no column {quoted(schema.id)}, so the output has row numbers. See {setting('id')}.")
        id_column, id_name = None, "row"
    if skip and id_column is None:
        raise InputError(
            f"Without ids, erased people cannot be told from others. Name their column with {setting('id')}."
        )
    return intake.conform(id_column, schema, source.skip_blank_ids).parts, id_column, id_name


def predict_rows(
    predictor: Predictor, source: Source, guard: Guard, resources: Resources
) -> list[dict[str, Any] | None]:
    """As dicts in the data's order, with None for a barred person. Without that order, the barred are left out."""
    if not predictor.ROW_BY_ROW:
        return predict_source(predictor, source, guard, True, resources).deliver(None).to_pylist()
    parts, id_column, id_name = _read(predictor, source, False, resources)
    names, answers, unknown = _names(id_name, predictor.outputs), list[dict[str, Any] | None](), Counter[str]()
    for records in (records for part in parts for records in part.records()):
        columns = predictor.predict(records)
        barred = guard.among(columns[0]) if id_column else {}
        rows = zip(*(one if isinstance(one, list) else one.tolist() for one in columns), strict=True)
        answers += [None if row[0] in barred else dict(zip(names, row, strict=True)) for row in rows]
        _count_unknown(predictor, records, unknown)
    _remark_on_unknown(unknown)
    return answers


def predict_source(predictor: Predictor, source: Source, guard: Guard, skip: bool, resources: Resources) -> OutputRows:
    parts, id_column, id_name = _read(predictor, source, skip, resources)
    layout = layout_of(id_name, predictor.outputs)
    task = partial(_predict_part, predictor, layout, guard if id_column else Guard(), skip)
    groups = [[part] for part in parts] if predictor.ROW_BY_ROW else [parts]
    return OutputRows(layout, _with_remarks(resources.executor.map(task, groups, "Predicting"), skip))


class _Predicted(NamedTuple):
    batches: list[pa.RecordBatch]
    unknown: Counter[str]  # by column, the rows with a category that the model lacks
    erased: dict[str, bool]


def _predict_part(predictor: Predictor, layout: pa.Schema, guard: Guard, skip: bool, parts: list[Part]) -> _Predicted:
    done = _Predicted([], Counter(), {})
    batches: Iterable[pa.RecordBatch] = (records for part in parts for records in part.records())
    if not predictor.ROW_BY_ROW:
        batches = [canonical(joined(every))] if (every := list(batches)) else []
    for records in batches:
        done.erased.update(erased := guard.among(records[0]))
        records = rows_without(records, pa.array(erased, TEXT)) if skip and erased else records
        done.batches.append(_predicted(predictor, layout, records))
        _count_unknown(predictor, records, done.unknown)
    return done


def _count_unknown(predictor: Predictor, records: pa.RecordBatch, unknown: Counter[str]) -> None:
    for name, labels in predictor.categories.items():
        column = records[name]
        if count := int((label_places(column, labels) == len(labels)).sum()) - column.null_count:
            unknown[name] += count


def _remark_on_unknown(unknown: Counter[str]) -> None:
    for name, count in unknown.items():
        notify(f"Column {quoted(name)}: a category that the model lacks counts as a blank in {counted(count, 'row')}.")


def _with_remarks(parts: Iterable[_Predicted], skip: bool) -> Iterator[pa.RecordBatch]:
    unknown, erased = Counter[str](), dict[str, bool]()
    for part in parts:
        unknown += part.unknown
        erased |= part.erased
        yield from part.batches
    _remark_on_unknown(unknown)
    advice = (
        "The data's source still holds them." if skip else f"To leave them out, give {setting('skip_erased', True)}."
    )
    remark_on_erased(erased, "Left out" if skip else "The data and the output hold", advice)
