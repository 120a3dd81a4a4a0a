"""What the user brings to a repair: receipts that name people, and consent to a loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from delible.evidence.checks import describe_doubt
from delible.evidence.entries import MARK
from delible.evidence.log import Log
from delible.evidence.mending import Mending, mend_log
from delible.evidence.receipts import Receipt, naming_people
from delible.messages import listed, notify, setting


class Remedies(NamedTuple):
    receipts: Sequence[Receipt] = ()
    new_key: bool = False
    accept_loss: bool = False

    def mend(self, log: Log, staging: Path, is_register: bool = False) -> Mending:
        mending = mend_log(log, staging, self.new_key)
        # Under a new key no old signature can be checked, and whoever repairs could erase those people anyway.
        checkable = 1 in mending.history.sealed or not (self.new_key or mending.history.given_up())
        parts = naming_people(self.receipts, log.key if checkable else None)
        if is_register:
            return mending.with_receipts(
                one for one in parts if "stores" in one or ("folder" in one and one["format"] == 2)
            )
        name = (mending.history.latest(MARK) or {}).get("name")  # a register's stores share a key
        return mending.with_receipts(
            one for one in parts if "stores" not in one and (not name or one.get("store", name) == name)
        )

    def concluded(self, mending: Mending) -> Mending:
        if not mending.doubt:
            return mending
        if self.accept_loss:
            finding = (
                f"It was accepted that those whom these lost entries erased may not be barred: {listed(mending.doubt)}."
            )
            return mending._replace(doubt=[], findings=[*mending.findings, finding])
        notify(f"`verify` fails until you repair with {setting('receipt')} or {setting('accept_loss', True)}.")
        return mending._replace(findings=[*mending.findings, describe_doubt(mending.doubt)])
