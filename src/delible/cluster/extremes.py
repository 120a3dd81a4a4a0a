"""Each column's least and greatest value, kept true as rows come and go."""

from typing import NamedTuple

import numpy as np

from delible.cluster.points import Points, row_lanes
from delible.compute.jit import pinned
from delible.compute.simd import LANES, if_less, load, splat, store
from delible.exact.sums import padded


class Extremes(NamedTuple):
    tops: np.ndarray  # (2, padded width): the greatest value, and the greatest of minus the values
    holders: np.ndarray  # how many rows have each; when none is left, the extremes must be found again


def find_extremes(points: Points, rows: np.ndarray) -> Extremes:
    shape = (2, padded(len(points.origin)))
    extremes = Extremes(np.full(shape, -np.inf), np.zeros(shape))
    amend_extremes(points, rows, 1, extremes)
    return extremes


@pinned
def amend_extremes(points: Points, rows: np.ndarray, sign: int, extremes: Extremes) -> None:
    width = extremes.tops.shape[1]
    for row in rows:
        for column in range(0, width, LANES):
            lanes = row_lanes(points, row, column)
            for at, value in ((column, lanes), (width + column, splat(0.0) - lanes)):
                top, holders = (load(extremes.tops, at, LANES), load(extremes.holders, at, LANES))
                holders = if_less(value, top, holders, holders + splat(float(sign)))
                store(extremes.holders, at, LANES, if_less(top, value, splat(1.0), holders))
                store(extremes.tops, at, LANES, if_less(top, value, value, top))
