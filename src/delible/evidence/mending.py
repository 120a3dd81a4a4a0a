"""Going on from a log that is damaged, cut short or without its key. No old entry is changed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import DamagedStoreError, MissingKeyError, StoreError
from delible.evidence.barred import Barred
from delible.evidence.checks import spans
from delible.evidence.entries import FORMS, IDS, Entry, entry_path, is_sealed, read_entry
from delible.evidence.head import Head
from delible.evidence.history import History, Ranges
from delible.evidence.key import VARIABLE, key_path
from delible.evidence.log import PENDING, Log

_KEY_LOST = (
    "The log's key was lost, and there is a new one. Earlier entries and receipts can no longer be checked against the "
    "log, and the people whom they erased are no longer barred. Send your past lists of ids to `forget` again, passing "
    "over unknown ids, and keep them out of your data."
)


class Mending(NamedTuple):
    log: Log
    history: History
    head: Head | None
    barred: Barred
    forms: Barred
    unchecked: Ranges  # the entries that are given up on now
    findings: list[str]

    @property
    def last(self) -> Entry | None:
        return self.history.sealed.get(self.history.length)

    def ends_at(self, fingerprints: set[str], counts: dict[str, int]) -> bool | None:
        """Whether the log ended at a state with one of these fingerprints, or None if that cannot be told."""
        if self.last is None:
            return None
        head, key = self.head, self.log.key
        if head and (own := self.history.sealed.get(head.entry)) and own["seal"] == head.seal:
            bound = any(head.binds(own, fingerprint, key) for fingerprint in fingerprints)
            if own is self.last:
                return bound
            if bound:  # this head and these records came back with a backup
                return False if any(one["action"] in ("add", "update") for one in self._after(head.entry)) else None
        return None if all(self.last[name] == count for name, count in counts.items()) else False

    def readmitted(self) -> Barred:
        """Those who were erased and came back. A backup may hold the rows that they had erased."""
        since = self.head.entry if self.head and self.head.entry < self.history.length else 0
        erased = Barred.of(name for entry in self._after(since) if entry["action"] == "forget" for name in entry[IDS])
        return erased.minus(self.barred.pseudonyms())

    def _after(self, number: int) -> list[Entry]:
        return [entry for entry in self.history.sealed.values() if entry["entry"] > number]

    def entry(self, facts: dict[str, Any]) -> Entry:
        """If entries are given up on, it starts a new chain, and so must list all who are barred."""
        self.log.barred, self.log.forms = self.barred, self.forms
        names = self.barred.pseudonyms() if self.unchecked else []
        facts = facts | {"unchecked": self.unchecked} | ({FORMS: self.forms.pseudonyms()} if self.unchecked else {})
        return self.log.sealed(self.history.length + 1, "repair", facts, names, self.last)


def mend_log(log: Log, staging: Path) -> Mending:
    key_lost = _replace_lost_key(log, staging)
    _settle_pending(log)
    history, head = log.history(), log.signed_head()
    if history.entries and not history.sealed and head is None:
        if log.key_place and not key_lost:
            raise StoreError(
                f"{key_path(log.folder)} is not this log's key. Set {VARIABLE} to the right one or, if that is lost "
                "for good, to a new file's name."
            )
        key_lost = True
    unchecked, findings = history.faults(), [_KEY_LOST] if key_lost else []
    barred, forms = (Barred() if key_lost else log.salvage(history, field) for field in (IDS, FORMS))
    if unchecked and not key_lost:
        known = head is not None and head.entry >= unchecked[-1][1]
        bars = "The list of the barred is whole." if known else "People whom they erased may no longer be barred."
        findings.append(f"Missing or altered entries can no longer be checked: {spans(unchecked)}. {bars}")
    if head is None and not key_lost and history.entries.get(history.length, {}).get("bound"):
        findings.append("The log's head was lost, so it cannot be told whether entries were taken from its end.")
    return Mending(log, history, head, barred, forms, unchecked, findings)


def _replace_lost_key(log: Log, staging: Path) -> bool:
    try:
        log.key  # noqa: B018
    except MissingKeyError as error:
        head = None
        with suppress(DamagedStoreError):
            head = log.head
        if log.key_place and key_path(log.folder).exists():
            raise error from None  # it may be any file of the user's
        if head and head.key_place and log.key_place in ("", head.key_place):
            raise MissingKeyError(
                f"This log's key is kept elsewhere, and is not there now. Set {VARIABLE} to it or, if it is lost for "
                "good, to a new file's name."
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
