"""All that decides a linear model besides its records, and the limits on what it takes."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from delible.base.labels import ClassWeight, checked_class_weight
from delible.checks import check_amount
from delible.errors import InputError
from delible.exact.sums import LARGEST

LARGEST_WEIGHT = 1e15
LARGEST_PENALTY = 1e30
MOST_COLUMNS = 4096
#: The most that a model's sets of equations, times its columns squared, may come to. Each takes up to 30 bytes.
MOST_PRODUCTS = 2**26


class Settings(NamedTuple):
    kind: str  # "ridge", "ridge_classifier" or "logistic"
    penalty: float  # alpha, or 1 / C
    fit_intercept: bool = True
    scale: bool = False
    class_weight: ClassWeight = None
    by_rows: bool = False  # whether "balanced" counts a class's rows, and not their weights

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "by_rows" or value}

    @property
    def classifies(self) -> bool:
        return self.kind != "ridge"

    @property
    def balanced(self) -> bool:
        return self.class_weight == "balanced"

    def check_size(self, width: int, outputs: int) -> None:
        """`outputs` is the number of classes, or of a regression's targets."""
        if width > MOST_COLUMNS:
            raise InputError(f"A linear model takes up to {MOST_COLUMNS:,} columns, not {width:,}. Use fewer.")
        if self.kind == "logistic":
            products = (outputs if outputs > 2 else 1) * (1 + self.balanced) * width**2
        else:
            products = (outputs if self.balanced else 1) * width * (width + 2 * outputs)
        if max(products, outputs**2) > MOST_PRODUCTS:
            raise InputError(
                f"{outputs:,} {'classes' if self.classifies else 'targets'} and {width:,} columns are past the limit "
                "of this linear model. Use fewer of either; RidgeClassifier with no class_weight needs the least."
            )


def checked_settings(kind: str, strength: Any, fit_intercept: Any, scale: Any, class_weight: Any) -> Settings:
    """From scikit-learn's parameters. `strength` is C for a logistic regression, and otherwise alpha."""
    if kind != "logistic":
        check_amount("alpha", strength, LARGEST_PENALTY)
    elif not isinstance(strength, Real) or isinstance(strength, bool) or not float(strength) >= 1 / LARGEST_PENALTY:
        raise InputError(f"C must be a number from {1 / LARGEST_PENALTY:g}, not {strength!r}.")
    for name, value in (("fit_intercept", fit_intercept), ("scale", scale)):
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}.")
    penalty = 1 / float(strength) if kind == "logistic" else float(strength) + 0.0
    settings = Settings(kind, penalty, bool(fit_intercept), bool(scale), checked_class_weight(class_weight))
    return settings._replace(by_rows=kind == "ridge_classifier" and settings.balanced)  # as scikit-learn's does


def check_values(values: np.ndarray) -> None:
    if values.size and not -LARGEST <= float(values.min()) <= float(values.max()) <= LARGEST:
        row, column = np.argwhere(~(abs(values.astype(np.float64)) <= LARGEST))[0]
        raise InputError(
            f"The value in row {row:,}, column {column:,} is NaN, infinite or beyond ±{LARGEST:g}. "
            "A linear model needs a number there: fill it in, or drop the row."
        )


def check_weights(weights: np.ndarray | None) -> None:
    if weights is not None and weights.max(initial=0) > LARGEST_WEIGHT:
        raise InputError(f"A linear model takes a sample_weight up to {LARGEST_WEIGHT:g}. Rescale them.")
