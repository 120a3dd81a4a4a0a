"""Finding the few rows that a step of the coefficients may take over a knot, without a pass over all.

For any invertible U, a step s moves a row x's margin by at most |U⁻ᵀx| · |Us|. The Hessian's factor makes that tight.
So a row's *slack*, its room from the knots over its own length, is how far the coefficients can go from where they
were when it was last looked at. Rows are listed by their first slack, and only the head of the list is ever at risk.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from delible.compute.jit import kernel
from delible.compute.simd import LANES, fma, lane_sum, load, splat
from delible.linear.cells import Problem, clearances
from delible.linear.rows import Part, gather

_SAFETY = 1.01  # far more than the rounding in any length
_MARKS = 256


class Band:
    """`_marks` has past coefficients, times U. A row's stamp says from which of them its slack is measured."""

    def __init__(self, part: Part, problem: Problem, factor: np.ndarray, coefficients: np.ndarray) -> None:
        self._part, self._factor, self._centre = part, np.ascontiguousarray(factor), coefficients
        lengths = _lengths(part, problem.origin, factor)
        slacks = clearances(part, problem, coefficients) / lengths
        order = slacks.argsort()
        self._slots, self._lengths, self._first_slacks = part.slots[order], lengths[order], slacks[order]
        self._slacks, self._stamps = self._first_slacks.copy(), np.zeros(len(order), np.uint8)
        self._marks, self._distances, self._marked = np.zeros((_MARKS, len(factor))), np.zeros(_MARKS), 1
        self._head, self._changes = 0, 0
        self._chosen, self._chosen_slots = np.zeros((2, len(order)), np.uint32)
        self._count, self._added = 0, np.empty(0, np.uint32)

    @staticmethod
    def pays(rows: int, unknowns: int) -> bool:
        """Whether a pass over all rows would cost much more than a solve."""
        return rows >= max(1000, unknowns**2)

    @property
    def worn(self) -> bool:
        """Whether so many rows have changed that a new band would soon pay for itself."""
        return self._changes > 200 + len(self._slots) // 20 or len(self._added) > 200 + len(self._slots) // 500

    def amend(self, slots: np.ndarray, sign: int) -> None:
        """New rows are always looked at. Erased ones stay listed, but have no weight."""
        self._changes += len(slots)
        if sign > 0:
            self._added = np.concatenate([self._added, slots])

    def at_risk(self, coefficients: np.ndarray) -> Part:
        """Some rows, among which are all that these coefficients may not leave well within their present cells."""
        if self._marked == _MARKS:
            self._keep_last_mark()
        drift = _mark(self._factor, coefficients, self._centre, self._marks, self._marked, self._distances)
        listed = self._slots, self._first_slacks, self._slacks, self._stamps
        self._head, self._count = _choose(*listed, self._head, drift, self._distances, self._chosen, self._chosen_slots)
        slots = self._chosen_slots[: self._count]
        return self._part.at(np.concatenate([slots, self._added]) if len(self._added) else slots)

    def note(self, rooms: np.ndarray) -> None:
        """The coefficients last asked about were taken up, and left the rows at risk this much room."""
        _restamp(self._chosen[: self._count], rooms, self._lengths, self._marked, self._slacks, self._stamps)
        self._marked += 1

    def _keep_last_mark(self) -> None:
        """Measure from the last mark those slacks that are not from the first. `_distances` are from it already."""
        self._distances[[0, -1]] = 0
        stamps = self._stamps[: self._head]
        self._slacks[: self._head] -= self._distances[stamps]
        np.minimum(stamps, 1, out=stamps)
        self._marks[1], self._marked = self._marks[-1], 2


def _lengths(part: Part, origin: np.ndarray, factor: np.ndarray) -> np.ndarray:
    inverse = solve_triangular(factor, np.eye(len(factor)), check_finite=False)
    squares, ones = np.empty(len(part.slots)), np.ones(1024)
    for first in range(0, len(part.slots), len(ones)):
        rows = np.empty((len(slots := part.slots[first : first + len(ones)]), len(factor)))
        gather(part.values, slots, origin, ones, rows)
        rows = rows @ inverse
        np.einsum("ij,ij->i", rows, rows, out=squares[first : first + len(ones)])
    return np.sqrt(squares) * _SAFETY + 1e-150


@kernel
def _mark(
    factor: np.ndarray,
    coefficients: np.ndarray,
    centre: np.ndarray,
    marks: np.ndarray,
    last: int,
    distances: np.ndarray,
) -> float:
    """Write a mark, and measure its distance to each before it. Gives that to the first."""
    width = len(centre)
    for row in range(width):
        total = splat(0.0)
        for column in range(row & -LANES, width, LANES):
            step = load(coefficients, column, LANES) - load(centre, column, LANES)
            total = fma(load(factor, row * width + column, LANES), step, total)
        marks[last, row] = lane_sum(total)
    for mark in range(last):
        total = splat(0.0)
        for column in range(0, width, LANES):
            gap = load(marks, last * width + column, LANES) - load(marks, mark * width + column, LANES)
            total = fma(gap, gap, total)
        distances[mark] = math.sqrt(lane_sum(total))
    return distances[0]


@kernel
def _choose(
    slots: np.ndarray,
    first_slacks: np.ndarray,
    slacks: np.ndarray,
    stamps: np.ndarray,
    head: int,
    drift: float,
    distances: np.ndarray,
    chosen: np.ndarray,
    chosen_slots: np.ndarray,
) -> tuple[int, int]:
    """Gives the length of the list's head, and how many were chosen from it."""
    while head < len(slots) and not drift < first_slacks[head]:
        head += 1
    count = np.uint64(0)
    for at in range(head):
        chosen[count] = at
        count += np.uint64(not distances[stamps[at]] < slacks[at])
    for at in range(count):
        chosen_slots[at] = slots[chosen[at]]
    return head, int(count)


@kernel
def _restamp(
    chosen: np.ndarray, rooms: np.ndarray, lengths: np.ndarray, stamp: int, slacks: np.ndarray, stamps: np.ndarray
) -> None:
    for at, row in enumerate(chosen):
        slacks[row], stamps[row] = rooms[at] / lengths[row], stamp
