"""Lloyd's algorithm, replayed.

It is exact because each iteration is a function of the centres and the exact tally at them, and the trace
returns the true tally whether it comes from memory, a band or the rows. A change replays every iteration
and the stopping rule, with the current variance, so the run may get shorter or longer.
"""

from typing import NamedTuple

import numpy as np

import delible.compute.simd as simd
from delible.cluster.points import Points, copy, separation
from delible.cluster.rows import RowSource
from delible.cluster.run import Run
from delible.cluster.trace import Trace, recall, total_weight
from delible.compute.jit import inline, pinned
from delible.compute.simd import LANES, load, splat
from delible.exact.sums import value_of


class Rules(NamedTuple):
    start: np.ndarray
    max_iter: int
    tol: float
    scored: bool  # whether to tally once more at the final centres, to compare runs
    seeds: np.ndarray  # the first is a row,
    totals: np.ndarray  # and the first of these is the total squared distance from it


class LloydRun(Run):
    def advance(self, source: RowSource, iteration: int) -> int:
        if self.rules is None:
            settings, seeding = self.settings, self.seeding
            scored = settings.n_init > 1
            self.rules = Rules(self.start, settings.max_iter, settings.tol, scored, seeding.seeds, seeding.totals)
        missing, self.n_iter = _iterate(source.points, self.trace, self.rules, iteration)
        self.used = self.n_iter + self.rules.scored
        self.last = self.used - 1
        return missing


@pinned
def _iterate(points: Points, trace: Trace, rules: Rules, first: int) -> tuple[int, int]:
    """Returns the iteration that the trace cannot answer, or −1, and the number of iterations."""
    iteration, threshold = first, -1.0
    while True:
        done = False
        if iteration == 0:
            copy(rules.start, trace.current)
        else:
            if threshold < 0:
                threshold = rules.tol * _variance(trace, rules)
            done = _step(trace, iteration - 1) <= threshold or iteration == rules.max_iter
        if (rules.scored or not done) and not recall(points, trace, iteration):
            return iteration, iteration
        if done:
            return -1, iteration
        iteration += 1


@inline
def _step(trace: Trace, iteration: int) -> float:
    """Move to an iteration's means, and return the total squared shift. An empty cluster stays put."""
    shift = 0.0
    for cluster in range(len(trace.current)):
        filled = trace.weights[iteration, cluster] > 0
        copy((trace.means if filled else trace.centres)[iteration, cluster], trace.current[cluster])
        shift += separation(trace.current, trace.centres[iteration], cluster)[0]
    return shift


@inline
def _variance(trace: Trace, rules: Rules) -> float:
    """The mean variance of the columns: the mean squared distance from the first seed, less the mean's."""
    clusters, width = trace.current.shape
    total = total_weight(trace)
    squares = splat(0.0)
    for column in range(0, width, LANES):
        seed, offset = load(rules.seeds, column, width - column), splat(0.0)
        for cluster in range(clusters):
            if trace.weights[0, cluster]:
                mean = load(trace.means[0, cluster], column, width - column)
                offset = offset + (mean - seed) * splat(trace.weights[0, cluster] / total)
        squares = squares + offset * offset
    return max(0.0, value_of(rules.totals[0, 0]) / (total or 1.0) - simd.lane_sum(squares)) / width
