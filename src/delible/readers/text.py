"""A text file's bytes as blocks of whole UTF-8 lines that end in LF, however it was packed and encoded."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from delible.errors import InputError
from delible.readers import limits

BLOCK_BYTES = 2**23
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# Windows-1252 leaves five bytes undefined; browsers read those as Latin-1.
_WINDOWS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


class Text(NamedTuple):
    """A stream's lines. `notes` gains what the user should know."""

    source: str
    stream: IO[bytes]
    encoding: str | None
    notes: set[str]
    length: int = sys.maxsize  # bytes to read

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        rest, first = b"", self.stream.tell() == 0
        for data in self._decoded(size or BLOCK_BYTES):
            data = rest + (data.removeprefix(codecs.BOM_UTF8) if first else data)
            # A final CR may be half of a CRLF.
            end, first = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1, False
            if end:
                yield self._clean(data[:end])
            if len(rest := data[end:]) > limits.LINE_BYTES:
                raise InputError(f"{self.source} has a line longer than the limit of {limits.LINE_BYTES:,} bytes.")
        if rest:
            yield self._clean(rest + b"\n")

    def _decoded(self, size: int) -> Iterator[bytes]:
        decoder, encoding = None, self.encoding
        try:
            for number, data in enumerate(self._unpacked(size)):
                if number == 0 and (encoding := encoding or wide_encoding(data)):
                    decoder = codecs.getincrementaldecoder(encoding)()
                yield decoder.decode(data).encode() if decoder else data
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError:
            raise InputError(f"{self.source} is not valid {encoding} text. Give its --encoding.") from None

    def _unpacked(self, size: int) -> Iterator[bytes]:
        if not is_gzip(self.stream):
            left = self.length
            while data := self.stream.read(min(size, left)):
                left -= len(data)
                yield data
            return
        try:
            with gzip.GzipFile(fileobj=self.stream) as unpacked:
                while data := unpacked.read(size):
                    limits.check_unpacked(self.source, self.stream.tell(), unpacked.tell())
                    yield data
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{self.source} is a damaged or incomplete gzip file. Copy it again.") from None

    def _clean(self, block: bytes) -> bytes:
        if b"\0" in block:
            raise InputError(f"{self.source} holds NUL bytes, so it is damaged or is not CSV, Parquet, XLSX or .npy.")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if block.isascii() or _is_utf8(block):
            return block
        self.notes.add(f"{self.source}: lines that are not UTF-8 were read as Windows-1252. If wrong, give --encoding.")
        return b"".join(line if _is_utf8(line) else _from_windows(line) for line in io.BytesIO(block))


def is_gzip(stream: IO[bytes]) -> bool:
    place = stream.tell()
    stream.seek(0)
    magic = stream.read(2)
    stream.seek(place)
    return magic == b"\x1f\x8b"


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by its mark or by the zero bytes of Latin letters."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:200:2], head[1:200:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if 2 * zeros.count(0) > len(zeros) and 0 not in others:
            return encoding
    return None


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _from_windows(line: bytes) -> bytes:
    return line.decode("latin-1").translate(_WINDOWS).encode()
