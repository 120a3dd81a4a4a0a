"""JSON Lines, and JSON that is a list of rows. Python's parser keeps long integers whole, and takes mixed types."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from delible.errors import InputError
from delible.messages import quoted, setting
from delible.readers import limits
from delible.readers.chunk import Loaded, cut, fold, new_header
from delible.readers.files import File
from delible.readers.frames import as_column
from delible.readers.reading import Reading

_SPACE = re.compile(r"[\s\ufeff]*")
_BATCH_ROWS = 2**15


def open_json(file: File, reading: Reading, wanted: Sequence[str], notes: list[str]) -> list[Loaded]:
    rows, batches, keys, count = _rows(file, reading, wanted, notes), [], dict[str, None](), 0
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


def _rows(file: File, reading: Reading, wanted: Sequence[str], notes: list[str]) -> Iterator[dict[str, Any]]:
    """A list of single values is a column without a name."""
    for value, is_only in _values(file, reading):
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


def _values(file: File, reading: Reading) -> Iterator[tuple[Any, bool]]:
    """Each value at the top level, and whether it is the only one."""
    data, decoder = file.read(), json.JSONDecoder(object_pairs_hook=_object)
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
