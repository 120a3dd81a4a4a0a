"""A SISA ensemble as a member. It can change only by training, so it needs its recipe and data, and torch."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from delible.errors import DamagedStoreError, StoreError
from delible.evidence.absence import check_absent
from delible.evidence.checks import Inspected, Inspection
from delible.evidence.entries import Entry
from delible.evidence.log import Log
from delible.evidence.outcome import Check, Outcome, check
from delible.evidence.outputs import has_log
from delible.evidence.strays import check_strays, strays_in
from delible.exact.spellings import lookalikes_among
from delible.folder.members.network import LIMITS
from delible.folder.members.protocol import ALONE, Found, LoggedMember
from delible.messages import counted, listed
from delible.neural.commands.ensembles import EnsembleTransaction, EnsembleWorkbench
from delible.neural.sisa import files

_STATEMENT = (
    "Every saved state of the ensemble is what a fresh fit on the remaining records gives, bit for bit, on the device, "
    "version of torch and number of threads that it records."
)
_MOVED_STATEMENT = (
    "No saved state of the ensemble depends on the erased records. Part of it was trained on another device or version "
    "of torch, so no fresh fit gives the same bits."
)
_REMEDY = "Restore the ensemble and its log from one backup and repeat the later erasures, or fit a new one."


def _explained(error: StoreError) -> str:
    """`repair` cannot train, so it is no remedy here."""
    return f"The ensemble cannot be used: {error.fault} {_REMEDY}" if error.fault else str(error)


@contextmanager
def _holding(root: Path) -> Iterator[None]:
    files.check_is_ensemble(root)
    try:
        with files.locked(root):
            yield
    except StoreError as error:
        raise type(error)(_explained(error), error.code) from None


def entries_of(root: Path) -> list[Entry]:
    with _holding(root):
        if not has_log(root):
            return []
        (log := Log(root / "log")).key  # noqa: B018  (without it, no entry would pass)
        return log.history().require_intact().shown()


class EnsembleMember(LoggedMember):
    def __init__(self, root: Path, bench: EnsembleWorkbench, scheduler: str | None) -> None:
        self.name, self._root, self._open = ALONE, root, partial(bench.open, root, scheduler)
        self._manifest = b""

    @contextmanager
    def locked(self) -> Iterator[EnsembleTransaction]:
        with _holding(self._root):
            if (manifest := (self._root / files.MANIFEST).read_bytes()) != self._manifest:
                self._transaction, self._manifest = self._open(), manifest
            self.log = self._transaction.log = Log(self._root / "log")
            yield self._transaction

    def status(self) -> dict[str, Any]:
        self._transaction.check_log()
        return self._transaction.status()

    def locate(self, ids: list[str]) -> Found:
        return _found(self._transaction.ensemble.ids_, ids)

    @contextmanager
    def erasing(self, rows: dict[str, int], entry: Entry | None) -> Iterator[dict[str, Any]]:
        ensemble = self._transaction.ensemble
        yield {"slices_retrained": ensemble.forget(list(rows)).slices_retrained if rows and entry else 0}
        if entry:
            self._transaction.commit(entry, ensemble, self._root)

    def verify(self, absent: list[str]) -> Inspected:
        try:
            with self.locked() as transaction:
                return _EnsembleInspection(transaction).run(absent)
        except (files.DamagedEnsembleError, DamagedStoreError) as error:
            return Inspected([check("files", False, str(error))])

    def claims(self) -> dict[str, Any]:
        status, moved = self._transaction.status(), self._transaction.ensemble._has_moved()
        claims = {name: status[name] for name in ("algorithm", "guarantee", "fingerprint")}
        return claims | {"statement": _MOVED_STATEMENT if moved else _STATEMENT, "not_covered": list(LIMITS)}


def _found(held: list[str], ids: list[str]) -> Found:
    counts = Counter(held)
    return Found({id_: counts[id_] for id_ in ids if id_ in counts}, lookalikes_among(counts, ids))


class _EnsembleInspection(Inspection):
    def __init__(self, transaction: EnsembleTransaction) -> None:
        super().__init__(transaction.log, transaction.status())
        self._root, self._ensemble = transaction.folder, transaction.ensemble

    def explain(self, error: StoreError) -> str:
        if not has_log(self._root):
            return "There is no log, so no erasure can be checked. The next change starts one."
        return _explained(error)

    def file_checks(self) -> list[Check]:
        """The states were checked against their names when they were loaded."""
        return [check("files", *check_strays(strays_in(self._root, files.own_files(self._root))))]

    def find_barred(self) -> list[str]:
        return self.barred.among(sorted(set(self._ensemble.ids_)), self.log.key)

    def absent(self, ids: list[str]) -> Outcome:
        rows, alike = _found(self._ensemble.ids_, ids)
        if rows:
            return False, f"The ensemble holds {listed(sorted(rows))}."
        return check_absent(ids, alike, set(self.barred.among(ids, self.log.key)))

    def refit(self) -> Outcome:
        ensemble = self._ensemble
        if lacking := ensemble._lacking():
            return False, f"The data lacks, or has changed, the kept records of {listed(lacking)}."
        if ensemble._has_moved():
            return False, "A fresh fit can be compared only on the device and version of torch of the fit."
        if ensemble._refitted().fingerprint() != self.status["fingerprint"]:
            return False, "A fresh fit on the kept records differs. The recipe's code may have changed."
        return True, f"A fresh fit on the {counted(len(ensemble.ids_), 'kept record')} gives the same bits."
