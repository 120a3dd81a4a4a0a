"""From what the user names (files, folders, data frames) to pieces of input."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import InputError
from delible.messages import listed, log
from delible.readers.chunk import Piece
from delible.readers.delimited import describe_separator, open_delimited
from delible.readers.frames import is_row, open_frame
from delible.readers.reading import Reading
from delible.readers.typed import open_npy, open_parquet

_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", ".parquet", ".pq", ".xlsx", ".npy")


class Opened(NamedTuple):
    pieces: Sequence[Piece]  # none if it has no rows
    description: str
    notes: list[str]


def expand(data: Any) -> list[Any]:
    """Each file as a `Path`, and each table in memory as it is. Rows given as dicts become one list."""
    given = list(data) if isinstance(data, list | tuple) else [data]
    if given and all(map(is_row, given)):
        return [given]
    sources: list[Any] = []
    for one in given:
        if isinstance(one, list | tuple) or is_row(one):
            raise InputError("A list must hold only rows, each a dict, or only whole tables and paths.")
        sources += _files(Path(one)) if isinstance(one, str | os.PathLike) else [one]
    if not sources:
        raise InputError("No data was given.")
    seen = set()
    for path in sources:
        if isinstance(path, Path):
            if path.resolve() in seen:
                raise InputError(f"{path} is given twice, which would count its rows twice.")
            seen.add(path.resolve())
    return sources


def paths_in(data: Any) -> list[Path]:
    """The files among what `expand` takes, without checks."""
    named = [
        Path(one) for one in (data if isinstance(data, list | tuple) else [data]) if isinstance(one, str | os.PathLike)
    ]
    return [file for path in named for file in (path.rglob("*") if path.is_dir() else [path])]


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Data is read more than once, so save it to a file.")
        return [path]
    # Names that start like these are the markers, checksums and lock files of other programs.
    shown = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
    ]
    tables = [file for file in shown if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)]
    if any(file.suffix.lower() != ".txt" for file in tables):  # then a text file is a README
        tables = [file for file in tables if file.suffix.lower() != ".txt"]
    if not tables:
        raise InputError(f"{path} holds no CSV, TSV, Parquet, XLSX or .npy files.")
    if others := sorted(set(shown) - set(tables)):
        log.warning(f"{path}: did not read {listed(file.name for file in others)}.")
    return tables


def file_format(path: Path) -> str:
    """By content, since names mislead."""
    with path.open("rb") as stream:
        magic = stream.read(8)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as XLSX or CSV.")
    for start, name in ((b"PAR1\x15", "Parquet"), (b"PK\x03\x04", "XLSX"), (b"\x93NUMPY", "NumPy")):
        if magic.startswith(start):
            return name
    return {".parquet": "Parquet", ".xlsx": "XLSX", ".npy": "NumPy"}.get(path.suffix.lower(), "text")


def open_source(source: Any, name: str, reading: Reading, wanted: Sequence[str]) -> Opened:
    """`name` is for messages, and `wanted` are the names that the header is expected to have."""
    if not isinstance(source, Path):
        return Opened(open_frame(source, name, reading.blank), "", [])
    path, format_ = source, file_format(source)
    if format_ == "text":
        ranges, notes = open_delimited(path, name, reading, wanted)
        return Opened(ranges, f"{name}: text separated by {describe_separator(ranges[0].separator)}", notes)
    if format_ == "XLSX":
        from delible.readers.workbook import open_workbook

        sheets, notes = open_workbook(path, name, reading, wanted)
        return Opened(sheets, f"{name}: XLSX", notes)
    pieces = (open_parquet if format_ == "Parquet" else open_npy)(path, name, reading.blank)
    return Opened(pieces, f"{name}: {format_}", [])
