"""Rows as kernels see them, and the one definition of the distance from a row to a centre."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster import projections
from delible.cluster.projections import add_to_projection, finish_projection
from delible.compute.arrays import chunks, pieces
from delible.compute.jit import inline, pinned
from delible.compute.simd import LANES, load, splat, store
from delible.compute.threads import split, spread
from delible.errors import InputError
from delible.exact.sums import LARGEST, NO_WINDOW, Window, window_for

#: A row whose sketch has a greater squared length is left to the strict distance.
SKETCH_LIMIT = 1e24
#: Smaller sketch values become zero, since products that underflow are very slow.
SKETCH_FLOOR = 1e-12
#: Greater weights are refused: their squared distances, summed, could pass the top place of a total.
HEAVIEST = 1e50


class Points(NamedTuple):
    """Slots for rows. Their sketch, (values − origin) × scale in float32, only ever proposes.

    No result depends on the sketch's frame. Where float32 loses nothing, there is no second copy: `wide` is
    empty, `sketch` holds the values themselves, and they are brought into the frame as they are read.
    """

    wide: np.ndarray  # (slots or 0, width) float64
    sketch: np.ndarray  # (slots, width) float32
    lengths: np.ndarray  # squared, in the frame
    directions: np.ndarray  # empty unless rows have projections
    projections: np.ndarray  # (slots, a few or 0) float32
    origin: np.ndarray
    shift: np.ndarray  # the origin as float32, padded with zeros, if `wide` is empty
    scale: float
    keys: np.ndarray  # the source of each row's random numbers
    weights: np.ndarray  # float64; empty when all are 1
    most_copies: float  # a whole weight up to this is counted as so many copies of the row
    alive: np.ndarray


def values_of(points: Points) -> np.ndarray:
    return points.wide if len(points.wide) else points.sketch


def allocate(slots: int, sample: np.ndarray, narrow: bool = False, clusters: int = 0) -> Points:
    """Empty slots, with a sketch frame that suits rows like those of `sample`, and so many clusters."""
    width = sample.shape[1]
    origin, shift, power = np.zeros(width), np.zeros(width + 16, np.float32), 0
    if len(sample):
        # Medians, so that outliers cost only themselves their precision. `fill` reports bad values.
        limit = 1e38 if narrow else LARGEST
        few = sample[:: len(sample) // 32 + 1].astype(np.float64).clip(-limit, limit)
        origin = np.sort(few, axis=0)[len(few) // 2].copy()
        spreads = np.sort(abs(few - origin).max(axis=1))
        power = min(340, -math.frexp(spreads[len(few) // 2] or spreads[-1])[1])
    if narrow:  # the frame must be exact in float32, and a difference that overflows must be beyond SKETCH_LIMIT
        shift[:width] = origin
        origin, power = shift[:width].astype(np.float64), min(max(power, -60), 120)
    directions = projections.NO_DIRECTIONS
    if clusters >= projections.LEAST_CLUSTERS and slots >= projections.LEAST_ROWS:
        directions = projections.main_directions(sample, origin)
    return Points(
        wide=np.zeros((0 if narrow else slots, width)),
        sketch=np.zeros(slots * width + 4, np.float32)[:-4].reshape(slots, width),  # it is read 4 columns at a time
        lengths=np.zeros(slots, np.float32),
        directions=directions,
        projections=np.zeros((slots, directions.shape[1]), np.float32),
        origin=origin,
        shift=shift,
        scale=2.0**power,
        keys=np.zeros(slots, np.uint64),
        weights=np.zeros(0),
        most_copies=1.0,
        alive=np.zeros(slots, np.bool_),
    )


def fill(
    points: Points,
    first: int,
    values: np.ndarray,
    threads: int = 1,
    visit: Callable[[int, np.ndarray], None] | None = None,
) -> Window:
    """Copy `values` into the slots from `first` on, and return the window that their sums need.

    `visit(start, chunk)` sees each chunk of the copy while it is still in the cache.
    """

    def fill_part(part: slice) -> Window:
        window = NO_WINDOW
        for piece in pieces(part, values.shape[1]):
            slots = slice(first + piece.start, first + piece.stop)
            chunk = values_of(points)[slots]
            chunk[:] = values[piece]
            smallest, largest = _survey(points, slots.start, slots.stop)
            if not largest <= LARGEST:
                raise _bad_value(chunk.astype(np.float64), piece.start)
            window = window.union(window_for(smallest, largest))
            if len(points.weights):
                window = window.union(_weighted_window(points, points.weights[slots], smallest, largest))
            if visit:
                visit(piece.start, chunk)
        return window

    parts = split(len(values), values.shape[1], threads) if threads > 1 else [slice(0, len(values))]
    return functools.reduce(Window.union, spread(fill_part, parts, threads))


def _weighted_window(points: Points, weights: np.ndarray, smallest: float, largest: float) -> Window:
    """The places for the weights that are not counted as copies, and for their whole products with the values."""
    if not len(weights := weights[(weights > points.most_copies) | (weights % 1 > 0)]):
        return NO_WINDOW
    least, most = weights.min(), weights.max()
    return window_for(max(least * min(1, smallest * 2.0**-54), 5e-324), most * max(1, 2 * largest))


def check_weights(weights: np.ndarray | None) -> None:
    if weights is not None and ((weights > HEAVIEST) | ((weights > 0) & (weights < 1 / HEAVIEST))).any():
        raise InputError(f"Each sample_weight must be 0, or from {1 / HEAVIEST:g} to {HEAVIEST:g}. Rescale them.")


def check_values(values: np.ndarray) -> None:
    for start, chunk in chunks(values, slice(0, len(values))):
        if not abs(chunk).max() <= LARGEST:
            raise _bad_value(chunk, start)


def _bad_value(values: np.ndarray, first: int) -> InputError:
    row, column = np.argwhere(~(abs(values) <= LARGEST))[0]
    place = f"at row {first + row}, column {column} (counting from 0)"
    if np.isnan(values[row, column]):
        return InputError(f"The input contains NaN {place}. Fill in or drop missing values first.")
    if np.isinf(values[row, column]):
        return InputError(f"The input contains infinity {place}. Replace or drop it first.")
    return InputError(f"The value {place} is too large: beyond ±{LARGEST:g}, distances overflow. Rescale it.")


@pinned
def _survey(points: Points, first: int, stop: int) -> tuple[float, float]:
    """Sketch some rows. Returns the least magnitude above zero and the greatest, or NaN if one is not finite."""
    width = len(points.origin)
    zero = largest = poison = splat(0.0)
    smallest = splat(np.inf)
    for at in range(first * width, stop * width, LANES):
        left = stop * width - at
        if len(points.wide):
            lanes = load(points.wide, at, left) + zero  # −0.0 becomes 0.0
            store(points.wide, at, left, lanes)
        else:
            lanes = load(points.sketch, at, left) + zero
            store(points.sketch, at, left, lanes)
        size = simd.absolute(lanes)
        poison = simd.muladd(size, zero, poison)
        largest = simd.if_less(largest, size, size, largest)
        size = simd.if_less(zero, size, size, splat(np.inf))
        smallest = simd.if_less(size, smallest, size, smallest)
    projection, count = simd.stack(96, np.float32), points.projections.shape[1]
    for row in range(first, stop):
        length = zero
        for column in range(0, width, LANES):
            lanes = sketch_lanes(points, row_lanes(points, row, column), column)
            if len(points.wide):
                at = row * width + column
                store(points.sketch, at, stop * width - at, lanes)  # what spills over, the next row writes again
            length = simd.muladd(lanes, lanes, length)
            if count:
                add_to_projection(points.directions, lanes, column, projection)
        total = simd.lane_sum(length)
        points.lengths[row] = total if total <= SKETCH_LIMIT else np.inf
        if count:
            finish_projection(points.directions, total, projection)
            for at in range(count):
                points.projections[row, at] = projection[at]
    return simd.lane_min(smallest), simd.lane_max(largest) + simd.lane_sum(poison)


@inline
def zero_rows(points: Points, slots: np.ndarray) -> None:
    width = len(points.origin)
    for slot in slots:
        points.alive[slot], points.keys[slot], points.lengths[slot] = False, 0, 0
        if len(points.weights):
            points.weights[slot] = 0
        for at in range(points.projections.shape[1]):
            points.projections[slot, at] = 0
        for column in range(0, width, LANES):
            store(points.sketch, slot * width + column, width - column, splat(0.0))
            if len(points.wide):
                store(points.wide, slot * width + column, width - column, splat(0.0))


@inline
def sketch_lanes(points: Points, lanes: Any, column: int) -> Any:
    lanes = (lanes - load(points.origin, column, len(points.origin) - column)) * splat(points.scale)
    return simd.if_less(simd.absolute(lanes), splat(SKETCH_FLOOR), splat(0.0), lanes)


@inline
def row_lanes(points: Points, row: int, column: int) -> Any:
    width = len(points.origin)
    if len(points.wide):
        return load(points.wide, row * width + column, width - column)
    return load(points.sketch, row * width + column, width - column)


@inline
def row_value(points: Points, row: int, column: int) -> float:
    return points.wide[row, column] if len(points.wide) else float(points.sketch[row, column])


@inline
def prefetch_wide(points: Points, row: int) -> None:
    width = len(points.origin)
    for column in range(0, min(width + LANES, 16 * LANES), LANES):  # the hardware follows longer rows
        simd.prefetch(points.wide, row * width + column)


@inline
def weight_of(points: Points, row: int) -> float:
    return points.weights[row] if len(points.weights) else 1.0


@inline
def distances(points: Points, row: int, centres: np.ndarray, first: int, second: int) -> tuple[float, float]:
    """The strict squared distances from a row to two centres; two, to keep the adders busy.

    Strict means one order of float64 operations: column j goes to lane j mod 8, then `lane_sum`.
    """
    width = len(points.origin)
    to_first = to_second = splat(0.0)
    for column in range(0, width, LANES):
        lanes = row_lanes(points, row, column)
        a = lanes - load(centres, first * width + column, width - column)
        b = lanes - load(centres, second * width + column, width - column)
        to_first, to_second = to_first + a * a, to_second + b * b
    return simd.lane_sum(to_first), simd.lane_sum(to_second)


@inline
def separation(a: np.ndarray, b: np.ndarray, index: int) -> tuple[float, bool]:
    """The strict squared distance between centre `index` of one set and of another, and whether they differ."""
    width = a.shape[1]
    total = size = splat(0.0)
    for column in range(0, width, LANES):
        at = index * width + column
        step = load(a, at, width - column) - load(b, at, width - column)
        total, size = total + step * step, size + simd.absolute(step)  # a square may underflow
    return simd.lane_sum(total), simd.differ(size, splat(0.0))


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(0, source.size, LANES):
        store(target, at, source.size - at, load(source, at, source.size - at))


@inline
def same(a: np.ndarray, b: np.ndarray) -> bool:
    for at in range(0, a.size, LANES):
        if simd.differ(load(a, at, a.size - at), load(b, at, a.size - at)):
            return False
    return True
