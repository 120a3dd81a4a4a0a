"""A fitted additive model: each column's unknowns, their effects, and its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from delible.additive.bins import Column
from delible.additive.kernels import sum_effects
from delible.errors import InputError

#: The intercept is the first column's only unknown.
INTERCEPT = Column(np.zeros(0), np.zeros(0))
RESULT = ("counts", "points", "effects", "scale")


def starts_of(columns: Sequence[Column]) -> np.ndarray:
    """Where each column's unknowns start, and where they all end."""
    return np.cumsum([0, *(column.size for column in columns)])


def codes_of(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    codes = np.zeros((len(values), len(columns)), np.uint16)
    for at, column in enumerate(columns[1:]):
        codes[:, at + 1] = column.codes(values[:, at])
    return codes


@dataclass(frozen=True, eq=False)
class Curves:
    """A score is `origin` plus `scale` times the sum of a row's effects. They have few bits, so that sum is exact."""

    columns: Sequence[Column]
    effects: np.ndarray  # a row for each output
    origin: float
    scale: float

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(self.columns)

    def sums(self, codes: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Of shape (slots, outputs)."""
        return np.column_stack([sum_effects(codes, self.starts, slots, effects) for effects in self.effects])

    def scores(self, values: np.ndarray) -> np.ndarray:
        """A regression's predictions, or the log-odds of each class, of shape (rows, outputs)."""
        return self.origin + self.scale * self.sums(codes_of(self.columns, values), np.arange(len(values)))

    def of_feature(self, at: int) -> tuple[Column, np.ndarray]:
        """Its unknowns, and their effects."""
        return self.columns[at + 1], self.effects[:, self.starts[at + 1] : self.starts[at + 2]]

    def effects_on(self, columns: Sequence[Column]) -> np.ndarray:
        """About the same curves over other unknowns, for a search to start from."""
        places = [
            start + (np.arange(new.size) if new is old else old.codes(np.concatenate([new.lows, new.values, [np.nan]])))
            for start, old, new in zip(self.starts, self.columns, columns, strict=False)
        ]
        return self.effects[:, np.concatenate(places)]

    def result(self) -> dict[str, np.ndarray]:
        parts = [part for column in self.columns for part in (column.lows, column.values)]
        counts = np.array([len(part) for part in parts], np.int64).reshape(-1, 2)
        arrays = counts, np.concatenate(parts), self.effects.copy(), np.array([self.origin, self.scale])
        return dict(zip(RESULT, arrays, strict=True))

    @classmethod
    def from_result(cls, saved: Mapping[str, np.ndarray]) -> "Curves":
        parts = np.split(np.array(saved["points"], np.float64), np.cumsum(saved["counts"])[:-1])
        columns = [Column(*pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
        effects = np.array(saved["effects"], np.float64, order="C")
        if effects.shape[1:] != (starts_of(columns)[-1],):  # kernels do not check their indices
            raise InputError("The saved additive model is damaged: its effects do not fit its bins.")
        return cls(columns, effects, *saved["scale"].tolist())


def log_odds_as_logs(scores: np.ndarray) -> np.ndarray:
    """The logarithm of each class's probability against the rest. One output stands for two classes."""
    return -np.logaddexp(0, np.hstack([scores, -scores]) if scores.shape[1] == 1 else -scores)


def shares_of(logs: np.ndarray) -> np.ndarray:
    """Probabilities in proportion to the exponentials."""
    amounts = np.exp(logs - logs.max(axis=1, keepdims=True))
    return amounts / amounts.sum(axis=1, keepdims=True)
