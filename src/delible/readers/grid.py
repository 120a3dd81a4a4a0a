"""Finding the table in a grid of cells, for text files and sheets alike: titles, header, empty rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from delible.errors import InputError
from delible.messages import counted, listed, setting
from delible.readers.cells import BLANKS, NO_VALUES
from delible.readers.chunk import Chunk, Header, fold, new_header
from delible.readers.reading import Reading

Row = Sequence[str]
Numbered = tuple[int, list[str]]  # a row, after the number of its first line

STRAY_ADVICE = (
    f"Remove it, or give {setting('Reading.stray_rows', 'skip')}. If it is a record, give "
    f"{setting('Reading.stray_rows', 'keep')}."
)
_TITLE_ROWS = 30
_VALUE = re.compile(r"[-+−($€£ ]*[.,]?\d[\d.,:/' TZeE+-]*[%)€]?")  # a number or a date, roughly


class Layout(NamedTuple):
    header: Header
    start: int  # the first row of data
    notes: list[str]


def find_layout(
    source: str, numbered: Sequence[Numbered], reading: Reading, wanted: Sequence[str], unit: str
) -> Layout:
    """From a table's first rows, none of them empty. `wanted` are names that the caller expects in the header."""
    if not (rows := [row for _, row in numbered]):
        raise InputError(f"{source} is empty.")
    known = {fold(name) for name in wanted} - {""}
    top = 0 if reading.skip_rows is not None or reading.header is False else _below_titles(rows, known)
    named = reading.header if reading.header is not None else top > 0 or _is_header(rows[0], rows[1:], known)
    notes = (
        [f"{source}: skipped {counted(top, 'row')} above the header. If wrong, give {setting('Reading.skip_rows')}."]
        if top
        else []
    )
    if not named and reading.header is None:
        notes.append(
            f"{source} seems to have no header, so its columns are column_1 and so on. Else give "
            f"{setting('Reading.header', True)}."
        )
    start = top + named
    if named and reading.stray_rows != "keep" and (further := _further_headers(rows[start:], reading)):
        place = f"{source}, {unit}{'s' * (further > 1)} {listed(number for number, _ in numbered[start:][:further])}"
        if reading.stray_rows is None:
            raise InputError(f"{place}: this looks like a further header, not a person. {STRAY_ADVICE}")
        start, notes = start + further, [*notes, f"{place}: skipped as a further header."]
    return Layout(new_header(source, rows[top], named), start, notes)


def _further_headers(body: Sequence[Row], reading: Reading) -> int:
    """How many rows, such as one of units, have only words, above two or more columns that have only values."""
    count = next((at for at, row in enumerate(body[:4]) if _values(row)), 0)
    blanks = {text.lower() for text in reading.blank}
    for row in body[:count]:
        places = [place for place, cell in enumerate(row) if _filled([cell]) and cell.strip().lower() not in blanks]
        below = (_filled([other[place] for other in body[count:] if place < len(other)]) for place in places)
        if sum(_values(cells) == len(cells) > 2 for cells in below) < 2:
            return 0
    return count


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip()) and text.lower() not in BLANKS + NO_VALUES]


def _values(row: Row) -> int:
    return sum(bool(_VALUE.fullmatch(cell)) for cell in _filled(row))


def _below_titles(rows: Sequence[Row], known: set[str]) -> int:
    """The fullest row of labels near the top, if only sparse rows lie above it, or else the row with `known` names."""

    def labels(at: int) -> int:
        is_labels = known & set(map(fold, rows[at])) or (not _values(rows[at]) and any(map(_values, rows[at + 1 :])))
        return len(_filled(rows[at])) if is_labels else 0

    top = max(range(min(len(rows), _TITLE_ROWS)), key=labels)
    sparse = min(labels(top) - 1, max(2, labels(top) // 2))
    top = top if all(len(_filled(row)) <= sparse for row in rows[:top]) else 0
    if known and not known & set(map(fold, rows[top])):  # the first of two headers may lack the names
        named = (at for at, row in enumerate(rows[: top + 4]) if known & set(map(fold, row)) and not _values(row))
        return next(named, top)
    return top


def _is_header(first: Row, body: Sequence[Row], known: set[str]) -> bool:
    labels = _filled(first)
    if known & set(map(fold, first)):
        return True
    if len(labels) > 1 and labels == [str(place) for place in range(len(labels))] and list(first) not in body:
        return True  # a data frame's default names
    below = [_filled([row[place] for row in body if place < len(row)]) for place in range(len(first))]
    over_values = _filled([top for top, cells in zip(first, below, strict=True) if 2 * _values(cells) > len(cells)])
    if over_values:
        return _values(over_values) < len(over_values)
    return not _values(first) and not any(top.strip() in cells for top, cells in zip(first, below, strict=True))


def without_empty_rows(chunk: Chunk) -> Chunk:
    empty = None
    for cells in chunk.columns.values():
        blank = (cells.values if cells.typed else cells.ids).is_null()
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return chunk
    return chunk.filter(pc.invert(empty))
