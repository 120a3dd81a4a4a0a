"""`retire`: a member leaves the folder. The register keeps whom it barred, and what its receipts need."""

import json
from contextlib import suppress
from typing import Any

from delible.errors import DamagedStoreError, InputError
from delible.evidence.checks import Witness
from delible.evidence.history import History
from delible.evidence.log import Log
from delible.evidence.register import REQUESTS, Register
from delible.folder.adopting import adopt, held_by_right, list_of
from delible.folder.folder import Folder
from delible.folder.members.network import tracked_member
from delible.folder.settling import finish
from delible.messages import listed, notify, quoted


def retire(folder: Folder, name: str) -> dict[str, Any]:
    register, name = folder.require_register(), name.rstrip("/")
    if not (record := register.part("member").get(name)):
        raise InputError(
            f"There is no member {quoted(name)}. The members are {listed(sorted(register.part('member')), 20)}.",
            "unknown_member",
        )
    facts: dict[str, Any] = {"member": name}
    changes: dict[str, Any] = {f"member/{name}": None}
    if store := next((one for one in folder.stores if one.name == name), None):
        if (source := list_of(store, None)) and source.history:
            if held := held_by_right(source, source.history, folder):
                raise InputError(
                    f"{name} alone bars {listed(sorted(set(held)), 20)}, whom other stores still hold. Without it, a "
                    "new model would take them in. Send them to `forget` or to `readmit` on the folder first.",
                    "held_elsewhere",
                )
            erasures = [one for one in source.history.sealed.values() if one["action"] in REQUESTS]
            saved = register.save(json.dumps(erasures).encode())
            changes[f"retired/{register.log.last['entry'] + 1}"] = {"file": saved, "key": source.watch.key.name}
        facts["head"] = ""
        with suppress(DamagedStoreError):
            facts["head"] = head.seal if (head := Log(store.store.root / "log").head) else ""
        folder.stores.remove(store)
        register.unfinished = True
        adopt(folder, [store], "retire", facts, changes)
        finish(folder)
        store.store.cache.wipe_unless(None)
        if store.store.root.exists():
            notify(f"{store.store.root} holds files that are not the store's. They are left for you to remove.")
        return {"member": name, "kind": "store"}
    model = tracked_member(name, record, register)
    model.delete()
    register.record("retire", facts, changes, followed=model.kind == "tracked")
    finish(folder)
    return {"member": name, "kind": model.kind}


def retired_witnesses(register: Register) -> list[Witness]:
    """They vouch for old receipts."""
    watches, witnesses = {one.key.name: one for one in register.watches()}, []
    for record in register.part("retired").values():
        entries, watch = {one["entry"]: one for one in json.loads(register.load(record))}, watches[record["key"]]
        witnesses.append(Witness(watch.key, History(register.root, 0, entries, entries), "", watch.barred))
    return witnesses
