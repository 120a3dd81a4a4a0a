"""Checking a store: its files, its log, a fresh fit, and that erased people are absent."""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import damaged
from delible.evidence.absence import check_absent
from delible.evidence.checks import Inspected, Inspection
from delible.evidence.outcome import Check, Outcome, check
from delible.evidence.strays import check_strays
from delible.exact.ids import TEXT
from delible.exact.partitions import part_count
from delible.messages import counted, listed, notify, quoted, setting
from delible.store.files.rebuild import fitted
from delible.store.files.shards import ShardFile, canonical, damaged_records, read_parquet, shard_of
from delible.store.files.snapshot import Snapshot, load_snapshot, new_model
from delible.store.files.transaction import StoreTransaction
from delible.store.records.lookalikes import find_lookalikes
from delible.store.records.search import describe_run_together, find_barred
from delible.table.inference import is_free_text
from delible.table.schema import Schema
from delible.table.summary import Summary, summarise


def verify(transaction: StoreTransaction, absent: list[str], where: str) -> tuple[Inspected, Snapshot]:
    """Everything is read from the disk, whatever an open store keeps."""
    transaction.cache.wipe_unless(manifest := transaction.folder.manifest())
    snapshot = load_snapshot(transaction.folder.root, manifest)
    inspected = _StoreInspection(transaction, snapshot, where).run(absent)
    if not snapshot.settings.schema.item:  # whose columns are named, and not chosen
        _remark_on_schema(where, snapshot.table.summary)
    return inspected, snapshot


class _StoreInspection(Inspection):
    def __init__(self, transaction: StoreTransaction, snapshot: Snapshot, where: str) -> None:
        super().__init__(transaction.log, snapshot.status())
        self._where, self._snapshot, self._table = where, snapshot, snapshot.table
        self._folder, self._resources = transaction.folder, transaction.resources
        self._manifest, self._strays, self._whole = self._folder.manifest(), self._folder.strays(), False

    def file_checks(self) -> list[Check]:
        return [self.attempt("files", self._files), check("strays", *check_strays(self._strays))]

    def find_barred(self) -> dict[str, int]:
        return find_barred(self._table.shards, self.barred, self.log.key, self._resources)

    def _files(self) -> Outcome:
        """The state's files were checked against their names when they were loaded."""
        table = self._table
        if len(table.shards) != part_count(table.summary.rows):
            return False, "The number of shards is not the one for this many rows."
        items = list(enumerate(zip(table.shards, table.summaries, strict=True)))
        list(self._resources.executor.map(partial(_check_shard, table.schema, len(items)), items, "Checking"))
        self._whole = True
        return True, f"All {len(self._manifest.files())} files match their names."

    def refit(self) -> Outcome:
        table = self._table.with_shards([replace(shard, checked=self._whole) for shard in self._table.shards])
        ours, fresh = self._snapshot, fitted(new_model(self._snapshot.settings), table, self._resources)
        if fresh.fingerprint != ours.fingerprint:
            return False, "A fresh fit on the kept records gives another model."
        if ours.state.memos is not None and _memo_bytes(ours) != _memo_bytes(fresh):
            return False, "A fresh fit on the kept records gives the same model but other memos."
        return True, f"A fresh fit on the {counted(table.summary.rows, 'kept row')} gives this model, bit for bit."

    def absent(self, ids: list[str]) -> Outcome:
        if found := self._files_with(pa.array(ids, TEXT)):
            present = sorted({id_ for some in found.values() for id_ in some})
            return False, f"Still there: {listed(present)}, in {listed(found, 3)}."
        erased = set(self.barred.among(ids, self.log.key))
        if together := describe_run_together(self._table, [id_ for id_ in ids if id_ not in erased], self._resources):
            return False, together
        texts: dict[str, Container[str]] = dict(self._table.summary.categories)
        if item := self._table.schema.item:
            texts[item] = {id_ for some in self._shards_with(pa.array(ids, TEXT), item).values() for id_ in some}
        for name, own in texts.items():
            if mentioned := [id_ for id_ in ids if id_ in own]:
                notify(f"{self._where}In other people's rows, column {quoted(name)} has the text {listed(mentioned)}.")
        return check_absent(ids, find_lookalikes(self._table, ids, self._resources)[0], erased, self._where)

    def _shards_with(self, ids: pa.Array, column: str) -> dict[str, list[str]]:
        names = [f"records/{name}" for name in self._manifest.records]
        task, paths = partial(_ids_in, ids=ids, id_name=column), [self._folder.root / name for name in names]
        return dict(zip(names, self._resources.executor.map(task, paths, "Searching"), strict=True))

    def _files_with(self, ids: pa.Array) -> dict[str, list[str]]:
        found = self._shards_with(ids, self._table.schema.id_name)
        found |= {name: _ids_in(self._folder.root / name, ids, None) for name in self._strays}
        return {name: some for name, some in found.items() if some}


def _check_shard(schema: Schema, shards: int, item: tuple[int, tuple[ShardFile, Summary]]) -> None:
    number, (shard, summary) = item
    records = shard.records()
    if (shard_of(records[0], shards) != number).any() or not canonical(records).equals(records):
        raise damaged(shard.path, "has rows out of place")
    if summarise(records, schema) != summary:
        raise damaged(shard.path, "does not match its summary")


def _memo_bytes(snapshot: Snapshot) -> dict[str, Any]:
    return {name: (array.shape, array.tobytes()) for name, array in (snapshot.state.memos or {}).items()}


def _ids_in(path: Path, ids: pa.Array, id_name: str | None) -> list[str]:
    """A shard's id column is searched; of a stray, every column or, if it is not Parquet, its bytes."""
    try:
        records = read_parquet(path, [id_name] if id_name else None)
        columns = [column.cast(TEXT) for column in records.columns]
    except (pa.ArrowException, OSError, UnicodeError):
        if id_name:
            raise damaged_records(path, "cannot be decoded") from None
        content = path.read_bytes() if path.is_file() else b""
        return [id_ for id_ in ids.to_pylist() if id_.encode() in content]
    return [id_ for column in columns for id_ in column.filter(pc.is_in(column, ids)).unique().to_pylist()]


def _remark_on_schema(where: str, summary: Summary) -> None:
    reasons = {}
    for name, moments in summary.moments.items():
        if moments.least >= moments.most:
            reasons[name] = "constant" if moments.filled else "empty"
    for name, counts in summary.categories.items():
        if not counts or list(counts.values()) == [summary.rows]:
            reasons[name] = "constant" if counts else "empty"
        elif is_free_text(set(counts), counts.total()):
            reasons[name] = "like free text"
    for name, reason in reasons.items() if summary.rows > 1 else ():
        notify(
            f"{where}Column {quoted(name)} is {reason}, so only {setting('like')} or {setting('columns')} "
            "would keep it in a fit."
        )
