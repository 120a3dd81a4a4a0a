"""The checks that `verify` makes of any model with a log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from delible.errors import StoreError, damaged
from delible.evidence.barred import Barred
from delible.evidence.entries import DOUBT
from delible.evidence.history import History, Ranges
from delible.evidence.key import Key
from delible.evidence.log import HEAD, Log
from delible.evidence.outcome import Check, Outcome, check
from delible.messages import counted, listed


class Witness(NamedTuple):
    """What one model's log can say of a receipt."""

    key: Key
    history: History
    fingerprint: str
    barred: Barred
    returned: frozenset[str] = frozenset()  # the pseudonyms of barred people who are in the model all the same


class Inspected(NamedTuple):
    """What `verify` found of one model. If that could not be opened, there are only the checks."""

    checks: list[Check]
    status: dict[str, Any] | None = None
    history: History | None = None
    witness: Witness | None = None


class Inspection(ABC):
    """The checks of a model with a log. Each kind of model supplies those that look into its own files."""

    def __init__(self, log: Log, status: dict[str, Any]) -> None:
        self.log, self.status, self.history = log, status, log.history()
        self.barred = log.salvage(self.history)

    @abstractmethod
    def file_checks(self) -> list[Check]: ...

    @abstractmethod
    def find_barred(self) -> Collection[str]:
        """The ids that it holds of those in `barred`."""

    @abstractmethod
    def refit(self) -> Outcome: ...

    @abstractmethod
    def absent(self, ids: list[str]) -> Outcome: ...

    def explain(self, error: StoreError) -> str:
        return str(error)

    def run(self, absent: list[str]) -> Inspected:
        checks = [*self.file_checks(), self.attempt("log", self._intact), self.attempt("erased", self._erased)]
        checks.append(self.attempt("refit", self.refit))
        if absent:
            checks.append(self.attempt("absent", partial(self.absent, absent)))
        witness = None
        with suppress(StoreError):
            returned = frozenset(self.log.key.pseudonyms(self._returned))
            witness = Witness(self.log.key, self.history, self.status["fingerprint"], self.barred, returned)
        return Inspected(checks, self.status, self.history, witness)

    def attempt(self, name: str, test: Callable[[], Outcome]) -> Check:
        try:
            return check(name, *test())
        except StoreError as error:
            return check(name, False, self.explain(error))

    @cached_property
    def _returned(self) -> Collection[str]:
        return self.find_barred()

    def _erased(self) -> Outcome:
        if self._returned:
            raise damaged(
                "it", f"has rows of {counted(len(self._returned), 'person', 'people')} whom its log shows as erased"
            )
        if doubt := self.history.latest(DOUBT):
            return False, describe_doubt(doubt)
        return True, f"No stored id is among the {self.barred.size:,} that the log shows as erased."

    def _intact(self) -> Outcome:
        outcome = check_log(self.log, self.history, self.status["fingerprint"])
        if any(self.log.last[name] != self.status[name] for name in ("rows", "subjects")):
            raise self.log.out_of_step()
        return outcome


def check_log(log: Log, history: History, fingerprint: str) -> Outcome:
    log.key  # noqa: B018  (without it, no entry would pass)
    history.require_intact()
    log.check(fingerprint)
    if log.barred != history.barred() or log.last["entry"] != history.length:
        raise damaged(log.folder / HEAD, "does not match the entries")
    if given_up := history.given_up():
        return (
            True,
            f"The log is intact since its repair. Entries that can no longer be checked: {spans(given_up)}.",
        )
    return True, f"The log is intact, with {counted(history.length, 'entry', 'entries')}."


def describe_doubt(entries: list[int]) -> str:
    return (
        f"It cannot be told whom these lost entries erased, and those people may be back: {listed(entries)}. Repair "
        "with "
        "receipts that name them. Failing that, erase them again from your own lists, and have `repair` accept the "
        "loss."
    )


def spans(ranges: Ranges) -> str:
    return listed((f"{first:,}" + f" to {last:,}" * (last > first) for first, last in ranges), quote=False)
