"""Files whose columns have types already: Parquet, Arrow and `.npy`."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from delible.errors import InputError
from delible.messages import quoted
from delible.readers import limits
from delible.readers.arrays import decoded_bytes, whole_columns
from delible.readers.chunk import CHUNK_CELLS, Chunk, Doubts, Header, Piece, cut, new_header, rows_a_chunk
from delible.readers.extended import extend, range_index
from delible.readers.files import File, parquet
from delible.readers.frames import array_columns, array_header, open_frame
from delible.readers.reading import Reading

_FRAME_MAGIC = (0x184D2204, 0xFD2FB528)  # LZ4 and Zstandard, as little-endian words


@dataclass(frozen=True)
class Batches:
    """A `Piece` that a library reads as Arrow."""

    header: Header
    read: Callable[[], Iterable[pa.RecordBatch]]
    cells: int
    reading: Reading
    before: int = 0  # rows in the earlier pieces
    doubts: Doubts = Doubts()  # noqa: RUF009

    def chunks(self) -> Iterator[Chunk]:
        before = self.before
        for table in _gathered(self.read(), rows_a_chunk(self.header)):
            for chunk in cut(self.header, whole_columns(table), self.reading, before):
                yield replace(chunk, doubts=self.doubts)
            before += len(table)


def _gathered(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """A writer may have made batches of a few rows, and each chunk has a cost."""
    waiting, count = [], 0
    for batch in batches:
        waiting.append(batch)
        if (count := count + len(batch)) >= rows:
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
    if count:
        yield pa.Table.from_batches(waiting)


@contextmanager
def _readable(file: File, format_: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, *errors) as error:
        raise InputError(f"{file.name} is not a readable {format_} file: {str(error).strip()}") from None


def _header(file: File, schema: pa.Schema) -> Header:
    """pandas saves an index without a name under one of its own."""
    return new_header(file.name, ["" if name.startswith("__index_level_") else name for name in schema.names])


def _coded(file: File, schema: pa.Schema) -> Doubts:
    """Hugging Face saves a ClassLabel as the places of its names, so the id 3 would be somebody else's."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        faults = {
            name: f"Column {quoted(name)} of {file.name} is a ClassLabel, so it holds codes in place of the ids. Save "
            "it as text."
            for name, one in features.items()
            if "names" in one and one["names"] != list(map(str, range(len(one["names"]))))
        }
        return Doubts(ids=faults, listed=faults)
    return Doubts()


@contextmanager
def _parquet(file: File, dictionaries: Sequence[str] | None = None) -> Iterator[Any]:
    with _readable(file, "Parquet", KeyError), file.for_arrow() as stream:
        yield parquet().ParquetFile(
            stream,
            read_dictionary=dictionaries,
            pre_buffer=False,
            buffer_size=2**18,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's dates overflow after 2262
            page_checksum_verification=True,
        )


def _parquet_batches(file: File, groups: list[int], rows: int) -> Iterator[pa.RecordBatch]:
    with _parquet(file) as parquet:
        for batch in parquet.iter_batches(rows, groups, use_threads=False):
            batch.validate(full=True)
            yield batch


def open_parquet(file: File, reading: Reading, wanted: Sequence[str]) -> list[Piece]:
    with _parquet(file) as parquet:
        metadata, schema = parquet.metadata, parquet.schema_arrow
        header = _header(file, schema)
        _check_parquet_size(file, metadata)
    pieces, start, rows, groups = [], 0, 0, []
    for number in range(metadata.num_row_groups):
        rows += metadata.row_group(number).num_rows
        groups.append(number)
        if rows and (rows * len(schema) >= CHUNK_CELLS or number == metadata.num_row_groups - 1):
            read = partial(_parquet_batches, file, groups, rows_a_chunk(header))
            pieces.append(Batches(header, read, rows * len(schema), reading, start, _coded(file, schema)))
            start, rows, groups = start + rows, 0, []
    index = range_index(schema, start, wanted)
    return [extend(piece, index, reading) for piece in pieces]


def _check_parquet_size(file: File, metadata: Any) -> None:
    """The metadata counts a text that repeats only once, so such columns are read, still encoded, and measured."""
    size, coded, shared = 0, set(), set()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for place in range(group.num_columns):
            column = group.column(place)
            size += max(
                column.total_uncompressed_size, column.num_values * max(8, metadata.schema.column(place).length)
            )
            if column.physical_type == "BYTE_ARRAY":
                encodings = " ".join(column.encodings)
                if "DELTA_BYTE_ARRAY" in encodings:  # each text may share its start with the last
                    shared.add(column.path_in_schema)
                elif "DICTIONARY" in encodings:
                    coded.add(column.path_in_schema)
    limits.check_unpacked(file.name, file.size, size, limits.COLUMNAR_RATIO)
    with _parquet(file, sorted(coded - shared)) as parquet:
        for name in sorted(coded | shared):
            for group in range(metadata.num_row_groups):
                for batch in parquet.iter_batches(128 if name in shared else 2**16, [group], [name], False):
                    size += sum(map(decoded_bytes, batch.columns))
                    limits.check_unpacked(file.name, file.size, size, limits.COLUMNAR_RATIO)


def _arrow_batches(file: File) -> Iterator[pa.RecordBatch]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with _readable(file, "Arrow"), file.for_arrow() as stream:
        if file.head().startswith(b"ARROW1"):
            reader = pa.ipc.open_file(stream, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream, options=options)
        for batch in batches:
            batch.validate(full=True)
            yield batch


def open_arrow(file: File, reading: Reading, wanted: Sequence[str]) -> list[Piece]:
    limits.check_unpacked(file.name, file.size, _compressed_buffers(file), limits.COLUMNAR_RATIO)
    rows, size, schema = 0, 0, None
    with _readable(file, "Arrow"):
        for batch in _arrow_batches(file):
            rows, size, schema = rows + len(batch), size + sum(map(decoded_bytes, batch.columns)), batch.schema
            limits.check_unpacked(file.name, file.size, size, limits.COLUMNAR_RATIO)
    if not rows or schema is None:
        return []
    piece = Batches(
        _header(file, schema), partial(_arrow_batches, file), rows * len(schema), reading, 0, _coded(file, schema)
    )
    return [extend(piece, range_index(schema, rows, wanted), reading)]


def _compressed_buffers(file: File) -> int:
    """Their unpacked size, which Arrow tells only by unpacking. Each is an aligned frame after its length."""
    size, words = 0, np.zeros(1, "<u8")
    with file.open() as stream:
        for block in file.blocks(stream, 2**23):
            words = np.concatenate([words[-1:], np.frombuffer(block, "<u8", len(block) // 8)])
            lengths = words[:-1][np.isin(words[1:].astype(np.uint32), _FRAME_MAGIC)]
            size += int(lengths[lengths < 2**40].sum())  # more is other data that looks like a frame by chance
    return size


@dataclass(frozen=True)
class ArrayRows:
    """A `Piece` of a `.npy` file."""

    header: Header
    file: File
    rows: slice
    cells: int
    reading: Reading

    def chunks(self) -> Iterator[Chunk]:
        array = np.array(np.load(self.file.path, mmap_mode="r", allow_pickle=False)[self.rows])
        return cut(self.header, array_columns(array), self.reading, self.rows.start)


def open_npy(file: File, reading: Reading, wanted: Sequence[str]) -> Sequence[Piece]:
    with _readable(file, ".npy", ValueError, EOFError, MemoryError):
        array = np.load(file.path, "r", False) if file.data is None else np.load(io.BytesIO(file.data), None, False)
    if file.data is not None:
        return open_frame(array, file.name, reading)
    header = array_header(file.name, array)
    step = rows_a_chunk(header)
    cells = min(len(array), step) * len(header.names)
    return [ArrayRows(header, file, slice(start, start + step), cells, reading) for start in range(0, len(array), step)]
