"""`status`: a folder's members, and what is outstanding."""

from collections import Counter
from typing import Any

from delible.evidence.register import Register
from delible.folder.folder import Folder
from delible.folder.members.store import StoreMember
from delible.folder.pending import outstanding, pending_in


def status(folder: Folder) -> dict[str, Any]:
    register = folder.register if folder.is_whole else None
    if not folder.register:
        folder.refuse_orphans()
    members, pending = [], outstanding(folder) if register else []
    if folder.register and not register:
        behind = [name for name, standing in folder.standings().items() if standing != "current"]
        pending += [pending_in(name or folder.path.name, StoreMember.next, None) for name in behind]
    for store in folder.stores:
        facts: dict[str, Any] = {}
        with folder.noting(store), store.locked():
            facts = store.status()
        if store.name in folder.troubles and not register:
            pending.append(pending_in(store.name, str(folder.troubles[store.name]), None))
        members.append(_member(store.name or folder.path.name, "store", facts))
    members += [_member(name, "store", {}) for name in folder.missing()]
    members += [_member(one.name, one.kind, one.status()) for one in folder.tracked]
    requests = (
        requests_of(register) if register else {"requests": 0, "erased": None, "unmatched": 0, "unmatched_requests": []}
    )
    return {"members": members, "pending": pending, **requests, "links": sorted(register.columns) if register else []}


def _member(name: str, kind: str, status: dict[str, Any]) -> dict[str, Any]:
    """Of one that cannot be read, the rest is None."""
    facts = {key: status.get(key) for key in ("algorithm", "guarantee")}
    return {"name": name, "kind": kind, **facts, "people": status.get("subjects")}


def requests_of(register: Register) -> dict[str, Any]:
    """`erased` are the people who are barred now, but for those who matched nobody."""
    strangers, first = register.strangers(), dict[str, Any]()
    for entry in reversed(register.history.sealed.values()):
        first |= dict.fromkeys(strangers.intersection(entry.get("strangers", ())), entry["entry"])
    unmatched = [
        {
            "request": register.history.sealed[number].get("request"),
            "time": register.history.sealed[number]["time"],
            "unmatched": count,
        }
        for number, count in sorted(Counter(first.values()).items())
    ]
    erased = register.log.barred.size - int(register.log.barred.holds(sorted(strangers)).sum())
    return {
        "requests": len(
            {
                one["request"] or one["folder"]
                for one in register.requests()
                if one["erased"] + one["already_erased"] + one["missing"]
            }
        ),
        "erased": erased,
        "unmatched": len(strangers),
        "unmatched_requests": unmatched,
    }
