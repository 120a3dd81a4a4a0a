"""The plain data that a store's pages are drawn from. Their modules load matplotlib, so only when they are needed."""

from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from delible.errors import StoreError
from delible.evidence.checks import Inspected, spans
from delible.evidence.outcome import Verification
from delible.folder.folder import Folder
from delible.folder.loose import uncovered
from delible.folder.members.protocol import Member
from delible.folder.members.store import StoreMember, claims_of
from delible.folder.pending import outstanding
from delible.folder.verbs.status import requests_of
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.verbs.show import show


def model_page(transaction: StoreTransaction, snapshot: Snapshot) -> str:
    shown, log = show(snapshot, transaction.resources), transaction.log
    return resolve_name(snapshot.model.PAGE)(shown, log.history().shown(), log.barred.size, claims_of(snapshot))


def evidence_page(result: Verification, members: Sequence[Member], found: dict[str, Inspected], folder: Folder) -> str:
    from delible.report import evidence

    register = None
    with suppress(StoreError):  # which a failed check reports
        if folder.register and folder.is_whole:
            register = requests_of(folder.register) | {
                "pending": outstanding(folder),
                "key": folder.register.log.key.public_pem(),
            }
            register |= {
                "entries": folder.register.history.shown(),
                "unchecked": spans(folder.register.history.given_up()),
            }
    facts = [_facts(one.name or folder.path.name, one, found[one.name], folder) for one in members]
    return evidence.evidence_page(result, facts, register, uncovered(folder))


def _facts(name: str, member: Member, inspected: Inspected, folder: Folder) -> dict[str, Any]:
    """Of a member that is damaged, some are None."""
    _, status, history, witness = inspected
    return {
        "name": name,
        "status": status,
        "claims": status and member.claims(),
        "entries": history.shown() if history else [],
        "unchecked": spans(history.given_up()) if history else "",
        "by_itself": _has_own_requests(member, inspected, folder),
        "barred": witness and witness.barred.size,
        "key": witness and witness.key.public_pem(),
    }


def _has_own_requests(member: Member, inspected: Inspected, folder: Folder) -> bool:
    """An ensemble logs the register's requests as its own, so it is told by whom it bars."""
    if isinstance(member, StoreMember):
        entries = inspected.history.entries.values() if inspected.history else ()
        return any(one["action"] == "forget" and "folder" not in one for one in entries)
    own = inspected.witness
    return bool(own and folder.register and own.barred.lacking_in(folder.register.log.barred))
