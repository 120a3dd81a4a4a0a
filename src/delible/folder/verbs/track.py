"""`track`: recording who is in a model that delible cannot change, so that a request says when it needs replacing."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delible.disk import timestamp
from delible.errors import InputError
from delible.evidence.absence import shapes_of
from delible.evidence.guard import Guard
from delible.evidence.register import Register
from delible.evidence.watch import Watch
from delible.exact.ids import TEXT
from delible.folder.folder import Folder
from delible.folder.members.store import StoreMember
from delible.folder.members.tracked import hash_of, list_people
from delible.folder.pending import outstanding
from delible.folder.settling import finish
from delible.messages import VerbResult, counted, notify, quoted, setting


def track(folder: Folder, name: str, ids: list[str], file: Path | None) -> VerbResult:
    register = folder.require_register()
    if not name.strip() or len(name) > 200 or not name.isprintable():
        raise InputError("A member's name is a printable text of 1 to 200 characters.")
    if register.part("member").get(name, {}).get("kind", "tracked") != "tracked":
        raise InputError(f"{quoted(name)} is the name of a store or an export in the folder. Choose another.")
    if not ids:
        raise InputError("The list of ids is empty, as after a failed export. A model holds somebody.")
    array, old = pa.array(ids, TEXT), next((one for one in folder.tracked if one.name == name), None)
    record: dict[str, Any] = {"kind": "tracked", "hash": file and hash_of(file), "path": file and _way(folder, file)}
    people, barred = list_people(register, array), _barred(register, array)
    was_pending = any(one["member"] == name for one in outstanding(folder)) if old else False
    # A file that once held an erased person always will.
    stale = sorted({*old.record.get("stale", ()), *[old.record.get("hash") or ""] * was_pending} - {""}) if old else []
    if unchanged := record["hash"] in stale or bool(was_pending and old and old.record.get("hash") and not file):
        notify(
            f"This is the file that held erased people, or none was given, so {name} stays pending. Give the new "
            f"model's {setting('file')}."
        )
        if old and "file" in old.record:
            people = Guard([people]).plus(old.people).watches[0]
            record |= {key: old.record[key] for key in ("hash", "path") if not file}
    if barred:
        notify(
            f"The list has {counted(barred, 'person', 'people')} who had been erased, so {name} is pending. Use "
            "`filter`."
        )
    record |= {"stale": stale, "clear": register.log.last["entry"]}
    if unchanged or barred:
        record |= {
            "clear": old.record["clear"] if old else record["clear"],
            "doubt": (old and old.record.get("doubt")) or timestamp(),
        }
    _record(register, name, record, people, shapes_of(array), followed=old is None)
    finish(folder)
    pending = [one for one in outstanding(folder) if one["member"] == name]
    facts = {"member": name, "guarantee": "declared", "people": len(ids), "hash": record["hash"]}
    return VerbResult(facts | {"complete": not pending, "pending": pending})


def track_export(folder: Folder, store: StoreMember, file: Path) -> None:
    """Hold the store. `folder` is the one that the verb was given."""
    register = folder.register
    assert register
    ids, name = pa.concat_arrays(list(store.ids())), _way(folder, file)
    record = {"kind": "export", "hash": hash_of(file), "path": name, "clear": register.log.last["entry"]}
    record |= {"store": folder.name_of(store), "entry": store.log.last["entry"]}
    if register.part("member").get(name, record)["kind"] == "export":
        _record(
            register, name, record, list_people(register, ids, register.link_named(store.id_column)), shapes_of(ids)
        )


def _barred(register: Register, ids: pa.Array) -> int:
    found, emails = register.guard(None).among(ids), ids.filter(pc.match_substring(ids, "@"))
    for column in register.columns:
        found |= register.guard(column).among(emails)
    return len(found)


def _way(folder: Folder, file: Path) -> str:
    assert folder.register
    return Path(os.path.relpath(file.resolve(), folder.register.root.parent.resolve())).as_posix()


def _record(
    register: Register, name: str, record: dict[str, Any], people: Watch, shapes: set[str], followed: bool = False
) -> None:
    """Stores follow a model's first entry, so that they can tell a repair its name."""
    record = record | {"file": register.save(people.barred.packed + people.forms.packed), "people": people.barred.size}
    facts = {"member": name, "people": people.barred.size}
    register.record("track", facts, {f"member/{name}": record | {"shapes": sorted(shapes)}}, followed=followed)
