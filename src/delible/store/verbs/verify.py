"""Checking a store: its files, its log, a fresh fit, and that erased people are absent."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import DamagedStoreError, StoreError, damaged
from delible.evidence.barred import Barred
from delible.evidence.checks import Outcome, Witness, check_log, check_receipts
from delible.evidence.history import History
from delible.evidence.outcome import Check, Verification, check, verification
from delible.evidence.receipts import Receipt
from delible.exact.ids import TEXT
from delible.exact.partitions import part_count
from delible.messages import counted, listed, notify, quoted, setting
from delible.store.crosscheck import crosscheck
from delible.store.files.rebuild import fitted
from delible.store.files.shards import ShardFile, canonical, damaged_records, read_parquet, shard_of
from delible.store.files.snapshot import Snapshot, load_snapshot
from delible.store.files.transaction import Transaction
from delible.store.members import ALONE, Member, within
from delible.store.records import lookalikes
from delible.store.records.search import describe_run_together, find_barred
from delible.store.records.table import Resources
from delible.table.inference import is_free_text
from delible.table.schema import Schema
from delible.table.summary import Summary, summarise


class Inspected(NamedTuple):
    checks: list[Check]
    snapshot: Snapshot | None = None  # None if the store could not be opened
    history: History | None = None
    witness: Witness | None = None


def verify(
    members: dict[str, Member], absent: list[str], saved: dict[Path, Receipt], resources: Resources
) -> tuple[Verification, dict[str, Inspected]]:
    stores = {name: _inspect(name, member, absent, resources) for name, member in members.items()}
    checks = [one | ({} if name == ALONE else {"store": name}) for name in stores for one in stores[name].checks]
    witnesses = {name: one.witness for name, one in stores.items() if one.witness}
    if len(members) > 1:
        checks.append(crosscheck(members, witnesses, resources))
    if saved and len(witnesses) < len(stores):
        checks.append(check("receipt", False, "Receipts cannot be checked without the store's files and key."))
    elif saved:
        checks.append(check("receipt", *check_receipts(saved, [*witnesses.values()], absent, ALONE not in stores)))
    alone = stores[ALONE].snapshot if ALONE in stores else None
    return verification(checks, alone.fingerprint if alone else None), stores


def _inspect(name: str, member: Member, absent: list[str], resources: Resources) -> Inspected:
    """Everything is read from the disk, whatever an open store keeps."""
    try:
        with member.opened(resources) as transaction:
            member.kept.wipe_unless(manifest := transaction.folder.manifest())
            return _Inspection(name, transaction, load_snapshot(member.root, manifest)).run(absent)
    except DamagedStoreError as error:
        return Inspected([check("files", False, str(error))])


class _Inspection:
    def __init__(self, name: str, transaction: Transaction, snapshot: Snapshot) -> None:
        self._name, self._snapshot, self._table = name, snapshot, snapshot.table
        self._folder, self._log, self._resources = transaction.folder, transaction.log, transaction.resources
        self._history, self._manifest = self._log.history(), self._folder.manifest()
        self._strays = self._folder.strays(self._manifest)

    def run(self, absent: list[str]) -> Inspected:
        checks = [_outcome("files", self._files)]
        whole = checks[0]["ok"]
        checks += [_outcome("strays", self._no_strays), _outcome("log", self._intact), _outcome("erased", self._erased)]
        checks.append(_outcome("refit", partial(self._refit, whole)))
        if absent:
            checks.append(_outcome("absent", partial(self._absent, absent)))
        _remark_on_schema(self._name, self._table.summary)
        return Inspected(checks, self._snapshot, self._history, self._witness())

    def _witness(self) -> Witness | None:
        try:
            returned = frozenset(self._log.key.pseudonyms(self._returned))
        except StoreError:
            return None
        return Witness(self._log.key, self._history, self._snapshot.fingerprint, self._barred, returned)

    @cached_property
    def _barred(self) -> Barred:
        return self._log.salvage(self._history)

    @cached_property
    def _returned(self) -> dict[str, int]:
        return find_barred(self._table.shards, self._barred, self._log.key, self._resources)

    def _files(self) -> Outcome:
        """The state's files were checked against their names when they were loaded."""
        table = self._table
        if len(table.shards) != part_count(table.summary.rows):
            return False, "The number of shards is not the one for this many rows."
        items = list(enumerate(zip(table.shards, table.summaries, strict=True)))
        list(self._resources.executor.map(partial(_check_shard, table.schema, len(items)), items, "Checking"))
        return True, f"All {len(self._manifest.files())} files match their names."

    def _no_strays(self) -> Outcome:
        if self._strays:
            return False, f"Not part of the store, so no erasure reaches them: {listed(self._strays, 10)}."
        return True, "There are no other files."

    def _intact(self) -> Outcome:
        detail = check_log(self._log, self._history, self._snapshot.fingerprint)
        if self._snapshot.counts() != {name: self._log.last[name] for name in self._snapshot.counts()}:
            raise self._log.out_of_step()
        return True, detail

    def _erased(self) -> Outcome:
        if self._returned:
            people = counted(len(self._returned), "person", "people")
            return False, f"The store has rows of {people} whom its log shows as erased. Run `delible repair`."
        return True, f"No stored id is among the {self._barred.size:,} that the log shows as erased."

    def _refit(self, whole: bool) -> Outcome:
        table = self._table.with_shards([replace(shard, checked=whole) for shard in self._table.shards])
        ours, fresh = self._snapshot, fitted(self._snapshot.settings, table, self._resources)
        if fresh.fingerprint != ours.fingerprint:
            return False, "A fresh fit on the kept records gives another model."
        if ours.state.memos is not None and _memo_bytes(ours) != _memo_bytes(fresh):
            return False, "A fresh fit on the kept records gives the same model but other memos."
        return True, f"A fresh fit on the {counted(table.summary.rows, 'kept row')} gives this model, bit for bit."

    def _absent(self, ids: list[str]) -> Outcome:
        if found := self._files_with(pa.array(ids, TEXT)):
            present = sorted({id_ for some in found.values() for id_ in some})
            return False, f"Still there: {listed(present)}, in {listed(found, 3)}."
        erased = set(self._barred.among(ids, self._log.key))
        alike, _ = lookalikes.find_lookalikes(self._table, ids, self._resources)
        if doubtful := {id_: stored for id_, stored in alike.items() if id_ not in erased}:
            return False, f"The log has no erasure of {listed(doubtful)}.{lookalikes.describe(doubtful)}"
        unknown = [id_ for id_ in ids if id_ not in erased]
        if together := describe_run_together(self._table, unknown, self._resources):
            return False, together
        remarks = [lookalikes.describe_twins(alike)] if alike else []
        if unknown:
            remarks.append(f"The log has no erasure of {listed(unknown)}. Check the spelling.")
        for name, categories in self._table.summary.categories.items():
            if mentioned := [id_ for id_ in ids if id_ in categories]:
                remarks.append(f"In other people's rows, column {quoted(name)} has the text {listed(mentioned)}.")
        for remark in remarks:
            notify(within(self._name) + remark)
        twins = f" For {len(alike):,}, an id that differs only in form remains." if alike else ""
        return True, f"No file holds the {counted(len(ids), 'id')}; the log shows {len(erased):,} as erased.{twins}"

    def _files_with(self, ids: pa.Array) -> dict[str, list[str]]:
        root, names = self._folder.root, [f"records/{name}" for name in self._manifest.records]
        task = partial(_ids_in, ids=ids, id_name=self._table.schema.id_name)
        found = dict(
            zip(names, self._resources.executor.map(task, [root / n for n in names], "Searching"), strict=True)
        )
        found |= {name: _ids_in(root / name, ids, None) for name in self._strays}
        return {name: some for name, some in found.items() if some}


def _outcome(name: str, test: Callable[[], Outcome]) -> Check:
    try:
        return check(name, *test())
    except StoreError as error:
        return check(name, False, str(error))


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


def _remark_on_schema(store: str, summary: Summary) -> None:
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
            f"{within(store)}Column {quoted(name)} is {reason}, so only {setting('like')} or {setting('columns')} "
            "would keep it in a fit."
        )
