"""A register's receipt: one signed document for a request, with a part for each store that has carried it out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from delible.disk import timestamp
from delible.errors import InputError
from delible.evidence import receipts
from delible.evidence.entries import Entry
from delible.evidence.receipts import Receipt
from delible.folder.folder import Folder
from delible.folder.loose import unknown_weights
from delible.folder.members.network import NetworkMember, names_in
from delible.folder.members.store import StoreMember
from delible.folder.pending import Pending, outstanding
from delible.messages import listed, notify, quoted

_COMPLETE = (
    "Each member of the folder has carried out this request, as its own guarantee says, or never held these people."
)
_PENDING = "This request is not complete. The members under `pending` may still hold these people."
_NOT_COVERED = "Models that are neither in the folder nor tracked in it, and any other files in the folder."


class Part(NamedTuple):
    store: StoreMember
    entry: Entry
    people: Sequence[str] = ()


def issue(
    folder: Folder, request: Entry, parts: Sequence[Part], pending: list[Pending], named: dict[str, Any] | None = None
) -> Receipt:
    """Only the first part names all the stores, so that the size is linear in them. `named` says who was meant."""
    signed: list[Receipt] = []
    for store, entry, own in parts:
        names = [store.name] if signed else [one.store.name for one in parts]
        stated = store.claims() | {"store": store.name, "folder": {"token": request["folder"], "stores": names}}
        signed.append(receipts.issue(store.log.key, entry, stated | ({"people": sorted(own)} if named else {}), 3))
    weights, tracked = unknown_weights(folder), folder.tracked
    limits = [_NOT_COVERED, *[f"These networks: {listed(weights, 20)}."] * bool(weights)]
    unsure = [one for one in tracked if isinstance(one, NetworkMember) and one.has_only_unlearned(*names_in(request))]
    statements = [*(one.where + one.claims()["statement"] for one in unsure), _PENDING if pending else _COMPLETE]
    stated = {"issued": timestamp(), "complete": not pending, "statement": " ".join(statements), "pending": pending}
    stated |= {"approximate": [one.name for one in unsure]} if unsure else {}
    stated |= {"tracked": [{"member": one.name, "guarantee": one.status()["guarantee"]} for one in tracked]}
    stated |= {"not_covered": limits, "stores": signed} | (named or {})
    facts = {name: value for name, value in request.items() if name not in ("rows", "subjects")}
    return receipts.issue(folder.require_register().log.key, facts, stated, 3)


def reissue(folder: Folder, reference: str) -> Receipt:
    """As the request now stands. Of several with this reference, it is the last that erased anyone."""
    register = folder.require_register()
    if not (entries := [one for one in register.requests() if one["request"] == reference]):
        raise InputError(f"The register of {folder.path} has no request {quoted(reference)}.", "unknown_request")
    erasing = [one for one in entries if one["erased"]]
    if len(erasing) > 1:
        notify(
            f"{len(erasing):,} erasures have this reference. The counts are the last one's, and `pending` is of all."
        )
    request, pending, parts = erasing[-1] if erasing else entries[0], outstanding(folder, entries), []
    for store in (one for one in folder.stores if one.name not in folder.troubles):
        own = store.log.history().sealed.values()
        parts += [Part(store, entry) for entry in own if entry.get("folder") == request["folder"]][-1:]
    return issue(folder, request, parts, pending)
