"""An exact forest in memory. It does not need scikit-learn."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from delible.base import model
from delible.base.labels import Classes
from delible.base.model import Memos
from delible.base.records import ArrayRecords, Batch
from delible.compute.arrays import narrowest
from delible.compute.threads import spread
from delible.forest.grower import Grower
from delible.forest.layout import Rules, blank
from delible.forest.settings import Settings
from delible.forest.trees import unpacked, vote


class Forest:
    """The `State` of a forest. It is fitted afresh when the classes, their weights or the rules change."""

    grower: Grower

    def __init__(self, settings: Settings) -> None:
        self.settings, self.classes = settings, Classes()
        self._class_weights = np.empty(0)
        self._is_counted = self._is_grown = False
        self._saved: Memos | None = None

    def amend(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> None:
        before = self._class_weights.tolist(), self.grower.rules
        if self._count(records, slots, sign) or (self._class_weights.tolist(), self._rules(records)) != before:
            self._is_grown = False
        elif sign > 0:
            self.grower.outcomes[slots] = self._outcomes(records, slots)
            self.grower.note(slots, sign)
        else:
            self.grower.note(slots, sign)
            self.grower.outcomes[slots] = 0

    def settle(self, records: ArrayRecords) -> bool:
        if self._is_grown:
            self.grower.settle(is_fit=False)
            return False
        slots, outcomes = records.members(), blank(float, len(records.alive), 2)
        if not self._is_counted:
            self._count(records, slots, 1)
        outcomes[slots] = self._outcomes(records, slots)
        self.grower = Grower(self.settings, self._rules(records), records, outcomes)
        saved, self._saved, self._is_counted, self._is_grown = self._saved, None, True, True
        if saved is None:
            self.grower.settle(is_fit=True)
        else:
            self.grower.load(unpacked(saved, records.values.shape[1], self.grower.rules.outputs))
        return saved is None

    def _rules(self, records: ArrayRecords) -> Rules:
        weight = math.fsum(self.classes.totals() * self._class_weights) if self.settings.min_weight_fraction_leaf else 0
        slots, width = records.values.shape
        return self.settings.rules(records.size, width, len(self.classes), float(_coarse(weight)), slots)

    def _count(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> bool:
        """Bring the classes and their weights up to date. True if a class came or went. A regression counts as one."""
        assert records.targets is not None
        labels = np.zeros(len(slots), np.int64) if self.settings.regression else records.targets[slots]
        moved = self.classes.amend(labels, _weights(records, slots), sign)
        weights = self.classes.weights(self.settings.class_weight)
        self._class_weights = _coarse(weights) if self.settings.class_weight == "balanced" else weights
        return moved

    def _outcomes(self, records: ArrayRecords, slots: np.ndarray) -> np.ndarray:
        assert records.targets is not None
        targets, weights = records.targets[slots], _weights(records, slots)
        if not self.settings.regression and len(slots):
            targets = self.classes.codes(targets)
            weights = weights * self._class_weights[targets]
        return np.column_stack([targets, weights]) + 0.0 if len(slots) else np.empty((0, 2))  # −0.0 becomes 0.0

    def result(self) -> dict[str, np.ndarray]:
        """All that a prediction needs: `trees.unpacked` reads it."""
        return self.grower.predictor().packed(self.grower.table.wide.shape[1])

    def memos(self) -> Memos:
        return self.result()

    def restore(self, memos: Memos) -> None:
        self._saved = memos

    def importances(self, threads: int = 1) -> np.ndarray:
        """Each feature's share of the fall in impurity, averaged over the trees. All are 0 if no split gains."""
        grower, predictor = self.grower, self.grower.predictor()

        def shares(tree: int) -> np.ndarray:
            weights = grower.outcomes[slots := grower.members(tree), 1]
            whole = np.maximum(np.ceil(weights / weights.max(initial=0) * 2**24), 1)  # so that any order sums alike
            return _shares(predictor.gains(tree, grower.table, slots, whole))

        return _shares(sum(spread(shares, range(len(predictor.sizes)), threads), np.zeros(1)))

    def out_of_bag(self, records: ArrayRecords) -> np.ndarray:
        """For each kept row, the mean of the trees that do not have that person; NaN if there are none."""
        grower, predictor = self.grower, self.grower.predictor()
        sums, votes = np.zeros((records.used, predictor.outputs)), np.zeros((records.used, 1))
        for tree in np.flatnonzero(predictor.sizes).tolist():
            is_unseen = records.alive[: records.used].copy()
            is_unseen[grower.members(tree)] = False
            slots = np.flatnonzero(is_unseen).astype(np.uint32)
            vote(grower.table, slots, predictor.nodes, predictor.starts[tree : tree + 1], sums)
            votes[:, 0] += is_unseen
        with np.errstate(invalid="ignore"):
            return (sums / votes)[records.members()]


class Model(model.Model[ArrayRecords, Forest]):
    settings_type = Settings
    memo_version = 1

    def new_records(self, batch: Batch) -> ArrayRecords:
        return ArrayRecords(batch._replace(values=narrowest(batch.values)), self.threads)

    def new_state(self) -> Forest:
        return Forest(self.settings)

    @staticmethod
    def worth_amending(rows: int) -> int:
        return worth_amending(rows)

    def described(self) -> dict[str, Any]:
        """Where it matters that a feature holds categories, the trees show it."""
        return replace(self.settings, categories=()).to_dict()


def worth_amending(rows: int) -> int:
    """The most rows that may come or go, in a forest of this many, before a fresh fit is quicker."""
    return 32 + 4 * math.isqrt(rows)


def _weights(records: ArrayRecords, slots: np.ndarray) -> np.ndarray:
    return np.ones(len(slots)) if records.weights is None else records.weights[slots]


def _coarse(weights: Any) -> np.ndarray:
    """Rounded to five binary digits. Totals and balanced weights move with every row, and a move means a fresh fit."""
    fractions, powers = np.frexp(np.minimum(weights, 1e150))
    return np.ldexp(np.rint(fractions * 32), powers - 5)


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / (math.fsum(amounts) or 1)
