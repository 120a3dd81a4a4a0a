"""Files in a model's folder that are not the model's, and that no erasure reaches."""

import os
from collections.abc import Iterable
from pathlib import Path

from delible.evidence.entries import is_entry_name
from delible.evidence.log import LASTING
from delible.evidence.outcome import Outcome
from delible.messages import listed

FINDERS = ".DS_Store"  # macOS leaves it in any folder that was looked at, with nothing but names and view settings


def strays_in(root: Path, own: Iterable[str], in_log: bool = True) -> list[str]:
    """Listing a long log takes longer than an erasure, so it can be left out."""
    known, found = {*own, *(f"log/{name}" for name in LASTING)}, []
    for folder, inner, files in os.walk(root):
        prefix = "" if folder == str(root) else f"{Path(folder).relative_to(root).as_posix()}/"
        links = [name for name in inner if os.path.islink(os.path.join(folder, name))]
        found += [prefix + name for name in files + links if not (prefix == "log/" and is_entry_name(name))]
        if not prefix and not in_log:
            inner[:] = [name for name in inner if name != "log"]
    return sorted(name for name in set(found) - known if not _is_finders(root / name))


def check_strays(strays: list[str]) -> Outcome:
    if strays:
        return False, f"Not part of the model, so no erasure reaches them: {listed(strays, 10)}."
    return True, "There are no other files."


def _is_finders(path: Path) -> bool:
    """By its first bytes too, so that the name hides no other file from `verify`."""
    if path.name != FINDERS or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(8) in (b"", b"\0\0\0\1Bud1")
