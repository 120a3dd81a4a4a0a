"""The stores that a path stands for: one, or all those in a folder, at any depth."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from delible.errors import DamagedStoreError, InputError
from delible.evidence.outputs import has_log
from delible.messages import listed, notify
from delible.store.files.cache import Kept
from delible.store.files.current import Server
from delible.store.files.layout import Folder
from delible.store.files.rebuild import settings_in
from delible.store.files.transaction import Transaction, opened
from delible.store.records.table import Resources

#: The name of a store that was given by its own path.
ALONE = ""


class Member:
    """A store, with what is kept of it between calls."""

    def __init__(self, root: Path) -> None:
        self.root, self.kept = root, Kept()
        self.server = Server(root, self.kept)

    @contextmanager
    def opened(self, resources: Resources) -> Iterator[Transaction]:
        try:
            with opened(self.root, resources, self.kept) as transaction:
                yield transaction
        finally:
            self.server.drop_if_outdated()

    def id_name(self) -> str | None:
        """None if the manifest is damaged, which the verb will find out for itself."""
        with suppress(DamagedStoreError):
            if settings := settings_in(Folder(self.root).manifest().settings):
                return settings.schema.id_name
        return None


def find_stores(root: Path) -> dict[str, Path]:
    """By name. Links are followed, and a folder that cannot be read is an error: a store passed over keeps people."""
    if not root.is_dir() or (top := Folder(root)).is_store() or top.unfinished():
        return {ALONE: root}
    stores, others, seen = dict[str, Path](), [], set()
    for folder, inner, files in os.walk(root, onerror=_raise, followlinks=True):
        path, real = Path(folder), os.path.realpath(folder)
        name = path.relative_to(root).as_posix()
        if unfinished := (found := Folder(path)).unfinished():
            with found.locked():  # a running fit is waited for, and a killed one's rows are deleted
                found.clear_unfinished()
        if is_store := found.is_store():
            stores |= {} if real in seen else {name: path}
        elif real not in seen and (found.is_ensemble() or has_log(path)):
            others.append(name)
        elif broken := [
            str(path / file) for file in files if not (path / file).exists() and (path / file).is_symlink()
        ]:
            raise InputError(f"The link {listed(broken)} leads nowhere, and may be a store's. Mend or remove it.")
        inner[:] = [] if is_store or unfinished or real in seen else sorted(inner)
        seen.add(real)
    if stores and others:
        notify(f"Not reached, since they are networks and not stores: {listed(others)}.")
    return stores or {ALONE: root}


def _raise(error: OSError) -> None:
    raise error


@contextmanager
def all_opened(members: dict[str, Member], resources: Resources) -> Iterator[dict[str, Transaction]]:
    """Locks are taken in one order, so that two requests cannot wait for each other."""
    with ExitStack() as stack:
        order = sorted(members, key=lambda name: os.path.realpath(members[name].root))
        held = {name: stack.enter_context(members[name].opened(resources)) for name in order}
        yield {name: held[name] for name in members}


def within(name: str) -> str:
    """The start of a message about one of a folder's stores."""
    return f"In {name}: " if name != ALONE else ""
