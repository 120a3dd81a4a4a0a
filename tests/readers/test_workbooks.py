"""A sheet is read as it is shown."""

import zipfile

import openpyxl
import pytest

from delible import InputError
from delible.readers.id_lists import read_id_list
from tests.readers.support import XLS, ods, ods_cell, ods_row, zipped
from tests.table.support import read, saved

RIGHT = {"id": ["00001", "00002", "00003"], "region": ["north", "north", "south"], "x": [1.5, 2.5, 4]}


def xlsx(folder, code="00000", change=lambda book: None):
    book = openpyxl.Workbook()
    for row in (["People"], list(RIGHT), [1, "north", 1.5], [2, None, 2.5], [3, "south", 4]):
        book.active.append(row)
    for row in (3, 4, 5):
        book.active.cell(row, 1).number_format = code
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:B4")
    change(book)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_padded_ids_and_merged_cells(tmp_path, caplog):
    rows = [
        ods_row(*RIGHT),
        ods_row(ods_cell(1, "00001"), ods_cell("north", more='table:number-rows-spanned="2"'), 1.5),
        ods_row(ods_cell(2, "00002"), "<table:covered-table-cell/>", 2.5),
        ods_row(ods_cell(3, "00003"), "south", 4, '<table:table-cell table:number-columns-repeated="16381"/>'),
        ods_row("<table:table-cell/>", more='table:number-rows-repeated="1048572"'),
    ]
    assert read(xlsx(tmp_path)) == read(saved(tmp_path, ods(*rows), "t.ods")) == RIGHT
    assert caplog.text.count("read as shown") == caplog.text.count("merged cells") == 2


@pytest.mark.parametrize(("code", "shown"), [('"C"0000', "C0001"), (r"000\-00", "000-01"), ("0", "1"), ("0.00", "1")])
def test_number_formats(tmp_path, code, shown):
    assert read(xlsx(tmp_path, code))["id"][0] == shown


def test_an_old_workbook(caplog):
    assert read(XLS / "people.xls") == RIGHT
    assert "hidden or filtered rows" in caplog.text


def test_hidden_parts_get_a_notice_but_stop_an_erasure(tmp_path, caplog):
    def hide(book):
        book.active.row_dimensions[4].hidden = True
        book.create_sheet("Old").append([1])
        book["Old"].sheet_state = "hidden"

    path = xlsx(tmp_path, change=hide)
    assert read(path) == RIGHT
    assert "hidden or filtered rows" in caplog.text
    assert "and not 'Old'" in caplog.text
    with pytest.raises(InputError, match="may not be meant"):
        read_id_list(path, "id")


def test_a_workbook_that_lists_nobody(tmp_path):
    assert read_id_list(saved(tmp_path, ods(ods_row("ID"))), "id") == []


def test_a_cover_sheet_is_no_list_of_ids(tmp_path):
    with pytest.raises(InputError, match="several sheets"):
        read_id_list(xlsx(tmp_path, change=lambda book: book.create_sheet("Cover", 0).append(["May"])), "id")


def test_a_checksum_is_tested(tmp_path):
    with zipfile.ZipFile(xlsx(tmp_path)) as archive:
        stored = zipped({name: archive.read(name) for name in archive.namelist()}, zipfile.ZIP_STORED)
    with pytest.raises(InputError, match="Bad CRC"):
        read(saved(tmp_path, stored.replace(b"north", b"nortH")))
