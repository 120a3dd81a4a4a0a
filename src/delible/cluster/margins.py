"""A row's standing: its nearest centre, and how far the centres may move before that can change.

Margins are lower bounds on differences of true, unsquared distances, less an allowance for the rounding of
strict distances. So while both of a row's margins are positive, the strict rule (least strict distance,
lowest index first) picks its `label`. When centres move, the triangle inequality says how much margin is lost.
Margins and drifts are float32 in the sketch's units, the first rounded down and the second up.
"""

import math
from typing import Any

import numpy as np

from delible.cluster.points import Points, distances, separation
from delible.compute.jit import helper, inline

STANDING = np.dtype(
    [
        ("row", np.uint32),
        ("label", np.uint32),
        ("rival", np.uint32),  # the second-nearest centre
        ("to_rival", np.float32),
        ("to_rest", np.float32),  # the margin to every centre but those two
    ],
    align=True,
)

# A strict distance is off by at most (width/8 + 6)·2⁻⁵³ of itself, plus what underflows.
RELATIVE = 1e-9
_UNDERFLOW = 1e-30  # in the sketch's units, more than either float32 or a strict distance can lose
#: No margin is greater, so that none is infinite.
WIDEST = np.float32(1e30)
#: Factors that outweigh a few roundings of float32.
DOWN, UP = np.float32(1 - 2.0**-21), np.float32(1 + 2.0**-21)


@inline
def margin_of(standing: Any) -> Any:
    return min(standing.to_rival, standing.to_rest)


@inline
def _margin(nearer: float, further: float, scale: float) -> Any:
    margin = (math.sqrt(further) * (1 - RELATIVE) - math.sqrt(nearer) * (1 + RELATIVE)) * scale
    return min(margin * DOWN - _UNDERFLOW, WIDEST)


@inline
def rank_strictly(points: Points, row: int, centres: np.ndarray) -> tuple[int, int, float, float]:
    """A row's label, rival and two margins, by the strict rule."""
    label = rival = 0
    best = second = third = np.inf
    for pair in range(0, len(centres), 2):
        both = distances(points, row, centres, pair, min(pair + 1, len(centres) - 1))
        for centre in range(pair, min(pair + 2, len(centres))):
            distance = both[0] if centre == pair else both[1]
            if distance < best:
                label, rival, best, second, third = (centre, label, distance, best, second)
            elif distance < second:
                rival, second, third = centre, distance, second
            elif distance < third:
                third = distance
    return label, rival, _margin(best, second, points.scale), _margin(best, third, points.scale)


@inline
def drift_of(old: np.ndarray, new: np.ndarray, centre: int, scale: float) -> Any:
    """An upper bound on how far a centre moved: zero only if it did not."""
    squared, differs = separation(old, new, centre)
    return np.float32(math.sqrt(squared) * scale * UP + _UNDERFLOW if differs else 0.0)


@helper
def measure_drift(old: np.ndarray, new: np.ndarray, scale: float, drift: np.ndarray) -> bool:
    """Each centre's drift. True if any moved."""
    moved = False
    for centre in range(len(drift)):
        drift[centre] = drift_of(old, new, centre, scale)
        moved |= drift[centre] != 0
    return moved


@inline
def two_largest(drift: np.ndarray) -> tuple[Any, Any]:
    first = second = np.float32(0)
    for centre in range(len(drift)):
        first, second = (max(first, drift[centre]), max(second, min(first, drift[centre])))
    return first, second


@inline
def eroded(standing: Any, drift: np.ndarray, largest: Any) -> tuple[Any, Any]:
    """A standing's margins, less all that the centres' drift can have cost."""
    own = drift[standing.label]
    return standing.to_rival * DOWN - (own + drift[standing.rival]), standing.to_rest * DOWN - (own + largest)
