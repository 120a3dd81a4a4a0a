"""A node's candidate features, and the grids that their thresholds come from.

A value's cell is ⌊position × factor + offset⌋. Its position is the value itself or, to suit heavy tails, its rank among
all floats, less a dead zone around 0. The offset and the factor's digits are keyed. The rows choose only powers of two:
the factor's, so that they span 8 to 16 cells, and the zone's. So a threshold shows no row's value, and seldom moves.
"""

from typing import Any

import numpy as np

from delible.compute.jit import inline
from delible.compute.simd import as_bits, floor, from_bits, if_less
from delible.exact.keys import branch
from delible.forest.lanes import LANES, RANK_SHIFT, load, power_below, rank, splat, store
from delible.forest.layout import BLANK, FACTOR, FIRST, HIGH, LOW, OFFSET, ZONE, Draws

_FINEST_RANGE = 2.0**-300  # closer values get no finer grid, which keeps every product finite
_OCTAVE = 2.0 ** (52 - RANK_SHIFT)  # the ranks from a power of two to the next


@inline
def draw(draws: Draws, key: np.uint64, turn: int) -> tuple[int, np.uint64]:
    """The next feature of a node's shuffle, and its hash. Branches 0 and 1 of the key are the node's children."""
    word, features = branch(key, 2 + turn), draws.features
    at = np.uint64(turn) + (((word >> np.uint64(32)) * np.uint64(len(features) - turn)) >> np.uint64(32))
    feature = features[at]
    features[at], draws.swaps[np.uint64(turn)] = features[np.uint64(turn)], at
    return feature, word


@inline
def undo_draws(draws: Draws, turns: int) -> None:
    for turn in range(turns):
        draws.features[draws.swaps[turn]] = draws.swaps[turn]


@inline
def _positions(values: Any, zones: Any) -> Any:
    """A negative zone stands for a plain grid."""
    ranks, lows = rank(values), splat(0.0) - zones
    inside = if_less(ranks, zones, ranks, zones)
    return if_less(zones, splat(0.0), values, ranks - if_less(lows, inside, inside, lows))


@inline
def fit_grids(words: Any, grids: Any) -> None:
    """Complete a group's grids, from each lane's hash and its least and greatest value."""
    for lane in range(LANES):
        word = np.int64(words[lane])
        grids[FACTOR + lane] = 1 + (word & (2**20 - 1)) * 2.0**-20
        # One in four is ranked, down to 4, 8, 16 or 32 octaves below the largest value.
        grids[ZONE + lane] = 4 << ((word >> 22) & 3) if (word >> 20) & 3 == 0 else 0
        grids[OFFSET + lane] = (((word >> 24) & 15) + 0.5) / 16  # or else every tree would cut centred data at 0
    lows, highs, zero = load(grids, LOW), load(grids, HIGH), splat(0.0)
    octaves, stretches = load(grids, ZONE), load(grids, FACTOR)
    zones = floor(rank(if_less(highs, zero - lows, zero - lows, highs)) * splat(1 / _OCTAVE)) - octaves
    zones = if_less(zero, octaves, if_less(zero, zones, zones, zero) * splat(_OCTAVE), splat(-1.0))
    lows, finest = _positions(lows, zones), splat(_FINEST_RANGE)
    ranges = (_positions(highs, zones) - lows) * stretches * splat(16 / 15)
    factors = stretches * (splat(8.0) / power_below(if_less(finest, ranges, ranges, finest)))
    store(grids, ZONE, zones)
    store(grids, FACTOR, factors)
    store(grids, FIRST, floor(lows * factors + load(grids, OFFSET)))


@inline
def cells_of(values: Any, grids: Any, at: int) -> Any:
    """The cells of four values, counted from their grids' first. Only rounding could take one past the last."""
    lines = _positions(values, load(grids, at + ZONE)) * load(grids, at + FACTOR)
    cells, last = floor(lines + load(grids, at + OFFSET)) - load(grids, at + FIRST), splat(BLANK - 1.0)
    return if_less(values, splat(np.inf), if_less(cells, last, cells, last), splat(float(BLANK)))


@inline
def threshold_at(cell: int, grids: np.ndarray, at: int) -> float:
    """The least value that lies in this cell or a later one, for the lane at `at`."""
    zone, factor, offset, first = grids[at + ZONE], grids[at + FACTOR], grids[at + OFFSET], grids[at + FIRST]
    position = (first + cell - offset) / factor  # never 0, and right but for rounding
    up = 1 if position > 0 else -1
    while np.floor(position * factor + offset) - first < cell:
        position = from_bits(as_bits(position) + up)
    while np.floor(from_bits(as_bits(position) - up) * factor + offset) - first >= cell:
        position = from_bits(as_bits(position) - up)
    if zone < 0:
        return position
    place = np.int64(np.ceil(position) + up * zone) << RANK_SHIFT
    return from_bits(place) if place >= 0 else -from_bits(-place)
