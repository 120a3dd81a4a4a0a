"""A text file's bytes as blocks of whole UTF-8 lines that end in LF."""

import codecs
import io
import json
import sys
from collections.abc import Iterator
from typing import IO, NamedTuple

from delible.errors import InputError
from delible.messages import setting
from delible.readers import limits
from delible.readers.files import File

BLOCK_BYTES = 2**23
# Windows-1252 leaves five bytes undefined; browsers read those as Latin-1.
_WINDOWS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


class Text(NamedTuple):
    """The lines of a file's open stream. `notes` gains what the user should know."""

    file: File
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
                raise InputError(f"{self.file.name} has a line longer than the limit of {limits.LINE_BYTES:,} bytes.")
        if rest:
            yield self._clean(rest + b"\n")

    def _decoded(self, size: int) -> Iterator[bytes]:
        blocks, encoding = self.file.blocks(self.stream, size, self.length), self.encoding or wide_encoding(self.file)
        try:
            yield from map(str.encode, codecs.iterdecode(blocks, encoding)) if encoding else blocks
        except UnicodeError:
            raise InputError(
                f"{self.file.name} is not valid {encoding} text. Name its encoding with {setting('Reading.encoding')}."
            ) from None

    def _clean(self, block: bytes) -> bytes:
        if b"\0" in block:
            raise InputError(f"{self.file.name} holds NUL bytes, so it is damaged or in a format that is not read.")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (utf8 := _as_utf8(block)) is not block:
            self.notes.add(
                f"{self.file.name}: lines that are not UTF-8 were read as Windows-1252. If wrong, give "
                f"{setting('Reading.encoding')}."
            )
        return utf8


def wide_encoding(file: File) -> str | None:
    """UTF-16 or UTF-32, by its mark or by the zero bytes of its first letter."""
    return None if (encoding := json.detect_encoding(file.head())).startswith("utf-8") else encoding


def _as_utf8(block: bytes) -> bytes:
    """The only fallback, which is not to grow: any other encoding is named by the user."""
    try:
        block.isascii() or block.decode()
        return block
    except UnicodeDecodeError:
        lines = io.BytesIO(block).readlines()
        return (
            b"".join(map(_as_utf8, lines)) if len(lines) > 1 else block.decode("latin-1").translate(_WINDOWS).encode()
        )
