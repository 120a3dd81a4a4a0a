"""The stores that a path stands for: one, or all those in a folder, at any depth."""

import os
from pathlib import Path

from delible.errors import InputError
from delible.evidence.outputs import has_log
from delible.folder.members.protocol import ALONE
from delible.messages import listed, notify
from delible.store.files.layout import StoreFolder


def find_stores(root: Path) -> dict[str, Path]:
    """By name. Links are followed, and a folder that cannot be read is an error: a store passed over keeps people."""
    if not root.is_dir() or (top := StoreFolder(root)).is_store() or top.unfinished():
        return {ALONE: root}
    stores, others, seen = dict[str, Path](), [], set()
    for folder, inner, files in os.walk(root, onerror=_raise, followlinks=True):
        path, real = Path(folder), os.path.realpath(folder)
        name = path.relative_to(root).as_posix()
        if unfinished := (found := StoreFolder(path)).unfinished():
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
