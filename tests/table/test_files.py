"""A file as people really save it reads like a clean one, or gets a message."""

import csv
import gzip
import io
import unicodedata
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delible import InputError
from delible.readers.id_lists import read_id_list
from delible.table.intake import Choices
from tests.table.support import read, saved

IDS = ["007", "7", "NA", "9007199254740992", "9007199254740993"]
CLEAN = f"""id,city,joined,member,spend
{IDS[0]},Zürich,2024-01-31,true,1234.5
{IDS[1]},"Paris, TX",2024-02-01,false,
{IDS[2]},Zürich,,true,-7.25
{IDS[3]},,2023-12-13,false,20000
{IDS[4]},Zürich,2024-02-01,,0.5
"""
RIGHT = {
    "id": IDS,
    "city": ["Zürich", "Paris, TX", "Zürich", None, "Zürich"],
    "joined": [datetime(2024, 1, 31), datetime(2024, 2, 1), None, datetime(2023, 12, 13), datetime(2024, 2, 1)],
    "member": [True, False, True, False, None],
    "spend": [1234.5, None, -7.25, 20000, 0.5],
}
ROWS = list(csv.reader(CLEAN.splitlines()))


def written(rows=ROWS, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows(rows)
    return stream.getvalue()


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n") + ",,,,\n",
    "empty rows": CLEAN.replace("\n", "\n,,,,\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.encode("cp1252"),
    "mixed encodings": CLEAN.encode().replace("ü".encode(), b"\xfc", 1),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons and decimal commas": written(delimiter=";").replace(".", ","),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "spaces after commas": written(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "padded": written([[f" {cell} " for cell in row] for row in ROWS]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("spend,", "spend"),
    "sep line": "sep=;\n" + written(delimiter=";"),
    "titles": "Customers,,,,\nExported:,2024-03-01\n\n" + CLEAN,
    "an index": written([[number or "", *row] for number, row in enumerate(ROWS)]),
    "notes over several lines": written(
        [[*row, f'He said "{n}".\nTwice.' if n else "note"] for n, row in enumerate(ROWS)]
    ),
    "markers": CLEAN.replace("false,\n", "false,n/a\n").replace(",,", ",?,"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"').replace("20000", '"20,000"').replace("-7.25", "($7.25)"),
    "percent and full width": CLEAN.replace("0.5\n", "50%\n").replace("20000", "\uff120000").replace("-7.25", "−7.25"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "1/2/2024"),
    "month first": CLEAN.replace("2024-01-31", "01/31/24").replace("2024-02-01", "2/1/2024 12:00 AM"),
    "month names": CLEAN.replace("2024-01-31", '"Jan 31, 2024"').replace("2024-02-01", "1-Feb-2024"),
    "zones": CLEAN.replace("2024-01-31", "2024-01-31T02:00:00+02:00"),
}


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize("block", [2**20, 7])
def test_it_reads_like_the_clean_file(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr("delible.readers.text.BLOCK_BYTES", block)
    assert read(saved(tmp_path, SAME[name])) == RIGHT


def test_windows_1252_is_read_with_a_notice_even_where_two_of_its_bytes_are_also_utf_8(tmp_path, caplog):
    assert read(saved(tmp_path, "id,x\n„Gruß“,1\nb,2\n".encode("cp1252")))["id"] == ["„Gruß“", "b"]
    assert "read as Windows-1252" in caplog.text


def test_every_format_reads_alike(tmp_path):
    frame = pd.DataFrame(RIGHT)
    frame.set_axis([9, 3, 5, 1, 2]).to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    sources = [tmp_path / "t.parquet", tmp_path / "t.xlsx", frame.set_index("id"), frame.astype({"city": "category"})]
    for source in [*sources, frame, RIGHT, pa.table(RIGHT), [frame[:2], frame[2:2], frame[2:]]]:
        assert read(source) == RIGHT


def test_arrays(tmp_path):
    np.save(tmp_path / "t.npy", np.asfortranarray([[1, 2], [3, np.nan], [5, 6]], ">f4"))
    assert read(tmp_path / "t.npy", None) == {"row": ["1", "2", "3"], "column_1": [1, 3, 5], "column_2": [2, None, 6]}


def test_a_folder_of_parts(tmp_path):
    saved(tmp_path, written(ROWS[:3]), "a.CSV")
    saved(tmp_path, written(ROWS[:1]), "b.csv")
    rest = [[name.upper() for name in ROWS[0]], *ROWS[3:]]
    saved(tmp_path, gzip.compress(written([row[::-1] for row in rest]).encode()), "c.csv.gz")
    saved(tmp_path, "", "_SUCCESS")
    saved(tmp_path, "About these files", "README.txt")
    assert read(tmp_path) == RIGHT


def test_serial_dates_get_a_notice(tmp_path, caplog):
    read(saved(tmp_path, column(*range(45000, 45020))))
    assert "serial dates" in caplog.text


def test_an_empty_id_list_is_refused_unless_it_has_a_header(tmp_path):
    assert read_id_list(saved(tmp_path, "Customer ID\n"), "customer_id") == []
    with pytest.raises(InputError, match="failed export"):
        read_id_list(saved(tmp_path, "\n"), "id")


def test_no_header_and_uneven_tabs(tmp_path):
    path = saved(tmp_path, "1.5\t2\t3\n4.5\t\t5\t6\n7.5\t8\t\t9\n")
    assert read(path, None) == {
        "row": ["1", "2", "3"],
        "column_1": [1.5, 4.5, 7.5],
        "column_2": [2, 5, 8],
        "column_3": [3, 6, 9],
    }


def test_an_id_column_without_a_name(tmp_path):
    assert read(saved(tmp_path, ",x\na,1\nb,2\n"), "") == {"column_1": ["a", "b"], "x": [1, 2]}


def test_overrides(tmp_path):
    path = saved(tmp_path, "about\nid:x:when\né:1.234:01/02/2024\nb:unknown:02/01/2024\nc:2:\n".encode("mac_roman"))
    options = {"separator": ":", "skip_rows": 1, "encoding": "mac_roman", "decimal": "comma", "blank": "Unknown"}
    days = [datetime(2024, 1, 2), datetime(2024, 2, 1), None]
    assert read(path, dates="mdy", **options) == {"id": ["é", "b", "c"], "when": days, "x": [1234, None, 2]}


def column(*cells):
    return written([["id", "x"], *enumerate(cells)])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["EU", "NA", "APAC", "EU", ""], ["EU", "NA", "APAC", "EU", None]),
        (["MALE", "NA", "FEMALE", "MALE"], ["MALE", None, "FEMALE", "MALE"]),
        (["01234", "1234", "01234", "99"], ["01234", "1234", "01234", "99"]),
        (["1", "2", "4+"] * 3, ["1", "2", "4+"] * 3),
        (["None", "Mild", "None"], ["None", "Mild", "None"]),
        (["Y", "", "Y"], ["Y", None, "Y"]),
        (["1,234", "5.5"], [1234, 5.5]),
        (["1.234", "5,5"], [1234, 5.5]),
        (["01.02.2024", "03.04.2024"], [datetime(2024, 2, 1), datetime(2024, 4, 3)]),
    ],
)
def test_a_columns_cells_decide_its_kind(tmp_path, cells, values):
    assert read(saved(tmp_path, column(*cells)))["x"] == values


def test_useless_columns_are_left_out_with_a_notice_unless_asked_for(caplog):
    rows = {
        "id": range(30),
        "x": range(30),
        "name": [f"n{n}" for n in range(30)],
        "same": [1] * 30,
        "none": [None] * 30,
    }
    rows = pd.DataFrame(rows | {"order_id": range(30), "tags": [[1]] * 30})
    assert list(read(rows)) == ["id", "x"]
    for notice in ("codes): 'name'", "(constant): 'same'", "(empty): 'none'", "an id): 'order_id'", "dates): 'tags'"):
        assert notice in caplog.text
    assert list(read(rows, choices=Choices(["name", "same"]))) == ["id", "name", "same"]
    assert read(rows, choices=Choices(kinds={"x": "category"}))["x"][:2] == ["0", "1"]


REFUSED = {
    "line 4: column 'x' has something other than a number": column("1", "2", "see note", "4"),
    "line 2: column 'x' has something other": column("kg", "2", "3", "4"),
    "line 3: column 'x' has something other than a date": column("2024-01-01", "2024-02-30", "2024-01-05"),
    "line 3: column 'x' is infinite": column("1", "inf"),
    "dates='dmy'": column("01/02/2024", "03/04/2024"),
    "decimal='point'": column("1,234", "5,678"),
    "decimals or for thousands": column("1.234", "5.678", "9.100", "214"),
    "mixes currencies": column("$1", "€2"),
    "line 3: expected 2 cells and found 3": "id,x\n1,2\n3,4,5\n6,7\n",
    "line 4: expected 3 cells and found 2": "id,x,y\n1,2,3\n4,5,6\n7,8",
    "line 2: a quote opens": 'id,x\n1,"2\n3,4\n5,"6\n7,8\n',
    "line 5: this looks like a row of totals": "id,x\na,1\nb,2\nc,3\nTotal,6\n",
    "2 rows with a blank id .first: .*lines 3, 5": "id,x\na,1\n,2\nb,3\n ,4\n",
    "line 2: the id was saved as a rounded number": "id,x\n9.0072E+15,1\nb,2\n",
    "more than one column named 'x'": "id,x,x\n1,2,3\n",
    "is empty": "\n",
    "no rows": "id,x\n",
    "NUL": "id,x\n1,\0\n",
    "incomplete gzip": gzip.compress(CLEAN.encode())[:-9],
    "not a readable Parquet": b"PAR1\x15 and nothing more",
    "not a readable zip or workbook": b"PK\x03\x04 and nothing more",
    "not a readable .npy": b"\x93NUMPY and nothing more",
    "not a readable workbook": b"\xd0\xcf\x11\xe0",
    "limit is 5,000": "id" + "".join(f",c{n}" for n in range(5000)) + "\n1" + ",1" * 5000,
    "line 2: a cell of 'x' is over the limit": "id,x\n1," + "a" * 2**21 + "\n2,b\n",
    "line longer than the limit": gzip.compress(b"a" * 2**25, 1),
    "unpacks to over 200 times": gzip.compress(b"id,x\n" + b"1,2\n" * 2**25),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_gets_a_message(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, REFUSED[message]))


def test_blank_ids_can_be_skipped(tmp_path):
    assert read(saved(tmp_path, "id,x\na,1\n,oops\nb,3\n"), skip_blank_ids=True) == {"id": ["a", "b"], "x": [1, 3]}


def test_too_many_categories():
    with pytest.raises(InputError, match="more than 1,000 categories"):
        read({"id": list(range(1001)), "x": list(range(1001))}, choices=Choices(kinds={"x": "category"}))


def test_lines_are_counted_across_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr("delible.readers.text.BLOCK_BYTES", 100)
    monkeypatch.setattr("delible.readers.delimited.PIECE_BYTES", 200)
    cells = [str(n) for n in range(300)]
    assert read(saved(tmp_path, column(*cells)), None, choices=Choices(["x"]))["row"] == [str(n) for n in range(1, 301)]
    with pytest.raises(InputError, match="line 252:"):
        read(saved(tmp_path, column(*cells[:250], "oops", *cells[251:])))


@pytest.mark.parametrize(("cell", "value", "message"), [("XFD1048576", 1, "limit"), ("A3", 2**53, "rounded number")])
def test_workbooks_that_are_refused(tmp_path, cell, value, message):
    book = openpyxl.Workbook()
    for row in (["id", "x"], [1, 1], [2, 2]):
        book.active.append(row)
    book.active[cell] = value
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t.xlsx")


@settings(max_examples=150)
@given(
    st.lists(st.text('ab ,;"\n', min_size=1, max_size=6).filter(str.strip), min_size=2, max_size=6), st.integers(1, 30)
)
def test_any_ids_that_a_csv_writer_writes_come_back(tmp_path_factory, ids, block):
    path = saved(tmp_path_factory.getbasetemp(), written([["id", "x"], *((id_, n) for n, id_ in enumerate(ids))]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("delible.readers.text.BLOCK_BYTES", block)
        assert read(path, separator=",")["id"] == [id_.strip() for id_ in ids]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(IDS),
        "\r\n\r\n".join(IDS).encode("utf-16"),
        ("ID\r" + " \r".join(IDS)).encode("utf-8-sig"),
        "\n".join(f'"{id_}"' for id_ in IDS),
        CLEAN,
        written(delimiter=";"),
    ],
)
def test_id_lists(tmp_path, content):
    assert read_id_list(saved(tmp_path, content), "id") == IDS


@pytest.mark.parametrize("header", [True, False])
def test_an_id_list_in_a_workbook_loses_no_one_to_a_header(tmp_path, header):
    pd.DataFrame({"id": ["ab", *IDS]}).to_excel(tmp_path / "ids.xlsx", index=False, header=header)
    assert read_id_list(tmp_path / "ids.xlsx", "id") == ["ab", *IDS]
