"""An open store: it is locked for each verb, but predictions do not wait for the lock.

Files are never changed in place, and the manifest is replaced before a change is acknowledged. So whoever finds the
manifest and the log's end as they were has the current model, and whoever does not can load it without the lock.
"""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import filelock

from delible.errors import InputError, MissingKeyError, StoreError
from delible.evidence.entries import MARK, entry_path
from delible.evidence.guard import Guard
from delible.evidence.key import VARIABLE
from delible.evidence.log import HEAD, PENDING, Log
from delible.evidence.watch import Watch
from delible.messages import notify
from delible.store.files.cache import Cache
from delible.store.files.layout import StoreFolder
from delible.store.files.manifest import MANIFEST, Manifest
from delible.store.files.snapshot import Snapshot, load_snapshot
from delible.store.files.transaction import StoreTransaction, check_log
from delible.store.models.protocol import Predictor
from delible.store.records.table import Resources

_TRIES, _PAUSE = 40, 0.005  # a writer may be between two steps of its commit
Stamp = tuple[bytes, bytes, bool]


class Served:
    """One state of a store, as a reader without the lock knows it."""

    def __init__(self, stamp: Stamp, manifest: Manifest, snapshot: Snapshot, history: Log) -> None:
        self.stamp, self.manifest, self.snapshot = stamp, manifest, snapshot
        self._barred, self._watch = history.barred.size, Watch.of(history) if history.key_if_here else None
        self._next = str(entry_path(history.folder, history.last["entry"] + 1))
        self.is_alone = False  # set once it is known that no register is above it
        self._warned, self.mark = False, history.last.get(MARK)

    def is_current(self, stamp: Stamp) -> bool:
        """A later entry would show that a backup of just this state was copied over a newer one."""
        return stamp == self.stamp and not os.path.exists(self._next)

    @cached_property
    def predictor(self) -> Predictor:
        return self.snapshot.predictor()

    def guard(self, needed: bool = False) -> Guard:
        """What it takes to recognise erased people."""
        if self._barred and not self._watch and (needed or not self._warned):
            fault = f"Without the log's key, delible cannot tell if the data holds erased people. See {VARIABLE}."
            if needed:
                raise MissingKeyError(fault)
            self._warned = True
            notify(fault)
        return Guard([self._watch] if self._barred and self._watch else [])


class OpenStore:
    """A store, with what is kept of it between calls."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder, self.cache = root, StoreFolder(root), Cache()
        self._served: Served | None = None
        self._paths = str(root / MANIFEST), str(root / "log" / HEAD), str(root / "log" / PENDING)

    @contextmanager
    def locked(self, resources: Resources, wait: bool = True) -> Iterator[StoreTransaction]:
        with self.folder.locked(wait), self.cache.lock:
            resources.executor.require_shared(self.root / "log" / "lock")
            try:
                yield StoreTransaction(self.folder, resources, self.cache)
            finally:
                self.cache.wipe_unless(self.cache.manifest)
                self._drop_if_outdated()

    @contextmanager
    def opened(self, resources: Resources, wait: bool = True) -> Iterator[StoreTransaction]:
        with self.locked(resources, wait) as transaction:
            transaction.recover()
            yield transaction

    def current(self, resources: Resources) -> Served:
        stamp, served = self.stamp(), self._served
        if stamp[2]:  # a change is under way, or was killed
            with suppress(filelock.Timeout, MissingKeyError), self.opened(resources, wait=False):
                stamp = self.stamp()
        if served and served.is_current(stamp):
            return served
        self._served = served = self._loaded(served, resources)
        self._drop_if_outdated()
        if self.cache.lock.acquire(blocking=False):
            try:
                self.cache.wipe_unless(served.manifest if self._served else self.cache.manifest)
            finally:
                self.cache.lock.release()
        return served

    def _drop_if_outdated(self) -> None:
        """An older model may hold something of a person who is erased now."""
        if (served := self._served) and served.stamp[0] != start_of(self._paths[0]):
            self._served = None

    def stamp(self) -> Stamp:
        manifest, head, pending = self._paths
        return start_of(manifest), start_of(head, line=True), os.path.exists(pending)

    def _loaded(self, old: Served | None, resources: Resources) -> Served:
        for _ in range(_TRIES):
            stamp = self.stamp()
            try:
                return self._load(stamp, old)
            except (InputError, StoreError):
                if not stamp[2] and stamp == self.stamp():
                    break
            time.sleep(_PAUSE)
        with self.opened(resources) as transaction:  # which says what is wrong
            return Served(self.stamp(), transaction.folder.manifest(), transaction.snapshot(), transaction.log)

    def _load(self, stamp: Stamp, old: Served | None) -> Served:
        manifest, history = self.folder.manifest(), Log(self.root / "log")
        check_log(history, manifest, need_key=False)
        if old and old.manifest == manifest:
            served = Served(stamp, manifest, old.snapshot, history)
            served.predictor = old.predictor
            return served
        kept = self.cache.snapshot
        same = kept and kept.fingerprint == manifest.fingerprint
        return Served(stamp, manifest, kept if kept and same else load_snapshot(self.root, manifest), history)


def start_of(path: str, line: bool = False) -> bytes:
    try:
        with open(path, "rb", io.DEFAULT_BUFFER_SIZE if line else 0) as stream:  # either spares a call to the system
            return stream.readline() if line else stream.read()
    except OSError:
        return b""
