"""What a linear model may ask of its rows: passes whose answers merge, so that the rows can be anywhere."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from delible.base.records import Records
from delible.compute.jit import inline, kernel
from delible.compute.simd import LANES, as_index, fma, lane_sum, load, prefetch, splat, store
from delible.compute.threads import split, spread

Result = TypeVar("Result")


class Part(NamedTuple):
    """The rows in some slots. The other arrays are by slot."""

    slots: np.ndarray  # uint32
    values: np.ndarray  # float32 or float64, of shape (slots, width)
    targets: np.ndarray  # each class's code as int32; or, for a regression, float64 of shape (slots, outputs)
    weights: np.ndarray  # times any class weight that is fixed

    def at(self, slots: np.ndarray) -> "Part":
        return Part(slots, self.values, self.targets, self.weights)


class Rows(Protocol):
    @property
    def size(self) -> int: ...

    def map(self, function: Callable[[Part], Result]) -> Iterable[Result]:
        """`function` of each of one or more parts, which hold every row once. It may run in another process."""


class RowsInMemory(NamedTuple):
    part: Part
    threads: int = 1

    @property
    def size(self) -> int:
        return len(self.part.slots)

    def map(self, function: Callable[[Part], Result]) -> Iterable[Result]:
        part = self.part
        ranges = split(self.size, part.values.shape[1], self.threads)
        return spread(function, [part.at(part.slots[some]) for some in ranges], self.threads)


class LiveRows:
    """The `Rows` of a model's records. It looks for their slots only if a pass needs them."""

    def __init__(self, arrays: Part, records: Records) -> None:
        self._arrays, self._records, self.size = arrays, records, records.size

    @cached_property
    def part(self) -> Part:
        return self._arrays.at(self._records.members())

    def map(self, function: Callable[[Part], Result]) -> Iterable[Result]:
        return RowsInMemory(self.part, self._records.threads).map(function)


def merged(answers: Iterable[Any]) -> Any:
    """The answers of all parts as one, by their own `merge`."""
    return reduce(lambda total, answer: total.merge(answer), answers)


@inline
def centred(values: np.ndarray, slot: int, origin: np.ndarray, column: int) -> Any:
    """8 of a row's values, less the origin. After the last column, an origin of −1 gives the intercept's 1."""
    width = values.shape[1]
    return load(values, as_index(slot) * width + column, width - column) - load(origin, column, LANES)


@inline
def margin(values: np.ndarray, slot: int, origin: np.ndarray, coefficients: np.ndarray) -> float:
    """A row times the coefficients, in a fixed order."""
    total = splat(0.0)
    for column in range(0, len(origin), LANES):
        total = fma(centred(values, slot, origin, column), load(coefficients, column, LANES), total)
    return lane_sum(total)


@inline
def fetch_ahead(values: np.ndarray, slots: np.ndarray, at: int) -> int:
    """Ask for the start of a row that comes soon, since the slots may be scattered. Gives its slot."""
    slot, width = as_index(slots[min(at + 8, len(slots) - 1)]), values.shape[1]
    for column in range(0, min(width, 128) + LANES - 1, LANES):
        prefetch(values, slot * width + column)
    return slot


@kernel
def gather(values: np.ndarray, slots: np.ndarray, origin: np.ndarray, scales: np.ndarray, rows: np.ndarray) -> None:
    """Fill `rows` with centred rows times their scales, and any further columns with zeros."""
    width = rows.shape[1]
    for at in range(len(slots)):
        fetch_ahead(values, slots, at)
        for column in range(0, len(origin), LANES):
            store(rows, at * width + column, LANES, centred(values, slots[at], origin, column) * splat(scales[at]))
        for column in range(len(origin), width, LANES):
            store(rows, at * width + column, LANES, splat(0.0))


@kernel
def write_margins(values: np.ndarray, origin: np.ndarray, coefficients: np.ndarray, margins: np.ndarray) -> None:
    for row in range(len(values)):
        for output in range(len(coefficients)):
            margins[row, output] = margin(values, row, origin, coefficients[output])
