"""XLSX workbooks. A sheet is small enough to be read whole."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from delible.errors import InputError
from delible.messages import listed, quoted
from delible.readers import limits
from delible.readers.chunk import Loaded, new_chunk
from delible.readers.grid import find_layout, refuse_total
from delible.readers.reading import Reading

_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits


def open_workbook(path: Path, source: str, reading: Reading, wanted: Sequence[str]) -> tuple[list[Loaded], list[str]]:
    try:
        notes = _inspect(path, source)
        grid = _read_sheet(path, source, reading.sheet, notes)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"{source} is not a readable XLSX workbook ({error}). Save it again, or as CSV.") from None
    numbered = enumerate(grid[reading.skip_rows or 0 :], 1 + (reading.skip_rows or 0))
    kept = [(number, row) for number, row in numbered if any(str(cell).strip() for cell in row)]
    layout = find_layout(source, [list(map(_text, row)) for _, row in kept[:200]], reading, wanted)
    body = kept[layout.start :]
    arrays = [_column([row[place] for _, row in body]) for place in range(len(layout.header.names))]
    chunk = new_chunk(layout.header, arrays, np.array([number for number, _ in body]), "row", reading.blank)
    refuse_total(chunk)
    return [Loaded(chunk)] if len(chunk) else [], notes + layout.notes


def _inspect(path: Path, source: str) -> list[str]:
    """Hold the workbook to the limits: one far-off cell would make the reader allocate all that lies between."""
    notes = set()
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(source, path.stat().st_size, unpacked)
        if unpacked > limits.SHEET_BYTES:
            raise InputError(f"{source} unpacks to over the limit of {limits.SHEET_BYTES:,} bytes. Save it as CSV.")
        for name in archive.namelist():
            xml = archive.read(name) if "worksheets/" in name else b""
            rows = columns = 0
            for letters, row in _filled_cells(xml):
                rows, columns = max(rows, row), max(columns, _column_number(letters))
            limits.check_columns(source, columns)
            if rows * columns > limits.SHEET_CELLS:
                raise InputError(f"{source} has a sheet that spans over the limit of {limits.SHEET_CELLS:,} cells.")
            if b' t="e"' in xml:
                notes.add(f"{source} has cells with errors, such as #DIV/0!, which are read as blanks.")
            if re.search(rb"</f>(<v ?/>|<v></v>)?</c>", xml):
                notes.add(f"{source} has formulas without saved results, which are read as blanks.")
    return sorted(notes)


def _filled_cells(xml: bytes) -> list[tuple[bytes, int]]:
    """Each column that holds a value, with its last such row."""
    last = {match[1]: match[2] for match in re.finditer(rb' r="([A-Z]{1,3})([0-9]{1,9})"[^>/]*>', xml)}
    return [(letters, int(row)) for letters, row in last.items()]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _read_sheet(path: Path, source: str, name: str | None, notes: list[str]) -> list[list[Any]]:
    with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
        if name is None:
            visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            filled = [one for one in visible if book.get_sheet_by_name(one).height]
            if not filled:
                return []
            name = filled[0]
            if len(filled) > 1:
                notes.append(f"{source}: read the sheet {quoted(name)} and not {listed(filled[1:])}. See --sheet.")
        if name not in book.sheet_names:
            raise InputError(f"{source} has no sheet {quoted(name)}. Its sheets are {listed(book.sheet_names, 30)}.")
        return book.get_sheet_by_name(name).to_python(skip_empty_area=False)


def _text(cell: Any) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        if abs(cell) >= _EXACT_BELOW:
            return f"{cell:.16E}"  # so that it is not taken for an id
        return str(int(cell)) if cell == int(cell) else repr(cell)
    return str(cell)


def _column(cells: list[Any]) -> pa.Array:
    """Text, but for a column of fractions: as text, 1.234 might be taken for thousands."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells) and any(cell % 1 for cell in cells if cell):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_text, cells), pa.string())
