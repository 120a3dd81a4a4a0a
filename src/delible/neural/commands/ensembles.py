"""An ensemble's folder with its log: the work of `delible neural sisa` that needs the recipe and the data."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch.utils.data import Subset

from delible.disk import make_private_folder, sync_folder
from delible.errors import InputError, StoreError
from delible.evidence.entries import Entry
from delible.evidence.key import Key
from delible.evidence.log import Log
from delible.evidence.outputs import has_log
from delible.evidence.transaction import Transaction
from delible.messages import listed, notify
from delible.neural.commands.workbench import Workbench
from delible.neural.sisa.ensemble import SISA


class EnsembleTransaction(Transaction):
    def __init__(self, folder: Path, ensemble: SISA) -> None:
        self.folder, self.ensemble, self.log = folder, ensemble, Log(folder / "log")
        self._saved = ensemble.fingerprint()

    def status(self) -> dict[str, Any]:
        ids = self.ensemble.ids_
        facts = {"rows": len(ids), "subjects": len(set(ids)), "algorithm": "sisa", "guarantee": "exact"}
        return facts | {"fingerprint": self.ensemble.fingerprint()}

    def install(self, entry: Entry, state: SISA, staging: Path) -> None:
        self.log.prepare(entry, fingerprint := state.fingerprint(), staging)
        self._saved = ""  # unknown, should the write fail half way
        state._write(self.folder)
        self._saved = fingerprint

    def took_effect(self, entry: Entry) -> bool:
        if not self._saved:
            raise StoreError(f"Only reading {self.folder} again can tell whether it has changed.")
        return self.log.took_effect(entry, self._saved)

    def sweep(self, entry: Entry | None, done: bool) -> None:
        """Each read and write of an ensemble does that."""

    def record(
        self, action: str, facts: dict[str, Any], people: Sequence[str] = (), key: Key | None = None
    ) -> dict[str, Any]:
        """Save the ensemble as it now is, with an entry."""
        if action == "fit":
            make_private_folder(self.log.folder)
            self.log.take_key(key, self.folder) if key else self.log.create_key(self.folder)
        status = self.status()
        entry = self.log.draft(action, facts | {name: status[name] for name in ("rows", "subjects")}, people)
        self.commit(entry, self.ensemble, self.folder)
        return facts | status

    def check_log(self) -> None:
        if not has_log(self.folder):
            notify(f"{self.folder} had no log, so one starts now. It knows of no earlier erasure.")
            self.record("fit", {})
        self.log.check(self._saved)


class EnsembleWorkbench(Workbench):
    def fit(
        self,
        folder: Path,
        shards: int | None,
        slices: int | None,
        seed: int,
        scheduler: str | None,
        key: Key | None = None,
    ) -> dict[str, Any]:
        if not folder.absolute().parent.is_dir() or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
            raise InputError(f"{folder} must be a new or empty folder, within one that exists.")
        if not self.ids:
            raise InputError("The dataset is empty.")
        ensemble = SISA(self.recipe, shards, slices, seed, scheduler=scheduler).fit(self.dataset, ids=self.ids)
        with tempfile.TemporaryDirectory(".draft", ".", folder.resolve().parent) as staging:
            ensemble._write(draft := Path(staging, "new"))
            status = EnsembleTransaction(draft, ensemble).record("fit", {}, key=key)
            draft.replace(folder.resolve())
        sync_folder(folder.resolve().parent)
        return status | {name: ensemble._settings[name] for name in ("shards", "slices")}

    def open(self, folder: Path, scheduler: str | None) -> EnsembleTransaction:
        """Hold the ensemble's lock."""
        ensemble = SISA.load(folder, self.recipe, self.dataset, ids=self.ids, scheduler=scheduler)
        ensemble._folder = None  # the commands save each change themselves
        transaction = EnsembleTransaction(folder, ensemble)
        if (entry := transaction.log.pending()) and not transaction.conclude():
            notify(f"An interrupted `{entry['action']}` of {entry['time']} did not take effect. Run it again.")
        return transaction

    def add(
        self, transaction: EnsembleTransaction, readmit: list[str], unwanted: list[str], returned: list[str]
    ) -> dict[str, Any]:
        """Add the dataset's records that the ensemble lacks, but not those of erased people.

        The last two lists are of those whom its register bars, and has let come back.
        """
        transaction.check_log()
        ensemble, log = transaction.ensemble, transaction.log
        barred, known = set(log.barred.among(self.ids, log.key)), set(ensemble.ids_)
        if others := sorted(set(readmit) - barred):
            raise InputError(f"Only erased people who are in the data can be readmitted, not {listed(others)}.")
        if lacking := ensemble._lacking():  # their records would be added a second time, as changed or renamed
            raise InputError(
                f"The data must have all kept records, but lacks or has changed those of {listed(lacking)}."
            )
        readmit = sorted({*readmit, *barred.intersection(returned)})
        skipped = barred.union(set(unwanted).intersection(self.ids)) - set(readmit)
        new = [at for at in ensemble._unused(len(self.ids)) if self.ids[at] not in skipped]
        people = {self.ids[at] for at in new}
        facts = {"rows_added": len(new), "added": len(people - known), "readmitted": len(set(readmit))}
        if new:
            ensemble.add(Subset(self.dataset, new), ids=[self.ids[at] for at in new])
            transaction.record("add", facts, sorted(set(readmit)))
        return facts | transaction.status() | {"skipped_erased": len(skipped)}
