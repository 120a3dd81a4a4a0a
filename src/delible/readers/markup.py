"""What a workbook's XML says that calamine does not tell, or tells only after it has allocated the sheet."""

import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.parsers import expat

from delible.readers import limits
from delible.readers.files import read_member

Place = tuple[int, int]  # row and column, from 0

_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,9})"([^>/]*)>')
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
    formats = _padding_formats(members.get("xl/styles.xml"))
    sheets = {name: _xlsx_sheet(xml, formats, source) for name, xml in members.items() if "worksheets/" in name}
    links = _elements(members.get("xl/_rels/workbook.xml.rels"), "Relationship")
    paths = {link["Id"]: "xl/" + link["Target"].removeprefix("/xl/") for link in links}
    return {
        sheet["name"]: sheets.get(paths.get(sheet.get("id", ""), ""), Markup())
        for sheet in _elements(members.get("xl/workbook.xml"), "sheet")
    }


def _elements(xml: bytes | None, *path: str) -> list[dict[str, str]]:
    """Their attributes, whatever the namespaces."""
    found = ElementTree.fromstring(xml or b"<none/>").iterfind(".//{*}" + "/{*}".join(path))
    return [{name.rpartition("}")[2]: value for name, value in element.items()} for element in found]


def _padding_formats(styles: bytes | None) -> dict[bytes, str]:
    """By the number of the style."""
    codes = {one["numFmtId"]: re.sub(r'["\\]', "", one["formatCode"]) for one in _elements(styles, "numFmts", "numFmt")}
    by_style = [codes.get(one.get("numFmtId", ""), "") for one in _elements(styles, "cellXfs", "xf")]
    return {b"%d" % number: code for number, code in enumerate(by_style) if _PADDING.fullmatch(code)}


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


def ods_markup(archive: zipfile.ZipFile, source: str) -> dict[str, Markup]:
    walk, parser = _OdsWalk(source), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = walk.start, walk.text
    parser.Parse(content := read_member(archive, "content.xml"), True)
    limits.check_unpacked(source, len(content), walk.size)
    return walk.sheets


class _OdsWalk:
    """A row or a cell of an ODS file may say that it is repeated any number of times."""

    def __init__(self, source: str) -> None:
        self.source, self.sheets, self.size = source, dict[str, Markup](), 0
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
        self._grow(32 + len(attributes.get("office:string-value", "") + attributes.get("table:formula", "")))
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
