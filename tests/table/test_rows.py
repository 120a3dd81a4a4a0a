"""Rows given as dicts."""

from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delible import InputError
from delible.table.schema import Schema
from tests.table.support import intake, read, records

SCHEMA = Schema("id", {"n": "number", "b": "boolean", "d": "date", "c": "category", "k": "code"})
TEXTS = st.sampled_from(["a", "NA", "null", "none", "é", "e\u0301", " a", "a\xa0", "", "1.2E+15", "a+b", "1.0"])
DAYS = st.datetimes() | st.dates()
PLAIN = {
    "id": st.sampled_from(["a", "007", "NA", 7, 2**70]),
    "n": st.floats(-1e100, 1e100) | st.integers(-(2**53), 2**53) | st.none(),
    "b": st.sampled_from([True, False, 0, 1, "Yes", "false", None]),
    "d": DAYS | st.dates().map(str) | st.just("2024-01-31T01:02:03") | st.none(),
    "c": st.sampled_from(["a", "NA", "none", "é", "1.0", 7, None]),
    "k": st.sampled_from(["a", "NA", "nan", 7, None]),
}
ANY = TEXTS | st.text(max_size=2) | st.floats() | st.integers() | st.booleans() | DAYS | st.just("2024-02-30")


def both_ways(rows):
    quick = intake(rows).conform("id", SCHEMA, False)
    general = intake({name: [row[name] for row in rows] for name in PLAIN}).conform("id", SCHEMA, False)
    assert general.parts[0].ready is None
    assert repr(records(quick)) == repr(records(general))
    assert next(quick.parts[0].records()).schema == SCHEMA.arrow


@settings(max_examples=100)
@given(st.lists(st.fixed_dictionaries(PLAIN), min_size=1, max_size=3))
def test_plain_values_take_the_quick_path_to_the_same_records(rows):
    assert intake(rows).conform("id", SCHEMA, False).parts[0].ready is not None
    both_ways(rows)


@settings(max_examples=200)
@given(st.fixed_dictionaries(PLAIN), st.sampled_from(list(PLAIN)), ANY)
def test_whatever_the_quick_path_takes_it_reads_as_the_general_one_does(row, name, value):
    rows = [row, row | {name: value}]
    try:
        ready = intake(rows).conform("id", SCHEMA, False).parts[0].ready
    except InputError:
        return
    if ready is not None:
        both_ways(rows)


def test_one_dict_is_one_row_and_a_missing_key_is_a_blank():
    assert records(intake({"N": "1,234.5"}).conform(None, Schema(None, {"n": "number"}), False))["n"] == [1234.5]
    assert read([{"id": "a", "x": 1}, {"id": "b"}, {"x": 3, "id": 7}]) == {"id": ["a", "b", "7"], "x": [1, None, 3]}


def test_mixed_objects_keep_their_values():
    moments = [date(2024, 1, 1), datetime(2024, 1, 2, 3), datetime(2024, 1, 2, 4, tzinfo=UTC)]
    assert [one.hour for one in read({"id": [1, 2, 3], "when": moments})["when"]] == [0, 3, 4]


def test_a_column_can_be_asked_after():
    assert intake({"Customer ID": "a"}).has_column("customer_id")
    assert not intake({"Customer ID": "a"}).has_column("id")


@pytest.mark.parametrize(
    ("data", "message"),
    [({"id": "a"}, "no column"), ([{"id": "a"}, "b.csv"], "only rows"), ([[1, 2]], "only rows")],
)
def test_rows_that_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        intake(data).conform("id", SCHEMA, False)
