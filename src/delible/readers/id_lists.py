"""Lists of ids: one a line, or a table that has the id column."""

import csv
import io
import sys
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from delible.errors import InputError
from delible.exact.ids import id_array
from delible.messages import log, quoted
from delible.readers.cells import tidy
from delible.readers.chunk import fold
from delible.readers.ids import read_ids
from delible.readers.reading import Reading
from delible.readers.sources import file_format, open_source
from delible.readers.text import Text


def tidy_ids(ids: Any) -> list[str]:
    """The distinct ids, written as they are when read from a table."""
    tidied: pa.Array = tidy(id_array(ids))
    if tidied.null_count:
        raise InputError("An id is blank.")
    return tidied.unique().to_pylist()


def read_id_list(path: Path, id_column: str) -> list[str]:
    """The path "-" is standard input."""
    if str(path) == "-":
        return _from_text("standard input", io.BytesIO(sys.stdin.buffer.read()), id_column)
    if not path.is_file() or file_format(path) == "text":  # it may be a pipe
        return _from_text(str(path), io.BytesIO(path.read_bytes()), id_column)
    ids = []
    for piece in open_source(path, str(path), Reading(), [id_column]).pieces:
        names = piece.header.names
        if file_format(path) == "XLSX" and len(names) == 1 and not piece.header.find(id_column):
            piece = open_source(path, str(path), Reading(header=False), []).pieces[
                0
            ]  # a guessed header may be a person
        name = piece.header.names[0] if len(names) == 1 else id_column
        ids += [id_ for chunk in piece.chunks() for id_ in read_ids(chunk, name).drop_null().to_pylist()]
    return ids


def _from_text(source: str, stream: IO[bytes], id_column: str) -> list[str]:
    notes: set[str] = set()
    text = b"".join(Text(source, stream, None, notes).blocks()).decode().lstrip()
    if not text:
        raise InputError(
            f"{source} is empty, as after a failed export. To list nobody, give just the line {quoted(id_column)}."
        )
    for note in notes:
        log.warning(note.partition(" If wrong")[0])
    first, _, rest = text.partition("\n")
    try:
        for separator in ",;\t|":
            names = [fold(name) for name in next(csv.reader([first], delimiter=separator, skipinitialspace=True), [])]
            if fold(id_column) in names:
                log.info(f"Reading the column {quoted(id_column)} of {source}.")
                if len(names) == 1:
                    return _lines(rest)
                return _column(source, rest, separator, names.index(fold(id_column)), len(names))
    except csv.Error as error:
        raise InputError(f"{source} is not a readable list of ids: {error}.") from None
    return _lines(text)


def _lines(text: str) -> list[str]:
    """A line is one id, commas and all. A spreadsheet puts such an id in quotes."""
    lines = (line.strip() for line in text.split("\n"))
    ids = (line[1:-1].replace('""', '"') if len(line) > 1 and line[0] == line[-1] == '"' else line for line in lines)
    return [id_ for id_ in ids if id_.strip()]


def _column(source: str, text: str, separator: str, place: int, width: int) -> list[str]:
    reader, ids = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True), []
    for row in reader:
        if "".join(row).strip():
            if len(row) <= place or not row[place].strip() or "".join(row[width:]).strip():
                raise InputError(f"{source}, line {reader.line_num + 1}: the id is blank, or there are too many cells.")
            ids.append(row[place])
    return ids
