"""The whole log, read and checked entry by entry."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from delible.errors import DamagedStoreError, damaged
from delible.evidence.barred import Barred
from delible.evidence.entries import (
    BARRING,
    IDS,
    Entry,
    entry_numbers,
    entry_path,
    is_sealed,
    read_entry,
    shown,
    starts_chain,
)
from delible.evidence.key import Key
from delible.messages import counted, notify

Ranges = list[list[int]]  # of entries' numbers: first and last


class History(NamedTuple):
    folder: Path
    length: int
    entries: dict[int, Entry]  # those that can be decoded
    sealed: dict[int, Entry]  # those that the key vouches for

    def given_up(self) -> Ranges:
        """The entries that a repair said can no longer be checked."""
        return [pair for entry in self.sealed.values() for pair in entry.get("unchecked", [])]

    def faults(self) -> Ranges:
        """The other entries that are missing, altered or out of place."""
        faults, after = [], 0
        for first, last in sorted([*self.given_up(), *([n, n] for n in self.sealed), [self.length + 1] * 2]):
            if first > after + 1:
                faults.append([after + 1, first - 1])
            after = max(after, last)
        return faults

    def shown(self) -> list[Entry]:
        if unreadable := self.length - len(self.entries):
            notify(f"{counted(unreadable, 'entry', 'entries')} of {self.folder} cannot be read.")
        return [shown(entry) for entry in self.entries.values()]

    def tokens(self) -> set[str | None]:
        """Those of the requests to a folder that its sealed entries show."""
        return {entry.get("folder") for entry in self.sealed.values()}

    def latest(self, field: str) -> Any:
        """Of the last entry that can be read."""
        return self.entries[max(self.entries)].get(field) if self.entries else None

    def require_intact(self) -> "History":
        for number, _ in self.faults():
            read_entry(path := entry_path(self.folder, number))
            raise mismatch(path)
        return self

    def barred(self, start: Barred | None = None, after: int = 0, field: str = IDS) -> Barred:
        """Who is barred, given who was after an entry. Where others are sealed, an entry that is not cannot readmit."""
        barred = set(start.pseudonyms() if start else ())
        for number, entry in self.entries.items():
            if number <= after:
                continue
            if number in self.sealed and starts_chain(entry):
                barred = set(entry.get(field, ()))
            elif entry["action"] in BARRING:
                barred.update(entry.get(field, ()))
            elif number in self.sealed or not self.sealed:
                barred.difference_update(entry.get(field, ()))
        return Barred.of(barred)


def mismatch(path: Path) -> DamagedStoreError:
    remedy = "If the key is the right one, run `delible repair`."
    return damaged(path, "does not match the key: it was altered, or the key is another log's", remedy)


def read_history(folder: Path, key: Key | None, at_least: int = 1) -> History:
    numbers, entries = entry_numbers(folder), {}
    for number in numbers:
        with suppress(DamagedStoreError):
            entries[number] = read_entry(entry_path(folder, number))
    sealed = {
        number: entry
        for number, entry in entries.items()
        if key and entry["entry"] == number and is_sealed(entry, entries.get(number - 1), key)
    }
    return History(folder, max([at_least, *numbers]), entries, sealed)
