"""A store's folder: its lock, its manifest, and the steps by which a change takes effect.

New files are written under `.staging` and moved into place; then the manifest is replaced, which is the one
moment at which the store changes; then the files that it no longer names are deleted.
"""

import errno
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from delible.disk import json_bytes, make_private_folder, replacing, sync_folder
from delible.errors import InputError, damaged, too_new
from delible.evidence.entries import is_entry_name
from delible.evidence.log import LASTING, PASSING, PENDING
from delible.evidence.outputs import has_log, refuse_within_store
from delible.messages import notify

FORMAT = 2  # a store that uses nothing new since format 1 keeps that one
MANIFEST = "manifest.json"
_STAGING = ".staging"
_FINDERS = ".DS_Store"  # macOS leaves it in any folder that was looked at, with nothing but names and view settings
_CONTENT_NAME = re.compile(r"[0-9a-f]{32}\.(parquet|json|safetensors)")


class Manifest(NamedTuple):
    format: int
    scheme: int
    settings: dict[str, Any]
    rows: int
    fingerprint: str
    records: list[str]  # by shard; empty shards share a file
    state: dict[str, str]
    memo_version: int

    def files(self) -> set[str]:
        return {f"records/{name}" for name in self.records} | {f"state/{name}" for name in self.state.values()}


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Readers of records take the lock too, since a change deletes the files that they would be reading."""
        if not (self.root / "log").is_dir():
            self.manifest()
            raise damaged(self.root / "log", "is missing")
        lock = filelock.FileLock(self.root / "log" / "lock", mode=0o600)
        with ExitStack() as stack:
            try:
                stack.enter_context(lock.acquire(timeout=2 if wait else 0))
            except filelock.Timeout:
                if not wait:
                    raise
                notify(f"Waiting for another process that is using {self.root}.")
                stack.enter_context(lock.acquire())
            except OSError as error:
                # A read-only copy needs no lock, and any attempt to change it fails by itself.
                if error.errno not in (errno.EACCES, errno.EROFS) or os.access(self.root, os.W_OK):
                    raise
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
        try:
            saved = json.loads(path.read_bytes())
            if saved["delible"] == "store" and saved["format"] > FORMAT:
                raise too_new(self.root, saved["format"])
            manifest = Manifest(*(saved[name] for name in Manifest._fields))
            names = [*manifest.records, manifest.state["summaries"], manifest.state["memos"], *manifest.state.values()]
            if manifest.format in (1, FORMAT) and all(map(_CONTENT_NAME.fullmatch, names)):
                return manifest
        except (ValueError, KeyError, TypeError):
            pass
        raise damaged(path, "cannot be decoded")

    def unfinished(self) -> bool:
        """Whether all that is here was left by a fit that did not finish."""
        if not (self.root / "log").is_dir() or (self.root / MANIFEST).exists():
            return False
        top, logged = set(os.listdir(self.root)) - {_FINDERS}, set(os.listdir(self.root / "log"))
        if not logged:
            return top == {"log"}
        ours = top <= {"log", "records", "state", _STAGING} and logged <= {"lock", "key", *PASSING}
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
        return sorted(path for path in (self.root / "records").glob("*.parquet") if _CONTENT_NAME.fullmatch(path.name))

    def refuse_occupied(self) -> None:
        refuse_within_store(self.root, "Make the new store elsewhere.")
        if self.root.exists() and not (
            self.root.is_dir() and (not set(os.listdir(self.root)) - {_FINDERS} or self.unfinished())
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
            stream.write(json_bytes({"delible": "store", **manifest._asdict()}, sort_keys=True))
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

    def strays(self, manifest: Manifest, in_log: bool = True) -> list[str]:
        """Listing a long log takes longer than an erasure, so it can be left out."""
        known, found = {MANIFEST, *(f"log/{name}" for name in LASTING), *manifest.files()}, []
        for folder, inner, files in os.walk(self.root):
            prefix = "" if folder == str(self.root) else f"{Path(folder).relative_to(self.root).as_posix()}/"
            links = [name for name in inner if os.path.islink(os.path.join(folder, name))]
            found += [prefix + name for name in files + links if not (prefix == "log/" and is_entry_name(name))]
            if not prefix and not in_log:
                inner[:] = [name for name in inner if name != "log"]
        return sorted(name for name in set(found) - known if not _is_finders(self.root / name))


def _is_content(name: str) -> bool:
    return _CONTENT_NAME.fullmatch(name.partition("/")[2]) is not None


def _is_finders(path: Path) -> bool:
    """By its first bytes too, so that the name hides no other file from `verify`."""
    if path.name != _FINDERS or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(8) in (b"", b"\0\0\0\1Bud1")
