"""`link`: noting what else names each person, so that a request by email reaches models that know only a number."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from delible.disk import timestamp
from delible.errors import InputError
from delible.evidence.absence import shapes_of
from delible.evidence.entries import FORMS, IDS
from delible.evidence.guard import Linked
from delible.evidence.links import LAYOUT, MOST_SHARING, Links, listed_links, packed
from delible.evidence.register import Register, column_name
from delible.evidence.watch import hash_values
from delible.exact.ids import TEXT
from delible.folder.folder import Folder
from delible.folder.pending import Pending
from delible.folder.people import People, look_for, owners_of, people_of
from delible.folder.plan import Plan
from delible.folder.settling import finish
from delible.folder.tables import read_people
from delible.folder.verbs.forget import Request
from delible.folder.verbs.readmit import lift
from delible.folder.verbs.request import Outlook, carry_out
from delible.messages import VerbResult, counted, listed, notify, quoted, setting
from delible.store.records.source import Source
from delible.store.verbs.add import remark_on_skipped

_SAMPLE = 500  # ids that are tried against the stores, to notice another way of writing them


class _Contacts(NamedTuple):
    ids: pa.Array
    links: pa.Table
    shapes: dict[str, set[str]]  # by column, of its values
    barred: set[str]  # the values that a request barred, as values or as ids


def link(folder: Folder, source: Source, columns: list[str]) -> VerbResult:
    """Each id in the data gets exactly these values of these columns. The barred get none."""
    register, names = folder.require_register(), [column_name(one) for one in columns]
    if not columns or len({*names, column_name(source.id or "")}) <= len(columns):
        raise InputError(f"Give {setting('columns')}: one or more, each once, and not the id's.")
    if register.link_named(source.id):
        raise InputError(f"{quoted(source.id or '')} is a linked column, so it cannot be the id.")
    contacts = _read(register, source, dict(zip(names, columns, strict=True)))
    if new := [name for name in names if name not in register.columns]:
        _declare(folder, new, contacts.ids)
    links, barred = Links(register), register.guard(source.id).among(contacts.ids)
    links.drop(contacts.ids, names)
    links.add(contacts.links.filter(~pc.field("id").isin(pa.array(list(barred), TEXT))))
    # The requests below need the links, which they record with their own entries.
    whole = {f"column/{name}": {"shapes": sorted(contacts.shapes[name])} for name in names}
    register.state = register.state | whole
    theirs = contacts.links.filter(pc.field("id").isin(pa.array([id_ for id_ in barred if barred[id_]], TEXT)))
    pending, erased = list[Pending](), 0
    for reference, people, met in chain(
        _with_barred_values(folder, links, contacts.barred), _of_barred_ids(register, links, theirs)
    ):
        plans, holding, _ = look_for(folder, people)
        _remark_on_lookalikes(plans)
        outlook = Outlook(people, plans, holding, set(people.ids), set(), [])
        pending += carry_out(folder, Request(people.ids, reference), outlook, links, met)["pending"]
        erased += len(people.ids)
    if erased:
        notify(f"Erased and barred {counted(erased, 'id')} with a value that an earlier request had barred.")
    facts = {"columns": names, "people": len(contacts.ids) - len(barred) - erased, "skipped_erased": len(barred)}
    register.record("link", facts, links.changes() | whole)
    remark_on_skipped(barred)
    sample = [id_ for id_ in contacts.ids[:_SAMPLE].to_pylist() if id_ not in barred]
    _remark_on_lookalikes(look_for(folder, People(sample, [], {}, [], {}))[0])
    return VerbResult(facts | {"columns": columns, "erased": erased, "complete": not pending, "pending": pending})


def _declare(folder: Folder, columns: list[str], ids: pa.Array) -> None:
    """Until their links are recorded, new columns count as lost. A tracked list of other ids may be of their values."""
    changes: dict[str, Any] = {f"column/{name}": {"lost": True} for name in columns}
    for model in (
        one for one in folder.tracked if "file" in one.record and not set(columns) <= set(one.record["columns"])
    ):
        if not model.people.among(ids):
            notify(f"The list of {model.name} has none of these ids. Track it again, so that the links can reach it.")
            changes[f"member/{model.name}"] = model.record | {"doubt": timestamp()}
    folder.require_register().record("link", {"columns": columns}, changes, followed=True)
    finish(folder)


def _remark_on_lookalikes(plans: Sequence[Plan]) -> None:
    held = {id_ for one in plans for id_ in one.rows}
    for one in plans:
        if alike := sorted({other for id_, others in one.lookalikes.items() if id_ not in held for other in others}):
            notify(
                f"{one.member.where}The data has ids such as {listed(alike, 3)} in another form, so its links do not "
                "reach them. Link again with the store's form."
            )


def _read(register: Register, source: Source, columns: dict[str, str]) -> _Contacts:
    shapes = {name: set(register.columns.get(name, {}).get("shapes", ())) for name in columns}
    everyone, tables, barred = [pa.array([], TEXT)], [LAYOUT.empty_table()], set[str]()
    key, lists, notes = register.log.key, register.watches(), dict[str, None]()
    for chunk, ids in read_people(source, notes, list(columns.values())):
        everyone.append(ids)
        for name, column in columns.items():
            cells = chunk.cells(column).categories
            values, owners = cells.drop_null(), ids.filter(cells.is_valid())
            shapes[name] |= shapes_of(values)
            barred.update(hash_values(key, name, Linked(name, lists).among(values)))
            hashed = packed(hash_values(key, name, values.to_pylist()))
            tables.append(pa.table([owners, pa.repeat(name, len(hashed)), hashed], schema=LAYOUT))
    for note in notes:
        notify(note)
    if not len(ids := pa.concat_arrays(everyone).unique()):
        raise InputError("The data has no rows.")
    return _Contacts(ids, pa.concat_tables(tables).group_by(LAYOUT.names).aggregate([]), shapes, barred)


def _with_barred_values(
    folder: Folder, links: Links, values: set[str]
) -> Iterator[tuple[str | None, People, list[str]]]:
    """The ids that earlier requests could not reach, under each one's reference. Not those readmitted since."""
    register, owners = folder.require_register(), owners_of(links.of_values(values))
    entries = register.history.sealed.values() if owners else ()
    asked = {
        one: entry
        for entry in entries
        if entry["action"] == "forget"
        for one in owners.keys() & {*entry.get(FORMS, ())}
    }
    returns = {name: entry["entry"] for entry in entries if entry["action"] == "readmit" for name in entry[IDS]}
    groups, lifted = defaultdict[str | None, dict[str, set[str]]](dict), []
    for value, ids in owners.items():
        request = asked.get(value, {"entry": 0, "request": None})
        if len(ids) > MOST_SHARING:
            notify(f"{len(ids):,} ids share a barred value, so it names nobody. None of them was erased.")
        elif all(returns.get(name, 0) > request["entry"] for name in register.log.key.pseudonyms(ids)):
            lifted += [value] * bool(register.log.forms.holds([value])[0])
        else:
            groups[request["request"]][value] = ids
    if lifted:
        lift(folder, [], lifted, None)
    for reference, some in groups.items():
        yield reference, people_of(links, sorted(set().union(*some.values())), {}), list(some)


def _of_barred_ids(register: Register, links: Links, theirs: pa.Table) -> Iterator[tuple[None, People, list[str]]]:
    """Their values that are not barred yet, and that nobody else has."""
    new = (
        listed_links(theirs.filter(~pc.field("value").isin(packed(register.log.forms.pseudonyms()))))
        if len(theirs)
        else []
    )
    shared, sharing = owners_of(links.of_values({one.value for one in new})), owners_of(new)
    if own := [one for one in new if one.value not in shared and len(sharing[one.value]) <= MOST_SHARING]:
        values = {column: sorted({one.value for one in own if one.column == column}) for column in register.columns}
        yield None, People([], own, values, sorted({one.value for one in own}), {}), []
