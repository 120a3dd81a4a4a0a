"""Checking a folder's stores against each other's logs.

A store can be sound by itself and still hold someone who was erased from the folder: if it was rolled back with its
log, or fitted later from an old table, or if a request was killed before reaching it.
"""

from itertools import compress

from delible.errors import StoreError
from delible.evidence.barred import Barred
from delible.evidence.checks import Witness
from delible.evidence.outcome import Check, check
from delible.messages import listed
from delible.store.members import Member
from delible.store.searching import find_barred
from delible.store.table import Resources


def crosscheck(members: dict[str, Member], witnesses: dict[str, Witness], resources: Resources) -> Check:
    try:
        held = {name: _held(members[name], name, witnesses, resources) for name in witnesses}
    except StoreError as error:
        return check("folder", False, str(error))
    if faults := [f"{name} has {listed(ids)}" for name, ids in held.items() if ids]:
        detail = f"Erased from the folder, but {'; '.join(faults)}. Send those ids to `forget` on the folder again."
        return check("folder", False, detail)
    if len(witnesses) < len(members):
        return check("folder", False, "Not every store's records and key could be read.")
    return check("folder", True, "No store has anyone whom another's log shows as erased from the folder.")


def _held(member: Member, name: str, witnesses: dict[str, Witness], resources: Resources) -> list[str]:
    """Its ids that a request to the folder erased, but for people whom it has readmitted."""
    with member.opened(resources) as transaction:
        shards, found = transaction.snapshot().table.shards, set[str]()
        for other in (witnesses[one] for one in witnesses if one != name):
            found.update(find_barred(shards, _erased_from_folder(other), other.key, resources))
    entries = witnesses[name].history.sealed.values()
    readmitted = Barred.of(one for entry in entries if entry["action"] == "add" for one in entry["pseudonyms"])
    return sorted(found - set(readmitted.among(list(found), witnesses[name].key)))


def _erased_from_folder(witness: Witness) -> Barred:
    entries = witness.history.sealed.values()
    names = [name for entry in entries if entry.get("whole_folder") for name in entry["pseudonyms"]]
    return Barred.of(compress(names, witness.barred.holds(names)))
