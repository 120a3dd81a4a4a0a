"""Exact sums of float64 values: adding is order-free, and subtracting leaves no residue.

A value is cut into signed 32-bit digits at fixed binary places, digit `l` being worth 2^(32·l − 1074),
and each place is summed in an int64 of its own, a limb. No bit is dropped and nothing carries, so a sum's
limbs depend only on which values are in it. Up to 2³² values fit.

A *total* is one sum over all `PLACES` limbs. *Column sums* have shape (..., limbs, padded width) and hold
only a `Window` of places, since real data fills three or four. Any window that is wide enough gives the
same means.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.compute.jit import helper, inline, kernel
from delible.compute.simd import LANES, as_bits, load, splat, store
from delible.errors import InputError

PLACES = 64
#: Larger values are refused: their squared distances, summed, could pass the top place.
LARGEST = 1e100

_UNITS = np.array([math.ldexp(1, 32 * place - 1074) for place in range(PLACES)])
# Adding 1.5 × 2⁵² units rounds a value to whole units, and leaves the digit in the low bits.
_ROUNDERS = _UNITS * (1.5 * 2.0**52)


class Window(NamedTuple):
    """The places from `low` up to, but not including, `high`."""

    low: int
    high: int

    def union(self, other: "Window") -> "Window":
        if self.low >= self.high or other.low >= other.high:
            return other if self.low >= self.high else self
        return Window(min(self.low, other.low), max(self.high, other.high))


NO_WINDOW = Window(0, 0)


def window_for(smallest: float, largest: float) -> Window:
    """The places that values can fill whose magnitudes, zero aside, lie between these two."""
    if largest == 0:
        return NO_WINDOW
    return Window(max(0, math.frexp(smallest)[1] + 1021) // 32, (math.frexp(largest)[1] + 1074) // 32 + 1)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def reframe(sums: np.ndarray, old: Window, new: Window) -> np.ndarray:
    """Column sums in another window, which must cover every limb that is not zero."""
    result = np.zeros((*sums.shape[:-2], new.high - new.low, sums.shape[-1]), np.int64)
    low, high = max(old.low, new.low), min(old.high, new.high)
    if low < high:
        result[..., low - new.low : high - new.low, :] = sums[..., low - old.low : high - old.low, :]
    return result


def trim(sums: np.ndarray, window: Window) -> tuple[np.ndarray, Window]:
    """Column sums in the narrowest window, which unlike a working window shows nothing of past rows."""
    used = np.flatnonzero(sums.any(axis=(*range(sums.ndim - 2), -1))) + window.low
    narrowest = Window(int(used[0]), int(used[-1]) + 1) if len(used) else NO_WINDOW
    return reframe(sums, window, narrowest), narrowest


@inline
def _top_place(magnitude: float) -> int:
    return ((as_bits(magnitude) >> 52) + 52) >> 5


@inline
def add_lanes(sums: np.ndarray, low: int, column: int, lanes: Any, times: int) -> None:
    """Add a vector, `times` over, to the column sums of shape (limbs, padded width) from `column` on."""
    limbs, width = sums.shape
    for limb in range(limbs - 1, -1, -1):
        rounder = splat(_ROUNDERS[low + limb])
        rounded = lanes + rounder
        lanes = lanes - (rounded - rounder)
        at = limb * width + column
        store(sums, at, LANES, load(sums, at, LANES) + (as_bits(rounded) - as_bits(rounder)) * splat(times))


@inline
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """a + b, and what rounding it lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def sum_lanes(sums: np.ndarray, low: int, column: int) -> tuple[Any, Any]:
    """Column sums from `column` on, as two vectors that together hold about 106 bits."""
    limbs, width = sums.shape
    head = tail = splat(0.0)
    for limb in range(limbs - 1, -1, -1):
        upper, lower = simd.halves(load(sums, limb * width + column, LANES))
        rounded, unit = upper + lower, splat(_UNITS[low + limb])
        head, lost = two_sum(head, rounded * unit)
        tail = tail + (lost + (lower - (rounded - upper)) * unit)
    return head, tail


@helper
def write_mean(sums: np.ndarray, low: int, count: float, mean: np.ndarray, rest: float = 0.0) -> None:
    """Divide column sums by `count + rest`. The remainder is corrected for, so equal values average to themselves.

    `rest` is what rounding took off a count that is a sum of weights.
    """
    divisor = splat(float(count))
    for column in range(0, len(mean), LANES):
        head, tail = sum_lanes(sums, low, column)
        quotient = head / divisor
        remainder = simd.fma(quotient, splat(-float(count)), head) + tail - quotient * splat(rest)
        store(mean, column, len(mean) - column, quotient + remainder / divisor + splat(0.0))


@inline
def add_value(total: np.ndarray, value: float, sign: int) -> None:
    place = _top_place(abs(value))
    while value != 0:
        rounder = _ROUNDERS[place]
        rounded = value + rounder
        value -= rounded - rounder
        total[place] += sign * (as_bits(rounded) - as_bits(rounder))
        place -= 1


@helper
def add_values(total: np.ndarray, values: Any, count: int, sign: int) -> None:
    """Add the first `count` values to a total. They are used up: zeros are left."""
    largest = splat(0.0)
    for at in range(0, count, LANES):
        size = simd.absolute(load(values, at, count - at))
        largest = simd.if_less(largest, size, size, largest)
    place, left = _top_place(simd.lane_max(largest)), True
    while left:
        rounder, digits, remains = splat(_ROUNDERS[place]), splat(0), splat(0.0)
        for at in range(0, count, LANES):
            lanes = load(values, at, count - at)
            rounded = lanes + rounder
            lanes = lanes - (rounded - rounder)
            store(values, at, count - at, lanes)
            digits, remains = (digits + (as_bits(rounded) - as_bits(rounder)), remains + simd.absolute(lanes))
        total[place] += sign * simd.lane_sum(digits)
        place, left = place - 1, simd.differ(remains, splat(0.0))


@kernel
def value_of(total: np.ndarray) -> float:
    """A total as a float: within a few units in the last place, and always of the right sign."""
    value = 0.0
    for place in range(PLACES - 1, -1, -1):
        if total[place]:
            value += total[place] * _UNITS[place]
    return value


def integer_of(total: np.ndarray) -> int:
    """A total exactly, in units of 2⁻¹⁰⁷⁴."""
    return sum(limb << 32 * place for place, limb in enumerate(total.tolist()) if limb)


@helper
def is_less(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether total `a` is less than total `b`, exactly."""
    difference = 0
    for place in range(PLACES):  # carry upwards; what is left behind is never negative
        difference = (difference >> 32) + (a[place] - b[place])
    return difference < 0


def check_values(values: np.ndarray) -> None:
    """NaN is a blank. Larger values could overflow a sum or a grid."""
    if values.dtype.kind == "f" and values.size:
        ends = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if any(abs(float(end)) > LARGEST for end in ends):
            column = int((abs(values.astype(np.float64)) > LARGEST).any(axis=0).argmax())
            raise InputError(f"Column {column} holds infinity or a value beyond ±{LARGEST:g}. Rescale it, or use NaN.")
