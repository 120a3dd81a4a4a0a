"""`verify`: each member by itself, the stores against each other's logs, and receipts against those."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from delible.errors import StoreError
from delible.evidence.barred import Barred
from delible.evidence.checks import Inspected, Witness
from delible.evidence.outcome import Check, Verification, check, verification
from delible.evidence.receipt_checks import check_receipts
from delible.evidence.receipts import Receipt
from delible.folder.members.protocol import ALONE, Member
from delible.folder.members.store import StoreMember
from delible.messages import listed
from delible.store.records.search import find_barred


def verify(
    members: Sequence[Member], absent: list[str], saved: dict[Path, Receipt]
) -> tuple[Verification, dict[str, Inspected]]:
    found = {member.name: member.verify(absent) for member in members}
    checks = [one | ({} if name == ALONE else {"store": name}) for name in found for one in found[name].checks]
    witnesses = {name: one.witness for name, one in found.items() if one.witness}
    if len(stores := [member for member in members if isinstance(member, StoreMember)]) > 1:
        checks.append(_crosscheck(stores, witnesses))
    if saved and len(witnesses) < len(found):
        checks.append(check("receipt", False, "Receipts cannot be checked without the store's files and key."))
    elif saved:
        checks.append(check("receipt", *check_receipts(saved, [*witnesses.values()], absent, ALONE not in found)))
    alone = found[ALONE].status if ALONE in found else None
    return verification(checks, alone["fingerprint"] if alone else None), found


def _crosscheck(members: list[StoreMember], witnesses: dict[str, Witness]) -> Check:
    """A store can be sound by itself and still hold someone who was erased from the folder.

    It may have been rolled back with its log, or fitted later from an old table, or missed by a killed request.
    """
    try:
        held = {one.name: _held(one, witnesses) for one in members if one.name in witnesses}
    except StoreError as error:
        return check("folder", False, str(error))
    if faults := [f"{name} has {listed(ids)}" for name, ids in held.items() if ids]:
        detail = f"Erased from the folder, but {'; '.join(faults)}. Send those ids to `forget` on the folder again."
        return check("folder", False, detail)
    if len(witnesses) < len(members):
        return check("folder", False, "Not every store's records and key could be read.")
    return check("folder", True, "No store has anyone whom another's log shows as erased from the folder.")


def _held(member: StoreMember, witnesses: dict[str, Witness]) -> list[str]:
    """Its ids that were erased by a request to the folder which its own log lacks."""
    tokens = {entry.get("folder") for entry in witnesses[member.name].history.sealed.values()}
    with member.locked() as transaction:
        shards, resources = transaction.snapshot().table.shards, member.resources
        found = [find_barred(shards, _missed(other, tokens), other.key, resources) for other in witnesses.values()]
    return sorted({id_ for some in found for id_ in some})


def _missed(witness: Witness, tokens: set[str | None]) -> Barred:
    entries = [entry for entry in witness.history.sealed.values() if "folder" in entry]
    latest = {name: entry["folder"] for entry in entries for name in entry["pseudonyms"]}
    names = [name for name, token in latest.items() if token not in tokens]
    return Barred.of(compress(names, witness.barred.holds(names)))
