"""Which verdict follows from the findings, and why."""

from typing import Any

from delible.audit.findings import Findings
from delible.audit.result import Verdict
from delible.messages import counted

_WHAT_HAS_POWER = (
    "To judge the method, rehearse it on many people (`delible neural tune`), or give reference models. To be sure of "
    "this request, take an exact route: a retrain, SISA or an exact model."
)


def decide(findings: Findings, max_accuracy_drop: float) -> tuple[Verdict, str]:
    if findings.comparison and findings.flagged("candidate"):
        return "leak_found", _leak(findings)
    if damage := _damage(findings.accuracy, findings.given.models["candidate"][0].shape[1], max_accuracy_drop):
        return "model_damaged", damage
    for doubt in (_invalid, _somebody_stands_out, _blind):
        if reason := doubt(findings):
            return "inconclusive", reason
    return "no_leak_found", (
        "The attacks find the forgotten records in the original model and not in this one. A leak could have been "
        f"missed if it moves no attack's AUC by more than {findings.largest_missed_leak:.3f}.{_not_seen(findings)}"
    )


def _leak(findings: Findings) -> str:
    finding = findings.tests["candidate"]
    how = "still look like training records" if finding.direction > 0 else "look worse than they should"
    beside = "unseen records" if findings.comparison == "records" else "the retrained models"
    return f"Beside {beside}, the forgotten records {how} ({finding.attack} attack, p = {finding.p_value:.2g})."


def _damage(accuracy: dict[str, Any], classes: int, tolerance: float) -> str:
    """What a true retrain loses too, such as a whole class, is no damage."""
    own = accuracy["candidate"]["unseen"]
    baselines = [(accuracy[name]["unseen"], name) for name in ("original", "retrained") if accuracy[name]]
    if baselines and min(baselines)[0] - own > tolerance + 1e-12:
        usual, name = min(baselines)
        return f"Accuracy on unseen records is {own:.1%}, against {usual:.1%} for the {name} model."
    if not baselines and own < 1 / classes + tolerance:
        return f"Accuracy on unseen records is {own:.1%}, which is about that of guessing."
    return ""


def _invalid(findings: Findings) -> str:
    if findings.comparison:
        return ""
    retrained = len(findings.scores.get("retrained", []))
    across = f"comparing across models takes {findings.needed} retrained ones, of which there are {retrained}"
    if findings.unequal:
        return (
            f"{findings.unequal}, so comparing them proves nothing. Supply unseen people with as many records as the "
            f"forgotten ones, and say whose each record is, by their groups or ids. Otherwise, {across}."
        )
    return f"{findings.unlike}. Comparing them proves nothing, and {across}."


def _somebody_stands_out(findings: Findings) -> str:
    if not (standings := findings.standings) or not (count := int((standings.after > standings.limit).sum())):
        return ""
    return (
        f"The request as a whole shows no leak, but {counted(count, 'forgotten person', 'forgotten people')} may have "
        f"been left in: the first in the list of people stands {standings.after.max():.1f} deviations beyond the "
        f"unseen ones, where chance seldom takes anyone past {standings.limit:.1f}. Check that they were in the "
        "request, and out of all later training."
    )


def _blind(findings: Findings) -> str:
    if "original" not in findings.tests:
        return "No leak was found, but without the original model nothing shows that one could be."
    if not findings.flagged("original"):
        return (
            "No leak was found, but none was found in the original model either, so the attacks cannot see these "
            f"records. {_WHAT_HAS_POWER}"
        )
    if (missed := findings.largest_missed_leak) >= (whole := max(findings.gaps("original").values())):
        return (
            f"No leak was found, but one that moves an attack's AUC by {missed:.3f} could have been missed, and the "
            f"original model's whole leak is {whole:.3f}. {_WHAT_HAS_POWER}"
        )
    return ""


def _not_seen(findings: Findings) -> str:
    """What a clearance does not cover."""
    sets, standings, text = findings.given.sets, findings.standings, ""
    everyone = len(set(sets.groups[sets.forgotten].tolist()))
    seen = int((standings.before > standings.limit).sum()) if standings and standings.before is not None else 0
    if everyone > 1 and seen < everyone:
        text = (
            f" Taken one at a time, {seen:,} of the {everyone:,} people show in the original; "
            f"{'any other' if seen else 'any'} one could be left in unnoticed."
        )
    if aside := len(sets.forgotten) - int(findings.member.sum()):
        text += f" Left untested, for want of unseen records of the same class: {counted(aside, 'forgotten record')}."
    return text
