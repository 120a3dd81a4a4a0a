"""The normal equations as exact sums of whole products: adding is order-free, and subtracting leaves no residue.

A record adds zzᵀ, where z is its centred row and then its targets, times its scale. Only the upper triangle is kept,
without the targets' own rows. Each sum is held as 44-bit digits at fixed binary places, one float64 *limb* for each.
After carrying, the digits depend only on the sum's value, and so not on how it was added up. That allows two ways:

- A few rows are added one by one: a fused multiply-add gives what rounding a product lost.
- A block of rows is cut into slices of so few bits that the slices' products add up with no rounding at all. BLAS
  then gives the same, exact, answer in whatever order it works. Whole numbers need one slice, and most floats three.
"""

import functools
import math
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

import delible.compute.simd as simd
from delible.compute.jit import helper, inline, kernel
from delible.compute.simd import LANES, as_bits, fma, from_bits, if_less, load, splat, store
from delible.exact.sums import NO_WINDOW, Window, padded, reframe, two_sum
from delible.linear.cholesky import add_product, solve
from delible.linear.rows import gather

#: Anything smaller in z counts as zero, so that no product underflows.
SMALLEST = 1e-100

_BITS, _LOWEST = 44, -792
_UNITS = np.array([math.ldexp(1, _BITS * place + _LOWEST) for place in range(40)])
_LIMITS = _UNITS.tolist()
_ROUNDERS = _UNITS * (1.5 * 2.0**52)
_ROOM = 500  # digits that a limb can take before it must carry
_ROWS_AT_ONCE = 32
_MOST_SLICES = 8


class Terms(NamedTuple):
    """Rows on their way into or out of the equations."""

    slots: np.ndarray  # uint32
    scales: np.ndarray  # the square root of each one's weight
    targets: np.ndarray  # of shape (rows, outputs)
    bins: np.ndarray  # int32: the group, counted from 1; negative for a row that is taken out


class Equations:
    """Sums for each of some groups of rows, which are weighed against each other only when they are solved."""

    def __init__(self, origin: np.ndarray, unknowns: int, outputs: int, groups: int) -> None:
        self._origin, self._unknowns, self._outputs = origin, unknowns, outputs
        self._width = padded(unknowns + outputs)
        self._few = min(400, 32 + 32_000 // self._width)  # rows that are quicker added one by one
        self._starts = _row_starts(unknowns, self._width)
        self._limbs = np.zeros((groups, 0, self._starts[-1]))
        self._window, self._bound, self._digits = NO_WINDOW, 0.0, 1

    def blank(self) -> "Equations":
        return Equations(self._origin, self._unknowns, self._outputs, len(self._limbs))

    def add(self, values: np.ndarray, terms: Terms) -> Self:
        if len(terms.slots) <= self._few:
            self._add_some(values, terms)
            return self
        # Rows of like scale need the fewest slices.
        for run in _runs(terms):
            step = 512 if self._width <= 256 else 2048
            for first in range(0, len(run.slots), step):
                self._add_some(values, Terms(*(array[first : first + step] for array in run)))
        return self

    def _add_some(self, values: np.ndarray, terms: Terms) -> None:
        """A few rows, or one block of rows that share a bin."""
        count = len(terms.slots)
        rows, sizes = np.empty((count, self._width)), np.empty((2, self._width))
        largest, finest = _write_rows(values, self._origin, *terms[:3], self._unknowns, rows, sizes)
        if largest == 0:
            return
        self._bound += 8 * count * largest**2
        low, high = self._window
        if finest**2 < _LIMITS[low] or self._bound >= _LIMITS[high]:
            self._widen(Window(_place(finest**2), _place(self._bound) + 1))
        if count <= self._few or not self._add_block(rows, sizes, int(terms.bins[0])):
            place = self._window.low, self._digits, self._unknowns
            self._digits = _add_rows(self._limbs, *place, self._starts, rows, terms.bins, sizes)

    def _add_block(self, rows: np.ndarray, sizes: np.ndarray, bin_: int) -> bool:
        """False if some column's values are too far apart for slicing to pay."""
        bits = (53 - (len(rows) - 1).bit_length()) // 2 + 1
        columns = np.empty(_MOST_SLICES * self._width // LANES, np.int64)
        rounders = np.empty((len(columns), LANES))
        if (count := _plan_slices(sizes, bits, columns, rounders)) < 0:
            return False
        slices = np.empty((len(rows), count * LANES))
        _cut_slices(rows, columns[:count], rounders, slices)
        self._make_room(_MOST_SLICES**2)
        limbs, sign = self._limbs[abs(bin_) - 1], math.copysign(1, bin_)
        products = slices.T @ slices
        _add_products(limbs, self._window.low, self._starts, self._unknowns, products, columns[:count], sign)
        return True

    def merge(self, other: Self) -> Self:
        if other._bound:
            self._bound += other._bound
            self._widen(Window(other._window.low, max(other._window.high, _place(self._bound) + 1)))
            other._make_room(_ROOM // 2)
            self._make_room(other._digits)
            self._limbs[:, other._window.low - self._window.low :][:, : other._limbs.shape[1]] += other._limbs
        return self

    def _widen(self, window: Window) -> None:
        if window.low < self._window.low or window.high > self._window.high:
            wider = self._window.union(window)
            # A float's zero is an integer's too.
            self._limbs = reframe(self._limbs.view(np.int64), self._window, wider).view(np.float64)
            self._window = wider

    def _make_room(self, digits: int) -> None:
        if self._digits + digits > _ROOM:
            _carry(self._limbs, self._window.low)
            self._digits = 1
        self._digits += digits

    def solve(self, penalties: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The coefficients for each output, padded like the origin, with each group's sums times its weight."""
        matrices, width = np.empty((3, self._limbs.shape[2])), len(self._origin)
        work, coefficients = np.zeros((5, width)), np.zeros((self._outputs, width))
        _solve(
            self._limbs,
            self._window.low,
            weights,
            matrices,
            self._starts,
            self._unknowns,
            penalties,
            work,
            coefficients,
        )
        self._digits = 1
        return coefficients


@functools.lru_cache(maxsize=16)
def _row_starts(unknowns: int, width: int) -> np.ndarray:
    """Entry (i, j) is at `starts[i] + j`, for any j from the start of the 8 columns that hold i. The size is last."""
    skipped = np.arange(padded(unknowns)) // LANES * LANES
    ends = np.cumsum(width - skipped)
    return np.append(ends - width, ends[-1])


def _runs(terms: Terms) -> list[Terms]:
    """The terms of each bin, in order of their scales' exponents."""
    if terms.bins.min() == terms.bins.max() and terms.scales.min() == terms.scales.max():
        return [terms]
    order = np.lexsort([np.frexp(terms.scales)[1].astype(np.int16), terms.bins.astype(np.int16)])
    terms = Terms(*(array.take(order, axis=0) for array in terms))
    edges = [0, *(np.flatnonzero(np.diff(terms.bins)) + 1), len(order)]
    return [Terms(*(array[start:stop] for array in terms)) for start, stop in pairwise(edges)]


def _place(size: float) -> int:
    """The place that holds a number's leading bit."""
    return (math.frexp(size)[1] - 1 - _LOWEST) // _BITS


@inline
def _limb(size: float, low: int) -> int:
    """`_place`, counted from the window's first."""
    return ((as_bits(size) >> 52) - 1023 - _LOWEST) // _BITS - low


@kernel
def _write_rows(
    values: np.ndarray,
    origin: np.ndarray,
    slots: np.ndarray,
    scales: np.ndarray,
    targets: np.ndarray,
    unknowns: int,
    rows: np.ndarray,
    sizes: np.ndarray,
) -> tuple[float, float]:
    """Each term's z, without what is tiny. Gives the largest value and the finest bit: each column's, and all."""
    gather(values, slots, origin, scales, rows)
    count, width = rows.shape
    for row in range(count):
        for output in range(targets.shape[1]):
            rows[row, unknowns + output] = targets[row, output] * scales[row]
    for column in range(width):
        sizes[0, column], sizes[1, column] = 0.0, np.inf
    for row in range(count):
        for column in range(0, width, LANES):
            lanes = load(rows, row * width + column, LANES)
            lanes = if_less(simd.absolute(lanes), splat(SMALLEST), splat(0.0), lanes)
            store(rows, row * width + column, LANES, lanes)
            size, largest, finest = simd.absolute(lanes), load(sizes, column, LANES), load(sizes, width + column, LANES)
            bit = size - from_bits(simd.both(as_bits(size), as_bits(size) - splat(1)))
            bit = if_less(bit + bit, size, bit, if_less(splat(0.0), size, size, finest))  # a power of two, or zero
            store(sizes, column, LANES, if_less(largest, size, size, largest))
            store(sizes, width + column, LANES, if_less(bit, finest, bit, finest))
    return _overall(sizes)


@helper
def _overall(sizes: np.ndarray) -> tuple[float, float]:
    largest, finest = 0.0, np.inf
    for column in range(sizes.shape[1]):
        largest, finest = max(largest, sizes[0, column]), min(finest, sizes[1, column])
    return largest, finest


@inline
def _digit(lanes: Any, place: int) -> Any:
    return (lanes + splat(_ROUNDERS[place])) - splat(_ROUNDERS[place])


@kernel
def _add_rows(
    limbs: np.ndarray,
    low: int,
    digits: int,
    unknowns: int,
    starts: np.ndarray,
    rows: np.ndarray,
    bins: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Gives how many `digits` a limb then holds. Several rows go to each line while it is in the cache."""
    largest, finest = _overall(sizes)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, len(rows))
        if (digits := digits + 2 * (stop - first)) > _ROOM:
            _carry(limbs, low)
            digits = 1 + 2 * (stop - first)
        for line in range(unknowns):
            bottom = _limb(sizes[1, line] * finest, low)
            for row in range(first, stop):
                if value := rows[row, line] if bins[row] > 0 else -rows[row, line]:
                    places = low, bottom, _limb(2 * abs(value) * largest, low)
                    _add_line(limbs[abs(bins[row]) - 1], starts[line], line, rows[row], value, places)
    return digits


@inline
def _add_line(sums: np.ndarray, start: int, line: int, row: np.ndarray, value: float, places: Any) -> None:
    """What rounding a product lost never reaches its top limb, and what is left for the bottom one is a digit."""
    size, (low, bottom, top) = sums.shape[1], places
    for column in range(line & -LANES, len(row), LANES):
        others, at = load(row, column, LANES), top * size + start + column
        product = others * splat(value)
        lost, digits = fma(others, splat(value), splat(0.0) - product), _digit(product, low + top)
        product = product - digits
        for limb in range(top - 1, bottom - 1, -1):
            store(sums, at, LANES, load(sums, at, LANES) + digits)
            a, b = (product, lost) if limb == bottom else (_digit(product, low + limb), _digit(lost, low + limb))
            at, digits, product, lost = at - size, a + b, product - a, lost - b
        store(sums, at, LANES, load(sums, at, LANES) + digits)


@kernel
def _plan_slices(sizes: np.ndarray, bits: int, columns: np.ndarray, rounders: np.ndarray) -> int:
    """For each slice, its first column, and what rounds 8 columns to its last bits. Gives how many, or −1."""
    width, count = sizes.shape[1], 0
    for column in range(0, width, LANES):
        # Four times the leading bit: a slice's digits are signed, and at most half of this.
        unit = from_bits(simd.both(as_bits(load(sizes, column, LANES)), splat(0x7FF << 52))) * splat(4.0)
        finest, first = load(sizes, width + column, LANES), count
        while simd.lane_max(unit - finest) > 0:
            if count - first == _MOST_SLICES:
                return -1
            unit = unit / splat(float(1 << bits))
            store(rounders, count * LANES, LANES, unit * splat(1.5 * 2.0**52))
            columns[count], count = column, count + 1
    return count


@kernel
def _cut_slices(rows: np.ndarray, columns: np.ndarray, rounders: np.ndarray, slices: np.ndarray) -> None:
    for row in range(len(rows)):
        left = splat(0.0)
        for one in range(len(columns)):
            if one == 0 or columns[one] != columns[one - 1]:
                left = load(rows, row * rows.shape[1] + columns[one], LANES)
            rounder = load(rounders, one * LANES, LANES)
            digits = (left + rounder) - rounder
            store(slices, row * slices.shape[1] + one * LANES, LANES, digits)
            left = left - digits


@kernel
def _add_products(
    sums: np.ndarray,
    low: int,
    starts: np.ndarray,
    unknowns: int,
    products: np.ndarray,
    columns: np.ndarray,
    sign: float,
) -> None:
    """Add the products of each pair of slices to the sums of their columns."""
    for one in range(len(products)):
        first = columns[one // LANES]
        line = first + one % LANES
        if line >= unknowns:
            continue
        for other in range(len(columns)):
            if columns[other] >= first:
                left = load(products, one * len(products) + other * LANES, LANES) * splat(sign)
                for limb in range(len(sums) - 1, -1, -1):
                    at, digits = limb * sums.shape[1] + starts[line] + columns[other], _digit(left, low + limb)
                    store(sums, at, LANES, load(sums, at, LANES) + digits)
                    left = left - digits


@inline
def _carried(sums: np.ndarray, low: int, entry: int) -> tuple[Any, Any]:
    """Bring 8 sums to their one canonical form, and give them as two vectors that together hold about 106 bits."""
    carry = head = tail = splat(0.0)
    for limb in range(len(sums)):
        at = limb * sums.shape[1] + entry
        digits = load(sums, at, LANES) + carry
        carry = _digit(digits + splat(_UNITS[low + limb] / 2), low + limb + 1)  # the half leaves no tie to break
        store(sums, at, LANES, digits - carry)
        head, lost = two_sum(head, digits - carry)
        tail = tail + lost
    return head, tail


@kernel
def _carry(limbs: np.ndarray, low: int) -> None:
    for group in range(len(limbs)):
        for entry in range(0, limbs.shape[2], LANES):
            _carried(limbs[group], low, entry)


@kernel
def _solve(limbs: np.ndarray, low: int, weights: np.ndarray, matrices: np.ndarray, *arguments: Any) -> None:
    """Carry, write the head and the tail of the groups' weighted total to the first two matrices, and `solve` that."""
    size = limbs.shape[2]
    for entry in range(0, size, LANES):
        head = tail = splat(0.0)
        for group in range(len(limbs)):
            high, rest = _carried(limbs[group], low, entry)
            head, tail = add_product(head, tail, high, rest, splat(weights[group]))
        head, tail = two_sum(head, tail)
        store(matrices, entry, LANES, head)
        store(matrices, size + entry, LANES, tail)
    solve(matrices, *arguments)
