"""What every reader produces: pieces of input, each of which yields chunks of rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.messages import listed, quoted
from delible.readers import limits
from delible.readers.cells import Cells
from delible.readers.reading import Reading

CHUNK_CELLS = 2**21


def fold(name: str) -> str:
    """A name as it is compared when there is no exact match."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def name_order(name: str) -> tuple[list[str | int], str]:
    """A sort key with column_2 before column_10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", fold(name)))], name


@dataclass(frozen=True)
class Header:
    source: str  # for messages only; it is never stored
    names: tuple[str, ...]
    unnamed: frozenset[str] = frozenset()  # columns whose place in the header row is blank
    labels: frozenset[str] = frozenset()  # those that the header row names

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self.names:
            folded.setdefault(fold(name), []).append(name)
        return folded

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name. "" is the first column without one."""
        if name in self._exact:
            return name
        if not name:
            return next((own for own in self.names if own in self.unnamed), None)
        matches = self._folded.get(fold(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.source} has no column {quoted(name)}. Its columns are {listed(self.names, 30)}.")
        return found


def new_header(source: str, labels: Sequence[str], named: bool = True) -> Header:
    limits.check_columns(source, len(labels))
    labels = [unicodedata.normalize("NFC", label).strip().lstrip("\ufeff") if named else "" for label in labels]
    names = tuple(label or f"column_{place}" for place, label in enumerate(labels, 1))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{source} has more than one column named {listed(repeated)}. Rename them.")
    given = frozenset(filter(None, labels))
    return Header(source, names, frozenset(names) - given if named else frozenset(), given)


class Doubts(NamedTuple):
    """What is wrong with a sheet, which matters only for some uses. The first three are messages, by column."""

    values: Mapping[str, str] = {}  # about any use of the column
    ids: Mapping[str, str] = {}  # about its use as the ids
    listed: Mapping[str, str] = {}  # about its use as a list of people
    unseen: str = ""  # why some rows may not be meant in such a list


@dataclass(frozen=True)
class Chunk:
    header: Header
    columns: dict[str, Cells]
    lines: np.ndarray  # where the user finds each row
    unit: str  # "line" or "row"
    reading: Reading
    notes: set[str] = field(default_factory=set)
    freehand: bool = False  # from a text file or a sheet, where any row may be something other than a record
    doubts: Doubts = field(default_factory=Doubts)

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, name: str) -> Cells:
        if doubt := self.doubts.values.get(name := self.header.require(name)):
            raise InputError(doubt)
        return self.columns[name]

    def where(self, wrong: pa.Array, total: bool = True) -> str:
        """The place of the rows that a mask picks."""
        lines = self.lines[pc.indices_nonzero(wrong).to_numpy()][: None if total else 5]
        return f"{self.header.source}, {self.unit}{'s' * (len(lines) > 1)} {listed(lines[:5], total=len(lines))}"

    def filter(self, keep: pa.Array) -> "Chunk":
        columns = {name: Cells(cells.values.filter(keep), cells.reading) for name, cells in self.columns.items()}
        for name, cells in columns.items():
            cells.categorical = self.columns[name].categorical
        return replace(self, columns=columns, lines=self.lines[pc.indices_nonzero(keep).to_numpy()])


def new_chunk(header: Header, arrays: Iterable[pa.Array], lines: np.ndarray, unit: str, reading: Reading) -> Chunk:
    columns = {name: Cells(array, reading) for name, array in zip(header.names, arrays, strict=True)}
    chunk = Chunk(header, columns, lines, unit, reading)
    for name, cells in columns.items():
        if cells.values.type in (pa.string(), pa.large_string()) and cells.values.nbytes > limits.CELL_BYTES:
            lengths = pc.binary_length(cells.values)
            if (pc.max(lengths).as_py() or 0) > limits.CELL_BYTES:
                place = chunk.where(pc.greater(lengths, limits.CELL_BYTES))
                raise InputError(f"{place}: a cell of {quoted(name)} is over the limit of {limits.CELL_BYTES:,} bytes.")
    return chunk


def rows_a_chunk(header: Header) -> int:
    return max(1, CHUNK_CELLS // max(1, len(header.names)))


def cut(header: Header, columns: Sequence[pa.Array], reading: Reading, before: int = 0) -> Iterator[Chunk]:
    """Whole columns as chunks, whose rows are numbered on from `before`."""
    step = rows_a_chunk(header)
    for at in range(0, len(columns[0]) if columns else 0, step):
        arrays = [column[at : at + step] for column in columns]
        yield new_chunk(header, arrays, np.arange(len(arrays[0])) + before + at + 1, "row", reading)


class Piece(Protocol):
    """A part of the input that can be read on its own, again and again, in any process."""

    @property
    def header(self) -> Header: ...

    @property
    def cells(self) -> int:
        """About how many it holds."""

    def chunks(self) -> Iterator[Chunk]: ...


@dataclass(frozen=True)
class Loaded:
    """A `Piece` in memory."""

    chunk: Chunk

    @property
    def header(self) -> Header:
        return self.chunk.header

    @property
    def cells(self) -> int:
        return len(self.chunk) * len(self.chunk.columns)

    def chunks(self) -> Iterator[Chunk]:
        yield self.chunk
