"""Holding a store for one verb: lock it, make good whatever was interrupted, and commit a change all or nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from delible.disk import make_private_folder
from delible.errors import DamagedStoreError, StoreError, damaged
from delible.evidence.barred import Barred
from delible.evidence.entries import Entry
from delible.evidence.log import Log
from delible.messages import notify
from delible.store.files.cache import Kept
from delible.store.files.layout import Folder, Manifest
from delible.store.files.rebuild import derive_snapshot
from delible.store.files.snapshot import Snapshot, load_snapshot, new_model
from delible.store.models.protocol import Change
from delible.store.records.edit import Edit, edit_table
from delible.store.records.search import find_barred
from delible.store.records.table import Resources, Table


class Transaction:
    """Make one with `opened` or `created`."""

    def __init__(self, folder: Folder, resources: Resources, kept: Kept) -> None:
        self.folder, self.log, self.resources, self.kept = folder, Log(folder.root / "log"), resources, kept

    def snapshot(self, need_key: bool = False, mend: bool = False) -> Snapshot:
        """If `mend`, damage to the files under `state/` does not stand in the way: they follow from the records."""
        manifest = self.folder.manifest()
        self.kept.wipe_unless(manifest)
        check_log(self.log, manifest, need_key)
        try:
            snapshot = self.kept.snapshot or load_snapshot(self.folder.root, manifest)
        except DamagedStoreError:
            if not mend or not (derived := derive_snapshot(self.folder, manifest, self.resources)):
                raise
            notify(f"Files under {self.folder.root / 'state'} are damaged, so they are made from the records.")
            return derived
        if snapshot.counts() != {name: self.log.last[name] for name in snapshot.counts()}:
            raise self.log.out_of_step()
        self.kept.hold(manifest, snapshot)
        return snapshot

    @property
    def keeping(self) -> Resources:
        """The resources for a change. The second in a row is the first to keep rows, so a command pays for none."""
        return self.resources._replace(keep=self.kept.model is not None and self.resources.executor.threads > 0)

    def advance(self, old: Snapshot, table: Table, change: Change) -> Snapshot:
        """Bring the model up to date. What is kept now belongs to no state, until the change is installed."""
        resources, self.kept.manifest = self.keeping, None
        self.kept.model = self.kept.model or new_model(old.settings)
        return Snapshot.of(old.settings, table, self.kept.model.update(table, change, resources))

    def edited(self, old: Snapshot, edit: Edit, staging: Path) -> Snapshot:
        return self.advance(old, *edit_table(old, edit, staging, self.resources)[:2])

    @contextmanager
    def staging(self) -> Iterator[Path]:
        with self.folder.staging() as staging:
            self.resources.executor.require_shared(staging)
            yield staging

    @contextmanager
    def intending(self, entry: Entry, staging: Path) -> Iterator[None]:
        """The block installs the change. If it fails first, the store is as before and the entry is dropped."""
        try:
            self.log.intend(entry, staging)
            yield
        except BaseException:
            with suppress(OSError, StoreError):  # the next transaction tries again
                self.folder.clear_staging()  # first, since the disk may be full
                self._conclude()
            raise
        self._conclude()

    def install(self, entry: Entry, snapshot: Snapshot, staging: Path) -> None:
        manifest = snapshot.save(staging)
        self.log.prepare(entry, snapshot.fingerprint, staging, manifest.settings)
        self.folder.install(manifest, staging)
        self.kept.hold(manifest, snapshot.filed_in(self.folder.root))

    def commit(self, entry: Entry, snapshot: Snapshot, staging: Path) -> None:
        with self.intending(entry, staging):
            self.install(entry, snapshot, staging)

    def _conclude(self) -> bool:
        """Whether the pending change took effect. Only its own files are swept away if it did not."""
        entry, manifest = self.log.pending(), None if self.folder.unfinished() else self.folder.manifest()
        done = bool(entry and manifest and self._took_effect(entry, manifest))
        if done or not entry or entry["action"] != "repair":  # a repair may need any file for its next try
            self.folder.sweep(manifest)
        if entry and done:
            self.log.confirm(entry)
        else:
            self.log.abandon()
        return done

    def _took_effect(self, entry: Entry, manifest: Manifest) -> bool:
        if entry.get("bound"):
            return self.log.took_effect(entry, manifest.fingerprint)
        return manifest.rows == entry["rows"]  # in the first release, every change moved the number of rows

    def recover(self) -> None:
        """After a kill: finish an erasure, and undo any other change that had not taken effect."""
        self.folder.clear_unfinished()
        manifest = self.folder.manifest()
        self.folder.clear_staging()
        if not (entry := self.log.pending()):
            return
        if entry["action"] == "forget" and not self._took_effect(entry, manifest):
            self._finish_erasure(entry)
        notify(f"{'Finished' if self._conclude() else 'Undid'} an interrupted {entry['action']} in {self.folder.root}.")

    def _finish_erasure(self, entry: Entry) -> None:
        old = self.snapshot(need_key=True, mend=True)  # under a wrong key, nobody would be found
        rows = find_barred(old.table.shards, Barred.of(entry["pseudonyms"]), self.log.key, self.resources)
        edit = Edit.erasing(rows, len(old.table.shards))
        if not self.log.follows(entry) or old.table.summary.rows + edit.rows != entry["rows"]:
            raise damaged(self.folder.root, "has an interrupted erasure that does not fit its records")
        with self.staging() as staging:
            self.install(entry, self.edited(old, edit, staging) if rows else old, staging)


def check_log(history: Log, manifest: Manifest, need_key: bool) -> None:
    history.check(manifest.fingerprint, need_key)
    if history.last["rows"] != manifest.rows:
        raise history.out_of_step()


@contextmanager
def locked(root: Path, resources: Resources, kept: Kept, wait: bool = True) -> Iterator[Transaction]:
    transaction = Transaction(Folder(root), resources, kept)
    with transaction.folder.locked(wait), kept.lock:
        resources.executor.require_shared(root / "log" / "lock")
        try:
            yield transaction
        finally:
            kept.wipe_unless(kept.manifest)


@contextmanager
def opened(root: Path, resources: Resources, kept: Kept, wait: bool = True) -> Iterator[Transaction]:
    with locked(root, resources, kept, wait) as transaction:
        transaction.recover()
        yield transaction


@contextmanager
def created(root: Path, resources: Resources) -> Iterator[Transaction]:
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
            yield Transaction(folder, resources, Kept())
        except BaseException:
            if folder.unfinished():
                for path in sorted(root.iterdir(), key=lambda path: path.name == "log"):
                    shutil.rmtree(path, ignore_errors=True)
                if not existed:
                    shutil.rmtree(root, ignore_errors=True)
            raise
