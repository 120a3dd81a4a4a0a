"""Lists of ids: one a line, or a table that has the id column."""

import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from delible.disk import PathLike
from delible.errors import InputError
from delible.exact.ids import id_array
from delible.messages import log, notify, quoted, setting, spelled
from delible.readers.cells import tidy
from delible.readers.chunk import Chunk, Loaded, Piece, fold, new_chunk, new_header
from delible.readers.delimited import open_delimited
from delible.readers.files import File
from delible.readers.ids import read_ids
from delible.readers.reading import Reading
from delible.readers.remote.addresses import scheme_of
from delible.readers.remote.results import QueryResult
from delible.readers.sources import expand, file_format, open_source
from delible.readers.text import Text

_TITLE_LINES = 30


def tidy_ids(ids: Any) -> list[str]:
    """The distinct ids, written as they are when read from a table."""
    tidied: pa.Array = tidy(id_array(ids))
    if tidied.null_count:
        raise InputError("An id is blank.")
    return tidied.unique().to_pylist()


def read_id_list(path: PathLike, id_column: str, query: str | None = None) -> list[str]:
    """From a file, an object in S3, or a database's `query`. The path "-" is standard input."""
    if str(path) != "-" and not scheme_of(path) and stat.S_ISDIR(Path(path).stat().st_mode):
        raise InputError(f"{path} is a folder. Give one file of ids.")
    ids: list[str] = []
    sources = expand(path, query)
    if scheme_of(path) == "s3" and sources[0].path.is_relative_to(path) and sources[0].path != Path(path):
        raise InputError(f"{path} is a folder. Give one file of ids.")
    for source in sources:
        for chunk in _chunks(source, id_column):
            names = chunk.header.names
            # A failed export may be {"error": "..."}.
            is_json = isinstance(source, File) and chunk.header.labels and file_format(source) == "JSON"
            is_bare = len(names) == 1 and not is_json
            own = read_ids(chunk, name := names[0] if is_bare else chunk.header.require(id_column))
            if doubt := chunk.doubts.listed.get(name):
                raise InputError(doubt)
            if own.null_count and len(names) > 1:
                raise InputError(f"{chunk.where(own.is_null())}: the id is blank. Fill it in, or remove the row.")
            ids += own.drop_null().to_pylist()
    return ids


def _chunks(file: File | QueryResult, id_column: str) -> Iterator[Chunk]:
    if isinstance(file, QueryResult):
        pieces, _, notes = open_source(file, Reading(), [id_column])
    else:
        read = _open_text if file_format(file) == "text" else _open_table
        pieces, notes = read(replace(file, partitions=""), id_column)
    for note in notes:
        notify(note if spelled(note) == note else note.rpartition(". ")[0] + ".")  # a list takes no settings
    for chunk in (chunk for piece in pieces for chunk in piece.chunks()):
        if unseen := chunk.doubts.unseen:
            raise InputError(
                f"{file.name} {unseen}, so some of its people may not be meant. Copy the ids to a CSV file."
            )
        yield chunk


def _open_table(file: File, id_column: str) -> tuple[Sequence[Piece], list[str]]:
    pieces, _, notes = open_source(file, Reading(stray_rows="keep"), [id_column])
    is_named = any(piece.header.find(id_column) for piece in pieces)
    if file_format(file) == "workbook" and not is_named:  # a guessed header may be a person
        pieces, _, notes = open_source(file, Reading(header=False), [])
        if any(fold(id_column) in map(fold, _first_row(piece)) for piece in pieces):
            return [], notes
        if any(setting("Reading.sheet") in note for note in notes):  # the first may be a cover
            raise InputError(f"{file.name} has several sheets, and the first has no column {quoted(id_column)}.")
    return pieces, notes


def _first_row(piece: Piece) -> list[str]:
    return [str(cells.values[0]) for cells in next(piece.chunks()).columns.values() if len(cells.values)]


def _open_text(file: File, id_column: str) -> tuple[Sequence[Piece], list[str]]:
    notes: set[str] = set()
    with file.open() as stream:
        lines = b"".join(Text(file, stream, None, notes).blocks()).decode().split("\n")
    filled = {number: text for number, line in enumerate(lines, 1) if (text := line.strip())}
    if not filled:
        raise InputError(
            f"{file.name} is empty, as after a failed export. To list nobody, give just the line {quoted(id_column)}."
        )
    if separator := _separator(list(filled.values())[:_TITLE_LINES], id_column):
        log.info(f"Reading the column {quoted(id_column)} of {file.name}.")
        ranges, more = open_delimited(file, Reading(separator=separator, stray_rows="keep"), [id_column])
        header = ranges[0].header
        optional = frozenset(header.names) - {header.require(id_column)}  # a row may end after its id
        return [replace(one, header=replace(header, unnamed=optional)) for one in ranges], [*notes, *more]
    return [_one_a_line(file, filled, id_column, notes)], list(notes)


def _separator(lines: list[str], id_column: str) -> str | None:
    """That of a header with several names, the id's among them. Only shorter lines, as titles are, may be above it."""
    for separator in ",;\t|":
        widest = 1
        for line in lines:
            names = [fold(_unquoted(cell.strip())) for cell in line.split(separator)]
            if fold(id_column) in names and len(names) > widest:
                return separator
            widest = max(widest, sum(map(bool, names)))
    return None


def _one_a_line(file: File, lines: dict[int, str], id_column: str, notes: set[str]) -> Loaded:
    """A line is one id, commas and all."""
    ids = {number: _unquoted(line) for number, line in lines.items()}
    if fold(ids[first := min(ids)]) == fold(id_column):
        del ids[first]
    elif again := [number for number, id_ in ids.items() if fold(id_) == fold(id_column)]:
        notes.add(f"{file.name}, line {again[0]} looks like a header, but it and the lines above are read as ids.")
    elif all(re.search("[,;\t|]", line) for line in lines.values()):
        notes.add(f"{file.name} has no column {quoted(id_column)}, so each whole line is read as one id.")
    column, header = pa.array(ids.values(), pa.string()), new_header(file.name, [id_column])
    return Loaded(new_chunk(header, [column], np.array(list(ids)), "line", Reading()))


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text
