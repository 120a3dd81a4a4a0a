"""A sheet is read as it is shown."""

import re
import struct
import zipfile

import openpyxl
import pytest
import xlsxwriter

from delible import InputError
from delible.readers.id_lists import read_id_list
from delible.table.intake import Choices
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


def edited(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    return saved(path.parent, zipped(members | {sheet: change(members[sheet].decode())}), "edited.xlsx")


@pytest.mark.parametrize("mark", ['hidden="1"', "hidden = 'true'", 'ht="0" customHeight="1"', 'ht="0.75"'])
@pytest.mark.parametrize(
    "layout", [str, lambda xml: xml.replace("><", ">\n  <"), lambda xml: re.sub(' r="[A-Z]+\\d"', "", xml)]
)
def test_a_hidden_row_is_seen_however_it_is_written(tmp_path, mark, layout):
    path = xlsx(tmp_path)
    path = edited(path, lambda xml: layout(xml.replace('<row r="5"', f'<row {mark} r="5"')))
    assert read(path)["id"] == RIGHT["id"]
    with pytest.raises(InputError, match="hidden or filtered"):
        read_id_list(path, "id")


def test_an_ods_row_of_no_height_is_hidden(tmp_path):
    style = '<style:style style:name="r"><style:table-row-properties style:row-height="0.002cm"/></style:style>'
    with pytest.raises(InputError, match="hidden or filtered"):
        read_id_list(saved(tmp_path, ods(style, ods_row("id"), ods_row(1, more='table:style-name="r"'))), "id")


def xlsb(folder, merged=(), whole=True):
    """One column, of 7 and 8. `merged` are the first and last rows of some of its cells."""

    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    rows = (record(0, struct.pack("<I13x", row)) + record(5, struct.pack("<8xd", row + 7)) for row in range(2))
    sheet = record(148, struct.pack("<4I", 0, 1, 0, 0)) + record(145) + b"".join(rows) + record(146)
    if merged:
        sheet += record(177, struct.pack("<I", 1)) + record(176, struct.pack("<2I8x", *merged)) + record(178)
    members = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": '<Relationships><Relationship Id="r" Target="xl/workbook.bin" Type="http://schemas.'
        'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        "xl/_rels/workbook.bin.rels": '<Relationships><Relationship Id="r" Target="worksheets/s.bin"/></Relationships>',
        "xl/workbook.bin": record(156, bytes(8) + text("r") + text("S")) + record(144) + record(132),
        "xl/worksheets/s.bin": sheet + record(130) * whole,
    }
    return saved(folder, zipped(members), "t.xlsb")


def test_a_binary_workbook_is_no_list_of_ids(tmp_path, caplog):
    path = xlsb(tmp_path)
    assert read(path, None)["column_1"] == [7, 8]
    assert "XLSB" in caplog.text
    with pytest.raises(InputError, match="XLSB"):
        read_id_list(path, "id")


def test_a_binary_workbook_has_merged_cells_too(tmp_path, caplog):
    assert read(xlsb(tmp_path, merged=(0, 1)), None, choices=Choices(["column_1"]))["column_1"] == [7, 7]
    assert "merged cells" in caplog.text


def test_a_binary_sheet_without_its_end_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"t\.xlsb is not a readable workbook"):
        read(xlsb(tmp_path, whole=False), None)


def with_formulas(folder, column, *results):
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([("id", "x", "y"), (5, 1, 2), (6, 2, 3), (7, 4, 5)]):
            sheet.write_row(row, 0, cells)
        for row, result in enumerate(results, 2):
            sheet.write_formula(row, column, "=1+1", None, result)
    return folder / "t.xlsx"


@pytest.mark.parametrize("result", [0, ""])
def test_an_id_that_was_never_calculated_is_refused(tmp_path, result):
    for attempt in (read, lambda path: read_id_list(path, "id")):
        with pytest.raises(InputError, match="cell A3 has a formula that was never calculated"):
            attempt(with_formulas(tmp_path, 0, result))


def test_a_value_that_was_never_calculated_is_not_read_as_0(tmp_path):
    with pytest.raises(InputError, match="cell B3 has a formula"):
        read(path := with_formulas(tmp_path, 1, 0, 0))
    assert read_id_list(path, "id") == read(path, choices=Choices(exclude=["x"]))["id"] == ["5", "6", "7"]
    assert read(with_formulas(tmp_path, 1, 0, 2))["x"] == [1, 0, 2]


@pytest.mark.parametrize(
    "rows", [[["id"], ["=1+1"]], [["id"], [5], ["=1+1"]], [[5], ["=1+1"]], [["id"], ["#N/A"], [5]]]
)
def test_a_list_does_not_lose_people_to_formulas_or_errors(tmp_path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"cell A\d has"):
        read_id_list(tmp_path / "t.xlsx", "id")


def test_an_ods_formula_without_a_result(tmp_path):
    formula = '<table:table-cell table:formula="of:=1+1"/>'
    with pytest.raises(InputError, match="cell A2 has a formula"):
        read_id_list(saved(tmp_path, ods(ods_row("id"), ods_row(formula), ods_row(5))), "id")


def test_a_comment_is_no_part_of_an_id(tmp_path):
    def commented(*cell):
        note = "<office:annotation><dc:date>2024-01-31</dc:date><text:p>0171 234</text:p></office:annotation>"
        return ods_row(ods_cell(*cell).replace("<text:p>", note + "<text:p>"))

    rows = commented(7), commented("C1"), commented(8, "0<text:span>00</text:span>8")
    assert read_id_list(saved(tmp_path, ods(ods_row("id"), *rows)), "id") == ["7", "C1", "0008"]


@pytest.mark.parametrize("code", ["00", "00000;@", "[$-409]00000", "00000_)", '"K."000', '"C"0', '000"A"', "000\\/000"])
def test_a_format_that_may_be_part_of_the_id_is_refused(tmp_path, code):
    with pytest.raises(InputError, match="cell A5 has a number in a format"):
        read(path := xlsx(tmp_path, code))
    assert read(path, None, choices=Choices(["id"]))["id"] == [1, 2, 3]


def test_so_is_one_in_ods(tmp_path):
    with pytest.raises(InputError, match="cell A2 has a number in a format"):
        read_id_list(saved(tmp_path, ods(ods_row("id"), ods_row(ods_cell(1234, "C1234")))), "id")


@pytest.mark.parametrize(
    "code", ["#,##0", "0_ ", "0;[Red]-0", "[$-409]General", '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)']
)
def test_a_format_that_only_lays_a_number_out_is_not(tmp_path, code):
    assert read(xlsx(tmp_path, code))["id"] == ["1", "2", "3"]


def test_a_workbook_that_lists_nobody(tmp_path):
    assert read_id_list(saved(tmp_path, ods(ods_row("ID"))), "id") == []


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"t\.xlsx is empty"):
        read_id_list(saved(tmp_path, b"", "t.xlsx"), "id")


def test_a_cover_sheet_is_no_list_of_ids(tmp_path):
    with pytest.raises(InputError, match="several sheets"):
        read_id_list(xlsx(tmp_path, change=lambda book: book.create_sheet("Cover", 0).append(["May"])), "id")


def test_a_checksum_is_tested(tmp_path):
    with zipfile.ZipFile(xlsx(tmp_path)) as archive:
        stored = zipped({name: archive.read(name) for name in archive.namelist()}, zipfile.ZIP_STORED)
    with pytest.raises(InputError, match="Bad CRC"):
        read(saved(tmp_path, stored.replace(b"north", b"nortH")))
