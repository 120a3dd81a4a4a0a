"""`add`: more rows, for new people or known ones."""

from typing import Any

from delible.errors import InputError
from delible.evidence.watch import Watch
from delible.exact.partitions import part_count
from delible.exact.spellings import other_forms
from delible.messages import counted, listed, notify, quoted, setting
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.records.edit import Edit, edit_table
from delible.store.records.split import split_incoming
from delible.table.inference import remark_on_spellings
from delible.table.intake import Incoming


def add(transaction: StoreTransaction, old: Snapshot, incoming: Incoming, readmit: bool) -> dict[str, Any]:
    if not (rows := incoming.rows):
        notify("The data has no rows, so nothing was added.")
        return old.status() | {"added": 0, "rows_added": 0, "readmitted": 0}
    history, resources, total = transaction.log, transaction.resources, old.table.summary.rows + rows
    old.model.check_room(total, resources)
    with transaction.staging() as staging:
        split, erased = split_incoming(incoming, part_count(total), staging, resources, Watch.of(history))
        del incoming  # each form of the records is freed before the next is made
        back = sorted(id_ for id_, exactly in erased.items() if exactly)
        if back and not readmit:
            raise InputError(
                f"The data has {counted(len(back), 'person', 'people')} who had been erased: {listed(back)}. "
                "Nothing was added. Take them out or, if they have come back by choice, give "
                f"{setting('readmit', True)}.",
                "erased_before",
            )
        table, change, people = edit_table(old, Edit(rows, incoming=split), staging, resources)
        del split
        new = transaction.advance(old, table, change)
        added = table.summary.subjects - old.table.summary.subjects
        counts = {"added": added, "rows_added": rows, "readmitted": len(back)}
        transaction.commit(history.draft("add", counts | new.counts(), back, other_forms(back)), new, staging)
    if alike := sorted(erased.keys() - back):
        notify(f"Added {listed(alike)}: erased ids in another form. If they are the same people, forget them.")
    if known := people - added:
        notify(
            f"{counted(known, 'person', 'people')} already had rows. Those stay, beside the new ones. To replace a "
            "person's rows, use `update`."
        )
    remark_on_change(old, new)
    return new.status() | counts


def remark_on_change(old: Snapshot, new: Snapshot) -> None:
    for name, categories in new.table.summary.categories.items():
        if unseen := categories.keys() - old.table.summary.categories[name].keys():
            notify(f"Column {quoted(name)} has {counted(len(unseen), 'new category', 'new categories')}.")
            remark_on_spellings(name, set(categories))
    new.model.remark_on_change(old.table, old.state.result, new.table, new.state.result)
