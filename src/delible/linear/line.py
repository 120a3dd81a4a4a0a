"""The broken line that stands in for the logistic curve.

A row's *margin* is its score, negated if it is not of the class. Its *pull*, 1 / (1 + e^margin), is the slope of its
loss. Here the pull is straight between knots, so the loss is quadratic within each *cell*, and the rows' cells are all
that the normal equations depend on. The line is built by correctly rounded steps, and so is the same everywhere.
"""

import functools
import math
from decimal import Context, Decimal
from itertools import pairwise

import numpy as np

from delible.compute.jit import inline
from delible.compute.simd import item

#: The table has a row for each eighth of margin, which describes the cell there: its knots; the square root of its
#: slope, which has few bits so that whole numbers keep few; and its pull and its loss, both extended to margin 0.
LEFT, RIGHT, ROOT, PULL, LOSS = range(5)
Cell = tuple[float, float, float, float, float]
_GRID = 8
# (up to which margin, the cells' width), in eighths. Beyond the last knot a row pulls no more.
_WIDTHS = [(-64, 8), (-32, 2), (32, 1), (80, 2), (112, 4), (160, 8)]
_FIRST = -128
_ROOT_BITS = 9


@functools.cache
def broken_line(number: int) -> np.ndarray:
    """The table of one of a series of lines. Their knots are set off from round numbers, and from each other."""
    offset = (number + 1) * 40503 % 65536 / 65536 / _GRID  # by the golden ratio
    eighths = [_FIRST]
    for stop, width in _WIDTHS:
        eighths += range(eighths[-1] + width, stop + 1, width)
    knots = [eighth / _GRID + offset for eighth in eighths]
    table, pull, loss = [(knots[-1], math.inf, 0.0, 0.0, 0.0)], 0.0, 0.0
    for left, right in reversed(list(pairwise(knots))):
        root = _few_bits(math.sqrt((_lowered_pull(left, right - left) - pull) / (right - left)))
        table += [_cell(left, right, root, pull, loss)] * round((right - left) * _GRID)
        rise = root * root * (right - left)
        pull, loss = pull + rise, loss + (pull + rise / 2) * (right - left)
    return np.array([*table, _cell(-math.inf, knots[0], 2.0**-12, pull, loss)][::-1])


def _cell(left: float, right: float, root: float, pull: float, loss: float) -> Cell:
    """From the pull and the loss at its right knot."""
    slope = root * root
    return left, right, root, pull + slope * right, loss + (pull + slope * right / 2) * right


def _lowered_pull(margin: float, width: float) -> float:
    """Moved by width² / 12 of its second derivative, so that a chord's error averages zero."""
    pull = 1 / (1 + float(Decimal.from_float(margin).exp(Context(prec=30))))
    return pull - width * width / 12 * pull * (1 - pull) * (1 - 2 * pull)


def _few_bits(value: float) -> float:
    mantissa, exponent = math.frexp(value)
    return math.ldexp(round(mantissa * 2**_ROOT_BITS), exponent - _ROOT_BITS)


@inline
def cell_at(line: np.ndarray, margin: float) -> Cell:
    place = (margin - line[0, RIGHT]) * _GRID + 1
    at = 5 * (int(min(place, len(line) - 1.0)) if place > 0 else 0)
    return item(line, at), item(line, at + 1), item(line, at + 2), item(line, at + 3), item(line, at + 4)
