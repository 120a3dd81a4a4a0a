"""Summaries are exact, and the steps that are derived from them are where the docs say."""

import json
import math
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from delible.table.encoding import Numeric, derive_encoding, encode, root_step
from delible.table.schema import Schema
from delible.table.summary import Summary, merge, summarise

SCHEMA = Schema("id", {"x": "number", "c": "category"})


def records(values, labels=None):
    return pa.record_batch([[str(n) for n in range(len(values))], labels or [None] * len(values), values], SCHEMA.arrow)


@given(st.lists(st.floats(-1e100, 1e100).filter(lambda x: not 0 < abs(x) < 1e-100), min_size=1), st.integers(0, 9))
def test_merged_moments_are_the_true_ones(values, cut):
    summary = merge([summarise(records(part), SCHEMA) for part in (values[:cut], values[cut:])])
    mean = sum(map(Fraction, values)) / len(values)
    assert summary.moments["x"].mean == mean
    assert summary.moments["x"].variance == sum((Fraction(value) - mean) ** 2 for value in values) / len(values)
    assert Summary.from_dict(json.loads(summary.json)) == summary


@pytest.mark.parametrize("half_steps", [-801, -1, 1, 3, 2001])
def test_a_scale_at_the_edge_of_a_step_is_decided_exactly(half_steps):
    below = Fraction(math.isqrt(math.isqrt(math.isqrt(2 ** (half_steps + 8 * 400)))), 2**400)  # of 2^(half_steps / 8)
    steps = [round(8 * math.log2(root_step(square))) for square in (below, below + Fraction(1, 2**400))]
    assert steps == [(half_steps - 1) // 2, (half_steps + 1) // 2]


@given(st.floats(1e-90, 1e90))
def test_a_scale_is_the_nearest_step(deviation):
    steps = 8 * math.log2(root_step(Fraction(deviation) ** 2))
    assert steps == pytest.approx(round(steps), abs=1e-9)
    assert abs(steps - 8 * math.log2(deviation)) <= 0.5 + 1e-9


def test_tidy_data_is_not_on_a_step():
    assert {root_step(Fraction(value) ** 2) for value in (0.96, 1, 1.04)} == {1}


def test_features():
    batch = records([1.7e12, 1.7e12 + 4, None], ["b", None, "a"])
    encoding = derive_encoding(summarise(batch, SCHEMA), SCHEMA, "standard")
    assert encoding == {"c": ("a", "b"), "x": Numeric(2, 1.7e12 + 2)}
    assert encode(batch, encoding).tolist() == [[0, 1, 8.5e11], [0, 0, 8.5e11 + 2], [1, 0, 8.5e11 + 1]]
    assert derive_encoding(summarise(batch[:2], SCHEMA), SCHEMA, "minmax")["x"] == Numeric(4, None)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.none(), min_size=1, max_size=3), st.booleans())
def test_a_few_rows_get_the_bits_that_they_get_among_many(values, with_boolean):
    many = pa.record_batch({"x": pa.array(values * 70, pa.float64()), "y": [-0.0] * 70 * len(values)})
    many = many.append_column("b", pa.array([True] * len(many)))
    encoding = {"y": Numeric(3.0, None), "x": Numeric(1e-9, 2.5)} | ({"b": Numeric(1.0, None)} if with_boolean else {})
    assert (
        encode(many[1 : 1 + len(values)], encoding).tobytes() == encode(many, encoding)[1 : 1 + len(values)].tobytes()
    )
