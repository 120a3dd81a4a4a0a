"""From what the user names (files, folders, addresses, data frames) to pieces of input."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import InputError
from delible.messages import counted, setting
from delible.readers import folders
from delible.readers.chunk import Piece
from delible.readers.delimited import describe_separator, open_delimited
from delible.readers.delta import open_delta
from delible.readers.extended import extend, partition_values
from delible.readers.files import File, named_file
from delible.readers.frames import is_row, open_frame
from delible.readers.json_rows import open_json
from delible.readers.reading import Reading
from delible.readers.remote.addresses import DATABASES, checked_scheme, scheme_of
from delible.readers.remote.results import QueryResult
from delible.readers.typed import open_arrow, open_npy, open_parquet

_MAGIC = {
    folders.PARQUET_MAGIC: "Parquet",
    b"ARROW1\0\0": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
    b"\x93NUMPY": "NumPy",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_DAMAGED = {".parquet": "Parquet", ".arrow": "Arrow", ".xlsx": "workbook", ".npy": "NumPy"}
_JSON = re.compile(rb'[\xef\xbb\xbf\xfe\xff]*\s*(\{\s*"|\[\s*[{"]|\[[-\d\s,]*\]\s*$|\[\s*(-?\d+\s*,|\[))')
_LATER_ROW = re.compile(rb'\n\s*\[?\s*\{\s*"')  # below a comment or a program's message, which the parser then names
_TYPED = {"Parquet": open_parquet, "Arrow": open_arrow, "NumPy": open_npy, "Delta": open_delta}


class Opened(NamedTuple):
    pieces: Sequence[Piece]  # none if it has no rows
    description: str
    notes: list[str]


def expand(data: Any, query: str | None = None) -> list[Any]:
    """Each file as a `File`, and each table in memory as it is. Rows given as dicts become one list.

    The `query` is run on each database.
    """
    given = list(data) if isinstance(data, list | tuple) else [data]
    check_query(given, query)
    if given and all(map(is_row, given)):
        return [given]
    sources: list[Any] = []
    seen: set[Path] = set()
    for one in given:
        if isinstance(one, list | tuple) or is_row(one):
            raise InputError("A list must hold only rows, each a dict, or only whole tables and paths.")
        if scheme_of(one):
            sources += _remote(one, query or "", seen)
        else:
            sources += _tables(_files(Path(one)), seen) if isinstance(one, str | os.PathLike) else [one]
    if not sources:
        raise InputError("No data was given.")
    folders.refuse_parts_of_tables([source for source in sources if isinstance(source, File)])
    return sources


def check_query(given: Sequence[Any], query: str | None) -> None:
    if any(scheme_of(one) in DATABASES for one in given):
        if not isinstance(query, str) or not query.strip():
            raise InputError(f"Say which rows to read from the database, with {setting('query', 'select ...')}.")
    elif query is not None and all(scheme_of(one) in (None, "s3") for one in given):
        raise InputError(f"{setting('query')} needs a database: postgresql://... or sqlite:///...")


def drained(data: Any, query: str | None = None) -> Any:
    """The same data, with any pipe or address read now, and so only once and under no lock.

    Waiting on a pipe under a lock could block the command that feeds it.
    """
    given = data if isinstance(data, list | tuple) else [data]
    named = [one for one in given if isinstance(one, str | os.PathLike)]
    is_passing = any(scheme_of(one) or str(one) == "-" or Path(one).is_fifo() for one in named)
    return expand(data, query) if is_passing or query is not None else data


def paths_in(data: Any) -> list[Path]:
    """The files among what `expand` takes, without checks."""
    given = data if isinstance(data, list | tuple) else [data]
    named = [
        Path(one) for one in given if isinstance(one, str | os.PathLike) and str(one) != "-" and not scheme_of(one)
    ]
    return [file for path in named for file in (path.rglob("*") if path.is_dir() else [path])]


def _files(path: Path) -> list[File]:
    if str(path) != "-" and path.is_dir():
        return folders.folder_files(path)
    return [replace(named_file(path), partitions=folders.trailing_partitions(path.parent))]


def _remote(address: Any, query: str, seen: set[Path]) -> list[Any]:
    from delible.readers.remote import postgresql, s3, sqlite  # few commands need them

    if (scheme := checked_scheme(address)) == "s3":
        return _tables(s3.read_s3(address), seen)
    read = sqlite.read_sqlite if scheme == "sqlite" else postgresql.read_postgresql
    result = read(address, query.rstrip("; \t\r\n"))
    _see(result.name, Path(address), seen)
    return [result]


def _see(name: str, path: Path, seen: set[Path]) -> None:
    if path in seen:
        raise InputError(f"{name} is given twice, which would count its rows twice.")
    seen.add(path)


def _tables(files: list[File], seen: set[Path]) -> list[File]:
    """`seen` gains their real paths."""
    for file in files:
        _see(file.name, file.path.resolve(), seen)
    return [inner for file in files for inner in (folders.zipped_files(file.unpacked()) if _is_zip(file) else [file])]


def _is_zip(file: File) -> bool:
    return not is_delta(file) and file.head().startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_delta(source: Any) -> bool:
    return isinstance(source, File) and source.data is None and source.path.is_dir()


def file_format(file: File) -> str:
    """By content, since names mislead."""
    if is_delta(file):
        return "Delta"
    head = file.head()
    if marked := next((format_ for magic, format_ in _MAGIC.items() if head.startswith(magic)), None):
        return marked
    head = head.replace(b"\0", b"")
    if _JSON.match(head) or ("json" in "".join(file.path.suffixes).lower() and _LATER_ROW.search(head)):
        return "JSON"
    return _DAMAGED.get(file.path.suffix.lower(), "text")


def open_source(source: Any, reading: Reading, wanted: Sequence[str]) -> Opened:
    """`wanted` are the names that the header is expected to have."""
    if isinstance(source, QueryResult):
        description = f"{source.name}: {counted(len(source.table), 'row')} from the query"
        return Opened(open_frame(source.table, source.name, reading), description, source.notes)
    if not isinstance(source, File):
        return Opened(open_frame(source, "the table", reading), "", [])
    pieces, description, notes = _open_file(source, reading, wanted)
    partitions = partition_values(source.partitions)
    return Opened([extend(piece, partitions, reading) for piece in pieces], f"{source.name}: {description}", notes)


def _open_file(file: File, reading: Reading, wanted: Sequence[str]) -> Opened:
    format_, notes = file_format(file), list[str]()
    if format_ == "text":
        ranges, notes = open_delimited(file, reading, wanted)
        return Opened(ranges, f"text separated by {describe_separator(ranges[0].separator)}", notes)
    if format_ == "JSON":
        return Opened(open_json(file, reading, wanted, notes), format_, notes)
    if format_ == "workbook":
        from delible.readers.workbook import open_workbook

        sheets, notes = open_workbook(file.unpacked(), reading, wanted)
        return Opened(sheets, format_, notes)
    return Opened(_TYPED[format_](file if is_delta(file) else file.unpacked(), reading, wanted), format_, notes)
