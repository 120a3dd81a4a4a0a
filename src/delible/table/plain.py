"""A quick way from a few dicts to records, for values that need no reading. It gives what `records.py` would."""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from delible.exact.sums import LARGEST
from delible.readers.cells import BLANKS, MARKS
from delible.readers.frames import Rows
from delible.readers.ids import ROUNDED
from delible.table.schema import Schema

_MOST_ROWS = 200
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2})?")


def plain_records(table: Rows, id_column: str | None, schema: Schema) -> pa.RecordBatch | None:
    """None if any value needs the general route, which also words every refusal."""
    if len(table.rows) > _MOST_ROWS or table.reading.blank:
        return None
    id_key = None if id_column is None else table.key(id_column)
    readers = [(table.key(name), _READERS[schema.kinds[name]]) for name in schema.stored]
    try:
        records = [
            (
                str(number) if id_column is None else _id(row.get(id_key)),
                *[None if (value := row.get(key)) is None else read(value) for key, read in readers],
            )
            for number, row in enumerate(table.rows, 1)
        ]
    except ValueError:
        return None
    return pa.RecordBatch.from_struct_array(pa.array(records, schema.struct))


def _number(value: Any) -> float | None:
    if isinstance(value, float) and math.isnan(value):
        return None
    if (isinstance(value, float) and abs(value) <= LARGEST) or (type(value) is int and abs(value) <= 2**53):
        return value + 0.0
    raise ValueError


def _boolean(value: Any) -> bool:
    if type(value) in (bool, int) and value in (0, 1):
        return bool(value)
    if type(value) is str and value.lower() in ("true", "yes", "false", "no"):
        return value.lower() in ("true", "yes")
    raise ValueError


def _date(value: Any) -> datetime:
    if type(value) is datetime and value.tzinfo is None:
        return value
    if type(value) is date or (type(value) is str and _ISO_DATE.fullmatch(value)):
        return datetime.fromisoformat(str(value))
    raise ValueError


def _code(value: Any) -> str:
    text = str(value) if type(value) is int else value
    is_tidy = type(text) is str and 0 < len(text) < 1000 and text.isprintable() and text == text.strip()
    if is_tidy and unicodedata.is_normalized("NFC", text) and text.lower() not in MARKS:
        return text
    raise ValueError


def _category(value: Any) -> str | None:
    return None if (text := _code(value)).lower() in BLANKS else text


def _id(value: Any) -> str:
    if re.match(ROUNDED, text := _code(value)):
        raise ValueError
    return text


_READERS: dict[str, Callable[[Any], Any]] = {
    "number": _number,
    "boolean": _boolean,
    "date": _date,
    "category": _category,
    "code": _code,
}
