"""A vector of any precision, in digits so short that BLAS multiplies them by the equations without rounding."""

import copy
import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dsymv

from delible.additive.line import SLOPE_UNIT, TARGET_UNIT

_STEP_BITS = 12  # the least that are kept of a step


class Digits:
    """The sum of each of `digits` times its unit. A digit is a whole number within ±2^(bits − 1)."""

    def __init__(self, values: np.ndarray, bits: int) -> None:
        """It holds `values` to within 2⁻²⁴."""
        self._bits, self._top, self._digits = bits, 6 - bits, [np.zeros(len(values))]
        self._add(values, 2.0**-24)

    def _units(self) -> Iterator[tuple[float, np.ndarray]]:
        return ((math.ldexp(1, self._top - at * self._bits), digit) for at, digit in enumerate(self._digits))

    def plus(self, step: np.ndarray) -> "Digits":
        """The vector and about this much."""
        moved = copy.copy(self)
        moved._digits = [digit.copy() for digit in self._digits]
        moved._add(step, math.ldexp(float(abs(step).max()), -_STEP_BITS) or 1)
        return moved

    def _add(self, step: np.ndarray, finest: float) -> None:
        while math.ldexp(1, self._top - (len(self._digits) - 1) * self._bits) > finest:
            self._digits.append(np.zeros(len(step)))
        for unit, digit in self._units():
            digit += (part := np.rint(step / unit))
            step = step - part * unit
        base, carry = 2.0**self._bits, np.zeros(len(step))
        for digit in reversed(self._digits):
            digit += carry
            digit -= (carry := np.rint(digit / base)) * base
        while carry.any():
            self._top += self._bits
            self._digits.insert(0, carry)
            self._digits[0] -= (carry := np.rint(carry / base)) * base

    def less(self, values: np.ndarray | float = 0.0) -> np.ndarray:
        """The vector minus values of few bits, right to the last few bits of each difference."""
        total = 0.0 - np.asarray(values)
        for unit, digit in self._units():
            total = total + digit * unit
        return total

    def reaches(self, places: np.ndarray, value: float) -> bool:
        """Whether the elements at these places sum to at least this value, exactly."""
        return math.fsum([-value, *(digit[places].sum() * unit for unit, digit in self._units())]) >= 0

    def residual(self, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The symmetric matrix times the vector, less the right side, right to the last few bits of each element.

        The terms are exact, and are added from the largest unit down. A sum is rounded only if it has over 53 bits,
        and then it is far larger than all the terms to come.
        """
        total, worth = np.zeros(len(right)), SLOPE_UNIT / TARGET_UNIT
        for unit, digit in self._units():
            shift = min(max(math.frexp(unit / worth)[1] - 1, 0), 62)
            part = right >> shift
            right = right - (part << shift)
            total += dsymv(1.0, matrix.T, digit, lower=1) * unit - part * math.ldexp(worth, shift)
        return total
