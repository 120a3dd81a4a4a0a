"""One test of many attacks at once, with one false-alarm rate.

If the forgotten people are like unseen people with the same labels, then any other choice of who is called forgotten,
within a class, was as likely as the real one. The test asks how many such choices give some attack a statistic as
extreme, in either direction. That holds for any attacks, ties and set sizes, as long as no attack knew the choice.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

PERMUTATIONS = 1999
_TAIL = 0.02  # a leak in a few records hardly moves the mean rank, so each end is counted too
_BATCH_CELLS = 2**19
Scores = dict[str, np.ndarray]  # one model's, by attack


class Finding(NamedTuple):
    p_value: float
    attack: str  # the one with the most extreme statistic
    direction: int  # 1 if the forgotten records look like members, and −1 if they look worse than unseen ones
    model: int  # of those that were tested together


class Comparison:
    """Forgotten against unseen records. `people` numbers each record's person from 0, without gaps."""

    def __init__(self, member: np.ndarray, labels: np.ndarray, people: np.ndarray, seed: int) -> None:
        self._people, self._sizes, self._seed = people, np.bincount(people), seed
        self._member = np.bincount(people, member) > 0
        self._labels, self._classes = labels, np.bincount(labels)
        least, most = np.full(len(self._sizes), labels.max()), np.zeros(len(self._sizes), labels.dtype)
        np.minimum.at(least, people, labels)
        np.maximum.at(most, people, labels)
        # People are swapped within a class only if each has one class; otherwise ranking within classes must do.
        self._strata = _grouped(least if (least == most).all() else np.zeros_like(least))

    def test(self, groups: Mapping[str, Sequence[Scores]]) -> dict[str, Finding]:
        """One joint test for each group of models. They share the permutations, which take most of the time."""
        attacks = [scores for models in groups.values() for model in models for scores in model.values()]
        features = np.array([row for scores in attacks for row in self._features(scores)], np.float32)
        for stratum in self._strata:
            features[:, stratum] -= features[:, stratum].mean(axis=1, keepdims=True)
        sums, findings = _sums(features, self._member, self._strata, self._seed), {}
        for group, models in groups.items():
            names = [(number, name) for number, scores in enumerate(models) for name in scores]
            own, sums = np.hsplit(sums, [3 * len(names)])
            p_value, at, sign = _judge(own)
            findings[group] = Finding(p_value, names[at // 3][1], sign, names[at // 3][0])
        return findings

    def _features(self, scores: np.ndarray) -> list[np.ndarray]:
        """Each person's mean rank within a class, and their shares in the two tails."""
        levels = np.unique(scores, return_inverse=True)[1]
        _, places, ties = np.unique(self._labels * len(scores) + levels, return_inverse=True, return_counts=True)
        earlier = (self._classes.cumsum() - self._classes)[self._labels]
        ranks = ((ties.cumsum() - ties / 2)[places] - earlier) / self._classes[self._labels]
        return [
            np.bincount(self._people, one) / self._sizes for one in (ranks, ranks > 1 - _TAIL, -1.0 * (ranks < _TAIL))
        ]


def _grouped(keys: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.diff(keys[order]).nonzero()[0] + 1)


def _sums(features: np.ndarray, member: np.ndarray, strata: list[np.ndarray], seed: int) -> np.ndarray:
    """Each feature's sum over the members: in the first row for the real ones, then for random ones."""
    random = np.random.default_rng(seed)
    # As whole numbers the sums are exact, so that choices which tie do tie, whatever the order of adding.
    whole = np.rint(features.T.astype(np.float64) * 2**20)
    sums = np.zeros((PERMUTATIONS + 1, len(features)))
    sums[0] = member @ whole
    for stratum in strata:
        own, count, step = whole[stratum], member[stratum].sum(), max(1, _BATCH_CELLS // len(stratum))
        for first in range(1, len(sums), step) if count else ():
            # The `count` lowest draws are a uniform choice, found faster than by shuffling.
            draws = random.random((len(rows := sums[first : first + step]), len(stratum)))
            rows += np.less_equal(draws, np.partition(draws, count - 1)[:, count - 1, None], out=draws) @ own
    return sums


def _judge(statistics: np.ndarray) -> tuple[float, int, int]:
    """How extreme the first row is among all; and its most extreme column, with the sign.

    Columns are compared by rank (Westfall and Young), so that a skewed one does not drown the rest, then by size.
    """
    centred = statistics - statistics.mean(axis=0)
    sizes = np.abs(centred) / np.maximum(centred.std(axis=0), 1e-300) * (np.ptp(statistics, axis=0) > 0)
    keys = np.column_stack([_as_extreme(column) for column in statistics.T]) - sizes / (1 + sizes.max())
    at = int(keys[0].argmin())
    return float((keys.min(axis=1) <= keys[0, at]).mean()), at, 1 if centred[0, at] >= 0 else -1


def _as_extreme(values: np.ndarray) -> np.ndarray:
    """For each, how many lie at or beyond it, towards the nearer end."""
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.minimum(ties.cumsum(), ties[::-1].cumsum()[::-1])[places]


def across_models(own: Sequence[dict[str, float]], retrained: Sequence[dict[str, float]], seed: int) -> Finding:
    """Whether some models' AUCs stand out from those of true retrains, however the two sets of records differ."""
    names = list(own[0])
    values = np.array([[aucs[name] for name in names] for aucs in [*own, *retrained]])
    if len(own) > 1:
        values = _sums(values.T, np.arange(len(values)) < len(own), [np.arange(len(values))], seed)
    p_value, at, sign = _judge(values)
    return Finding(p_value, names[at], sign, 0)
