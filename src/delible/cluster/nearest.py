"""The nearest-centre kernel: one pass that brings many rows' standings, and their tally, to new centres.

Rows whose margins outlast the centres' drift are skipped (Hamerly's method). The others are ranked 16 at a
time from their float32 sketches, with a worst-case bound on the error taken off each margin. If no margin
is left, the strict distance decides. So the labels are the strict rule's, whatever the processor.
"""

from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.margins import ABSOLUTE, eroded, margin_of, measure_drift, rank_strictly, two_largest
from delible.cluster.points import SKETCH_FLOOR, Points, copy, sketch_lanes
from delible.cluster.tally import Tally, count_in
from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import LANES, if_less, item, load16, muladd, splat, store

_TILE = 16  # rows, one a lane
_GROUP = 4  # centres scored together
BATCH = 512  # rows collected before they are ranked, so that the next ones can be prefetched
_RUN = 32  # columns summed in one go; shorter runs have a smaller error bound


class Targets(NamedTuple):
    """The centres of the latest pass, as they are and in the sketch's frame."""

    centres: np.ndarray
    drift: np.ndarray
    factors: np.ndarray  # (groups, width, centres of a group): −2 × the sketch
    biases: np.ndarray  # squared length, less its share of the error bound
    doubts: np.ndarray  # twice that share
    scores: np.ndarray  # (centres, rows of a tile) scratch


def new_targets(clusters: int, width: int) -> Targets:
    groups = -(-clusters // _GROUP)
    return Targets(
        centres=np.zeros((clusters, width)),
        drift=np.empty(clusters),
        factors=np.zeros((groups, width, _GROUP), np.float32),
        biases=np.zeros(groups * _GROUP, np.float32),
        doubts=np.empty(clusters, np.float32),
        scores=np.empty((groups * _GROUP, _TILE), np.float32),
    )


class Pass(NamedTuple):
    centres: np.ndarray
    first: bool  # the standings hold only row numbers, and the tally is empty
    threshold: float  # rank again the rows whose margin is no longer above this; at least 0


@pinned
def sweep(points: Points, standings: np.ndarray, targets: Targets, tally: Tally, job: Pass) -> None:
    """Move `standings` and `tally` from `targets.centres` to `job.centres`. A tally of no clusters is skipped."""
    measure_drift(targets.centres, job.centres, targets.drift)
    aim(points, targets, job.centres)
    largest, _ = two_largest(targets.drift)
    due = simd.stack(1024, np.uint64)
    at = 0
    while at < len(standings):
        count = 0
        while at < len(standings) and count < BATCH:
            standing = standings[np.uint64(at)]
            standing.to_rival, standing.to_rest = eroded(standing, targets.drift, largest)
            due[count] = at
            count += job.first | (margin_of(standing) <= job.threshold)
            at += 1
        if count:
            rank_batch(points, standings, targets, tally, Batch(due, count, job.first))


class Batch(NamedTuple):
    due: Any  # places in the standings, with room for 32 more
    size: int  # from 1 to BATCH
    first: bool


@helper
def rank_batch(points: Points, standings: np.ndarray, targets: Targets, tally: Tally, batch: Batch) -> None:
    """Rank some standings anew, and move the relabelled rows in the tally."""
    due, before = batch.due, simd.stack(512, np.uint32)
    for index in range(batch.size):
        before[index] = standings[due[index]].label
    for index in range(batch.size, batch.size + 2 * _TILE):
        due[index] = due[batch.size - 1]
    for index in range(0, batch.size, _TILE):
        _rank_tile(points, standings, targets, due, index)
    for index in range(batch.size if len(tally.counts) else 0):
        standing = standings[due[index]]
        if batch.first or standing.label != before[index]:
            count_in(tally, standing.label, points, standing.row, 1)
            if not batch.first:
                count_in(tally, before[index], points, standing.row, -1)


@inline
def _error(width: int) -> float:
    """A sketched squared distance is off by less than this, times the sum of the two squared lengths."""
    return (min(width, _RUN) + 2 * (width // _RUN) + 34) * 2.0**-24


@helper
def aim(points: Points, targets: Targets, centres: np.ndarray) -> None:
    copy(centres, targets.centres)
    clusters, width = targets.centres.shape
    doubled = simd.stack(8, np.float32)
    for centre in range(clusters):
        factors, squares = (targets.factors[centre // _GROUP, :, centre % _GROUP], splat(0.0))
        for column in range(0, width, LANES):
            lanes = sketch_lanes(points, simd.load(centres[centre], column, width - column), column)
            squares = muladd(lanes, lanes, squares)
            store(doubled, 0, LANES, lanes * splat(-2.0))
            for lane in range(min(LANES, width - column)):
                factors[np.uint64(column + lane)] = doubled[lane]
        length = simd.lane_sum(squares)
        targets.biases[centre] = length * (1 - _error(width))
        targets.doubts[centre] = 2 * length * _error(width)
        if length > 1e30:  # too far for float32; all we know is that it is far from any row within SKETCH_LIMIT
            targets.biases[centre], targets.doubts[centre] = 1e29, np.inf
            for column in range(width):
                factors[column] = 0


@inline
def _score_tile(sketch: np.ndarray, starts: Any, targets: Targets) -> None:
    """Score the 16 rows at `starts[:16]` against every centre, and prefetch the 16 after them."""
    groups, width, _ = targets.factors.shape
    factors, scores, columns = targets.factors, targets.scores, simd.stack(512, np.float32)
    for centre in range(groups * _GROUP):
        store(scores, centre * _TILE, _TILE, splat(item(targets.biases, centre)))
    for run in range(0, width, _RUN):
        count = min(_RUN, width - run)
        for column in range(0, count, 4):
            for row in range(_TILE + column // 2, _TILE + (column // 2 + 2 if column + 4 < count else _TILE)):
                simd.prefetch(sketch, starts[row] + run)
                simd.prefetch(sketch, starts[row] + run + min(16, count - 1))
            simd.transpose4(sketch, starts, run + column, columns, column * _TILE)
        for group in range(groups):
            s0 = s1 = s2 = s3 = splat(np.float32(0))
            for column in range(count):
                lanes, at = load16(columns, column * _TILE, _TILE), (group * width + run + column) * _GROUP
                s0 = muladd(splat(item(factors, at)), lanes, s0)
                s1 = muladd(splat(item(factors, at + 1)), lanes, s1)
                s2 = muladd(splat(item(factors, at + 2)), lanes, s2)
                s3 = muladd(splat(item(factors, at + 3)), lanes, s3)
            at = group * _GROUP * _TILE
            for products in (s0, s1, s2, s3):
                store(scores, at, _TILE, load16(scores, at, _TILE) + products)
                at += _TILE


@inline
def _rank_tile(points: Points, standings: np.ndarray, targets: Targets, due: Any, first: int) -> None:
    """Rank the 16 standings that `due` lists from `first` on. It lists at least 16 more, to prefetch."""
    clusters, width = targets.centres.shape
    tile, starts, lengths = simd.stack(64, np.float32), simd.stack(32, np.int64), simd.stack(16, np.float32)
    for lane in range(2 * _TILE):
        starts[lane] = standings[due[first + lane]].row * width
    for lane in range(_TILE):
        lengths[lane] = points.lengths[standings[due[first + lane]].row]
    _score_tile(points.sketch, starts, targets)

    # A score is a lower bound on the squared distance, less the row's own part.
    zero = label = rival = doubt = splat(np.float32(0))
    best = second = third = splat(np.float32(np.inf))
    for centre in range(clusters):
        score, number = load16(targets.scores, centre * _TILE, _TILE), splat(np.float32(centre))
        third = if_less(score, second, second, if_less(score, third, score, third))
        rival = if_less(score, best, label, if_less(score, second, number, rival))
        second = if_less(score, best, best, if_less(score, second, score, second))
        label = if_less(score, best, number, label)
        doubt = if_less(score, best, splat(item(targets.doubts, centre)), doubt)
        best = if_less(score, best, score, best)

    length = load16(lengths, 0, _TILE)
    at_least, at_most = (length * splat(np.float32(1 - _error(width))), length * splat(np.float32(1 + _error(width))))
    own = simd.sqrt(best + doubt + at_most) + splat(np.float32(1e4 * SKETCH_FLOOR))
    second, third = second + at_least, third + at_least
    store(tile, 0, _TILE, label)
    store(tile, _TILE, _TILE, rival)
    store(tile, 2 * _TILE, _TILE, simd.sqrt(if_less(second, zero, zero, second)) - own)
    store(tile, 3 * _TILE, _TILE, simd.sqrt(if_less(third, zero, zero, third)) - own)
    unit = 1 / points.scale
    for lane in range(_TILE):
        standing = standings[due[first + lane]]
        standing.label, standing.rival = (np.int32(tile[lane]), np.int32(tile[_TILE + lane]))
        standing.to_rival = tile[2 * _TILE + lane] * unit - ABSOLUTE
        standing.to_rest = tile[3 * _TILE + lane] * unit - ABSOLUTE
        if not standing.to_rival > 0:  # a near-tie, or NaN from a row beyond the sketch
            standing.label, standing.rival, standing.to_rival, standing.to_rest = rank_strictly(
                points, simd.as_index(standing.row), targets.centres
            )
