from fractions import Fraction

import numpy as np
import pytest

from delible.exact.sums import padded
from delible.linear.equations import Equations, Terms
from tests.linear import naive

DRAWS = {
    "floats": lambda random, shape: random.normal(size=shape),
    "whole numbers": lambda random, shape: random.integers(-3, 256, shape).astype(float),
    "as many bits as a slice holds": lambda random, shape: 2.0**22 - random.integers(1, 3, shape) / 2,
    "one-hot": lambda random, shape: (random.random(shape) < 0.05).astype(float),
    "columns of any size": lambda random, shape: random.normal(size=shape) * np.logspace(-90, 90, shape[1]),
    "values of any size": lambda random, shape: random.normal(size=shape) * 10.0 ** random.integers(-120, 99, shape),
}


def added(equations, table, slots, sign=1):
    slots = np.asarray(slots, np.uint32)
    terms = Terms(slots, np.ones(len(slots)), table[slots, -1:], np.full(len(slots), sign, np.int32))
    return equations.add(np.ascontiguousarray(table[:, :-1]), terms)


def blank(width):
    origin = np.zeros(padded(width + 1))
    origin[width] = -1
    return Equations(origin, width + 1, 1, 1)


def solved(equations):
    return equations.solve(np.ones(16), np.ones(1)).tobytes()


@pytest.mark.parametrize("draw", DRAWS)
def test_the_sums_are_those_of_rational_arithmetic(draw):
    table = DRAWS[draw](np.random.default_rng(0), (512 + 30, 10))  # a block, and a few rows
    equations = added(blank(9), table, range(len(table)))
    expected = naive.products(np.insert(table, 9, 1, axis=1))
    for row in (0, 7, 8, 9):
        limbs = equations._limbs[0, :, equations._starts[row] :][:, row:11]
        assert [sum(map(Fraction, digits)) for digits in limbs.T] == expected[row, row:].tolist()


@pytest.mark.parametrize("draw", DRAWS)
def test_any_way_to_the_same_rows_gives_the_same_bits_and_removal_leaves_zeros(draw):
    table = DRAWS[draw](np.random.default_rng(1), (1500, 10))
    table[-1] = 1e90
    one_by_one = blank(9)
    for row in range(700):
        added(one_by_one, table, [row])
    in_parts = added(blank(9), table, range(300, 1500)).merge(added(blank(9), table, range(300)))
    added(in_parts, table, range(700, 1500), -1)
    assert solved(one_by_one) == solved(in_parts) == solved(added(blank(9), table, range(700)))
    solved(added(one_by_one, table, range(700), -1))
    assert not one_by_one._limbs.any()
