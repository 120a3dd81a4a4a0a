"""Rows of a text file or a sheet that are not people: totals, footers, and the header once more.

A row of totals would be fitted as one enormous person, and would keep everyone's values after an erasure.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.exact.ids import TEXT
from delible.messages import quoted
from delible.readers.cells import among
from delible.readers.chunk import Chunk
from delible.readers.grid import STRAY_ADVICE

_TOTALS = "(grand |sub-? ?)?totals?|totale|totaal|total général|summe|gesamt(summe|ergebnis)?|итого|合計|合计|总计"
#: A label of totals or of a note. Hardly anybody's id is like that.
_NO_ID = rf"(?i)^({_TOTALS}|(\S+ ){{1,3}}total|[^\d:]{{3,}}:)$"
_RULE = "^[-=_]{2,}$"
#: Among ids with digits these are labels. Among names they may be people.
_ODD_ID = r"(?i)^(sum|all|overall|average|avg|mean|median|count|min|max|std|(grand |sub-?)?totals?[ :(].*)$"
_LAST_LABEL = re.compile(rf"({_TOTALS}|sum):?", re.IGNORECASE)
_NOTE = r"^[#*(©]|: |( \S+){5}"


def without_strays(chunk: Chunk, id_column: str | None) -> Chunk:
    """A repeated header is skipped. The others are refused, unless the reading says what to do with them."""
    if not chunk.freehand or chunk.reading.stray_rows == "keep":
        return chunk
    chunk = _without_headers(chunk)
    if len(chunk) < 3 and id_column is None:
        return chunk
    name = id_column or chunk.header.names[0]
    strays, ids = _last_total(chunk), chunk.cells(name).ids
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():  # patterns are slow, and none of them is a number
        strays |= _labelled(ids) | _notes(chunk, name) | _rules(chunk)
    if not strays.any():
        return chunk
    place = chunk.where(pa.array(strays))
    if chunk.reading.stray_rows is None:
        raise InputError(f"{place}: this looks like a row of totals or a footer, not a person. {STRAY_ADVICE}")
    chunk.notes.add(f"{place}: skipped as totals or footers.")
    return chunk.filter(pa.array(~strays))


def _without_headers(chunk: Chunk) -> Chunk:
    """As when files were joined end to end."""
    names = [name for name in chunk.header.names if name in chunk.header.labels]
    if not any(char.isalpha() for name in names for char in name):
        return chunk
    rows = pa.array(np.arange(len(chunk)))
    for name in names:
        cells = chunk.columns[name]
        if cells.typed or not len(rows := rows.filter(among(cells.ids.take(rows), names))):
            return chunk
    again = pa.array(np.isin(np.arange(len(chunk)), rows))
    texts = [pc.utf8_lower(chunk.columns[name].ids.take(rows)).to_pylist() for name in names]
    headers = {row for row in zip(*texts, strict=True) if len(set(row)) == len(names)}
    if headers - {tuple(pc.utf8_lower(pa.array(names)).to_pylist())}:
        raise InputError(f"{chunk.where(again)}: the header comes again, in another order. Give each table as a file.")
    if len(headers) < len(set(zip(*texts, strict=True))):
        return chunk
    chunk.notes.add(f"{chunk.where(again)}: skipped, since the header comes again there.")
    return chunk.filter(pc.invert(again))


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _labelled(ids: pa.Array) -> np.ndarray:
    labelled = _matches(ids, f"{_NO_ID}|{_ODD_ID}")
    if labelled.any() and 2 * _matches(ids, r"[\d@]").sum() <= len(ids) - labelled.sum():
        return _matches(ids, _NO_ID)
    return labelled


def _notes(chunk: Chunk, name: str) -> np.ndarray:
    """Words alone in their row, where the other rows have no such words."""
    alone = np.full(len(chunk), len(chunk.header.labels) > 1)
    for other in chunk.header.labels - {chunk.header.require(name)}:
        if not (alone := alone & chunk.columns[other].ids.is_null().to_numpy(zero_copy_only=False)).any():
            return alone
    texts = chunk.cells(name).ids
    for pattern in (" ", _NOTE):
        if (worded := _matches(texts, pattern))[~alone].sum() < (~alone).sum() / 10:
            return alone & (worded | _matches(texts, _NOTE))
    return np.zeros(len(chunk), bool)


def _rules(chunk: Chunk) -> np.ndarray:
    """Lines of dashes, such as a database's shell draws under the header."""
    ruled = np.full(len(chunk), len(chunk.columns) > 1)
    for cells in chunk.columns.values():
        if not (ruled := ruled & _matches(cells.ids, _RULE)).any():
            break
    return ruled


def _last_total(chunk: Chunk) -> np.ndarray:
    """At the end, the label may be in any column."""
    strays = np.zeros(len(chunk), bool)
    for cells in chunk.columns.values() if len(chunk) > 2 else ():
        label = cells.values[-1].as_py()
        if isinstance(label, str) and _LAST_LABEL.fullmatch(label.strip()):
            strays[-1] |= pc.sum(pc.equal(cells.values.cast(TEXT), label)).as_py() == 1
    return strays


def remark_on_sums(chunk: Chunk, name: str) -> None:
    """A row of totals without a label that is known shows by its arithmetic."""
    cells = chunk.cells(name)
    if len(chunk) < 7 or (numbers := cells.plain) is None:
        return
    total, most = pc.sum(numbers, min_count=0).as_py(), pc.max(numbers).as_py() or 0
    if most >= 20 and abs(total - 2 * most) < 1e-5 * most and pc.sum(pc.greater(numbers, 0)).as_py() > 6:
        chunk.notes.add(
            f"{chunk.where(pc.equal(numbers, most))}: {quoted(name)} is the sum of the other rows. If this is a row "
            "of totals, remove it: it keeps everyone's values after an erasure."
        )
