"""What a store's receipt and pages claim, and what they do not."""

from typing import Any

from delible.store.files.snapshot import Snapshot, new_model

STATEMENT = (
    "The model and every file outside the store's log are what a fresh fit on the remaining records gives, bit for bit."
)
NOT_COVERED = (
    "The source files, backups and copies of the store, and earlier exports, reports, predictions and receipts.",
    "Deleted blocks that the disk has not yet overwritten.",
    "What someone could learn by comparing the models, or their fingerprints, from before and after an erasure.",
    "The log, which keeps a keyed hash of each erased id: a pseudonym that the key's holder can test ids against.",
    "The choice of columns and their kinds, which was made once, at the fit.",
)


def claims(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "algorithm": snapshot.settings.algorithm,
        "guarantee": "exact",
        "statement": STATEMENT,
        "fingerprint": snapshot.fingerprint,
        "not_covered": [*NOT_COVERED, *new_model(snapshot.settings).limits()],
    }
