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
from delible.store.records.search import find_barred
from delible.store.records.table import Resources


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
    """Its ids that were erased by a request to the folder which its own log lacks."""
    tokens = {entry.get("folder") for entry in witnesses[name].history.sealed.values()}
    with member.opened(resources) as transaction:
        shards = transaction.snapshot().table.shards
        found = [find_barred(shards, _missed(other, tokens), other.key, resources) for other in witnesses.values()]
    return sorted({id_ for some in found for id_ in some})


def _missed(witness: Witness, tokens: set[str | None]) -> Barred:
    entries = [entry for entry in witness.history.sealed.values() if "folder" in entry]
    latest = {name: entry["folder"] for entry in entries for name in entry["pseudonyms"]}
    names = [name for name, token in latest.items() if token not in tokens]
    return Barred.of(compress(names, witness.barred.holds(names)))
