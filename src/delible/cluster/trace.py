"""The trace of a run: each iteration's centres and exact tally, kept true as rows come and go.

A driver asks the trace for the tally at its next centres. The trace answers from memory if they have not
moved, or from the iteration's band if they moved a little. Only otherwise does the run go back to the rows.
"""

from typing import NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.bands import Bands, Move, admit, copy_band, move_band, new_bands, no_bands
from delible.cluster.margins import measure_drift, rank_strictly
from delible.cluster.points import Points, copy
from delible.cluster.tally import Tally, count_in, new_tally, weight_in
from delible.compute.jit import helper, inline
from delible.compute.simd import LANES, load, splat, store
from delible.exact.sums import Window, add_values, reframe, sum_lanes, write_mean


class Trace(NamedTuple):
    current: np.ndarray  # (clusters, width): the centres that the driver has reached
    size: int  # the iterations on record; the arrays may have room for more
    centres: np.ndarray  # (iterations, clusters, width)
    sums: np.ndarray  # (iterations, clusters, limbs, sum_columns)
    low: int
    counts: np.ndarray  # (iterations, clusters)
    means: np.ndarray  # like `centres`; an empty cluster's is meaningless
    weights: np.ndarray  # like `counts`
    changed: np.ndarray  # like `counts`: the means and weights that are out of date
    step: np.ndarray  # (clusters,) scratch
    bands: Bands


def new_trace(shape: tuple[int, int], window: Window, columns: int, room: int, band_capacity: int) -> Trace:
    clusters, width = shape
    return Trace(
        current=np.zeros(shape),
        size=0,
        centres=np.zeros((room, clusters, width)),
        sums=np.zeros((room, clusters, window.high - window.low, columns), np.int64),
        low=window.low,
        counts=np.zeros((room, clusters), np.int64),
        means=np.zeros((room, clusters, width)),
        weights=np.zeros((room, clusters)),
        changed=np.zeros((room, clusters), np.bool_),
        step=np.zeros(clusters, np.float32),
        bands=new_bands(room, band_capacity, clusters, width) if band_capacity else no_bands(room),
    )


def window_of(trace: Trace) -> Window:
    return Window(trace.low, trace.low + trace.sums.shape[2])


def widened(trace: Trace, window: Window, columns: int, band_capacity: int) -> Trace:
    """The trace, made fit for sums in `window` and for bands of about that capacity."""
    old, capacity = window_of(trace), len(trace.bands.spare)
    if (window := old.union(window)) == old and columns <= trace.sums.shape[3] and band_capacity <= 1.5 * capacity:
        return trace
    return _remade(trace, window, columns, len(trace.centres), max(capacity, band_capacity))


def _remade(trace: Trace, window: Window, columns: int, room: int, band_capacity: int) -> Trace:
    """The same trace in larger arrays."""
    new = new_trace(trace.current.shape, window, columns, room, band_capacity)._replace(size=trace.size)
    new.current[:] = trace.current
    new.sums[: trace.size] = 0
    new.sums[: trace.size, ..., : trace.sums.shape[3]] = reframe(trace.sums[: trace.size], window_of(trace), window)
    for name in ("centres", "counts", "means", "weights", "changed"):
        getattr(new, name)[: trace.size] = getattr(trace, name)[: trace.size]
    for iteration in range(trace.size):
        copy_band(trace.bands, iteration, new.bands, iteration)
    return new


def recorded(trace: Trace, iteration: int, centres: np.ndarray, tally: Tally) -> Trace:
    """The trace with an iteration replaced, or added at the end. That iteration has no band."""
    if iteration == len(trace.centres):
        trace = _remade(trace, window_of(trace), trace.sums.shape[3], 2 * iteration + 1, len(trace.bands.spare))
    trace.centres[iteration], trace.sums[iteration], trace.counts[iteration] = (centres, tally.sums, tally.counts)
    trace.changed[iteration] = True
    trace.bands.depths[iteration] = 0
    return trace if iteration < trace.size else Trace(trace.current, iteration + 1, *trace[2:])


def extended(trace: Trace) -> Trace:
    """The trace with its last iteration repeated, band and all, as the start of one more."""
    last = trace.size - 1
    trace = recorded(trace, last + 1, trace.centres[last], new_tally(trace.sums[last], trace.counts[last], trace.low))
    copy_band(trace.bands, last, trace.bands, last + 1)
    return trace


@inline
def _tally(trace: Trace, iteration: int) -> Tally:
    return Tally(trace.sums[iteration], trace.counts[iteration], trace.low, trace.changed[iteration])


@inline
def amend_trace(points: Points, rows: np.ndarray, sign: int, trace: Trace) -> None:
    """Count rows in (sign 1) or out (−1) of every iteration, at its recorded centres."""
    for iteration in range(trace.size):
        for index in range(len(rows)):
            row = simd.as_index(rows[index])
            label = rank_strictly(points, row, trace.centres[iteration])[0]
            count_in(_tally(trace, iteration), label, points, row, sign)
            if sign > 0:
                admit(points, trace.bands, iteration, row, label)


@inline
def recall(points: Points, trace: Trace, iteration: int) -> bool:
    """Bring an iteration's tally and means to `trace.current`. False if that takes a pass over the rows."""
    if iteration >= trace.size:
        return False
    changed = trace.changed[iteration]
    if measure_drift(trace.centres[iteration], trace.current, points.scale, trace.step):
        move = Move(trace.current, trace.step, _tally(trace, iteration))
        if not move_band(points, trace.bands, iteration, move):
            return False
        for cluster in range(len(changed)):
            if trace.step[cluster]:
                copy(trace.current[cluster], trace.centres[iteration, cluster])
    for cluster in range(len(changed)):
        if changed[cluster]:
            sums, mean = trace.sums[iteration, cluster], trace.means[iteration, cluster]
            weight, rest = weight_in(sums, trace.low, trace.counts[iteration, cluster], len(mean))
            trace.weights[iteration, cluster] = weight
            if weight > 0:
                write_mean(sums, trace.low, weight, mean, rest)
        changed[cluster] = False
    return True


@inline
def total_weight(trace: Trace) -> float:
    """Of all rows, once the first iteration has been recalled."""
    total = 0.0
    for weight in trace.weights[0]:
        total += weight
    return total


@helper
def add_loss(trace: Trace, iteration: int, total: np.ndarray) -> None:
    """Add an iteration's loss, less the rows' squared lengths, to an exact total.

    That is c·(n·c − 2·sum) over the clusters, so losses can be compared without touching a row. Large
    offsets cancel in it, so each product is kept whole, as its rounded value and the remainder.
    """
    clusters, width = trace.current.shape
    terms, zero, filled = simd.stack(512, np.float64), splat(0.0), 0
    for cluster in range(clusters):
        weight, rest = weight_in(trace.sums[iteration, cluster], trace.low, trace.counts[iteration, cluster], width)
        count = splat(weight)
        for column in range(0, width, LANES):
            centre = load(trace.centres[iteration, cluster], column, width - column)
            head, tail = sum_lanes(trace.sums[iteration, cluster], trace.low, column)
            weighted = count * centre
            remainder = simd.fma(count, centre, zero - weighted) + splat(rest) * centre
            for factor in (weighted, remainder, head * splat(-2.0), tail * splat(-2.0)):
                product = factor * centre
                store(terms, filled, LANES, product)
                store(terms, filled + LANES, LANES, simd.fma(factor, centre, zero - product))
                filled += 2 * LANES
            if filled == 512:
                add_values(total, terms, filled, 1)
                filled = 0
    add_values(total, terms, filled, 1)
