"""The signed logarithm, sign(x) · ln(1 + |x|), in a fixed order of operations: libraries differ in the last bit."""

import numpy as np

from delible.compute.jit import kernel
from delible.exact.keys import exponential


def signed_log(values: np.ndarray) -> np.ndarray:
    """NaN stays NaN."""
    logs = np.array(values, np.float64)
    _take_logs(logs)
    return logs


def signed_exp(value: float) -> float:
    """The inverse, for display only."""
    return float(np.copysign(np.expm1(abs(value)), value))


@kernel
def _take_logs(values: np.ndarray) -> None:
    for at in range(len(values)):
        size = abs(values[at])
        if 1 + size > 1:  # below that, the logarithm is the value itself
            # The ratio makes up for the rounding of 1 + size.
            log = (0.0 - exponential(1 + size)) * (size / ((1 + size) - 1))
            values[at] = log if values[at] > 0 else -log
