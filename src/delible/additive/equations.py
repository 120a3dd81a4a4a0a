"""An additive model's rows as codes, and the optimum of each output over them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from delible.additive.bins import Column
from delible.additive.curves import Curves, codes_of, starts_of
from delible.additive.kernels import sum_effects
from delible.additive.line import SLOPE_UNIT, STRAIGHT, TARGET_UNIT, logistic
from delible.additive.optimum import Optimum, Penalty, Rows
from delible.additive.settings import AdditiveSettings, Limits, Penalties
from delible.base.records import ArrayRecords

_WEIGHT_STEPS = 256  # to a usual weight
_CURVE_RIDGE, _INTERCEPT_RIDGE = 0.25, 2.0**-6


class Plan(NamedTuple):
    """The coarse steps of the records that all the equations depend on."""

    limits: Limits
    usual_weight: float  # the power of two nearest the mean
    origin: float
    scale: float
    labels: tuple[object, ...]  # the classes; a regression has none


def target_frame(low: float, high: float) -> tuple[float, float]:
    """A round origin near the middle of a regression's targets, and the power of two above their range."""
    if not low < high:
        return (low if low == high else 0.0), 1.0
    scale = math.ldexp(1, max(math.frexp(high - low)[1], -900))
    return round((low + high) / scale * 2) * (scale / 4), scale


def outputs_for(classes: int) -> int:
    return classes if classes > 2 else 1


class Equations:
    """Over fixed columns, under a fixed plan. `codes` are by slot, and are kept."""

    def __init__(
        self,
        settings: AdditiveSettings,
        plan: Plan,
        columns: Sequence[Column],
        records: ArrayRecords,
        codes: np.ndarray,
        earlier: Curves | None,
    ) -> None:
        self.plan, self.columns, self._regression = plan, columns, settings.regression
        self.weight_unit = 1 if records.weights is None else _WEIGHT_STEPS  # It scales both sides, so changes nothing.
        self.rows = Rows(codes, starts_of(columns), np.zeros(len(codes), np.int64))
        self.penalty = _penalty(columns, settings.penalties, self.weight_unit)
        shape = outputs_for(len(plan.labels)), self.rows.starts[-1]
        starts = np.zeros(shape) if earlier is None or len(earlier.effects) != shape[0] else earlier.effects_on(columns)
        self._line, most_weight = STRAIGHT if settings.regression else logistic(), 1.5 * self.weight_unit * len(codes)
        self._totals = np.zeros(shape[1])  # the weight at each unknown
        self._optima = [Optimum(self._line, self.rows, self.penalty, most_weight, start) for start in starts]

    def targets(self, records: ArrayRecords, slots: np.ndarray) -> np.ndarray:
        """Of shape (outputs, slots): a regression's on its scale, or else 1 for a row's own class."""
        assert records.targets is not None
        if self._regression:
            return (records.targets[slots][None] - self.plan.origin) / self.plan.scale
        labels = self.plan.labels if len(self.plan.labels) > 2 else self.plan.labels[-1:]
        return np.array([records.targets[slots] == label for label in labels], float).reshape(len(self._optima), -1)

    def add(self, records: ArrayRecords, slots: np.ndarray, is_coded: bool = False) -> None:
        if not is_coded:
            self.rows.codes[slots] = codes_of(self.columns, records.values[slots])
        shares = 1.0 if records.weights is None else records.weights[slots] / self.plan.usual_weight
        self.rows.weights[slots] = np.maximum(np.rint(shares * self.weight_unit), 1)
        self._amend(records, slots, 1)

    def remove(self, records: ArrayRecords, slots: np.ndarray) -> None:
        self._amend(records, slots, -1)
        self.rows.codes[slots] = self.rows.weights[slots] = 0

    def _amend(self, records: ArrayRecords, slots: np.ndarray, sign: int) -> None:
        unknowns, weights = self.rows.codes[slots] + self.rows.starts[:-1], sign * self.rows.weights[slots]
        self._totals += np.bincount(unknowns.ravel(), weights.repeat(len(self.columns)), len(self._totals))
        for optimum, targets in zip(self._optima, self.targets(records, slots), strict=True):
            optimum.amend(slots, np.rint(targets * TARGET_UNIT).astype(np.int64), sign)

    def left_out(self, records: ArrayRecords, slots: np.ndarray, curves: Curves) -> np.ndarray:
        """About what the sum of each row's effects would be without that row, of shape (outputs, slots).

        It is one Newton step on the equations' diagonal, as if all rows had these rows' mean slope. Unlike a step by
        the factor, that depends on nothing but the records.
        """
        line, weights, sums = self._line, self.rows.weights[slots], curves.sums(self.rows.codes, slots).T
        penalties, left_out = self.penalty.diagonal() / SLOPE_UNIT, []
        for scores, targets in zip(sums, self.targets(records, slots), strict=True):
            cells = line.knots.searchsorted(scores)
            slopes, usual = line.slopes[cells] / SLOPE_UNIT, int(line.slopes[cells].sum()) / SLOPE_UNIT / len(slots)
            errors = line.levels[cells] / TARGET_UNIT + slopes * scores - targets
            ease = weights * sum_effects(*self.rows[:2], slots, 1 / (usual * self._totals + penalties))
            left_out.append(scores + errors * ease)
        return np.array(left_out)

    def solve(self) -> Curves:
        effects = np.array([optimum.solve() for optimum in self._optima])
        return Curves(self.columns, effects, self.plan.origin, self.plan.scale)


def _penalty(columns: Sequence[Column], penalties: Penalties, weight_unit: int) -> Penalty:
    """Neighbouring bins are kept close, a shared value close to its bin, and categories and blanks close to 0."""
    ridges, firsts, seconds, costs = [_INTERCEPT_RIDGE], list[int](), list[int](), list[float]()
    for column in columns[1:]:
        start, bins, values = len(ridges), len(column.lows), len(column.values)
        ridges += [_CURVE_RIDGE / bins if bins else penalties.category] * (bins + values) + [penalties.category]
        if bins:
            firsts += [*range(start, start + bins - 1), *(start + column.bins_of(column.values)).tolist()]
            seconds += range(start + 1, start + bins + values)
            costs += [penalties.step * (bins - 1)] * (bins - 1) + [penalties.shared] * values
    whole = [np.maximum(np.rint(np.array(part) * SLOPE_UNIT), 1) * weight_unit for part in (ridges, costs)]
    return Penalty(whole[0], (np.array(firsts, int), np.array(seconds, int), whole[1]))
