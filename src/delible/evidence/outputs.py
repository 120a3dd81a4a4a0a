"""Where a command may write: nowhere that would destroy evidence, or that no erasure would reach."""

import os
from collections.abc import Iterable
from pathlib import Path

from delible.disk import is_standard
from delible.errors import InputError
from delible.evidence.entries import entry_path
from delible.evidence.key import VARIABLE, is_key_file
from delible.evidence.log import HEAD
from delible.evidence.receipts import Receipt, looks_like_receipt, read_receipt


def has_log(folder: Path) -> bool:
    return os.path.isfile(entry_path(folder / "log", 1)) or os.path.isfile(folder / "log" / HEAD)


def refuse_within_store(path: Path, advice: str) -> None:
    if store := next(filter(has_log, path.resolve().parents), None):
        raise InputError(f"{path} is in the store {store}, where no erasure would reach it. {advice}")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], receipt: Path | None = None) -> None:
    """`receipt` is one more output, which may be an existing receipt: see `existing_receipt`."""
    taken = {path.resolve() for path in inputs if not is_standard(path)}
    for path in [*outputs, *([receipt] if receipt else [])]:
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or an output of this command. Choose another name.")
        taken.add(path.resolve())
        if is_standard(path):
            continue
        refuse_within_store(path, "Write it elsewhere.")
        if (key := os.environ.get(VARIABLE)) and path.resolve() == Path(key).resolve():
            raise InputError(f"{path} is the log's key. Choose another name.")
        if path.is_file() and (is_key_file(path) or (path is not receipt and looks_like_receipt(path))):
            raise InputError(f"{path} holds a key or a receipt, and delible overwrites neither. Choose another name.")


def existing_receipt(path: Path) -> Receipt | None:
    """A receipt replaces no file but an empty one. If this returns one, keep it or raise `occupied`."""
    if is_standard(path) or not path.is_file() or not path.stat().st_size:
        return None
    try:
        return read_receipt(path)
    except InputError:
        raise occupied(path) from None


def occupied(path: Path) -> InputError:
    return InputError(f"{path} already exists, and is not this request's receipt. Choose another name.")
