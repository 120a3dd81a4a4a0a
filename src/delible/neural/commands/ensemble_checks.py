"""The work of `delible neural sisa verify`: the files, the log, the people, the receipts, and a fresh fit."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from delible.errors import StoreError
from delible.evidence.checks import Witness, check_log, check_receipts
from delible.evidence.entries import is_entry_name
from delible.evidence.log import LASTING, Log
from delible.evidence.outcome import Check, Verification, check, verification
from delible.evidence.outputs import has_log
from delible.evidence.receipts import Receipt, read_receipts
from delible.messages import counted, listed
from delible.neural.commands.ensembles import EnsembleWorkbench, holding, reworded, settle
from delible.neural.sisa import files as sisa_folder
from delible.neural.sisa.ensemble import SISA


def verify(
    bench: EnsembleWorkbench, folder: Path, absent: list[str], receipts: Any, scheduler: str | None
) -> Verification:
    saved = read_receipts(receipts)
    with holding(folder) as journal:
        try:
            ensemble = bench.load_ensemble(folder, scheduler)
        except sisa_folder.DamagedEnsembleError as error:
            return verification([check("files", False, str(error))], None)
        fingerprint = ensemble.fingerprint()
        checks = [*_of_the_log(folder, journal, ensemble, fingerprint, saved, absent), _of_the_files(folder)]
    if absent:
        present = sorted(set(absent) & set(ensemble.ids_))
        detail = f"The ensemble holds {listed(present)}." if present else "The ensemble holds none of the ids."
        checks.append(check("absent", not present, detail))
    return verification([*checks, _of_a_fresh_fit(ensemble, fingerprint)], fingerprint)


def _of_the_files(folder: Path) -> Check:
    own = sisa_folder.own_files(folder) | {"log"}
    others = [path.name for path in folder.iterdir() if path.name not in own]
    others += [
        f"log/{path.name}" for path in folder.glob("log/*") if path.name not in LASTING and not is_entry_name(path.name)
    ]
    if others:
        return check("files", False, f"No erasure reaches {listed(sorted(others))}, which are not the ensemble's.")
    return check("files", True, "Each state matches its name, and the folder holds nothing else.")


def _of_the_log(
    folder: Path, journal: Log, ensemble: SISA, fingerprint: str, saved: dict[Path, Receipt], absent: list[str]
) -> Iterator[Check]:
    try:
        settle(journal, fingerprint)
        if not has_log(folder):
            yield check("log", False, "There is no log, so no erasure can be checked. The next change starts one.")
            return
        yield check("log", True, check_log(journal, history := journal.history(), fingerprint))
    except StoreError as error:
        yield check("log", False, reworded(error))
        return
    back = journal.barred.among(sorted(set(ensemble.ids_)), journal.key)
    erased = counted(journal.barred.size, "erased id")
    yield check("erased", not back, f"Of the log's {erased}, the ensemble holds {listed(back) or 'none'}.")
    if saved:
        witness = Witness(journal.key, history, fingerprint, journal.barred, frozenset(journal.key.pseudonyms(back)))
        yield check("receipt", *check_receipts(saved, [witness], absent, whole=True))


def _of_a_fresh_fit(ensemble: SISA, fingerprint: str) -> Check:
    if lacking := ensemble._lacking():
        return check("refit", False, f"The data lacks, or has changed, the kept records of {listed(lacking)}.")
    if ensemble._has_moved():
        return check("refit", False, "A fresh fit can be compared only on the device and version of torch of the fit.")
    if ensemble._refitted().fingerprint() != fingerprint:
        return check("refit", False, "A fresh fit on the kept records differs. The recipe's code may have changed.")
    return check("refit", True, f"A fresh fit on the {counted(len(ensemble.ids_), 'kept record')} gives the same bits.")
