"""Solving the normal equations in a fixed order, so that every processor gives the same bits.

A Cholesky factor gives a first answer. That is corrected by its residual, taken to about 106 bits, until nothing that
a float64 can hold is left to correct. Matrices are upper triangles, with entry (i, j) at `starts[i] + j`.
"""

import math
from typing import Any

import numpy as np

import delible.compute.simd as simd
from delible.compute.jit import helper, inline
from delible.compute.simd import LANES, fma, item, load, splat, store
from delible.exact.sums import two_sum

#: The factor's penalties are at least this share of the diagonal, which keeps collinear columns solvable.
LEAST_PENALTY = 2.0**-44
_MOST_STEPS = 10


@inline
def add_product(head: Any, tail: Any, high: Any, rest: Any, factor: Any) -> tuple[Any, Any]:
    """(head + tail) + (high + rest) · factor, to about 106 bits."""
    product = high * factor
    head, lost = two_sum(head, product)
    return head, tail + (lost + fma(rest, factor, fma(high, factor, splat(0.0) - product)))


@helper
def solve(
    matrices: np.ndarray, starts: np.ndarray, count: int, penalties: np.ndarray, work: np.ndarray, answers: np.ndarray
) -> None:
    """Solve for `count` unknowns, once for each column after theirs. `work` and `answers` come as zeros.

    `matrices` has the equations' head and tail, and room for the factor.
    """
    head, tail, factor = matrices[0], matrices[1], matrices[2]
    inverses, norms, residual, rest, step = work[0], work[1], work[2], work[3], work[4]
    _factorise(head, starts, count, penalties, factor, inverses)
    for at in range(count):
        norms[at] = math.sqrt(head[starts[at] + at] + penalties[at])
    for output in range(len(answers)):
        answer, first, last = answers[output], 0.0, np.inf
        for number in range(_MOST_STEPS):
            for at in range(count):
                residual[at], rest[at] = head[starts[at] + count + output], tail[starts[at] + count + output]
            if number:
                _subtract_fitted(head, tail, starts, count, penalties, answer, residual, rest)
            _substitute(factor, starts, count, inverses, residual, step)
            size = 0.0
            for at in range(count):
                answer[at] += step[at]
                size = max(size, abs(step[at]) * norms[at])
            if size == 0 or (number and (size / last * size <= 2.0**-56 * first or size > last / 2)):
                break
            first, last = max(first, size), size


@helper
def _factorise(
    matrix: np.ndarray, starts: np.ndarray, count: int, penalties: np.ndarray, factor: np.ndarray, inverses: np.ndarray
) -> None:
    """The factor above its diagonal, and 1 over the diagonal. An unknown with no pivot left stays at zero."""
    for first in range(0, count, 4):
        _reduce_four(matrix, starts, count, first, factor)
        for row in range(first, min(first + 4, count)):
            start, left = starts[row], row & -LANES
            for above in range(first, row):
                _add_row(factor, start, factor, starts[above], left, count, -factor[starts[above] + row])
            pivot = factor[start + row] + max(penalties[row], LEAST_PENALTY * matrix[start + row])
            inverses[row] = 1 / math.sqrt(pivot) if pivot > 0 else 0.0
            for column in range(left, count, LANES):
                store(factor, start + column, LANES, load(factor, start + column, LANES) * splat(inverses[row]))
            store(factor, start + left, row + 1 - left, splat(0.0))


@inline
def _add_row(target: np.ndarray, to: int, source: np.ndarray, start: int, left: int, count: int, times: float) -> None:
    for column in range(left, count, LANES):
        lanes = fma(load(source, start + column, LANES), splat(times), load(target, to + column, LANES))
        store(target, to + column, LANES, lanes)


@inline
def _reduce_four(matrix: np.ndarray, starts: np.ndarray, count: int, first: int, factor: np.ndarray) -> None:
    """Four rows of the matrix, less what the factor's rows above them account for."""
    for column in range(first & -LANES, count, LANES):
        a = b = c = d = splat(0.0)
        for above in range(first):
            start = item(starts, above)
            lanes = load(factor, start + column, LANES)
            a = fma(lanes, splat(item(factor, start + first)), a)
            b = fma(lanes, splat(item(factor, start + first + 1)), b)
            c = fma(lanes, splat(item(factor, start + first + 2)), c)
            d = fma(lanes, splat(item(factor, start + first + 3)), d)
        for row, taken in ((first, a), (first + 1, b), (first + 2, c), (first + 3, d)):
            store(factor, starts[row] + column, LANES, load(matrix, starts[row] + column, count - column) - taken)


@helper
def _substitute(
    factor: np.ndarray, starts: np.ndarray, count: int, inverses: np.ndarray, right: np.ndarray, answer: np.ndarray
) -> None:
    """Forwards through the factor and then backwards. `right` is used up."""
    for row in range(count):
        right[row] *= inverses[row]
        _add_row(right, 0, factor, starts[row], (row + 1) & -LANES, count, -right[row])
    for row in range(count - 1, -1, -1):
        known = splat(0.0)
        for column in range((count - 1) & -LANES, ((row + 1) & -LANES) - 1, -LANES):
            known = fma(load(factor, starts[row] + column, LANES), load(answer, column, LANES), known)
        answer[row] = (right[row] - simd.lane_sum(known)) * inverses[row]


@helper
def _subtract_fitted(
    head: np.ndarray,
    tail: np.ndarray,
    starts: np.ndarray,
    count: int,
    penalties: np.ndarray,
    answer: np.ndarray,
    residual: np.ndarray,
    rest: np.ndarray,
) -> None:
    """Take (matrix + penalties) · answer from residual + rest, and leave the result in `residual`."""
    lanes = simd.stack(LANES, np.float64)
    for row in range(count):
        left, times = row & -LANES, splat(-answer[row])
        across = lost = splat(0.0)
        for column in range(left, count, LANES):
            high, low = load(head, starts[row] + column, LANES), load(tail, starts[row] + column, LANES)
            across, lost = add_product(across, lost, high, low, load(answer, column, LANES))
            if column > left:  # these entries stand for those below the diagonal too
                a, b = add_product(load(residual, column, LANES), load(rest, column, LANES), high, low, times)
                store(residual, column, LANES, a)
                store(rest, column, LANES, b)
        store(lanes, 0, LANES, across)
        total, small = residual[row], rest[row] - simd.lane_sum(lost)
        for lane in range(LANES):
            total, more = two_sum(total, -lanes[lane])
            small += more
        residual[row] = fma(-penalties[row], answer[row], total) + small
