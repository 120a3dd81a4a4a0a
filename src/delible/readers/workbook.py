"""Workbooks: XLSX, XLS and ODS. A sheet is small enough to be read whole."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_rowcol_to_cell

from delible.errors import InputError
from delible.messages import listed, quoted, setting
from delible.readers import limits
from delible.readers.chunk import Doubts, Loaded, new_chunk
from delible.readers.files import File, open_zip
from delible.readers.grid import find_layout
from delible.readers.markup import Markup, Place, ods_markup, xls_markup, xlsx_markup
from delible.readers.reading import Reading

Grid = list[list[Any]]

_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits
_PADDING = re.compile(r"[A-Za-z]*-?0[0 -]+0")  # such as 00000, 000-00-0000 or C0000
_UNCALCULATED = "has a formula that was never calculated. Recalculate the workbook in a spreadsheet, and save it."
_FORMATTED = (
    "has a number in a format that shows other text, so the id could be either. Save the sheet as CSV to use the ids "
    "as they are shown, or set their format to General."
)


def open_workbook(file: File, reading: Reading, wanted: Sequence[str]) -> tuple[list[Loaded], list[str]]:
    notes: list[str] = []
    grid, markup = _read(file, reading.sheet, notes)
    if not markup.seen:
        unseen = "is an XLSB or non-standard workbook, whose hidden rows and number formats delible cannot see"
        notes.append(f"{file.name} {unseen}. If its ids are shown with leading zeros, save it as XLSX.")
    else:
        unseen = "has hidden or filtered rows" * markup.hidden_rows
    padded, formatted = _pad(grid, markup.formats)
    numbered = enumerate(grid[reading.skip_rows or 0 :], 1 + (reading.skip_rows or 0))
    kept = [(number, row) for number, row in numbered if any(str(cell).strip() for cell in row)]
    _fill_down(grid, markup.merged)
    layout = find_layout(file.name, [(n, list(map(_text, row))) for n, row in kept[:200]], reading, wanted, "row")
    body = kept[layout.start :]
    arrays = [_column([row[place] for _, row in body]) for place in range(len(layout.header.names))]
    chunk = new_chunk(layout.header, arrays, np.array([number for number, _ in body], np.int64), "row", reading)
    notes += _remarks(file.name, markup, padded, body[0][0] - 1 if body else len(grid))
    top = kept[layout.start - 1][0] if layout.start else reading.skip_rows or 0

    def faults(rows: dict[int, int], what: str) -> dict[str, str]:
        """By the names of the columns in which they lie below the header."""
        cells = {at: xl_rowcol_to_cell(row, at) for at, row in rows.items() if row >= top}
        return {
            name: f"{file.name}, cell {cells[at]} {what}" for at, name in enumerate(layout.header.names) if at in cells
        }

    doubts = Doubts(
        faults(markup.placeholders, _UNCALCULATED),
        faults(markup.unsaved, _UNCALCULATED) | faults(formatted, _FORMATTED),
        faults(markup.errors, "has an error, such as #N/A, in place of an id. Correct it, or remove the row."),
        unseen,
    )
    chunk = replace(chunk, freehand=True, doubts=doubts)
    return [Loaded(chunk)] if len(chunk) or any(doubts) else [], notes + layout.notes


def _remarks(source: str, markup: Markup, padded: bool, first_row: int) -> list[str]:
    found = {
        "cells with errors, such as #DIV/0!, which are read as blanks": markup.errors,
        "formulas without saved results, which are read as blanks": markup.unsaved,
        "hidden or filtered rows, which are read too": markup.hidden_rows,
        "numbers that are shown with leading zeros, which are read as shown": padded,
        "merged cells, whose value is read for each of their rows, in their first column": any(
            bottom >= first_row for _, (bottom, _) in markup.merged
        ),
    }
    return [f"{source} has {what}." for what, present in found.items() if present]


def _read(file: File, name: str | None, notes: list[str]) -> tuple[Grid, Markup]:
    if not file.size:
        raise InputError(f"{file.name} is empty. Copy or save it again.")
    try:
        markups, is_ods = _inspect(file)
        with file.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet = book.get_sheet_by_name(_sheet_name(book, file.name, name, notes), load_merged_cells=not is_ods)
            limits.check_sheet(file.name, sheet.total_height, sheet.total_width)
            markup = markups.get(sheet.name, Markup(seen=False))
            if not is_ods:  # whose merged cells calamine cannot read
                markup.merged = sheet.merged_cell_ranges
            return sheet.to_python(skip_empty_area=False), markup
    except InputError:
        raise
    except BaseException as error:
        # Some damage makes calamine panic, which Python sees as a BaseException of a class that cannot be imported.
        faults = (CalamineError, ParseError, ExpatError, KeyError, ValueError, OverflowError, OSError)
        if not isinstance(error, faults) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{file.name} is not a readable workbook ({error}). Save it again without a password, or as CSV."
        ) from None


def _inspect(file: File) -> tuple[dict[str, Markup], bool]:
    """Its sheets' markup, and whether it is ODS.

    Also holds it to the limits: one far-off cell would make calamine allocate all that lies between.
    """
    if not file.head().startswith(b"PK"):
        return xls_markup(file), False
    with open_zip(file, "workbook") as archive:
        is_ods = "content.xml" in archive.namelist()
        return (ods_markup if is_ods else xlsx_markup)(archive, file.name), is_ods


def _sheet_name(book: CalamineWorkbook, source: str, name: str | None, notes: list[str]) -> str:
    """By default the first visible one that has cells."""
    if name is None:
        sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        filled = [one for one in sheets if book.get_sheet_by_name(one.name, load_merged_cells=False).height]
        name = next((one.name for one in filled if one.visible == SheetVisibleEnum.Visible), None)
        others = [one.name for one in filled if one.name != name]
        if name is None:
            raise InputError(
                f"{source} is empty"
                + (f" but for the hidden {listed(others)}. See {setting('Reading.sheet')}." if others else ".")
            )
        if others:
            notes.append(
                f"{source}: read the sheet {quoted(name)} and not {listed(others)}. See {setting('Reading.sheet')}."
            )
    if name not in book.sheet_names:
        raise InputError(f"{source} has no sheet {quoted(name)}. Its sheets are {listed(book.sheet_names, 30)}.")
    return name


def _pad(grid: Grid, formats: dict[Place, str]) -> tuple[bool, dict[int, int]]:
    """The id 1 in the format 00000 is 00001 to all who see it, and in the sheet's CSV.

    Returns whether there are such, and by column a row whose format is of another sort, and is not applied.
    """
    padded, others = False, {}
    for (row, column), code in formats.items():
        cell = grid[row][column] if row < len(grid) and column < len(grid[row]) else None
        if type(cell) not in (int, float) or not (digits := _text(cell)).isdigit():
            continue
        if _PADDING.fullmatch(code := re.sub(r'["\\]', "", code)):
            padded = True
            digits = digits.zfill(places := code.count("0"))
            surplus = len(digits) - places + 1  # all that does not fit goes in the first place
            grid[row][column] = code.replace("0", "{}").format(digits[:surplus], *digits[surplus:])
        elif code != "00" or len(digits) < 2:
            others[column] = row
    return padded, others


def _fill_down(grid: Grid, merged: list[tuple[Place, Place]]) -> None:
    for (top, left), (bottom, _) in merged:
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = grid[top][left]


def _text(cell: Any) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        if not abs(cell) < _EXACT_BELOW:
            return f"{cell:.16E}"  # so that it is not taken for an id
        return str(int(cell)) if cell == int(cell) else repr(cell)
    return str(cell)


def _column(cells: list[Any]) -> pa.Array:
    """Text, but for a column of fractions: as text, 1.234 might be taken for thousands."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells) and any(cell % 1 for cell in cells if cell):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_text, cells), pa.string())
