"""The seeding's passes over a block of rows: the races, and the exact totals that choose among their winners.

A candidate matters only to the rows that it brings nearer. Most others are ruled out by the triangle inequality
or by the sketch, and the totals follow from the last round's by the strict distances of the rest.
"""

from typing import Any, NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.margins import RELATIVE
from delible.cluster.points import Points, distances, row_value, weight_of
from delible.cluster.seeding import Seeding, finish_time, may_win, pace_of, race_salt, races_in
from delible.cluster.sketch import TILE, Targets, aim, error, new_targets, score_tile
from delible.compute.jit import inline, pinned
from delible.compute.simd import LANES, item, load, load16, splat, store
from delible.exact.sums import PLACES, add_values, padded

_BLOCK = 256
_HEAT = 128  # rows that are ruled out of a race together
_SCREEN_FROM = 200_000  # values; with fewer, the sketch would never repay the time to compile its kernel
_AHEAD = 4  # how many rows ahead to prefetch
_GROUP = 4  # candidates measured together


class Field(NamedTuple):
    """Rows, their D² from the seeds so far, and what the latest round's candidates would make of that."""

    members: np.ndarray
    keys: np.ndarray
    nearest: np.ndarray
    owners: np.ndarray  # the nearest seed
    total: np.ndarray  # of the weighted D²
    opened: np.ndarray  # one number: how many rows are open, which a candidate may bring nearer
    open: np.ndarray  # their places in `members`
    trials: np.ndarray  # (races, open rows): their D² with each candidate added
    totals: np.ndarray  # (races, PLACES)
    candidates: np.ndarray  # padded with zeros
    gaps: np.ndarray  # for each seed, a D² under which no candidate can take a row from it


def new_field(points: Points, members: np.ndarray, seeding: Seeding) -> Field:
    size, (rounds, races, width) = len(members), seeding.candidates.shape
    return Field(
        members=members,
        keys=points.keys.take(members),
        nearest=np.ones(size),  # before any seed, all rows are as likely
        owners=np.zeros(size, np.uint32),
        total=np.zeros(PLACES, np.int64),
        opened=np.full(1, -1),
        open=np.empty(size + 1, np.uint32),
        trials=np.empty((races, size)),
        totals=np.empty((races, PLACES), np.int64),
        candidates=np.zeros((-(-races // _GROUP) * _GROUP, padded(width))),
        gaps=np.empty(rounds),
    )


@pinned
def catch_up(points: Points, field: Field, seeds: np.ndarray) -> None:
    """Give a new field, whose `owners` are filled in, the D² that it would have after these seeds' rounds."""
    block = simd.stack(256, np.float64)
    for first in range(0, len(field.members), _BLOCK):
        count = min(_BLOCK, len(field.members) - first)
        for index in range(first, first + count):
            row, owner = simd.as_index(field.members[index]), simd.as_index(field.owners[index])
            field.nearest[index] = distances(points, row, seeds, owner, owner)[0]
            block[index - first] = weight_of(points, row) * field.nearest[index]
        add_values(field.total, block, count, simd.as_index(1))


@inline
def _take_seed(field: Field, seeding: Seeding, round_: int) -> None:
    """Bring the field up to the seed that a round chose, unless it is there already."""
    chosen = seeding.chosen[round_]
    for index in range(field.opened[0]):
        place, trial = item(field.open, index), item(field.trials, chosen * len(field.members) + index)
        field.owners[place] = round_ if trial < field.nearest[place] else field.owners[place]
        field.nearest[place] = trial
    for place in range(PLACES if field.opened[0] >= 0 else 0):
        field.total[place] = field.totals[chosen, place]
    field.opened[0] = -1


@inline
def _precedes(points: Points, row: int, values: np.ndarray) -> bool:
    for column in range(len(values)):
        if row_value(points, row, column) != values[column]:
            return row_value(points, row, column) < values[column]
    return False


@pinned
def run_races(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """Enter the field in a round's races. A dead heat goes to the lesser values."""
    _take_seed(field, seeding, round_ - 1)
    nearest = field.nearest
    for race in range(races_in(seeding, round_)):
        salt, best = race_salt(seeding, round_, race), np.inf
        winner = seeding.candidates[round_, race]
        for column in range(len(winner)):
            winner[column] = seeding.seeds[0, column] if round_ else 0.0
        for first in range(0, len(nearest), _HEAT):
            last, hopefuls = min(first + _HEAT, len(nearest)), len(points.weights) + seeding.flat
            for index in range(first, last):  # a loop without branches, which is vectorised
                hopefuls += may_win(item(field.keys, index), salt, item(nearest, index), best)
            for index in range(first, last if hopefuls else first):
                row = simd.as_index(item(field.members, index))
                pace = pace_of(seeding, weight_of(points, row), item(nearest, index))
                if may_win(item(field.keys, index), salt, pace, best):
                    time = finish_time(field.keys[index], salt, pace)
                    if time < best or (time == best < np.inf and _precedes(points, row, winner)):
                        best = time
                        for column in range(len(winner)):
                            winner[column] = row_value(points, row, column)
        seeding.times[round_, race] = best


def add_totals(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """Add the field's D² under each of a round's candidates to the round's totals."""
    _open_rows(points, field, seeding, round_)
    races, width = seeding.candidates.shape[1:]
    # In the early rounds, too many rows do come nearer.
    if round_ >= 2 * races and width >= TILE and len(field.members) * width >= _SCREEN_FROM:
        targets = new_targets(races, width)
        for projected in (True, False)[not len(points.directions) :]:
            _screen(points, field, targets, seeding.candidates[round_], projected)
    _measure(points, field, seeding, round_)


@inline
def _four_sums(values: np.ndarray, starts: tuple[int, int], candidates: np.ndarray, first: int) -> Any:
    """The lanes of the strict squared distances from a row to four candidates. Prefetches a second row."""
    width, stride = values.shape[1], candidates.shape[1]
    s0 = s1 = s2 = s3 = splat(0.0)
    for column in range(0, width, LANES):
        simd.prefetch(values, starts[1] + column)
        lanes, at = load(values, starts[0] + column, width - column), first * stride + column
        d0, d1 = lanes - load(candidates, at, LANES), lanes - load(candidates, at + stride, LANES)
        d2, d3 = lanes - load(candidates, at + 2 * stride, LANES), lanes - load(candidates, at + 3 * stride, LANES)
        s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
    return simd.lane_sums((s0, s1, s2, s3))


@pinned
def _open_rows(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """A row is no nearer to a candidate than to its seed, if it is within half the distance between them."""
    _take_seed(field, seeding, round_ - 1)
    races, width, four = races_in(seeding, round_), seeding.seeds.shape[1], simd.stack(8, np.float64)
    for race in range(races):
        for column in range(width):
            field.candidates[race, column] = seeding.candidates[round_, race, column]
    field.gaps[0] = 0
    for seed in range(round_):
        least = np.inf
        for first in range(0, races, _GROUP):
            store(four, 0, LANES, _four_sums(seeding.seeds, (seed * width, 0), field.candidates, first))
            for race in range(min(_GROUP, races - first)):
                least = min(least, four[race])
        field.gaps[seed] = least / 4 * (1 - 8 * RELATIVE) - 1e-300
    count = 0
    for place in range(len(field.members)):
        field.open[np.uint64(count)] = place
        count += item(field.nearest, place) >= field.gaps[item(field.owners, place)]
    field.opened[0] = count


@pinned
def _screen(points: Points, field: Field, targets: Targets, candidates: np.ndarray, projected: bool) -> None:
    """Close the open rows that the sketch shows to be further from every candidate than from their seed."""
    aim(points, targets, candidates)
    races, width = candidates.shape
    size, count = field.opened[0], 0
    rows, lengths, bounds = simd.stack(320, np.int64), simd.stack(320, np.float32), simd.stack(16, np.float32)
    for block in range(0, size, _BLOCK):
        for index in range(_BLOCK + 2 * TILE):
            row = field.members[field.open[np.uint64(min(block + index, size - 1))]]
            rows[index], lengths[index] = row, points.lengths[row]
        for first in range(0, min(_BLOCK, size - block), TILE):
            score_tile(points, rows, first, targets, projected)
            least = splat(np.float32(np.inf))
            for race in range(races):
                score = load16(targets.scores, race * TILE, TILE)
                least = simd.if_less(score, least, score, least)
            store(bounds, 0, TILE, least + load16(lengths, first, TILE) * splat(np.float32(1 - error(width))))
            for lane in range(min(TILE, size - block - first)):
                place = field.open[np.uint64(count)] = field.open[np.uint64(block + first + lane)]
                # The slack covers the floor of the sketch. A row beyond the sketch has no finite bound.
                needed = field.nearest[place] * points.scale * points.scale * 1.00002 + 1e-10
                count += not ((bounds[lane] > needed) & (bounds[lane] < np.inf))
    field.opened[0] = count


@pinned
def _measure(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """Fill in the open rows' trials, and the totals."""
    races, size = races_in(seeding, round_), field.opened[0]
    starts, sums = simd.stack(320, np.int64), simd.stack(1032, np.float64)
    before, after = simd.stack(256, np.float64), simd.stack(256, np.float64)
    for race in range(races):
        for place in range(PLACES):
            field.totals[race, place] = 0
    for first in range(0, size, _BLOCK):
        count = min(_BLOCK, size - first)
        for at in range(count + _AHEAD):
            place = item(field.open, min(first + at, size - 1))
            starts[at] = item(field.members, place) * len(points.origin)
            if at < count:
                before[at] = item(field.nearest, place) if round_ else np.inf
        for race in range(races):
            if race % _GROUP == 0:
                _measure_group(points, field, starts, count, race, sums)
            for at in range(count):
                after[at] = min(before[at], sums[_GROUP * at + race % _GROUP])
            for at in range(0, count, LANES):
                store(field.trials, race * len(field.members) + first + at, count - at, load(after, at, LANES))
            _add_weighted(points, field, first, after, field.totals[race], 1)
        if round_:
            _add_weighted(points, field, first, before, field.total, -1)
    for race in range(races):
        for place in range(PLACES):
            field.totals[race, place] += field.total[place]
            seeding.totals[round_, race, place] += field.totals[race, place]


@inline
def _measure_group(points: Points, field: Field, starts: Any, count: int, race: int, sums: Any) -> None:
    for at in range(count if len(points.wide) else 0):
        store(
            sums, _GROUP * at, LANES, _four_sums(points.wide, (starts[at], starts[at + _AHEAD]), field.candidates, race)
        )
    for at in range(0 if len(points.wide) else count):
        store(
            sums,
            _GROUP * at,
            LANES,
            _four_sums(points.sketch, (starts[at], starts[at + _AHEAD]), field.candidates, race),
        )


@inline
def _add_weighted(points: Points, field: Field, first: int, squares: Any, total: np.ndarray, sign: int) -> None:
    """Add the D² of a block of open rows to a total. They are used up."""
    count = min(_BLOCK, field.opened[0] - first)
    for at in range(count if len(points.weights) else 0):
        squares[at] *= points.weights[field.members[field.open[first + at]]]
    add_values(total, squares, count, simd.as_index(sign))
