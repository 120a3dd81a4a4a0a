"""A row's standing: its nearest centre, and how far the centres may move before that can change.

Margins are lower bounds on differences of true, unsquared distances, less an allowance for the rounding of
strict distances. So while both of a row's margins are positive, the strict rule (least strict distance,
lowest index first) picks its `label`. When centres move, the triangle inequality says how much margin is lost.
"""

import math
from typing import Any

import numpy as np

import delible.compute.simd as simd
from delible.cluster.points import Points, distances, same, separation
from delible.compute.jit import helper, inline

STANDING = np.dtype(
    [
        ("row", np.uint32),
        ("label", np.uint32),
        ("rival", np.uint32),  # the second-nearest centre
        ("to_rival", np.float64),
        ("to_rest", np.float64),  # the margin to every centre but those two
    ],
    align=True,
)

# A strict distance is off by at most (width/8 + 6)·2⁻⁵³ of itself, plus what underflows.
RELATIVE, ABSOLUTE = 1e-9, 1e-150


@inline
def margin_of(standing: Any) -> float:
    return min(standing.to_rival, standing.to_rest)


@inline
def _margin(nearer: float, further: float) -> float:
    return math.sqrt(further) * (1 - RELATIVE) - math.sqrt(nearer) * (1 + RELATIVE) - ABSOLUTE


@helper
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
    return label, rival, _margin(best, second), _margin(best, third)


@inline
def rerank(points: Points, standing: Any, centres: np.ndarray) -> None:
    """Bring a standing up to date, from two distances if the other centres are still out of reach."""
    if standing.to_rest <= 0:
        standing.label, standing.rival, standing.to_rival, standing.to_rest = rank_strictly(
            points, simd.as_index(standing.row), centres
        )
        return
    own, other = distances(points, standing.row, centres, standing.label, standing.rival)
    if other < own or (other == own and standing.rival < standing.label):
        standing.label, standing.rival, own, other = (standing.rival, standing.label, other, own)
    standing.to_rival = _margin(own, other)


@helper
def measure_drift(old: np.ndarray, new: np.ndarray, drift: np.ndarray) -> None:
    """Upper bounds on how far each centre moved: zero only if it did not."""
    for centre in range(len(drift)):
        squared = separation(old, new, centre)
        still = squared == 0 and same(old[centre], new[centre])
        drift[centre] = 0.0 if still else math.sqrt(squared) * (1 + 4 * RELATIVE) + ABSOLUTE


@inline
def two_largest(drift: np.ndarray) -> tuple[float, float]:
    first = second = 0.0
    for centre in range(len(drift)):
        first, second = (max(first, drift[centre]), max(second, min(first, drift[centre])))
    return first, second


@inline
def eroded(standing: Any, drift: np.ndarray, largest: float) -> tuple[float, float]:
    """A standing's margins, less all that the centres' drift can have cost."""
    own = drift[standing.label]
    to_rival = standing.to_rival * (1 - RELATIVE) - (own + drift[standing.rival])
    return to_rival, standing.to_rest * (1 - RELATIVE) - (own + largest)
