"""How the two models' outputs are mixed, and the choice of their weights, which are eighths.

With F the additive model's output and R the forest's, a class's probability is in proportion to
σ(F)ᵃ × (R + 0.005)ᵇ. A regression predicts R + a(F − S) + b(S − R), where S is the mean of F over the rows in the
query's leaves. With a = 1 and b = 0, that is F and the mean residual of the query's neighbours.

Weights are chosen by IEEE's basic operations alone, and by sums whose order does not matter: libraries' logarithms
differ in the last bit.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from delible.additive.curves import log_odds_as_logs, shares_of

FLOOR = 0.005
_MOST = 16  # eighths


class Mix(NamedTuple):
    additive: float = 0.5
    forest: float = 0.5

    def probabilities(self, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return shares_of(self.additive * log_odds_as_logs(scores) + self.forest * np.log(shares + FLOOR))

    def leaves(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        """A regression predicts `additive` times F, plus the trees' mean of these."""
        return (1 - self.forest) * values + (self.forest - self.additive) * means


def mix_for_classes(scores: np.ndarray, shares: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Mix:
    """Walk downhill in log loss, from halves. The arrays have a row for each class, and a column for each row."""
    scores = np.vstack([-scores, scores]) if len(scores) == 1 else scores
    logs = np.minimum(scores, 0) - _log(1 + _exp(-abs(scores))), _log(shares + FLOOR)
    additive, forest = ((one - one[codes, np.arange(len(codes))]) / 8 for one in logs)

    @functools.cache
    def loss(eighths: tuple[int, int]) -> int:
        mixed = eighths[0] * additive + eighths[1] * forest
        most = mixed.max(axis=0)
        losses = most + _log(functools.reduce(np.add, _exp(mixed - most)))
        return int((np.minimum(losses, 100) * 2**20).astype(np.int64) @ weights)

    here, best = None, (4, 4)
    while best != here:
        here = best
        first, second = (range(max(one - 1, 0), min(one + 1, _MOST) + 1) for one in here)
        best = min([here, *itertools.product(first, second)], key=loss)
    return Mix(best[0] / 8, best[1] / 8)


def mix_for_values(
    scores: np.ndarray, means: np.ndarray, forest: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> Mix:
    """The least squared error; of equals, the first. `means` and `forest` have a row for each of two groups of trees.

    Each square is one group's error times the other's, so the noise of having few trees averages 0.
    """
    error, first, second = targets - forest, scores - means, means - forest

    def dot(one: np.ndarray, other: np.ndarray) -> float:
        return math.fsum(((one[0] * other[1] + one[1] * other[0]) * weights).tolist())

    a, b = np.mgrid[:9, :9].reshape(2, -1) / 8
    losses = a * (a * dot(first, first) + 2 * b * dot(first, second) - 2 * dot(first, error))
    losses += b * (b * dot(second, second) - 2 * dot(second, error))
    return Mix(float(a[losses.argmin()]), float(b[losses.argmin()]))


def _exp(values: np.ndarray) -> np.ndarray:
    """Of values up to 0, to about five digits."""
    small = np.maximum(values, -40) / 256
    powers = 1 + small * (1 + small / 2)
    for _ in range(8):
        powers *= powers
    return powers


def _log(values: np.ndarray) -> np.ndarray:
    """To about six digits."""
    fractions, powers = np.frexp(values)
    ratios = (fractions - math.sqrt(0.5)) / (fractions + math.sqrt(0.5))
    squares = ratios * ratios
    return (powers - 0.5) * 0.6931471805599453 + ratios * (2 + squares * (2 / 3 + squares * (2 / 5)))
