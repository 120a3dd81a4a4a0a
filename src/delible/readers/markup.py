"""What a workbook says that calamine does not tell, or tells only after it has allocated the sheet."""

import io
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from string import ascii_letters, digits
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from delible.errors import InputError
from delible.readers import limits
from delible.readers.files import File, read_member

Place = tuple[int, int]  # row and column, from 0

_CELL_BYTES = 32  # what calamine takes for each cell that a sheet spans
_XLS_ERROR = 5
_LOWEST = 2  # points; nobody sees a lower row
_FLAT = r"0(\.0[0-6]\d*)?cm|0(\.0[0-2]\d*)?in|0(\.[0-6]\d*)?mm|[01](\.\d*)?pt|0(\.0*)?[a-z]*"  # the same in ODS
_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*|[1-9]\d{0,2}([,.'’\s]\d{2,3})*[,.'’\s]\d{3})([.,]\d*)?([eE][+-]?\d+)?|#*")


@dataclass
class Markup:
    """Of one sheet."""

    seen: bool = True  # otherwise only its merged cells are known
    formats: dict[Place, str] = field(default_factory=dict)  # the number formats that show more than the number
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    hidden_rows: bool = False
    # By column, a row with an error; with a formula that has no result; and with the 0 that a program put for one.
    errors: dict[int, int] = field(default_factory=dict)
    unsaved: dict[int, int] = field(default_factory=dict)
    placeholders: dict[int, int] = field(default_factory=dict)


def xlsx_markup(archive: zipfile.ZipFile, source: str) -> dict[str, Markup]:
    """By the sheets' names, and so none for XLSB. Every member is read, so that its checksum is tested."""
    members = {name: read_member(archive, name) for name in archive.namelist()}
    _check_shared_texts(members, source, sum(member.compress_size for member in archive.infolist()))
    formats, book = _number_formats(members.get("xl/styles.xml")), members.get("xl/workbook.xml")
    stale = any(one.get("fullCalcOnLoad") in ("1", "true") for one in _elements(book, "calcPr"))
    links = _elements(members.get("xl/_rels/workbook.xml.rels"), "Relationship")
    paths = {link["Id"]: "xl/" + link["Target"].removeprefix("/").removeprefix("xl/") for link in links}
    folded = {name.lower().replace("\\", "/"): xml for name, xml in members.items()}  # as calamine finds them
    sheets = {
        sheet["name"]: folded.get(paths.get(sheet.get("id", ""), "").lower()) for sheet in _elements(book, "sheet")
    }
    return {name: _xlsx_sheet(xml, formats, stale, source) for name, xml in sheets.items() if xml}


def _check_shared_texts(members: dict[str, bytes], source: str, packed: int) -> None:
    """A text is saved once, and calamine copies it for each cell."""
    shared = b"".join(xml for name, xml in members.items() if "sharedstrings" in name.lower())
    lengths = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:])))
    uses = Counter(use for xml in members.values() for use in re.findall(rb' t="s"[^>]*>\s*<[\w:]+>(\d{1,9})', xml))
    limits.check_unpacked(source, packed, sum(lengths.get(int(use), 0) * count for use, count in uses.items()))


def _elements(xml: bytes | None, *path: str) -> list[dict[str, str]]:
    """Their attributes, whatever the namespaces."""
    found = ElementTree.fromstring(xml or b"<none/>").iterfind(".//{*}" + "/{*}".join(path))
    return [{name.rpartition("}")[2]: value for name, value in element.items()} for element in found]


def _number_formats(styles: bytes | None) -> dict[str, str]:
    """By the number of the style. None of the built-in ones pads a number."""
    codes = {one["numFmtId"]: one["formatCode"] for one in _elements(styles, "numFmts", "numFmt")}
    by_style = [codes.get(one.get("numFmtId", ""), "") for one in _elements(styles, "cellXfs", "xf")]
    return {str(number): code for number, code in enumerate(by_style) if _shows_more(code)}


def _shows_more(code: str) -> bool:
    """Whether a number format may show more than the number, apart from its colour, spacing and marks."""
    first = re.sub(r"\[(\$-|[A-Za-z])[^]]*\]|[_*\\] |[_*].", "", code.partition(";")[0]).strip()
    return not re.fullmatch(r"(?i)general|@|[#,]*0?(\.[0#]*)?(e\+0+)?", first)


def _xlsx_sheet(xml: bytes, formats: dict[str, str], stale: bool, source: str) -> Markup:
    """`stale` means that the workbook asks to be calculated when it is opened."""
    markup, row, height, width = Markup(), -1, 0, 0
    zeros, calculated = dict[int, int](), set[int]()
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column, space = int(element.get("r", row + 2)) - 1, -1, element.tag.removesuffix("row")
        is_hidden = element.get("hidden") in ("1", "true") or float(element.get("ht", _LOWEST)) < _LOWEST
        for cell in element:
            column = _column_number(name.rstrip(digits)) if (name := cell.get("r")) else column + 1
            if not len(cell):
                continue
            width = max(width, column + 1)
            height = max(height, int(name.lstrip(ascii_letters)) if name else row + 1)
            markup.hidden_rows |= is_hidden
            if code := formats.get(cell.get("s", "0")):
                markup.formats[row, column] = code
            if cell.get("t") == "e":
                markup.errors[column] = row
            elif cell.find(space + "f") is not None:
                result = cell.findtext(space + "v", "").strip()
                if not result and cell.get("t") != "inlineStr" and (stale or cell.get("t") != "str"):
                    markup.unsaved[column] = row
                elif stale and result == "0":
                    zeros.setdefault(column, row)
                else:
                    calculated.add(column)
        element.clear()
    limits.check_sheet(source, height, width)
    markup.placeholders = {column: row for column, row in zeros.items() if column not in calculated}
    return markup


@cache
def _column_number(letters: str) -> int:
    """From 0."""
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1])) - 1


def xls_markup(file: File) -> dict[str, Markup]:
    """xlrd allocates only the rows' filled parts, and holds each text once."""
    import xlrd

    try:
        book = xlrd.open_workbook(
            None,
            io.StringIO(),
            file_contents=file.read(),
            formatting_info=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        )
        codes = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
        formats = [code if _shows_more(code) else None for code in codes]
        return {sheet.name: _xls_sheet(sheet, formats, file) for sheet in book.sheets()}
    except InputError:
        raise
    except Exception as error:  # damage shows as any kind
        raise ValueError(error) from None


def _xls_sheet(sheet: Any, formats: list[str | None], file: File) -> Markup:
    markup, size, height, width = Markup(), 0, 0, 0
    for row in range(sheet.nrows):
        for column, value in enumerate(sheet.row_values(row)):
            if value != "":
                size, height, width = size + len(str(value)), row + 1, max(width, column + 1)
                if (shape := sheet.rowinfo_map.get(row)) and (shape.hidden or shape.height < 20 * _LOWEST):
                    markup.hidden_rows = True
                if sheet.cell_type(row, column) == _XLS_ERROR:
                    markup.errors[column] = row
                if code := formats[sheet.cell_xf_index(row, column)]:
                    markup.formats[row, column] = code
        limits.check_unpacked(file.name, file.size, size + _CELL_BYTES * height * width)
    return markup


def ods_markup(archive: zipfile.ZipFile, source: str) -> dict[str, Markup]:
    walk, parser = _OdsWalk(source), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler, parser.EndElementHandler = walk.start, walk.text, walk.end
    parser.Parse(content := read_member(archive, "content.xml"), True)
    limits.check_unpacked(source, len(content), walk.size + _CELL_BYTES * walk.span)
    return walk.sheets


class _OdsWalk:
    """A row or a cell of an ODS file may say that it is repeated any number of times."""

    def __init__(self, source: str) -> None:
        self.source, self.sheets, self.size, self.span = source, dict[str, Markup](), 0, 0
        self._sheet, self._rows, self._columns, self._width = Markup(), range(0), range(0), 0
        self._hidden, self._style, self._flat_styles = False, "", set[str]()
        self._within, self._cell_depth = list[str](), 0
        self._shown: str | None = None  # of a cell with a number

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        def count(name: str) -> int:
            return max(1, int(attributes.get(f"table:number-{name}", 1)))

        self._within.append(tag)
        if tag == "style:style":
            self._style = attributes.get("style:name", "")
        elif tag == "style:table-row-properties" and re.fullmatch(_FLAT, attributes.get("style:row-height", "")):
            self._flat_styles.add(self._style)
        elif tag == "table:table":
            self._sheet = self.sheets[attributes.get("table:name", "")] = Markup()
            self._rows, self._width = range(0), 0
        elif tag == "table:table-row":
            self._rows, self._columns = range(self._rows.stop, self._rows.stop + count("rows-repeated")), range(0)
            self._hidden = attributes.get("table:visibility", "visible") != "visible"
            self._hidden |= attributes.get("table:style-name") in self._flat_styles
        elif tag in _ODS_CELLS:
            self._columns = range(self._columns.stop, self._columns.stop + count("columns-repeated"))
            self._shown = "" if attributes.get("office:value-type") == "float" else None
            self._cell_depth = len(self._within)
            if any(name.startswith("office:") or name == "table:formula" for name in attributes):
                self._filled(attributes, count("rows-spanned"), count("columns-spanned"))
        elif tag == "text:s":
            self._grow(int(attributes.get("text:c", 1)))

    def _filled(self, attributes: dict[str, str], height: int, width: int) -> None:
        self._width = max(self._width, self._columns.stop)
        limits.check_sheet(self.source, self._rows.stop, self._width)
        self.span = max(self.span, self._rows.stop * self._width)
        self._grow(len(attributes.get("office:string-value", "") + attributes.get("table:formula", "")))
        self._sheet.hidden_rows |= self._hidden
        if attributes.get("calcext:value-type") == "error":
            self._sheet.errors[self._columns.start] = self._rows.start
        elif "table:formula" in attributes and not any(name.startswith("office:") for name in attributes):
            self._sheet.unsaved[self._columns.start] = self._rows.start
        if height * width > 1:
            top, left = self._rows.start, self._columns.start
            self._sheet.merged.append(((top, left), (top + height - 1, left + width - 1)))

    def text(self, shown: str) -> None:
        self._grow(len(shown.strip()))
        if self._shown is not None and self._within[self._cell_depth :][:1] == ["text:p"]:  # not a comment's
            self._shown += shown

    def end(self, tag: str) -> None:
        self._within.pop()
        if tag in _ODS_CELLS and self._shown and not _PLAIN_NUMBER.fullmatch(shown := self._shown.strip()):
            limits.check_unpacked(self.source, 0, 100 * len(self._rows) * len(self._columns))
            # Only a leading zero shows that the digits are padded, and to which width.
            code = re.sub("[0-9]", "0", shown) if re.match(r"\D*0", shown) else "?"
            self._sheet.formats |= {(row, column): code for row in self._rows for column in self._columns}

    def _grow(self, size: int) -> None:
        self.size += size * len(self._rows) * len(self._columns)
