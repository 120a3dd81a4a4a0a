"""What a workbook says that calamine does not tell, or tells only after it has allocated the sheet."""

import io
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from delible.errors import InputError
from delible.readers import limits
from delible.readers.files import File, read_member

Place = tuple[int, int]  # row and column, from 0

_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,9})"([^>/]*)>')
_CELL_BYTES = 32  # what calamine takes for each cell that a sheet spans
_XLS_ERROR = 5
_PADDING = re.compile(r"[A-Za-z]*-?0[0 -]+0")  # such as 00000, 000-00-0000 or C0000


@dataclass
class Markup:
    """Of one sheet."""

    padded: dict[Place, str] = field(default_factory=dict)  # the number formats that add leading zeros
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    hidden_rows: bool = False
    errors: bool = False
    unsaved_formulas: bool = False


def xlsx_markup(archive: zipfile.ZipFile, source: str) -> dict[str, Markup]:
    """By the sheets' names. Every member is read, so that its checksum is tested."""
    members = {name: read_member(archive, name) for name in archive.namelist()}
    _check_shared_texts(members, source, sum(member.compress_size for member in archive.infolist()))
    formats = _padding_formats(members.get("xl/styles.xml"))
    sheets = {name: _xlsx_sheet(xml, formats, source) for name, xml in members.items() if "worksheets/" in name}
    links = _elements(members.get("xl/_rels/workbook.xml.rels"), "Relationship")
    paths = {link["Id"]: "xl/" + link["Target"].removeprefix("/xl/") for link in links}
    return {
        sheet["name"]: sheets.get(paths.get(sheet.get("id", ""), ""), Markup())
        for sheet in _elements(members.get("xl/workbook.xml"), "sheet")
    }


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


def _padding_formats(styles: bytes | None) -> dict[bytes, str]:
    """By the number of the style."""
    codes = {one["numFmtId"]: one["formatCode"] for one in _elements(styles, "numFmts", "numFmt")}
    by_style = [codes.get(one.get("numFmtId", ""), "") for one in _elements(styles, "cellXfs", "xf")]
    return {b"%d" % number: padding for number, code in enumerate(by_style) if (padding := _padding(code))}


def _padding(code: str) -> str | None:
    """A number format without its quotes and escapes, if it adds leading zeros."""
    return bare if _PADDING.fullmatch(bare := re.sub(r'["\\]', "", code)) else None


def _xlsx_sheet(xml: bytes, formats: dict[bytes, str], source: str) -> Markup:
    last = {match[1]: match[2] for match in _CELL.finditer(xml)}
    limits.check_sheet(source, max(map(int, last.values()), default=0), max(map(_column_number, last), default=0))
    markup = Markup(
        hidden_rows=bool(re.search(rb'<(\w+:)?row [^>]*hidden="(1|true)"[^>]*(?<!/)><(?!/)', xml)),
        errors=b' t="e"' in xml,
        unsaved_formulas=bool(re.search(rb"</f>(<v ?/>|<v></v>)?</c>", xml)),
    )
    for match in _CELL.finditer(xml) if formats else ():
        if (style := re.search(rb' s="(\d+)"', match[3])) and style[1] in formats:
            markup.padded[int(match[2]) - 1, _column_number(match[1]) - 1] = formats[style[1]]
    return markup


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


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
        formats = [_padding(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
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
                markup.hidden_rows |= row in sheet.rowinfo_map and bool(sheet.rowinfo_map[row].hidden)
                markup.errors |= sheet.cell_type(row, column) == _XLS_ERROR
                if padding := formats[sheet.cell_xf_index(row, column)]:
                    markup.padded[row, column] = padding
        limits.check_unpacked(file.name, file.size, size + _CELL_BYTES * height * width)
    return markup


def ods_markup(archive: zipfile.ZipFile, source: str) -> dict[str, Markup]:
    walk, parser = _OdsWalk(source), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = walk.start, walk.text
    parser.Parse(content := read_member(archive, "content.xml"), True)
    limits.check_unpacked(source, len(content), walk.size + _CELL_BYTES * walk.span)
    return walk.sheets


class _OdsWalk:
    """A row or a cell of an ODS file may say that it is repeated any number of times."""

    def __init__(self, source: str) -> None:
        self.source, self.sheets, self.size, self.span = source, dict[str, Markup](), 0, 0
        self._sheet, self._rows, self._columns, self._width = Markup(), range(0), range(0), 0
        self._hidden = self._is_number = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        def count(name: str) -> int:
            return max(1, int(attributes.get(f"table:number-{name}", 1)))

        if tag == "table:table":
            self._sheet = self.sheets[attributes.get("table:name", "")] = Markup()
            self._rows, self._width = range(0), 0
        elif tag == "table:table-row":
            self._rows, self._columns = range(self._rows.stop, self._rows.stop + count("rows-repeated")), range(0)
            self._hidden = attributes.get("table:visibility", "visible") != "visible"
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._columns = range(self._columns.stop, self._columns.stop + count("columns-repeated"))
            self._is_number = attributes.get("office:value-type") == "float"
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
        self._sheet.errors |= attributes.get("calcext:value-type") == "error"
        if height * width > 1:
            top, left = self._rows.start, self._columns.start
            self._sheet.merged.append(((top, left), (top + height - 1, left + width - 1)))

    def text(self, shown: str) -> None:
        self._grow(len(shown.strip()))
        if self._is_number and re.fullmatch(r"[A-Za-z]*-?0[0-9 -]+[0-9]", shown):
            limits.check_unpacked(self.source, 0, 100 * len(self._rows) * len(self._columns))
            code = re.sub("[0-9]", "0", shown)
            self._sheet.padded |= {(row, column): code for row in self._rows for column in self._columns}

    def _grow(self, size: int) -> None:
        self.size += size * len(self._rows) * len(self._columns)
