"""`neural train` and `neural unlearn`. Weights that they write under a register are its members."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from delible.disk import json_bytes, output, timestamp
from delible.errors import InputError
from delible.evidence import receipts
from delible.evidence.entries import Entry
from delible.evidence.guard import Guard
from delible.evidence.key import Key, read_key, write_key
from delible.evidence.outputs import check_outputs, existing_receipt, occupied
from delible.evidence.register import find_register
from delible.evidence.watch import Watch
from delible.folder.handle import Handle
from delible.folder.members.network import LIMITS, RETRAINED, NetworkMember, approximately
from delible.folder.networks.enrolment import Enrolment
from delible.folder.settling import remark_on_bypassing
from delible.folder.weights import key_place
from delible.messages import counted, notify
from delible.neural.commands.workbench import Erasing, Saved, Workbench


def train(bench: Workbench, out: Path, seed: int, holdout: str | None) -> dict[str, Any]:
    if not (place := Enrolment.of(out, bench)):
        return bench.train(out, seed, holdout).made
    saved = bench.train(out, seed, holdout, place.unwanted(), place.returned(), anew=True)
    record_weights(place, saved, place.how_made(bench, seed))
    return saved.made


def record_weights(
    place: Enrolment,
    saved: Saved,
    made: dict[str, Any],
    facts: dict[str, Any] | None = None,
    source: Enrolment | None = None,
    plan: dict[str, Any] | None = None,
) -> Entry:
    """An approximate method leaves what the `source` held of people whom the data no longer has."""
    record = {"kind": "network", "made": made, "plan": plan} | {name: saved.made[name] for name in ("method", "digest")}
    people = place.listing(saved.people)
    if saved.made.get("guarantee") == "approximate":
        gone = place.listing(saved.gone)
        unsure = saved.forgotten if source and source.old and "made" in source.old.record else saved.gone
        record |= {"unlearned": place.listing(unsure).packed.hex(" ", 16).split(), "forgotten": len(unsure)}
        if source and (old := source.old):
            left = (own.minus(some.pseudonyms()) for own, some in zip((source.held or gone)[1:], gone[1:], strict=True))
            people = Guard([people]).plus(Watch(place.key, *left)).watches[0]
            record["unlearned"] += old.record.get("unlearned", [])
            record["forgotten"] += old.record.get("forgotten", 0)
            record |= {"clear": old.record["clear"]} if people.barred.size > len(saved.people) else {}
            record |= {} if source.is_known else {"doubt": timestamp()}
    return place.record(record, saved.people, facts or {}, people)


def unlearn(bench: Workbench, erasing: Erasing, receipt: Path | None, unseen: str | None) -> dict[str, Any]:
    """With `unseen` records, the result is audited, so that the receipt can give the verdict."""
    check_outputs([], [], receipt)
    if receipt and existing_receipt(receipt):
        raise occupied(receipt)
    if unseen and unseen == erasing.holdout:
        raise InputError("The holdout takes part in choosing the model, so the audit needs other unseen records.")
    asked, place = erasing.forget, Enrolment.of(erasing.out, bench)
    root = None if bench.is_numbered else find_register(erasing.source)
    source = Enrolment(root, erasing.source, bench) if root else None
    unwanted = {id_ for one in (place, source) if one for id_ in one.unwanted(anew=not one.old)}
    if more := sorted(unwanted - {*asked, *bench.forgotten_by(erasing.source)}):
        notify(f"Also forgetting {counted(len(more), 'person', 'people')} whom the folder's register has erased.")
    if (above := place or source) and not unwanted.issuperset(asked):
        remark_on_bypassing(above.root)
    with output(receipt) if receipt else nullcontext() as stream:
        key = stream and _key_for(erasing.out)
        records = unseen and bench.unseen(unseen)
        saved = bench.unlearn(erasing._replace(forget=[*asked, *more]) if asked else erasing)
        made = saved.made
        facts = {"request": made["request"], "erased": made["erased"], "rows_removed": saved.rows_removed}
        entry = facts | {"entry": 0, "time": made["time"]}
        if place:
            same = source if source and source.key == place.key else None
            facts |= {"removed": sorted(place.key.pseudonyms(saved.forgotten))}
            entry = record_weights(place, saved, place.how_made(bench, made["seed"]), facts, same, saved.plan)
        if records is not None:
            models = {"candidate": [erasing.out], "original": [erasing.source], "retrained": []}
            made["audit"] = audit(bench, saved.forgotten, records, models, {"seed": made["seed"]}).verdict
        if stream and key:
            stream.write(json_bytes(_receipt(key, entry, made)))
    return made


def _key_for(weights: Path) -> Key:
    if not (path := key_place(weights)).exists():
        notify(f"Made {path}, which signs the receipts of the weights beside it. Keep it secret.")
        return write_key(Key.new(), path, None)
    return read_key(path)


def _receipt(key: Key, entry: Entry, made: dict[str, Any]) -> receipts.Receipt:
    statement = RETRAINED if made["guarantee"] == "exact" else approximately(made["method"], made.get("audit"))
    first = {"guarantee": made["guarantee"], "statement": statement, "audit": made.get("audit")}
    claims = first | {"algorithm": made["method"], "digest": made["digest"]}
    claims["not_covered"] = ["The weights that these were made from.", *LIMITS]
    facts = {name: value for name, value in entry.items() if name not in ("rows", "subjects")}
    signed = receipts.issue(key, facts, claims)
    return {name: signed[name] for name in ("delible", "format", *first)} | signed


def audit(
    bench: Workbench,
    forget: list[str],
    unseen: Any,
    weights: dict[str, list[Path]],
    settings: dict[str, Any],
    **how: Any,
) -> Any:
    """A member keeps the verdict, if it is about those whom it unlearned. A leak makes it pending, until a retrain."""
    result, (path, *others) = bench.audit(forget, unseen, weights, settings, **how), weights["candidate"]
    if others or not (root := find_register(path)):
        return result
    with Handle(root.parent)._settled() as folder:
        register = folder.require_register()
        for member in (one for one in folder.tracked if isinstance(one, NetworkMember)):
            names, record = register.log.key.pseudonyms(forget), member.record
            if record.get("digest") != result.digests["candidate"][0] or not member.unlearned.holds(names).all():
                continue
            if result.verdict == "leak_found":
                record = record | {"audit": result.verdict, "doubt": register.log.last["time"]}
                notify(f"{member.name} is pending again. `delible finish` retrains it.")
            elif member.doubt:
                continue
            elif len(set(names)) < record["forgotten"]:
                notify(f"The register keeps no verdict on only some of those whom {member.name} has unlearned.")
                continue
            facts = {"member": member.name, "verdict": result.verdict}
            register.record("audit", facts, {f"member/{member.name}": record | {"audit": result.verdict}})
    return result
