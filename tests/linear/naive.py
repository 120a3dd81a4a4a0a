"""The linear models' definitions as slow, obvious code, in rational numbers."""

import math
from fractions import Fraction

import numpy as np

from delible.linear.line import LEFT, PULL, RIGHT, ROOT, broken_line


def exact(values):
    return np.vectorize(Fraction, otypes=[object])(values)


def products(rows):
    """The sum of zzᵀ, with no rounding. What is under 1e-100 counts as zero."""
    rows = exact(np.where(abs(rows) < 1e-100, 0, rows))
    return rows.T @ rows


def solve(matrix, right):
    """Gauss-Jordan elimination."""
    table = np.hstack([matrix, right])
    for pivot in range(len(table)):
        table[pivot] /= table[pivot, pivot]
        for row in range(len(table)):
            if row != pivot:
                table[row] -= table[row, pivot] * table[pivot]
    return table[:, len(table) :]


def least_squares(X, targets, weights, penalties):
    """The slopes and then the intercept, a column for each target."""
    design = exact(np.column_stack([X, np.ones(len(X))]))
    weighted = design.T * exact(weights)
    return solve(weighted @ design + np.diag(exact(penalties)), weighted @ exact(targets))


def variances(X):
    deviations = exact(X) - exact(X).sum(axis=0) / len(X)
    return np.array([variance or 1 for variance in (deviations**2).sum(axis=0) / len(X)])


def ridge_scores(X, targets, weights, alpha, scale):
    penalties = Fraction(alpha) * (variances(X) if scale else np.ones(X.shape[1], int))
    solved = least_squares(X, targets, weights, [*penalties, 0])
    return (exact(X) @ solved[:-1] + solved[-1]).astype(float)


def origin_of(column):
    """For positive values within an eighth of each other, the roundest number above the least."""
    low, high = column.min(), column.max()
    if not 0 < low < high <= 1.125 * low:
        return low if low == high else 0
    return next(value for power in range(400, -400, -1) if (value := high // 2.0**power * 2.0**power) > low)


def cell_of(margin, line):
    return next(cell for cell in line if cell[LEFT] <= margin < cell[RIGHT])


def logistic_scores(X, within, weights, C, scale, guess):
    """The optimum of the first broken line. Only it puts each row in the cell that it was solved with.

    The scores in `guess` give the first cells, since undamped steps may not converge from afar.
    """
    X = X - [origin_of(column) for column in X.T]  # the intercept's slight penalty is about the origin
    sides, line = np.where(within, 1, -1), broken_line(0)
    least = Fraction(math.fsum(weights)) / 2**44
    penalties = [*(variances(X) if scale else np.ones(X.shape[1], int)) / Fraction(C), least]
    cells = None
    while (placed := [tuple(cell_of(margin, line)) for margin in sides * guess]) != cells:
        cells = placed
        slopes, pulls = (exact([cell[field] for cell in cells]) for field in (ROOT, PULL))
        slopes = slopes**2
        targets = [side * pull / slope if slope else 0 for side, pull, slope in zip(sides, pulls, slopes, strict=True)]
        solved = least_squares(X, np.array(targets)[:, None], exact(weights) * slopes, penalties)[:, 0]
        guess = exact(X) @ solved[:-1] + solved[-1]
    return guess.astype(float)
