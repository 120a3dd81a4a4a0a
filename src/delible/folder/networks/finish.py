"""`finish` for one network: all the requests that it owes, in one training."""

from contextlib import chdir
from pathlib import Path
from typing import Any

from delible.errors import InputError
from delible.folder.members.ensemble import EnsembleMember
from delible.folder.members.network import NetworkMember
from delible.folder.networks.enrolment import Enrolment
from delible.folder.networks.ensembles import place_of, record_ensemble
from delible.folder.networks.weights import record_weights
from delible.folder.verbs.forget import Request, forget
from delible.folder.weights import record_in
from delible.messages import counted, notify
from delible.neural.commands.ensembles import EnsembleWorkbench
from delible.neural.commands.workbench import Erasing, Workbench
from delible.neural.plans import UnlearningPlan, read_plan


def finish_network(member: NetworkMember, root: Path, plan: Path | None) -> dict[str, Any]:
    """`root` is the register. The recipe runs where it first ran, since it may name files from there."""
    made = member.record["made"]
    chosen = read_plan(plan)._brief() if plan else member.record.get("plan")
    if not (start := root.parent / made["from"]).is_dir():
        raise InputError(f"It was trained from {start}, which is gone. Train it again by its own command.")
    with chdir(start):
        facts = _ensemble(member, made) if member.kind == "ensemble" else _weights(member, root, made, chosen)
    return {"member": member.name} | facts


def _references(place: Enrolment) -> list[str]:
    return list(dict.fromkeys(one["request"] for one in place.owed if one["request"]))


def _score(made: dict[str, Any]) -> float | None:
    after = made.get("after", {})
    return after.get("dataset", after.get("retained"))


def _weights(member: NetworkMember, root: Path, made: dict[str, Any], plan: dict[str, Any] | None) -> dict[str, Any]:
    path, bench = member.path, Workbench(*made["bench"])
    if path.exists() and not member.is_as_made and "recipe" not in record_in(path).get("made", {}):
        raise InputError(f"{path} now holds weights that delible did not train. Track them, or delete them.")
    if not (place := Enrolment(root, path, bench)).held:
        raise InputError("It was retired meanwhile.")
    held = place.held.barred
    bench.keep_only(present := set(held.among(sorted(set(bench.ids)), place.key)))
    gone = [id_ for id_ in place.unwanted(anew=False) if id_ in present]
    if absent := held.size - len(present):
        notify(f"{member.where}The data no longer has {counted(absent, 'person', 'people')} of {held.size:,}.")
    references, was = _references(place), _score(record_in(path).get("made", {}))
    if plan and gone and not absent and place.is_known:
        how = {"plan": UnlearningPlan(**plan), "seed": made["seed"]}
        saved = bench.unlearn(Erasing(path, path, gone, None, ", ".join(references) or None, {}, how), in_place=True)
    else:
        if plan:
            notify(f"{member.where}Retraining, since its plan needs unchanged weights and all their records.")
        saved = bench.train(path, made["seed"], None, gone, anew=True)
    record_weights(place, saved, made, {"erased": len(gone)}, place, plan)
    now, metric = _score(saved.made), saved.made["metric"]
    # A perplexity on the training text mostly shows what was learned by heart, which varies from one run to the next.
    if was is not None and now is not None and metric != "perplexity" and was - now > 0.02 * max(1, abs(was)):
        notify(f"{member.where}The {metric} on its own records fell from {was:.3g} to {now:.3g}.")
    facts = {"method": "retrain", "guarantee": "exact"} if saved.made["method"] == "train" else saved.made
    return {name: facts[name] for name in ("method", "guarantee")} | {"erased": len(gone), "requests": references}


def _ensemble(member: NetworkMember, made: dict[str, Any]) -> dict[str, Any]:
    """Its own log bars the people too, but for those of a removal."""
    ensemble = EnsembleMember(member.path, bench := EnsembleWorkbench(*made["bench"]), None)
    if not (place := place_of(ensemble, bench, member.path)):
        raise InputError("Its data no longer has ids.")
    references = _references(place)
    with ensemble.locked() as transaction:
        transaction.check_log()
        gone = sorted(set(transaction.ensemble.ids_) & set(place.unwanted(anew=False)))
    removals = [one for one in place.owed if one["action"] == "remove"]
    removed = (
        place.asked_by(removals).keys() - place.asked_by([one for one in place.owed if one not in removals]).keys()
    )
    for is_removal in (False, True):
        if ids := [id_ for id_ in gone if (id_ in removed) == is_removal]:
            reason = removals[0]["reason"] if is_removal else None
            forget([ensemble], Request(ids, ", ".join(references) or None, reason=reason))
    with ensemble.locked() as transaction:
        status, kept = transaction.status(), transaction.ensemble.ids_
    record_ensemble(place, made, status, kept, len(gone))
    return {"method": "sisa", "guarantee": "exact", "erased": len(gone), "requests": references}
