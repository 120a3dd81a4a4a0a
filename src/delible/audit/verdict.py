"""`audit`: test the candidate, test the test on the controls, and say which verdict follows."""

from collections.abc import Mapping
from typing import Any

import delible
from delible.audit import details
from delible.audit.decision import decide
from delible.audit.findings import Findings
from delible.audit.inputs import References, checked_inputs
from delible.audit.permutation import PERMUTATIONS
from delible.audit.result import AuditResult
from delible.checks import check_amount, check_count
from delible.errors import InputError


def audit(
    candidate: Any,
    labels: Any,
    forgotten: Any,
    unseen: Any,
    *,
    retained: Any = None,
    original: Any = None,
    retrained: Any = (),
    groups: Any = None,
    exchangeable: bool = True,
    references: References | None = None,
    false_alarm_rate: float = 0.05,
    max_accuracy_drop: float = 0.05,
    seed: int = 0,
    probabilities: bool = False,
    probes: Mapping[str, Mapping[str, Any]] | None = None,
    request: str | None = None,
) -> AuditResult:
    """Can any attack still tell that a model was trained on the forgotten records?

    Parameters
    ----------
    candidate : logits of shape (records, classes), or a list of them
        Of the unlearned model. Several are tested together.
    labels : array of shape (records,)
    forgotten, unseen, retained : row numbers or masks
        `unseen` records took no part in training, tuning or early stopping.
    original : logits
        Of the model before unlearning. Unless the audit flags it, the verdict is never "no_leak_found".
    retrained : list of logits
        Of models trained without the forgotten records. If the audit flags them, the sets differ by nature.
    groups : array of shape (records,)
        Whose each record is, if people have several.
    exchangeable : bool, default=True
        False if forgotten and unseen records differ by nature, such as by site. Then the candidate is compared
        with the retrained models, which takes 19 of them at the default false-alarm rate.
    references : References
        For the shadow attack, LiRA and RMIA.
    false_alarm_rate : float, default=0.05
        The chance of "leak_found" for a model with no leak, over all attacks together.
    max_accuracy_drop : float, default=0.05
        On unseen records, before the model counts as damaged.
    probabilities : bool, default=False
        True if every model's array holds probabilities, as from `predict_proba`, and not logits.
    probes : dict, default=None
        Outputs that can show what a model's own hide, such as those of a new head on its features. For each probe's
        name, a dict with "candidate" and, where those are given, "original" and "retrained". They join the one test.
    request : str, default=None
        The request's reference, for the page.
    """
    check_amount("false_alarm_rate", false_alarm_rate, most=0.5)
    if false_alarm_rate < 10 / (PERMUTATIONS + 1):
        raise InputError(f"false_alarm_rate must be at least {10 / (PERMUTATIONS + 1):g}.")
    check_amount("max_accuracy_drop", max_accuracy_drop, most=1)
    check_count("seed", seed, 0)
    models = {"candidate": candidate, "original": original, "retrained": retrained}
    sets = {"labels": labels, "forgotten": forgotten, "unseen": unseen, "retained": retained, "groups": groups}
    given = checked_inputs(models, sets, references, probes, bool(probabilities))
    settings: dict[str, Any] = {
        "version": delible.__version__,
        "false_alarm_rate": float(false_alarm_rate),
        "max_accuracy_drop": float(max_accuracy_drop),
        "exchangeable": bool(exchangeable),
        "grouped": groups is not None,
        "probabilities": bool(probabilities),
        "seed": int(seed),
        "permutations": PERMUTATIONS,
    }
    findings = Findings(given, bool(exchangeable), float(false_alarm_rate), int(seed))
    return _result(findings, settings, None if request is None else str(request))


def _result(findings: Findings, settings: dict[str, Any], request: str | None) -> AuditResult:
    given, models, sets = findings.given, findings.given.models, findings.given.sets
    verdict, reason = decide(findings, settings["max_accuracy_drop"])
    by_set = details.signals_by_set(models["candidate"][findings.tests["candidate"].model], sets)
    sizes = {
        "classes": models["candidate"][0].shape[1],
        "rows": {name: len(one.loss) for name, one in by_set.items()},
        "compared": {"forgotten": int(findings.member.sum()), "unseen": int((~findings.member).sum())},
        "people": dict(zip(("forgotten", "unseen"), findings.headcounts, strict=True)),
        "models": {role: len(some) for role, some in models.items()}
        | {"references": len(given.references.logits) if given.references else 0},
        "probes": list(given.probes),
    }
    return AuditResult(
        verdict=verdict,
        reason=reason,
        comparison=findings.comparison,
        candidate=findings.report("candidate") or {},
        largest_missed_leak=findings.largest_missed_leak if verdict == "no_leak_found" else None,
        controls={role: findings.report(role) for role in ("original", "retrained")},
        accuracy=findings.accuracy,
        attacks=details.attacks(findings),
        published_attacks=details.published_attacks(by_set, settings["seed"]),
        forgetting_score=details.forgetting_score(models["candidate"], models["retrained"], sets),
        at_risk=details.at_risk(findings, sets.labels),
        signals=details.distributions(by_set),
        settings=settings | sizes,
        people=details.people(findings, sets),
        standing_limit=findings.standings.limit if findings.standings else None,
        request=request,
        digests=details.digests(given),
    )
