"""The result of a set of checks."""

from collections.abc import Iterable, Sequence
from typing import Any

from delible.messages import VerbResult, listed

Check = dict[str, Any]
Outcome = tuple[bool, str]


class Verification(VerbResult):
    """A dict that is true only if every check passed."""

    reserves: Sequence[str] = ()  # what must follow the word "Verified"
    approximate: Sequence[str] = ()  # the members that rule that word out

    @property
    def verdict(self) -> str:
        if not self:
            return "Not verified"
        unsure = f"The checks passed, but none can confirm the approximate erasure from {listed(self.approximate)}"
        return ", ".join([unsure if self.approximate else "Verified", *self.reserves])

    def __bool__(self) -> bool:
        return self["ok"]


def check(name: str, ok: bool, detail: str) -> Check:
    return {"check": name, "ok": ok, "detail": detail}


def verification(checks: Iterable[Check], fingerprint: str | None) -> Verification:
    listed = list(checks)
    return Verification(ok=all(one["ok"] for one in listed), fingerprint=fingerprint, checks=listed)
