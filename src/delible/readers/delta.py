"""Delta tables, whose log says which rows are current."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from delible.errors import InputError
from delible.readers.chunk import Piece, new_header
from delible.readers.files import File
from delible.readers.reading import Reading
from delible.readers.typed import Batches, open_parquet


def open_delta(folder: File, reading: Reading, wanted: Sequence[str]) -> list[Piece]:
    """Every pass reads the version that is current now."""
    try:
        import deltalake
    except ImportError:
        raise InputError(
            f"{folder.name} is a Delta table, which needs deltalake. In delible's source folder, run: "
            "pip install '.[delta]'"
        ) from None
    if unquote(real := str(folder.path.resolve())) != real:
        raise InputError(
            f"The path of the Delta table {real} has a % before two hex digits, which deltalake takes for an escape, "
            "so it would read another folder. Rename or move the table."
        )
    try:
        table = deltalake.DeltaTable(folder.path)
        header, uris = new_header(folder.name, [field.name for field in table.schema().fields]), table.file_uris()
    except Exception as error:  # it raises a bare Exception for some faults
        raise _unreadable(folder, error) from None
    cells = sum(_checked_cells(folder, uri, reading) for uri in uris)
    return [Batches(header, partial(_batches, folder, table.version()), cells, reading)] if cells else []


def _checked_cells(folder: File, uri: str, reading: Reading) -> int:
    """The engine knows neither the limits nor Parquet's checksums, so each file is read once here."""
    if not (path := Path(uri)).is_file():
        raise InputError(f"The Delta table {folder.name} needs {uri}, which is not a file on this machine.")
    pieces = open_parquet(File(str(path), path), reading, [])
    return sum(len(chunk) * len(chunk.columns) for piece in pieces for chunk in piece.chunks())


def _batches(folder: File, version: int) -> Iterator[pa.RecordBatch]:
    """By the query engine, since `to_pyarrow_dataset` has neither deletion vectors nor renamed columns."""
    import deltalake

    try:
        query: Any = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(folder.path, version))
        yield from pa.RecordBatchReader.from_stream(query.execute("select * from t"))
    except Exception as error:
        raise _unreadable(folder, error) from None


def _unreadable(folder: File, error: Exception) -> InputError:
    return InputError(f"{folder.name} is not a readable Delta table: {str(error).strip()}")
