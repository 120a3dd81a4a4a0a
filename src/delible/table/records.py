"""Records: a chunk's ids and used columns in their final types, with every cell checked."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.exact.ids import TEXT
from delible.exact.sums import LARGEST
from delible.messages import quoted, setting
from delible.readers import limits
from delible.readers.cells import MARKS, Cells, without
from delible.readers.chunk import Chunk
from delible.readers.dates import numbers_as_dates
from delible.readers.ids import read_ids
from delible.readers.numbers import CURRENCY, OPEN_END, without_open_ends
from delible.table.schema import CATEGORICAL, Schema
from delible.table.sets import as_sets, members_of
from delible.table.targets import as_classes

_UNTICKED = "(blank)"  # the class that a tick's blanks are
_FORMS = {"point": " (1,234.5)", "comma": " (1.234,5)", "dmy": " (day first)", "mdy": " (month first)"}


def read_records(chunk: Chunk, ids: pa.Array, schema: Schema, forms: Mapping[str, str]) -> pa.RecordBatch:
    columns = [
        without(read_ids(chunk, name, "item"), chunk.reading.blank)
        if name == schema.item
        else _read_labels(chunk.cells(name), name, schema)
        if schema.kinds[name] in CATEGORICAL
        else _read_values(chunk, name, schema, forms[name])
        for name in schema.stored
    ]
    return pa.record_batch([ids.cast(TEXT), *columns], schema=schema.arrow)


def _read_labels(cells: Cells, name: str, schema: Schema) -> pa.Array:
    labels = cells.codes if schema.kinds[name] == "code" else cells.categories
    labels = without(labels, MARKS) if schema.marks else labels
    if name == schema.target:
        labels = as_classes(labels.fill_null(_UNTICKED) if schema.target_form == "tick" else labels)
        limits.check_classes(name, pc.count_distinct(labels).as_py())
    labels = as_sets(labels) if name in schema.sets else labels
    limits.check_categories(name, pc.count_distinct(members_of(labels)[1] if name in schema.sets else labels).as_py())
    return labels


def _read_values(chunk: Chunk, name: str, schema: Schema, form: str) -> pa.Array:
    cells, kind = chunk.cells(name), schema.kinds[name]
    values = cells.read(form)
    if name == schema.target and cells.plain is None:
        open_ended = pc.and_(values.is_valid(), pc.match_substring_regex(cells.texts, OPEN_END)).fill_null(False)
        if schema.target_form == "bound":
            values = Cells(without_open_ends(cells.texts)).read(form)
        elif pc.any(open_ended).as_py():
            raise InputError(
                f"{chunk.where(open_ended)}: the target {quoted(name)} is open-ended (censored), as <4 is for a value "
                "below a limit of detection. Leaving those rows out would bias the model. Correct them or, to read "
                f"each as its bound (<4 as 4), fit with {setting('kinds', {name: 'bound'})}."
            )
    if kind == "date" and cells.typed != "date" and values.null_count > cells.filled.null_count:
        values = pc.coalesce(values, numbers_as_dates(pc.coalesce(cells.read("point"), cells.read("comma"))))
    if values.null_count > cells.filled.null_count:
        place = chunk.where(pc.and_(values.is_null(), cells.filled.is_valid()))
        raise InputError(
            f"{place}: column {quoted(name)} has something other than a {kind}{_FORMS.get(form, '')}. Correct it, or "
            f"give its text with {setting('Reading.blank')} to read it as a blank. At a fit, see also "
            f"{setting('kinds')} and {setting('exclude')}."
        )
    return _checked_numbers(chunk, name, cells, values) if kind == "number" else values


def _checked_numbers(chunk: Chunk, name: str, cells: Cells, values: pa.Array) -> pa.Array:
    numbers = values.to_numpy(zero_copy_only=False)
    if not -LARGEST <= numbers.min() <= numbers.max() <= LARGEST and (huge := abs(numbers) > LARGEST).any():
        raise InputError(f"{chunk.where(pa.array(huge))}: column {quoted(name)} is infinite or beyond ±{LARGEST:g}.")
    if cells.plain is None:
        signs = pc.struct_field(pc.extract_regex(cells.texts, f"(?P<sign>{CURRENCY})"), 0)
        if pc.count_distinct(signs).as_py() > 1:
            raise InputError(f"Column {quoted(name)} of {chunk.header.source} mixes currencies. Convert them to one.")
    return pc.add(values, 0.0)  # −0.0 becomes 0.0
