"""Holding a store for one verb: lock it, make good whatever was interrupted, and commit a change all or nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from delible.disk import make_private_folder
from delible.errors import DamagedStoreError
from delible.exact.pseudonyms import named_among
from delible.messages import log
from delible.store import changes
from delible.store.folder import Folder
from delible.store.journal import Entry, Journal
from delible.store.population import Resources
from delible.store.shards import ShardFile
from delible.store.snapshot import Snapshot, load_snapshot


class Session:
    """Make one with `opened` or `created`."""

    def __init__(self, folder: Folder, resources: Resources) -> None:
        self.folder, self.journal, self.resources = folder, Journal(folder.root), resources

    def snapshot(self) -> Snapshot:
        snapshot = load_snapshot(self.folder.root, self.folder.manifest())
        last = self.journal.entry(max(1, len(self.journal)))
        if (last["rows"], last["subjects"]) != (snapshot.summary.rows, snapshot.summary.subjects):
            raise DamagedStoreError(
                f"The store is damaged: the log of {self.folder.root} does not end with its records' counts. If "
                "the records were restored from a backup, erased people may be back: fit again without them."
            )
        return snapshot

    @contextmanager
    def staging(self) -> Iterator[Path]:
        with self.folder.staging() as staging:
            self.resources.executor.require_shared(staging)
            yield staging

    @contextmanager
    def intending(self, entry: Entry, staging: Path) -> Iterator[None]:
        """The block installs the change. If it fails first, the store is as before and the entry is dropped."""
        try:
            self.journal.intend(entry, staging)
            yield
        except BaseException:
            with suppress(OSError):  # the next session tries again
                self.folder.clear_staging()  # first, since the disk may be full
                self._conclude()
            raise
        self._conclude()

    def install(self, snapshot: Snapshot, staging: Path) -> None:
        self.folder.install(snapshot.save(staging), staging)

    def _conclude(self) -> None:
        """A change that changes anything changes the number of rows, so the manifest shows whether it took effect."""
        entry, manifest = self.journal.pending(), None if self.folder.unfinished() else self.folder.manifest()
        self.folder.sweep(manifest)
        if entry and manifest and manifest.rows == entry["rows"]:
            self.journal.confirm(entry)
        else:
            self.journal.abandon()

    def recover(self) -> None:
        """After a kill: finish an erasure, and undo an addition that had not taken effect."""
        if self.folder.unfinished():
            self.folder.sweep(None)
            self.folder.clear_staging()
        manifest = self.folder.manifest()
        self.folder.clear_staging()
        if not (entry := self.journal.pending()):
            return
        if entry["action"] == "forget" and manifest.rows != entry["rows"]:
            self._finish_erasure(entry)
        self._conclude()
        done = entry["action"] == "forget" or manifest.rows == entry["rows"]
        log.warning(f"{'Finished' if done else 'Undid'} an interrupted {entry['action']} in {self.folder.root}.")

    def _finish_erasure(self, entry: Entry) -> None:
        old = self.snapshot()
        self.journal.sealed_entries()  # under a wrong key, nobody would be found
        task = partial(_ids_named, key=self.journal.key, names=frozenset(entry["pseudonyms"]))
        ids = [id_ for some in self.resources.executor.map(task, old.shards, "Recovering") for id_ in some]
        rows = sum(changes.locate(old, ids, self.resources).values())
        if old.summary.rows - rows != entry["rows"]:
            raise DamagedStoreError(
                f"The store is damaged: the interrupted erasure in {self.folder.root} does not fit its records."
            )
        with self.staging() as staging:
            new, _ = changes.apply(old.settings, old, changes.Edit(-rows, {}, ids), staging, self.resources)
            self.install(new, staging)


def _ids_named(shard: ShardFile, key: bytes, names: frozenset[str]) -> list[str]:
    return named_among(shard.ids().unique().to_pylist(), key, names)


@contextmanager
def opened(root: Path, resources: Resources) -> Iterator[Session]:
    session = Session(Folder(root), resources)
    with session.folder.locked():
        resources.executor.require_shared(root / "log" / "lock")
        session.recover()
        yield session


@contextmanager
def created(root: Path, resources: Resources) -> Iterator[Session]:
    """A new store's folder. If the block fails, nothing of it is left."""
    folder, existed = Folder(root), root.exists()
    folder.refuse_occupied()
    root.parent.mkdir(parents=True, exist_ok=True)
    make_private_folder(root)
    root.chmod(0o700)
    make_private_folder(root / "log")
    with folder.locked():
        folder.refuse_occupied()  # another fit may have come first
        folder.sweep(None)
        try:
            yield Session(folder, resources)
        except BaseException:
            if folder.unfinished():
                for path in sorted(root.iterdir(), key=lambda path: path.name == "log"):
                    shutil.rmtree(path, ignore_errors=True)
                if not existed:
                    shutil.rmtree(root, ignore_errors=True)
            raise
