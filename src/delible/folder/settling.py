"""Making a folder ready for a verb: a register is founded, new stores join it, and those that are behind catch up."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from delible.errors import DamagedStoreError, InputError
from delible.evidence.entries import Entry
from delible.evidence.log import POINTER, Log
from delible.evidence.register import REGISTER, Register, find_register, is_register
from delible.folder.adopting import BarList, adopt, list_of
from delible.folder.folder import Folder
from delible.folder.following import follow
from delible.folder.members.store import StoreMember
from delible.folder.plan import check_id_columns
from delible.messages import counted, listed, notify
from delible.store.files.layout import StoreFolder


def refuse_under_register(path: Path) -> None:
    if (above := find_register(path)) and above.parent.resolve() != path.resolve():
        raise InputError(f"{path} is under the register of {above.parent}, and registers do not nest.")


@contextmanager
def founded(folder: Folder) -> Iterator[Register]:
    """A register for a folder that has none. It takes the key of the store that has barred the most."""
    refuse_under_register(folder.path)
    if inner := folder.contents.registers:
        raise InputError(f"{folder.path} holds the register {listed(inner)}, and registers do not nest.")
    check_id_columns(folder.stores)
    register = Register(folder.path / REGISTER)
    folder.refuse_orphans()
    sources = [one for store in folder.stores if (one := list_of(store, None))]
    if folder.troubles and not sources:
        raise next(iter(folder.troubles.values()))
    register.make_folders()
    with register.locked():
        if not is_register(register.root):  # another process may have come first
            register.log.abandon()
            choose_key(register, sources)
            state = {"id": secrets.token_hex(8), "changed": 0}
            register.write(
                register.log.sealed(1, "init", {"rows": 0, "subjects": 0, "changes": state}, [], None), state
            )
        folder.register = register
        yield register


def choose_key(register: Register, sources: Sequence[BarList]) -> None:
    """A key that is kept outside the folder comes first, so that it stays there."""
    keys = [one.watch.key for one in sorted(sources, key=lambda one: -one.watch.barred.size)]
    if not keys:
        register.log.create_key(register.root / "files")
    elif register.log.key_if_here not in keys:
        register.log.take_key(keys[0], register.root / "files")


def settle(folder: Folder, enrol: bool = True) -> None:
    """Before a change. A fault in a whole folder's store is only noted. Without `enrol`, the change marks new ones."""
    register = folder.register
    assert register
    standings, known = folder.standings(), register.part("member")
    usable = [one for one in folder.stores if one.name not in folder.troubles and not one.is_numbered]
    strangers = [one for one in usable if standings[one.name] == "stranger" and list_of(one, None)]
    names = {folder.name_of(one) for one in folder.stores if not one.is_numbered}
    changes: dict[str, Any] = {f"member/{name}": {"kind": "store"} for name in names if name not in known}
    if folder.is_whole:  # a store that was renamed, or an export that was deleted
        here = {*names, *folder.missing(), *(one.name for one in folder.tracked)}
        changes |= {f"member/{name}": None for name in known.keys() - here}
    if strangers or changes:
        adopt(
            folder,
            strangers,
            "join",
            {"members": sorted({*(names - known.keys()), *map(folder.name_of, strangers)})},
            changes,
        )
    for store in usable:
        if standings[store.name] == "current" and not register.unfinished:
            continue
        with folder.noting(store):
            if not enrol and standings[store.name] == "stranger":
                with store.locked():
                    if not register.log.barred.lacking_in(store.log.barred) and not store.held(
                        register.guard(store.id_column)
                    ):
                        continue
            _follow(folder, store)
    if register.unfinished:
        finish(folder.whole())


def heed_register(folder: Folder) -> None:
    """Before a change to some of a register's stores. Without a sound one they go by their own lists, and say so."""
    try:
        if folder.register and not all(one.is_numbered for one in folder.stores):
            folder.standings()
        else:
            folder.register = None
            if any(os.path.exists(one.store.root / "log" / POINTER) for one in folder.stores):
                folder.refuse_orphans()
    except DamagedStoreError as error:
        folder.register = None
        notify(str(error))
    if folder.register:
        settle(folder)
        if folder.troubles:
            raise next(iter(folder.troubles.values()))


def finish(folder: Folder) -> None:
    """Carry the register's last entries to each of its stores. Nothing else is mended, so a reader may do this."""
    register = folder.register
    assert register
    known = register.part("member")
    if (last := register.log.last)["action"] == "retire":
        delete_retired(folder, last)
    for store in folder.stores:
        if store.name in known and not store.is_numbered:
            with folder.noting(store):
                _follow(folder, store)
    register.unfinished = False


def _follow(folder: Folder, store: StoreMember) -> None:
    assert folder.register
    if erased := follow(folder.register, store, folder.name_of(store))["erased"]:
        notify(f"{store.where}Erased {counted(erased, 'person', 'people')}, to catch up with the register.")


def delete_retired(folder: Folder, entry: Entry) -> None:
    """It may be the second try. A newer store of that name has another head."""
    if "head" not in entry:
        return
    files = StoreFolder(folder.path / entry["member"])
    with suppress(DamagedStoreError):
        if (head := Log(files.root / "log").head) and head.seal != entry["head"]:
            return
    if files.root.is_dir():
        with files.locked() if (files.root / "log").is_dir() else nullcontext():
            files.delete()
    folder.stores = [one for one in folder.stores if one.name != entry["member"]]


def remark_on_bypassing(*roots: Path) -> None:
    """After a request that went to a member, and not to the registers of these folders."""
    where = listed(roots)
    notify(f"No register has this request, so other and later models may hold these people. Send it to {where} too.")
