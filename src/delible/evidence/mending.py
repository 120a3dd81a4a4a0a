"""Going on from a log that is damaged, cut short or without its key. No old entry is changed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import DamagedStoreError, MissingKeyError, StoreError
from delible.evidence.barred import Barred
from delible.evidence.checks import spans
from delible.evidence.entries import Entry, entry_path, is_sealed, read_entry
from delible.evidence.head import Head
from delible.evidence.history import History, Ranges
from delible.evidence.key import VARIABLE, key_path
from delible.evidence.log import PENDING, Log

_KEY_LOST = (
    "The log's key was lost, and there is a new one. Earlier entries and receipts can no longer be checked against the "
    "log, and the people whom they erased are no longer barred. Send your past lists of ids to `forget` again, with "
    "--ignore-missing, and keep them out of your data."
)


class Mending(NamedTuple):
    log: Log
    history: History
    head: Head | None
    barred: Barred
    unchecked: Ranges  # the entries that are given up on now
    findings: list[str]

    @property
    def last(self) -> Entry | None:
        return self.history.sealed.get(self.history.length)

    def ends_at(self, fingerprint: str, counts: dict[str, int]) -> bool | None:
        """Whether the log ended at this state, or None if that cannot be told."""
        if self.last and self.head and self.head.seal == self.last["seal"]:
            return self.head.binds(self.last, fingerprint, self.log.key)
        if self.last is None:
            return None
        later = [entry for number, entry in self.history.entries.items() if self.head and number > self.head.entry]
        lost = any(entry["action"] in ("add", "update") for entry in later)
        return False if lost or any(self.last[name] != count for name, count in counts.items()) else None

    def entry(self, facts: dict[str, Any]) -> Entry:
        """If entries are given up on, it starts a new chain, and so must list all who are barred."""
        self.log.barred = self.barred
        names = self.barred.pseudonyms() if self.unchecked else []
        facts = facts | {"unchecked": self.unchecked}
        return self.log.sealed(self.history.length + 1, "repair", facts, names, self.last)


def mend_log(log: Log, staging: Path) -> Mending:
    key_lost = _replace_lost_key(log, staging)
    _settle_pending(log)
    history, head = log.history(), log.signed_head()
    if history.entries and not history.sealed and head is None:
        if log.key_elsewhere and not key_lost:
            raise StoreError(
                f"{key_path(log.folder)} is not this log's key. Set {VARIABLE} to the right one or, if that is lost "
                "for good, to a new file's name."
            )
        key_lost = True
    unchecked, findings = history.faults(), [_KEY_LOST] if key_lost else []
    barred = Barred() if key_lost else log.salvage(history)
    if unchecked and not key_lost:
        known = head is not None and head.entry >= unchecked[-1][1]
        bars = "The list of the barred is whole." if known else "People whom they erased may no longer be barred."
        findings.append(f"Missing or altered entries can no longer be checked: {spans(unchecked)}. {bars}")
    if head is None and not key_lost and history.entries.get(history.length, {}).get("bound"):
        findings.append("The log's head was lost, so it cannot be told whether entries were taken from its end.")
    return Mending(log, history, head, barred, unchecked, findings)


def _replace_lost_key(log: Log, staging: Path) -> bool:
    try:
        log.key  # noqa: B018
    except MissingKeyError as error:
        head = None
        with suppress(DamagedStoreError):
            head = log.head
        if log.key_elsewhere and key_path(log.folder).exists():
            raise error from None  # it may be any file of the user's
        if head and head.key_elsewhere and not log.key_elsewhere:
            raise MissingKeyError(
                f"This log's key is kept elsewhere. Set {VARIABLE} to it or, if it is lost for good, to a new file's "
                "name."
            ) from None
        log.create_key(staging, replace=True)
        return True
    return False


def _settle_pending(log: Log) -> None:
    """An interrupted erasure joins the log, so that the repair carries it out. Anything else is dropped."""
    with suppress(DamagedStoreError):
        if (entry := log.pending()) and entry["action"] == "forget":
            before = read_entry(entry_path(log.folder, entry["entry"] - 1))
            if is_sealed(entry, before, log.key):
                os.replace(log.folder / PENDING, entry_path(log.folder, entry["entry"]))
    log.abandon()
