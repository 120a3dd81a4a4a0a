"""`add`: more rows, for new people or known ones."""

from typing import Any

from delible.errors import InputError
from delible.evidence.guard import Guard
from delible.exact.partitions import part_count
from delible.exact.spellings import other_forms
from delible.messages import counted, notify, quoted, setting
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.records.edit import Edit, edit_table
from delible.store.records.search import locate, returned_error
from delible.store.records.split import Met, remark_on_erased, split_incoming
from delible.store.records.table import Resources, Table
from delible.table.inference import remark_on_spellings
from delible.table.intake import Incoming


def add(
    transaction: StoreTransaction, old: Snapshot, incoming: Incoming, guard: Guard, readmit: bool, skip: bool
) -> tuple[dict[str, Any], list[str]]:
    """Barred people are readmitted, or else skipped, or else refused. Also returns the readmitted."""
    if not (rows := incoming.rows):
        notify("The data has no rows, so nothing was added.")
        return old.status() | {"added": 0, "rows_added": 0, "readmitted": 0, "skipped_erased": 0}, []
    resources, total = transaction.resources, old.table.summary.rows + rows
    old.model.check_room(total, resources)
    with transaction.staging() as staging:
        split, met = split_incoming(incoming, part_count(total), staging, resources, guard)
        skipped = to_skip(old.table, met, resources) if skip and not readmit else {}
        back = sorted(id_ for id_, exactly in met.exactly.items() if exactly and id_ not in skipped)
        if back and not readmit:
            raise InputError(
                f"The data has {counted(len(back), 'person', 'people')} who had been erased. Nothing was added. Use "
                "`update`, which leaves them out or, if they have come back by choice, give "
                f"{setting('readmit', True)}.",
                "erased_before",
            )
        edit = Edit.adding(rows, split, met, skipped)
        table, change, people = edit_table(old, edit, staging, resources)
        added = table.summary.subjects - old.table.summary.subjects
        counts = {"added": added, "rows_added": edit.rows, "readmitted": len(back)}
        del split, edit
        new = transaction.advance(old, table, change)
        facts = counts | ({"skipped_erased": len(skipped)} if skipped else {}) | new.counts()
        transaction.commit(transaction.log.draft("add", facts, back, other_forms(back)), new, staging)
    remark_on_skipped(skipped)
    remark_on_erased(dict.fromkeys(met.exactly.keys() - {*back, *skipped}, False), "Added", "")
    if known := people - added:
        notify(
            f"{counted(known, 'person', 'people')} already had rows. Those stay, beside the new ones. To replace a "
            "person's rows, use `update`."
        )
    remark_on_change(old, new)
    return new.status() | counts | {"skipped_erased": len(skipped)}, back


def to_skip(table: Table, met: Met, resources: Resources) -> dict[str, bool]:
    """Nobody watches a daily job, so an erased id in another form is kept out too, unless it is stored already."""
    stored, _ = locate(table, sorted(met.exactly), resources)
    if any(met.exactly[id_] for id_ in stored):
        raise returned_error()
    return {id_: exactly for id_, exactly in met.exactly.items() if id_ not in stored}


def remark_on_skipped(skipped: dict[str, bool]) -> None:
    remark_on_erased(skipped, "Left out", "The data's source still holds them.")


def remark_on_change(old: Snapshot, new: Snapshot) -> None:
    for name, categories in new.table.summary.categories.items():
        if unseen := categories.keys() - old.table.summary.categories[name].keys():
            notify(f"Column {quoted(name)} has {counted(len(unseen), 'new category', 'new categories')}.")
            remark_on_spellings(name, set(categories))
    new.model.remark_on_change(old.table, old.state.result, new.table, new.state.result)
