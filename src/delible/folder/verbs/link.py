"""`link`: noting what else names each person, so that a request by email reaches models that know only a number."""

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import InputError
from delible.evidence.absence import shapes_of
from delible.evidence.entries import FORMS
from delible.evidence.links import LAYOUT, MOST_SHARING, Links, listed_links, packed
from delible.evidence.register import Register, column_name
from delible.evidence.watch import hash_values
from delible.exact.ids import TEXT
from delible.folder.folder import Folder
from delible.folder.members.store import StoreMember
from delible.folder.pending import Pending
from delible.folder.people import People, owners_of, people_of
from delible.folder.settling import finish
from delible.folder.tables import read_people
from delible.folder.verbs.forget import Request
from delible.folder.verbs.request import Outlook, carry_out, look_for
from delible.messages import VerbResult, counted, notify, quoted, setting
from delible.store.records.source import Source
from delible.store.verbs.add import remark_on_skipped


def link(folder: Folder, source: Source, columns: list[str]) -> VerbResult:
    """Each id in the data gets exactly these values of these columns. The barred get none."""
    register, names = folder.require_register(), [column_name(one) for one in columns]
    if not columns or len({*names, column_name(source.id or "")}) <= len(columns):
        raise InputError(f"Give {setting('columns')}: one or more, each once, and not the id's.")
    if register.link_named(source.id):
        raise InputError(f"{quoted(source.id or '')} is a linked column, so it cannot be the id.")
    ids, rows, shapes = _read(register, source, dict(zip(names, columns, strict=True)))
    links, barred = Links(register), register.guard(source.id).among(ids)
    theirs = rows.filter(pc.field("id").isin(pa.array([id_ for id_ in barred if barred[id_]], TEXT)))
    rows = rows.filter(~pc.field("id").isin(pa.array(list(barred), TEXT)))
    if new := [f"column/{name}" for name in names if name not in register.columns]:
        register.record("link", {"columns": names}, {name: {"lost": True} for name in new}, followed=True)
        finish(folder)
    links.drop(ids, names)
    links.add(rows)
    # The requests below need the links, which they record with their own entries.
    register.state = register.state | {f"column/{name}": {} for name in names}
    pending, erased = list[Pending](), 0
    for reference, people, met in _owed(register, links, rows, theirs):
        plans, holding, _ = look_for(folder, people)
        plans = [
            one if register.link_named(cast(StoreMember, one.member).id_column) else one.barring(people.ids)
            for one in plans
        ]
        outlook = Outlook(people, plans, holding, set(people.ids), set(), [])
        pending += carry_out(folder, Request(people.ids, reference), outlook, links, met)["pending"]
        erased += len(people.ids)
    if erased:
        notify(f"Erased and barred {counted(erased, 'id')} with a value that an earlier request had barred.")
    facts = {"columns": names, "people": len(ids) - len(barred) - erased, "skipped_erased": len(barred)}
    register.record(
        "link", facts, links.changes() | {f"column/{name}": {"shapes": sorted(shapes[name])} for name in names}
    )
    remark_on_skipped(barred)
    return VerbResult(facts | {"columns": columns, "erased": erased, "complete": not pending, "pending": pending})


def _read(
    register: Register, source: Source, columns: dict[str, str]
) -> tuple[pa.Array, pa.Table, dict[str, set[str]]]:
    """The distinct ids, their distinct links, and the shapes of each column's values."""
    shapes = {name: set(register.columns.get(name, {}).get("shapes", ())) for name in columns}
    everyone, tables = [pa.array([], TEXT)], [LAYOUT.empty_table()]
    notes: dict[str, None] = {}
    for chunk, ids in read_people(source, notes, list(columns.values())):
        everyone.append(ids)
        for name, column in columns.items():
            values = chunk.cells(column).categories
            shapes[name] |= shapes_of(values.drop_null())
            hashed = packed(hash_values(register.log.key, name, values.drop_null().to_pylist()))
            tables.append(
                pa.table([ids.filter(values.is_valid()), pa.repeat(name, len(hashed)), hashed], schema=LAYOUT)
            )
    for note in notes:
        notify(note)
    if not len(ids := pa.concat_arrays(everyone).unique()):
        raise InputError("The data has no rows.")
    return ids, pa.concat_tables(tables).group_by(LAYOUT.names).aggregate([]), shapes


def _owed(
    register: Register, links: Links, rows: pa.Table, of_barred: pa.Table
) -> Iterator[tuple[str | None, People, list[str]]]:
    """What earlier requests could not reach without these links: ids with a barred value, and values of a barred id."""
    forms = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(16), register.log.forms.size, [None, pa.py_buffer(register.log.forms.packed)]
    )
    values = {one.hex() for one in rows["value"].filter(pc.is_in(rows["value"], forms)).unique().to_pylist()}
    asked = {
        one: entry["request"] for entry in register.requests() if values for one in values & {*entry.get(FORMS, ())}
    }
    groups: dict[str | None, dict[str, set[str]]] = defaultdict(dict)
    for value, ids in owners_of(links.of_values(values)).items():
        if len(ids) > MOST_SHARING:
            notify(f"{len(ids):,} ids share a barred value, so it names nobody. None of them was erased.")
        else:
            groups[asked.get(value)][value] = ids
    for reference, owners in groups.items():
        yield reference, people_of(links, sorted(set().union(*owners.values())), {}), list(owners)
    new = listed_links(of_barred.filter(pc.invert(pc.is_in(of_barred["value"], forms))))
    shared, sharing = owners_of(links.of_values({one.value for one in new})), owners_of(new)
    if own := [one for one in new if one.value not in shared and len(sharing[one.value]) <= MOST_SHARING]:
        by_column = {
            column: sorted({one.value for one in own if one.column == column}) for column in {one.column for one in own}
        }
        yield None, People([], own, by_column, sorted({one.value for one in own}), {}), []
