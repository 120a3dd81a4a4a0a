"""What an open store keeps between calls, and when it lets go of it."""

import os
import threading
import weakref

import pyarrow as pa

from delible.store.files.manifest import Manifest
from delible.store.files.snapshot import Snapshot
from delible.store.models.protocol import Model
from delible.store.records.lookalikes import Outlines


class Cache:
    """All of it belongs to the state that `manifest` names. Hold `lock` to use it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.manifest: Manifest | None = None  # None while a change is under way
        self.snapshot: Snapshot | None = None
        self.model: Model | None = None  # set once a change was made here, which is a sign of more to come
        self.outlines: Outlines = {}
        self.records: dict[str, pa.RecordBatch] = {}  # by a shard's name, for erasures alone: checks read the disk
        _ALL.add(self)

    def hold(self, manifest: Manifest, snapshot: Snapshot) -> None:
        for name in self.outlines.keys() - set(manifest.records):
            self.outlines.pop(name).fill(0)
        self.records = {name: self.records[name] for name in manifest.records if name in self.records}
        self.snapshot, self.manifest = snapshot, manifest

    def wipe_unless(self, manifest: Manifest | None) -> None:
        """Another process, or a change that failed, may have left it holding someone who is erased."""
        if manifest is not None and manifest == self.manifest:
            return
        model, self.model, self.manifest, self.snapshot = self.model, None, None, None
        self.records = {}
        while self.outlines:
            self.outlines.popitem()[1].fill(0)
        if model:
            model.wipe()


def _start_afresh() -> None:
    """A forked child has a copy of each lock, but not the thread that held it and was changing the model."""
    for cache in list(_ALL):
        cache.lock, cache.manifest, cache.snapshot, cache.model = threading.RLock(), None, None, None
        cache.outlines, cache.records = {}, {}


_ALL = weakref.WeakSet[Cache]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
