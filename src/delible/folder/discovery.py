"""What a path stands for: one store, or all that is in a folder, at any depth."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from delible.errors import InputError
from delible.evidence.outputs import has_log
from delible.evidence.register import REGISTER, is_register
from delible.folder.members.protocol import ALONE
from delible.messages import listed
from delible.store.files.layout import StoreFolder


class Contents(NamedTuple):
    """Names are relative to the folder."""

    stores: dict[str, Path]
    networks: Sequence[str] = ()  # SISA ensembles
    registers: Sequence[str] = ()  # those of folders within it
    loose: Sequence[str] = ()  # any other files


def is_one_store(root: Path) -> bool:
    """Or else nothing that could be a folder of them."""
    top = StoreFolder(root)
    return not root.is_dir() or top.is_store() or top.unfinished() or top.is_ensemble()


def discover(root: Path) -> Contents:
    """Links are followed, and a folder that cannot be read is an error: a store that is passed over keeps people."""
    if is_one_store(root):
        return Contents({ALONE: root})
    stores, networks, registers, loose, seen = dict[str, Path](), [], [], [], set()
    for folder, inner, files in os.walk(root, onerror=_raise, followlinks=True):
        path, real, below = Path(folder), os.path.realpath(folder), sorted(inner)
        name, found, inner[:] = path.relative_to(root).as_posix(), StoreFolder(path), []
        if real in seen:
            continue
        seen.add(real)
        if path.name == REGISTER:
            registers += [name] * (name != REGISTER and is_register(path))
            continue
        if unfinished := found.unfinished():
            with found.locked():  # a running fit is waited for, and a killed one's rows are deleted
                found.clear_unfinished()
        if found.is_store():
            stores[name] = path
        elif found.is_ensemble() or has_log(path):
            networks.append(name)
        elif broken := [
            str(path / file) for file in files if not (path / file).exists() and (path / file).is_symlink()
        ]:
            raise InputError(f"The link {listed(broken)} leads nowhere, and may be a store's. Mend or remove it.")
        elif not unfinished:
            inner[:] = below
            loose += [(path / file).relative_to(root).as_posix() for file in sorted(files)]
    return Contents(stores, networks, registers, loose)


def _raise(error: OSError) -> None:
    raise error
