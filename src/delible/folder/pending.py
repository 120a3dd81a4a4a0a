"""What is outstanding: for each request that some member has not carried out, since when, and what will finish it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from delible.disk import timestamp
from delible.errors import StoreError
from delible.evidence.entries import MARK, Entry
from delible.evidence.register import Register
from delible.evidence.tickets import Tickets
from delible.folder.folder import Folder
from delible.folder.members.tracked import TrackedMember

Pending = dict[str, Any]
_GRACE = 60  # seconds in which a running service takes a ticket up
MISSING = "The store is not in the folder. Bring it back or, if it was deleted, retire it."


def pending_in(member: str, next_: str, request: Entry | None) -> Pending:
    """Without a request, the member is in doubt for all of them."""
    return {
        "request": request and request["request"],
        "member": member,
        "since": request and request["time"],
        "next": next_,
    }


def _is_awaited(register: Register, model: TrackedMember) -> bool:
    """Then the barred whom it holds are another request's, and do not make every request pending."""
    return any(map(model.owes, register.requests()))


def outstanding(folder: Folder, only: Sequence[Entry] | None = None) -> list[Pending]:
    """Of all requests, or of `only` these. For those, a store that cannot show that it has done them is pending."""
    register, pending = folder.require_register(), list[Pending]()
    requests, standings = register.requests() if only is None else only, folder.standings()
    doubtful = dict.fromkeys(folder.missing(), MISSING)
    for store in folder.stores:
        with folder.noting(store), store.locked():
            store.status()
        if store.name in folder.troubles or standings[store.name] == "stranger":
            doubtful[store.name] = store.next
        elif standings[store.name] == "behind":
            mark = store.log.last[MARK]
            pending += [pending_in(store.name, store.next, one) for one in requests if one["entry"] > mark["entry"]]
    for name, next_ in doubtful.items():
        known = [one for one in requests if only is not None or name in one["waiting"]]
        pending += [pending_in(name, next_, one) for one in known or ([None] if only is None else [])]  # type: ignore[list-item]
    for model in folder.tracked:
        known = [one for one in requests if model.owes(one)]
        since = model.doubt
        with suppress(StoreError):
            since = since or (register.log.last["time"] if not known and model.holds_barred() else None)
        if since and only is not None and (model.doubt or not _is_awaited(register, model)):
            known = list(requests)
        elif since and not known and only is None:
            pending.append(pending_in(model.name, model.next, {"request": None, "time": since}))
        pending += [pending_in(model.name, model.next, one) for one in known]
    pending += _overdue(Tickets(register.root)) if only is None else []
    first = {
        (one["request"] or one["since"], one["member"]): one for one in reversed(pending)
    }  # a repeat is the same request
    return sorted(first.values(), key=lambda one: (one["since"] or "", one["member"]))


def _overdue(tickets: Tickets) -> Iterator[Pending]:
    """Erasures that were accepted by OpenDSR, and that should have reached the log by now."""
    for id_ in tickets.open_ids():
        try:
            ticket = tickets.read(id_)
        except StoreError as error:
            yield pending_in("OpenDSR", str(error), {"request": id_, "time": None})
            continue
        if (
            ticket
            and ticket.type == "erasure"
            and ticket.people
            and (ticket.fault or ticket.due + _GRACE < time.time())
        ):
            next_ = (
                f"It was accepted, but cannot be carried out ({ticket.fault}). Ask its sender who is meant."
                if ticket.fault
                else "It was accepted, but not carried out. Start the service, with its certificate."
            )
            yield pending_in("OpenDSR", next_, {"request": id_, "time": timestamp(ticket.received)})
