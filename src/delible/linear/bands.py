"""Finding the few rows that a step of the coefficients may take over a knot, without a pass over all.

For any invertible U, a step s moves a row x's margin by at most |U⁻ᵀx| · |Us|. The Hessian's factor makes that tight.
So a row's *slack*, its room from the knots over its own length, is how long a step it is safe from. A band lists
rows in order of slack. As the coefficients drift, more must be looked at, and a narrower band is cut from those.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from delible.linear.cells import Problem, clearances
from delible.linear.rows import Part, gather

_SAFETY = 1.01  # far more than the rounding in any length
_MOST_ADDED = 256


@dataclass
class _Band:
    """Every row with a slack of up to `radius` at `centre`."""

    centre: np.ndarray
    radius: float
    slots: np.ndarray
    slacks: np.ndarray
    looks: int = 0  # rows looked at since the last cut

    def within(self, distance: float) -> np.ndarray:
        return self.slots[: self.slacks.searchsorted(distance, "right")]


class Bands:
    def __init__(self, part: Part, problem: Problem, factor: np.ndarray, coefficients: np.ndarray) -> None:
        self._part, self._problem, self._factor = part, problem, factor
        self._inverse = solve_triangular(factor, np.eye(len(factor)), check_finite=False)
        self._lengths, self._added = np.ones(len(part.values)), np.empty(0, np.uint32)
        self._measure(part.slots)
        self._bands = [self._cut(part.slots, coefficients, math.inf)]

    @staticmethod
    def pay_for(rows: int, unknowns: int) -> bool:
        """Whether a pass over all rows would cost much more than a solve."""
        return rows >= max(1000, unknowns**2)

    @property
    def worn(self) -> bool:
        """Whether it is time for new bands."""
        whole = self._bands[0]
        return len(self._added) > _MOST_ADDED + len(whole.slots) // 500 or whole.looks > 20 * len(whole.slots)

    def amend(self, slots: np.ndarray, sign: int) -> None:
        """New rows are always looked at. Erased ones stay listed, but have no weight."""
        if sign > 0:
            self._added = np.concatenate([self._added, slots])
        else:
            self._lengths[slots] = 1

    def at_risk(self, before: np.ndarray, after: np.ndarray) -> Part:
        """Some rows, among which are all that are not well within the same cell by both sets of coefficients."""
        while (reach := max(self._drift(before), self._drift(after))) > self._bands[-1].radius:
            self._bands.pop()
        slots = (band := self._bands[-1]).within(reach)
        band.looks += len(slots)
        return self._part.at(np.concatenate([slots, self._added]) if len(self._added) else slots)

    def narrow(self, coefficients: np.ndarray) -> None:
        """Cut a band about these coefficients, once looking has cost more than that will."""
        band, drift = self._bands[-1], self._drift(coefficients)
        radius = min(drift, band.radius - drift)
        slots = band.within(drift + radius)
        if radius > drift / 2 and 500 < len(slots) < band.looks / 3:
            band.looks = band.looks if len(self._bands) == 1 else 0
            self._bands.append(self._cut(slots, coefficients, radius))

    def _drift(self, coefficients: np.ndarray) -> float:
        step = self._factor @ (coefficients - self._bands[-1].centre)
        return math.sqrt(step @ step)

    def _measure(self, slots: np.ndarray) -> None:
        ones = np.ones(1024)
        for first in range(0, len(slots), len(ones)):
            rows = np.empty((len(some := slots[first : first + len(ones)]), len(self._factor)))
            gather(self._part.values, some, self._problem.origin, ones, rows)
            rows = rows @ self._inverse
            self._lengths[some] = np.sqrt(np.einsum("ij,ij->i", rows, rows)) * _SAFETY + 1e-150

    def _cut(self, slots: np.ndarray, centre: np.ndarray, radius: float) -> _Band:
        slacks = clearances(self._part.at(slots), self._problem, centre) / self._lengths[slots]
        near = np.flatnonzero(slacks <= radius)
        order = near[slacks[near].argsort()]
        return _Band(centre, radius, slots[order], slacks[order])
