"""What a linear model needs to know of each column, kept true as rows come and go: an origin and a variance."""

import math
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

import delible.compute.simd as simd
from delible.compute.jit import inline, kernel
from delible.compute.simd import LANES, as_bits, as_index, from_bits, if_less, load, splat, store
from delible.exact.sums import PLACES, add_lanes, padded, sum_lanes
from delible.linear.cholesky import LEAST_PENALTY
from delible.linear.rows import Part, Rows, centred, merged
from delible.linear.settings import Settings

_BLOCK = 32
_BLOCK_VALUES = _BLOCK * LANES
#: The equations drop tiny weighted values, which the margins keep. The two would disagree about a column that reaches
#: no farther than this, so it gets a penalty under which it moves no margin.
FAINT, _SILENCING = 1e-94, 1e-60


class Columns:
    """The origin that the rows are measured from, and each coefficient's penalty.

    A column whose values lie within an eighth of each other is measured from a round number between them, so an
    offset costs no precision. Subtracting it is exact. It is a coarse step: when it moves, all is summed again.
    """

    def __init__(self, settings: Settings, width: int, rows: Rows) -> None:
        self.settings, self.width = settings, width
        self._ranges = merged(rows.map(_Ranges))
        self._centre = self._ranges.origin
        self.origin = self._centre.copy() if settings.fit_intercept else np.zeros_like(self._centre)
        self.origin[width] = -float(settings.fit_intercept)
        self._uniform = np.zeros_like(self.origin)
        self._uniform[:width] = settings.penalty
        wanted = settings.scale or settings.kind == "logistic"
        self._moments = merged(rows.map(partial(_Moments, centre=self._centre))) if wanted else None

    def amend(self, part: Part, sign: int) -> None:
        self._ranges.amend(part, sign)
        if self._moments is not None:
            self._moments.amend(part, sign)

    @property
    def lost_an_extreme(self) -> bool:
        return self._ranges.unknown

    def find_extremes(self, rows: Rows) -> None:
        self._ranges = merged(rows.map(_Ranges))

    def moved(self) -> bool:
        """Whether the current rows have another origin."""
        return self._ranges.origin.tobytes() != self._centre.tobytes()

    def spans(self) -> np.ndarray:
        """How far each column's values reach from the origin."""
        return (self._ranges.tops - [self.origin, -self.origin]).max(axis=0)

    def penalties(self, total_weight: float = 0.0) -> np.ndarray:
        """Each coefficient's. Given the rows' total weight, none is less than `LEAST_PENALTY` allows."""
        if self._moments is None:
            return self._uniform
        moments, penalties = self._moments, self._uniform.copy()
        frame, scale = (self._centre, self.origin, self._ranges.tops), self.settings.scale
        _adjust_penalties(moments.sums, moments.window, moments.count, *frame, scale, float(total_weight), penalties)
        return penalties


class _Ranges:
    """Each column's greatest value and the greatest of minus its values, and how many rows hold each."""

    def __init__(self, part: Part) -> None:
        shape = (2, padded(part.values.shape[1] + 1))
        self.tops, self._holders = np.full(shape, -np.inf), np.zeros(shape)
        self.amend(part, 1)

    def amend(self, part: Part, sign: int) -> None:
        self.unknown = _count_holders(part.values, part.slots, float(sign), self.tops, self._holders)
        if sign > 0:  # erasing moves no top
            vars(self).pop("origin", None)

    def merge(self, other: Self) -> Self:
        tops = np.maximum(self.tops, other.tops)
        self._holders = self._holders * (self.tops == tops) + other._holders * (other.tops == tops)
        self.tops = tops
        return self

    @cached_property
    def origin(self) -> np.ndarray:
        origin = np.zeros(self.tops.shape[1])
        _write_origin(self.tops, origin)
        return origin


@inline
def _count_holder(tops: np.ndarray, holders: np.ndarray, at: int, lanes: Any, sign: float) -> None:
    top, held = load(tops, at, LANES), load(holders, at, LANES)
    store(holders, at, LANES, if_less(top, lanes, splat(1.0), if_less(lanes, top, held, held + splat(sign))))
    store(tops, at, LANES, if_less(top, lanes, lanes, top))


@kernel
def _count_holders(values: np.ndarray, slots: np.ndarray, sign: float, tops: np.ndarray, holders: np.ndarray) -> bool:
    """True if some extreme has no holder left."""
    width, stride = values.shape[1], tops.shape[1]
    for slot in slots:
        for column in range(0, stride, LANES):
            lanes = load(values, as_index(slot) * width + column, width - column)
            _count_holder(tops, holders, column, lanes, sign)
            _count_holder(tops, holders, stride + column, splat(0.0) - lanes, sign)
    for at in range(0, 2 * stride, LANES):
        if simd.lane_min(load(holders, at, LANES)) == 0:
            return True
    return False


@kernel
def _write_origin(tops: np.ndarray, origin: np.ndarray) -> None:
    """The farthest value from zero, cut short after the first bit in which the nearest differs from it."""
    for column in range(len(origin)):
        far, near = max(tops[0, column], tops[1, column]), -min(tops[0, column], tops[1, column])
        if 0 < near <= far <= 1.125 * near:
            cut = 0
            while (as_bits(far) ^ as_bits(near)) >> (cut + 1):
                cut += 1
            size = from_bits(as_bits(far) >> cut << cut)
            origin[column] = size if tops[0, column] > 0 else -size


class _Moments:
    """Exact sums of each column's distances from a centre, and of their rounded squares."""

    def __init__(self, part: Part, centre: np.ndarray) -> None:
        self._centre, self.count = centre, 0
        self.sums, self.window = np.zeros((2, PLACES, len(centre)), np.int64), np.array([PLACES, 0])
        self.amend(part, 1)

    def amend(self, part: Part, sign: int) -> None:
        _add_moments(part.values, part.slots, self._centre, sign, self.sums, self.window)
        self.count += sign * len(part.slots)

    def merge(self, other: Self) -> Self:
        self.sums += other.sums
        self.count += other.count
        self.window[:] = min(self.window[0], other.window[0]), max(self.window[1], other.window[1])
        return self


@inline
def _add_block(block: Any, count: int, column: int, sign: int, sums: np.ndarray, window: np.ndarray) -> None:
    """Add `count` vectors to some column sums, over only the places that they fill, and widen the window to those."""
    largest, smallest = splat(0.0), splat(np.inf)
    for at in range(0, count * LANES, LANES):
        size = simd.absolute(load(block, at, LANES))
        largest = if_less(largest, size, size, largest)
        smallest = if_less(splat(0.0), size, if_less(size, smallest, size, smallest), smallest)
    if simd.lane_max(largest) > 0:
        low = max(0, (as_bits(simd.lane_min(smallest)) >> 52) - 1) >> 5
        high = ((as_bits(simd.lane_max(largest)) >> 52) + 52 >> 5) + 1
        window[0], window[1] = min(window[0], low), max(window[1], high)
        for at in range(0, count * LANES, LANES):
            add_lanes(sums[low:high], low, column, load(block, at, LANES), sign)


@kernel
def _add_moments(
    values: np.ndarray, slots: np.ndarray, centre: np.ndarray, sign: int, sums: np.ndarray, window: np.ndarray
) -> None:
    block = simd.stack(_BLOCK_VALUES, np.float64)
    for first in range(0, len(slots), _BLOCK):
        count = min(_BLOCK, len(slots) - first)
        for column in range(0, len(centre), LANES):
            for power in range(2):
                for at in range(count):
                    lanes = centred(values, slots[first + at], centre, column)
                    store(block, at * LANES, LANES, lanes * lanes if power else lanes)
                _add_block(block, count, column, sign, sums[power], window)


@kernel
def _adjust_penalties(
    sums: np.ndarray,
    window: np.ndarray,
    count: int,
    centre: np.ndarray,
    origin: np.ndarray,
    tops: np.ndarray,
    scale: bool,
    total_weight: float,
    penalties: np.ndarray,
) -> None:
    """Multiply them by the variances if `scale`, and raise them as the rows' total weight asks."""
    low, high, rows = window[0], max(window[0], window[1]), splat(float(max(count, 1)))
    least, root = LEAST_PENALTY * total_weight, math.sqrt(total_weight / max(count, 1))
    for column in range(0, len(penalties), LANES):
        head, tail = sum_lanes(sums[0, low:high], low, column)
        mean = (head + tail) / rows
        shift = load(centre, column, LANES) - load(origin, column, LANES)
        head, tail = sum_lanes(sums[1, low:high], low, column)
        variance, distance = (head + tail) / rows - mean * mean, mean + shift
        penalty, floor = load(penalties, column, LANES), (variance + distance * distance) * splat(least)
        if scale:
            penalty = if_less(splat(0.0), variance, penalty * variance, penalty)
        store(penalties, column, LANES, if_less(penalty, floor, floor, penalty))
    for column in range(len(penalties) if total_weight else 0):
        if max(tops[0, column] - origin[column], tops[1, column] + origin[column]) * root < FAINT:
            penalties[column] = max(penalties[column], _SILENCING)
