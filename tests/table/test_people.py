"""Rows that are not people are never fitted in silence, nor are columns that name people."""

import pandas as pd
import pytest

from delible import InputError
from delible.table.intake import Choices
from tests.table.support import read, saved

LINES = ["id,x,y", *(f"C{n},{7 * n},{n % 3}" for n in range(1, 13))]
RIGHT = {"id": [f"C{n}" for n in range(1, 13)], "x": [7 * n for n in range(1, 13)], "y": [n % 3 for n in range(1, 13)]}


def with_line(folder, line, text):
    return saved(folder, "\n".join([*LINES[: line - 1], text, *LINES[line - 1 :]]))


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (14, "Total,546,12"),
        (2, "Grand Total,546,12"),
        (8, "North Total,147,6"),
        (14, "Total (12 people),546,12"),
        (14, "Average,45.5,1"),
        (14, "Gesamtergebnis,546,12"),
        (14, "Applied filters: none,,"),
        (14, "Rows:,12,"),
        (14, "(12 rows)"),
        (2, "--,-----,---"),
        (2, "text,euros,visits"),
    ],
)
def test_a_stray_row_is_refused_by_its_line_or_skipped(tmp_path, caplog, line, text):
    with pytest.raises(InputError, match=f"line {line}:.*stray_rows='skip'"):
        read(path := with_line(tmp_path, line, text))
    assert read(path, stray_rows="skip") == RIGHT
    assert f"line {line}: skipped" in caplog.text


def test_totals_in_a_sheet_without_ids(tmp_path):
    pd.read_csv(with_line(tmp_path, 5, "Subtotal,42,3")).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="row 5:"):
        read(tmp_path / "t.xlsx", None)
    assert read(tmp_path / "t.xlsx", None, stray_rows="skip")["row"] == [str(n) for n in range(1, 13)]


def test_people_who_look_like_labels(tmp_path):
    assert read(with_line(tmp_path, 5, "Total,1,1"), stray_rows="keep")["id"][3] == "Total"
    assert read(with_line(tmp_path, 14, "C99,,"))["id"][-1] == "C99"
    names = "id,x,cover\nAda Li,1,Total\nSum,2,Part\nTotal Wine,3,Total\nBo Wu,4,Part\nCy Young,,\n"
    assert len(read(saved(tmp_path, names))["id"]) == 5


def test_totals_without_a_label_get_a_notice(tmp_path, caplog):
    read(with_line(tmp_path, 6, "C0,546,12"))
    assert "line 6: 'x' is the sum of the other rows" in caplog.text


def test_a_header_that_comes_again(tmp_path, caplog):
    assert read(with_line(tmp_path, 7, "\ufeffID,x,y")) == RIGHT
    assert "line 7: skipped" in caplog.text
    with pytest.raises(InputError, match=r"line 7: .*another order"):
        read(with_line(tmp_path, 7, "id,y,x"))


def test_the_header_is_the_line_that_has_the_id(tmp_path):
    assert read(with_line(tmp_path, 1, ",X1,X2")) == RIGHT


PEOPLE = range(40)
COLUMNS = {
    ("name", False): [f"Person {n}" for n in PEOPLE],
    ("street", False): pd.Categorical([f"{n} High Street" for n in PEOPLE]),
    ("partner", False): [f"Partner {n}" if n > 17 else "unknown" for n in PEOPLE],
    ("contact", False): [4915112345678 + 7919 * n for n in PEOPLE],
    ("AccountNumber", False): [51234.0 + 13 * n for n in PEOPLE],
    ("home", False): [f"0{1000 + n}" for n in PEOPLE],
    ("Unnamed: 0", False): list(PEOPLE),
    ("income", True): [51234 + 13 * n for n in PEOPLE],
    ("account_balance", True): [51234 + 13 * n for n in PEOPLE],
    ("last_seen", True): [1700000000 + 7919 * n for n in PEOPLE],
    ("price", True): [250000000 + 1000 * n for n in PEOPLE],
    ("mobile", True): [17 * n for n in PEOPLE],
    ("zip", True): [51234 + n % 5 for n in PEOPLE],
    ("country", True): [f"Land {n}" if n < 8 else "Home" for n in PEOPLE],
}


@pytest.mark.parametrize("parts", [1, 3])
def test_columns_that_name_people_are_left_out_unless_asked_for(caplog, parts):
    people = pd.DataFrame({"id": PEOPLE} | {name: values for (name, _), values in COLUMNS.items()})
    rows = pd.concat([people] * 3)
    data = [rows[at::parts] for at in range(parts)]
    assert set(read(data)) == {"id", *(name for name, kept in COLUMNS if kept)}
    assert all(repr(name) in caplog.text.partition("identifies people")[2] for name, kept in COLUMNS if not kept)
    assert list(read(data, choices=Choices(["name", "contact"]))) == ["id", "contact", "name"]
