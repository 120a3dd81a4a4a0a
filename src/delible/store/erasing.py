"""One erasure request, from sorting out its ids to its receipt."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

from delible.disk import json_bytes, output
from delible.errors import DamagedStoreError, UnknownIdError
from delible.exact.pseudonyms import named_among
from delible.messages import counted, listed, log
from delible.store import changes, receipts
from delible.store.assigning import moved_rows, result_layout
from delible.store.lookalikes import describe_lookalikes
from delible.store.segments import renumbered
from delible.store.session import Session
from delible.store.snapshot import Snapshot
from delible.table.writing import write_table


class Request(NamedTuple):
    ids: list[str]
    reference: str | None
    receipt: Path | None
    moved: Path | None
    dry_run: bool
    ignore_missing: bool


def forget(session: Session, old: Snapshot, request: Request) -> dict[str, Any]:
    found, counts = _sort_out(session, old, request)
    edit = changes.Edit(-counts["rows_removed"], {}, found)
    result: dict[str, Any] = {**counts, "request": request.reference, "dry_run": request.dry_run}
    with ExitStack() as outputs:  # opened first, so that a bad path stops the request before it starts
        receipt = (
            outputs.enter_context(output(request.receipt))
            if request.receipt and _wants_receipt(session, old, request, found)
            else None
        )
        moved = outputs.enter_context(output(request.moved)) if request.moved else None
        if request.dry_run:
            if moved:
                with session.staging() as staging:
                    result["moved"] = _report_moves(session, old, _without(session, old, edit, staging), request, moved)
            return old.status() | result
        facts = {"request": request.reference, **counts, "rows": old.summary.rows + edit.rows}
        entry = session.journal.draft("forget", facts | {"subjects": old.summary.subjects - len(found)}, found)
        with session.staging() as staging, session.intending(entry, staging):
            new = _without(session, old, edit, staging)
            # The outputs are drafted before the change takes effect, so a full disk stops all or none.
            if moved:
                result["moved"] = _report_moves(session, old, new, request, moved)
            if receipt:
                receipt.write(json_bytes(receipts.issue(session.journal, entry, new)))
                receipt.flush()
            if found:
                session.install(new, staging)
    remark_on_change(old, new)
    if strays := session.folder.strays(session.folder.manifest()):
        log.warning(f"No erasure reaches these files, which are not part of the store: {listed(strays)}.")
    return new.status() | result


def _sort_out(session: Session, snapshot: Snapshot, request: Request) -> tuple[list[str], dict[str, int]]:
    """The ids that have rows, and the request's counts."""
    logged, rows = session.journal.erased(), changes.locate(snapshot, request.ids, session.resources)
    erased = set(named_among(request.ids, session.journal.key, logged))
    if not erased.isdisjoint(rows):
        raise DamagedStoreError("The store is damaged: it has rows of people whom its log shows as erased.")
    missing = [id_ for id_ in request.ids if id_ not in rows and id_ not in erased]
    if missing:
        hint = describe_lookalikes(snapshot.shards, missing, session.resources.executor)
        unknown = f"{counted(len(missing), 'unknown id')}: {listed(missing)}.{hint}"
        if not request.ignore_missing:
            raise UnknownIdError(
                f"Found {unknown} Nothing was erased. To pass over unknown ids, give --ignore-missing."
            )
        log.warning(f"Passed over {unknown}")
    words = {request.reference, *re.findall(r"[\w@.+-]{4,}", request.reference or "")}
    if not words.isdisjoint(rows):
        log.warning("The request's reference contains an erased id, and the log keeps references as they are.")
    already = len(request.ids) - len(rows) - len(missing)
    counts = {
        "erased": len(rows),
        "rows_removed": sum(rows.values()),
        "already_erased": already,
        "missing": len(missing),
    }
    return list(rows), counts


def _wants_receipt(session: Session, snapshot: Snapshot, request: Request, found: list[str]) -> bool:
    assert request.receipt
    if request.dry_run:
        log.warning("A dry run gives no receipt.")
    elif not found and receipts.is_for_same_request(request.receipt, request.reference, session.journal, snapshot):
        log.warning(f"Kept {request.receipt}, the receipt from when this request was carried out.")
    else:
        return True
    return False


def _without(session: Session, old: Snapshot, edit: changes.Edit, staging: Path) -> Snapshot:
    return changes.apply(old.settings, old, edit, staging, session.resources)[0] if edit.erase else old


def _report_moves(session: Session, old: Snapshot, new: Snapshot, request: Request, stream: IO[bytes]) -> int:
    layout = result_layout(old.settings.schema.id_name, "before", "after")
    rows = write_table(stream, str(request.moved), layout, moved_rows(old, new, layout, session.resources.executor))
    stream.flush()
    return rows


def remark_on_change(old: Snapshot, new: Snapshot) -> None:
    if changed := renumbered(old, new):
        pairs = listed((f"{now} is most like the old {was}" for now, was in changed.items()), 20, quote=False)
        log.warning(
            f"{counted(len(changed), 'segment')} changed meaning, as in a fresh fit of these records: {pairs}. "
            "Look at `show` again, and refresh any saved assignments."
        )
