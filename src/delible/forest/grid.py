"""A node's candidate features, and the grids that their thresholds come from.

A grid's lines are multiples of a power of two, stretched by a keyed amount. The rows choose only the power: the
coarsest at which their cells span at least 8. So a threshold shows no row's value, and since each cell is two of the
next finer grid's, the power stays as long as the first and last cells stay occupied.
"""

from typing import Any

import numpy as np

from delible.compute.jit import inline
from delible.compute.simd import as_bits, from_bits, if_less, splat
from delible.exact.keys import branch
from delible.forest.lanes import RANK_SHIFT, floor, power_below, rank
from delible.forest.layout import BLANK, Draws

_FINEST_RANGE = 2.0**-300  # closer values get no finer grid, which keeps every product finite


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
def stretch_of(word: np.uint64) -> float:
    return 1 + np.int64(word & np.uint64(2**20 - 1)) * 2.0**-20


@inline
def is_ranked(word: np.uint64) -> float:
    """1 for one candidate in four, whose grid is over the values' ranks, which suits heavy tails."""
    return 1.0 if (word >> np.uint64(20)) & np.uint64(3) == 0 else 0.0


@inline
def _positions(values: Any, ranked: Any) -> Any:
    return if_less(splat(0.0), ranked, rank(values), values)


@inline
def _cells(positions: Any, factors: Any) -> Any:
    # The nudge keeps a negative position below the line at 0 even if its product underflows.
    return floor(positions * factors + if_less(positions, splat(0.0), splat(-(2.0**-1000)), splat(0.0)))


@inline
def cells_of(values: Any, ranked: Any, factors: Any, firsts: Any) -> Any:
    """The cells of eight values, counted from their grids' first."""
    return if_less(values, splat(np.inf), _cells(_positions(values, ranked), factors) - firsts, splat(float(BLANK)))


@inline
def grids_for(lows: Any, highs: Any, ranked: Any, stretches: Any) -> tuple[Any, Any, Any]:
    """The cells per unit, the first cell and the span of each lane's grid."""
    lows, highs = _positions(lows, ranked), _positions(highs, ranked)
    ranges, finest = highs * stretches - lows * stretches, splat(_FINEST_RANGE)
    factors = stretches * (splat(4.0) / power_below(if_less(finest, ranges, ranges, finest)))
    for _ in range(2):
        factors = if_less(_cells(highs, factors) - _cells(lows, factors), splat(8.0), factors + factors, factors)
    firsts = _cells(lows, factors)
    return factors, firsts, _cells(highs, factors) - firsts


@inline
def threshold_at(cell: int, ranked: float, factor: float, first: float) -> float:
    """The least value that lies in this cell or a later one."""
    position = (first + cell) / factor
    if position != 0:
        up = 1 if position > 0 else -1
        while np.floor(position * factor) - first < cell:
            position = from_bits(as_bits(position) + up)
        while np.floor(from_bits(as_bits(position) - up) * factor) - first >= cell:
            position = from_bits(as_bits(position) - up)
    if not ranked:
        return position
    place = np.int64(np.ceil(position)) << RANK_SHIFT
    return from_bits(place) if place >= 0 else -from_bits(-place)
