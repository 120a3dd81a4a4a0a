"""Sorting out a request's ids in each store, before any of them changes."""

import re
from typing import NamedTuple

from delible.errors import InputError, UnknownIdError
from delible.messages import counted, listed, log, notify, setting
from delible.readers.chunk import fold
from delible.store.files.snapshot import Snapshot, new_model
from delible.store.files.transaction import Transaction
from delible.store.members import ALONE, within
from delible.store.records import lookalikes
from delible.store.records.lookalikes import Lookalikes
from delible.store.records.search import describe_run_together, locate, returned_error

#: In a larger store, an erasure does not read every id just to look for its twins. `verify --absent` does.
TWIN_SEARCH_ROWS = 5_000_000


class Plan(NamedTuple):
    """A request's part in one store."""

    transaction: Transaction
    old: Snapshot
    rows: dict[str, int]  # of the people who have any
    before: list[str]  # those who were erased before
    lookalikes: Lookalikes
    elsewhere: list[str]  # those whom only another store knows, and who are barred here too

    @property
    def people(self) -> list[str]:
        """Whom the entry and the receipt cover."""
        return [*self.rows, *self.before, *self.elsewhere]


def plan(transactions: dict[str, Transaction], ids: list[str], ignore_missing: bool) -> dict[str, Plan]:
    snapshots = {name: one.snapshot(need_key=True, mend=True) for name, one in transactions.items()}
    if len(snapshots) > 1:
        check_id_columns({name: one.settings.schema.id for name, one in snapshots.items()})
    plans = {name: _look_up(transactions[name], old, ids) for name, old in snapshots.items()}
    known = {id_ for one in plans.values() for id_ in one.people}
    unknown, doubtful = [id_ for id_ in ids if id_ not in known], False
    hints = ""
    for name, one in plans.items():
        own = set(one.people)
        if together := describe_run_together(one.old.table, unknown, one.transaction.resources):
            raise UnknownIdError(f"{within(name)}{together} Nothing was erased.")
        # A store that has the person in another form is not done with them, and must not bar them as if it were.
        others = {id_: alike for id_, alike in one.lookalikes.items() if id_ not in own}
        hints += lookalikes.describe(others, "the store" if name == ALONE else f"the store {name}")
        doubtful |= bool(others)
        plans[name] = one._replace(
            elsewhere=[id_ for id_ in ids if id_ in known and id_ not in own and id_ not in others]
        )
    if unknown or doubtful:
        fault = f"{counted(len(unknown), 'unknown id')}: {listed(unknown)}." if unknown else "ids in another form."
        if not ignore_missing:
            advice = f"To pass over unknown ids, give {setting('ignore_missing', True)}." if unknown else _BOTH_FORMS
            raise UnknownIdError(f"Found {fault}{hints} Nothing was erased. {advice}")
        notify(f"Passed over {fault}{hints}")
    return plans


_BOTH_FORMS = f"If they are the same people, give both forms; if not, give {setting('ignore_missing', True)}."


def check_id_columns(columns: dict[str, str | None]) -> None:
    if numbered := [name for name, column in columns.items() if column is None]:
        raise InputError(
            f"The ids of {listed(numbered)} are row numbers, which mean other people in other stores. Nothing was "
            "erased. Erase from that store by itself, and keep it out of this folder."
        )
    if len({re.sub(r"[\W_]", "", fold(column or "")) for column in columns.values()}) > 1:
        names = listed(sorted({column or "" for column in columns.values()}))
        notify(f"The stores' id columns differ ({names}). An id is taken to mean the same person in all.")


def _look_up(transaction: Transaction, old: Snapshot, ids: list[str]) -> Plan:
    history, resources, kept = transaction.log, transaction.keeping, transaction.kept
    rows, table = locate(old.table, ids, resources)
    before = history.barred.among(ids, history.key)
    if not rows.keys().isdisjoint(before):
        raise returned_error()
    if rows:
        new_model(old.settings).check_room(table.summary.rows - sum(rows.values()), resources)
    alike: Lookalikes = {}
    if len(rows) + len(before) < len(ids) or table.summary.rows <= TWIN_SEARCH_ROWS or resources.keep:
        alike, learned = lookalikes.find_lookalikes(table, ids, resources, kept.outlines)
        kept.outlines |= learned
    else:
        log.info("In a store this large, only `verify` looks for ids that differ from these in form.")
    return Plan(transaction, old._replace(table=table), rows, before, alike, [])


def remark_on_twins(name: str, one: Plan) -> None:
    own = set(one.people)
    if twins := {id_: alike for id_, alike in one.lookalikes.items() if id_ in own}:
        notify(within(name) + lookalikes.describe_twins(twins))
