"""Squared distances from the float32 sketch, 16 rows at a time, with a worst-case bound on their error."""

from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.points import SKETCH_FLOOR, Points, copy, sketch_lanes
from delible.cluster.projections import add_to_projection, finish_projection, projection_width
from delible.compute.jit import helper, inline
from delible.compute.simd import LANES, item, load16, muladd, splat, store

TILE = 16  # rows, one a lane
#: More than all that the sketch's floor can add to a distance.
FLOOR_ERROR = np.float32(1e4 * SKETCH_FLOOR)
_RUN = 32  # columns summed in one go; shorter runs have a smaller error bound


class Targets(NamedTuple):
    """Some centres, as they are and in the sketch's frame."""

    centres: np.ndarray
    drift: np.ndarray  # scratch
    factors: np.ndarray  # (runs, centres, columns of a run), padded with zeros: −2 × the sketch
    projections: np.ndarray  # the same of their projections
    biases: np.ndarray  # squared length, less its share of the error bound
    doubts: np.ndarray  # twice that share
    scores: np.ndarray  # (centres, rows of a tile) scratch


def new_targets(clusters: int, width: int) -> Targets:
    padded = max(4, clusters + clusters % 2)  # they are scored in fours and sixes
    return Targets(
        centres=np.zeros((clusters, width)),
        drift=np.zeros(clusters, np.float32),
        factors=np.zeros((-(-width // _RUN), padded, _RUN), np.float32),
        projections=np.zeros((-(-projection_width(width) // _RUN), padded, _RUN), np.float32),
        biases=np.zeros(padded, np.float32),
        doubts=np.zeros(clusters, np.float32),
        scores=np.zeros((padded, TILE), np.float32),
    )


@inline
def error(width: int) -> float:
    """A sketched squared distance is off by less than this, times the sum of the two squared lengths."""
    return (min(width, _RUN) + 2 * (width // _RUN) + 34) * 2.0**-24


@inline
def _factor(targets: Targets, centre: int, column: int) -> int:
    """A place in `factors` or `projections`. Their order is the one in which a tile reads them."""
    return (column - column % _RUN) * targets.factors.shape[1] + centre * _RUN + column % _RUN


@helper
def aim(points: Points, targets: Targets, centres: np.ndarray) -> None:
    copy(centres, targets.centres)
    clusters, width = centres.shape
    projection, count = simd.stack(96, np.float32), points.projections.shape[1]
    for centre in range(clusters):
        squares = splat(0.0)
        for column in range(0, width, LANES):
            lanes = sketch_lanes(points, simd.load(centres, centre * width + column, width - column), column)
            squares = muladd(lanes, lanes, squares)
            store(targets.factors, _factor(targets, centre, column), LANES, lanes * splat(-2.0))
            if count:
                add_to_projection(points.directions, lanes, column, projection)
        length = simd.lane_sum(squares)
        if count:
            finish_projection(points.directions, length, projection)
        for column in range(0, count, LANES):
            lanes = splat(0.0) if length > 1e30 else simd.load(projection, column, LANES) * splat(-2.0)
            store(targets.projections, _factor(targets, centre, column), LANES, lanes)
        targets.biases[centre] = length * (1 - error(width))
        targets.doubts[centre] = 2 * length * error(width)
        if length > 1e30:  # too far for float32; all we know is that it is far from any row within SKETCH_LIMIT
            targets.biases[centre], targets.doubts[centre] = 1e29, np.inf
            for column in range(0, width, LANES):
                store(targets.factors, _factor(targets, centre, column), LANES, splat(0.0))


@inline
def score_tile(points: Points, rows: Any, first: int, targets: Targets, projected: bool) -> None:
    """Score the 16 `rows` from `first` on against every centre, and prefetch the 16 after them.

    A score is a lower bound on the squared distance, less the row's own squared length and its share of the error.
    It is within the error of that distance, unless it is `projected`.
    """
    sketch, factors = (points.projections, targets.projections) if projected else (points.sketch, targets.factors)
    scores = targets.scores
    width, centres = sketch.shape[1], len(scores)
    starts, columns = simd.stack(32, np.int64), simd.stack(512, np.float32)
    for lane in range(0, 2 * TILE, LANES):
        store(starts, lane, LANES, simd.load(rows, first + lane, LANES) * splat(width))
    for centre in range(centres):
        store(scores, centre * TILE, TILE, splat(item(targets.biases, centre)))
    for run in range(0, width, _RUN):
        count = min(_RUN, width - run)
        for column in range(0, count, 4):
            for row in range(column // 2, column // 2 + 2 if column + 4 < count else TILE):
                simd.prefetch(sketch, starts[TILE + row] + run)
                simd.prefetch(sketch, starts[TILE + row] + run + min(16, count - 1))
            simd.transpose4(sketch, starts, run + column, columns, column * TILE)
        for column in range(0 if len(points.wide) or projected else count):
            lanes = load16(columns, column * TILE, TILE) - splat(item(points.shift, run + column))
            store(columns, column * TILE, TILE, lanes * splat(np.float32(points.scale)))
        group = 0
        while group < centres:
            at = run * centres + group * _RUN
            if centres - group == 4 or centres - group == 8:
                group += _add_products(columns, count, (factors, scores), (at, group), False)
            else:
                group += _add_products(columns, count, (factors, scores), (at, group), True)


@inline
def _add_products(columns: Any, count: int, arrays: Any, place: tuple[int, int], six: bool) -> int:
    """Add a run's products to the scores of four centres or six: as many sums as AVX2 has registers for."""
    (factors, scores), (first, centre) = arrays, place
    s0 = s1 = s2 = s3 = s4 = s5 = splat(np.float32(0))
    for column in range(count):
        lanes, at = load16(columns, column * TILE, TILE), first + column
        s0 = muladd(splat(item(factors, at)), lanes, s0)
        s1 = muladd(splat(item(factors, at + _RUN)), lanes, s1)
        s2 = muladd(splat(item(factors, at + 2 * _RUN)), lanes, s2)
        s3 = muladd(splat(item(factors, at + 3 * _RUN)), lanes, s3)
        if six:
            s4 = muladd(splat(item(factors, at + 4 * _RUN)), lanes, s4)
            s5 = muladd(splat(item(factors, at + 5 * _RUN)), lanes, s5)
    size, at = 6 if six else 4, centre * TILE
    for products in (s0, s1, s2, s3, s4, s5):
        if at < (centre + size) * TILE:
            store(scores, at, TILE, load16(scores, at, TILE) + products)
        at += TILE
    return size


@inline
def _framed(points: Points, start: int, column: int) -> Any:
    """16 values of the sketch of the row at `start`."""
    left = points.sketch.shape[1] - column
    lanes = load16(points.sketch, start + column, left)
    if not len(points.wide):
        lanes = (lanes - load16(points.shift, column, left)) * splat(np.float32(points.scale))
    return lanes


@inline
def score_one(points: Points, start: int, upcoming: int, targets: Targets, centre: Any) -> Any:
    """The score of the row at `start`, from its whole sketch. Prefetches the row at `upcoming`."""
    even = odd = splat(np.float32(0))
    for column in range(0, points.sketch.shape[1], _RUN):
        at = _factor(targets, centre, column)
        simd.prefetch(points.sketch, upcoming + column)
        even = muladd(load16(targets.factors, at, TILE), _framed(points, start, column), even)
        odd = muladd(load16(targets.factors, at + TILE, TILE), _framed(points, start, column + TILE), odd)
    return item(targets.biases, centre) + simd.lane_sum(even + odd)


@inline
def score_pair(points: Points, start: int, upcoming: int, targets: Targets, pair: tuple[int, int]) -> tuple[Any, Any]:
    """The sketched distances from the row at `start` to two centres. Prefetches the row at `upcoming`."""
    width, half = points.sketch.shape[1], splat(np.float32(0.5))
    to_first = to_second = splat(np.float32(0))
    for column in range(0, width, TILE):
        simd.prefetch(points.sketch, upcoming + column)
        lanes = _framed(points, start, column)
        a = muladd(load16(targets.factors, _factor(targets, pair[0], column), TILE), half, lanes)
        b = muladd(load16(targets.factors, _factor(targets, pair[1], column), TILE), half, lanes)
        to_first, to_second = muladd(a, a, to_first), muladd(b, b, to_second)
    simd.prefetch(points.sketch, upcoming + width - 1)
    return np.sqrt(simd.lane_sum(to_first)), np.sqrt(simd.lane_sum(to_second))
