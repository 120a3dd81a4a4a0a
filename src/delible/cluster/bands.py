"""The boundary index: for each iteration, the few rows that a small move of the centres could relabel.

An iteration's *band* holds the standing of every row whose margin was under the band's *reach* when it was
cut. The band is a stack of layers. Each layer remembers the centres that its margins refer to, and is sorted
with the least margins last. A layer is safe while the two largest drifts since then add up to less than its
least margin. When one is not, its tail and all later layers are brought up to date and become the new last
layer. Drift grows like the square root of the number of deletions, so the large early layers are rarely
touched. When the first layer's drift passes the reach, the band is spent and all rows must be swept again.

Bands remember old centres, which is history. They are scratch memory: never saved or fingerprinted.
"""

import functools
from typing import NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.margins import STANDING, eroded, margin_of, measure_drift, rank_strictly, rerank, two_largest
from delible.cluster.nearest import BATCH, Batch, Targets, aim, new_targets, rank_batch
from delible.cluster.points import Points, copy, prefetch_row
from delible.cluster.tally import Tally, count_in
from delible.compute.jit import helper, inline, pinned

_LAYERS = 8
_GRADES = 64  # layers are sorted only into grades, four for each halving of the margin


class Bands(NamedTuple):
    """One band an iteration. A band of no layers is absent."""

    standings: np.ndarray  # (iterations, capacity)
    reaches: np.ndarray  # (iterations,)
    depths: np.ndarray  # (iterations,): the number of layers
    ends: np.ndarray  # (iterations, layers): where each layer stops in `standings`
    anchors: np.ndarray  # (iterations, layers, clusters, width): the centres that a layer refers to
    drifts: np.ndarray  # (iterations, layers, clusters): upper bounds on the distance from those
    spare: np.ndarray  # (capacity,) scratch
    targets: Targets  # scratch


def band_size(rows: int) -> int:
    """How many rows to put in a band.

    A deletion endangers about the same number of rows however many there are, so a band of m rows lasts
    some multiple of m² deletions. With m near √rows, the sweeps that renew it cost a constant a deletion.
    """
    return min(rows, int(24 * rows**0.5))


def new_bands(iterations: int, capacity: int, clusters: int, width: int) -> Bands:
    return Bands(
        standings=np.empty((iterations, capacity), STANDING),
        reaches=np.zeros(iterations),
        depths=np.zeros(iterations, np.int64),
        ends=np.zeros((iterations, _LAYERS), np.int64),
        anchors=np.empty((iterations, _LAYERS, clusters, width)),
        drifts=np.empty((iterations, _LAYERS, clusters)),
        spare=np.empty(capacity, STANDING),
        targets=new_targets(clusters, width),
    )


@functools.cache
def no_bands(iterations: int) -> Bands:
    """Bands that are all absent. Nothing but zeros is written to them, so runs can share them."""
    return new_bands(iterations, 0, 0, 0)


def copy_band(source: Bands, iteration: int, target: Bands, place: int) -> None:
    depth = target.depths[place] = source.depths[iteration]
    if depth:
        end = source.ends[iteration, depth - 1]
        target.standings[place, :end].view(np.uint8)[:] = source.standings[iteration, :end].view(np.uint8)
        target.reaches[place] = source.reaches[iteration]
        target.ends[place] = source.ends[iteration]
        target.anchors[place, :depth] = source.anchors[iteration, :depth]
        target.drifts[place] = source.drifts[iteration]


def cut_band(bands: Bands, iteration: int, centres: np.ndarray, shards: list[np.ndarray]) -> float:
    """Make an iteration's band from the standings of all rows at `centres`, and return its reach."""
    bands.depths[iteration] = 0
    wanted = len(bands.spare) * 2 // 3
    rows = sum(map(len, shards))
    if not wanted or not rows:
        return 0.0
    step = wanted // 64 + 1
    sample = np.concatenate([np.minimum(one["to_rival"][::step], one["to_rest"][::step]) for one in shards])
    sample.sort()
    rank = min(wanted // step, len(sample) - 1)
    while rank and (reach := float(sample[rank])) > 0:
        count = 0
        for standings in shards:
            count = _gather(standings, reach, bands.spare, count)
        if count < len(bands.spare):
            bands.reaches[iteration] = reach
            _first_layer(bands, iteration, count, centres)
            return reach
        rank //= 2
    return 0.0


@pinned
def _gather(standings: np.ndarray, reach: float, spare: np.ndarray, count: int) -> int:
    for at in range(len(standings)):
        if count == len(spare):
            break
        spare[np.uint64(count)] = standings[at]
        count += margin_of(standings[at]) < reach
    return count


@pinned
def _first_layer(bands: Bands, iteration: int, count: int, centres: np.ndarray) -> None:
    _push_layer(bands, iteration, count, centres)


@inline
def _grade(margin: float, reach: float) -> int:
    """0 at the reach or above, and counting up as the margin falls. The last grade takes all the rest."""
    return min(max((simd.as_bits(reach) >> 50) - (simd.as_bits(margin) >> 50), 0), _GRADES - 1)


@helper
def _push_layer(bands: Bands, iteration: int, count: int, centres: np.ndarray) -> None:
    """Sort the first `count` spare standings, which refer to `centres`, into a new last layer."""
    layer, reach = bands.depths[iteration], bands.reaches[iteration]
    places = simd.stack(64, np.int64)
    for grade in range(_GRADES):
        places[grade] = 0
    for at in range(count):
        places[_grade(margin_of(bands.spare[np.uint64(at)]), reach)] += 1
    end = bands.ends[iteration, layer - 1] if layer else 0
    for grade in range(_GRADES):
        places[grade], end = end, end + places[grade]
    standings = bands.standings[iteration]
    for at in range(count):
        standing = bands.spare[np.uint64(at)]
        grade = _grade(margin_of(standing), reach)
        standings[np.uint64(places[grade])] = standing
        places[grade] += 1
    bands.ends[iteration, layer], bands.depths[iteration] = end, layer + 1
    copy(centres, bands.anchors[iteration, layer])
    for centre in range(len(centres)):
        bands.drifts[iteration, layer, centre] = 0


@inline
def _is_safe(bands: Bands, iteration: int, layer: int) -> bool:
    first, second = two_largest(bands.drifts[iteration, layer])
    start, end = (bands.ends[iteration, layer - 1] if layer else 0, bands.ends[iteration, layer])
    reach = bands.reaches[iteration]
    if start == end:
        return layer > 0 or first + second < reach
    return _grade(margin_of(bands.standings[iteration, end - 1]), reach) < _grade(first + second, reach)


@inline
def _unsafe_layer(bands: Bands, iteration: int, centres: np.ndarray, step: np.ndarray) -> int:
    """The first layer that is not safe at `centres`, or the depth. From there on, drifts are measured anew."""
    depth = unsafe = bands.depths[iteration]
    for layer in range(depth):
        drift = bands.drifts[iteration, layer]
        for centre in range(len(step)):
            drift[centre] += step[centre]
        if unsafe < depth or not _is_safe(bands, iteration, layer):
            measure_drift(bands.anchors[iteration, layer], centres, drift)
            if unsafe == depth and not _is_safe(bands, iteration, layer):
                unsafe = layer
    return unsafe


@inline
def _pop_tail(points: Points, bands: Bands, iteration: int, unsafe: int) -> tuple[int, int]:
    """Move a layer's tail and all later layers to the spare standings, with their margins eroded.

    Returns how many there are, and how many of them, at the front, have no margin left.
    """
    standings, ends, reach = (bands.standings[iteration], bands.ends[iteration], bands.reaches[iteration])
    depth = bands.depths[iteration]
    first, second = two_largest(bands.drifts[iteration, unsafe])
    limit = _grade(first + second, reach) if unsafe < _LAYERS - 1 else 0
    start, cut = ends[unsafe - 1] if unsafe else 0, ends[unsafe]
    while cut > start and _grade(margin_of(standings[cut - 1]), reach) >= limit:
        cut -= 1
    count = ends[depth - 1] - cut
    front, back = 0, count - 1
    for layer in range(unsafe, depth):
        drift = bands.drifts[iteration, layer]
        largest, _ = two_largest(drift)
        for at in range(cut if layer == unsafe else ends[layer - 1], ends[layer]):
            standing = standings[np.uint64(at)]
            to_rival, to_rest = eroded(standing, drift, largest)
            if not points.alive[standing.row]:
                to_rival = to_rest = np.inf
            spent = simd.as_index(min(to_rival, to_rest) <= 0)
            # Field by field: copying a record that was just written in parts stalls the processor.
            moved = bands.spare[np.uint64(back + spent * (front - back))]
            moved.row, moved.label, moved.rival = standing.row, standing.label, standing.rival
            moved.to_rival, moved.to_rest = to_rival, to_rest
            front, back = front + spent, back - (1 - spent)
    ends[unsafe] = cut
    bands.depths[iteration] = unsafe + (cut > start or unsafe == 0)
    return count, front


class Move(NamedTuple):
    """New centres for an iteration, and the tally to bring along."""

    centres: np.ndarray
    step: np.ndarray  # how far each centre is from its last place
    tally: Tally


@helper
def move_band(points: Points, bands: Bands, iteration: int, move: Move) -> bool:
    """Relabel the rows that the move carries across a boundary. False if the band cannot tell which."""
    if bands.depths[iteration] == 0:
        return False
    unsafe = _unsafe_layer(bands, iteration, move.centres, move.step)
    if unsafe == bands.depths[iteration]:
        return True
    first, second = two_largest(bands.drifts[iteration, 0])
    if not first + second < bands.reaches[iteration]:
        bands.depths[iteration] = 0
        return False
    count, spent = _pop_tail(points, bands, iteration, unsafe)
    if spent > 8 + 2 * len(move.centres):  # enough to pay for sketching the centres
        _rank_many(points, bands, spent, move)
    else:
        _rank_few(points, bands, spent, move)
    _push_layer(bands, iteration, count, move.centres)
    return True


@inline
def _rank_many(points: Points, bands: Bands, spent: int, move: Move) -> None:
    aim(points, bands.targets, move.centres)
    due = simd.stack(1024, np.uint64)
    for first in range(0, spent, BATCH):
        size = min(BATCH, spent - first)
        for index in range(size):
            due[index] = first + index
        rank_batch(points, bands.spare, bands.targets, move.tally, Batch(due, size, False))


@inline
def _rank_few(points: Points, bands: Bands, spent: int, move: Move) -> None:
    for at in range(spent):
        prefetch_row(points, bands.spare[at].row)
    for at in range(spent):
        standing = bands.spare[at]
        before = standing.label
        rerank(points, standing, move.centres)
        if standing.label != before:
            count_in(move.tally, simd.as_index(before), points, simd.as_index(standing.row), -1)
            count_in(move.tally, simd.as_index(standing.label), points, simd.as_index(standing.row), 1)


@helper
def admit(points: Points, bands: Bands, iteration: int, row: int, label: int) -> None:
    """Take an added row, which has `label` at the current centres, into a band if it is within reach."""
    depth = bands.depths[iteration]
    if depth == 0 or rank_strictly(points, row, bands.anchors[iteration, 0])[2] >= bands.reaches[iteration]:
        return
    end = bands.ends[iteration, depth - 1]
    if end == len(bands.spare):
        bands.depths[iteration] = 0
        return
    standing = bands.standings[iteration, end]
    standing.row, standing.label, standing.rival = row, label, label
    standing.to_rival = standing.to_rest = 0.0  # so the next move ranks it
    bands.ends[iteration, depth - 1] += 1
