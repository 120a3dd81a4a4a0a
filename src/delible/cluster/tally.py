"""Each cluster's exact column sums and weight.

A row of weight 1 is counted, and its values are summed. For any other weight, the products with its values are
summed whole, as their rounded values and the remainders, and the weight itself is summed in one more vector of
columns. So rows that all weigh 1 give the same tally whether or not the sums have those columns.
"""

from typing import NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.points import Points, row_lanes, weight_of
from delible.compute.jit import helper, inline
from delible.compute.simd import LANES, splat
from delible.exact.sums import add_lanes, padded, sum_lanes


class Tally(NamedTuple):
    sums: np.ndarray  # (clusters, limbs, sum_columns)
    counts: np.ndarray  # of the rows that are counted and not weighed
    low: int  # the window's first place
    changed: np.ndarray  # set for each cluster that gains or loses a row


def sum_columns(points: Points) -> int:
    return padded(len(points.origin)) + (LANES if len(points.weights) else 0)


def new_tally(sums: np.ndarray, counts: np.ndarray, low: int) -> Tally:
    return Tally(sums, counts, low, np.ones(len(counts), np.bool_))


#: For a sweep that only labels.
NO_TALLY = new_tally(np.empty((0, 0, 0), np.int64), np.empty(0, np.int64), 0)


@inline
def count_in(tally: Tally, cluster: int, points: Points, row: int, sign: int) -> None:
    """Add a row to a cluster, or with sign −1 take it out."""
    weight, sums = weight_of(points, row), tally.sums[cluster]
    tally.changed[cluster] = True
    if weight == 1:
        tally.counts[cluster] += sign
        for column in range(0, len(points.origin), LANES):
            add_lanes(sums, tally.low, column, row_lanes(points, row, column) * splat(float(sign)), 1)
    else:
        tally.counts[cluster] += _weigh_in(sums, tally.low, points, simd.as_index(row), simd.as_index(sign))


@helper
def _weigh_in(sums: np.ndarray, low: int, points: Points, row: int, sign: int) -> int:
    """Returns the change in the count."""
    weight = points.weights[row]
    copies = weight <= points.most_copies and weight == int(weight)
    if not copies:
        add_lanes(sums, low, sums.shape[1] - LANES, splat(weight), sign)
    factor, times = (splat(1.0), sign * int(weight)) if copies else (splat(weight), sign)
    for column in range(0, len(points.origin), LANES):
        lanes = row_lanes(points, row, column)
        product = lanes * factor
        add_lanes(sums, low, column, product, times)
        if not copies:
            add_lanes(sums, low, column, simd.fma(lanes, factor, splat(0.0) - product), times)
    return times if copies else 0


@helper
def summed_weight(sums: np.ndarray, low: int, count: int) -> tuple[float, float]:
    """A cluster's weight, from sums that have the columns for it: the nearest float, and what that leaves."""
    head, tail = sum_lanes(sums, low, sums.shape[1] - LANES)
    summed, rest = simd.lane_max(head), simd.lane_max(tail)
    weight = count + (summed + rest)
    return weight, (min(count, summed) - (weight - max(count, summed))) + rest


@inline
def weight_in(sums: np.ndarray, low: int, count: int, width: int) -> tuple[float, float]:
    return summed_weight(sums, low, count) if sums.shape[1] >= width + LANES else (float(count), 0.0)
