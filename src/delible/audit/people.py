"""Each forgotten person's standing: how many deviations more like training records theirs look than unseen people's.

The joint test dilutes one person among many. A standing rests on a model of the unseen people's spread and not on a
permutation, so it can withhold "no_leak_found" and never gives "leak_found".
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from delible.audit.roc import FEW_PEOPLE

_TILTS = np.geomspace(0.01, 20, 32)
_FURTHEST = 20.0  # deviations of one record; with the greatest tilt, its exponential is still finite
_LEAST_VARIANCE = 0.1  # of a person's mean, as a share of what their records' own variance gives


class People:
    """The compared records. `people` numbers each record's person from 0, without gaps."""

    def __init__(self, member: np.ndarray, labels: np.ndarray, people: np.ndarray) -> None:
        self._member, self._people, self._sizes = member, people, np.bincount(people)
        self._labels = np.unique(labels, return_inverse=True)[1]
        self.forgotten = np.bincount(people, member) > 0
        self.measurable = (~self.forgotten).sum() >= FEW_PEOPLE

    def limit(self, rate: float) -> float:
        """The standing that, with no leak, some forgotten person passes in about `rate` of all audits."""
        forgotten, unseen = self.forgotten.sum(), (~self.forgotten).sum()
        return float(-special.stdtrit(unseen - 1, rate / forgotten) * math.sqrt(1 + 1 / unseen))

    def standings(
        self, original: np.ndarray | None, candidates: Sequence[np.ndarray], usual: np.ndarray | None, alike: bool
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Before and after, from margins. `usual` are those of models that did not train on the record.

        Of the ways to score a record, the one that best shows these people in the original is used.
        """
        before, way = None, 0
        if original is not None:
            tried = [self._standing(scores) for scores in self._scores(original, usual, alike)]
            before = tried[way := int(np.argmax([one.mean() for one in tried]))]
        return before, np.max([self._standing(self._scores(one, usual, alike)[way]) for one in candidates], axis=0)

    def _scores(self, margin: np.ndarray, usual: np.ndarray | None, alike: bool) -> list[np.ndarray]:
        """The label's probability shows memorised mistakes, and the margin shows added confidence."""
        chance, plain = self._standardised(special.expit(margin)), self._standardised(margin)
        if usual is None:
            return [chance + plain, chance]
        expected = self._standardised(usual)
        gain = self._standardised(plain - np.mean((plain * expected)[~self._member]) * expected)
        # The gain alone has heavy tails, as one retrain can do badly on one person. But only it allows for unlike sets.
        return [chance + gain] if alike else [gain]

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Less their class's mean, and then with mean 0 and deviation 1 among the unseen."""
        values = values - (np.bincount(self._labels, values) / np.bincount(self._labels))[self._labels]
        unseen = values[~self._member]
        return (values - unseen.mean()) / max(unseen.std(), 1e-6)

    def _standing(self, scores: np.ndarray) -> np.ndarray:
        scores = np.clip(self._standardised(scores), -_FURTHEST, _FURTHEST)
        means = np.bincount(self._people, scores) / self._sizes
        worth = self._independent_records(scores, means)
        above, below = (self._surprise(sign * scores, sign * means[self.forgotten], worth) for sign in (1, -1))
        return np.where(means[self.forgotten] >= 0, above, -below)

    def _independent_records(self, scores: np.ndarray, means: np.ndarray) -> np.ndarray:
        """How many each forgotten person's are worth, given how alike one unseen person's records are."""
        unseen = ~self.forgotten
        sizes, squares = self._sizes[unseen], np.bincount(self._people, scores**2)[unseen]
        pairs = (1 - 1 / sizes).sum()
        shared = np.clip((means[unseen] ** 2 - squares / sizes**2).sum() / pairs, 0, 1) if pairs else 1
        variances = shared + (1 - shared) / np.minimum(self._sizes, sizes.max())
        observed = (means[unseen] ** 2 / variances[unseen]).sum() / (len(sizes) - 1)
        return 1 / (max(observed, _LEAST_VARIANCE) * variances[self.forgotten])

    def _surprise(self, scores: np.ndarray, means: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """The normal deviate as unlikely as so high a mean of `worth` records, drawn from the unseen's and their own.

        Scores are skewed, so this takes Cramér's rate for their distribution. For normal ones that gives a z-score.
        """
        unseen, own, owners = np.sort(scores[~self._member]), scores[self._member], self._people[self._member]
        counts, rate = len(unseen) + self._sizes[self.forgotten], np.zeros(len(means))
        for tilt in _TILTS:
            sums = (
                np.exp(tilt * unseen).sum() + np.bincount(owners, np.exp(tilt * own), len(self._sizes))[self.forgotten]
            )
            rate = np.maximum(rate, tilt * means - np.log(sums / counts))
        # The rate overstates near the greatest score. That every record is as high is a least chance, exact for one.
        tail = (len(unseen) - np.searchsorted(unseen, means) + 1) / (len(unseen) + 2)
        return np.minimum(np.sqrt(2 * worth * rate), -special.ndtri_exp(worth * np.log(tail)))
