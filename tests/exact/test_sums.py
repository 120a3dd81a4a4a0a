from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from delible import KMeans
from delible.compute.jit import kernel
from delible.exact.sums import PLACES, add_value, add_values, is_less

values = st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=40)


@kernel
def totals(numbers, together, singly):
    for number in numbers:
        add_value(singly, number, 1)
    add_values(together, numbers, len(numbers), 1)


@kernel
def less(a, b):
    return is_less(a, b)


def total_of(numbers):
    together, singly = np.zeros((2, PLACES), np.int64)
    totals(np.array(numbers), together, singly)
    assert together.tolist() == singly.tolist()
    return together


@settings(max_examples=300)
@given(values, values)
def test_totals_lose_no_bit_and_compare_exactly(some, others):
    total, exact = total_of(some), sum(map(Fraction, some))
    assert sum(Fraction(2) ** (32 * place - 1074) * limb for place, limb in enumerate(total.tolist())) == exact
    assert less(total, total_of(some + others)) == (sum(map(Fraction, others)) > 0)


@given(st.floats(-1e100, 1e100), st.integers(1, 50))
def test_equal_values_average_to_themselves(value, count):
    assert KMeans(1).fit(np.full((count, 1), value)).cluster_centers_[0, 0] == value


def test_cancellation_does_not_swallow_small_values():
    assert KMeans(1).fit([[1e100], [3e-300], [-1e100], [1e-300]]).cluster_centers_[0, 0] == (3e-300 + 1e-300) / 4
