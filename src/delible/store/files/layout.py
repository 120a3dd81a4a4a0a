"""A store's folder: its lock, its manifest, and the steps by which a change takes effect.

New files are written under `.staging` and moved into place; then the manifest is replaced, which is the one
moment at which the store changes; then the files that it no longer names are deleted.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from delible.disk import json_bytes, make_private_folder, replacing, sync_folder
from delible.errors import InputError, damaged
from delible.evidence.entries import is_entry_name
from delible.evidence.lock import held
from delible.evidence.log import LASTING, PASSING, PENDING, POINTER
from delible.evidence.outputs import has_log, refuse_within_store
from delible.evidence.strays import FINDERS, strays_in
from delible.store.files.manifest import CONTENT_NAME, MANIFEST, Manifest, decode_manifest

_STAGING = ".staging"


class StoreFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._known: tuple[bytes, Manifest] | None = None  # the same bytes are not decoded twice

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Readers of records take the lock too, since a change deletes the files that they would be reading."""
        if not (self.root / "log").is_dir():
            self.manifest()
            raise damaged(self.root / "log", "is missing")
        with held(self.root, wait):
            yield

    def manifest(self) -> Manifest:
        path = self.root / MANIFEST
        if not path.is_file():
            if self.is_ensemble():
                raise InputError(f"{self.root} is an ensemble of networks, not a store. Use `delible neural sisa`.")
            if has_log(self.root) or self.is_store():
                raise damaged(path, "is missing")
            raise InputError(
                f"{self.root} is not a store" + (": its fit did not finish." if self.unfinished() else ".")
            )
        content, known = path.read_bytes(), self._known
        if known is None or known[0] != content:
            self._known = known = content, decode_manifest(path, content)
        return known[1]

    def unfinished(self) -> bool:
        """Whether all that is here was left by a fit that did not finish."""
        if not (self.root / "log").is_dir() or (self.root / MANIFEST).exists():
            return False
        top, logged = set(os.listdir(self.root)) - {FINDERS}, set(os.listdir(self.root / "log"))
        if not logged:
            return top == {"log"}
        ours = top <= {"log", "records", "state", _STAGING} and logged <= {"lock", "key", POINTER, *PASSING}
        # A fit installs files only after its pending entry. Without one, they are the records of a damaged store.
        installed = self._content_files()
        return ours and all(map(_is_content, installed)) and (PENDING in logged or not installed)

    def is_store(self) -> bool:
        """Whole or damaged."""
        if has_log(self.root) and (self.root / MANIFEST).exists():
            return True
        return any(map(_is_content, self._content_files())) and not self.unfinished()

    def is_ensemble(self) -> bool:
        return (self.root / "sisa.json").is_file()

    def clear_unfinished(self) -> None:
        if self.unfinished():
            self.sweep(None)
            self.clear_staging()

    def record_files(self) -> list[Path]:
        return sorted(path for path in (self.root / "records").glob("*.parquet") if CONTENT_NAME.fullmatch(path.name))

    def delete(self) -> None:
        """The records and the model first, and the log last. Files that delible did not name are left."""
        self.sweep(None)
        self.clear_staging()
        (self.root / MANIFEST).unlink(missing_ok=True)
        log = self.root / "log"
        for name in sorted(os.listdir(log)) if log.is_dir() else ():
            if is_entry_name(name) or name in LASTING | PASSING:
                os.unlink(log / name)
        for folder in (self.root / "records", self.root / "state", log, self.root):
            with suppress(OSError):
                folder.unlink() if folder.is_symlink() else folder.rmdir()

    def refuse_occupied(self) -> None:
        refuse_within_store(self.root, "Make the new store elsewhere.")
        if self.root.exists() and not (
            self.root.is_dir() and (not set(os.listdir(self.root)) - {FINDERS} or self.unfinished())
        ):
            raise InputError(f"{self.root} already exists and is not an empty folder. Remove it, or choose another.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Its name is never used again, so a task that outlives its change has nowhere to write."""
        folder = self.root / _STAGING / secrets.token_hex(8)
        try:
            make_private_folder(folder.parent)
            make_private_folder(folder)
            yield folder
        finally:
            self.clear_staging()

    def clear_staging(self) -> None:
        if (self.root / _STAGING).exists():
            shutil.rmtree(self.root / _STAGING)

    def install(self, manifest: Manifest, staging: Path) -> None:
        for part in ("records", "state"):
            make_private_folder(self.root / part)
        staged = set(os.listdir(staging))
        for name in sorted(manifest.files()):
            if (own := name.partition("/")[2]) in staged:
                os.replace(staging / own, self.root / name)
        for part in ("records", "state", "."):
            sync_folder(self.root / part)
        with replacing(self.root / MANIFEST, staging) as stream:
            stream.write(content := json_bytes({"delible": "store", **manifest._asdict()}, sort_keys=True))
        self._known = content, manifest
        sync_folder(self.root)

    def sweep(self, manifest: Manifest | None) -> None:
        """Delete the files of other states. Files that delible did not name are left for their owner."""
        keep = manifest.files() if manifest else set()
        sync_folder(self.root)  # the manifest must outlast the files of the one before
        for name in self._content_files() - keep:
            if _is_content(name):
                os.unlink(self.root / name)
        for part in ("records", "state"):
            if (self.root / part).is_dir():
                sync_folder(self.root / part)

    def _content_files(self) -> set[str]:
        parts = [part for part in ("records", "state") if (self.root / part).is_dir()]
        return {f"{part}/{name}" for part in parts for name in os.listdir(self.root / part)}

    def strays(self, in_log: bool = True) -> list[str]:
        return strays_in(self.root, [MANIFEST, *self.manifest().files()], in_log)


def _is_content(name: str) -> bool:
    return CONTENT_NAME.fullmatch(name.partition("/")[2]) is not None
