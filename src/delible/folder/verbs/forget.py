"""`forget` without a register: in one member, or in some of a folder's, from its plan to its receipt."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from delible.disk import json_bytes, output
from delible.evidence import receipts
from delible.evidence.entries import Entry
from delible.evidence.outputs import existing_receipt, occupied
from delible.evidence.receipts import Receipt
from delible.exact.spellings import other_forms
from delible.folder.members.protocol import ALONE, LoggedMember
from delible.folder.plan import Plan, plan
from delible.messages import VerbResult, listed, notify


class Request(NamedTuple):
    ids: list[str]
    reference: str | None = None
    receipt: Path | None = None
    ignore_missing: bool = False
    dry_run: bool = False
    name_people: bool = False
    by: str | None = None  # the linked column that the ids are values of
    reason: str | None = None  # why the rows go without the people being barred

    @property
    def about(self) -> dict[str, Any]:
        return {"request": self.reference, "dry_run": self.dry_run}

    def remark_on_reference(self, people: Iterable[str]) -> None:
        texts = [text for text in (self.reference, self.reason) if text]
        if not set(people).isdisjoint([*texts, *re.findall(r"[\w@.+-]{4,}", " ".join(texts))]):
            notify("The request's reference contains an erased id, and the log keeps references as they are.")


def forget(members: Sequence[LoggedMember], request: Request) -> VerbResult:
    plans, token = plan(members, request.ids, request.ignore_missing), secrets.token_hex(16)
    request.remark_on_reference(id_ for one in plans for id_ in one.rows)
    receipt = earlier_receipt(request, lambda existing: all(covers(existing, request, one) for one in plans))
    dry_run = request.dry_run or bool(receipt)
    folder = {"token": token, "stores": [member.name for member in members]}
    results, parts = dict[str, dict[str, Any]](), list[Receipt]()
    # The file is opened first, so that a bad path stops the request before it starts.
    with output(request.receipt) if request.receipt and not dry_run else nullcontext() as stream:
        for one in plans:
            member = one.member
            with _saying_how_far([] if dry_run else list(results), member), member.locked():
                one = one.renewed(request.ids)
                entry = None if dry_run else _entry(one, request, token)
                with member.erasing(one.rows, entry) as more:
                    results[member.name] = member.status() | counts_of(one, request) | request.about | more
                    if entry:
                        stated = member.claims() | ({"people": sorted(one.people)} if request.name_people else {})
                        stated |= {} if member.name == ALONE else {"store": member.name, "folder": folder}
                        parts.append(receipts.issue(member.log.key, entry, stated))
                    if len(parts) == len(plans):
                        receipt = parts[0] if member.name == ALONE else receipts.joined(parts)
                        if stream:
                            stream.write(json_bytes(receipt))
                            stream.flush()
            one.remark_on_twins()
    result = VerbResult(results[ALONE] if ALONE in results else _of_folder(plans, results, request))
    result.receipt = receipt
    return result


@contextmanager
def _saying_how_far(done: list[str], member: LoggedMember) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if done:
            notify(f"Done in {listed(done)}, but not in {member.name}. Repeat the command to finish.")
        raise


def counts_of(part: Plan, request: Request) -> dict[str, Any]:
    return {
        "erased": len(part.rows),
        "rows_removed": sum(part.rows.values()),
        "already_erased": len(part.before),
        "missing": max(0, len(request.ids) - len(part.rows) - len(part.before)),
    }


def _entry(part: Plan, request: Request, token: str) -> Entry:
    """The token tells one request to a folder from another."""
    log, facts = part.member.log, {"request": request.reference, **counts_of(part, request)}
    facts |= part.member.counts_without(part.rows) | ({} if part.member.name == ALONE else {"folder": token})
    if request.reason:
        return log.draft("remove", facts | {"reason": request.reason, "removed": log.key.pseudonyms(part.people)})
    return log.draft("forget", facts, part.people, other_forms(part.people))


def _of_folder(plans: list[Plan], results: dict[str, dict[str, Any]], request: Request) -> dict[str, Any]:
    erased, known = {id_ for one in plans for id_ in one.rows}, {id_ for one in plans for id_ in one.people}
    return {
        "erased": len(erased),
        "rows_removed": sum(one["rows_removed"] for one in results.values()),
        "already_erased": len(known - erased),
        "missing": len(request.ids) - len(known),
        **request.about,
        **{"complete": True, "pending": [], "unmatched": 0},
        "stores": [{"store": name, **result} for name, result in results.items()],
    }


def earlier_receipt(request: Request, is_this_one: Callable[[Receipt], bool]) -> Receipt | None:
    """The receipt in the request's file, if it has this reference and covers these people, so that all is done."""
    if (path := request.receipt) is None:
        return None
    existing = existing_receipt(path)
    if existing is not None and not is_this_one(existing):
        raise occupied(path)
    if request.dry_run:
        notify("A dry run gives no receipt.")
    elif existing is not None:
        notify(f"Kept {path}, the receipt from when this request was carried out.")
    return None if request.dry_run else existing


def covers(receipt: Receipt, request: Request, one: Plan) -> bool:
    key, history = one.member.log.key, one.member.log.history()
    own = [
        part
        for whole in receipts.parts_of(receipt)
        for part in whole.get("stores", [whole])
        if not receipts.fault_in(part, key, history, one.fingerprint)
    ]
    if one.rows or one.elsewhere or not own or own[0]["request"] != request.reference:
        return False
    entry = history.sealed[own[0]["entry"]]
    if not one.before and (entry["pseudonyms"] or entry["missing"] != len(request.ids)):
        return False
    # The first release's entries do not list those who had been erased before.
    return not entry.get("bound") or set(key.pseudonyms(one.before)) <= set(entry["pseudonyms"])
