"""The result of a set of checks."""

from collections.abc import Iterable
from typing import Any

Check = dict[str, Any]


class Verification(dict[str, Any]):
    """A dict that is true only if every check passed."""

    def __bool__(self) -> bool:
        return self["ok"]


def check(name: str, ok: bool, detail: str) -> Check:
    return {"check": name, "ok": ok, "detail": detail}


def verification(checks: Iterable[Check], fingerprint: str | None) -> Verification:
    listed = list(checks)
    return Verification(ok=all(one["ok"] for one in listed), fingerprint=fingerprint, checks=listed)
