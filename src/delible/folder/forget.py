"""One erasure request, in one member or in a folder of them, from its plan to its receipt."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from delible.disk import json_bytes, output
from delible.evidence import receipts
from delible.evidence.absence import describe_twins
from delible.evidence.entries import Entry
from delible.evidence.outputs import existing_receipt, occupied
from delible.evidence.receipts import Receipt
from delible.exact.spellings import other_forms
from delible.folder.members.protocol import ALONE, Member
from delible.folder.plan import Plan, plan
from delible.messages import VerbResult, listed, notify


class Request(NamedTuple):
    ids: list[str]
    reference: str | None = None
    receipt: Path | None = None
    ignore_missing: bool = False
    dry_run: bool = False
    name_people: bool = False


def forget(members: Sequence[Member], request: Request) -> VerbResult:
    plans, token = plan(members, request.ids, request.ignore_missing), secrets.token_hex(16)
    found = {id_ for one in plans for id_ in one.rows}
    if not found.isdisjoint([request.reference, *re.findall(r"[\w@.+-]{4,}", request.reference or "")]):
        notify("The request's reference contains an erased id, and the log keeps references as they are.")
    receipt = _earlier_receipt(request.receipt, request, plans) if request.receipt else None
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
                    results[member.name] = member.status() | _counts(one, request) | _about(request) | more
                    if entry:
                        stated = member.claims() | ({"people": sorted(one.people)} if request.name_people else {})
                        stated |= {} if member.name == ALONE else {"store": member.name, "folder": folder}
                        parts.append(receipts.issue(member.log.key, entry, stated))
                    if len(parts) == len(plans):
                        receipt = parts[0] if member.name == ALONE else receipts.joined(parts)
                        if stream:
                            stream.write(json_bytes(receipt))
                            stream.flush()
            own = set(one.people)
            if twins := {id_: alike for id_, alike in one.lookalikes.items() if id_ in own}:
                notify(member.where + describe_twins(twins))
    result = VerbResult(results[ALONE] if ALONE in results else _of_folder(plans, results, request))
    result.receipt = receipt
    return result


@contextmanager
def _saying_how_far(done: list[str], member: Member) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if done:
            notify(f"Done in {listed(done)}, but not in {member.name}. Repeat the command to finish.")
        raise


def _counts(part: Plan, request: Request) -> dict[str, Any]:
    return {
        "erased": len(part.rows),
        "rows_removed": sum(part.rows.values()),
        "already_erased": len(part.before),
        "missing": len(request.ids) - len(part.rows) - len(part.before),
    }


def _about(request: Request) -> dict[str, Any]:
    return {"request": request.reference, "dry_run": request.dry_run}


def _entry(part: Plan, request: Request, token: str) -> Entry:
    """The token tells one request to a folder from another."""
    status, counts = part.member.status(), _counts(part, request)
    facts = {"request": request.reference, **counts, "rows": status["rows"] - counts["rows_removed"]}
    facts |= {"subjects": status["subjects"] - len(part.rows)} | (
        {} if part.member.name == ALONE else {"folder": token}
    )
    return part.member.log.draft("forget", facts, part.people, other_forms(part.people))


def _of_folder(plans: list[Plan], results: dict[str, dict[str, Any]], request: Request) -> dict[str, Any]:
    erased, known = {id_ for one in plans for id_ in one.rows}, {id_ for one in plans for id_ in one.people}
    return {
        "erased": len(erased),
        "rows_removed": sum(one["rows_removed"] for one in results.values()),
        "already_erased": len(known - erased),
        "missing": len(request.ids) - len(known),
        **_about(request),
        "stores": [{"store": name, **result} for name, result in results.items()],
    }


def _earlier_receipt(path: Path, request: Request, plans: list[Plan]) -> Receipt | None:
    """The file's receipt, if it has this reference and covers these people everywhere, so that all is done."""
    existing = existing_receipt(path)
    if existing is not None and not all(_covers(existing, request, one) for one in plans):
        raise occupied(path)
    if request.dry_run:
        notify("A dry run gives no receipt.")
    elif existing is not None:
        notify(f"Kept {path}, the receipt from when this request was carried out.")
    return None if request.dry_run else existing


def _covers(receipt: Receipt, request: Request, one: Plan) -> bool:
    key, history = one.member.log.key, one.member.log.history()
    own = [part for part in receipts.parts_of(receipt) if not receipts.fault_in(part, key, history, one.fingerprint)]
    if one.rows or one.elsewhere or not own or own[0]["request"] != request.reference:
        return False
    entry = history.sealed[own[0]["entry"]]
    if not one.before and (entry["pseudonyms"] or entry["missing"] != len(request.ids)):
        return False
    # The first release's entries do not list those who had been erased before.
    return not entry.get("bound") or set(key.pseudonyms(one.before)) <= set(entry["pseudonyms"])
