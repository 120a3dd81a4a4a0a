"""JSON Lines, and JSON that is a list of rows. Python's parser keeps long integers whole, and takes mixed types.

Arrow's is several times quicker, so it reads the files on which the two must agree.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.messages import quoted, setting
from delible.readers import limits
from delible.readers.chunk import Loaded, cut, fold, new_header
from delible.readers.files import File
from delible.readers.frames import as_column
from delible.readers.reading import Reading

_SPACE = re.compile(r"[\s\ufeff]*")
#: A bare null can crash Arrow's parser. Two patterns are much quicker than one, since each starts with a fixed byte.
_NOT_A_ROW = re.compile(rb"\n\r?+[^{\n]"), re.compile(rb"\}[ \t\r]*+[^{\n]")
_BATCH_ROWS = 2**15
_FIRST_LINES, _FIRST_BYTES = 100, 2**20
_TYPES = {(str,): pa.string(), (bool,): pa.bool_(), (int,): pa.int64(), (float,): pa.float64(), (): pa.null()}
_TYPES[float, int] = pa.float64()


def open_json(file: File, reading: Reading, wanted: Sequence[str], notes: list[str]) -> list[Loaded]:
    data = file.read()
    if not reading.encoding and (table := _plain_lines(file, data)) is not None:
        header, columns = new_header(file.name, table.column_names), [one.combine_chunks() for one in table.columns]
        return [Loaded(chunk) for chunk in cut(header, columns, reading)]
    rows, batches, keys, count = _rows(file, data, reading, wanted, notes), [], dict[str, None](), 0
    while some := list(islice(rows, _BATCH_ROWS)):
        own = dict.fromkeys(key for row in some for key in row)
        keys |= own
        limits.check_columns(file.name, len(keys))
        limits.check_unpacked(file.name, file.size, 8 * (count + len(some)) * len(keys))  # absent keys take room too
        batches.append((count, len(some), {key: as_column([row.get(key) for row in some]) for key in own}))
        count += len(some)
    header = new_header(file.name, list(keys))
    return [
        Loaded(chunk)
        for before, length, columns in batches
        for chunk in cut(header, [columns.get(key, pa.nulls(length)) for key in keys], reading, before)
    ]


def _plain_lines(file: File, data: bytes) -> pa.Table | None:
    """Lines of single values, if each key has throughout the one type that the first lines show."""
    from pyarrow import json as arrow_json

    if any(pattern.search(data) for pattern in _NOT_A_ROW):
        return None
    try:
        rows = [json.loads(line) for line in data[:_FIRST_BYTES].split(b"\n", _FIRST_LINES)[:-1]]
        if len(rows) < 2 or any(type(row) is not dict for row in rows):
            return None
        keys = dict.fromkeys(key for row in rows for key in row)
        limits.check_columns(file.name, len(keys))
        limits.check_unpacked(file.name, file.size, 8 * data.count(b"{") * len(keys))
        found = ({type(row.get(key)) for row in rows} - {type(None)} for key in keys)
        schema = pa.schema(zip(keys, (_TYPES[tuple(sorted(some, key=str))] for some in found), strict=True))
        options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        (table := arrow_json.read_json(pa.BufferReader(data), parse_options=options)).validate(full=True)
    except (pa.ArrowException, KeyError, RecursionError, ValueError):  # Python's parser reads it, or names the fault
        return None
    floats = [one for one in table.columns if one.type == pa.float64()]
    return table if keys and all(map(_are_fractions, floats)) else None


def _are_fractions(column: pa.ChunkedArray) -> bool:
    """Otherwise some may have been integers, which a float rounds or prints differently."""
    parts = (column[at : at + _BATCH_ROWS] for at in range(0, len(column), _BATCH_ROWS))
    is_small = pc.all(pc.less(pc.abs(column), 2.0**53)).as_py()
    return is_small and all(pc.any(pc.not_equal(pc.floor(one), one)).as_py() for one in parts)


def _rows(
    file: File, data: bytes, reading: Reading, wanted: Sequence[str], notes: list[str]
) -> Iterator[dict[str, Any]]:
    """A list of single values is a column without a name."""
    for value, is_only in _values(file, data, reading):
        if is_only and isinstance(value, dict):
            value = _unwrapped(file, value, wanted, notes)
        for row in value if isinstance(value, list) else [value]:
            if isinstance(row, list):
                raise _not_rows(file)
            yield row if isinstance(row, dict) else {"": row}


def _unwrapped(file: File, whole: dict[str, Any], wanted: Sequence[str], notes: list[str]) -> Any:
    """A file's only object is one row, or an envelope around the rows, such as {"data": [...]}."""
    single = {fold(key) for key, value in whole.items() if not isinstance(value, list | dict)}
    lists = [key for key, value in whole.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if single & set(map(fold, wanted)) or (single and not lists):
        return whole
    if len(lists) != 1:
        raise _not_rows(file)
    if len(whole) > 1:
        notes.append(f"{file.name}: read the rows under {quoted(lists[0])}, and nothing else.")
    return whole[lists[0]]


def _not_rows(file: File) -> InputError:
    return InputError(f"{file.name} must have one JSON object for each row. From pandas, save with orient='records'.")


def _values(file: File, data: bytes, reading: Reading) -> Iterator[tuple[Any, bool]]:
    """Each value at the top level, and whether it is the only one."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    try:
        text = data.decode(reading.encoding or json.detect_encoding(data))
    except UnicodeError:
        raise InputError(
            f"{file.name} is not valid {reading.encoding or 'UTF-8'} text. Name its encoding with "
            f"{setting('Reading.encoding')}."
        ) from None
    first = start = _after_space(text, 0)
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, getattr(error, "pos", start)) + 1
            raise InputError(
                f"{file.name}, line {line}: the JSON is not valid ({getattr(error, 'msg', error)})."
            ) from None
        end = _after_space(text, end)
        yield value, start == first and end == len(text)
        start = end


def _after_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        raise ValueError("an object has one key twice")
    return made
