"""The boundary index: for each iteration, the few rows that a small move of the centres could relabel.

An iteration's *band* holds the standing of every row whose margin was under the band's *reach* when it was
cut. The band is a stack of layers. Each layer remembers the centres that its margins refer to, and is sorted
with the least margins last. A layer is safe while the two largest drifts since then add up to less than its
least margin. When one is not, its tail and all later layers are brought up to date and become the new last
layer. Drift grows like the square root of the number of deletions, so the large early layers are rarely
touched. When the first layer's drift passes the reach, the band is spent and all rows must be swept again.
A band that holds all rows, as it does when clusters are small, has no end to its reach.

Each move to a new layer costs a margin the largest drift anywhere, and those costs add up faster than any centre
drifts. So where ranking a row is dear, tails are *sifted*: only the standings that have no margin left move on.

Bands remember old centres, which is history. They are scratch memory: never saved or fingerprinted.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.margins import STANDING, UP, WIDEST, drift_of, eroded, margin_of, rank_strictly, two_largest
from delible.cluster.nearest import BATCH, Due, rank_due
from delible.cluster.points import Points, copy
from delible.cluster.sketch import Targets, aim, new_targets
from delible.cluster.tally import Tally
from delible.compute.jit import helper, inline, pinned

_LAYERS = 8
_SIFT_FROM = 4000  # values in the centres
_GRADES = 64  # layers are sorted only into grades, four for each halving of the margin


class Bands(NamedTuple):
    """One band an iteration. A band of no layers is absent."""

    standings: np.ndarray  # (iterations, capacity)
    reaches: np.ndarray  # (iterations,)
    tops: np.ndarray  # (iterations,): the margin from which grades count down
    depths: np.ndarray  # (iterations,): the number of layers
    ends: np.ndarray  # (iterations, layers): where each layer stops in `standings`
    anchors: np.ndarray  # (iterations, layers, clusters, width): the centres that a layer refers to
    drifts: np.ndarray  # (iterations, layers, clusters): upper bounds on the distance from those
    spare: np.ndarray  # (capacity,) scratch
    targets: Targets  # scratch


def band_size(rows: int, clusters: int) -> int:
    """How many rows to put in a band.

    A deletion endangers about the same number of rows however many there are, so a band of m rows lasts
    some multiple of m² deletions. With m near √rows, the sweeps that renew it cost a constant a deletion.
    The more clusters there are, the further a deletion moves one, so bands grow with them while memory allows.
    """
    return min(rows, int(max(48 * rows**0.5, min(3 * clusters * rows**0.5, 100_000))))


def new_bands(iterations: int, capacity: int, clusters: int, width: int) -> Bands:
    return Bands(
        standings=np.zeros((iterations, capacity), STANDING),
        reaches=np.zeros(iterations),
        tops=np.zeros(iterations),
        depths=np.zeros(iterations, np.int64),
        ends=np.zeros((iterations, _LAYERS), np.int64),
        anchors=np.zeros((iterations, _LAYERS, clusters, width)),
        drifts=np.zeros((iterations, _LAYERS, clusters), np.float32),
        spare=np.zeros(capacity, STANDING),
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
        target.reaches[place], target.tops[place] = source.reaches[iteration], source.tops[iteration]
        target.ends[place] = source.ends[iteration]
        target.anchors[place, :depth] = source.anchors[iteration, :depth]
        target.drifts[place] = source.drifts[iteration]


def cut_band(bands: Bands, iteration: int, centres: np.ndarray, blocks: list[np.ndarray]) -> float:
    """Make an iteration's band from the standings of all rows at `centres`.

    Returns a margin under which the next iteration's are worth keeping tight.
    """
    bands.depths[iteration] = 0
    wanted, rows = len(bands.spare) * 2 // 3, sum(map(len, blocks))
    if not wanted or not rows:
        return 0.0
    step = min(wanted, rows) // 64 + 1
    sample = np.concatenate([np.minimum(one["to_rival"][::step], one["to_rest"][::step]) for one in blocks])
    sample.sort()
    rank = min(wanted // step, len(sample) - 1)
    while (top := float(sample[rank])) > 0:
        count, reach = 0, np.inf if rows <= wanted else top
        for standings in blocks:
            count = _gather(standings, reach, bands.spare, count)
        if count < len(bands.spare):
            bands.reaches[iteration], bands.tops[iteration] = reach, top
            _first_layer(bands, iteration, count, centres)
            return max(0.0, float(sample[min(rank, len(sample) // 4)]))
        if not (rank := rank // 2):
            break
    return 0.0


@inline
def _copy(source: Any, target: Any) -> None:
    """Field by field: copying a record that was just written in parts stalls the processor."""
    target.row, target.label, target.rival = source.row, source.label, source.rival
    target.to_rival, target.to_rest = source.to_rival, source.to_rest


@pinned
def _gather(standings: np.ndarray, reach: float, spare: np.ndarray, count: int) -> int:
    for at in range(len(standings)):
        if count == len(spare):
            break
        _copy(standings[at], spare[np.uint64(count)])
        count += margin_of(standings[at]) < reach
    return count


@pinned
def _first_layer(bands: Bands, iteration: int, count: int, centres: np.ndarray) -> None:
    _push_layer(bands, iteration, count, centres)


@inline
def _grade(margin: float, top: float) -> int:
    """0 at the top or above, and counting up as the margin falls. The last grade takes all the rest."""
    return min(max((simd.as_bits(top) >> 50) - (simd.as_bits(np.float64(margin)) >> 50), 0), _GRADES - 1)


@inline
def _push_layer(bands: Bands, iteration: int, count: int, centres: np.ndarray) -> None:
    """Sort the first `count` spare standings, which refer to `centres`, into a new last layer."""
    layer, top = bands.depths[iteration], bands.tops[iteration]
    places = simd.stack(64, np.int64)
    for grade in range(_GRADES):
        places[grade] = 0
    for at in range(count):
        places[_grade(margin_of(bands.spare[np.uint64(at)]), top)] += 1
    end = bands.ends[iteration, layer - 1] if layer else 0
    for grade in range(_GRADES):
        places[grade], end = end, end + places[grade]
    standings = bands.standings[iteration]
    for at in range(count):
        standing = bands.spare[np.uint64(at)]
        grade = _grade(margin_of(standing), top)
        _copy(standing, standings[np.uint64(places[grade])])
        places[grade] += 1
    bands.ends[iteration, layer], bands.depths[iteration] = end, layer + 1
    copy(centres, bands.anchors[iteration, layer])
    for centre in range(len(centres)):
        bands.drifts[iteration, layer, centre] = 0


@inline
def _danger(bands: Bands, iteration: int, layer: int) -> float:
    """The most that any of a layer's margins can have lost."""
    first, second = two_largest(bands.drifts[iteration, layer])
    return (first + second) * UP


@inline
def _is_safe(bands: Bands, iteration: int, layer: int) -> bool:
    danger, top = _danger(bands, iteration, layer), bands.tops[iteration]
    start, end = (bands.ends[iteration, layer - 1] if layer else 0, bands.ends[iteration, layer])
    if start == end:
        return layer > 0 or danger < bands.reaches[iteration]
    return _grade(margin_of(bands.standings[iteration, end - 1]), top) < _grade(danger, top)


@inline
def _unsafe_layer(points: Points, bands: Bands, iteration: int, centres: np.ndarray, step: np.ndarray) -> int:
    """The first layer that is not safe at `centres`, or the depth. From there on, drifts are measured anew."""
    depth = unsafe = bands.depths[iteration]
    sift = centres.size >= _SIFT_FROM
    for layer in range(depth):
        drift = bands.drifts[iteration, layer]
        for centre in range(len(step)):
            drift[centre] = (drift[centre] + step[centre]) * UP
        if sift or unsafe < depth or not _is_safe(bands, iteration, layer):
            for centre in range(len(step)):
                if not sift or step[centre]:
                    drift[centre] = drift_of(bands.anchors[iteration, layer], centres, centre, points.scale)
            if unsafe == depth and not _is_safe(bands, iteration, layer):
                unsafe = layer
    return unsafe


@inline
def _layers_to_keep(ends: np.ndarray, depth: int) -> int:
    """When all layers are in use, the last ones merge, back to one that is much larger than they are."""
    kept = min(depth, _LAYERS - 1)
    while depth == _LAYERS and kept > 1 and ends[kept - 1] - ends[kept - 2] <= 2 * (ends[depth - 1] - ends[kept - 1]):
        kept -= 1
    return kept


@inline
def _pop_tails(bands: Bands, iteration: int, unsafe: int, sift: bool) -> int:
    """Move standings from the unsafe layer on to the spare ones, margins eroded. Returns how many."""
    standings, ends, top = bands.standings[iteration], bands.ends[iteration], bands.tops[iteration]
    depth = bands.depths[iteration]
    kept = _layers_to_keep(ends, depth) if sift else min(unsafe + 1, _LAYERS - 1)
    first, count = min(unsafe, kept), 0
    end = filled = ends[first - 1] if first else 0
    for layer in range(first, depth):
        start, end, drift = end, ends[layer], bands.drifts[iteration, layer]
        cut, largest = end if layer < kept else start, two_largest(drift)[0]
        limit = _grade(_danger(bands, iteration, layer), top)
        while cut > start and _grade(margin_of(standings[np.uint64(cut - 1)]), top) >= limit:
            cut -= 1
        for at in range(start, cut if filled < start else start):
            _copy(standings[np.uint64(at)], standings[np.uint64(filled + at - start)])
        filled += cut - start
        for at in range(cut, end):
            standing, moved = standings[np.uint64(at)], bands.spare[np.uint64(count)]
            moved.row, moved.label, moved.rival = standing.row, standing.label, standing.rival
            moved.to_rival, moved.to_rest = eroded(standing, drift, largest)
            if sift and layer < kept:
                _copy(standing, standings[np.uint64(filled)])
                stays = margin_of(moved) > 0
                filled, count = filled + stays, count - stays
            count += 1
        ends[layer] = filled
    bands.depths[iteration] = kept - (kept > 1 and ends[kept - 1] == ends[kept - 2])
    return count


class Move(NamedTuple):
    """New centres for an iteration, and the tally to bring along."""

    centres: np.ndarray
    step: np.ndarray  # how far each centre is from its last place
    tally: Tally


@inline
def move_band(points: Points, bands: Bands, iteration: int, move: Move) -> bool:
    """Relabel the rows that the move carries across a boundary. False if the band cannot tell which."""
    if bands.depths[iteration] == 0:
        return False
    unsafe = _unsafe_layer(points, bands, iteration, move.centres, move.step)
    if unsafe == bands.depths[iteration]:
        return True
    if not _danger(bands, iteration, 0) < bands.reaches[iteration]:
        bands.depths[iteration] = 0
        return False
    count = _pop_tails(bands, iteration, unsafe, move.centres.size >= _SIFT_FROM)
    if count:
        _rank_spent(points, bands, count, move)
        _push_layer(bands, iteration, count, move.centres)
    return True


@inline
def _rank_spent(points: Points, bands: Bands, count: int, move: Move) -> None:
    """Rank anew those of the first `count` spare standings that have no margin left."""
    places, at, aimed = simd.stack(320, np.uint64), 0, False
    while at < count:
        spent = size = 0
        while at < count and spent < BATCH:
            places[spent] = at
            spent += margin_of(bands.spare[np.uint64(at)]) <= 0
            at += 1
        for index in range(spent):
            standing, places[size] = bands.spare[places[index]], places[index]
            if points.alive[standing.row]:
                simd.prefetch(points.sketch, standing.row * points.sketch.shape[1])
                size += 1
            else:
                standing.to_rival = standing.to_rest = WIDEST
        if size and not aimed:
            aim(points, bands.targets, move.centres)
            aimed = True
        if size:
            rank_due(points, bands.spare, bands.targets, move.tally, Due(places, size, False, 0.0))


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
