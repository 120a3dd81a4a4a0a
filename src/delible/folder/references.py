"""Finding a register's requests by their references, without reading its whole log each time."""

from array import array
from bisect import bisect_left
from contextlib import suppress

from delible.errors import DamagedStoreError
from delible.evidence.entries import Entry, entry_path, is_sealed, read_entry
from delible.evidence.register import REQUESTS, Register


class References:
    """It keeps only entries' numbers, and reads on from the last that it saw. Hold the register's lock."""

    def __init__(self) -> None:
        self._named: dict[str, tuple[int, ...]] = {}
        self._numbers = array("q")
        self._seen, self._seal = 0, ""

    def named(self, register: Register, reference: str) -> list[Entry]:
        """Oldest first."""
        self._read_on(register)
        return [_require(register, number) for number in self._named.get(reference, ())]

    def newest(self, register: Register, count: int, before: int | None = None) -> tuple[list[Entry], bool]:
        """Requests below the entry `before`, newest first; and whether there are older ones."""
        self._read_on(register)
        end = len(self._numbers) if before is None else bisect_left(self._numbers, before)
        return [_require(register, number) for number in self._numbers[max(0, end - count) : end][::-1]], end > count

    def _read_on(self, register: Register) -> None:
        register.state  # noqa: B018  (which raises unless the log is sound)
        if (last := register.log.last)["seal"] == self._seal:
            return
        before = _read(register, self._seen)
        if not before or before["seal"] != self._seal or self._seen > last["entry"]:  # as after a restore
            self._named, self._numbers, self._seen, before = {}, array("q"), 0, None
        for number in range(self._seen + 1, last["entry"] + 1):
            entry = _read(register, number)
            if entry and entry["action"] in REQUESTS and is_sealed(entry, before, register.log.key):
                self._numbers.append(number)
                if reference := entry["request"]:
                    self._named[reference] = (*self._named.get(reference, ()), number)
            self._seen, self._seal, before = number, entry["seal"] if entry else "", entry


def _read(register: Register, number: int) -> Entry | None:
    with suppress(DamagedStoreError):
        return read_entry(entry_path(register.log.folder, number))
    return None


def _require(register: Register, number: int) -> Entry:
    if (entry := _read(register, number)) and is_sealed(entry, _read(register, number - 1), register.log.key):
        return entry
    raise register.damaged(f"entry {number:,} of its log is missing or was altered.")
