"""Writing files so that they are private, durable, and whole or absent."""

import errno
import json
import os
import secrets
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from delible.errors import InputError

PathLike = str | os.PathLike[str]
_DESCRIPTORS = "/proc/self/fd"


def make_private_folder(path: Path) -> None:
    path.mkdir(0o700, exist_ok=True)


def open_private(path: Path) -> IO[bytes]:
    """A new file that only its owner can read."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the drive free to reorder writes, which the steps of a commit rely on it not to."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # some file systems lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(path: Path) -> None:
    """Make the folder's new and removed names survive a power cut, where the system can."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _sync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path, beside: Path | None = None, durable: bool = True) -> Iterator[IO[bytes]]:
    """A stream that becomes `path` only if the block succeeds. Until then it is a file in the folder `beside`."""
    draft = (beside or path.parent) / f".{secrets.token_hex(8)}.draft"
    try:
        with open_private(draft) as stream:
            yield stream
            stream.flush()
            if durable:
                _sync(stream.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def output(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream that reaches the user's path, or standard output for "-", only if the block succeeds.

    A fault in the path shows before the block starts.
    """
    target = Path(path)
    if target.is_dir() and not is_standard(path):
        raise InputError(f"{target} is a folder. Give a file's name.")
    if is_standard(path) or (target.exists() and not target.is_file()):  # such as a pipe
        with tempfile.TemporaryFile() as stream:
            yield stream
            _pour(stream, path)
        return
    if not os.access(target.resolve().parent, os.W_OK) or not target.resolve().parent.is_dir():
        raise InputError(f"Cannot write {target}: its folder does not exist or is read-only.")
    with _drafting(target.resolve()) as stream:
        yield stream


def is_standard(path: object) -> bool:
    return str(path) == "-"


def _pour(stream: IO[bytes], path: PathLike) -> None:
    stream.seek(0)
    with suppress(BrokenPipeError), nullcontext(sys.stdout.buffer) if is_standard(path) else open(path, "wb") as sink:
        shutil.copyfileobj(stream, sink)
        sink.flush()


@contextmanager
def _drafting(target: Path) -> Iterator[IO[bytes]]:
    """Outputs hold ids, and no erasure would reach a draft that a kill left behind.

    So the draft has no name where the system allows that. Elsewhere it is in plain sight, and the next run removes it.
    """
    draft = target.with_name(f"{target.name[:50]}.{zlib.crc32(os.fsencode(target.name)):08x}.draft")
    draft.unlink(missing_ok=True)
    nameless = _open_nameless(target.parent)
    try:
        with nameless or open_private(draft) as stream:
            yield stream
            stream.flush()
            _sync(stream.fileno())
            if nameless:  # a link cannot replace a file, so that takes a name for an instant
                link = draft if target.exists() else target
                # Given a folder's descriptor, which an absolute path ignores, Python follows the source's link.
                os.link(f"{_DESCRIPTORS}/{stream.fileno()}", link, src_dir_fd=stream.fileno())
        if draft.exists():
            os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> IO[bytes] | None:
    with suppress(AttributeError, OSError):
        if os.path.isdir(_DESCRIPTORS):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600), "wb")
    return None


def timestamp(seconds: float | None = None) -> str:
    """Now, or that long after the start of 1970."""
    return (datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)).strftime(
        "%Y-%m-%dT%H:%M:%SZ"
    )


def json_bytes(value: Any, sort_keys: bool = False) -> bytes:
    """Strict JSON, for people to read."""
    return json.dumps(value, indent=1, sort_keys=sort_keys, allow_nan=False).encode() + b"\n"


def read_json(path: Path, what: str, version: int, after: bytes | None = None) -> dict[str, Any]:
    """A file that the user names, which says that it is a `what` in a format up to `version`.

    If the file holds the mark `after`, the JSON is what follows that.
    """
    try:
        content = path.read_bytes()
        saved = json.loads(content.rpartition(after)[2] if after else content, object_pairs_hook=distinct_keys)
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict) or saved.get("delible") != what or type(saved.get("format")) is not int:
        raise InputError(f"{path} is not a delible {what}.")
    if saved["format"] > version:
        raise InputError(
            f"{path} is in format {saved['format']}, from a newer delible. Upgrade delible to read it.", "newer_format"
        )
    return saved


def distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a key given twice, a person would read one value and a signature would cover the other."""
    if len(named := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return named
