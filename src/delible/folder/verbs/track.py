"""`track`: recording who is in a model that delible cannot change, so that a request says when it needs replacing."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from delible.disk import timestamp
from delible.errors import InputError
from delible.evidence.absence import shapes_of
from delible.evidence.guard import Guard
from delible.evidence.register import Register
from delible.evidence.watch import Watch
from delible.exact.ids import TEXT
from delible.folder.folder import Folder
from delible.folder.members.store import StoreMember
from delible.folder.members.tracked import columns_for, hash_of, list_people, way_to
from delible.folder.pending import outstanding
from delible.folder.settling import finish
from delible.messages import VerbResult, counted, notify, quoted, setting


def track(folder: Folder, name: str, ids: list[str], file: Path | None) -> VerbResult:
    register = folder.require_register()
    if not name.strip() or len(name) > 200 or not name.isprintable():
        raise InputError("A member's name is a printable text of 1 to 200 characters.")
    if register.part("member").get(name, {}).get("kind") in ("store", "export"):
        raise InputError(f"{quoted(name)} is the name of a store or an export in the folder. Choose another.")
    if not ids:
        raise InputError("The list of ids is empty, as after a failed export. A model holds somebody.")
    array, old = pa.array(ids, TEXT), next((one for one in folder.tracked if one.name == name), None)
    columns = columns_for(register, ids)
    record: dict[str, Any] = {
        "kind": "tracked",
        "hash": file and hash_of(file),
        "path": file and way_to(register, file),
    }
    record |= {"columns": columns, "clear": register.log.last["entry"]}
    people, is_stale = list_people(register.log.key, ids, columns), False
    if old:
        earlier = old.record
        if not file:
            record |= {key: earlier.get(key) for key in ("hash", "path")}
        # A file that once held an erased person always will, and the same file holds all that it did.
        has_erased = any(map(old.owes, register.requests()))
        record["stale"] = sorted({*earlier.get("stale", ()), *[earlier.get("hash") or ""] * has_erased} - {""})
        is_stale = record["hash"] in record["stale"]
        if record["hash"] and record["hash"] == earlier.get("hash") and "file" in earlier:
            people = Guard([people]).plus(old.people).watches[0]
    barred = len({id_ for column in [None, *columns] for id_ in register.guard(column).among(array)})
    if is_stale:
        notify(
            f"This is a file that held erased people, so {name} stays pending. Give the new model's {setting('file')}."
        )
    if barred:
        notify(
            f"The list has {counted(barred, 'person', 'people')} who had been erased, so {name} is pending. Use "
            "`filter`."
        )
    if is_stale or barred:
        record["doubt"] = (old and old.record.get("doubt")) or timestamp()
        record["clear"] = old.record["clear"] if old else record["clear"]
        record["stale"] = sorted({*record.get("stale", ()), record["hash"] or ""} - {""})
    _record(register, name, record, people, shapes_of(array), followed=True)
    finish(folder)
    pending = [one for one in outstanding(folder) if one["member"] == name]
    facts = {"member": name, "guarantee": "declared", "people": len(ids), "hash": record["hash"]}
    return VerbResult(facts | {"complete": not pending, "pending": pending})


def track_export(folder: Folder, store: StoreMember, file: Path) -> None:
    """Hold the store. `folder` is the one that the verb was given."""
    register = folder.register
    assert register
    ids, name = pa.concat_arrays(list(store.ids())), way_to(register, file)
    record = {"kind": "export", "hash": hash_of(file), "path": name, "clear": register.log.last["entry"]}
    columns = [column] if (column := folder.link_of(store)) else []
    record |= {"store": folder.name_of(store), "entry": store.log.last["entry"], "columns": columns}
    if register.part("member").get(name, record)["kind"] == "export":
        _record(register, name, record, list_people(register.log.key, ids.to_pylist(), columns), shapes_of(ids))


def _record(
    register: Register, name: str, record: dict[str, Any], people: Watch, shapes: set[str], followed: bool = False
) -> None:
    """Stores follow a tracked model's entries, so that they can tell a repair of a list that it lacks."""
    record = record | {"file": register.save(people.packed), "people": people.barred.size}
    facts = {"member": name, "people": people.barred.size}
    register.record("track", facts, {f"member/{name}": record | {"shapes": sorted(shapes)}}, followed=followed)
