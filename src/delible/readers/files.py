"""A file's bytes: on disk or held in memory, and perhaps compressed."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from delible.errors import InputError
from delible.readers import limits

#: Arrow's name for each compression that it has, by suffix.
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".br": "brotli"}
_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
}
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_STEP = 2**23


@dataclass(frozen=True)
class File:
    name: str  # for messages only; it is never stored
    path: Path
    data: bytes | None = None  # of one that cannot be opened again by its path
    partitions: str = ""  # the folders above it that are named like region=north

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.data is None else len(self.data)

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self.data is None else io.BytesIO(self.data)

    def for_arrow(self) -> pa.NativeFile:
        return pa.OSFile(str(self.path)) if self.data is None else pa.BufferReader(self.data)

    @cached_property
    def codec(self) -> str | None:
        """By content, but for Brotli, which has no mark."""
        with self.open() as stream:
            start = stream.read(10)
        marked = (codec for codec, magic in _MAGIC.items() if re.match(magic, start))
        return next(marked, "brotli" if self.path.suffix.lower() == ".br" else None)

    def blocks(self, stream: IO[bytes], size: int, length: int = sys.maxsize) -> Iterator[bytes]:
        """Unpacked, from the file's open stream. Only of a plain file can a `length` be taken."""
        if self.codec is None:
            while data := stream.read(min(size, length)):
                length -= len(data)
                yield data
            return
        unpack, done = _UNPACKERS.get(self.codec, partial(pa.CompressedInputStream, compression=self.codec)), 0
        try:
            unpacked = unpack(Borrowed(stream))
            while data := unpacked.read(size):
                limits.check_unpacked(self.name, stream.tell(), done := done + len(data))
                yield data
        except (EOFError, OSError, zlib.error, lzma.LZMAError):
            raise InputError(f"{self.name} is a damaged or incomplete {self.codec} file. Copy it again.") from None

    def head(self) -> bytes:
        with self.open() as stream:
            return next(self.blocks(stream, 4096), b"")

    def read(self) -> bytes:
        with self.open() as stream:
            if self.codec:
                return _joined(self.name, self.blocks(stream, _STEP))
            limits.check_held(self.name, self.size)
            return stream.read()

    def unpacked(self) -> "File":
        """For the formats that are not read from start to end."""
        return self if self.codec is None else replace(self, path=self.path.with_suffix(""), data=self.read())


class Borrowed:
    """A stream that stays open. Arrow closes those that it wraps."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def close(self) -> None:
        pass


def parquet() -> Any:
    """`pyarrow.parquet`. It loads the clients for S3 and other clouds, so commands that can do without it never ask."""
    return import_module("pyarrow.parquet")


def named_file(path: Path) -> File:
    """The path "-" is standard input. That, like any pipe, is held in memory, since data is read more than once."""
    if str(path) == "-":
        return _piped("standard input", sys.stdin.buffer)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        return File(str(path), path.absolute())
    with path.open("rb") as stream:
        return _piped(str(path), stream)


def _piped(name: str, stream: IO[bytes]) -> File:
    return File(name, Path(name), _joined(name, iter(partial(stream.read, _STEP), b"")))


def _joined(name: str, blocks: Iterable[bytes]) -> bytes:
    whole = io.BytesIO()
    for block in blocks:
        whole.write(block)
        limits.check_held(name, whole.tell())
    return whole.getvalue()


@contextmanager
def open_zip(file: File, what: str) -> Iterator[zipfile.ZipFile]:
    """Held to the limits. `what` it is meant to be is for messages."""
    try:
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
            limits.check_unpacked(file.name, file.size, unpacked := sum(member.file_size for member in members))
            limits.check_held(file.name, unpacked)
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{file.name} is password-protected. Unpack it first.")
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise InputError(f"{file.name} is packed by a method other than Deflate. Unpack it first.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, UnicodeError) as error:
        raise InputError(f"{file.name} is not a readable {what} ({error}). Copy or save it again.") from None


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the member says that it holds, and its checksum is tested."""
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size + 1)
