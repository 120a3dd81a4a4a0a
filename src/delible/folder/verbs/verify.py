"""`verify`: each member by itself; then the members against the register, or each other; and receipts against those."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from delible.errors import StoreError
from delible.evidence.checks import Inspected, Witness
from delible.evidence.outcome import Verification, check, verification
from delible.evidence.receipt_checks import check_receipts
from delible.evidence.receipts import Receipt
from delible.folder.checks import check_folder
from delible.folder.folder import Folder
from delible.folder.members.protocol import ALONE, LoggedMember, Member
from delible.progress import track


def verify_members(
    members: Sequence[Member], absent: list[str], saved: dict[Path, Receipt], folder: Folder | None = None
) -> tuple[Verification, dict[str, Inspected]]:
    found = {member.name: member.verify(absent) for member in track(members, "Checking", len(members))}
    checks = [one | ({} if name == ALONE else {"store": name}) for name in found for one in found[name].checks]
    witnesses = [one.witness for one in found.values() if one.witness]
    unread = len(witnesses) < sum(isinstance(member, LoggedMember) for member in members)
    if folder:
        more, vouching = check_folder(folder, found, absent)
        checks, witnesses = checks + more, witnesses + vouching
    if saved and (unread or not witnesses):
        checks.append(check("receipt", False, "Receipts cannot be checked without the store's files and key."))
    elif saved:
        checks.append(check("receipt", *check_receipts(saved, witnesses, absent, ALONE not in found)))
    alone = found[ALONE].status if ALONE in found else None
    result = verification(checks, alone["fingerprint"] if alone else None)
    result.approximate = [one["store"] for one in checks if one["check"] == "approximate"]
    result.reserves = _reserves({one["check"] for one in checks}, found, witnesses)
    return result, found


def verify_folder(
    folder: Folder, absent: list[str], saved: dict[Path, Receipt]
) -> tuple[Verification, list[Member], dict[str, Inspected]]:
    members: list[Member] = [*folder.stores]
    with suppress(StoreError):  # which the register's own check reports
        members += folder.tracked
    result, found = verify_members(members, absent, saved, folder)
    return result, members, found


def _reserves(checks: set[str], found: dict[str, Inspected], witnesses: Sequence[Witness]) -> list[str]:
    reserves = ["with a gap in the log"] * any(one.history.given_up() for one in witnesses)
    reserves += ["with tracked models taken on trust"] * any(
        (one.status or {}).get("guarantee") == "declared" for one in found.values()
    )
    reserves += ["with people whom no link names"] * ("unlinked" in checks)
    return reserves + ["but for the files that are not covered"] * ("uncovered" in checks)
