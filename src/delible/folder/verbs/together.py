"""`forget` for several requests at once. Each ends as it would by itself, but they share one change of each store."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from delible.errors import DelibleError, InputError
from delible.evidence.entries import IDS, Entry
from delible.evidence.links import Links
from delible.evidence.watch import hash_values
from delible.exact.spellings import forms, roundings
from delible.folder.folder import Folder
from delible.folder.following import reached
from delible.folder.people import People, resolve
from delible.folder.plan import check_id_columns, remark_on_id_columns
from delible.folder.references import References
from delible.folder.verbs.forget import Request
from delible.folder.verbs.receipt import reissue
from delible.folder.verbs.request import (
    Order,
    answer,
    carry_out_all,
    is_covered,
    outlook_of,
    preview,
    remark_on_networks,
)
from delible.messages import VerbResult, collecting, quoted

#: By a request's place in the list: its result, or why it was refused.
Answers = dict[int, VerbResult | DelibleError]


def forget_together(folder: Folder, requests: Sequence[Request], references: References) -> Answers:
    """The folder is settled. A request that depends on one before it gets no answer, and is to be given again.

    A reference names one request: with the same people again it is a repeat, and with others it is refused.
    """
    register, answers = folder.require_register(), Answers()
    check_id_columns(folder.stores)
    with collecting() as general:
        remark_on_networks(folder)
        remark_on_id_columns([one for one in folder.stores if not folder.link_of(one)])
    links = Links(register)
    wanted = dict(_independent(folder, requests, links, answers))
    orders, notices = dict[int, Order](), dict[int, list[str]]()
    with ExitStack() as stack:
        if len(wanted) > 1:
            _look_ahead(folder, list(wanted.values()), stack)
        for place, people in wanted.items():
            with collecting() as notices[place]:
                try:
                    if isinstance(ready := _prepare(folder, requests[place], people, links, references), Order):
                        orders[place] = ready
                    else:
                        answers[place] = ready
                except DelibleError as error:
                    answers[place] = error
    with collecting() as shared:
        done = carry_out_all(folder, list(orders.values()), links) if orders else []
    for place, one in zip(orders, done, strict=True):
        with collecting() as last:
            answers[place] = answer(folder, one)
        notices[place] += shared + last
    for place, result in answers.items():
        if isinstance(result, VerbResult):
            result.notices = general + notices[place]
            result.setdefault("repeat", False)
    return answers


def _independent(
    folder: Folder, requests: Sequence[Request], links: Links, answers: Answers
) -> Iterator[tuple[int, People]]:
    """Those that share no reference, no id in any form and no linked value with one before them."""
    register, taken = folder.require_register(), set[str]()
    for place, request in enumerate(requests):
        try:
            people = resolve(register, links, request.ids, request.by)
        except DelibleError as error:
            answers[place] = error
            continue
        touched = {form for id_ in (*people.ids, *request.ids) for form in forms(id_) | roundings(id_)}
        touched |= {*(one.value for one in people.links), *people.barred, f"\0{request.reference}"}
        touched |= {one for name in register.columns for one in hash_values(register.log.key, name, people.ids)}
        if taken.isdisjoint(touched):
            yield place, people
        taken |= touched


def _look_ahead(folder: Folder, wanted: list[People], stack: ExitStack) -> None:
    """Hold each store, and search it once for everyone. It answers for each request from that."""
    register, ids = folder.require_register(), [id_ for people in wanted for id_ in people.ids]
    for store in (one for one in folder.stores if one.name not in folder.troubles):
        with suppress(DelibleError):  # the request that it belongs to will meet it again
            stack.enter_context(store.locked())
            if column := folder.link_of(store):
                values = [value for people in wanted for value in people.values.get(column, ())]
                store.locate(reached(register, store, register.log.key.pseudonyms(ids), {column: values}))
            else:
                store.locate(ids)


def _prepare(
    folder: Folder, request: Request, people: People, links: Links, references: References
) -> Order | VerbResult:
    """A dry run or a repeat has its result at once. A repeat is carried out again if its people have returned."""
    assert folder.register
    earlier = references.named(folder.register, request.reference) if request.reference else []
    if earlier and not any(_is_same(folder, request, people, entry) for entry in earlier):
        raise InputError(
            f"The reference {quoted(request.reference or '')} belongs to a request for other people. Nothing was "
            "erased. Give this request its own.",
            "reference_taken",
        )
    outlook = outlook_of(folder, request, people, links)
    if request.dry_run:
        return preview(folder, request, outlook, None)
    if not earlier or outlook.erased or not _are_barred(folder, people):
        return Order(request, outlook)
    result = preview(folder, request, outlook, receipt := reissue(folder, request.reference or ""))
    result.update(repeat=True, complete=receipt["complete"], pending=receipt["pending"])
    return result


def _is_same(folder: Folder, request: Request, people: People, entry: Entry) -> bool:
    """The ids behind a linked value are gone once it is erased, so values need only be among the entry's."""
    assert folder.register
    as_many = bool(request.by) or len(entry[IDS]) == len(people.ids)
    return entry["action"] == "forget" and as_many and is_covered(people, entry, folder.register.log.key)


def _are_barred(folder: Folder, people: People) -> bool:
    log = folder.require_register().log
    return bool(log.barred.holds(log.key.pseudonyms(people.ids)).all() and log.forms.holds([*people.unlinked]).all())
