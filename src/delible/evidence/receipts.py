"""Receipts. One is signed twice: with the log's key, which ties it to an entry, and with Ed25519, for outsiders.

The receipt for a folder holds one such *part* for each store. In format 3 the register signs the whole. In format 2,
which has no register, every part names all the stores and the one request. Either way, none can be dropped or swapped.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from delible.disk import read_json
from delible.errors import InputError
from delible.evidence.entries import Entry
from delible.evidence.history import History
from delible.evidence.key import Key
from delible.exact.fingerprint import canonical_json

FORMAT = 3  # only a register's receipts need it
Receipt = dict[str, Any]
UNSIGNED = "its signature is wrong: it was altered, or is another store's"

_COUNTS = ("erased", "rows_removed", "already_erased", "missing", "rows", "subjects")
_FROM_ENTRY = ("request", "time", "entry", *_COUNTS, "unmatched", "reason", "seal")


def issue(key: Key, entry: Entry, claims: dict[str, Any], version: int = 2) -> Receipt:
    """A member's `claims` hold at least `algorithm`, `guarantee`, `statement`, `fingerprint` and `not_covered`."""
    receipt = {
        "delible": "receipt",
        "format": version,
        **{name: entry[name] for name in _FROM_ENTRY if name in entry},
        **claims,
    }
    receipt["signature"] = key.sign("receipt", receipt)
    return receipt | {"ed25519": key.ed25519().sign(canonical_json(receipt)).hex()}


def joined(parts: list[Receipt]) -> Receipt:
    """Each part has its `store`, and the `folder`: a token for the request, and all the stores' names."""
    return {"delible": "receipt", "format": 2, "request": parts[0]["request"], "stores": parts}


def parts_of(receipt: Receipt) -> list[Receipt]:
    """The signed parts, or none if what is around them was altered."""
    if "stores" not in receipt:
        return [] if "folder" in receipt else [receipt]
    if receipt["format"] == 3:
        return [receipt]
    try:
        parts = receipt["stores"]
        folder = parts[0]["folder"]
        whole = [part["store"] for part in parts] == folder["stores"] and all(
            (one["folder"], one["format"]) == (folder, 2) for one in parts
        )
        return parts if whole and canonical_json(receipt) == canonical_json(joined(parts)) else []
    except (LookupError, TypeError, ValueError):
        return []


def read_receipt(path: Path) -> Receipt:
    return read_json(path, "receipt", FORMAT)


def read_receipts(given: Any) -> dict[Path, Receipt]:
    """From a file, a folder of them, or several of those."""
    files = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given or ()):
        found = _receipts_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no receipts: it has no .json file.")
        files += found
    return {file: read_receipt(file) for file in files}


def _receipts_in(folder: Path) -> list[Path]:
    """Its own JSON files, which must all be receipts, and any other receipt at any depth, whatever its name."""
    named = set(folder.glob("[!.]*.[jJ][sS][oO][nN]"))
    return sorted(named | {path for path in folder.rglob("*") if path.is_file() and looks_like_receipt(path)})


def looks_like_receipt(path: Path) -> bool:
    with path.open("rb") as stream:
        return re.match(rb'\W*\{[^{]*"delible"\s*:\s*"receipt"', stream.read(4096)) is not None


def _without(part: Receipt, *names: str) -> Receipt:
    return {name: value for name, value in part.items() if name not in names}


def is_signed_by(part: Receipt, key: Key) -> bool:
    try:
        if part.get("signature") != key.sign("receipt", _without(part, "signature", "ed25519")):
            return False
    except ValueError:  # a NaN
        return False
    return "ed25519" not in part if part["format"] == 1 else is_genuine(part, [key.ed25519().public_key()])


def naming_people(saved: Iterable[Receipt], key: Key | None) -> list[Receipt]:
    """The parts of erasures' receipts that name people, and that this key signed if there is one to check by."""
    parts = [part for one in saved for whole in parts_of(one) for part in [whole, *whole.get("stores", ())]]
    named = [part for part in parts if "people" in part and "reason" not in part]
    return [part for part in named if key is None or is_signed_by(part, key)]


def fault_in(part: Receipt, key: Key, history: History, fingerprint: str) -> str | None:
    """What the key's holder can find wrong with one store's receipt. `fingerprint` is the model's current one."""
    if not is_signed_by(part, key):
        return UNSIGNED
    entry = history.sealed.get(part["entry"], {})
    if any(part[name] != entry.get(name) for name in _FROM_ENTRY if name in part):
        return "the log has no such entry"
    if part["entry"] == history.length and part.get("fingerprint", fingerprint) != fingerprint:
        return "the model has changed since, and the log does not say so"
    return None


def is_genuine(part: Receipt, public_keys: Sequence[Any]) -> bool:
    from cryptography.exceptions import InvalidSignature

    for key in public_keys:
        try:
            key.verify(bytes.fromhex(part["ed25519"]), canonical_json(_without(part, "ed25519")))
        except (InvalidSignature, KeyError, TypeError, ValueError):
            continue
        return True
    return False
