"""One erasure request, in one store or in a folder of them, from its plan to its receipt."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

from delible.disk import json_bytes, output
from delible.evidence import receipts
from delible.evidence.entries import Entry
from delible.evidence.outputs import existing_receipt, occupied
from delible.evidence.receipts import Receipt
from delible.exact.spellings import other_forms
from delible.messages import listed, notify
from delible.store.files.snapshot import Snapshot, new_model
from delible.store.files.transaction import Transaction
from delible.store.members import ALONE, within
from delible.store.records.edit import Edit, edit_table
from delible.store.verbs.add import remark_on_change
from delible.store.verbs.claims import claims
from delible.store.verbs.planning import Plan, plan, remark_on_twins
from delible.store.verbs.predict import moved_rows
from delible.table.writing import write_table


class Request(NamedTuple):
    ids: list[str]
    reference: str | None
    receipt: Path | None
    moved: Path | None
    dry_run: bool
    ignore_missing: bool
    name_people: bool
    token: str  # tells one request to a folder from another


class _Receipt:
    """Collects each store's signed part, and is written with the last."""

    def __init__(self, stream: IO[bytes], request: Request, names: list[str]) -> None:
        self._stream, self._request, self._parts = stream, request, list[Receipt]()
        self._folder = {"token": request.token, "stores": names}

    def add(self, name: str, part: Plan, entry: Entry, new: Snapshot) -> None:
        stated = claims(new) | ({"people": sorted(part.people)} if self._request.name_people else {})
        if name != ALONE:
            stated |= {"store": name, "folder": self._folder}
        self._parts.append(receipts.issue(part.transaction.log.key, entry, stated))
        if len(self._parts) == len(self._folder["stores"]):
            self._stream.write(json_bytes(self._parts[0] if name == ALONE else receipts.joined(self._parts)))
            self._stream.flush()


def forget(transactions: dict[str, Transaction], request: Request) -> dict[str, Any]:
    plans = plan(transactions, request.ids, request.ignore_missing)
    found = {id_ for one in plans.values() for id_ in one.rows}
    if not found.isdisjoint([request.reference, *re.findall(r"[\w@.+-]{4,}", request.reference or "")]):
        notify("The request's reference contains an erased id, and the log keeps references as they are.")
    with ExitStack() as outputs:  # opened first, so that a bad path stops the request before it starts
        receipt = None
        if request.receipt and _wants_receipt(request.receipt, request, plans):
            receipt = _Receipt(outputs.enter_context(output(request.receipt)), request, list(plans))
        moved = outputs.enter_context(output(request.moved)) if request.moved else None
        results = {}
        for name, one in plans.items():
            try:
                carry_out = _preview if request.dry_run else _erase
                results[name] = carry_out(name, one, request, moved, receipt)
            except BaseException:
                if results and not request.dry_run:
                    notify(f"Done in {listed(results)}, but not in {name}. Repeat the command to finish.")
                raise
            remark_on_twins(name, one)
    return results[ALONE] if ALONE in results else _of_folder(plans, results, request)


def _counts(part: Plan, request: Request) -> dict[str, int]:
    return {
        "erased": len(part.rows),
        "rows_removed": sum(part.rows.values()),
        "already_erased": len(part.before),
        "missing": len(request.ids) - len(part.rows) - len(part.before),
    }


def _result(part: Plan, request: Request, snapshot: Snapshot) -> dict[str, Any]:
    return snapshot.status() | _counts(part, request) | {"request": request.reference, "dry_run": request.dry_run}


def _preview(name: str, part: Plan, request: Request, moved: IO[bytes] | None, receipt: object) -> dict[str, Any]:
    transaction, old, result = part.transaction, part.old, _result(part, request, part.old)
    if moved:
        with transaction.staging() as staging:
            new = old
            if part.rows:
                edit = Edit.erasing(part.rows, len(old.table.shards))
                table, change, _ = edit_table(old, edit, staging, transaction.resources)
                state = new_model(old.settings).update(table, change, transaction.resources)
                new = Snapshot.of(old.settings, table, state)
            result["moved"] = _write_moves(part, new, request, moved)
    return result


def _erase(
    name: str, part: Plan, request: Request, moved: IO[bytes] | None, receipt: _Receipt | None
) -> dict[str, Any]:
    transaction, old, counts = part.transaction, part.old, _counts(part, request)
    summary, edit = old.table.summary, Edit.erasing(part.rows, len(old.table.shards))
    facts = {"request": request.reference, **counts, "rows": summary.rows + edit.rows}
    facts |= {"subjects": summary.subjects - len(part.rows)} | ({} if name == ALONE else {"folder": request.token})
    entry = transaction.log.draft("forget", facts, part.people, other_forms(part.people))
    with transaction.staging() as staging, transaction.intending(entry, staging):
        new = transaction.edited(old, edit, staging) if part.rows else old
        # The outputs are drafted before the change takes effect, so a full disk stops all or none.
        result = _result(part, request, new) | ({"moved": _write_moves(part, new, request, moved)} if moved else {})
        if receipt:
            receipt.add(name, part, entry, new)
        transaction.install(entry, new, staging)
    remark_on_change(old, new)
    if strays := transaction.folder.strays(transaction.folder.manifest(), in_log=False):
        notify(f"{within(name)}No erasure reaches these files, which are not part of the store: {listed(strays)}.")
    return result


def _write_moves(part: Plan, new: Snapshot, request: Request, stream: IO[bytes]) -> int:
    rows = write_table(stream, str(request.moved), *moved_rows(part.old, new, part.transaction.resources))
    stream.flush()
    return rows


def _of_folder(plans: dict[str, Plan], results: dict[str, dict[str, Any]], request: Request) -> dict[str, Any]:
    erased = {id_ for one in plans.values() for id_ in one.rows}
    known = {id_ for one in plans.values() for id_ in one.people}
    return {
        "erased": len(erased),
        "rows_removed": sum(one["rows_removed"] for one in results.values()),
        "already_erased": len(known - erased),
        "missing": len(request.ids) - len(known),
        "request": request.reference,
        "dry_run": request.dry_run,
        "stores": [{"store": name, **result} for name, result in results.items()],
    }


def _wants_receipt(path: Path, request: Request, plans: dict[str, Plan]) -> bool:
    existing = existing_receipt(path)
    if existing is not None and not _is_for(existing, request, plans):
        raise occupied(path)
    if request.dry_run:
        notify("A dry run gives no receipt.")
    elif existing is not None:
        notify(f"Kept {path}, the receipt from when this request was carried out.")
    return existing is None and not request.dry_run


def _is_for(receipt: Receipt, request: Request, plans: dict[str, Plan]) -> bool:
    """Whether it has this reference and covers these people in every store, so that nothing is left to do."""
    parts = receipts.parts_of(receipt)
    for one in plans.values():
        key, history = one.transaction.log.key, one.transaction.log.history()
        own = [part for part in parts if not receipts.fault_in(part, key, history, one.old.fingerprint)]
        if one.rows or one.elsewhere or not own or own[0]["request"] != request.reference:
            return False
        entry = history.sealed[own[0]["entry"]]
        if not one.before and (entry["pseudonyms"] or entry["missing"] != len(request.ids)):
            return False
        # The first release's entries do not list those who had been erased before.
        if entry.get("bound") and not set(key.pseudonyms(one.before)) <= set(entry["pseudonyms"]):
            return False
    return True
