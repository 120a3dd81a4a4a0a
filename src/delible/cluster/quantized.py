"""Q-k-means (Ginart et al. 2019): Lloyd's algorithm with the centres rounded to a lattice.

Rounding means that most deletions move no centre, so the trace answers from memory and no other row is
touched, even from a cold start. It is exact because a change rechecks all that was decided from the rows:
the seeds, the pitch, every rounded centre, and the stop, for which the rejected iteration is kept too.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from delible.cluster.points import Points, copy
from delible.cluster.rows import Population, RowSource
from delible.cluster.run import Run
from delible.cluster.settings import Settings
from delible.cluster.trace import Trace, add_loss, recall, total_weight
from delible.compute.jit import helper, pinned
from delible.exact.keys import branch, salt, uniform
from delible.exact.sums import PLACES, is_less


def default_pitch(rows: int, clusters: int, width: int, extent: float) -> float:
    """The paper's 2^round(−log10(n / (k·d^1.5)) − 3), times the widest range rounded to a power of two."""
    # In integers, so that no machine's logarithm can put a borderline case on the other side.
    decades = len(str(clusters**2 * width**3 * 10**40 // max(rows, 1) ** 2)) - 41
    mantissa, exponent = math.frexp(extent or 1.0)
    return math.ldexp(1, max(-330, (decades - 5) // 2 + exponent - (mantissa < math.sqrt(0.5))))


class Rules(NamedTuple):
    start: np.ndarray
    max_iter: int
    pitch: float
    gamma: float  # a cluster with less than this share of the mean weight is pulled towards its previous centre
    salt: np.uint64
    phases: np.ndarray  # (width,) scratch
    losses: np.ndarray  # (2, PLACES) scratch


class QuantizedRun(Run):
    def __init__(self, settings: Settings, width: int, name: str) -> None:
        super().__init__(settings, width, name)
        self._extras = (salt(settings.seed, f"{name}/phase"), np.zeros(width), np.empty((2, PLACES), np.int64))

    def advance(self, source: RowSource, iteration: int) -> int:
        settings = self.settings
        pitch = settings.epsilon or default_pitch(
            source.size, settings.n_clusters, self.start.shape[1], cast(Population, source).extent()
        )
        rules = Rules(self.start, settings.max_iter, pitch, settings.gamma, *self._extras)
        missing, self.n_iter, self.last = _iterate(source.points, self.trace, rules, iteration)
        self.used = self.n_iter + 1
        return missing


@pinned
def _iterate(points: Points, trace: Trace, rules: Rules, first: int) -> tuple[int, int, int]:
    """Returns the iteration that the trace cannot answer or −1, the last one tried and the last accepted."""
    for iteration in range(first, rules.max_iter + 1):
        if iteration == 0:
            copy(rules.start, trace.current)
        else:
            _step(trace, rules, iteration)
        if not recall(points, trace, iteration):
            return iteration, 0, 0
        if iteration == first > 0:
            _weigh(trace, iteration - 1, rules.losses)
        _weigh(trace, iteration, rules.losses)
        if iteration and not is_less(rules.losses[iteration % 2], rules.losses[(iteration - 1) % 2]):
            copy(trace.centres[iteration - 1], trace.current)
            return -1, iteration, iteration - 1
    return -1, rules.max_iter, rules.max_iter


@helper
def _weigh(trace: Trace, iteration: int, losses: np.ndarray) -> None:
    for place in range(PLACES):
        losses[iteration % 2, place] = 0
    add_loss(trace, iteration, losses[iteration % 2])


@helper
def _step(trace: Trace, rules: Rules, iteration: int) -> None:
    """Move to the previous iteration's means, pulled and then rounded to this iteration's lattice."""
    clusters, width = trace.current.shape
    least = rules.gamma * total_weight(trace) / clusters
    for column in range(width):
        rules.phases[column] = uniform(branch(branch(rules.salt, iteration), column))
    for cluster in range(clusters):
        count, previous = (trace.weights[iteration - 1, cluster], trace.centres[iteration - 1, cluster])
        mean = trace.means[iteration - 1, cluster] if count else previous
        for column in range(width):
            value, phase = mean[column], rules.phases[column]
            if count < least:
                value = previous[column] + count / least * (value - previous[column])
            trace.current[cluster, column] = (np.rint(value / rules.pitch - phase) + phase) * rules.pitch
