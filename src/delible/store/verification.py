"""Checking a store: its files, its log, a fresh fit, that some people are absent, and a receipt."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delible.cluster.divide import default_leaves
from delible.errors import StoreError
from delible.exact.ids import TEXT
from delible.exact.pseudonyms import named_among
from delible.messages import counted, listed, log, quoted
from delible.store import changes, receipts
from delible.store.lookalikes import describe_lookalikes
from delible.store.session import Session
from delible.store.shards import ShardFile, canonical, damaged, read_parquet, shard_of
from delible.store.snapshot import Snapshot
from delible.table.inference import is_free_text
from delible.table.schema import Schema
from delible.table.summary import Summary, summarise

Outcome = tuple[bool, str]
Receipt = dict[str, Any]


class Verification(dict[str, Any]):
    """The result of `Store.verify`: a dict that is true only if every check passed."""

    def __bool__(self) -> bool:
        return self["ok"]


def verification(outcomes: dict[str, Outcome], fingerprint: str | None) -> Verification:
    checks = [{"check": name, "ok": ok, "detail": detail} for name, (ok, detail) in outcomes.items()]
    return Verification(ok=all(check["ok"] for check in checks), fingerprint=fingerprint, checks=checks)


def verify(session: Session, snapshot: Snapshot, absent: list[str], saved: dict[Path, Receipt]) -> Verification:
    checks: dict[str, Callable[[Session, Snapshot], Outcome]] = {
        "files": _files,
        "strays": _strays,
        "log": _log,
        "refit": _refit,
    }
    if absent:
        checks["absent"] = partial(_absent, ids=absent)
    if saved:
        checks["receipt"] = partial(_receipts, saved=saved)
    outcomes = {}
    for name, check in checks.items():
        try:
            outcomes[name] = check(session, snapshot)
        except StoreError as error:
            outcomes[name] = False, str(error)
    _remark_on_schema(snapshot)
    return verification(outcomes, snapshot.fingerprint)


def _check_shard(schema: Schema, shards: int, item: tuple[int, tuple[ShardFile, Summary]]) -> None:
    number, (shard, summary) = item
    records = shard.records()
    if (shard_of(records[0], shards) != number).any() or not canonical(records).equals(records):
        raise damaged(shard.path, "has rows out of place")
    if summarise(records, schema) != summary:
        raise damaged(shard.path, "does not match its summary")


def _files(session: Session, snapshot: Snapshot) -> Outcome:
    """The state's files were checked against their names when they were loaded."""
    if len(snapshot.shards) != default_leaves(snapshot.summary.rows):
        return False, "The number of shards is not the one for this many rows."
    task = partial(_check_shard, snapshot.settings.schema, len(snapshot.shards))
    items = list(enumerate(zip(snapshot.shards, snapshot.summaries, strict=True)))
    list(session.resources.executor.map(task, items, "Checking"))
    snapshot.shards[:] = [replace(shard, checked=True) for shard in snapshot.shards]
    return True, f"All {len(session.folder.manifest().files())} files match their names."


def _strays(session: Session, snapshot: Snapshot) -> Outcome:
    if strays := session.folder.strays(session.folder.manifest()):
        return False, f"Not part of the store, so no erasure reaches them: {listed(strays, 10)}."
    return True, "There are no other files."


def _log(session: Session, snapshot: Snapshot) -> Outcome:
    return True, f"The log is intact, with {counted(len(session.journal.sealed_entries()), 'entry', 'entries')}."


def _refit(session: Session, snapshot: Snapshot) -> Outcome:
    fresh = changes.settle(snapshot.settings, snapshot.shards, snapshot.summaries, None, session.resources)
    if fresh.fingerprint != snapshot.fingerprint:
        return False, "A fresh fit on the kept records gives other centres."
    if snapshot.memos is not None and _as_bytes(snapshot) != _as_bytes(fresh):
        return False, "A fresh fit on the kept records gives the same centres but other memos."
    return True, f"A fresh fit on the {counted(snapshot.summary.rows, 'kept row')} gives this model, bit for bit."


def _as_bytes(snapshot: Snapshot) -> dict[str, Any]:
    return {name: (array.shape, array.tobytes()) for name, array in (snapshot.memos or {}).items()}


def _ids_in(path: Path, ids: pa.Array, id_name: str | None) -> list[str]:
    """A shard's id column is searched; of a stray, every column or, if it is not Parquet, its bytes."""
    try:
        records = read_parquet(path, [id_name] if id_name else None)
        columns = [column.cast(TEXT) for column in records.columns]
    except (pa.ArrowException, OSError, UnicodeError):
        if id_name:
            raise damaged(path, "cannot be decoded") from None
        content = path.read_bytes() if path.is_file() else b""
        return [id_ for id_ in ids.to_pylist() if id_.encode() in content]
    return [id_ for column in columns for id_ in column.filter(pc.is_in(column, ids)).unique().to_pylist()]


def _absent(session: Session, snapshot: Snapshot, ids: list[str]) -> Outcome:
    executor, wanted, folder = session.resources.executor, pa.array(ids, TEXT), session.folder
    task = partial(_ids_in, ids=wanted, id_name=snapshot.settings.schema.id_name)
    paths = [shard.path for shard in snapshot.shards]
    found = dict(zip(paths, executor.map(task, paths, "Searching"), strict=True))
    found |= {
        folder.root / name: _ids_in(folder.root / name, wanted, None) for name in folder.strays(folder.manifest())
    }
    if present := sorted({id_ for some in found.values() for id_ in some}):
        files = [path.relative_to(folder.root).as_posix() for path in found if found[path]]
        return False, f"Still there: {listed(present)}, in {listed(files, 3)}."
    for name, categories in snapshot.summary.categories.items():
        if mentioned := [id_ for id_ in ids if id_ in categories]:
            log.warning(f"In other people's rows, column {quoted(name)} has the same text as {listed(mentioned)}.")
    erased = set(named_among(ids, session.journal.key, session.journal.erased()))
    if unknown := [id_ for id_ in ids if id_ not in erased]:
        hint = describe_lookalikes(snapshot.shards, unknown, executor)
        log.warning(f"The log has no erasure of {listed(unknown)}. Check the spelling.{hint}")
    return True, f"No file holds the {counted(len(ids), 'id')}; the log shows {len(ids) - len(unknown):,} as erased."


def _receipts(session: Session, snapshot: Snapshot, saved: dict[Path, Receipt]) -> Outcome:
    journal, entries = session.journal, session.journal.sealed_entries()
    faults = {path: receipts.fault_in(receipt, journal, entries, snapshot) for path, receipt in saved.items()}
    if wrong := [f"{path} ({fault})" for path, fault in faults.items() if fault]:
        return False, f"Not matching the log: {listed(wrong, quote=False)}."
    times = {receipt["entry"]: receipt["time"] for receipt in saved.values()}
    back = {name for number in times for name in entries[number - 1]["pseudonyms"]} - journal.erased()
    since = f" Of those erased, {len(back):,} have been readmitted since." if back else ""
    if len(saved) == 1:
        return True, f"The receipt matches entry {min(times)} of the log, at {times[min(times)]}.{since}"
    span = f"from {times[min(times)]} to {times[max(times)]}"
    return (
        True,
        f"All {len(saved):,} receipts match the log, in {counted(len(times), 'entry', 'entries')} {span}.{since}",
    )


def _remark_on_schema(snapshot: Snapshot) -> None:
    summary, reasons = snapshot.summary, {}
    for name, moments in summary.moments.items():
        if moments.least >= moments.most:
            reasons[name] = "constant" if moments.filled else "empty"
    for name, counts in summary.categories.items():
        if not counts or list(counts.values()) == [summary.rows]:
            reasons[name] = "constant" if counts else "empty"
        elif is_free_text(set(counts), counts.total()):
            reasons[name] = "like free text"
    for name, reason in reasons.items() if summary.rows > 1 else ():
        log.warning(f"Column {quoted(name)} is {reason}, so a fit without --like or --columns would leave it out.")
