"""The work of `delible neural sisa`: an ensemble's folder, with a log that is bound to it, and receipts."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch.utils.data import Subset

from delible.disk import json_bytes, make_private_folder, output, sync_folder
from delible.errors import InputError, StoreError, UnknownIdError
from delible.evidence import receipts
from delible.evidence.entries import Entry, shown
from delible.evidence.log import Log
from delible.evidence.outputs import check_outputs, existing_receipt, has_log, occupied
from delible.messages import counted, listed, notify, setting
from delible.neural.commands.workbench import Workbench
from delible.neural.sisa import files as sisa_folder
from delible.neural.sisa.ensemble import SISA

STATEMENT = (
    "Every saved state of the ensemble is what a fresh fit on the remaining records gives, bit for bit, on the device, "
    "version of torch and number of threads that it records."
)
MOVED_STATEMENT = (
    "No saved state of the ensemble depends on the erased records. Part of it was trained on another device or version "
    "of torch, so no fresh fit gives the same bits."
)
NOT_COVERED = (
    "The dataset, backups and copies of the ensemble, and its earlier predictions and receipts.",
    "Whatever the recipe itself took from the records: pretrained weights, a vocabulary, class weights or scales.",
    "Deleted blocks that the disk has not yet overwritten.",
    "What someone could learn by comparing the models, or their fingerprints, from before and after an erasure.",
    "The log, which keeps a keyed hash of each erased id: a pseudonym that the key's holder can test ids against.",
)
_REMEDY = "Restore the ensemble and its log from one backup and repeat the later erasures, or fit a new one."


def reworded(error: Exception) -> str:
    """The log's errors speak of a store, and of a repair that only stores have."""
    text, found = re.subn(r"(\. )(If [^.]*, run|Run) `delible repair`[^.]*\.", r"\1" + _REMEDY, str(error))
    return text.replace("The store is", "The ensemble is").replace("another store's", "another's") if found else text


@contextmanager
def holding(folder: Path) -> Iterator[Log]:
    """The ensemble's log, under its lock."""
    sisa_folder.check_is_ensemble(folder)
    try:
        with sisa_folder.locked(folder):
            yield Log(folder / "log")
    except StoreError as error:
        raise type(error)(reworded(error)) from None


def settle(journal: Log, fingerprint: str) -> None:
    """Finish or drop the entry of a change that was killed."""
    if (entry := journal.pending()) is None:
        return
    if journal.took_effect(entry, fingerprint):
        journal.confirm(entry)
    else:
        journal.abandon()
        notify(f"An interrupted `{entry['action']}` of {entry['time']} did not take effect. Run it again.")


def entries_of(folder: Path) -> list[Entry]:
    with holding(folder) as journal:
        if not has_log(folder):
            return []
        journal.key  # noqa: B018  (without it, no entry would pass)
        return [shown(entry) for entry in journal.history().require_intact().entries.values()]


def _status(ensemble: SISA) -> dict[str, Any]:
    counts = {"rows": len(ensemble.ids_), "subjects": len(set(ensemble.ids_))}
    return counts | {"algorithm": "sisa", "guarantee": "exact", "fingerprint": ensemble.fingerprint()}


def _commit(
    folder: Path, ensemble: SISA, action: str, facts: dict[str, Any], people: Sequence[str] = ()
) -> tuple[Entry, dict[str, Any]]:
    """Save the ensemble and log the change, so that a kill leaves both as before or both as after."""
    journal, status = Log(folder / "log"), _status(ensemble)
    if action == "fit":
        make_private_folder(journal.folder)
        journal.create_key(folder)
    entry = journal.draft(action, facts | {name: status[name] for name in ("rows", "subjects")}, people)
    journal.intend(entry, folder)
    journal.prepare(entry, status["fingerprint"], folder)
    ensemble._write(folder)
    journal.confirm(entry)
    return entry, facts | status


class EnsembleWorkbench(Workbench):
    def fit(self, folder: Path, shards: int, slices: int, seed: int, scheduler: str | None) -> dict[str, Any]:
        if not folder.absolute().parent.is_dir() or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
            raise InputError(f"{folder} must be a new or empty folder, within one that exists.")
        if not self.ids:
            raise InputError("The dataset is empty.")
        ensemble = SISA(self.recipe, shards, slices, seed, scheduler=scheduler).fit(self.dataset, ids=self.ids)
        with tempfile.TemporaryDirectory(".draft", ".", folder.resolve().parent) as staging:
            ensemble._write(draft := Path(staging, "new"))
            status = _commit(draft, ensemble, "fit", {})[1]
            draft.replace(folder.resolve())
        sync_folder(folder.resolve().parent)
        return status | {"shards": shards, "slices": slices}

    def load_ensemble(self, folder: Path, scheduler: str | None) -> SISA:
        ensemble = SISA.load(folder, self.recipe, self.dataset, ids=self.ids, scheduler=scheduler)
        ensemble._folder = None  # the commands save each change themselves
        return ensemble

    def _open(self, folder: Path, journal: Log, scheduler: str | None) -> SISA:
        settle(journal, fingerprint := (ensemble := self.load_ensemble(folder, scheduler)).fingerprint())
        if not has_log(folder):
            notify(f"{folder} had no log, so one starts now. It knows of no earlier erasure.")
            _commit(folder, ensemble, "fit", {})
        journal.check(fingerprint)
        return ensemble

    def forget(
        self,
        folder: Path,
        ids: list[str],
        request: str | None,
        receipt: Path | None,
        ignore_missing: bool,
        scheduler: str | None,
    ) -> dict[str, Any]:
        check_outputs([], [], receipt)
        with holding(folder) as journal, ExitStack() as files:
            ensemble = self._open(folder, journal, scheduler)
            held, earlier, missing = _sorted_out(ids, ensemble, journal, ignore_missing)
            facts = {"request": request, "erased": len(held), "rows_removed": 0}
            facts |= {"already_erased": len(earlier), "missing": len(missing)}
            if receipt and (kept := existing_receipt(receipt)):
                if held or not _is_receipt_for(kept, request, earlier, journal, ensemble):
                    raise occupied(receipt)
                return facts | _status(ensemble) | {"slices_retrained": 0}
            stream = receipt and files.enter_context(output(receipt))
            moved = ensemble._has_moved()
            _, facts["rows_removed"], slices = ensemble.forget(held) if held else (0, 0, 0)
            entry, result = _commit(folder, ensemble, "forget", facts, held + earlier)
            if stream:
                claims = {name: result[name] for name in ("algorithm", "guarantee", "fingerprint")}
                claims |= {"statement": MOVED_STATEMENT if moved else STATEMENT, "not_covered": list(NOT_COVERED)}
                stream.write(json_bytes(receipts.issue(journal.key, entry, claims)))
        return result | {"slices_retrained": slices}

    def add(self, folder: Path, readmit: list[str], scheduler: str | None) -> dict[str, Any]:
        """Add the dataset's records that the ensemble lacks, but not those of erased people."""
        with holding(folder) as journal:
            ensemble = self._open(folder, journal, scheduler)
            barred, known = set(journal.barred.among(self.ids, journal.key)), set(ensemble.ids_)
            if others := sorted(set(readmit) - barred):
                raise InputError(f"Only erased people who are in the data can be readmitted, not {listed(others)}.")
            if lacking := ensemble._lacking():  # their records would be added a second time, as changed or renamed
                raise InputError(
                    f"The data must have all kept records, but lacks or has changed those of {listed(lacking)}."
                )
            skipped = barred - set(readmit)
            new = [at for at in ensemble._unused(len(self.ids)) if self.ids[at] not in skipped]
            people = {self.ids[at] for at in new}
            facts = {"rows_added": len(new), "added": len(people - known), "readmitted": len(set(readmit))}
            if not new:
                return facts | _status(ensemble) | {"skipped_erased": len(skipped)}
            ensemble.add(Subset(self.dataset, new), ids=[self.ids[at] for at in new])
            return _commit(folder, ensemble, "add", facts, sorted(set(readmit)))[1] | {"skipped_erased": len(skipped)}


def _sorted_out(
    ids: list[str], ensemble: SISA, journal: Log, ignore_missing: bool
) -> tuple[list[str], list[str], list[str]]:
    """The ids that the ensemble holds, those that were erased earlier, and the unknown ones."""
    held = set(ids) & set(ensemble.ids_)
    earlier = journal.barred.among(sorted(set(ids) - held), journal.key)
    missing = sorted(set(ids) - held - set(earlier))
    if missing and not ignore_missing:
        raise UnknownIdError(
            f"Found {counted(len(missing), 'unknown id')}: {listed(missing)}. Nothing was erased. "
            f"To pass over them, give {setting('ignore_missing', True)}."
        )
    return sorted(held), earlier, missing


def _is_receipt_for(
    receipt: receipts.Receipt, request: str | None, ids: list[str], journal: Log, ensemble: SISA
) -> bool:
    history = journal.history()
    if "stores" in receipt or receipts.fault_in(receipt, journal.key, history, ensemble.fingerprint()):
        return False
    covered = history.sealed[receipt["entry"]]["pseudonyms"]
    return receipt["request"] == request and set(journal.key.pseudonyms(ids)) <= set(covered)
