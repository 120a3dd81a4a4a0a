"""The plain data that a store's pages are drawn from. Their modules load matplotlib, so only when they are needed."""

from typing import Any

from delible.evidence.checks import spans
from delible.evidence.outcome import Verification
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import Transaction
from delible.store.verbs.claims import claims
from delible.store.verbs.rows import describe, entries_of
from delible.store.verbs.verify import Inspected


def model_page(transaction: Transaction, snapshot: Snapshot) -> str:
    from delible.report import predictions, segments

    page = predictions.predictions_page if snapshot.settings.schema.target else segments.segments_page
    shown, history = describe(snapshot, transaction.resources), transaction.log
    return page(shown, entries_of(history.history()), history.barred.size, claims(snapshot))


def evidence_page(result: Verification, stores: dict[str, Inspected], title: str) -> str:
    from delible.report import evidence

    return evidence.evidence_page(result, [_facts(name or title, one) for name, one in stores.items()])


def _facts(name: str, store: Inspected) -> dict[str, Any]:
    """Of a store that is damaged, some are None."""
    snapshot, history, witness = store.snapshot, store.history, store.witness
    entries = history.entries.values() if history else ()
    return {
        "name": name,
        "status": snapshot and snapshot.status(),
        "claims": snapshot and claims(snapshot),
        "entries": entries_of(history) if history else [],
        "unchecked": spans(history.given_up()) if history else "",
        "by_itself": any(one["action"] == "forget" and "folder" not in one for one in entries),
        "barred": witness and witness.barred.size,
        "key": witness and witness.key.public_pem(),
    }
