"""An exact additive model in memory. It does not need scikit-learn."""

import math
from typing import Any

import numpy as np

from delible.additive.bins import Survey, survey
from delible.additive.curves import INTERCEPT, Curves
from delible.additive.equations import Equations, Plan, outputs_for, target_frame
from delible.additive.settings import AdditiveSettings, nearest_power
from delible.base.labels import Classes
from delible.base.model import Memos, Model
from delible.base.records import ArrayRecords, Batch
from delible.compute.arrays import narrowest


class AdditiveState:
    """Only the curves are saved. The equations are scratch memory, which the first change after loading makes again.

    A row of no weight counts for nothing but its class.
    """

    curves: Curves
    labels: np.ndarray

    def __init__(self, settings: AdditiveSettings) -> None:
        self._settings, self._classes, self._is_changed = settings, Classes(), True
        self.equations: Equations | None = None
        self._surveys: list[Survey] = []
        self._weighted = 0  # rows
        self._ends: tuple[float, float] | None = None  # of a regression's targets, if they are known
        self._arrived = np.zeros(0, np.int64)

    def amend(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> None:
        self._is_changed = True
        if self.equations is None:
            return
        slots = self._count(records, slots, sign)
        if sign > 0:
            self._arrived, self._ends = slots, None
        elif len(slots):
            for codes, own in zip(self.equations.rows.codes[slots].T[1:], self._surveys, strict=True):
                own.note(codes)
            self.equations.remove(records, slots)
            assert records.targets is not None
            if self._ends and not set(self._ends).isdisjoint(records.targets[slots].tolist()):
                self._ends = None

    def settle(self, records: ArrayRecords, need_rows: bool = False) -> bool:
        if not self._is_changed and not need_rows:
            return False
        old, arrived, self._arrived = self.equations, self._arrived, self._arrived[:0].copy()
        if old is None:
            self._count(records, records.members(), 1)
        plan = self._plan(records)
        is_all = old is None or len(arrived) > 0 or plan.limits != old.plan.limits
        moved = self._survey(records, plan, is_all)
        if old is None or moved or plan != old.plan:
            self.equations = self._new_equations(records, plan, moved)
        elif len(arrived):
            old.add(records, arrived)
        assert self.equations is not None
        self.curves, self.labels, self._is_changed = self.equations.solve(), self._classes.labels, False
        return self.equations is not old

    def _count(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> np.ndarray:
        """Bring the classes and their weights up to date, and return the slots that have a weight."""
        assert records.targets is not None
        weights = None if records.weights is None else records.weights[slots]
        labels = np.zeros(len(slots), np.int64) if self._settings.regression else records.targets[slots]
        self._classes.amend(labels, weights, sign)
        slots = (slots if weights is None else slots[weights > 0]).astype(np.int64)
        self._weighted += sign * len(slots)
        return slots

    def _plan(self, records: ArrayRecords) -> Plan:
        assert records.targets is not None
        labels = () if self._settings.regression else tuple(self._classes.labels.tolist())
        limits = self._settings.limits(self._weighted, records.values.shape[1], outputs_for(len(labels)))
        usual = nearest_power(math.fsum(self._classes.totals()) / self._weighted) if self._weighted else 1.0
        if self._settings.regression and self._ends is None:
            targets = records.targets[_with_weight(records)]
            self._ends = float(targets.min(initial=np.inf)), float(targets.max(initial=-np.inf))
        return Plan(limits, usual, *(target_frame(*self._ends) if self._ends else (0.0, 1.0)), labels)

    def _survey(self, records: ArrayRecords, plan: Plan, is_all: bool) -> list[int]:
        """Look again at the columns that may have moved, and return those that have."""
        width, moved = records.values.shape[1], []
        doubtful = [at for at in range(width) if is_all or self._surveys[at].spare.min() < 0]
        slots = _with_weight(records) if doubtful else None
        for at in doubtful:
            new = survey(records.values[:, at][slots], at in self._settings.categories, plan.limits)
            if at < len(self._surveys) and new.column.is_like(self._surveys[at].column):
                new = new._replace(column=self._surveys[at].column)
            else:
                moved.append(at)
            self._surveys[at : at + 1] = [new]
        return moved

    def _new_equations(self, records: ArrayRecords, plan: Plan, moved: list[int]) -> Equations:
        old, slots, columns = self.equations, _with_weight(records), [INTERCEPT, *(one.column for one in self._surveys)]
        codes = np.zeros((len(records.alive), len(columns)), np.uint16) if old is None else old.rows.codes
        uncoded = slots if old is None else slots[old.rows.weights[slots] == 0]
        for at, column in enumerate(columns[1:]):
            some = slots if at in moved else uncoded
            codes[:, at + 1][some] = column.codes(records.values[:, at][some])
        equations = Equations(self._settings, plan, columns, records, codes, getattr(self, "curves", None))
        equations.add(records, slots, is_coded=True)
        return equations

    def result(self) -> Memos:
        """The classes follow from the records."""
        return self.curves.result()

    def memos(self) -> Memos:
        return self.curves.result() | {"classes": self.labels.copy()}

    def restore(self, memos: Memos) -> None:
        self.curves, self.labels, self._is_changed = Curves.from_result(memos), memos["classes"], False


class AdditiveModel(Model[ArrayRecords, AdditiveState]):
    settings_type = AdditiveSettings
    memo_version = 1

    def new_records(self, batch: Batch) -> ArrayRecords:
        return ArrayRecords(batch._replace(values=narrowest(batch.values)), self.threads)

    def new_state(self) -> AdditiveState:
        return AdditiveState(self.settings)

    def described(self) -> dict[str, Any]:
        """Where it matters that a column holds categories, the curves show it."""
        return self.settings.to_dict() | {"categories": None}


def _with_weight(records: ArrayRecords) -> np.ndarray:
    return np.flatnonzero(records.alive if records.weights is None else records.alive & (records.weights > 0))
