"""What a verb works on: the members that a path stands for, and the register that they are under."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from delible.errors import InputError, StoreError
from delible.evidence.entries import MARK
from delible.evidence.guard import Guard
from delible.evidence.history import read_history
from delible.evidence.register import Register, Standing, find_register, gone_error
from delible.evidence.watch import Watch
from delible.folder.discovery import discover
from delible.folder.members.network import tracked_member
from delible.folder.members.protocol import ALONE, Member
from delible.folder.members.store import StoreMember
from delible.folder.members.tracked import TrackedMember, way_to
from delible.store.files.opened import OpenStore
from delible.store.records.table import Resources

#: Gives the store at a path, with what is kept of it between calls.
Opener = Callable[[Path], OpenStore]


class Folder:
    """If there is a register, its lock is held."""

    def __init__(self, path: Path, opener: Opener, resources: Resources, register: Register | None) -> None:
        self.path, self.resources, self.register, self._opener = path, resources, register, opener
        self.contents = discover(path)
        stores = self.contents.stores or ({} if self.is_whole else {ALONE: path})
        self.stores = [StoreMember(name, opener(root), resources) for name, root in stores.items()]
        self.troubles: dict[str, StoreError] = {}  # by name, why a store cannot be used now

    @property
    def is_whole(self) -> bool:
        """Whether it is the register's own folder, and not a store or a folder within that."""
        own = self.register.root.parent if self.register else None
        return own is not None and (own == self.path or own.resolve() == self.path.resolve())

    @property
    def is_alone(self) -> bool:
        return [one.name for one in self.stores] == [ALONE]

    def whole(self) -> "Folder":
        assert self.register
        return self if self.is_whole else Folder(self.register.root.parent, self._opener, self.resources, self.register)

    def require_register(self) -> Register:
        if not self.register or not self.is_whole:
            where = (
                f"Its register is that of {self.register.root.parent}."
                if self.register
                else "`delible init` makes one."
            )
            raise InputError(f"This takes a folder with a register, and {self.path} is not one. {where}", "no_register")
        return self.register

    @property
    def tracked(self) -> list[TrackedMember]:
        """The members that are not stores. An export that was deleted is none."""
        if not self.register or not self.is_whole:
            return []
        records = self.register.part("member")
        own = {one.get("path") for one in records.values()}
        for name in (one for one in self.contents.networks if one not in records):
            if (path := way_to(self.register, self.path / name)) not in own:
                records[name] = {"kind": "ensemble", "path": path, "clear": 0}
        members = [
            tracked_member(name, one, self.register) for name, one in sorted(records.items()) if one["kind"] != "store"
        ]
        return [one for one in members if one.kind != "export" or (one.path and one.path.exists())]

    def missing(self) -> list[str]:
        """The register's stores that are not here, under any name."""
        known = self.register.part("member") if self.register and self.is_whole else {}
        if lacking := {name for name in known if known[name]["kind"] == "store"} - {one.name for one in self.stores}:
            lacking -= {mark["name"] for one in self.stores if one.name not in known and (mark := self.mark_of(one))}
        return sorted(lacking)

    def name_of(self, store: StoreMember) -> str:
        """As the register knows it."""
        assert self.register
        for absolute in (os.path.abspath, os.path.realpath):
            with suppress(ValueError):
                return Path(absolute(store.store.root)).relative_to(absolute(self.register.root.parent)).as_posix()
        return (self.mark_of(store) or {}).get("name", store.store.root.name)

    def link_of(self, member: Member) -> str | None:
        """The linked column, if the member is a store whose ids are its values."""
        return self.register.link_named(member.id_column) if self.register and isinstance(member, StoreMember) else None

    def mark_of(self, store: StoreMember) -> dict[str, Any] | None:
        """What it remembers of its register. If it is damaged, it is noted among the `troubles`."""
        with self.noting(store), store.locked():
            return store.log.last.get(MARK)
        return read_history(store.store.root / "log", None).latest(MARK)

    @contextmanager
    def noting(self, store: StoreMember) -> Iterator[None]:
        """A fault of this store's ends the block, and is noted in place of being raised."""
        try:
            yield
        except StoreError as error:
            self.troubles[store.name] = error

    def refuse_orphans(self) -> None:
        """Raise if a store remembers a register that is gone."""
        for store in self.stores:
            if self.mark_of(store) and not find_register(store.store.root):
                raise gone_error(store.store.root)

    def standings(self) -> dict[str, Standing]:
        """Raises if the register is older than a store."""
        assert self.register
        standings = {one.name: self.register.standing(self.mark_of(one)) for one in self.stores}
        if "ahead" in standings.values():
            raise self.register.outdated()
        return standings

    def guard(self, id_column: str | None) -> Guard:
        """The register's lists, and the own lists of the stores that it does not speak for."""
        guard, standings = Guard(), {}
        if not self.register:
            self.refuse_orphans()
        else:
            guard, standings = self.register.guard(id_column), self.standings()
        for store in self.stores:
            if not self.is_whole or standings[store.name] == "stranger":
                with store.locked():
                    store.status()
                    guard = guard.plus(Watch.of(store.log))
        return guard
