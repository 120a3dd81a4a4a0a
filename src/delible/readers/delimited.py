"""CSV, TSV and their relatives. Arrow parses regular blocks; the `csv` module takes those that it cannot."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.csv

from delible.errors import InputError
from delible.messages import setting
from delible.readers import limits, text
from delible.readers.arrays import whole_columns
from delible.readers.chunk import Chunk, Header, new_chunk
from delible.readers.files import File
from delible.readers.grid import Numbered, find_layout, without_empty_rows
from delible.readers.reading import WHITESPACE, Reading
from delible.readers.text import Text, wide_encoding

PIECE_BYTES = 2**25
_HEAD_BYTES, _HEAD_ROWS = 2**18, 200
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}  # in the order that settles ties
_ESCAPE_ADVICE = (
    f"If a backslash escapes its quotes, as in Spark's files, give {setting('Reading.escape', 'backslash')}."
)


@dataclass(frozen=True)
class Delimited:
    """A `Piece`: a file, or a range of its bytes."""

    header: Header
    file: File
    reading: Reading
    separator: str
    skip: int  # lines before the data
    cells: int
    start: int = 0
    stop: int | None = None
    line: int = 1  # the one at `start`

    def chunks(self) -> Iterator[Chunk]:
        notes: set[str] = set()
        with self.file.open() as stream:
            stream.seek(self.start)
            lines = Text(self.file, stream, self.reading.encoding, notes)
            for line, block in self._records(
                lines if self.stop is None else lines._replace(length=self.stop - self.start)
            ):
                if (
                    not self.reading.escape
                    and b"\\" in block
                    and re.search(rb'\\"[^"%s]' % _ends(self.separator), block)
                ):
                    notes.add(f"{self.header.source} has a backslash before a quote, which is kept. {_ESCAPE_ADVICE}")
                arrays, numbers = self._parse_regular(block, line) or self._parse_irregular(block, line)
                chunk = without_empty_rows(new_chunk(self.header, arrays, numbers, "line", self.reading))
                if len(chunk):
                    yield replace(chunk, notes=notes, freehand=True)

    def _records(self, lines: Text) -> Iterator[tuple[int, bytes]]:
        """Blocks that end outside quotes, each after the number of its first line."""
        line, block, closed = self.line, b"", 0
        for more in _with_last_two_joined(lines.blocks()):
            block += _unescaped(more, self.reading)
            while line <= self.skip and block:
                line, block = line + 1, block.partition(b"\n")[2]
            closed = _closed_until(block, self.separator)
            if block and closed == len(block):
                yield line, block
                line, block = line + _count_lines(block), b""
            elif len(block) - closed > limits.CELL_BYTES:
                break
        if block:
            line += block.count(b"\n", 0, closed)
            raise InputError(
                f"{self.header.source}, line {line}: a quote opens and is not closed within the limit of "
                f"{limits.CELL_BYTES:,} bytes for a cell. Close it, or double it if it is part of the text."
                + self._on_escapes(block)
            )

    def _on_escapes(self, block: bytes) -> str:
        return f" It has a backslash before a quote. {_ESCAPE_ADVICE}" * (b'\\"' in block and not self.reading.escape)

    def _parse_regular(self, block: bytes, line: int) -> tuple[list[pa.Array], np.ndarray] | None:
        """Only if each line is one row of the right width."""
        if self.separator == WHITESPACE or (b' "' in block and re.search(_after(self.separator) + b' +"', block)):
            return None
        names = list(self.header.names)
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if b'"' in block and len(table) != _count_lines(block):
            return None
        return whole_columns(table), np.arange(line, line + len(table))

    def _parse_irregular(self, block: bytes, line: int) -> tuple[list[pa.Array], np.ndarray]:
        names, numbers, rows = self.header.names, [], []
        least = max((place for place, name in enumerate(names, 1) if name not in self.header.unnamed), default=0)
        for number, row in _rows(self.header.source, block, self.separator, line):
            if len(row) != len(names):
                is_note = self.reading.stray_rows == "skip" and len(row) == 1 and " " in row[0].strip()
                if (len(row) < least and not is_note) or "".join(row[len(names) :]).strip():
                    raise InputError(
                        f"{self.header.source}, line {number}: expected {len(names)} cells and found {len(row)}. "
                        f"Mend that line, or give {setting('Reading.separator')} or {setting('Reading.skip_rows')}. "
                        f"For a footer, give {setting('Reading.stray_rows', 'skip')}.{self._on_escapes(block)}"
                    )
                row = (row + [""] * len(names))[: len(names)]
            numbers.append(number)
            rows.append(row)
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return [pa.array(column, pa.string()) for column in columns], np.array(numbers, np.int64)


def _unescaped(lines: bytes, reading: Reading) -> bytes:
    """With quotes doubled instead. The parsers' own escapes would also take the backslash from \\N or DOMAIN\\ann."""
    if not reading.escape:
        return lines
    return b"\\".join(part.replace(b'\\"', b'""') for part in lines.split(b"\\\\"))


def _with_last_two_joined(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """If the last is short. A footer is told from a record by the rows above it."""
    earlier = last = b""
    for block in blocks:
        if earlier:
            yield earlier
        earlier, last = last, block
    yield from [earlier + last] if _count_lines(last) < _HEAD_ROWS else filter(None, [earlier, last])


def _count_lines(block: bytes) -> int:
    """Several times faster than `bytes.count`."""
    text = np.frombuffer(block, np.uint8)
    return sum(int(np.count_nonzero(text[at : at + 2**16] == ord("\n"))) for at in range(0, len(text), 2**16))


def _ends(separator: str) -> bytes:
    return (r" \t" if separator == WHITESPACE else re.escape(separator)).encode() + rb"\n"


def _after(separator: str) -> bytes:
    """A pattern for the start of a cell."""
    return rb"(?<![^%s])" % _ends(separator)


def _closed_until(block: bytes, separator: str) -> int:
    """The place of the first opening quote that is not properly closed, or the block's length."""
    if b'"' not in block or _has_only_whole_cells_quoted(block, separator):
        return len(block)
    ends = _ends(separator)
    opening = _after(separator) + rb' *+"'
    # Only a well-formed cell may span lines, or two stray quotes would swallow the rows between them.
    quoted = rb'(?:[^"\n]++|"")*+"|(?:[^"]++|"")*+"(?= *[%s])' % ends
    cell = rb"(?:%s(?:%s)|(?!%s))[^%s]*+[%s]" % (opening, quoted, opening, ends, ends)
    # Lines without quotes are passed at once. Trying that at every cell would be quadratic in the columns.
    match = re.match(rb'(?:(?<![^\n])[^"]*\n|%s)*+' % cell, block)
    assert match
    return match.end()


def _has_only_whole_cells_quoted(block: bytes, separator: str) -> bool:
    """The usual case, which is far quicker to see than by the pattern."""
    text = np.frombuffer(b"\n" + block + b"\0", np.uint8)
    quotes, ends = np.flatnonzero(text == ord('"')), list(f"\n{separator}".encode())
    if separator == WHITESPACE or len(quotes) % 2 or not block.endswith(b"\n"):
        return False
    return bool(np.isin(text[quotes[::2] - 1], ends).all() and np.isin(text[quotes[1::2] + 1], ends).all())


def _rows(source: str, block: bytes, separator: str, line: int) -> Iterator[Numbered]:
    """The rows that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))
    lines: Iterator[str] = io.StringIO(block.decode(), newline="\n")
    if separator == WHITESPACE:
        lines, separator = (one.replace("\t", " ").strip() for one in lines), " "
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), line
    try:
        for row in reader:
            if "".join(row).strip():
                yield number, row
            number = line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{source}, line {number}: {error}.") from None


def _guess_separator(source: str, head: bytes) -> str:
    """The one that gives the most rows of one width."""

    def score(separator: str) -> tuple[int, bool]:
        rows = [row for _, row in islice(_rows(source, head, separator, 1), _HEAD_ROWS)]
        cells = [cell for row in rows for cell in row]
        if not rows or (separator == WHITESPACE and 2 * sum(cell[-1:].isdigit() for cell in cells) <= len(cells)):
            return 0, False  # spaces between words separate nothing
        count, width = max((count, width) for width, count in Counter(map(len, rows)).items())
        return (count, len(rows[0]) == width) if width > 1 else (0, False)

    best = max(_SEPARATORS, key=score)
    if (best == "\t" or not score(best)[0]) and score(WHITESPACE)[0] > score(best)[0]:
        return WHITESPACE
    return best if score(best)[0] else ","


def open_delimited(file: File, reading: Reading, wanted: Sequence[str]) -> tuple[list[Delimited], list[str]]:
    """A file's pieces, and notices about how it is read."""
    head, skipped, unpacked = _head(file, reading)
    source, separator = file.name, reading.separator
    if hint := re.match(rb'"?sep=([!#-~\t])"?[,;\t]*\n', head, re.IGNORECASE):  # for Excel
        separator, head, skipped = separator or hint[1].decode(), head[hint.end() :], skipped + 1
    separator = separator or _guess_separator(source, head)
    numbered = list(islice(_rows(source, head, separator, skipped + 1), _HEAD_ROWS))
    layout = find_layout(source, numbered, reading, wanted, "line")
    number, row = numbered[max(0, layout.start - 1)]
    skip = number + "".join(row).count("\n") if layout.start else number - 1
    cells = unpacked * len(layout.header.names) * _count_lines(head) // len(head)
    return _split(Delimited(layout.header, file, reading, separator, skip, cells)), layout.notes


def describe_separator(separator: str) -> str:
    return _SEPARATORS.get(separator, separator)


def _head(file: File, reading: Reading) -> tuple[bytes, int, int]:
    """The first lines that are not skipped, how many were, and about how many bytes the whole text has."""
    head, skipped, seen = b"", 0, 0
    with file.open() as stream:
        for block in Text(file, stream, reading.encoding, set()).blocks(_HEAD_BYTES):
            seen += len(block)
            lines = block.split(b"\n", (reading.skip_rows or 0) - skipped)
            head, skipped = head + lines[-1], skipped + len(lines) - 1
            if len(head) >= _HEAD_BYTES // 2 and head.count(b"\n") > 1:
                break
        unpacked = seen * file.size // max(1, stream.tell())
    limits.check_unpacked(file.name, file.size, unpacked)
    return _unescaped(head, reading), skipped, unpacked


def _split(whole: Delimited) -> list[Delimited]:
    """Ranges that can be read side by side. A packed file, or one with quotes, can only be read from its start."""
    size, cuts, place, line = whole.file.size, [(0, 1)], 0, 1
    if (
        size <= PIECE_BYTES
        or whole.file.data
        or whole.file.codec
        or whole.reading.encoding
        or wide_encoding(whole.file)
    ):
        return [whole]
    with whole.file.open() as stream:
        while block := stream.read(text.BLOCK_BYTES) + stream.readline(limits.LINE_BYTES):
            body = block.split(b"\n", whole.skip)[-1] if place == 0 else block
            bare_cr = b"\r" in block and block.count(b"\r") != block.count(b"\r\n")
            place, line = place + len(block), line + _count_lines(block)
            if b'"' in body or bare_cr or (place < size and not block.endswith(b"\n")):
                return [whole]
            if place - cuts[-1][0] >= PIECE_BYTES and size - place > PIECE_BYTES // 4:
                cuts.append((place, line))
    return [
        replace(whole, start=start, stop=stop if stop < size else None, line=line, cells=whole.cells // len(cuts))
        for (start, line), (stop, _) in pairwise([*cuts, (size, 0)])
    ]
