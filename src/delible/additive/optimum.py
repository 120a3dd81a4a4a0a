"""One output's equations, and their optimum.

The effects are *defined* as the true optimum of the penalised loss, rounded to a grid. So any route may find them,
and this one is quick and inexact: Newton's steps, by a factor that may be out of date. What decides is exact. The
equations are sums of whole numbers, so the gradient at any point is known. The penalty then bounds how far the optimum
can be from that point, and the search ends when everything within that bound rounds alike.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsymv, dtrsv
from scipy.linalg.lapack import dpotrf

from delible.additive.digits import Digits
from delible.additive.kernels import add_rows, amend_factor, sift_rows, sum_effects
from delible.additive.line import SLOPE_UNIT, TARGET_UNIT, Line

#: An effect that is this close to halfway is taken to be there, and is rounded up.
_TIE = 2.0**-200
#: The factor is made again after so many rows have come or gone, which also ends what it shows of earlier effects.
_FACTOR_LIFE = 64
_MOST_STEPS, _BOLD_STEPS, _MOST_HALVINGS = 5000, 25, 50
#: For so many steps, a classifier's rough gradient serves, at a third of the cost, while they exceed what it may err.
_ROUGH_STEPS, _ROUGH_ERROR = 8, 2.0**-21


class Rows(NamedTuple):
    """What all outputs share. A slot without a row, or with one of no weight, has zeros."""

    codes: np.ndarray
    starts: np.ndarray
    weights: np.ndarray  # whole numbers


class Penalty(NamedTuple):
    """In the equations' units, as whole numbers."""

    ridges: np.ndarray  # on each unknown's square; none is 0
    ties: tuple[np.ndarray, np.ndarray, np.ndarray]  # pairs of unknowns, lesser first, and what their difference costs

    def diagonal(self) -> np.ndarray:
        first, second, costs = self.ties
        return self.ridges + sum(np.bincount(side, costs, len(self.ridges)) for side in (first, second))


class Optimum:
    """It starts with no rows. `most_weight` is the most that they will ever weigh together."""

    def __init__(self, line: Line, rows: Rows, penalty: Penalty, most_weight: float, start: np.ndarray) -> None:
        self._line, self._rows, self._ridges = line, rows, penalty.ridges
        self._matrix, self._right = np.diag(diagonal := penalty.diagonal()), np.zeros(len(start), np.int64)
        self._matrix[penalty.ties[:2]] = -penalty.ties[2]
        self._bits = min(
            52 - math.frexp(most_weight * line.slopes.max() * len(rows.starts) + 2 * diagonal.max())[1], 30
        )
        self._effects, self._factor, self._age = start + 0.0, np.zeros_like(self._matrix), _FACTOR_LIFE
        # By slot: its cell, its cell in the factor, and how far `_drift` may rise before its score could leave it.
        self._cells, self._factored = np.zeros((2, len(rows.weights)), np.uint8)
        self._expiry, self._drift = np.full(len(rows.weights) if len(line.knots) else 0, np.inf), 0.0

    def amend(self, slots: np.ndarray, targets: np.ndarray, sign: int) -> None:
        """Put rows into the equations, or take them out. Their targets are in `TARGET_UNIT`s."""
        line, (codes, starts, weights) = self._line, self._rows
        if sign > 0:
            scores = sum_effects(codes, starts, slots, self._effects)
            self._cells[slots] = self._factored[slots] = line.knots.searchsorted(scores)
        cells, weights = self._cells[slots], sign * weights[slots]
        sums = weights * line.slopes[cells], weights * (targets - line.levels[cells])
        add_rows(codes, starts, slots, *sums, self._matrix, self._right)
        self._age += len(slots) if len(slots) <= 16 else _FACTOR_LIFE
        for slot in slots.tolist() if self._age < _FACTOR_LIFE else ():
            row = np.zeros(len(self._right))
            row[starts[:-1] + codes[slot]] = math.sqrt(self._rows.weights[slot] * line.slopes[self._factored[slot]])
            amend_factor(self._factor, row, float(sign))
        if len(self._expiry):
            self._expiry[slots] = 0 if sign > 0 else np.inf
        if sign < 0:
            self._cells[slots] = self._factored[slots] = 0

    def solve(self) -> np.ndarray:
        """The rounded optimum."""
        point, is_fresh, last = Digits(self._effects, self._bits), False, math.inf
        gradient, is_exact = self._rough_gradient(), False
        for turn in range(_MOST_STEPS):
            if is_exact and (rounded := self._rounded(point, gradient)) is not None:
                return rounded
            step = self._step(gradient) if self._age < _FACTOR_LIFE else np.full(1, np.nan)
            if not is_fresh and not abs(step).max() <= last / 5:  # the factor is too far out of date
                self._factorise()
                step, is_fresh = self._step(gradient), True
            start, fall, has_crossed, was_exact = point, -(gradient @ step), False, is_exact
            # Back off from a step that goes well past the least loss on its line; in the end, from any that goes past.
            for _ in range(_MOST_HALVINGS):
                point = start.plus(step)
                has_crossed |= self._place_rows(point)
                is_exact = turn >= _ROUGH_STEPS or not len(self._expiry) or abs(step).max() < _ROUGH_ERROR
                gradient = point.residual(self._matrix, self._right) if is_exact else self._rough_gradient()
                if not has_crossed or gradient @ step <= (turn < _BOLD_STEPS) * fall / 2:
                    break
                step, fall = step / 2, fall / 2
            last = abs(step).max() if was_exact else max(abs(step).max(), _ROUGH_ERROR)
            is_fresh &= not has_crossed
        raise ArithmeticError("The additive model's equations could not be solved. Please report this.")

    def _rough_gradient(self) -> np.ndarray:
        return dsymv(1.0, self._matrix.T, self._effects, lower=1) - self._right * (SLOPE_UNIT / TARGET_UNIT)

    def _factorise(self) -> None:
        self._factor[:], self._factored[:], self._age = self._matrix, self._cells, 0
        if dpotrf(self._factor.T, lower=1, clean=0, overwrite_a=1)[1]:
            raise ArithmeticError("The additive model's equations could not be factored. Please report this.")
        self._expiry[self._expiry < np.inf] = self._drift = 0.0

    def _step(self, gradient: np.ndarray) -> np.ndarray:
        return -dtrsv(self._factor.T, dtrsv(self._factor.T, gradient, lower=1), lower=1, trans=1)

    def _place_rows(self, point: Digits) -> bool:
        """Bring every row into the cell that its score at this point is in. True if any was in another."""
        before, self._effects = self._effects, point.less()
        if not len(self._expiry):
            return False
        line, (codes, starts, weights), moves = self._line, self._rows, self._effects - before
        doubt = 2.0**-48 * len(starts) * (len(starts) * abs(self._effects).max() + self._drift + 1)  # from rounding
        rise, drop = np.maximum.reduceat(moves, starts[:-1]).sum(), -np.minimum.reduceat(moves, starts[:-1]).sum()
        self._drift += max(rise, drop) + doubt
        slots = np.flatnonzero(self._expiry <= self._drift)
        scores = sum_effects(codes, starts, slots, self._effects)
        count = sift_rows(slots, scores, line.knots, self._cells, self._expiry, float(self._drift), float(doubt))
        slots, scores = slots[:count], scores[:count]
        cells = line.knots.searchsorted(scores - 2 * doubt).astype(np.uint8)
        for at in np.flatnonzero(cells != line.knots.searchsorted(scores + 2 * doubt)).tolist():
            cells[at] += point.reaches(starts[:-1] + codes[slots[at]], line.knots[cells[at]])
        crossed = np.flatnonzero(cells != self._cells[slots])
        slots, new = slots[crossed], cells[crossed]
        old, self._cells[slots] = self._cells[slots], new
        sums = (
            (line.slopes[new] - line.slopes[old]) * weights[slots],
            (line.levels[old] - line.levels[new]) * weights[slots],
        )
        add_rows(codes, starts, slots, *sums, self._matrix, self._right)
        return len(slots) > 0

    def _rounded(self, point: Digits, gradient: np.ndarray) -> np.ndarray | None:
        """The optimum on the grid, if the gradient at this point is small enough to tell it.

        With e the way from the optimum to the point, convexity gives e · gradient ≥ Σ ridge × e². That bounds each e.
        """
        grid, reach = self._line.grid, 1.01 * np.sqrt((gradient * gradient / self._ridges).sum() / self._ridges)
        if not reach.max() < grid / 4:
            return None
        below = np.floor(self._effects / grid)
        gaps = point.less((below + 0.5) * grid)
        if reach.max() > _TIE and (abs(gaps) <= reach).any():
            return None
        return (below + (gaps >= -reach)) * grid + 0.0
