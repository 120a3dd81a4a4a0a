"""A store as a member."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from delible.errors import DamagedStoreError, UnknownIdError
from delible.evidence.checks import Inspected
from delible.evidence.entries import Entry
from delible.evidence.guard import Guard
from delible.evidence.outcome import check
from delible.folder.members.protocol import NOT_COVERED, Found, LoggedMember
from delible.messages import listed, notify
from delible.store.files.opened import OpenStore, Stamp
from delible.store.files.rebuild import settings_in
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.records.search import describe_run_together, find_held
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources
from delible.store.verbs import forget, verify

_STATEMENT = (
    "The model and every file outside the store's log are what a fresh fit on the remaining records gives, bit for bit."
)
_SOURCES = "The source files, backups and copies of the store, and earlier exports, reports, predictions and receipts."
_COLUMNS = "The choice of columns and their kinds, which was made once, at the fit."
_ENCODER = "The encoder that made features of the texts, if it was itself trained on them."


class StoreMember(LoggedMember):
    next = "Run `delible repair` on the folder."

    transaction: StoreTransaction  # while it is held

    def __init__(self, name: str, store: OpenStore, resources: Resources) -> None:
        self.name, self.store, self.resources = name, store, resources
        self.moved: forget.Moved | None = None
        self._snapshot: Snapshot | None = None
        self._stamp: Stamp | None = None
        self._is_held = False

    @contextmanager
    def locked(self) -> Iterator[StoreTransaction]:
        """What was read when it was last held still serves, if nobody has changed the store since."""
        if self._is_held:
            yield self.transaction
            return
        with self.store.opened(self.resources) as transaction:
            if (stamp := self.store.stamp()) != self._stamp:
                self.transaction, self.log, self._snapshot, self._stamp = transaction, transaction.log, None, stamp
            self._is_held = True
            try:
                yield self.transaction
            finally:
                self._is_held = False

    @property
    def snapshot(self) -> Snapshot:
        self._snapshot = self._snapshot or self.transaction.snapshot(need_key=True, mend=True)
        return self._snapshot

    def settings(self) -> StoreSettings | None:
        """It needs no lock. None if the manifest is damaged, which the verb will find out for itself."""
        with suppress(DamagedStoreError):
            return settings_in(self.store.folder.manifest().settings)
        return None

    @property
    def id_column(self) -> str | None:
        return settings.schema.id if (settings := self.settings()) else None

    @property
    def is_numbered(self) -> bool:
        """Whether its ids are row numbers, which mean nobody outside it."""
        return self.id_column is None and self.settings() is not None

    def held(self, guard: Guard) -> list[str]:
        """The ids that it holds, of those that a guard bars as they are. It tests every id."""
        found = find_held(self.snapshot.table.shards, guard, self.resources)
        return sorted(id_ for id_, exactly in found.items() if exactly)

    def ids(self) -> Iterator[pa.Array]:
        return (shard.ids().unique() for shard in self.snapshot.table.shards)

    def status(self) -> dict[str, Any]:
        return self.snapshot.status()

    def locate(self, ids: list[str]) -> Found:
        self._snapshot, rows, lookalikes = forget.look_up(self.transaction, self.snapshot, ids)
        return Found(rows, lookalikes)

    def refuse_misread(self, unknown: list[str]) -> None:
        if together := describe_run_together(self.snapshot.table, unknown, self.resources):
            raise UnknownIdError(f"{self.where}{together} Nothing was erased.")

    @contextmanager
    def erasing(self, rows: dict[str, int], entry: Entry | None) -> Iterator[dict[str, Any]]:
        if entry is None:
            yield forget.preview(self.transaction, self.snapshot, rows, self.moved)
            return
        self._stamp = None
        with forget.erasing(self.transaction, self.snapshot, rows, entry, self.moved) as (self._snapshot, more):
            yield more
        if strays := self.store.folder.strays(in_log=False):
            notify(f"{self.where}No erasure reaches these files, which are not part of the store: {listed(strays)}.")

    def verify(self, absent: list[str]) -> Inspected:
        try:
            with self.store.opened(self.resources) as transaction:
                inspected, self._snapshot = verify.verify(transaction, absent, self.where)
                return inspected
        except DamagedStoreError as error:
            return Inspected([check("files", False, str(error))])

    def claims(self) -> dict[str, Any]:
        return claims_of(self.snapshot)


def claims_of(snapshot: Snapshot) -> dict[str, Any]:
    encoder = [_ENCODER] * bool(snapshot.settings.schema.text)
    return {
        "algorithm": snapshot.settings.algorithm,
        "guarantee": snapshot.model.GUARANTEE,
        "statement": _STATEMENT,
        "fingerprint": snapshot.fingerprint,
        "not_covered": [_SOURCES, *NOT_COVERED, _COLUMNS, *encoder, *snapshot.model.limits()],
    }
