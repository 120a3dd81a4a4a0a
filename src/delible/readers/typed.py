"""Tables whose columns have types already: Parquet, NumPy arrays and data frames."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from delible.errors import InputError
from delible.readers import limits
from delible.readers.arrays import whole_columns
from delible.readers.chunk import Chunk, Header, Loaded, new_chunk, new_header

CHUNK_CELLS = 2**21
_PARQUET_RATIO = 2_000  # constant columns pack far better than text does


def _steps(rows: int, width: int) -> range:
    return range(0, rows, max(1, CHUNK_CELLS // max(1, width)))


def _chunk(header: Header, arrays: list[pa.Array], start: int, blank_texts: tuple[str, ...]) -> Chunk:
    return new_chunk(header, arrays, np.arange(start + 1, start + 1 + len(arrays[0])), "row", blank_texts)


@dataclass(frozen=True)
class RowGroups:
    """A `Piece` of a Parquet file."""

    header: Header
    path: Path
    groups: list[int]
    start: int
    cells: int
    blank_texts: tuple[str, ...]

    def chunks(self) -> Iterator[Chunk]:
        start, step = self.start, _steps(0, len(self.header.names)).step
        try:
            with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=2**18) as file:
                for batch in file.iter_batches(step, self.groups, use_threads=False):
                    yield _chunk(self.header, batch.columns, start, self.blank_texts)
                    start += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(self.header.source, "Parquet", error) from None


def open_parquet(path: Path, source: str, blank_texts: tuple[str, ...]) -> list[RowGroups]:
    try:
        with pq.ParquetFile(path) as file:
            metadata, names = file.metadata, file.schema_arrow.names
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(source, "Parquet", error) from None
    # pandas saves an index without a name under this one.
    header = new_header(source, ["" if name.startswith("__index_level_") else name for name in names])
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    unpacked = max(metadata.num_rows * len(names), sum(group.total_byte_size for group in groups))
    limits.check_unpacked(source, path.stat().st_size, unpacked, _PARQUET_RATIO)
    pieces, start, rows, pending = [], 0, 0, []
    for number, group in enumerate(groups):
        rows += group.num_rows
        pending.append(number)
        if rows and (rows * len(names) >= CHUNK_CELLS or number == len(groups) - 1):
            pieces.append(RowGroups(header, path, pending, start, rows * len(names), blank_texts))
            start, rows, pending = start + rows, 0, []
    return pieces


@dataclass(frozen=True)
class ArrayRows:
    """A `Piece` of a `.npy` file."""

    header: Header
    path: Path
    rows: slice
    cells: int
    blank_texts: tuple[str, ...]

    def chunks(self) -> Iterator[Chunk]:
        array = np.array(np.load(self.path, mmap_mode="r", allow_pickle=False)[self.rows])
        yield _chunk(self.header, _array_columns(array), self.rows.start, self.blank_texts)


def open_npy(path: Path, source: str, blank_texts: tuple[str, ...]) -> list[ArrayRows]:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise _unreadable(source, ".npy", error) from None
    header = _array_header(source, array)
    steps = _steps(len(array), len(header.names))
    cells = min(len(array), steps.step) * len(header.names)
    return [ArrayRows(header, path, slice(start, start + steps.step), cells, blank_texts) for start in steps]


def _unreadable(source: str, format_: str, error: Exception) -> InputError:
    return InputError(f"{source} is not a readable {format_} file: {str(error).strip()}")


def _array_header(source: str, array: np.ndarray) -> Header:
    if array.dtype.names and array.ndim == 1 and not any(array.dtype[name].shape for name in array.dtype.names):
        return new_header(source, array.dtype.names)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUMO" or 0 in array.shape[1:]:
        raise InputError(f"{source} must be a table of rows and columns, not {array.dtype} of shape {array.shape}.")
    return new_header(source, [""] * (array.shape[1] if array.ndim == 2 else 1), named=False)


def _array_columns(array: np.ndarray) -> list[pa.Array]:
    columns = [array[name] for name in array.dtype.names] if array.dtype.names else array.reshape(len(array), -1).T
    return [_column(column.astype(column.dtype.newbyteorder("="))) for column in columns]


def _column(values: Any) -> pa.Array:
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, or integers beyond 64 bits
        column = pa.array([None if value is None else str(value) for value in values], pa.string())
        if hasattr(values, "isna"):
            column = pa.array(column.to_numpy(zero_copy_only=False), pa.string(), mask=values.isna().to_numpy())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def open_frame(frame: Any, source: str, blank_texts: tuple[str, ...]) -> list[Loaded]:
    """From pandas, anything that exports Arrow (Polars does), a mapping of columns, or a NumPy array."""
    if isinstance(frame, np.ndarray):
        header, columns = _array_header(source, frame), _array_columns(frame) if len(frame) else []
    elif hasattr(frame, "reset_index") or isinstance(frame, Mapping):
        if hasattr(frame, "reset_index"):
            frame = frame.to_frame() if frame.ndim == 1 else frame
            frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
        header = new_header(source, [str(name) for name in frame])
        columns = [_column(values) for _, values in frame.items()]
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
        header, columns = new_header(source, table.column_names), whole_columns(table)
    else:
        raise InputError(f"Data must be paths, data frames or NumPy arrays, not {type(frame).__name__}.")
    if len(lengths := set(map(len, columns))) > 1:
        raise InputError(f"The columns of {source} differ in length.")
    steps = _steps(max(lengths, default=0), len(columns))
    return [Loaded(_chunk(header, [one[at : at + steps.step] for one in columns], at, blank_texts)) for at in steps]
