"""`forget`, in one store: finding a request's people, and erasing their rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

from delible.evidence.absence import Lookalikes
from delible.evidence.entries import Entry
from delible.exact.spellings import lookalikes_among
from delible.messages import log
from delible.store.files.snapshot import Snapshot, new_model
from delible.store.files.transaction import Looked, StoreTransaction
from delible.store.records.edit import Edit, edit_table
from delible.store.records.lookalikes import find_lookalikes
from delible.store.records.search import locate, returned_error
from delible.store.records.table import Resources
from delible.store.verbs.add import remark_on_change
from delible.store.verbs.predict import moved_rows
from delible.table.writing import write_table

#: In a larger store, an erasure does not read every id just to look for its twins. `verify` does.
TWIN_SEARCH_ROWS = 5_000_000

#: The stream for the rows whose prediction changes, and its file's name.
Moved = tuple[IO[bytes], str]


def look_up(
    transaction: StoreTransaction, old: Snapshot, ids: list[str]
) -> tuple[Snapshot, dict[str, int], Lookalikes]:
    """The same state with the shards that were read in memory; each person's rows; and their lookalikes."""
    if (last := transaction.found) and last.fingerprint == old.fingerprint and last.ids.issuperset(ids):
        return old, {id_: last.rows[id_] for id_ in ids if id_ in last.rows}, lookalikes_among(last.near, ids)
    history, resources, cache = transaction.log, transaction.keeping, transaction.cache
    kept = [replace(one, held=cache.records.get(one.path.name, one.held)) for one in old.table.shards]
    rows, table = locate(old.table.with_shards(kept), ids, resources)
    before = history.barred.among(ids, history.key)
    if not rows.keys().isdisjoint(before):
        raise returned_error()
    if rows:
        old.model.check_room(table.summary.rows - sum(rows.values()), resources)
    alike: Lookalikes = {}
    if len(rows) + len(before) < len(ids) or table.summary.rows <= TWIN_SEARCH_ROWS or resources.keep:
        alike, learned = find_lookalikes(table, ids, resources, cache.outlines)
        cache.outlines |= learned
        transaction.found = Looked(old.fingerprint, set(ids), rows, set(rows).union(*alike.values()))
    else:
        log.info("In a store this large, only `verify` looks for ids that differ from these in form.")
    return old._replace(table=table), rows, alike


@contextmanager
def erasing(
    transaction: StoreTransaction, old: Snapshot, rows: dict[str, int], entry: Entry, moved: Moved | None
) -> Iterator[tuple[Snapshot, dict[str, Any]]]:
    """Outputs are drafted in the block, before the change takes effect, so that a full disk stops all or none."""
    with transaction.staging() as staging, transaction.intending(entry, staging):
        new = transaction.edited(old, Edit.erasing(rows, len(old.table.shards)), staging) if rows else old
        yield new, _write_moves(old, new, moved, transaction.resources) if moved else {}
        transaction.install(entry, new, staging)
    remark_on_change(old, new)


def preview(transaction: StoreTransaction, old: Snapshot, rows: dict[str, int], moved: Moved | None) -> dict[str, Any]:
    if not moved:
        return {}
    new, resources = old, transaction.resources
    with transaction.staging() as staging:
        if rows:
            table, change, _ = edit_table(old, Edit.erasing(rows, len(old.table.shards)), staging, resources)
            new = Snapshot.of(model := new_model(old.settings), table, model.update(table, change, resources))
        return _write_moves(old, new, moved, resources)


def _write_moves(old: Snapshot, new: Snapshot, moved: Moved, resources: Resources) -> dict[str, Any]:
    rows = write_table(*moved, *moved_rows(old, new, resources)[:2])
    moved[0].flush()
    return {"moved": rows}
