"""`repair` of a folder: the register is made whole from its stores, and then each store from the register."""

import os
from functools import partial
from typing import Any

from delible.disk import make_private_folder
from delible.errors import DamagedStoreError
from delible.evidence.entries import MARK, entry_numbers
from delible.evidence.history import History
from delible.evidence.log import Log
from delible.evidence.register import REGISTER, Register
from delible.evidence.remedies import Remedies
from delible.folder.adopting import adopt
from delible.folder.folder import Folder
from delible.folder.following import follow
from delible.folder.members.protocol import ALONE
from delible.folder.members.store import StoreMember
from delible.folder.mending import mend_register
from delible.folder.pending import outstanding
from delible.folder.plan import check_id_columns
from delible.folder.settling import delete_retired, founded, settle
from delible.messages import VerbResult, counted, notify
from delible.store.verbs.repair import repair


def repair_in(folder: Folder, remedies: Remedies) -> dict[str, Any]:
    if folder.is_alone and not os.path.isdir(folder.path / REGISTER):
        try:
            folder.standings() if folder.register else folder.refuse_orphans()
        except DamagedStoreError as error:
            folder.register = None
            notify(str(error))
        return _caught_up(folder, folder.stores[0], _repair_store(folder, folder.stores[0], remedies))
    folder.stores = [one for one in folder.stores if one.name != ALONE]
    check_id_columns(folder.stores)
    if folder.register:
        folder.require_register()
        return _repair_folder(folder, remedies)
    if folder.contents.registers or not (
        os.path.isdir(folder.path / REGISTER) or any(map(folder.mark_of, folder.stores))
    ):
        with founded(folder):
            return _repair_folder(folder, remedies)
    (register := Register(folder.path / REGISTER)).make_folders()
    with register.locked() as folder.register:
        return _repair_folder(folder, remedies)


def _repair_folder(folder: Folder, remedies: Remedies) -> VerbResult:
    """A store that cannot be mended does not stop the others: it is pending."""
    register = folder.register
    assert register
    findings, repaired, results = mend_register(folder, register, remedies), [], []
    folder.troubles.clear()
    if register.log.last["action"] == "retire":
        delete_retired(folder, register.log.last)
    for store in folder.stores:
        with folder.noting(store):
            repaired.append((store, _repair_store(folder, store, remedies)))
    for store, result in repaired:  # only now has the register taken in every store's list
        with folder.noting(store):
            results.append(dict[str, Any](store=store.name) | _caught_up(folder, store, result))
    settle(folder)
    pending = outstanding(folder)
    for name, fault in folder.troubles.items():
        notify(f"{name} could not be repaired. {fault}")
    totals = {key: sum(one[key] for one in results) for key in ("erased_again", "rows_removed")}
    return VerbResult(
        totals | {"findings": findings, "stores": results, "complete": not folder.troubles, "pending": pending}
    )


def _repair_store(folder: Folder, store: StoreMember, remedies: Remedies) -> dict[str, Any]:
    """With the help of the folder's register, if that is sound."""
    register, root, found = None if store.is_numbered else folder.register, store.store.root, []
    if store.store.folder.is_store():
        make_private_folder(root / "log")
    with store.store.locked(folder.resources) as transaction:
        if register and _restore_key(register, transaction.log, remedies.new_key):
            found = ["The log's key was lost, and the register's copy has taken its place."]
        result = repair(transaction, remedies, partial(_vouched, register))
    if register and register.standing(folder.mark_of(store)) == "stranger":
        name = folder.name_of(store)
        adopt(folder, [store], "join", {"members": [name]}, {f"member/{name}": {"kind": "store"}})
    return result | {"findings": result["findings"] + found}


def _caught_up(folder: Folder, store: StoreMember, result: dict[str, Any]) -> dict[str, Any]:
    if store.is_numbered or not folder.register:
        return result
    done = follow(folder.register, store, folder.name_of(store), thorough=True)
    found = f"{counted(done['erased'], 'person', 'people')} whom the register bars had to be erased."
    changes = {
        "erased_again": result["erased_again"] + done["erased"],
        "rows_removed": result["rows_removed"] + done["rows_removed"],
        "findings": result["findings"] + [found] * bool(done["erased"]),
    }
    with store.locked():
        return result | store.status() | changes


def _restore_key(register: Register, log: Log, new_key: bool) -> bool:
    if (key := log.key_if_here) and log.is_keyed_by(key):
        return False
    keys = [watch.key for watch in register.watches()]
    key = next(filter(log.is_keyed_by, keys), None) or (keys[0] if new_key or not entry_numbers(log.folder) else None)
    if key:
        log.take_key(key)
    return key is not None and log.is_keyed_by(key)


def _vouched(register: Register | None, history: History) -> int:
    """How many of its requests the store has been through, or has missed, and cannot show."""
    marks = [entry[MARK]["entry"] for entry in history.entries.values() if MARK in entry]
    tokens = {entry.get("folder") for entry in history.entries.values()}
    requests = register.requests() if register else []
    return sum(one["entry"] > min(marks, default=0) and one["folder"] not in tokens for one in requests)
