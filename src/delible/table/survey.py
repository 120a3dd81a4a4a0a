"""A first pass over the input, which counts for each column how many cells fit each form. Surveys add up."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.exact.ids import TEXT
from delible.readers import limits
from delible.readers.cells import BLANKS, FORMS, MARKS, Cells, without
from delible.readers.chunk import Chunk, Piece
from delible.readers.dates import count_placeholders, has_short_years
from delible.readers.ids import read_ids
from delible.readers.numbers import OPEN_END
from delible.readers.strays import remark_on_sums, without_strays
from delible.table.identifying import Owners, owners_of, owners_of_digits

#: More distinct texts than this are not listed.
MANY = limits.CATEGORIES + len(BLANKS + MARKS)
_MANY_VALUES = limits.CLASSES + len(BLANKS + MARKS)  # the same for numbers and dates, which are seldom categories
_NO_LABELS = frozenset(BLANKS + MARKS)
_CERTAINLY_DECIMAL = re.compile(r"\d\.(\d\d?|\d{4,})$")


@dataclass
class Evidence:
    """What one column's cells look like."""

    filled: int = 0  # cells that a number, boolean or date would not call blank
    fits: Counter[str] = field(default_factory=Counter)  # cells by form
    texts: set[str] = field(default_factory=set)  # distinct; one more than MANY at most
    misfits: set[str] = field(default_factory=set)  # likewise, of the cells that fit no form
    signs: set[str] = field(default_factory=set)  # "number" or "date" if its two forms differ, and see `_examine`
    marks: set[str] = field(default_factory=set)  # those of `NO_VALUES` that it has, but for its `errors`
    errors: set[str] = field(default_factory=set)  # those of `MARKS`
    open_ended: int = 0  # numbers such as <4
    placeholders: Counter[str] = field(default_factory=Counter)  # dates such as 9999-12-31
    owners: Owners = field(default_factory=Owners)

    @cached_property
    def labels(self) -> set[str]:
        """The texts that would be categories. Ask only once the surveys are added up."""
        return {text for text in self.texts if text.lower() not in _NO_LABELS}

    @property
    def many(self) -> bool:
        """Whether there are more texts than are listed."""
        return len(self.texts) > MANY or "unlisted" in self.signs

    def fitting(self, kind: str) -> int:
        return max(self.fits[form] for form in FORMS[kind])

    def add(self, other: "Evidence") -> None:
        self.filled += other.filled
        self.fits += other.fits
        self.signs |= other.signs
        self.marks |= other.marks
        self.errors |= other.errors
        self.open_ended += other.open_ended
        self.placeholders += other.placeholders
        self.owners.add(other.owners)
        for own, more in ((self.texts, other.texts), (self.misfits, other.misfits)):
            if len(own) <= MANY:
                own.update(sorted(more - own)[: MANY + 1 - len(own)])


@dataclass
class Survey:
    rows: int = 0  # with an id
    blank_ids: int = 0
    first_blanks: str = ""  # their place
    columns: dict[str, Evidence] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)

    def add(self, other: "Survey") -> None:
        self.rows += other.rows
        self.blank_ids += other.blank_ids
        self.first_blanks = self.first_blanks or other.first_blanks
        self.notes |= other.notes
        for name, evidence in other.columns.items():
            self.columns.setdefault(name, Evidence()).add(evidence)


def _count(values: pa.Array) -> int:
    return len(values) - values.null_count


def _distinct(values: pa.Array, most: int = MANY) -> set[str]:
    """A glance at the first cells usually shows that there are many."""
    distinct = values[: 2 * most].drop_null().unique()
    if len(distinct) <= most:
        distinct = values.drop_null().unique()
    return set(distinct[: most + 1].cast(TEXT).to_pylist())


def _examine(cells: Cells) -> Evidence:
    if cells.typed == "other":
        return Evidence(_count(cells.values), signs={"other"})
    evidence = Evidence(_count(cells.filled), signs={"categorical"} if cells.categorical else set())
    if cells.typed:
        evidence.fits.update(dict.fromkeys(FORMS[cells.typed], evidence.filled))
        evidence.texts = _distinct(cells.filled, _MANY_VALUES)
    elif cells.plain is not None:
        _examine_plain(cells, evidence)
    else:
        _examine_text(cells, evidence)
    if (cells.typed or cells.plain is not None) and len(evidence.texts) > _MANY_VALUES:
        if "zeros" in evidence.signs:
            evidence.texts = _distinct(cells.codes)
        else:
            evidence.signs.add("unlisted")
    if not cells.typed and cells.filled.null_count > cells.values.null_count:
        marks = _distinct(Cells(cells.values.filter(cells.filled.is_null()), cells.reading).categories)
        evidence.errors = {mark for mark in marks if mark.lower() in MARKS}
        evidence.marks = marks - evidence.errors
    if evidence.fitting("date"):
        evidence.placeholders.update(count_placeholders(cells.read(max(FORMS["date"], key=evidence.fits.__getitem__))))
    return evidence


def _examine_plain(cells: Cells, evidence: Evidence) -> None:
    """The usual case, so it avoids passes over the text."""
    evidence.texts = _distinct(Cells(cells.values[: 2 * _MANY_VALUES], cells.reading).codes, _MANY_VALUES)
    if len(evidence.texts) <= _MANY_VALUES:
        evidence.texts = _distinct(Cells(cells.values.unique(), cells.reading).codes, _MANY_VALUES)
    evidence.fits["point"] = evidence.filled
    if any(map(_CERTAINLY_DECIMAL.search, evidence.texts)):
        return
    if not pc.any(pc.match_substring(cells.values.cast(TEXT), ".")).as_py():
        evidence.fits["comma"] = evidence.filled
        led = Cells(cells.values.filter(pc.starts_with(cells.values.cast(TEXT), "0")).unique()).codes
        if pc.any(pc.match_substring_regex(led, r"^0\d+$")).as_py():
            evidence.signs.add("zeros")  # postcodes and the like
    else:
        evidence.fits["comma"] = _count(cells.read("comma"))
        evidence.signs.add("number")


def _examine_text(cells: Cells, evidence: Evidence) -> None:
    """Each distinct text is parsed once."""
    counted = cells.texts.drop_null().value_counts()
    distinct, counts = Cells(counted.field("values"), cells.reading), counted.field("counts")
    evidence.texts, misfit = _distinct(cells.codes), distinct.values.is_valid()
    for kind, forms in FORMS.items():
        for form in forms:
            evidence.fits[form] = pc.sum(counts.filter(distinct.read(form).is_valid()), min_count=0).as_py()
            misfit = pc.and_(misfit, distinct.read(form).is_null())
        if not distinct.read(forms[0]).equals(distinct.read(forms[-1])):
            evidence.signs.add(kind)
    if has_short_years(distinct.values.filter(pc.coalesce(*map(distinct.read, FORMS["date"])).is_valid())):
        evidence.signs.add("short years")
    is_number = pc.coalesce(*map(distinct.read, FORMS["number"])).is_valid()
    open_ended = pc.and_(is_number, pc.match_substring_regex(distinct.values, OPEN_END))
    evidence.open_ended = pc.sum(counts.filter(open_ended), min_count=0).as_py()
    evidence.misfits = _distinct(distinct.values.filter(misfit))
    if pc.any(pc.match_substring_regex(distinct.values, r"^0\d+$")).as_py():
        evidence.signs.add("zeros")


def people_in(chunk: Chunk, id_column: str | None, before: int) -> tuple[Chunk, pa.Array, Survey]:
    """The rows that are people, their ids, and a count of those with none. Row numbers go on from `before`."""
    chunk = without_strays(chunk, id_column)
    if id_column is None:
        return chunk, pa.array(np.arange(len(chunk)) + before + 1), Survey()
    if not (ids := read_ids(chunk, id_column)).null_count:
        return chunk, ids, Survey()
    blanks = Survey(blank_ids=ids.null_count, first_blanks=chunk.where(ids.is_null(), total=False))
    return chunk.filter(ids.is_valid()), ids.drop_null(), blanks


def survey_piece(piece: Piece, id_column: str | None, columns: Sequence[str], inferring: bool) -> Survey:
    """Only for `inferring` a schema does it matter whose the values are."""
    survey = Survey()
    for chunk in piece.chunks():
        chunk, ids, blanks = people_in(chunk, id_column, 0)
        found = {name: _examine(chunk.cells(name)) for name in columns}
        for name, evidence in found.items():
            remark_on_sums(chunk, name)
            if inferring:
                people = pa.array(chunk.lines) if id_column is None else ids
                evidence.owners = _owners(name, chunk.cells(name), evidence, people)
        survey.add(blanks)
        survey.add(Survey(len(chunk), columns=found, notes=chunk.notes))
    return survey


def _owners(name: str, cells: Cells, evidence: Evidence, ids: pa.Array) -> Owners:
    if cells.typed in ("other", "date", "boolean") or not evidence.filled:
        return Owners()
    if evidence.fits["point"] == evidence.filled and not cells.categorical and "zeros" not in evidence.signs:
        return owners_of_digits(name, cells.read("point"), ids)
    return owners_of(without(cells.categories, MARKS), ids) if cells.categorical or not evidence.many else Owners()
