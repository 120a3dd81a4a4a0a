"""A classifier's classes and their weights, kept equal to those of the current rows as rows come and go."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from delible.checks import check_amount
from delible.compute.jit import kernel
from delible.errors import InputError
from delible.exact.sums import PLACES, add_value, value_of
from delible.messages import listed

LARGEST_CLASS_WEIGHT = 1e15
_UNWEIGHTED = np.empty(0)

#: `class_weight` as a setting: None, "balanced", or sorted [label, weight] pairs, which unlike a dict survive JSON.
ClassWeight = str | list[list[Any]] | None


class Classes:
    """The labels that some row has, in order, with each one's number of rows and exact total weight."""

    def __init__(self) -> None:
        self.labels: np.ndarray = np.empty(0, np.int64)
        self.counts = np.empty(0, np.int64)
        self._totals = np.empty((0, PLACES), np.int64)

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, labels: np.ndarray) -> np.ndarray:
        """The position of each label among the classes. All must be there."""
        return self.labels.searchsorted(labels)

    def amend(self, labels: np.ndarray, weights: np.ndarray | None, sign: int) -> bool:
        """Count rows in (sign 1) or out (−1). True if a class came or went, which changes the codes."""
        before = len(self)
        if sign > 0 and len(labels):
            self._admit(np.unique(labels))
        _count(self.codes(labels), _UNWEIGHTED if weights is None else weights, sign, self.counts, self._totals)
        if 0 in self.counts.tolist():
            kept = self.counts > 0
            self.labels, self.counts, self._totals = _narrowed(self.labels[kept]), self.counts[kept], self._totals[kept]
        return len(self) != before

    def _admit(self, distinct: np.ndarray) -> None:
        labels = _narrowed(np.union1d(self.labels, distinct) if len(self) else distinct)
        counts, totals = np.zeros(len(labels), np.int64), np.zeros((len(labels), PLACES), np.int64)
        if len(self):
            known = labels.searchsorted(self.labels)
            counts[known], totals[known] = self.counts, self._totals
        self.labels, self.counts, self._totals = labels, counts, totals

    def totals(self) -> np.ndarray:
        """Each class's total sample weight."""
        return np.array([value_of(total) for total in self._totals])

    def weights(self, class_weight: ClassWeight) -> np.ndarray:
        """Each class's weight. "balanced" gives every class that has any weight the same total."""
        if class_weight == "balanced":
            totals, whole = self.totals(), value_of(self._totals.sum(axis=0))
            shares = np.count_nonzero(totals) * totals
            return np.divide(whole, shares, out=np.ones(len(self)), where=shares > 0)
        given = {pair[0]: pair[1] for pair in class_weight or []}
        return np.array([given.get(label, 1.0) for label in self.labels.tolist()])


@kernel
def _count(codes: np.ndarray, weights: np.ndarray, sign: int, counts: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(codes)):
        counts[codes[row]] += sign
        add_value(totals[codes[row]], weights[row] if len(weights) else 1.0, sign)


def _narrowed(labels: np.ndarray) -> np.ndarray:
    """In a type that shows nothing of labels that are gone, such as the length of the longest."""
    if not len(labels):
        return np.empty(0, np.int64)
    return np.array(labels.tolist()) if labels.dtype.kind == "U" else labels


def checked_class_weight(class_weight: Any) -> ClassWeight:
    """scikit-learn's `class_weight` as a setting."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be None, "balanced" or a dict of label: weight, not {class_weight!r}.')
    pairs = [[label.item() if isinstance(label, np.generic) else label, w] for label, w in class_weight.items()]
    for label, weight in pairs:
        if not isinstance(label, str | int | float):
            raise InputError(f"The labels in class_weight must be text or numbers, not {type(label).__name__}.")
        check_amount(f"The class_weight of {label!r}", weight, LARGEST_CLASS_WEIGHT)
    return sorted(([label, float(weight)] for label, weight in pairs), key=lambda pair: repr(pair[0]))


def warn_of_absent_classes(class_weight: ClassWeight, labels: np.ndarray) -> None:
    """A weight for a class that no row has is no error, since the class may have been erased. But it may be a slip."""
    present = set(labels.tolist())
    if isinstance(class_weight, list) and (absent := [label for label, _ in class_weight if label not in present]):
        warnings.warn(f"class_weight names {listed(absent)}, which no row has as its class.", stacklevel=3)
