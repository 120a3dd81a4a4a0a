"""What a score predicts, as a broken line of whole numbers. The loss is quadratic within each of its cells."""

import functools
from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np

#: A slope of 1, and a target of 1.
SLOPE_UNIT, TARGET_UNIT = 2**14, 2**26
SPACING, _KNOTS = 0.5, 44


class Line(NamedTuple):
    """Within a cell it predicts the level plus the slope times the score."""

    knots: np.ndarray
    slopes: np.ndarray
    levels: np.ndarray
    grid: float  # what effects are rounded to


#: A regression's scores are in units of the targets' range.
STRAIGHT = Line(np.zeros(0), np.array([SLOPE_UNIT]), np.array([0]), 2.0**-16)


@functools.cache
def logistic() -> Line:
    """Flat beyond ±10.75. It is built by correctly rounded steps, and so is the same everywhere."""
    knots = (np.arange(_KNOTS) - (_KNOTS - 1) / 2) * SPACING
    chances = np.array([1 / (1 + float(Decimal(-knot).exp(Context(prec=30)))) for knot in knots.tolist()])
    bends = chances * (1 - chances) * (1 - 2 * chances)
    heights = np.rint((chances - SPACING * SPACING / 12 * bends) * (SLOPE_UNIT / SPACING))  # a chord's error averages 0
    heights[[0, -1]] = 0, SLOPE_UNIT / SPACING
    slopes = np.diff(heights, prepend=heights[0], append=heights[-1])
    levels = np.append(0, heights * SPACING - slopes[1:] * knots) * (TARGET_UNIT // SLOPE_UNIT)
    return Line(knots, slopes.astype(np.int64), levels.astype(np.int64), 2.0**-12)
