"""Tables whose columns have types already: Parquet and `.npy` files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from delible.errors import InputError
from delible.readers import limits
from delible.readers.chunk import CHUNK_CELLS, Chunk, Header, cut, new_header, rows_a_chunk
from delible.readers.frames import array_columns, array_header

_PARQUET_RATIO = 2_000  # constant columns pack far better than text does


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
        start, step = self.start, rows_a_chunk(self.header)
        try:
            with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=2**18) as file:
                for batch in file.iter_batches(step, self.groups, use_threads=False):
                    yield from cut(self.header, batch.columns, self.blank_texts, start)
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
        return cut(self.header, array_columns(array), self.blank_texts, self.rows.start)


def open_npy(path: Path, source: str, blank_texts: tuple[str, ...]) -> list[ArrayRows]:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise _unreadable(source, ".npy", error) from None
    header = array_header(source, array)
    steps = range(0, len(array), rows_a_chunk(header))
    cells = min(len(array), steps.step) * len(header.names)
    return [ArrayRows(header, path, slice(start, start + steps.step), cells, blank_texts) for start in steps]


def _unreadable(source: str, format_: str, error: Exception) -> InputError:
    return InputError(f"{source} is not a readable {format_} file: {str(error).strip()}")
