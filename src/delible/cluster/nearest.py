"""The nearest-centre kernel: one pass that brings many rows' standings, and their tally, to new centres.

Rows whose margins outlast the centres' drift are skipped (Hamerly's method). The others are ranked from their
sketches, with a worst-case bound on the error taken off each margin. If no margin is left, the strict distance
decides. So the labels are the strict rule's, whatever the processor.
"""

from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.margins import WIDEST, eroded, margin_of, measure_drift, rank_strictly, two_largest
from delible.cluster.points import Points, prefetch_wide
from delible.cluster.projections import LEAST_CLUSTERS
from delible.cluster.sketch import FLOOR_ERROR, TILE, Targets, aim, error, score_one, score_pair, score_tile
from delible.cluster.tally import Tally, count_in
from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import if_less, item, load16, splat, store

BATCH = 256  # rows collected before they are ranked, so that the next ones can be prefetched
_AHEAD = 6  # how many rows ahead to prefetch, where they are taken one by one
_PAIRS_FROM = 320  # with fewer values than this in the centres, scoring them all is as quick as scoring two
_SLACK = np.float32(0.1)  # of the rival's squared distance: loose margins to the rest would soon be spent


class Pass(NamedTuple):
    centres: np.ndarray
    first: bool  # the standings hold only row numbers, and the tally is empty
    threshold: float  # rank again the rows whose margin is no longer above this; at least 0


class Due(NamedTuple):
    """Standings to rank anew."""

    places: Any  # with room for 2 × TILE more
    size: int  # from 1 to BATCH
    first: bool  # as for a `Pass`
    threshold: float


@pinned
def sweep(points: Points, standings: np.ndarray, targets: Targets, tally: Tally, job: Pass) -> None:
    """Move `standings` and `tally` from `targets.centres` to `job.centres`. A tally of no clusters is skipped."""
    measure_drift(targets.centres, job.centres, points.scale, targets.drift)
    aim(points, targets, job.centres)
    largest, threshold = two_largest(targets.drift)[0], np.float32(job.threshold)
    places = simd.stack(320, np.uint64)
    at = 0
    while at < len(standings):
        count = 0
        while at < len(standings) and count < BATCH:
            standing = standings[np.uint64(at)]
            standing.to_rival, standing.to_rest = eroded(standing, targets.drift, largest)
            places[count] = at
            count += job.first | (margin_of(standing) <= threshold)
            at += 1
        if count:
            rank_due(points, standings, targets, tally, Due(places, count, job.first, job.threshold))


@helper
def rank_due(points: Points, standings: np.ndarray, targets: Targets, tally: Tally, due: Due) -> None:
    """Rank some standings anew, and move the relabelled rows in the tally."""
    places, before, size = simd.stack(256, np.uint64), simd.stack(256, np.uint32), due.size
    for index in range(size):
        places[index], before[index] = due.places[index], standings[due.places[index]].label
    if not due.first and targets.centres.size >= _PAIRS_FROM:
        size = _rank_pairs(points, standings, targets, due)
    if size:
        _rank_tiles(points, standings, targets, due.places, size)
    moved = 0
    for index in range(due.size if len(tally.counts) else 0):
        places[moved], before[moved] = places[index], before[index]
        moved += due.first | (standings[places[index]].label != before[index])
    for index in range(-_AHEAD if moved else 0, moved):
        if index + _AHEAD < moved and len(points.wide):  # the sketch has just been read
            prefetch_wide(points, standings[places[index + _AHEAD]].row)
        for side in range(0 if index < 0 else 1 if due.first else 2):
            standing = standings[places[index]]
            cluster = simd.as_index(before[index] if side else standing.label)
            count_in(tally, cluster, points, simd.as_index(standing.row), 1 - 2 * side)


@inline
def _rank_pairs(points: Points, standings: np.ndarray, targets: Targets, due: Due) -> int:
    """Rank from two distances where the other centres are still out of reach. Returns how many remain due."""
    width, places, left = points.sketch.shape[1], due.places, 0
    # Each sum is off by a share of itself, and each rounded value by a share of the row's or the centre's length.
    share = np.float32((width // TILE + 16) * 2.0**-24)
    for index in range(due.size):
        standing, upcoming = standings[places[index]], standings[places[min(index + _AHEAD, due.size - 1)]].row
        label, rival, margin = standing.label, standing.rival, np.float32(0)
        simd.prefetch(points.lengths, upcoming)
        if standing.to_rest > due.threshold and targets.doubts[label] + targets.doubts[rival] < np.inf:
            pair = simd.as_index(label), simd.as_index(rival)
            own, other = score_pair(points, standing.row * width, upcoming * width, targets, pair)
            doubt = share * (own + other) + np.float32(2.0**-21) * np.sqrt(points.lengths[standing.row]) + FLOOR_ERROR
            margin = abs(other - own) - doubt
            if margin > 0:
                standing.label, standing.rival = (rival, label) if other < own else (label, rival)
                standing.to_rival = margin
        places[left] = places[index]
        left += not margin > 0
    return left


@inline
def _rank_tiles(points: Points, standings: np.ndarray, targets: Targets, places: Any, size: int) -> None:
    rows, lengths, tile = simd.stack(320, np.int64), simd.stack(320, np.float32), simd.stack(64, np.float32)
    for index in range(size + 2 * TILE):
        row = standings[places[min(index, size - 1)]].row
        rows[index], lengths[index] = row, points.lengths[row]
    projected = len(points.directions) > 0 and len(targets.centres) >= LEAST_CLUSTERS
    for first in range(0, size, TILE):
        score_tile(points, rows, first, targets, projected)
        _rank_tile(targets, load16(lengths, first, TILE), tile)
        if projected:
            _score_nearest(points, rows, first, targets, tile)
            _rank_tile(targets, load16(lengths, first, TILE), tile)
        for lane in range(min(TILE, size - first)):
            standing = standings[places[first + lane]]
            standing.label, standing.rival = np.int32(tile[lane]), np.int32(tile[TILE + lane])
            standing.to_rival, standing.to_rest = tile[2 * TILE + lane], tile[3 * TILE + lane]
            if not standing.to_rival > 0:  # a near-tie, or NaN from a row beyond the sketch
                standing.label, standing.rival, standing.to_rival, standing.to_rest = rank_strictly(
                    points, simd.as_index(standing.row), targets.centres
                )


@helper
def _score_nearest(points: Points, rows: Any, first: int, targets: Targets, tile: Any) -> None:
    """Score in full each row's two nearest centres by projection, and then all that may be about as near as those."""
    width, scores, near = points.sketch.shape[1], targets.scores, simd.stack(257, np.int64)
    for lane in range(TILE):
        row, label, rival = rows[first + lane], np.int64(tile[lane]), np.int64(tile[TILE + lane])
        start, upcoming = row * width, rows[first + lane + 1] * width
        own = score_one(points, start, upcoming, targets, label)
        other = score_one(points, start, upcoming + TILE, targets, rival)
        limit = max(own, other) + _SLACK * max(max(own, other) + points.lengths[row], np.float32(0))
        scores[label, lane] = scores[rival, lane] = np.inf
        for block in range(0, len(targets.centres), 256):
            count = 0
            for centre in range(block, min(block + 256, len(targets.centres))):
                near[count] = centre
                count += item(scores, centre * TILE + lane) <= limit
            for at in range(count):
                scores[np.uint64(near[at]), lane] = score_one(points, start, upcoming, targets, near[at])
        scores[label, lane], scores[rival, lane] = own, other


@inline
def _rank_tile(targets: Targets, length: Any, tile: Any) -> None:
    """From a tile's scores and squared lengths, write its labels, rivals and two margins."""
    clusters, width = targets.centres.shape
    zero = label = rival = number = splat(np.float32(0))
    best = second = third = splat(np.float32(np.inf))
    for centre in range(clusters):
        score = load16(targets.scores, centre * TILE, TILE)
        loser, lost = if_less(score, best, label, number), if_less(score, best, best, score)
        label, best = if_less(score, best, number, label), if_less(score, best, score, best)
        rival, last = if_less(lost, second, loser, rival), if_less(lost, second, second, lost)
        second, third = if_less(lost, second, lost, second), if_less(last, third, last, third)
        number = number + splat(np.float32(1))
    store(tile, 0, TILE, label)
    store(tile, TILE, TILE, rival)
    doubts = simd.stack(16, np.float32)
    for lane in range(TILE):
        doubts[lane] = item(targets.doubts, np.int32(tile[lane]))
    at_least, at_most = length * splat(np.float32(1 - error(width))), length * splat(np.float32(1 + error(width)))
    own = simd.sqrt(best + load16(doubts, 0, TILE) + at_most) + splat(FLOOR_ERROR)
    for place, squared in ((2, second + at_least), (3, third + at_least)):
        margin = simd.sqrt(if_less(squared, zero, zero, squared)) - own
        store(tile, place * TILE, TILE, if_less(splat(WIDEST), margin, splat(WIDEST), margin))
