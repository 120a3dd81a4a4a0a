"""All that decides an additive model besides its records, and what follows from their number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from delible.checks import check_amount
from delible.errors import InputError

#: The most rows times columns. So many sum exactly.
MOST_VALUES = 2**27
#: The most outputs times columns squared. The equations then take about half a gigabyte.
MOST_PAIRS = 2**17
MOST_SMOOTHING = 1e4
_UNKNOWNS = 1500  # about how many bins all columns have together, at most


class Limits(NamedTuple):
    """Of one column."""

    bin_rows: int  # a bin with more is split
    shared_values: int  # the most that have an effect of their own
    categories: int


class Penalties(NamedTuple):
    step: float  # on the difference between neighbouring bins, times the number of such pairs
    category: float  # on the effect of a category or a blank
    shared: float  # on the difference between a shared value and its bin


@dataclass(frozen=True)
class AdditiveSettings:
    regression: bool
    smoothing: float = 1.0
    categories: Sequence[int] = ()  # the columns that hold them

    def __post_init__(self) -> None:
        check_amount("smoothing", self.smoothing, MOST_SMOOTHING)

    def to_dict(self) -> dict[str, Any]:
        return {
            "regression": self.regression,
            "smoothing": float(self.smoothing) + 0.0,
            "categories": list(self.categories),
        }

    @property
    def penalties(self) -> Penalties:
        usual = (1.0, 8.0, 0.5) if self.regression else (0.125, 2.0, 0.5)
        return Penalties(*(float(self.smoothing) * one for one in usual))

    def limits(self, rows: int, width: int, outputs: int) -> Limits:
        """Each is a coarse step of the rows, since a move means new equations."""
        check_size(rows, width, outputs)
        each = _UNKNOWNS / math.sqrt(max(outputs / 2, 1)) / width
        wanted = max((2 if self.regression else 4) * math.sqrt(rows), 1.5 * rows / each)
        bin_rows = int(nearest_power(max(min(wanted, rows / 8), 4)))
        return Limits(bin_rows, 0 if self.regression else int(each / 2), min(max(int(5 * each), 8), 1024))


def check_size(rows: int, width: int, outputs: int) -> None:
    if outputs * width**2 > MOST_PAIRS:
        classes = f" with {outputs:,} classes" * (outputs > 1)
        raise InputError(
            f"An additive model takes up to {math.isqrt(MOST_PAIRS // outputs):,} columns{classes}, not {width:,}. "
            "Use fewer, or a forest."
        )
    if rows * width > MOST_VALUES:
        raise InputError(f"With {width:,} columns an additive model takes up to {MOST_VALUES // width:,} rows.")


def nearest_power(value: float) -> float:
    """Of two, to a positive value, by ratio."""
    return math.ldexp(0.5, math.frexp(value * math.sqrt(2))[1])
