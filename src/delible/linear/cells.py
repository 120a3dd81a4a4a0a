"""Passes that find each row's cell of the broken line, and move rows between cells in the exact equations."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from delible.compute.jit import inline, kernel
from delible.compute.simd import LANES, absolute, fma, lane_sum, load, prefetch, splat
from delible.linear.equations import Equations, Terms
from delible.linear.line import LEFT, PULL, RIGHT, ROOT, Cell, cell_at
from delible.linear.rows import Part, centred, fetch_ahead, margin

#: A margin is clear of a knot when it is farther off than this share of its terms' sizes: 512 roundings.
CLEARANCE = 2.0**-44


class Problem(NamedTuple):
    """One class against the rest."""

    code: int
    origin: np.ndarray
    line: np.ndarray
    grouped: bool  # whether the class and the rest are summed apart


@dataclass
class Moves:
    """What a step of the coefficients does to the rows."""

    crossed: int  # how many rows are in another cell after it
    leap: float  # the most that one of those moved
    unclear: int  # how many are not clear of a knot after it
    marginal: int  # how many crossed, but by only a small part of their clearance
    change: Equations

    def merge(self, other: Self) -> "Moves":
        counts = self.unclear + other.unclear, self.marginal + other.marginal
        return Moves(self.crossed + other.crossed, max(self.leap, other.leap), *counts, self.change.merge(other.change))


def add_rows(part: Part, problem: Problem, coefficients: np.ndarray, sign: int, equations: Equations) -> Equations:
    """Add rows to the equations, or take them out, in the cells that these coefficients put them in."""
    terms = _empty_terms(len(part.slots))
    count = _list_cells(*part, *problem, coefficients, sign, *terms)
    return equations.add(part.values, _first(terms, count))


def move_rows(
    part: Part, problem: Problem, before: np.ndarray, after: np.ndarray, most_leap: float, equations: Equations
) -> Moves:
    """Move the rows that a step takes over a knot, unless one leaps farther than `most_leap`."""
    return move_rows_and_measure(part, problem, before, after, most_leap, equations)[0]


def move_rows_and_measure(
    part: Part, problem: Problem, before: np.ndarray, after: np.ndarray, most_leap: float, equations: Equations
) -> tuple[Moves, np.ndarray]:
    """Also gives the `clearances` after the step."""
    terms, rooms = _empty_terms(2 * len(part.slots)), np.empty(len(part.slots))
    count, crossed, leap, unclear, marginal = _list_moves(*part, *problem, before, after, rooms, *terms)
    if count and leap <= most_leap:
        equations.add(part.values, _first(terms, count))
    return Moves(crossed, leap, unclear, marginal, equations), rooms


def clearances(part: Part, problem: Problem, coefficients: np.ndarray) -> np.ndarray:
    """How far each row's margin can move and still be well clear of the knots. Infinite if it has no weight."""
    rooms = np.empty(len(part.slots))
    _list_moves(*part, *problem, coefficients, coefficients, rooms, *_empty_terms(0))
    return rooms


def _empty_terms(count: int) -> Terms:
    return Terms(np.empty(count, np.uint32), np.empty(count), np.empty((count, 1)), np.empty(count, np.int32))


def _first(terms: Terms, count: int) -> Terms:
    return Terms(terms.slots[:count], terms.scales[:count], terms.targets[:count], terms.bins[:count])


@inline
def _list_term(terms: tuple, count: int, slot: int, weight: float, side: float, cell: Cell, bin_: int) -> int:
    """Within a cell, a row is one of weighted least squares. Beyond the last knot it is nothing."""
    if cell[ROOT] == 0:
        return count
    slots, scales, targets, bins = terms
    slots[count], scales[count], bins[count] = slot, math.sqrt(weight) * cell[ROOT], bin_
    targets[count, 0] = side * cell[PULL] / (cell[ROOT] * cell[ROOT])
    return count + 1


@inline
def _scores(
    values: np.ndarray, slot: int, origin: np.ndarray, before: np.ndarray, after: np.ndarray
) -> tuple[float, float, float]:
    """A row's `margin` by two sets of coefficients, and its clearance by the second."""
    old = new = size = splat(0.0)
    for column in range(0, len(origin), LANES):
        lanes, factors = centred(values, slot, origin, column), load(after, column, LANES)
        old, new = fma(lanes, load(before, column, LANES), old), fma(lanes, factors, new)
        size = size + absolute(lanes * factors)
    return lane_sum(old), lane_sum(new), CLEARANCE * (16 + lane_sum(size))


@kernel
def _list_cells(
    slots: np.ndarray,
    values: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    code: int,
    origin: np.ndarray,
    line: np.ndarray,
    grouped: bool,
    coefficients: np.ndarray,
    sign: int,
    *terms: np.ndarray,
) -> int:
    count = 0
    for slot in slots:
        if weights[slot]:
            side, group = (1.0, 1 + grouped) if codes[slot] == code else (-1.0, 1)
            cell = cell_at(line, side * margin(values, slot, origin, coefficients))
            count = _list_term(terms, count, slot, weights[slot], side, cell, sign * group)
    return count


@kernel
def _list_moves(
    slots: np.ndarray,
    values: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    code: int,
    origin: np.ndarray,
    line: np.ndarray,
    grouped: bool,
    before: np.ndarray,
    after: np.ndarray,
    rooms: np.ndarray,
    *terms: np.ndarray,
) -> tuple[int, int, float, int, int]:
    count, crossed, leap, unclear, marginal = 0, 0, 0.0, 0, 0
    for at, slot in enumerate(slots):
        soon = fetch_ahead(values, slots, at)
        prefetch(codes, soon)
        prefetch(weights, soon)
        rooms[at] = np.inf
        if weights[slot]:
            side, group = (1.0, 1 + grouped) if codes[slot] == code else (-1.0, 1)
            old, new, clearance = _scores(values, slot, origin, before, after)
            was, now = cell_at(line, side * old), cell_at(line, side * new)
            room = min(side * new - now[LEFT], now[RIGHT] - side * new)
            rooms[at], unclear = room - 2 * clearance, unclear + (not room > clearance)
            if was[LEFT] != now[LEFT]:
                crossed, leap = crossed + 1, max(leap, abs(new - old))
                marginal += was[LEFT] - clearance / 8 < side * new < was[RIGHT] + clearance / 8
                count = _list_term(terms, count, slot, weights[slot], side, was, -group)
                count = _list_term(terms, count, slot, weights[slot], side, now, group)
    return count, crossed, leap, unclear, marginal
