"""The checks that no member can make by itself. A store can be sound, and still hold someone whom the folder erased."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from delible.errors import DamagedStoreError, StoreError
from delible.evidence.absence import describe_lookalikes, fits, shapes_of
from delible.evidence.barred import Barred
from delible.evidence.checks import Inspected, Witness, check_log, describe_doubt
from delible.evidence.entries import DOUBT, MARK
from delible.evidence.guard import Guard
from delible.evidence.links import MOST_SHARING, Links
from delible.evidence.outcome import Check, Outcome, check
from delible.evidence.register import REGISTER, Register, find_register, gone_error
from delible.evidence.strays import check_strays
from delible.evidence.watch import Watch, hash_values
from delible.exact.ids import TEXT
from delible.folder.adopting import owed_by
from delible.folder.folder import Folder
from delible.folder.loose import check_loose_files
from delible.folder.pending import outstanding
from delible.folder.people import linked_values, owners_of
from delible.folder.verbs.retire import retired_witnesses
from delible.messages import counted, listed
from delible.store.records.lookalikes import find_lookalikes


def check_folder(folder: Folder, found: dict[str, Inspected], absent: list[str]) -> tuple[list[Check], list[Witness]]:
    """Also returns what the register can say of receipts."""
    register, witnesses = folder.register, list[Witness]()
    checks = []
    if register:
        checks.append(_attempt("register", partial(_register, folder, register, witnesses)))
    elif gone := [one for one in folder.stores if _mark(found[one.name]) and not find_register(one.store.root)]:
        checks.append(check("register", False, str(gone_error(gone[0].store.root))))
    if register and witnesses:
        checks.append(_attempt("folder", partial(_following, folder, register, found)))
        if folder.is_whole:
            checks.append(_attempt("pending", partial(_nothing_pending, folder)))
            checks += [
                one for one in [_attempt("unlinked", partial(_unlinked, folder, register, found))] if one["detail"]
            ]
    elif len(folder.stores) > 1:
        checks.append(_attempt("folder", partial(_crosscheck, folder, found)))
    if not folder.is_alone:
        checks += check_loose_files(folder, found)
        if absent:
            checks += [one for one in [_attempt("absent", partial(_can_tell, folder, found, absent))] if not one["ok"]]
    return checks, witnesses


def _attempt(name: str, test: Callable[[], Outcome]) -> Check:
    try:
        return check(name, *test())
    except StoreError as error:
        return check(name, False, str(error))


def _mark(inspected: Inspected) -> dict[str, Any] | None:
    return inspected.history.latest(MARK) if inspected.history else None


def _register(folder: Folder, register: Register, witnesses: list[Witness]) -> Outcome:
    state = register.state
    try:
        _, detail = check_log(register.log, register.history, "")
    except DamagedStoreError as error:
        raise register.damaged(error.fault) from None
    for record in state.values():
        if isinstance(record, dict) and "file" in record:
            register.load(record)
    folder.standings()
    witnesses += [Witness(register.log.key, register.history, "", register.log.barred), *retired_witnesses(register)]
    if doubt := register.history.latest(DOUBT):
        return False, describe_doubt(doubt)
    if strays := register.strays():
        return check_strays([f"{REGISTER}/{name}" for name in strays])
    guard = register.guard(None)
    if linked := sum(sum(guard.among(ids).values()) for ids in Links(register).ids()):
        return False, f"It has links of {counted(linked, 'erased person', 'erased people')}. Run `delible repair`."
    sharing = owners_of(Links(register).of_values(register.log.forms.pseudonyms())).values()
    if any(len(ids) <= MOST_SHARING for ids in sharing):
        return False, "Some ids are linked to a value that is barred, and were not erased. Run `delible link` again."
    lost = [name for name, column in register.columns.items() if column.get("lost")]
    return True, detail + f" The links of {listed(lost)} must be made again." * bool(lost)


def _following(folder: Folder, register: Register, found: dict[str, Inspected]) -> Outcome:
    faults, standings = [f"{name} is missing" for name in folder.missing()], folder.standings()
    for store in folder.stores:
        name = store.name or folder.path.name
        if not found[store.name].witness:
            faults.append(f"{name} or its key cannot be read")
        elif store.is_numbered:
            faults.append(f"the ids of {name} are row numbers, which no request can reach")
        else:
            with store.store.opened(folder.resources):
                held = store.held(register.guard(store.id_column))
            if held:
                faults.append(f"{name} has {counted(len(held), 'barred person', 'barred people')}")
            elif standings[store.name] != "current":
                faults.append(f"{name} has not followed the register")
    if faults:
        return False, f"{'; '.join(faults)}. Run `delible repair` on the folder, and retire a store that was deleted."
    return True, "Each store has followed the register, and none has anyone whom it bars."


def _nothing_pending(folder: Folder) -> Outcome:
    if not (pending := outstanding(folder)):
        return True, "No request is pending."
    members = {one["member"]: one["next"] for one in pending}
    return False, " ".join(f"Pending in {name}: {next_}" for name, next_ in members.items())


def _unlinked(folder: Folder, register: Register, found: dict[str, Inspected]) -> Outcome:
    """Where a link is lacking, a request by email misses a store of ids, and one by id misses a store of emails."""
    strangers, links, key = register.strangers(), Links(register), register.log.key
    columns = {
        name for one in register.requests() for name, some in one["values"].items() if strangers.intersection(some)
    }
    linked = {name: pa.chunked_array(list(links.ids(name)), TEXT).combine_chunks() for name in columns}
    unlinked, remarks = set[str](), []
    for store in (one for one in folder.stores if found[one.name].witness):
        ids = pa.concat_arrays(list(store.ids()))
        if not (column := folder.link_of(store)):
            unlinked.update(
                id_ for some in linked.values() for id_ in ids.filter(pc.invert(pc.is_in(ids, some))).to_pylist()
            )
        elif register.log.barred.size:
            values = set(hash_values(key, column, ids.to_pylist()))
            if lone := len(values - {one.value for one in links.of_values(values)}):
                remarks.append(
                    f"{store.name} has {counted(lone, 'value')} that no link names, so no request by id reaches them."
                )
    if unlinked:
        people = counted(len(unlinked), "stored person has", "stored people have")
        remarks.append(
            f"{people} no link of {listed(sorted(columns))}, so a request that matched nobody may be theirs."
        )
    return True, " ".join(remarks)


def _crosscheck(folder: Folder, found: dict[str, Inspected]) -> Outcome:
    """Without a register, each store is held to the requests to the folder that its own log lacks."""
    witnesses, faults = {name: one.witness for name, one in found.items() if one.witness}, []
    for store in (one for one in folder.stores if one.name in witnesses):
        tokens = witnesses[store.name].history.tokens()
        owed = [Watch(one.key, owed_by(one.history, one.barred, tokens), Barred()) for one in witnesses.values()]
        with store.store.opened(folder.resources):
            if held := store.held(Guard(owed)):
                faults.append(f"{store.name} has {counted(len(held), 'person', 'people')}")
    if faults:
        return False, f"Erased from the folder, but {'; '.join(faults)}. Run `delible repair` on the folder."
    if len(witnesses) < len(folder.stores):
        return False, "Not every store's records and key could be read."
    return True, "No store has anyone whom another's log shows as erased from the folder."


def _can_tell(folder: Folder, found: dict[str, Inspected], ids: list[str]) -> Outcome:
    """That an id is nowhere says little if nobody was ever stored under one like it."""
    register = folder.register if folder.is_whole else None
    watches = [Watch(one.witness.key, one.witness.barred, Barred()) for one in found.values() if one.witness]
    known = {
        id_
        for watch in [*watches, *(register.watches() if register else ())]
        for id_ in watch.barred.among(ids, watch.key)
    }
    shapes = {shape for one in folder.tracked for shape in one.record.get("shapes", ())}
    if register:
        key, strangers, links = register.log.key, register.strangers(), Links(register)
        if linked := sorted({*linked_values(register, links, ids), *(one.id for one in links.of_ids(ids))}):
            return False, f"Still linked to a person who was not erased: {listed(linked)}."
        known -= set(Barred.of(strangers).among(ids, key))
        for column, record in register.columns.items():
            values = hash_values(key, column, ids)
            barred = compress(zip(ids, values, strict=True), register.log.forms.holds(values))
            known.update(id_ for id_, value in barred if value not in strangers)
            shapes.update(record.get("shapes", ()))
    if not (unknown := [id_ for id_ in ids if id_ not in known]):
        return True, ""
    for store in (one for one in folder.stores if found[one.name].witness):
        with store.store.opened(folder.resources):
            shapes.update(shape for some in store.ids() for shape in shapes_of(some))
            if alike := find_lookalikes(store.snapshot.table, unknown, folder.resources)[0]:
                return False, f"Nobody was erased as {listed(alike)}.{describe_lookalikes(alike, store.name)}"
    if shapes and (strange := [id_ for id_ in unknown if not fits(id_, shapes)]):
        return (
            False,
            f"delible cannot tell about {listed(strange)}: no stored id or linked value has that shape, so they may "
            "be here under another.",
        )
    return True, ""
