"""Receipts. One is signed with the log's key, so that the log itself need hold no fingerprint."""

import os
from pathlib import Path
from typing import Any

from delible.disk import read_json
from delible.errors import InputError
from delible.store.journal import Entry, Journal
from delible.store.snapshot import Snapshot

FORMAT = 1
STATEMENT = (
    "The model and every file outside the store's log are what a fresh fit on the remaining records gives, bit for bit."
)
NOT_COVERED = (
    "The source files, backups and copies of the store, and earlier exports, reports, predictions and receipts.",
    "Deleted blocks that the disk has not yet overwritten.",
    "What someone could learn by comparing the models, or their fingerprints, from before and after an erasure.",
    "The log, which keeps a keyed hash of each erased id: a pseudonym that the key's holder can test ids against.",
    "The choice of columns and their kinds, which was made once, at the fit.",
)
_FROM_ENTRY = (
    "request",
    "time",
    "entry",
    "erased",
    "rows_removed",
    "already_erased",
    "missing",
    "rows",
    "subjects",
    "seal",
)


def issue(journal: Journal, entry: Entry, snapshot: Snapshot) -> dict[str, Any]:
    receipt = {
        "delible": "receipt",
        "format": FORMAT,
        **{name: entry[name] for name in _FROM_ENTRY},
        "algorithm": snapshot.settings.clustering.algorithm,
        "guarantee": "exact",
        "statement": STATEMENT,
        "fingerprint": snapshot.fingerprint,
        "not_covered": list(NOT_COVERED),
    }
    return receipt | {"signature": journal.sign("receipt", receipt)}


def read_receipt(path: Path) -> dict[str, Any]:
    return read_json(path, "receipt", FORMAT)


def read_receipts(given: Any) -> dict[Path, dict[str, Any]]:
    """From a file, a folder's JSON files, or several of those."""
    files = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        found = sorted(path.glob("[!.]*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no receipts: it has no .json file.")
        files += found
    return {file: read_receipt(file) for file in files}


def fault_in(receipt: dict[str, Any], journal: Journal, entries: list[Entry], snapshot: Snapshot) -> str | None:
    """`entries` are the journal's sealed ones, which many receipts can share."""
    signed = {name: value for name, value in receipt.items() if name != "signature"}
    try:
        if receipt.get("signature") != journal.sign("receipt", signed):
            return "its signature is wrong: it was altered, or is another store's"
    except ValueError:  # NaN
        return "it was altered"
    entry, later = entries[receipt["entry"] - 1 :][:1], entries[receipt["entry"] :]
    if not entry or any(receipt[name] != entry[0].get(name) for name in _FROM_ENTRY):
        return "the log has no such entry"
    if not later and receipt["fingerprint"] != snapshot.fingerprint:
        return "the model has changed since, and the log does not say so"
    return None


def is_for_same_request(path: Path, request: str | None, journal: Journal, snapshot: Snapshot) -> bool:
    try:
        receipt = read_receipt(path) if path.is_file() else None
    except InputError:
        return False
    if receipt is None or fault_in(receipt, journal, journal.sealed_entries(), snapshot):
        return False
    return receipt["request"] == request
