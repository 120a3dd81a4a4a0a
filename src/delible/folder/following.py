"""Bringing a store up to its register: in order, and from pseudonyms alone, so that no id waits on disk."""

from collections import Counter, deque
from collections.abc import Sequence
from itertools import compress, islice, takewhile

import pyarrow as pa

from delible.evidence.barred import Barred
from delible.evidence.entries import FORMS, IDS, MARK, Entry
from delible.evidence.guard import Guard, Linked
from delible.evidence.register import Register, place_of
from delible.evidence.watch import Watch
from delible.exact.ids import TEXT
from delible.exact.spellings import other_forms
from delible.folder.members.store import StoreMember
from delible.store.files.transaction import Looked

_TOGETHER = 256  # erasures that a store catches up with in one change


def follow(register: Register, store: StoreMember, name: str, thorough: bool = False) -> Counter[str]:
    """Returns the people `erased` and the `rows_removed`. If `thorough`, even a current store is searched."""
    with store.locked():
        store.status()
        if (standing := register.standing(mark := store.log.last.get(MARK))) == "ahead":
            raise register.outdated()
    done = Counter[str]()
    if standing != "current" and mark and mark["id"] == register.state["id"]:
        if any(last > mark["entry"] for _, last in register.history.faults()):
            raise register.damaged("entries that a store has yet to follow cannot be read.")
        entries = register.history.sealed.values()
        missed = deque(one for one in entries if one["entry"] > mark["entry"] and "changed" in one["changes"])
        while missed:
            with store.locked():
                register.enrol(store.log, name, missed[0])
                if missed[0]["action"] == "forget":
                    done += _committed(store, *_erase_several(register, store, missed))
                else:
                    step = {"remove": _erase, "readmit": _readmit}.get(missed[0]["action"], _take_lists)
                    done += _committed(store, *step(register, store, missed.popleft()))
    with store.locked():
        register.enrol(store.log, name)
        if (stale := register.standing(store.log.last.get(MARK)) != "current") or thorough:
            rows, entry = _take_lists(register, store, None)
            if stale or rows or entry[IDS] or FORMS in entry:
                done += _committed(store, rows, entry)
    return done


def _committed(store: StoreMember, rows: dict[str, int], entry: Entry) -> Counter[str]:
    with store.erasing(rows, entry):
        return Counter(erased=len(rows), rows_removed=sum(rows.values()))


def reached(register: Register, store: StoreMember, names: Sequence[str], values: dict[str, list[str]]) -> list[str]:
    """Its ids that these pseudonyms stand for or, if its ids are a link's values, those values."""
    column = register.link_named(store.id_column)
    watch = Watch(register.log.key, Barred.of(names), Barred.of(own := values.get(column or "", ())))
    guard = Guard(linked=Linked(column, [watch])) if column else Guard([watch])
    fingerprint, sought = store.status()["fingerprint"], {*names, *own}
    if (last := store.transaction.scanned) and last.fingerprint == fingerprint and last.ids >= sought:
        return sorted(guard.exactly_among(pa.array(list(last.near), TEXT)))
    store.transaction.scanned = Looked(fingerprint, sought, {}, set(ids := store.held(guard)))
    return ids


def _copies(
    register: Register, store: StoreMember, names: Sequence[str], forms: Sequence[str]
) -> tuple[list[str], list[str]]:
    """What it can take of the register's pseudonyms. With those, a lost register can be made again from its stores."""
    if store.log.key != register.log.key:
        return [], []
    return [] if register.link_named(store.id_column) else list(names), list(forms)


def store_entry(
    register: Register,
    store: StoreMember,
    request: Entry,
    rows: dict[str, int],
    people: Sequence[str],
    names: Sequence[str] = (),
) -> Entry:
    """The store's entry for one of the register's requests. It covers `people`, and those with these pseudonyms."""
    log, facts = store.log, {"request": request["request"], **store.counts_without(rows)}
    facts |= {"rows": log.newest["rows"] - facts["rows_removed"], "subjects": log.newest["subjects"] - len(rows)}
    names, forms = _copies(register, store, names, request.get(FORMS, ()))
    names = sorted({*names, *log.key.pseudonyms(people)})
    before = int(log.barred.holds(names).sum())
    asked = request["erased"] + request["already_erased"] + request["missing"]
    facts |= {"already_erased": before, "missing": max(0, asked - len(rows) - before), "folder": request["folder"]}
    if request["action"] == "remove":
        return log.draft("remove", facts | {"reason": request["reason"], "removed": names})
    if request["unmatched"]:
        facts |= {"unmatched": request["unmatched"], "strangers": _copies(register, store, [], request["strangers"])[1]}
    return log.draft_named("forget", facts, names, [*forms, *log.key.pseudonyms(other_forms(list(people)))])


def _erase(register: Register, store: StoreMember, request: Entry) -> tuple[dict[str, int], Entry]:
    names: list[str] = request["removed" if request["action"] == "remove" else IDS]
    ids = reached(register, store, names, request["values"])
    rows = store.locate(ids).rows if ids else {}
    return rows, store_entry(register, store, request, rows, ids, names)


def _erase_several(register: Register, store: StoreMember, missed: deque[Entry]) -> tuple[dict[str, int], Entry]:
    """Take erasures from the front for one change, up to the first that shares a person with one before it."""
    requests, log = list(takewhile(lambda one: one["action"] == "forget", islice(missed, _TOGETHER))), store.log
    if len(requests) > 1:  # one search, which answers for each
        column = register.link_named(store.id_column) or ""
        values = [value for one in requests for value in one["values"].get(column, ())]
        store.locate(reached(register, store, [name for one in requests for name in one[IDS]], {column: values}))
    gone, covered, drafts = dict[str, int](), set[str](), list[Entry]()
    for request in requests:
        log.carried[MARK] = log.carried[MARK] | place_of(request)
        try:
            log.earlier = drafts
            rows, entry = _erase(register, store, request)
        finally:
            log.earlier = []  # after a fault, no other change may take these along
        if not covered.isdisjoint(entry[IDS]):
            break
        gone |= rows
        covered.update(entry[IDS])
        drafts.append(entry)
        missed.popleft()
    log.earlier = drafts[:-1]
    return gone, drafts[-1]


def _readmit(register: Register, store: StoreMember, entry: Entry) -> tuple[dict[str, int], Entry]:
    log = store.log
    names = (
        [*entry[IDS], *entry.get(FORMS, ())] if log.key == register.log.key else entry["others"].get(log.key.name, [])
    )
    back, forms = (list(compress(names, barred.holds(names))) for barred in (log.barred, log.forms))
    facts = {"request": entry["request"], "readmitted": len(back), "folder": entry["folder"]}
    counts = {name: store.status()[name] for name in ("rows", "subjects")}
    return {}, log.draft_named("readmit", facts | counts, back, forms)


def _take_lists(register: Register, store: StoreMember, _: Entry | None) -> tuple[dict[str, int], Entry]:
    """Erase whoever is barred by now, and bar them here too."""
    log, ours = store.log, register.log
    ids = store.held(register.guard(store.id_column))
    rows = store.locate(ids).rows if ids else {}
    names, forms = _copies(register, store, ours.barred.lacking_in(log.barred), ours.forms.lacking_in(log.forms))
    names, forms = [*names, *log.key.pseudonyms(ids)], [*forms, *log.key.pseudonyms(other_forms(ids))]
    return rows, log.draft_named("join", store.counts_without(rows), names, forms)
