"""A column's unknowns: its bins, the values or categories that have their own, and its blank.

A bin is split at the highest bit in which its values differ, while it has too many rows. So an edge is a round binary
number that shows no row's value, and it moves only when a count passes a limit.
"""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from delible.additive.settings import Limits

#: A value in a bin with others has an unknown of its own if so many rows share it.
SHARED_FROM = 16
_ANY = 2**62


@dataclass(frozen=True, eq=False)
class Column:
    """A value has one unknown: its own if it is in `values`, or else its bin's, or else the last, as a blank has."""

    lows: np.ndarray  # each bin's least value, from −infinity. A column of categories has none
    values: np.ndarray

    @property
    def size(self) -> int:
        return len(self.lows) + len(self.values) + 1

    def is_like(self, other: "Column") -> bool:
        return np.array_equal(self.lows, other.lows) and np.array_equal(self.values, other.values)

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the unknown changes, and what it is from there on. NaN sorts after infinity."""
        points = np.unique(
            np.concatenate([[-np.inf, np.inf], self.lows, self.values, np.nextafter(self.values, np.inf)])
        )
        codes = self.bins_of(points) if len(self.lows) else np.full(len(points), self.size - 1)
        codes[points.searchsorted(self.values)], codes[-1] = len(self.lows) + np.arange(len(self.values)), self.size - 1
        return points[1:], codes.astype(np.uint16)

    def bins_of(self, values: np.ndarray) -> np.ndarray:
        return self.lows.searchsorted(values, "right") - 1

    def codes(self, values: np.ndarray) -> np.ndarray:
        points, codes = self._steps
        return codes[points.searchsorted(values, "right")]


class Survey(NamedTuple):
    """A column, and the counts of rows that keep it as it is: each unknown's, each split's, and the whole column's."""

    column: Column
    spare: np.ndarray  # how far each count may fall
    counted: np.ndarray  # for each unknown, the counts that its rows are in

    def note(self, codes: np.ndarray) -> None:
        """Count out rows that go. The column may have moved once a count has nothing to spare."""
        self.spare[:] -= self.counted[codes].sum(axis=0)


def survey(values: np.ndarray, is_category: bool, limits: Limits) -> Survey:
    values = np.sort(values).astype(np.float64, copy=False)
    values = values[: values.searchsorted(np.inf)]
    firsts = np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1]]))
    distinct, counts = values[firsts], np.diff(firsts, append=len(values))
    if is_category or not len(values):
        least, patience = _threshold(counts, 1, limits.categories)
        kept = counts >= least
        return _surveyed(Column(np.zeros(0), distinct[kept]), counts[kept] - least, [], patience)

    lows, splits = _split(values, limits.bin_rows)
    bins, (least, patience) = Column(lows, distinct[:0]), _threshold(counts, SHARED_FROM, limits.shared_values)
    shared = np.flatnonzero(counts >= least)
    shared = shared[np.diff(distinct.searchsorted(lows), append=len(distinct))[bins.bins_of(distinct[shared])] > 1]
    homes = np.append(np.arange(len(lows)), bins.bins_of(distinct[shared]))  # each unknown's bin
    others = np.diff(values.searchsorted(lows), append=len(values))
    np.subtract.at(others, homes[len(lows) :], counts[shared])
    below = [((first <= homes) & (homes < stop), excess - 1) for first, stop, excess in splits]
    return _surveyed(
        Column(lows, distinct[shared]), np.append(others - 1, counts[shared] - least).clip(0), below, patience
    )


def _surveyed(column: Column, spare: np.ndarray, splits: list[tuple[np.ndarray, int]], patience: int) -> Survey:
    counted = np.zeros((column.size, len(spare) + len(splits) + 1), np.int8)
    counted[:-1, :-1] = np.column_stack([np.eye(len(spare), dtype=bool), *(below for below, _ in splits)])
    counted[:, -1] = 1
    return Survey(column, np.append(spare, [*(excess for _, excess in splits), patience]), counted)


def _threshold(counts: np.ndarray, least: int, most: int) -> tuple[int, int]:
    """`least`, doubled until at most `most` counts reach it; and how many rows can go before fewer doublings do."""
    if not most:
        return _ANY, _ANY
    patience = _ANY
    while len(counts := counts[counts >= least]) > most:
        patience = int((np.sort(counts)[: len(counts) - most] - least + 1).sum()) - 1
        least *= 2
    return least, 1 << patience.bit_length() >> 1  # a round number, which says little of the rows that then go


def _split(values: np.ndarray, most: int) -> tuple[np.ndarray, list[tuple[int, int, int]]]:
    """The bins of sorted values; and for each split, the range of bins below it and its rows over the limit."""
    lows, splits = [-np.inf], []

    def split(start: int, stop: int) -> None:
        if stop - start > most and values[start] != values[stop - 1]:
            low, high = _place(values[start]), _place(values[stop - 1])
            bit, first = (low ^ high).bit_length() - 1, len(lows) - 1
            edge = _value_at(high >> bit << bit)
            split(start, middle := int(values.searchsorted(edge)))
            lows.append(edge)
            split(middle, stop)
            splits.append((first, len(lows), stop - start - most))

    split(0, len(values))
    return np.array(lows), splits


def _place(value: float) -> int:
    """A float's place among all floats, with 0 at 2⁶³."""
    size = int.from_bytes(struct.pack(">d", abs(value)))
    return 2**63 + (size if value > 0 else -size)


def _value_at(place: int) -> float:
    (size,) = struct.unpack(">d", abs(place - 2**63).to_bytes(8))
    return size if place >= 2**63 else -size
