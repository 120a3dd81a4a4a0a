"""Whole linear models over any `Rows`: fitted by passes, and then amended as rows come and go."""

import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from delible.base.labels import Classes
from delible.compute.threads import one_blas_thread
from delible.linear import together
from delible.linear.columns import FAINT, Columns
from delible.linear.equations import Equations, Terms
from delible.linear.logistic import OneAgainstRest
from delible.linear.rows import LiveRows, Part, Rows, merged
from delible.linear.settings import Settings
from delible.linear.solution import Solution

_WIDE = 100  # columns, from which matrix products are most of the work


class Shape(NamedTuple):
    width: int
    outputs: int  # scores for each row


def output_count(classes: int) -> int:
    return classes if classes > 2 else 1


def new_fit(settings: Settings, shape: Shape, classes: Classes, rows: Rows, start: Solution | None = None) -> "Fit":
    """`start` is a model of much the same rows, which saves time. The caller keeps `classes` current."""
    settings.check_size(shape.width, len(classes) if settings.classifies else shape.outputs)
    with one_blas_thread():
        return (_LogisticFit if settings.kind == "logistic" else _RidgeFit)(settings, shape, classes, rows, start)


class Fit(ABC):
    def __init__(self, settings: Settings, shape: Shape, classes: Classes, rows: Rows, start: Solution | None) -> None:
        self._settings, self._shape, self._classes = settings, shape, classes
        self.columns = Columns(settings, shape.width, rows)
        self._fit(rows, start)

    @abstractmethod
    def _fit(self, rows: Rows, start: Solution | None) -> None: ...

    @abstractmethod
    def amend(self, part: Part, sign: int) -> None:
        """Count rows in (sign 1) or out (−1). No class may come or go."""

    @abstractmethod
    def settle(self, rows: LiveRows) -> bool:
        """After `amend`, if the origin has not moved. True if all rows had to be summed again."""

    def _conclude(self, coefficients: np.ndarray) -> None:
        self.solution = Solution(self._shape.width, self.columns.origin, coefficients, self._classes.labels)


class _RidgeFit(Fit):
    """One set of equations serves every output. Balanced classes are summed apart, since their weights move."""

    def _fit(self, rows: Rows, start: Solution | None) -> None:
        groups = max(len(self._classes), 1) if self._settings.balanced else 1
        blank = Equations(self.columns.origin, self._shape.width + 1, self._shape.outputs, groups)
        self._signs, self._weights = None, np.ones(groups)
        if self._settings.classifies:  # the targets of each class: 1 in its own output, and −1 in the others
            self._signs = 2 * np.eye(max(len(self._classes), 2), dtype=np.int8)[:, -self._shape.outputs :] - 1
        self._equations = merged(rows.map(partial(_summed, blank=blank, signs=self._signs, grouped=groups > 1)))
        self._solve()

    def amend(self, part: Part, sign: int) -> None:
        self.columns.amend(part, sign)
        self._equations.add(part.values, _terms(part, self._signs, len(self._weights) > 1, sign))

    def settle(self, rows: LiveRows) -> bool:
        self._solve()
        return False

    def _solve(self) -> None:
        if self._settings.by_rows and len(counts := self._classes.counts):
            self._weights = counts.sum() / (len(counts) * counts)
        elif self._settings.balanced and len(self._classes):
            self._weights = self._classes.weights("balanced")
        self._conclude(self._equations.solve(self.columns.penalties(), self._weights))


def _summed(part: Part, blank: Equations, signs: np.ndarray | None, grouped: bool) -> Equations:
    return blank.blank().add(part.values, _terms(part, signs, grouped, 1))


def _terms(part: Part, signs: np.ndarray | None, grouped: bool, sign: int) -> Terms:
    targets = part.targets.take(part.slots, axis=0)
    bins = sign * (targets + 1) if grouped else np.array([sign], np.int32).repeat(len(targets))
    scales = np.sqrt(part.weights.take(part.slots))
    return Terms(part.slots, scales, targets if signs is None else signs.take(targets, axis=0), bins)


class _LogisticFit(Fit):
    def _fit(self, rows: Rows, start: Solution | None) -> None:
        count = len(self._classes)
        self._codes = range(count) if count > 2 else range(1, count)
        self._problems = [OneAgainstRest(code, self.columns, self._settings.balanced) for code in self._codes]
        penalties, sides, starts = self._penalties(), self._sides(), self._starts(start)
        width = self._shape.width
        if count >= together.LEAST_CLASSES and width >= _WIDE and not starts[:, :width].any():
            starts = together.approach_together(self._problems[0].objective(rows, sides[0], penalties), sides, starts)
        for problem, pair, first in zip(self._problems, sides, starts, strict=True):
            problem.fit(rows, pair, penalties, first)
        self._collect()

    def amend(self, part: Part, sign: int) -> None:
        self.columns.amend(part, sign)
        for problem in self._problems:
            problem.amend(part, sign)

    def settle(self, rows: LiveRows) -> bool:
        penalties, pairs = self._penalties(), zip(self._problems, self._sides(), strict=True)
        with one_blas_thread() if self._shape.width >= _WIDE else nullcontext():
            summed_again = [problem.settle(rows, pair, penalties) for problem, pair in pairs]
        self._collect()
        return any(summed_again)

    def _collect(self) -> None:
        rows = [problem.coefficients for problem in self._problems]
        self._conclude(np.array(rows or [np.zeros_like(self.columns.origin)]))

    def _totals(self) -> list[float]:
        """Each class's weight, with any that `class_weight` fixes."""
        totals, class_weight = self._classes.totals(), self._settings.class_weight
        return (totals * self._classes.weights(class_weight) if isinstance(class_weight, list) else totals).tolist()

    def _penalties(self) -> np.ndarray:
        # With no weight at all, any penalty gives zeros.
        return self.columns.penalties(math.fsum(self._totals()) or 1.0)

    def _shares(self) -> list[tuple[float, float]]:
        """For each problem, the total weight of the rest and of the class."""
        totals = self._totals()
        return [(math.fsum([*totals, -totals[code]]), totals[code]) for code in self._codes]

    def _sides(self) -> np.ndarray:
        """For each problem, the weights of a row of the rest and of the class. "balanced" evens their totals."""
        if not self._settings.balanced:
            return np.ones((len(self._codes), 2))
        least = FAINT**2 * self._classes.counts.sum()
        return np.array(
            [[sum(pair) / 2 / total if min(pair) > least else 1.0 for total in pair] for pair in self._shares()]
        )

    def _starts(self, start: Solution | None) -> np.ndarray:
        origin, width = self.columns.origin, self._shape.width
        if start is not None and len(self._codes) and start.labels.tolist() == self._classes.labels.tolist():
            return start.measured_from(origin)
        starts = np.zeros((len(self._codes), len(origin)))
        if self._settings.fit_intercept and not self._settings.balanced:
            starts[:, width] = [math.log((own + 1e-9) / (rest + 1e-9)) for rest, own in self._shares()]
        return starts
