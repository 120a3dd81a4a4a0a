"""Tables in memory: data frames, Arrow tables, arrays, dicts of columns, and rows as dicts."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.messages import quoted
from delible.readers.arrays import whole_columns
from delible.readers.chunk import Chunk, Header, Loaded, Piece, cut, new_header
from delible.readers.reading import Reading

_SINGLE = frozenset({str, int, float, bool, type(None)})


@dataclass(frozen=True)
class Rows:
    """A `Piece` of dicts. A key that a row lacks is a blank."""

    header: Header
    keys: dict[str, Any]  # by the header's names
    rows: Sequence[Mapping[Any, Any]]
    reading: Reading

    @property
    def cells(self) -> int:
        return len(self.rows) * len(self.keys)

    def key(self, name: str) -> Any:
        return self.keys[self.header.require(name)]

    def chunks(self) -> Iterator[Chunk]:
        columns = [as_column([row.get(key) for row in self.rows]) for key in self.keys.values()]
        return cut(self.header, columns, self.reading)


def is_row(data: Any) -> bool:
    """A dict is one row if any of its values is a single one. Otherwise it is a dict of columns."""
    return isinstance(data, Mapping) and any(
        type(value) in _SINGLE or isinstance(value, str | bytes) or not hasattr(value, "__iter__")
        for value in data.values()
    )


def open_frame(frame: Any, source: str, reading: Reading) -> Sequence[Piece]:
    """A list is one of rows."""
    if isinstance(frame, list):
        keys = list(dict.fromkeys(key for row in frame for key in row))
        header = new_header(source, list(map(str, keys)))
        return [Rows(header, dict(zip(header.names, keys, strict=True)), frame, reading)]
    header, columns = _columns(frame, source)
    if len(set(map(len, columns))) > 1:
        raise InputError(f"The columns of {source} differ in length.")
    return [Loaded(chunk) for chunk in cut(header, columns, reading)]


def _columns(frame: Any, source: str) -> tuple[Header, list[pa.Array]]:
    if isinstance(frame, np.ndarray):
        return array_header(source, frame), array_columns(frame) if len(frame) else []
    if hasattr(frame, "reset_index"):  # pandas
        frame = frame.to_frame() if frame.ndim == 1 else frame
        frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    elif not isinstance(frame, Mapping):
        frame = frame.collect() if hasattr(frame, "collect_schema") and hasattr(frame, "collect") else frame  # Polars
        if not hasattr(frame, "__arrow_c_stream__"):
            raise InputError(f"Data must be paths, data frames, dicts or NumPy arrays, not {type(frame).__name__}.")
        try:
            table = pa.table(frame)
        except pa.ArrowException as error:
            raise InputError(f"Arrow cannot take {source} ({quoted(str(error))}). Cast its columns.") from None
        return new_header(source, table.column_names), whole_columns(table)
    return new_header(source, [str(name) for name in frame]), [as_column(values) for _, values in frame.items()]


def array_header(source: str, array: np.ndarray) -> Header:
    if array.dtype.names and array.ndim == 1 and not any(array.dtype[name].shape for name in array.dtype.names):
        return new_header(source, array.dtype.names)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUMO" or 0 in array.shape[1:]:
        raise InputError(f"{source} must be a table of rows and columns, not {array.dtype} of shape {array.shape}.")
    return new_header(source, [""] * (array.shape[1] if array.ndim == 2 else 1), named=False)


def array_columns(array: np.ndarray) -> list[pa.Array]:
    columns = [array[name] for name in array.dtype.names] if array.dtype.names else array.reshape(len(array), -1).T
    return [as_column(column.astype(column.dtype.newbyteorder("="))) for column in columns]


def as_column(values: Any) -> pa.Array:
    """Python objects of mixed types become text. Arrow would make True 1.0, or drop a time that follows a date."""
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        if len(types := set(map(type, values)) - {type(None)}) > 1:
            values = [None if _is_missing(value) else value for value in values]
            types = set(map(type, values)) - {type(None)}
        if types and types <= {list, dict}:  # of no use, and Arrow would make a column for each key in them
            return pa.array([None if value is None else b"" for value in values], pa.binary())
        numbers = all(issubclass(one, int | float | np.number) and one is not bool for one in types)
        if uuid.UUID in types or (len(types) > 1 and not numbers):
            return _as_texts(values)
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # such as integers beyond 64 bits
        return _as_texts(values)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _is_missing(value: Any) -> bool:
    return value != value if isinstance(value, float | np.floating) else type(value).__name__ in ("NAType", "NaTType")


def _as_texts(values: Any) -> pa.Array:
    try:
        return pa.array([None if value is None or _is_missing(value) else str(value) for value in values], pa.string())
    except UnicodeError:
        raise InputError("A text in the data is not valid Unicode. Check the encoding that it was read with.") from None
