"""Holding a store for one verb: lock it, make good whatever was interrupted, and commit a change all or nothing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from delible.disk import make_private_folder
from delible.errors import DamagedStoreError, damaged
from delible.evidence.barred import Barred
from delible.evidence.entries import IDS, Entry
from delible.evidence.log import Log
from delible.evidence.transaction import Transaction
from delible.messages import notify
from delible.store.files.cache import Cache
from delible.store.files.layout import StoreFolder
from delible.store.files.manifest import Manifest
from delible.store.files.rebuild import derive_snapshot
from delible.store.files.snapshot import Snapshot, load_snapshot
from delible.store.models.protocol import Change
from delible.store.records.edit import Edit, edit_table
from delible.store.records.search import find_barred
from delible.store.records.table import Resources, Table, bytes_of

_ROOM = 8  # an open store keeps the shards that it writes, if its memory would hold this many copies of the table


class Looked(NamedTuple):
    """The last search for some ids. It also answers for any few of them, while the store is in that state."""

    fingerprint: str
    ids: set[str]
    rows: dict[str, int]
    near: set[str]  # the stored ids that are among them, or are lookalikes


class StoreTransaction(Transaction):
    """Make one with `OpenStore.opened` or `created`."""

    def __init__(self, folder: StoreFolder, resources: Resources, cache: Cache) -> None:
        self.folder, self.log, self.resources, self.cache = folder, Log(folder.root / "log"), resources, cache
        self._filed: set[str] = set()  # the files of a state that was found sound
        self.found: Looked | None = None  # by ids
        self.scanned: Looked | None = None  # by pseudonyms, which takes a pass over all ids

    def snapshot(self, need_key: bool = False, mend: bool = False) -> Snapshot:
        """If `mend`, damage to the files under `state/` does not stand in the way: they follow from the records."""
        manifest = self.folder.manifest()
        self.cache.wipe_unless(manifest)
        check_log(self.log, manifest, need_key)
        try:
            snapshot = self.cache.snapshot or load_snapshot(self.folder.root, manifest)
        except DamagedStoreError:
            if not mend or not (derived := derive_snapshot(self.folder, manifest, self.resources)):
                raise
            notify(f"Files under {self.folder.root / 'state'} are damaged, so they are made from the records.")
            return derived
        if snapshot.counts() != {name: self.log.last[name] for name in snapshot.counts()}:
            raise self.log.out_of_step()
        self.cache.hold(manifest, snapshot)
        self._filed = set(manifest.state.values())
        return snapshot

    def distrust(self) -> None:
        """Rely on nothing that was read or kept so far."""
        self.cache.wipe_unless(None)
        self._filed = set()

    @property
    def keeping(self) -> Resources:
        """The resources for a change. The second in a row is the first to keep rows, so a command pays for none."""
        return self.resources._replace(keep=self.cache.model is not None and self.resources.executor.threads > 0)

    def advance(self, old: Snapshot, table: Table, change: Change) -> Snapshot:
        """Bring the model up to date. What is kept now belongs to no state, until the change is installed."""
        resources, self.cache.manifest = self.keeping, None
        self.cache.model = self.cache.model or old.model
        return Snapshot.of(self.cache.model, table, self.cache.model.update(table, change, resources))

    def edited(self, old: Snapshot, edit: Edit, staging: Path) -> Snapshot:
        return self.advance(old, *edit_table(old, edit, staging, self.resources)[:2])

    @contextmanager
    def staging(self) -> Iterator[Path]:
        with self.folder.staging() as staging:
            self.resources.executor.require_shared(staging)
            yield staging

    def install(self, entry: Entry, snapshot: Snapshot, staging: Path) -> None:
        manifest = snapshot.save(staging, self._filed)
        self.log.prepare(entry, snapshot.fingerprint, staging, manifest.settings)
        self.folder.install(manifest, staging)
        table, resources = snapshot.table, self.keeping
        if resources.keep and resources.can_hold(_ROOM * bytes_of(table.schema, table.summary.rows)):
            self.cache.records |= {one.path.name: one.held for one in table.shards if one.held is not None}
        self.cache.hold(manifest, snapshot.filed_in(self.folder.root))

    def took_effect(self, entry: Entry) -> bool:
        if self.folder.unfinished():
            return False
        if entry.get("bound"):
            return self.log.took_effect(entry, self.folder.manifest().fingerprint)
        return (
            self.folder.manifest().rows == entry["rows"]
        )  # in the first release, every change moved the number of rows

    def sweep(self, entry: Entry | None, done: bool) -> None:
        self.folder.clear_staging()  # first, since the disk may be full
        if done or not entry or entry["action"] != "repair":  # a repair may need any file for its next try
            self.folder.sweep(None if self.folder.unfinished() else self.folder.manifest())

    def recover(self) -> None:
        """After a kill: finish an erasure, and undo any other change that had not taken effect."""
        self.folder.clear_unfinished()
        self.cache.wipe_unless(self.folder.manifest())
        self.folder.clear_staging()
        if not (entry := self.log.pending()):
            return
        if entry["action"] == "forget" and not self.took_effect(entry):
            self._finish_erasure(entry)
        notify(f"{'Finished' if self.conclude() else 'Undid'} an interrupted {entry['action']} in {self.folder.root}.")

    def _finish_erasure(self, entry: Entry) -> None:
        old = self.snapshot(need_key=True, mend=True)  # under a wrong key, nobody would be found
        rows = find_barred(old.table.shards, Barred.of(self.log.listed(entry, IDS)), self.log.key, self.resources)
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
def created(root: Path, resources: Resources) -> Iterator[StoreTransaction]:
    """A new store's folder. If the block fails, nothing of it is left."""
    folder, existed = StoreFolder(root), root.exists()
    folder.refuse_occupied()
    root.parent.mkdir(parents=True, exist_ok=True)
    make_private_folder(root)
    root.chmod(0o700)
    make_private_folder(root / "log")
    with folder.locked():
        folder.refuse_occupied()  # another fit may have come first
        folder.sweep(None)
        try:
            yield StoreTransaction(folder, resources, Cache())
        except BaseException:
            if folder.unfinished():
                for path in sorted(root.iterdir(), key=lambda path: path.name == "log"):
                    shutil.rmtree(path, ignore_errors=True)
                if not existed:
                    shutil.rmtree(root, ignore_errors=True)
            raise
