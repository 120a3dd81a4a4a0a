"""All that decides a forest besides its records."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from delible.base.labels import ClassWeight
from delible.checks import check_amount, check_count
from delible.errors import InputError
from delible.forest.lanes import LANES
from delible.forest.layout import CHANNEL, HISTOGRAMS, TOTALS, Rules

MOST_TREES = 100_000
#: A weight takes up to 20 bits and a weighted target 26, so this many rows sum exactly.
MOST_ROWS = 2**27
#: The most classes times candidate features. A node's histograms then take 136 MB.
MOST_HISTOGRAMS = 1_000_000

_ANY = 2**62  # no limit
# A node has a memo if it has a row for every few numbers in it, and √n / 2 rows: a change regrows more than that
# anyway. Smaller nodes are read again, to save memory.
_MEMO_NUMBERS_PER_ROW = 5


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters. A float among the sizes is a share of the rows, or of the features."""

    regression: bool
    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | int | float | None = "sqrt"
    max_samples: float = 0.5
    class_weight: ClassWeight = None
    seed: int = 0
    categories: Sequence[int] = ()  # the features that hold them

    def __post_init__(self) -> None:
        check_count("n_estimators", self.n_estimators)
        if self.n_estimators > MOST_TREES:
            raise InputError(f"n_estimators must be at most {MOST_TREES:,}, not {self.n_estimators:,}.")
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth)
        _check_size("min_samples_split", self.min_samples_split, 2)
        _check_size("min_samples_leaf", self.min_samples_leaf, 1)
        check_amount("min_weight_fraction_leaf", self.min_weight_fraction_leaf, most=0.5)
        if self.max_features not in (None, "sqrt", "log2"):
            _check_size("max_features", self.max_features, 1, '"sqrt", "log2", None, ')
        if isinstance(self.max_samples, Integral):
            raise InputError(
                f"max_samples is a share of the people, such as 0.5 or 1.0, not {self.max_samples!r}. "
                "A count would make each tree's rows depend on who else is there."
            )
        check_amount("max_samples", self.max_samples, most=1, zero=False)

    def to_dict(self) -> dict[str, Any]:
        saved = {name: value.item() if isinstance(value, np.generic) else value for name, value in asdict(self).items()}
        return saved | {"categories": categories} if (categories := list(saved.pop("categories"))) else saved

    def rules(self, rows: int, width: int, classes: int, weight: float, slots: int) -> Rules:
        """What the kernels follow, for records of this shape and total weight, in so many slots."""
        candidates, outputs = self._candidates(width), 1 if self.regression else max(classes, 1)
        if rows > MOST_ROWS:
            raise InputError(f"A forest takes at most {MOST_ROWS:,} rows, not {rows:,}.")
        if candidates * outputs > MOST_HISTOGRAMS:
            raise InputError(
                f"{outputs:,} classes times {candidates:,} candidate features pass a forest's limit of "
                f"{MOST_HISTOGRAMS:,}. Lower max_features, or use a regressor if y is a quantity."
            )
        min_leaf = _rows_for(self.min_samples_leaf, rows)
        min_split = max(_rows_for(self.min_samples_split, rows), 2 * min_leaf)
        channels = outputs + self.regression + (min_leaf > 1)
        header, group = -(-(TOTALS + channels) // LANES) * LANES, HISTOGRAMS + channels * CHANNEL
        length = header + -(-candidates // LANES) * group
        memo_rows = max(length // _MEMO_NUMBERS_PER_ROW, math.isqrt(slots) // 2)
        if self.categories:
            group += channels * CHANNEL
            length = header + -(-candidates // LANES) * group
        min_weight = float(self.min_weight_fraction_leaf) * float(self.max_samples) * weight
        limits = min(int(self.max_depth or _ANY), _ANY), min_split, min_leaf, min_weight, memo_rows
        lengths = channels, header, group, length
        return Rules(candidates, outputs, bool(self.regression), bool(self.categories), *limits, *lengths)

    def usual_bytes(self, rows: int) -> float:
        """About what the trees of this many rows take: their rows and memos, and their nodes both live and saved."""
        members = float(self.max_samples) * rows
        nodes = (2 if self.regression else 0.6) * members / _rows_for(self.min_samples_leaf, rows)
        return self.n_estimators * (50 * members + 56 * min(nodes, 2.0 ** min((self.max_depth or 64) + 1, 64)))

    def _candidates(self, width: int) -> int:
        wanted = self.max_features
        if isinstance(wanted, str):
            return max(1, math.isqrt(width) if wanted == "sqrt" else width.bit_length() - 1)
        if wanted is None or isinstance(wanted, Integral):
            return min(int(wanted or width), width)
        return max(1, int(float(wanted) * width))


def _check_size(name: str, value: Any, least: int, others: str = "") -> None:
    is_count = isinstance(value, Integral)
    if isinstance(value, bool) or not isinstance(value, Real) or not (value >= least if is_count else 0 < value <= 1):  # type: ignore[operator]
        raise InputError(f"{name} must be {others}an integer from {least} or a share above 0 up to 1, not {value!r}.")


def _rows_for(size: float, rows: int) -> int:
    return min(int(size), MOST_ROWS) if isinstance(size, Integral) else max(1, math.ceil(float(size) * rows))
