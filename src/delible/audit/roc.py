"""An attack's ROC curve, and its three figures with 95% intervals that take people, not records, as independent."""

import math
from typing import Any

import numpy as np
from scipy import special

LOW_RATE = 0.01
FEW_PEOPLE = 5  # fewer show too little of how people vary


class Roc:
    def __init__(self, scores: np.ndarray, member: np.ndarray) -> None:
        levels, places = np.unique(scores, return_inverse=True)
        self._member, self._step = member, len(levels) - places  # the first threshold that calls each record a member
        counts = (np.bincount(self._step[side], minlength=len(levels) + 1).cumsum() for side in (~member, member))
        self.false, self.true = (one / one[-1] for one in counts)  # the rates of positives at each threshold
        self.auc = float(np.diff(self.false) @ (self.true[1:] + self.true[:-1]) / 2)

    def thinned(self) -> dict[str, list[float]]:
        """Enough of the curve for a log-log plot."""
        kept = np.unique(np.append(0, np.geomspace(1, len(self.false) - 1, 300).round().astype(int)))
        return {"fpr": self.false[kept].tolist(), "tpr": self.true[kept].tolist()}

    def figures(self, people: np.ndarray) -> dict[str, dict[str, Any]]:
        """`people` numbers each record's person from 0."""
        return {
            "auc": (area := self.area(people)),
            "balanced_accuracy": self._accuracy(people, max(area["high"] - self.auc, self.auc - area["low"])),
            "tpr_at_1_percent_fpr": self._low_rate(people),
        }

    def area(self, people: np.ndarray) -> dict[str, float]:
        """DeLong's interval, for clusters: it is the mean, over either side, of a record's place among the other."""
        among_unseen, among_forgotten = ((one[self._step] + one[self._step - 1]) / 2 for one in (self.false, self.true))
        errors = self._error(among_unseen, self._member, people), self._error(among_forgotten, ~self._member, people)
        return _interval(self.auc, math.hypot(*errors))

    def _accuracy(self, people: np.ndarray, least_error: float) -> dict[str, float]:
        """At the threshold that calls half of a balanced sample members: the best one would flatter noise.

        That threshold follows a few people's records, which makes it as uncertain as the area.
        """
        middle = np.abs(self.false[1:] + self.true[1:] - 1).argmin() + 1
        errors = (self._error(self._step <= middle, side, people) for side in (self._member, ~self._member))
        return _interval((self.true[middle] + 1 - self.false[middle]) / 2, max(math.hypot(*errors) / 2, least_error))

    def _low_rate(self, people: np.ndarray) -> dict[str, float]:
        """The count of people caught is uncertain, and so is the threshold. Both may be at none, so both are exact."""
        forgotten, unseen = (int(np.count_nonzero(np.bincount(people[side]))) for side in (self._member, ~self._member))
        rates = LOW_RATE, *_binomial_interval(LOW_RATE, unseen)
        value, *moved = self.true[np.searchsorted(self.false, rates, side="right") - 1]
        ends = zip(_binomial_interval(value, forgotten), moved, strict=True)
        return _interval(value, *(math.hypot(value - one, value - other) for one, other in ends))

    def _error(self, values: np.ndarray, side: np.ndarray, people: np.ndarray) -> float:
        """Of the mean over one side. With few people there, they are taken to vary as the other side's do."""
        sizes, deviations = _by_person(values[side], people[side])
        if (count := len(sizes)) >= FEW_PEOPLE:
            return _student(count) * math.sqrt(deviations @ deviations * count / (count - 1)) / sizes.sum()
        their_sizes, theirs = _by_person(values[~side], people[~side])
        if len(theirs) < FEW_PEOPLE:
            return math.inf
        variances = np.maximum((theirs / their_sizes).var(ddof=1), values[~side].var() / sizes)
        return _student(len(theirs)) * math.sqrt(sizes**2 @ variances) / sizes.sum()


def _by_person(values: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each one's number of records, and the sum of their deviations from the mean."""
    sizes = np.bincount(people)
    return sizes[sizes > 0], np.bincount(people, values - values.mean())[sizes > 0]


def _student(count: int) -> float:
    return float(special.stdtrit(count - 1, 0.975))


def _binomial_interval(share: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    hits = share * count
    low = special.betaincinv(hits, count - hits + 1, 0.025) if share > 0 else 0
    return low, special.betaincinv(hits + 1, count - hits, 0.975) if share < 1 else 1


def _interval(value: float, below: float, above: float | None = None) -> dict[str, float]:
    high = value + (below if above is None else above)
    return {"value": float(value), "low": float(max(0, value - below)), "high": float(min(1, high))}
