"""Getting near a logistic regression's optimum quickly. It only proposes, so its arithmetic may be inexact.

This is Newton's method with a sampled Hessian, which is kept once the steps are short, and corrected as in L-BFGS.
Steps are damped as by Levenberg, in proportion to each column's span: a rare column's would otherwise leap far.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_solve, cholesky

from delible.compute.jit import kernel
from delible.compute.simd import LANES, lane_sum, load, muladd, splat, store
from delible.linear.cells import Problem
from delible.linear.line import LOSS, PULL, ROOT, cell_at
from delible.linear.rows import Part, Rows, RowsInMemory, centred, gather, margin, merged

_MOST_STEPS = 60
_SAMPLE_VALUES = 4_000_000


@dataclass
class Slope:
    """The loss at some coefficients, and its derivatives."""

    loss: float
    curvature: float  # the rows' total
    gradient: np.ndarray
    hessian: np.ndarray | None

    def merge(self, other: Self) -> "Slope":
        hessian = None if self.hessian is None else self.hessian + other.hessian
        return Slope(self.loss + other.loss, self.curvature + other.curvature, self.gradient + other.gradient, hessian)


class Objective(NamedTuple):
    """The penalised loss of one problem."""

    rows: Rows
    problem: Problem
    sides: np.ndarray  # the weights of the rest, and of the class
    penalties: np.ndarray

    def at(self, coefficients: np.ndarray, hessian: bool = False) -> Slope:
        share = max(0.1, (1000 + 10 * len(coefficients)) / max(self.rows.size, 1)) if hessian else 0.0
        measure = partial(_measure, problem=self.problem, sides=self.sides, coefficients=coefficients, share=share)
        slope, pulled = merged(self.rows.map(measure)), self.penalties * coefficients
        slope.loss, slope.gradient = slope.loss + pulled @ coefficients / 2, slope.gradient + pulled
        if slope.hessian is not None:
            diagonal = slope.hessian.diagonal() * (1 + 1e-10) + self.penalties
            np.fill_diagonal(slope.hessian, np.where(diagonal > 0, diagonal, 1))
        return slope

    def factor_at(self, coefficients: np.ndarray) -> np.ndarray:
        """An upper triangle U for which UᵀU is about the Hessian."""
        hessian = self.at(coefficients, hessian=True).hessian
        assert hessian is not None
        return _factorised(hessian)

    def backtrack(self, start: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Take as much of a step as lowers the loss."""
        here = self.at(start)
        for _ in range(100):
            there, fall = self.at(start + step), -(here.gradient @ step)
            if there.loss <= here.loss * (1 + 1e-12) - 1e-4 * fall or there.gradient @ step <= 0:
                break
            step = step * np.clip(np.nan_to_num(fall / 2 / (there.loss - here.loss + fall)), 0.1, 0.5)
        return start + step

    def on_a_sample(self) -> "Objective | None":
        """Much the same objective on rows that are few and in memory, if there are enough to leave most out."""
        width = len(self.penalties)
        stride = self.rows.size // max(min(self.rows.size // 16, _SAMPLE_VALUES // width), 100 * width)
        if stride < 4:
            return None
        samples = self.rows.map(partial(_every, stride=stride))
        values, codes, weights = map(np.concatenate, zip(*samples, strict=True))
        return self._replace(rows=RowsInMemory(Part(np.arange(len(codes), dtype=np.uint32), values, codes, weights)))


def approach(objective: Objective, coefficients: np.ndarray, spans: np.ndarray, tolerance: float) -> np.ndarray:
    """Descend until a step moves the margins that matter by about `tolerance`. `spans` are the columns' sizes."""
    here = objective.at(coefficients, hessian=True)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    damping = ordinary = 4 * here.curvature / objective.rows.size
    for _ in range(_MOST_STEPS):
        if here.hessian is not None:
            hessian, history, here.hessian = here.hessian, [], None
        step = -_corrected(_factorised(hessian + np.diag(damping * spans**2)), history, here.gradient)
        fall = -(here.gradient @ step)
        if not fall > tolerance**2 * here.curvature:
            return coefficients + step
        there = objective.at(coefficients + step, hessian=fall > here.curvature / 4 or len(history) >= 4)
        if not here.loss - there.loss > fall / 100:
            here = objective.at(coefficients, hessian=True) if history else here
            damping = max(8 * damping, ordinary / 1000, fall / max((step * spans) @ (step * spans), 1) / 10)
            continue
        if here.loss - there.loss > 0.3 * fall:
            damping /= 3
        if step @ (change := there.gradient - here.gradient) > 0:
            history.append((step, change))
        coefficients, here = coefficients + step, there
    return coefficients


def _factorised(hessian: np.ndarray) -> np.ndarray:
    return cholesky(hessian.T, check_finite=False)


def _corrected(factor: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]], gradient: np.ndarray) -> np.ndarray:
    """The inverse Hessian times a gradient, after a BFGS update for each past step and its change of gradient."""
    if not history:
        return cho_solve((factor, False), gradient, check_finite=False)
    step, change = history[-1]
    along = step @ gradient / (step @ change)
    result = _corrected(factor, history[:-1], gradient - along * change)
    return result + (along - change @ result / (step @ change)) * step


def _every(part: Part, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    slots = part.slots[::stride]
    return part.values[slots], part.targets[slots], part.weights[slots] * stride


def _measure(part: Part, problem: Problem, sides: np.ndarray, coefficients: np.ndarray, share: float) -> Slope:
    """The Hessian is from up to `share` of the rows, chosen by their part in its diagonal, which is from all."""
    sums, curvatures = np.zeros((2, len(coefficients))), np.empty(len(part.slots) if share else 0)
    loss, curvature = _add_slopes(*part, *problem[:3], sides, coefficients, sums, curvatures)
    if not share:
        return Slope(loss, curvature, sums[0], None)
    slots, count = part.slots.copy(), len(part.slots)
    if share < 1:
        factors = share * count / len(coefficients) / np.maximum(sums[1], 1e-250)
        count = _thin(part.values, slots, problem.origin, factors, curvatures)
    hessian = np.zeros((len(coefficients),) * 2)
    for first in range(0, count, 4096):
        some = slice(first, min(first + 4096, count))
        rows = np.empty((some.stop - first, len(coefficients)))
        gather(part.values, slots[some], problem.origin, np.sqrt(curvatures[some]), rows)
        hessian += rows.T @ rows
    np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), sums[1]))  # a rare column may have been missed
    return Slope(loss, curvature, sums[0], hessian)


@kernel
def _add_slopes(
    slots: np.ndarray,
    values: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    code: int,
    origin: np.ndarray,
    line: np.ndarray,
    sides: np.ndarray,
    coefficients: np.ndarray,
    sums: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[float, float]:
    """Add up the gradient; and, if `curvatures` has room for each row's, the Hessian's diagonal."""
    width, loss, total = len(origin), 0.0, 0.0
    for at, slot in enumerate(slots):
        within = int(codes[slot] == code)
        side, weight = 2.0 * within - 1, weights[slot] * sides[within]
        score = side * margin(values, slot, origin, coefficients)
        cell = cell_at(line, score)
        slope = cell[ROOT] * cell[ROOT]
        loss, total = loss + weight * (cell[LOSS] - (cell[PULL] - slope * score / 2) * score), total + weight * slope
        pull = splat(side * weight * (slope * score - cell[PULL]))
        for column in range(0, width, LANES):
            lanes = centred(values, slot, origin, column)
            store(sums, column, LANES, muladd(lanes, pull, load(sums, column, LANES)))
            if len(curvatures):
                squares = muladd(lanes * lanes, splat(weight * slope), load(sums, width + column, LANES))
                store(sums, width + column, LANES, squares)
        if len(curvatures):
            curvatures[at] = weight * slope
    return loss, total


@kernel
def _thin(
    values: np.ndarray, slots: np.ndarray, origin: np.ndarray, factors: np.ndarray, curvatures: np.ndarray
) -> int:
    """Keep each row with a chance of its curvature times its squares by `factors`. Gives how many are left."""
    count, owed = 0, 0.0
    for at in range(len(slots)):
        if curvatures[at] > 0:
            size = splat(0.0)
            for column in range(0, len(origin), LANES):
                lanes = centred(values, slots[at], origin, column)
                size = muladd(lanes * lanes, load(factors, column, LANES), size)
            chance = min(1.0, curvatures[at] * lane_sum(size))
            owed += chance
            if owed >= 1:
                slots[count], curvatures[count] = slots[at], curvatures[at] / chance
                count, owed = count + 1, owed - 1
    return count
