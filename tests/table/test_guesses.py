"""No guess destroys a value in silence."""

from datetime import date, datetime

import pytest

from delible.table.intake import Choices
from delible.table.schema import Schema
from tests.table.support import intake, read, records, saved


def column(folder, cells, name="x"):
    return saved(folder, f"id,{name}\n" + "".join(f"p{n},{cell}\n" for n, cell in enumerate(cells)))


@pytest.mark.parametrize("cells", [["none", "yes", "none"], ["-", "Y", "Y"], ["1", "-", "1"]])
def test_a_mark_beside_one_value_is_the_other_value(tmp_path, cells):
    assert read(column(tmp_path, cells))["x"] == cells


@pytest.mark.parametrize(("cells", "values"), [(["2", "none", "1"], [2, None, 1]), (["y", "-", "n"], [1, None, 0])])
def test_a_mark_that_is_read_as_a_blank_gets_a_notice(tmp_path, caplog, cells, values):
    assert read(column(tmp_path, cells))["x"] == values
    assert f"{cells[1]!r} is read as a blank" in caplog.text


def test_two_digit_years(tmp_path, caplog):
    path = column(tmp_path, ["14/03/55", "14-Mar-05 10:30:00.1234", "14/03/2055"])
    assert [day.year for day in read(path, years_from=1930)["x"]] == [1955, 2005, 2055]
    read(column(tmp_path, ["14/03/1955", "Mar 14 2005 10:30"]), years_from=None)
    assert not caplog.text
    assert read(column(tmp_path, ["14/03/55", "14/03/70"]))["x"][0].year == 2055
    assert "1969 to 2068" in caplog.text


def test_placeholder_dates(tmp_path, caplog):
    typed = {"id": [1, 2, 3, 4], "x": [date(2024, 1, 1), date(1970, 1, 1), date(9999, 12, 31), None]}
    for data in (typed, column(tmp_path, [day or "0000-00-00" for day in typed["x"]])):
        caplog.clear()
        assert read(data)["x"][2:] == [datetime(9999, 12, 31), None]
        assert "has the date 9999-12-31," in caplog.text
        assert read(data, blank="9999-12-31")["x"][2:] == [None, None]


def test_numbers_that_are_dates(tmp_path, caplog):
    path = column(tmp_path, ["20000", "45322.5", "20240131"], "born")
    assert read(path)["born"][0] == 20000
    assert "kinds={'born': 'date'}" in caplog.text
    days = [datetime(1954, 10, 3), datetime(2024, 1, 31, 12), datetime(2024, 1, 31)]
    assert read(path, choices=Choices(kinds={"born": "date"}))["born"] == days
    later = intake(column(tmp_path, ["2024-01-31", "45322"])).conform("id", Schema("id", {"x": "date"}), False)
    assert records(later)["x"] == [days[2]] * 2
    assert caplog.text.count("days since 1899-12-30") == 2
