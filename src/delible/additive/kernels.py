"""Loops over rows of codes. A row's unknown in a column is that column's start plus its code."""

import numpy as np

from delible.additive.line import SPACING
from delible.compute.jit import pinned
from delible.compute.simd import stack


def sum_effects(codes: np.ndarray, starts: np.ndarray, slots: np.ndarray, effects: np.ndarray) -> np.ndarray:
    sums = np.empty(len(slots))
    _sum_effects(codes, starts, slots.astype(np.int64, copy=False), np.ascontiguousarray(effects), sums)
    return sums


@pinned
def _sum_effects(
    codes: np.ndarray, starts: np.ndarray, slots: np.ndarray, effects: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(slots)):
        own, total = codes[np.uint64(slots[row])], 0.0
        for column in range(len(own)):
            total += effects[np.uint64(starts[column]) + own[column]]
        sums[row] = total


@pinned
def sift_rows(
    slots: np.ndarray,
    scores: np.ndarray,
    knots: np.ndarray,
    cells: np.ndarray,
    expiry: np.ndarray,
    drift: float,
    doubt: float,
) -> int:
    """Note how far the drift may rise before each row reaches a knot. Put first those whose cell may be new."""
    count = 0
    for row in range(len(slots)):
        slot, score = np.uint64(slots[row]), scores[row]
        nearest = min(max(np.rint((score - knots[0]) * (1 / SPACING)), 0.0), len(knots) - 1.0)
        gap = score - (knots[0] + nearest * SPACING)
        expiry[slot], slots[count], scores[count] = abs(gap) + (drift - doubt), slot, score
        count += (abs(gap) <= doubt) | (nearest + (gap > 0) != cells[slot])
    return count


@pinned
def add_rows(
    codes: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    slopes: np.ndarray,
    pulls: np.ndarray,
    matrix: np.ndarray,
    right: np.ndarray,
) -> None:
    """Add each row's slope at every pair of its unknowns, in the upper triangle, and its pull at each of them."""
    unknowns, width = stack(512, np.uint64), codes.shape[1]
    for row in range(len(slots)):
        slope = float(slopes[row])
        for column in range(width):
            unknowns[column] = starts[column] + codes[slots[row], column]
            right[unknowns[column]] += pulls[row]
        for column in range(width if slope else 0):
            line = matrix[unknowns[column]]
            for other in range(column, width):
                line[unknowns[other]] += slope


@pinned
def amend_factor(factor: np.ndarray, row: np.ndarray, sign: float) -> None:
    """Add a row's square to an upper Cholesky factor, or take it out. Rounding may leave NaN. The row is used up."""
    for at in range(len(row)):
        line, rest = factor[at, at:], row[at:]
        cosine = np.sqrt(1 + sign * (rest[0] / line[0]) ** 2)
        sine, secant = rest[0] / line[0], 1 / cosine
        for other in range(len(rest)):
            line[other] = (line[other] + sign * sine * rest[other]) * secant
            rest[other] = cosine * rest[other] - sine * line[other]
        rest[0] = 0.0
