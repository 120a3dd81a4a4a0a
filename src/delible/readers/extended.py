"""Columns that a file does not hold itself: those of its folders' names, and a pandas index kept as a range."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from delible.messages import quoted
from delible.readers.cells import Cells
from delible.readers.chunk import Chunk, Header, Piece, fold
from delible.readers.reading import Reading

Extra = Mapping[str, str | range | None]


@dataclass(frozen=True)
class Extended:
    """A `Piece` with more columns."""

    header: Header
    piece: Piece
    extra: Extra
    reading: Reading

    @property
    def cells(self) -> int:
        return self.piece.cells

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self.piece.chunks():
            more = {name: Cells(_values(value, chunk.lines), self.reading) for name, value in self.extra.items()}
            yield replace(chunk, header=self.header, columns=chunk.columns | more, notes=chunk.notes | self._notes())

    def _notes(self) -> set[str]:
        return {
            f"{self.header.source} has no column {quoted(name)}, only pandas' note of a range index, so each row's is "
            "made from its place. If another program has sorted the rows, they are other people's. To be sure, save "
            "the frame after reset_index()."
            for name, value in self.extra.items()
            if isinstance(value, range)
        }


def _values(value: str | range | None, lines: np.ndarray) -> pa.Array:
    if isinstance(value, range):
        return pa.array(value.start + (lines - 1) * value.step)
    return pa.repeat(pa.scalar(value, pa.string()), len(lines))


def extend(piece: Piece, extra: Extra, reading: Reading) -> Piece:
    """A column that the file has too is taken from the file."""
    if not (extra := {name: value for name, value in extra.items() if not piece.header.find(name)}):
        return piece
    return Extended(replace(piece.header, names=(*piece.header.names, *extra)), piece, extra, reading)


def partition_values(folders: str) -> Extra:
    """Of a path such as "year=2024/region=north/". They are text, since Arrow would take 007 for 7."""
    if not folders:
        return {}
    import pyarrow.dataset as ds

    names = dict.fromkeys(unquote(folder.partition("=")[0]) for folder in folders.split("/")[:-1])
    partitioning = ds.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    return names | ds.get_partition_keys(partitioning.parse(folders))


def range_index(schema: pa.Schema, rows: int, wanted: Sequence[str]) -> Extra:
    """Only if it is asked for, and still as long as the table: other tools filter rows and leave this metadata."""
    try:
        indexes = json.loads(schema.metadata[b"pandas"])["index_columns"]
        ranges = {
            str(one["name"]): range(one["start"], one["stop"], one["step"]) for one in indexes if type(one) is dict
        }
    except (TypeError, KeyError, ValueError):
        return {}
    return {name: span for name, span in ranges.items() if len(span) == rows and fold(name) in map(fold, wanted)}
