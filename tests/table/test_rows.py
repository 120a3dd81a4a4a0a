"""Rows given as dicts."""

from datetime import UTC, date, datetime
from unittest import mock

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


def outcome(rows):
    """The records with their types, or the refusal."""
    try:
        batches = [batch for part in intake(rows).conform("id", SCHEMA, False).parts for batch in part.records()]
    except InputError as error:
        return str(error)
    return [(batch.schema, repr(batch.to_pydict())) for batch in batches]  # repr tells -0.0 from 0.0


def general_outcome(rows):
    with mock.patch("delible.table.intake.plain_records", return_value=None):
        return outcome(rows)


@settings(max_examples=100)
@given(st.lists(st.fixed_dictionaries(PLAIN), min_size=1, max_size=3))
def test_plain_values_take_the_quick_path_to_the_same_records(rows):
    with mock.patch("delible.table.intake.survey_piece", side_effect=AssertionError("the general path was taken")):
        quick = outcome(rows)
    assert isinstance(quick, list)
    assert quick == general_outcome(rows)


@settings(max_examples=200)
@given(st.fixed_dictionaries(PLAIN), st.sampled_from(list(PLAIN)), ANY)
def test_the_quick_path_changes_no_record_and_no_refusal(row, name, value):
    rows = [row, row | {name: value}]
    assert outcome(rows) == general_outcome(rows)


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
