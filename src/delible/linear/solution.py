"""A fitted linear model's numbers, and its predictions."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from delible.compute.threads import split, spread
from delible.errors import InputError
from delible.exact.sums import padded
from delible.linear.rows import write_margins


class Solution(NamedTuple):
    """A score is (row − origin) · coefficients. Both are padded, and the intercept's column comes after the last."""

    width: int
    origin: np.ndarray
    coefficients: np.ndarray  # a row for each output
    labels: np.ndarray  # the classes, if any

    def result(self) -> dict[str, np.ndarray]:
        """Copies of the numbers, without the padding."""
        kept = slice(self.width + 1)
        return {"origin": self.origin[kept] + 0.0, "coefficients": self.coefficients[:, kept] + 0.0}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Solution":
        """From a `result`, and `classes`."""
        unknowns = len(arrays["origin"])
        padding = (0, padded(unknowns) - unknowns)
        coefficients = np.pad(np.asarray(arrays["coefficients"], np.float64), [(0, 0), padding])
        return cls(unknowns - 1, np.pad(arrays["origin"], padding), coefficients, arrays["classes"])

    def slopes(self) -> np.ndarray:
        return self.coefficients[:, : self.width] + 0.0

    def intercepts(self) -> np.ndarray:
        """The scores of a row of zeros."""
        return np.array([0.0 - math.fsum(row * self.origin) for row in self.coefficients])

    def measured_from(self, origin: np.ndarray) -> np.ndarray:
        """The coefficients that give about the same scores from another origin."""
        coefficients = self.coefficients.copy()
        coefficients[:, self.width] += self.coefficients @ (origin - self.origin)
        return coefficients

    def scores(self, values: np.ndarray, threads: int = 1) -> np.ndarray:
        """Of shape (rows, outputs). A row's do not depend on the other rows, or on the processor."""
        values = np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "W"])
        scores = np.empty((len(values), len(self.coefficients)))
        parts = split(len(values), self.coefficients.size, threads)
        spread(lambda part: write_margins(values[part], self.origin, self.coefficients, scores[part]), parts, threads)
        return scores

    def codes(self, scores: np.ndarray) -> np.ndarray:
        """The position of each row's class; of two that score the same, the first."""
        self._require_a_class()
        return scores.argmax(axis=1) if len(self.labels) > 2 else (scores[:, 0] > 0) * (len(self.labels) - 1)

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """A logistic regression's, for each class: its own against the rest, scaled so that all add up to 1."""
        self._require_a_class()
        if len(self.labels) <= 2:
            return -np.logaddexp(0, np.hstack([scores, -scores])) if len(self.labels) == 2 else np.zeros_like(scores)
        logs = -np.logaddexp(0, -scores)
        logs -= logs.max(axis=1, keepdims=True)
        return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))

    def _require_a_class(self) -> None:
        if not len(self.labels):
            raise InputError("The model has no rows left, and so no class to predict. Add some first.")
