"""Shards: immutable Parquet files of records in canonical order, named by their logical content."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.disk import replacing
from delible.errors import DamagedStoreError, damaged
from delible.exact.ids import TEXT, hash_ids, id_buffers
from delible.exact.keys import part_of
from delible.readers.arrays import whole_columns
from delible.readers.files import Borrowed, parquet

UNKNOWN = -1


@dataclass(frozen=True)
class ShardFile:
    path: Path
    layout: pa.Schema
    rows: int  # or `UNKNOWN`
    held: pa.RecordBatch | None = None  # its records, if they are in memory
    checked: bool = False  # whether they are known to match the name

    def records(self) -> pa.RecordBatch:
        if self.held is not None:
            return self.held
        records = self._read(None)
        if (
            not records.schema.equals(self.layout)
            or records.schema.metadata
            or self.rows not in (UNKNOWN, len(records))
        ):
            raise damaged_records(self.path, "does not have the store's columns and rows")
        if not self.checked and shard_name(records) != self.path.name:
            raise damaged_records(self.path, "does not match its name")
        return records

    def ids(self) -> pa.Array:
        return (self._read(self.layout.names[:1]) if self.held is None else self.held)[0]

    def loaded(self) -> "ShardFile":
        return replace(self, held=self.records())

    def _read(self, columns: list[str] | None) -> pa.RecordBatch:
        try:
            return read_parquet(self.path, columns)
        except PermissionError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged_records(
                self.path, "is missing" if isinstance(error, FileNotFoundError) else "cannot be decoded"
            ) from None


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.RecordBatch:
    with parquet().ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
        table = file.read(columns, use_threads=False)
    return pa.record_batch(whole_columns(table), schema=table.schema)


def damaged_records(path: Path, fault: str) -> DamagedStoreError:
    remedy = "Restore that file. Failing that, copy a backup over all but the log, and run `delible repair`."
    return damaged(path, fault, remedy)


def shard_of(ids: pa.Array, shards: int) -> np.ndarray:
    return part_of(hash_ids(ids), shards).astype(np.uint16)


def canonical(records: pa.RecordBatch) -> pa.RecordBatch:
    """By id as UTF-8 bytes and then by each column, with blanks last."""
    order = pc.sort_indices(records[0])
    ids = records[0].take(order)
    if len(ids) > 1 and pc.any(pc.equal(ids[1:], ids[:-1])).as_py():
        places = [str(place) for place in range(records.num_columns)]  # Arrow would parse a name as a path
        order = pc.sort_indices(records.rename_columns(places), [(place, "ascending") for place in places])
    return records.take(order)


def shard_name(records: pa.RecordBatch) -> str:
    """From the values and not the file's bytes, so that it holds across versions of the Parquet writer."""
    digest = hashlib.sha256(len(records).to_bytes(8, "little"))
    for column in records.columns:
        digest.update(column.null_count.to_bytes(8, "little"))
        if column.null_count:
            digest.update(np.packbits(column.is_null().to_numpy(zero_copy_only=False)).data)
            column = column.drop_null()
        if column.type == TEXT:
            text, offsets = id_buffers(column)
            digest.update(np.diff(offsets).astype("<i8", copy=False).data)
            digest.update(text[offsets[0] : offsets[-1]].data)
        elif column.type == pa.float64():
            digest.update(column.to_numpy().astype("<f8", copy=False).data)
        else:
            digest.update(column.cast(pa.int64()).to_numpy().astype("<i8", copy=False).data)
    return f"{digest.hexdigest()[:32]}.parquet"


def write_shard(records: pa.RecordBatch, folder: Path, hold: bool) -> ShardFile:
    """The records must be canonical. A file is written afresh, so its dictionaries hold only its own values."""
    path = folder / shard_name(records)
    # Arrow would otherwise call into Python for each page and each header.
    with replacing(path) as stream, pa.BufferedOutputStream(pa.PythonFile(Borrowed(stream), "w"), 2**20) as buffered:
        parquet().write_table(
            pa.Table.from_batches([records]),
            buffered,
            row_group_size=2**26,
            version="2.6",
            use_dictionary=[field.name for field in list(records.schema)[1:] if field.type == TEXT],
            compression="none",
            write_statistics=False,
            data_page_size=2**20,
            data_page_version="1.0",
            write_page_checksum=True,
        )
    return ShardFile(path, records.schema, len(records), records if hold else None, checked=True)
