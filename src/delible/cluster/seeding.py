"""k-means++ as a series of races.

In a race the row with the least time E / D² wins, where E is the row's keyed exponential draw and D its
distance from the seeds so far. That is D² sampling, and removing any other row cannot change the winner.
Each round runs several races and keeps the candidate that leaves the least total D² (the greedy variant).

A change of rows rechecks every winner and, from the exact totals, every choice among candidates. A round in
which one differs is run again, and the later rounds only if that gives another seed.
"""

from typing import NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.points import Points, copy, distances, eight_distances, row_value, same, weight_of
from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import LANES, load, splat, store
from delible.exact.keys import branch, exponential, mix, uniform
from delible.exact.sums import PLACES, add_value, add_values, is_less

_BLOCK = 256


class Seeding(NamedTuple):
    """Every round's races. Round 0 has one; a race that nobody can win repeats the first seed."""

    salt: np.uint64
    flat: bool  # every row that is not yet a seed is as likely, however far it is
    times: np.ndarray  # (rounds, races): the winning time
    candidates: np.ndarray  # (rounds, races, width): the winner's values
    totals: np.ndarray  # (rounds, races, PLACES): the total D² with that candidate added
    chosen: np.ndarray  # (rounds,)
    seeds: np.ndarray  # (rounds, width)
    stale: np.ndarray  # (rounds,): those that must be run again


def new_seeding(salt: np.uint64, flat: bool, rounds: int, races: int, width: int) -> Seeding:
    return Seeding(
        salt=salt,
        flat=flat,
        times=np.full((rounds, races), np.inf),
        candidates=np.zeros((rounds, races, width)),
        totals=np.zeros((rounds, races, PLACES), np.int64),
        chosen=np.zeros(rounds, np.int64),
        seeds=np.zeros((rounds, width)),
        stale=np.ones(rounds, np.bool_),
    )


class Field(NamedTuple):
    """The rows of one shard, and their D² under each candidate of the latest round."""

    members: np.ndarray
    keys: np.ndarray
    nearest: np.ndarray  # (races, members)


def new_field(points: Points, members: np.ndarray, races: int) -> Field:
    nearest = np.empty((races, len(members)))
    nearest[0] = 1  # before any seed, all rows are as likely
    return Field(members, points.keys.take(members), nearest)


@pinned
def catch_up(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """Give a new field the D² that it would have after the rounds before this one."""
    for index in range(len(field.members)):
        row, nearest = simd.as_index(field.members[index]), np.inf
        for seed in range(0, round_, 2):
            nearest = min(nearest, min(distances(points, row, seeding.seeds, seed, min(seed + 1, round_ - 1))))
        field.nearest[seeding.chosen[round_ - 1], index] = nearest


@inline
def _races(seeding: Seeding, round_: int) -> int:
    return seeding.times.shape[1] if round_ else 1


@inline
def _race_salt(seeding: Seeding, round_: int, race: int) -> np.uint64:
    return branch(branch(seeding.salt, round_), race)


@helper
def _precedes(points: Points, row: int, values: np.ndarray) -> bool:
    for column in range(len(values)):
        if row_value(points, row, column) != values[column]:
            return row_value(points, row, column) < values[column]
    return False


@inline
def _pace(seeding: Seeding, weight: float, nearest: float) -> float:
    return weight if seeding.flat and nearest > 0 else weight * nearest


@inline
def _may_win(key: np.uint64, salt: np.uint64, pace: float, best: float) -> bool:
    """−ln u ≥ 1 − u, so most rows need no logarithm."""
    return (1 - uniform(mix(key ^ salt))) * 0.999 <= best * pace


@inline
def _time(key: np.uint64, salt: np.uint64, pace: float) -> float:
    return exponential(uniform(mix(key ^ salt))) / pace


@pinned
def run_races(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """Enter the field in a round's races. A dead heat goes to the lesser values."""
    nearest = field.nearest[seeding.chosen[round_ - 1] if round_ else 0]
    for race in range(_races(seeding, round_)):
        salt, best = _race_salt(seeding, round_, race), np.inf
        winner = seeding.candidates[round_, race]
        for column in range(len(winner)):
            winner[column] = seeding.seeds[0, column] if round_ else 0.0
        for first in range(0, len(nearest), _BLOCK):
            last, hopefuls = min(first + _BLOCK, len(nearest)), len(points.weights) + seeding.flat
            for index in range(first, last):  # a loop without branches, which is vectorised
                hopefuls += _may_win(simd.item(field.keys, index), salt, simd.item(nearest, index), best)
            for index in range(first, last if hopefuls else first):
                row = simd.as_index(field.members[index])
                pace = _pace(seeding, weight_of(points, row), nearest[index])
                if _may_win(field.keys[index], salt, pace, best):
                    time = _time(field.keys[index], salt, pace)
                    if time < best or (time == best < np.inf and _precedes(points, row, winner)):
                        best = time
                        for column in range(len(winner)):
                            winner[column] = row_value(points, row, column)
        seeding.times[round_, race] = best


@pinned
def add_totals(points: Points, field: Field, seeding: Seeding, round_: int) -> None:
    """Add the field's D² under each of a round's candidates to the round's totals."""
    races, size, width = _races(seeding, round_), len(field.members), len(points.origin)
    before = field.nearest[seeding.chosen[round_ - 1] if round_ else 0]
    block, starts = simd.stack(256, np.float64), simd.stack(16, np.int64)
    for first in range(0, size, _BLOCK):
        count = min(_BLOCK, size - first)
        for at in range(first, first + count, LANES):
            for lane in range(2 * LANES):
                starts[lane] = simd.item(field.members, min(at + lane, size - 1)) * width
            nearest = load(before, at, size - at) if round_ else splat(np.inf)
            for race in range(races):
                candidate, ahead = (seeding.candidates[round_, race], LANES + 2 * (race & 3))
                if len(points.narrow):
                    new = eight_distances(points.narrow, starts, candidate, ahead)
                else:
                    new = eight_distances(points.wide, starts, candidate, ahead)
                store(field.nearest, race * size + at, size - at, simd.if_less(new, nearest, new, nearest))
        for race in range(races):
            for at in range(0, count, LANES):
                store(block, at, LANES, load(field.nearest, race * size + first + at, count - at))
            for at in range(count if len(points.weights) else 0):
                block[at] *= points.weights[field.members[first + at]]
            add_values(seeding.totals[round_, race], block, count, 1)


@inline
def _best_candidate(seeding: Seeding, round_: int) -> int:
    best = 0
    for race in range(1, _races(seeding, round_)):
        if is_less(seeding.totals[round_, race], seeding.totals[round_, best]):
            best = race
    return best


@pinned
def choose(seeding: Seeding, round_: int) -> None:
    seeding.chosen[round_], seeding.stale[round_] = _best_candidate(seeding, round_), False
    seed = seeding.candidates[round_, seeding.chosen[round_]]
    if not same(seed, seeding.seeds[round_]):
        copy(seed, seeding.seeds[round_])
        for later in range(round_ + 1, len(seeding.stale)):
            seeding.stale[later] = True


@helper
def amend_seeding(points: Points, rows: np.ndarray, sign: int, seeding: Seeding) -> bool:
    """Count rows in (sign 1) or out (−1). False if some round is now stale."""
    for row in rows:
        weight, nearest = weight_of(points, row), np.inf
        for round_ in range(len(seeding.seeds)):
            pace, next_nearest = _pace(seeding, weight, nearest if round_ else 1.0), nearest
            for race in range(_races(seeding, round_)):
                salt, best = (_race_salt(seeding, round_, race), seeding.times[round_, race])
                if _may_win(points.keys[row], salt, pace, best) and _time(points.keys[row], salt, pace) <= best:
                    seeding.stale[round_] = True
                distance = min(nearest, distances(points, row, seeding.candidates[round_], race, race)[0])
                add_value(seeding.totals[round_, race], weight * distance, sign)
                if race == seeding.chosen[round_]:
                    next_nearest = distance
            nearest = next_nearest
    holds = True
    for round_ in range(len(seeding.seeds)):
        seeding.stale[round_] |= _best_candidate(seeding, round_) != seeding.chosen[round_]
        holds &= not seeding.stale[round_]
    return holds
