"""Going on from a log that is damaged, cut short or without its key. No old entry is changed."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import DamagedStoreError, MissingKeyError
from delible.evidence.barred import Barred
from delible.evidence.checks import spans
from delible.evidence.entries import DOUBT, FORMS, IDS, MARK, Entry, entry_path, is_sealed, read_entry
from delible.evidence.head import Head
from delible.evidence.history import History, Ranges
from delible.evidence.key import key_path
from delible.evidence.log import PENDING, Log
from delible.evidence.receipts import Receipt
from delible.evidence.watch import hash_values
from delible.exact.spellings import other_forms
from delible.messages import setting

_KEY_LOST = (
    "The log's key was given up, and there is a new one. Earlier entries and receipts can no longer be checked against "
    "the log, and the people whom they erased are no longer barred. Repair with the receipts that name people, or send "
    "your past lists of ids to `forget` on a folder again, passing over unknown ids."
)
_GIVE_UP = f"If it is lost for good, give {setting('new_key', True)}: then nobody is barred any more."


class Mending(NamedTuple):
    log: Log
    history: History
    head: Head | None
    barred: Barred
    forms: Barred
    unchecked: Ranges  # the entries that are given up on now
    findings: list[str]
    doubt: list[int]  # lost entries that may have erased people whom nothing bars now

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
                return (
                    False
                    if any(
                        one["action"] in ("add", "update", "refit", "remove", "readmit")
                        for one in self._after(head.entry)
                    )
                    else None
                )
        return None if all(self.last[name] == count for name, count in counts.items()) else False

    def readmitted(self) -> Barred:
        """Those whose rows went, and who are not barred. A backup may hold the rows that went."""
        since = self.head.entry if self.head and self.head.entry < self.history.length else 0
        gone = [entry[IDS] if entry["action"] == "forget" else entry.get("removed", []) for entry in self._after(since)]
        return Barred.of(name for names in gone for name in names).minus(self.barred.pseudonyms())

    def _after(self, number: int) -> list[Entry]:
        return [entry for entry in self.history.sealed.values() if entry["entry"] > number]

    def barring(self, names: Sequence[str], forms: Sequence[str]) -> "Mending":
        return self._replace(barred=self.barred.plus(names), forms=self.forms.plus(forms))

    def with_receipts(self, parts: Iterable[Receipt]) -> "Mending":
        """Bar the people whom this log's receipts name, but for those who were readmitted later."""
        mending, key, returns = (
            self,
            self.log.key,
            [one for one in self._after(0) if one["action"] in ("add", "readmit")],
        )
        for part in parts:
            back = Barred.of(name for entry in returns if _when(entry) > _when(part) for name in entry[IDS])
            ids = sorted(set(part["people"]) - set(back.among(part["people"], key)))
            mending = mending.barring(key.pseudonyms(ids), key.pseudonyms(other_forms(ids)))
            values = Barred.of(
                one for column, some in part.get("values", {}).items() for one in hash_values(key, column, some)
            )
            lifted = [one for entry in returns if _when(entry) > _when(part) for one in entry.get(FORMS, ())]
            mending = mending.barring([], values.minus(lifted).pseudonyms())
            mending = mending._replace(doubt=[number for number in mending.doubt if number != part["entry"]])
        return mending

    def entry(self, facts: dict[str, Any], number: int | None = None) -> Entry:
        """If entries are given up on, it starts a new chain, and so must list all who are barred."""
        known = [Barred() if self.unchecked else self.log.salvage(self.history, field) for field in (IDS, FORMS)]
        self.log.barred, self.log.forms = known
        self.log.carried = {MARK: self.history.latest(MARK), DOUBT: self.doubt} | self.log.carried
        facts = (
            facts
            | {"unchecked": self.unchecked}
            | ({FORMS: forms} if (forms := self.forms.lacking_in(known[1])) else {})
        )
        return self.log.sealed(
            number or self.history.length + 1, "repair", facts, self.barred.lacking_in(known[0]), self.last
        )


def mend_log(log: Log, staging: Path, new_key: bool = False) -> Mending:
    """Only with `new_key` is a key given up, since a mistyped path or an unmounted disk looks just like a lost one."""
    key_lost = _replace_lost_key(log, staging, new_key)
    _settle_pending(log, staging)
    history, head = log.history(), log.signed_head()
    if history.entries and not history.sealed and head is None and not key_lost:
        if not new_key:
            raise MissingKeyError(f"{key_path(log.folder)} is not this log's key. Restore the right one. {_GIVE_UP}")
        key_lost = True
    unchecked, findings = history.faults(), [_KEY_LOST] if key_lost else []
    barred, forms = (Barred() if key_lost else log.salvage(history, field) for field in (IDS, FORMS))
    lost = [] if key_lost else _lost_since(history, head.entry if head else 0)
    if unchecked and not key_lost:
        bars = "They are newer than the log's own list of the barred." if lost else "The list of the barred is whole."
        findings.append(f"Missing or altered entries can no longer be checked: {spans(unchecked)}. {bars}")
    if head is None and not key_lost and history.entries.get(history.length, {}).get("bound"):
        findings.append("The log's head was lost, so it cannot be told whether entries were taken from its end.")
    return Mending(
        log, history, head, barred, forms, unchecked, findings, sorted({*lost, *(history.latest(DOUBT) or ())})
    )


def _when(entry: Entry) -> tuple[str, int]:
    return entry["time"], entry["entry"]


def _lost_since(history: History, number: int) -> list[int]:
    """An entry's seal also fails when just the one before it is unreadable, and then its people are still known."""
    faults = (one for first, last in history.faults() for one in range(max(first, number + 1), last + 1)[:1000])
    return [one for one in faults if one > 1 and (one not in history.entries or one - 1 in history.entries)]


def _replace_lost_key(log: Log, staging: Path, new_key: bool) -> bool:
    try:
        log.key  # noqa: B018
    except MissingKeyError as error:
        if log.key_place and key_path(log.folder).exists():
            raise  # it may be any file of the user's
        if not new_key:
            raise MissingKeyError(f"{error.fault or error} {_GIVE_UP}") from None
        log.create_key(staging, replace=True)
        return True
    return False


def _settle_pending(log: Log, staging: Path) -> None:
    """An interrupted erasure joins the log, so that the repair carries it out. Anything else is dropped."""
    with suppress(DamagedStoreError):
        if (entry := log.pending()) and entry["action"] == "forget":
            chain = [*log.earlier, entry]
            before = read_entry(entry_path(log.folder, chain[0]["entry"] - 1))
            if all(map(is_sealed, chain, [before, *chain], [log.key] * len(chain))):
                log.file_earlier(entry, staging)
                os.replace(log.folder / PENDING, entry_path(log.folder, entry["entry"]))
    log.abandon()
