"""A linear model in memory."""

from typing import Any

import numpy as np

from delible.base.labels import Classes
from delible.base.model import Memos, Model
from delible.base.records import ArrayRecords, Batch
from delible.compute.arrays import index_of
from delible.linear.fits import Fit, Shape, new_fit, output_count
from delible.linear.rows import LiveRows, Part
from delible.linear.settings import Settings
from delible.linear.solution import Solution


class LinearState:
    """Only the solution is saved. The sums are scratch memory, which the first change after loading makes again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._solution: Solution | None = None
        self._fit: Fit | None = None
        self._changed = True

    @property
    def solution(self) -> Solution:
        assert self._solution is not None
        return self._solution

    def amend(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> None:
        self._changed = True
        if self._fit is not None and self._recount(records, slots, sign):
            self._fit = None
        if self._fit is None:
            return
        if sign > 0:
            self._describe(records, slots)
        self._fit.amend(self._part.at(slots), sign)
        if sign < 0:
            self._part.weights[index_of(slots)] = self._part.targets[index_of(slots)] = 0

    def settle(self, records: ArrayRecords) -> bool:
        if not self._changed:
            return False
        if self._fit is None:
            self._count(records)
        rows, passed = LiveRows(self._part, records), False
        if self._fit is not None and (passed := self._fit.columns.lost_an_extreme):
            self._fit.columns.find_extremes(rows)
        if self._fit is None or self._fit.columns.moved():
            self._fit, passed = new_fit(self._settings, self._shape, self._classes, rows, self._solution), True
        else:
            passed |= self._fit.settle(rows)
        self._solution, self._changed = self._fit.solution, False
        return passed

    def _count(self, records: ArrayRecords) -> None:
        """Find the classes, and describe every row."""
        assert records.targets is not None
        slots, room, self._classes = records.members(), len(records.alive), Classes()
        self._recount(records, slots, 1)
        targets: np.ndarray
        if self._settings.classifies:
            targets, outputs = np.zeros(room, np.int32), output_count(len(self._classes))
        else:
            outputs = int(np.prod(records.targets.shape[1:]))
            targets = np.zeros((room, outputs))
        self._part = Part(slots[:0], records.values, targets, np.zeros(room))
        self._describe(records, slots)
        self._shape = Shape(records.values.shape[1], outputs)

    def _recount(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> bool:
        """True if a class came or went."""
        if not self._settings.classifies:
            return False
        assert records.targets is not None
        weights = None if records.weights is None else records.weights.take(slots)
        return self._classes.amend(records.targets.take(slots), weights, sign)

    def _describe(self, records: ArrayRecords, slots: np.ndarray) -> None:
        """Note these rows' targets and weights in the form that the kernels read."""
        assert records.targets is not None
        targets, weights = records.targets[slots], 1.0 if records.weights is None else records.weights[slots]
        if not self._settings.classifies:
            targets = targets.reshape(len(slots), self._part.targets.shape[1])
        elif len(slots):
            targets = self._classes.codes(targets)
            if isinstance(self._settings.class_weight, list):
                weights = weights * self._classes.weights(self._settings.class_weight)[targets]
        self._part.targets[slots], self._part.weights[slots] = targets, weights

    def memos(self) -> Memos:
        return self.solution.result() | {"classes": self.solution.labels.copy()}

    def restore(self, memos: Memos) -> None:
        self._solution, self._changed = Solution.from_arrays(memos), False

    def result(self) -> Memos:
        """The classes follow from the records."""
        return self.solution.result()


class LinearModel(Model[ArrayRecords, LinearState]):
    settings_type = Settings
    memo_version = 1

    def new_records(self, batch: Batch) -> ArrayRecords:
        return ArrayRecords(batch, self.threads)

    def new_state(self) -> LinearState:
        return LinearState(self.settings)

    def described(self) -> dict[str, Any]:
        """Where `by_rows` makes a difference, the coefficients show it."""
        return self.settings._replace(by_rows=False).to_dict()
