"""`neural sisa fit`, `forget` and `add`. An ensemble under a register is its member."""

from pathlib import Path
from typing import Any

from delible.errors import InputError
from delible.evidence.register import find_register
from delible.folder.members.ensemble import EnsembleMember
from delible.folder.networks.enrolment import Enrolment
from delible.folder.settling import remark_on_bypassing
from delible.folder.verbs.forget import Request
from delible.folder.verbs.forget import forget as forget_in
from delible.messages import listed
from delible.neural.commands.ensembles import EnsembleWorkbench


def fit(
    bench: EnsembleWorkbench, root: Path, shards: int | None, slices: int | None, seed: int, scheduler: str | None
) -> dict[str, Any]:
    if not (place := Enrolment.of(root, bench)):
        return bench.fit(root, shards, slices, seed, scheduler) | {"skipped_erased": 0}
    bench.keep_only(set(bench.ids) - set(skipped := place.unwanted()))
    result = bench.fit(root, shards, slices, seed, scheduler, place.key)
    record_ensemble(place, place.how_made(bench), result, bench.ids)
    return result | {"skipped_erased": len(skipped)}


def record_ensemble(
    place: Enrolment, made: dict[str, Any], status: dict[str, Any], ids: list[str], erased: int = 0
) -> None:
    """It is clear of the requests so far only if it has none of their people left."""
    record = {"kind": "ensemble", "method": "sisa", "made": made, "fingerprint": status["fingerprint"]}
    if place.old and not set(ids).isdisjoint(place.unwanted(anew=False)):
        record["clear"] = place.old.clear
    place.record(record, sorted(set(ids)), {"erased": erased})


def place_of(member: EnsembleMember, bench: EnsembleWorkbench, root: Path) -> Enrolment | None:
    """An ensemble whose ids are positions goes on working by itself, and fails its folder's `verify`."""
    if bench.is_numbered or not (register := find_register(root)):
        return None
    with member.locked() as transaction:
        held = transaction.ensemble.ids_
    return Enrolment(register, root, bench, held)


def forget(bench: EnsembleWorkbench, root: Path, request: Request, scheduler: str | None) -> dict[str, Any]:
    place = place_of(member := EnsembleMember(root, bench, scheduler), bench, root)
    result = forget_in([member], request)
    if place:
        with member.locked() as transaction:
            status, ids = transaction.status(), transaction.ensemble.ids_
        record_ensemble(place, place.how_made(bench), status, ids, result["erased"])
        if result["erased"] and not set(request.ids) & set(place.unwanted()):
            remark_on_bypassing(place.root)
    return result


def add(bench: EnsembleWorkbench, root: Path, readmit: list[str], scheduler: str | None) -> dict[str, Any]:
    place = place_of(member := EnsembleMember(root, bench, scheduler), bench, root)
    unwanted, returned = (place.unwanted(), place.returned()) if place else ([], [])
    if barred := sorted(set(readmit) & set(unwanted)):
        raise InputError(f"The folder's register bars {listed(barred)}. Run `delible readmit` on the folder.")
    with member.locked() as transaction:
        result, ids = bench.add(transaction, readmit, unwanted, returned), transaction.ensemble.ids_
    if place:
        record_ensemble(place, place.how_made(bench), result, ids)
    return result
