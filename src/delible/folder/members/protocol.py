"""What a folder asks of a member: to locate people, to erase them, to verify itself, and what it claims."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from delible.evidence.absence import Lookalikes
from delible.evidence.checks import Inspected
from delible.evidence.entries import Entry
from delible.evidence.log import Log

#: The name of a member that was given by its own path.
ALONE = ""
#: What no erasure covers, whatever the model.
NOT_COVERED = (
    "Deleted blocks that the disk has not yet overwritten.",
    "What someone could learn by comparing the models, or their fingerprints, from before and after an erasure.",
    "The log, which keeps a keyed hash of each erased id: a pseudonym that the key's holder can test ids against.",
)


class Found(NamedTuple):
    rows: dict[str, int]  # of the people who have any
    lookalikes: Lookalikes


class Member(ABC):
    """One model, for the length of one verb. A `LoggedMember` erases at once, and any other is pending."""

    name: str
    next: str  # what will finish an erasure that is pending in it

    @property
    def where(self) -> str:
        """The start of a message about it."""
        return "" if self.name == ALONE else f"In {self.name}: "

    @abstractmethod
    def locate(self, ids: list[str]) -> Found: ...

    @abstractmethod
    def verify(self, absent: list[str]) -> Inspected: ...

    @abstractmethod
    def claims(self) -> dict[str, Any]:
        """Its `algorithm`, `guarantee`, `statement`, `fingerprint` and `not_covered`, for receipts and pages."""


class LoggedMember(Member):
    log: Log

    @abstractmethod
    def locked(self) -> AbstractContextManager[object]:
        """Hold it, with whatever was interrupted made good. All but `verify` and `claims` need this."""

    @abstractmethod
    def status(self) -> dict[str, Any]:
        """At least `rows`, `subjects`, `fingerprint`, `algorithm` and `guarantee`. Raises unless its log ends there."""

    def refuse_misread(self, unknown: list[str]) -> None:
        """Raise if these ids, which no member has, are a misreading of some that it has."""

    @abstractmethod
    def erasing(self, rows: dict[str, int], entry: Entry | None) -> AbstractContextManager[dict[str, Any]]:
        """Erase what `locate` found, and log the entry. Without one it is a dry run.

        It yields any further keys for the result. Within the block `status` and `claims` are already the new model's,
        and the change takes effect only if the block succeeds.
        """

    def counts_without(self, rows: dict[str, int]) -> dict[str, int]:
        """For the entry that erases these."""
        status, gone = self.status(), sum(rows.values())
        return {
            "erased": len(rows),
            "rows_removed": gone,
            "rows": status["rows"] - gone,
            "subjects": status["subjects"] - len(rows),
        }
