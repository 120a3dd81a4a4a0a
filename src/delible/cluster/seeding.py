"""k-means++ as a series of races.

In a race the row with the least time E / D² wins, where E is the row's keyed exponential draw and D its
distance from the seeds so far. That is D² sampling, and removing any other row cannot change the winner.
Each round runs several races and keeps the candidate that leaves the least total D² (the greedy variant).

A change of rows rechecks every winner and, from the exact totals, every choice among candidates. A round in
which one differs is run again, and the later rounds only if that gives another seed.
"""

from typing import NamedTuple

import numpy as np

from delible.cluster.points import Points, copy, distances, same, weight_of
from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import as_index
from delible.exact.keys import branch, exponential, mix, uniform
from delible.exact.sums import PLACES, add_value, is_less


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


@inline
def races_in(seeding: Seeding, round_: int) -> int:
    return seeding.times.shape[1] if round_ else 1


@inline
def race_salt(seeding: Seeding, round_: int, race: int) -> np.uint64:
    return branch(branch(seeding.salt, round_), race)


@inline
def pace_of(seeding: Seeding, weight: float, nearest: float) -> float:
    return weight if seeding.flat and nearest > 0 else weight * nearest


@inline
def may_win(key: np.uint64, salt: np.uint64, pace: float, best: float) -> bool:
    """−ln u ≥ 1 − u, so most rows need no logarithm."""
    return (1 - uniform(mix(key ^ salt))) * 0.999 <= best * pace


@inline
def finish_time(key: np.uint64, salt: np.uint64, pace: float) -> float:
    return exponential(uniform(mix(key ^ salt))) / pace


@inline
def _best_candidate(seeding: Seeding, round_: int) -> int:
    best = 0
    for race in range(1, races_in(seeding, round_)):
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
    for index in range(len(rows)):
        row = as_index(rows[index])
        weight, nearest = weight_of(points, row), np.inf
        for round_ in range(len(seeding.seeds)):
            pace, next_nearest = pace_of(seeding, weight, nearest if round_ else 1.0), nearest
            for race in range(races_in(seeding, round_)):
                salt, best = (race_salt(seeding, round_, race), seeding.times[round_, race])
                if may_win(points.keys[row], salt, pace, best) and finish_time(points.keys[row], salt, pace) <= best:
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
