"""Writing files so that they are private, durable, and whole or absent."""

import errno
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from delible.errors import InputError


def make_private_folder(path: Path) -> None:
    path.mkdir(0o700, exist_ok=True)


def open_private(path: Path) -> IO[bytes]:
    """A new file that only its owner can read."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def sync_folder(path: Path) -> None:
    """Make the folder's new and removed names survive a power cut, where the system can."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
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
                os.fsync(stream.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def output(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """`replacing`, for a path that the user gave. A fault in the path shows before the block starts."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give a file's name.")
    if target.exists() and not target.is_file():  # such as /dev/stdout
        with target.open("wb") as stream:
            yield stream
        return
    if not os.access(target.resolve().parent, os.W_OK) or not target.resolve().parent.is_dir():
        raise InputError(f"Cannot write {target}: its folder does not exist or is read-only.")
    with replacing(target.resolve()) as stream:
        yield stream


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def json_bytes(value: Any, sort_keys: bool = False) -> bytes:
    """Strict JSON, for people to read."""
    return json.dumps(value, indent=1, sort_keys=sort_keys, allow_nan=False).encode() + b"\n"


def read_json(path: Path, what: str, version: int) -> dict[str, Any]:
    """A file that the user names, which says that it is a `what` in a format up to `version`."""
    try:
        saved = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        saved = None
    if not isinstance(saved, dict) or saved.get("delible") != what or type(saved.get("format")) is not int:
        raise InputError(f"{path} is not a delible {what}.")
    if saved["format"] > version:
        raise InputError(f"{path} is in format {saved['format']}, from a newer delible. Upgrade delible to read it.")
    return saved
