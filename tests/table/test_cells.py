"""Cells that are nearly numbers, nearly blanks or several values, and columns with many categories."""

import pandas as pd
import pyarrow as pa
import pytest

from delible import InputError
from delible.table.intake import Choices
from tests.readers.support import parquet
from tests.table.support import intake, read, saved


def table(cells):
    return {"id": [f"p{n}" for n in range(len(cells))], "n": list(range(len(cells))), "x": list(cells)}


NUMBERS = [str(number) for number in range(30)]


@pytest.mark.parametrize(
    ("cell", "value"),
    {
        **{">20": 20.5, "<1": 0.5, "< 0.01": 0.005, "<-5": -5.5, ">$1,000,000": 1000000.5, "<5%": 0.045, "<0": -0.5},
        **{"20+": 20, ">=20": 20, "≤3": 3, "More than 20": 20.5, "under 1": 0.5, "7 or more": 7, "<0,5": 0.45},
    }.items(),
)
def test_an_open_ended_number_lies_beyond_its_bound(caplog, cell, value):
    assert read(table([*NUMBERS, cell]))["x"] == [*range(30), value]
    assert "1 open-ended number" in caplog.text


def test_mostly_open_ended_numbers_are_numbers_but_a_short_scale_is_categories():
    assert read(table([*NUMBERS, *["<1"] * 50]))["x"][-1] == 0.5
    assert read(table(["1", "2", "3", "4+"] * 5))["x"][-1] == "4+"


def test_an_open_ended_target_is_refused_unless_it_is_read_as_its_bound():
    data = table([*NUMBERS, "<4", "", ">50"])
    with pytest.raises(InputError, match=r"rows 31, 33: the target 'x' is open-ended.*'bound'") as refusal:
        read(data, choices=Choices(target="x"))
    assert "blank" not in str(refusal.value)
    assert read(data, choices=Choices(target="x", kinds={"x": "bound"}))["x"][-3:] == [4, None, 50]


@pytest.mark.parametrize("cells", [["x", ""], ["1", "NA"], [True, None], ["x", "X", ""]])
def test_a_target_of_ticks_is_refused_unless_blanks_are_a_class(cells):
    with pytest.raises(InputError, match=r"one value and blanks.*'tick'"):
        read(table(cells * 5), choices=Choices(target="x"))
    assert read(table(cells * 5), choices=Choices(target="x", kinds={"x": "tick"}))["x"].count("(blank)") == 5


@pytest.mark.parametrize(("kinds", "target"), [({"n": "tick"}, "x"), ({"x": "bound"}, None), ({"x": "set"}, "x")])
def test_some_kinds_are_only_for_a_target_and_one_is_not(kinds, target):
    with pytest.raises(InputError, match="target"):
        read(table("abab"), choices=Choices(target=target, kinds=kinds))


@pytest.mark.parametrize("mark", ["#NULL!", "#DIV/0!", "#NV", "(null)", "[NULL]", "<undefined>", "-1.#IND"])
@pytest.mark.parametrize("cells", [["0", "1"], ["a", "b"], ["EU", "NA"], ["yes", "no"], ["2024-01-01", "2024-02-13"]])
def test_an_exporters_mark_reads_like_a_blank(mark, cells):
    for choices in [Choices(), Choices(target="x")][: 1 if "-" in cells[0] else 2]:
        assert read(table([*cells, mark] * 4), choices=choices) == read(table([*cells, ""] * 4), choices=choices)


@pytest.mark.parametrize("mark", [".a", "._", "missing", "n.a.", ".."])
def test_some_are_blanks_only_among_numbers(mark):
    assert read(table([*NUMBERS, mark]))["x"][-1] is None
    assert read(table(["a", "b", mark] * 4))["x"][-1] == mark


def test_many_categories_that_repeat_are_used_to_predict(caplog):
    def used(count, rows, name="x", target="n", label="shop "):
        data = table([f"{label}{row % count}" for row in range(rows)])
        data[name] = data.pop("x")
        data["other"] = [row % 7 for row in range(rows)]
        return name in intake(data).infer("id", Choices(target=target), False).schema.kinds

    assert used(200, 1000)
    assert used(1000, 5000)
    assert used(500, 2500, label="0")
    assert not used(1001, 9000, label="0")
    assert not used(200, 1000, target=None)
    assert "many categories; name it in kinds=" in caplog.text
    assert not any([used(200, 900), used(1001, 9000), used(200, 1000, "FirstName")])


def test_several_values_in_a_cell(caplog):
    read(table(["a", "b", "c", "a;b", "b;a", "c;a", "a;b;c"] * 3))
    assert "kinds={'x': 'set'}" in caplog.text
    cells = ["b; a;b", "a|b", "b,a", "['b', 'a']", '{a,"b"}', '["a","b"]', "[]", ";", "NA", "it's"]
    assert read(table(cells), choices=Choices(kinds={"x": "set"}))["x"] == ["a;b"] * 6 + [None] * 3 + ["it's"]


def test_places_with_commas_are_not_taken_for_sets(caplog):
    read(table(["Paris, France", "Lyon, France", "Rome, Italy", "Monaco"] * 3))
    assert "set" not in caplog.text


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'"the \"gold\", yearly"', 'the "gold", yearly'),
        (r'"a \"b\" c"', 'a "b" c'),
        (r'"5\""', '5"'),
        (r'"\"a\" \\"', '"a" \\'),
    ],
)
def test_a_quote_after_a_backslash(tmp_path, caplog, cell, text):
    path, choices = saved(tmp_path, f"id,x,n\nHQ\\ann,{cell},1\nb,\\N,2\nc,plain,3\n"), Choices(["x"])
    assert read(path, choices=choices, escape="backslash") == {"id": ["HQ\\ann", "b", "c"], "x": [text, None, "plain"]}
    try:
        read(path, choices=choices)
        said = caplog.text
    except InputError as error:
        said = str(error)
    assert "Reading(escape='backslash')" in said


def test_a_path_that_ends_in_a_backslash_needs_no_word(tmp_path, caplog):
    assert read(saved(tmp_path, 'id,x\na,"C:\\"\nb,"D:\\"\n'))["x"] == ["C:\\", "D:\\"]
    assert "backslash" not in caplog.text


def test_ids_made_from_the_rows_places_get_a_notice(tmp_path, caplog):
    frame = pd.DataFrame({"x": [3, 1, 2]}, pd.RangeIndex(10, 13, name="id"))
    read(saved(tmp_path, parquet(pa.Table.from_pandas(frame.reset_index()))))
    assert not caplog.text
    read(saved(tmp_path, parquet(pa.Table.from_pandas(frame).sort_by("x"))))
    assert "made from its place" in caplog.text


def test_a_delta_table_is_not_read_from_another_folder(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for name in ("50%", "50%25"):
        deltalake.write_deltalake(tmp_path / "new", pa.table({"id": [name, "b"], "x": [1, 2]}))
        (tmp_path / "new").rename(tmp_path / name)
    assert sorted(read(tmp_path / "50%")["id"]) == ["50%", "b"]
    with pytest.raises(InputError, match="would read another folder"):
        read(tmp_path / "50%25")
