"""`forget` on a folder: the register logs the request first, and then each member is erased, or is pending."""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from contextvars import copy_context
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from delible.compute.executors import divided
from delible.disk import json_bytes, output, timestamp
from delible.errors import InputError, UnknownIdError
from delible.evidence.absence import describe_lookalikes
from delible.evidence.entries import IDS, MARK, Entry
from delible.evidence.key import Key
from delible.evidence.links import Links
from delible.evidence.receipts import Receipt, fault_in
from delible.evidence.register import column_name, place_of
from delible.evidence.watch import Watch
from delible.exact.spellings import other_forms
from delible.folder.folder import Folder
from delible.folder.following import store_entry
from delible.folder.loose import unknown_weights
from delible.folder.members.protocol import ALONE
from delible.folder.members.store import StoreMember
from delible.folder.members.tracked import TrackedMember
from delible.folder.pending import MISSING, Pending, pending_in
from delible.folder.people import People, linked_values, look_for, resolve
from delible.folder.plan import Plan, check_id_columns, check_unknown, remark_on_id_columns
from delible.folder.settling import founded, heed_register, remark_on_bypassing, settle
from delible.folder.verbs.forget import Request, counts_of, covers, earlier_receipt, forget
from delible.folder.verbs.receipt import Part, issue
from delible.messages import VerbResult, counted, listed, notify, setting

_ABREAST = 4  # stores that change at the same time


class Outlook(NamedTuple):
    """What a request will do, before anything changes."""

    people: People
    plans: list[Plan]
    holding: list[TrackedMember]
    erased: set[str]  # ids and unlinked values alike, as are the next two
    earlier: set[str]
    unknown: list[str]


class Order(NamedTuple):
    """A request that is ready to be carried out."""

    request: Request
    outlook: Outlook
    met: Sequence[str] = ()  # values that an earlier request barred without a match, and that now have one


class Done(NamedTuple):
    order: Order
    entry: Entry  # the register's
    plans: list[Plan]  # of the stores that have carried it out, as are the parts
    parts: list[Part]


def forget_in(folder: Folder, request: Request) -> VerbResult:
    """A whole folder's request goes through its register, which the first makes. Any other reaches just its stores."""
    if folder.contents.networks:
        folder.stores = [one for one in folder.stores if one.name != ALONE]
    unfit = folder.is_alone or folder.contents.registers or (len(folder.stores) == 1 and folder.stores[0].is_numbered)
    if folder.contents.networks and not (unfit or folder.register or request.dry_run):
        with founded(folder):  # only a register can look into an ensemble
            return forget_in(folder, request)
    remark_on_networks(folder)
    if folder.is_whole or not (unfit or folder.register):
        return _through_register(folder, request)
    if request.by:
        folder.require_register()
    if len(folder.stores) > 1:
        check_id_columns(folder.stores)
        remark_on_id_columns(folder.stores)
    if not request.dry_run:
        heed_register(folder)
    with folder.stores[0].locked() if len(folder.stores) == 1 else nullcontext():  # which saves taking it twice
        result = forget(folder.stores, request)
    if registers := [folder.register.root] if folder.register else folder.contents.registers:
        remark_on_bypassing(*(Path(one).parent for one in registers))
    return result


def remark_on_networks(folder: Folder) -> None:
    if unknown := unknown_weights(folder):
        notify(f"Not reached, since delible does not know who is in these networks: {listed(unknown)}.")


def _through_register(folder: Folder, request: Request) -> VerbResult:
    check_id_columns(folder.stores)
    with ExitStack() as stack:
        if first := folder.register is None:
            if request.by:
                raise InputError(
                    f"There is no link for {setting('by', request.by)}. `delible link` makes one.", "no_link"
                )
            folder.refuse_orphans()
            people = People(request.ids, [], {}, [], {})
            outlook = outlook_of(folder, request, people, None)  # a request that is refused leaves no register
        elif not request.dry_run:
            settle(folder)
        else:
            folder.standings()
        links = Links(folder.register) if folder.register else None
        if folder.register and links:
            outlook = outlook_of(folder, request, resolve(folder.register, links, request.ids, request.by), links)
        remark_on_id_columns([one for one in folder.stores if not folder.link_of(one)])
        receipt = earlier_receipt(request, partial(_is_for, folder, request, outlook))
        if request.dry_run or receipt:
            return preview(folder, request, outlook, receipt)
        # The file is opened first, so that a bad path stops the request before it starts.
        stream = request.receipt and stack.enter_context(output(request.receipt))
        if first:
            links = Links(stack.enter_context(founded(folder)))
            settle(folder, enrol=False)
        assert links
        result = carry_out(folder, request, outlook, links)
        if stream:
            stream.write(json_bytes(result.receipt))
        return result


def outlook_of(folder: Folder, request: Request, people: People, links: Links | None) -> Outlook:
    plans, holding, held = look_for(folder, people)
    register, asked = folder.register, [*people.ids, *people.unlinked]
    barred, strangers = {id_ for one in plans for id_ in one.before}, set[str]()
    if register:
        barred.update(id_ for watch in register.watches() for id_ in watch.barred.among(people.ids, watch.key))
        barred.update(compress(people.unlinked, register.log.forms.holds(list(people.unlinked))))
        if barred:
            names, known = (
                dict(zip(register.log.key.pseudonyms(people.ids), people.ids, strict=True)),
                register.strangers(),
            )
            strangers = {names.get(name, name) for name in known & {*names, *people.unlinked}}
    stored = {id_ for one in plans for id_ in one.rows}
    erased = {one for one in asked if one in stored or (one in held and one not in barred)} | {
        one.id for one in people.links
    }
    earlier = {one for one in asked if one in barred and one not in erased and one not in strangers}
    unknown = [one for one in asked if one not in erased and one not in earlier]
    texts = [people.unlinked.get(one, one) for one in unknown]
    as_values = [id_ for one in plans if folder.link_of(one.member) for id_ in set(one.rows) & set(people.ids)]
    if register and links and not request.by and (mistaken := linked_values(register, links, texts + as_values)):
        column = next(iter(mistaken.values()))[0].column
        raise UnknownIdError(
            f"{listed(mistaken)} is no id, but a linked value. Nothing was erased. Give {setting('by', column)}."
        )
    if request.by and (
        astray := {id_: alike for one in plans for id_, alike in one.lookalikes.items() if id_ not in stored}
    ):
        raise UnknownIdError(
            f"The links write ids in another form than the stores do.{describe_lookalikes(astray, 'a store')} Nothing "
            "was erased. Link again with the stores' form."
        )
    # A store that cannot be read may have them, and must not hold up the request.
    fault = check_unknown(plans, texts, request.ignore_missing or bool(folder.troubles or folder.missing()))
    if unknown:
        wanted = set(texts)
        places = listed([place for place, text in enumerate(request.ids, 1) if text in wanted], 20)
        barring = "" if request.reason else " They are barred all the same, in case they are in later data."
        notify(f"{counted(len(unknown), 'id')} matched nobody, at these places in the list: {places}.{barring}")
    if (
        doubtful := sorted(
            {
                id_
                for one in plans
                for asked_for, alike in one.lookalikes.items()
                if asked_for not in one.people
                for id_ in alike
            }
        )
        if fault
        else []
    ):
        notify(
            f"Passed over ids that differ only in form: {listed(doubtful)}. If they are the same people, forget them "
            "too."
        )
    request.remark_on_reference([*stored, *request.ids])
    return Outlook(
        people,
        plans,
        holding,
        erased,
        earlier,
        unknown,
    )


def _totals(request: Request, outlook: Outlook) -> dict[str, Any]:
    return {
        "request": request.reference,
        "erased": len(outlook.erased),
        "rows_removed": sum(sum(one.rows.values()) for one in outlook.plans),
        "already_erased": len(outlook.earlier),
        "missing": len(outlook.unknown),
        "unmatched": len(outlook.unknown),
    }


def _waiting(folder: Folder, outlook: Outlook) -> dict[str, str]:
    """By member, what will finish it."""
    stores = dict.fromkeys(folder.troubles, StoreMember.next) | dict.fromkeys(folder.missing(), MISSING)
    doubtful = [one for one in folder.tracked if one.doubt]
    return stores | {one.name: one.next for one in [*outlook.holding, *doubtful]}


def _result(request: Request, outlook: Outlook, stores: list[dict[str, Any]], pending: list[Pending]) -> VerbResult:
    return VerbResult(
        _totals(request, outlook) | request.about | {"complete": not pending, "pending": pending, "stores": stores}
    )


def _of_store(plan: Plan, request: Request, outlook: Outlook) -> dict[str, Any]:
    counts = counts_of(plan, request._replace(ids=[*outlook.people.ids, *outlook.people.unlinked]))
    return {"store": plan.member.name} | plan.member.status() | counts | request.about


def preview(folder: Folder, request: Request, outlook: Outlook, receipt: Receipt | None) -> VerbResult:
    about = {"request": request.reference, "time": receipt.get("time") if receipt else timestamp()}
    pending = [pending_in(name, next_, about) for name, next_ in _waiting(folder, outlook).items()]
    result = _result(request, outlook, [_of_store(one, request, outlook) for one in outlook.plans], pending)
    result.receipt = receipt
    return result


def carry_out(folder: Folder, request: Request, outlook: Outlook, links: Links, met: Sequence[str] = ()) -> VerbResult:
    (done,) = carry_out_all(folder, [Order(request, outlook, met)], links)
    return answer(folder, done)


def carry_out_all(folder: Folder, orders: Sequence[Order], links: Links) -> list[Done]:
    """In one change of the register and one of each store. No two orders may touch the same id or linked value."""
    register = folder.require_register()
    links.drop([id_ for one in orders for id_ in one.outlook.people.ids])
    done = [Done(one, _record(folder, one, links if one is orders[-1] else None), [], []) for one in orders]
    planned = [{plan.member.name: plan for plan in one.outlook.plans} for one in orders]
    stores = [one for one in folder.stores if one.name in planned[0] and one.name not in folder.troubles]

    def erase(store: StoreMember) -> list[tuple[Plan, Part]]:
        with folder.noting(store), store.locked():
            return _erase(folder, store, done, [one[store.name] for one in planned])
        return []

    # Many requests mean many files to wait for, so then the stores change side by side.
    for own in _side_by_side(erase, stores, folder) if len(orders) > 1 and stores else map(erase, stores):
        for one, (plan, part) in zip(done, own, strict=False):
            one.plans.append(plan)
            one.parts.append(part)
    register.unfinished = False
    return done


def _side_by_side(work: Callable[[StoreMember], Any], stores: list[StoreMember], folder: Folder) -> list[Any]:
    """All have ended when it returns or raises. Their notices go where this thread's do."""
    abreast = min(_ABREAST, len(stores))
    with divided(folder.resources.executor, abreast), ThreadPoolExecutor(abreast, "delible") as pool:
        running = [pool.submit(copy_context().run, work, store) for store in stores]
    return [one.result() for one in running]


def _record(folder: Folder, order: Order, links: Links | None) -> Entry:
    """Without the links' changes, the entry waits for the next."""
    register, (request, outlook, met), people = folder.register, order, order.outlook.people
    assert register
    names = dict(zip(people.ids, register.log.key.pseudonyms(people.ids), strict=True))
    facts = _totals(request, outlook) | {"folder": secrets.token_hex(16), "values": people.values}
    facts |= {"waiting": sorted(_waiting(folder, outlook))}
    changes = links.changes() if links else {}
    if request.reason:
        facts |= {"reason": request.reason, "removed": sorted(names.values())}
        return register.record("remove", facts, changes, followed=True)
    ties = [[register.log.key.pseudonyms([id_])[0], value] for id_, _, value in people.links]
    matched = [*met, *(names.get(one, one) for one in outlook.erased)]
    facts |= {"strangers": sorted(names.get(one, one) for one in outlook.unknown), "ties": sorted(ties)}
    barred = Watch.of(register.log)
    facts["met"] = sorted(compress(matched, barred.barred.holds(matched) | barred.forms.holds(matched)))
    forms = [*people.barred, *register.log.key.pseudonyms(other_forms(people.ids))]
    return register.record("forget", facts, changes, names.values(), forms, followed=True, with_next=not links)


def _erase(folder: Folder, store: StoreMember, done: list[Done], plans: list[Plan]) -> list[tuple[Plan, Part]]:
    """Each request has its own entry in the store's log. Hold the store."""
    register, log, is_linked = folder.require_register(), store.log, folder.link_of(store)
    plans = [
        plan if is_linked else plan.barring(one.order.outlook.people.ids) for plan, one in zip(plans, done, strict=True)
    ]
    plans = [plan.renewed(plan.people) for plan in plans]
    register.enrol(log, store.name)
    for plan, one in zip(plans, done, strict=True):
        log.carried[MARK] = log.carried[MARK] | place_of(one.entry)
        log.earlier.append(store_entry(register, store, one.entry, plan.rows, plan.people))
    entries = list(log.earlier)
    with store.erasing({id_: rows for plan in plans for id_, rows in plan.rows.items()}, log.earlier.pop()):
        pass
    return [(plan, Part(store, own, plan.people)) for plan, own in zip(plans, entries, strict=True)]


def answer(folder: Folder, done: Done) -> VerbResult:
    """The result of a request that was carried out, with its receipt."""
    request, outlook, _ = done.order
    for plan in done.plans:
        plan.remark_on_twins()
    pending = [pending_in(name, next_, done.entry) for name, next_ in _waiting(folder, outlook).items()]
    for one in pending:
        notify(f"Pending in {one['member']}. {folder.troubles.get(one['member']) or one['next']}")
    result = _result(request, outlook, [_of_store(plan, request, outlook) for plan in done.plans], pending)
    named = {"people": sorted(outlook.people.ids)}
    values = {"values": {column_name(request.by): request.ids}} if request.by else {}
    result.receipt = issue(folder, done.entry, done.parts, pending, named | values if request.name_people else None)
    return result


def _is_for(folder: Folder, request: Request, outlook: Outlook, receipt: Receipt) -> bool:
    register, people = folder.register, outlook.people
    if receipt["format"] < 3 or register is None:
        return all(covers(receipt, request, one.barring(people.ids)) for one in outlook.plans)
    if (
        outlook.erased
        or fault_in(receipt, register.log.key, register.history, "")
        or receipt["request"] != request.reference
    ):
        return False
    return is_covered(people, register.history.sealed[receipt["entry"]], register.log.key)


def is_covered(people: People, entry: Entry, key: Key) -> bool:
    """Whether one of the register's requests was for all of these."""
    covered = {*entry[IDS], *entry.get("removed", ()), *(one for some in entry["values"].values() for one in some)}
    return covered >= {*key.pseudonyms(people.ids), *people.unlinked}
