"""`audit`: test the candidate, test the test on the controls, and say which verdict follows."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import delible
from delible.audit import details, roc
from delible.audit.attacks import DEFINITIONS, Attacker
from delible.audit.inputs import References, Sets, checked_references, checked_sets, models_in
from delible.audit.permutation import PERMUTATIONS, Comparison, Finding, across_models
from delible.audit.result import AuditResult, Verdict
from delible.audit.signals import spread_of
from delible.checks import check_amount, check_count
from delible.errors import InputError

_UNLIKE_SPREAD = 2  # beyond this factor from the references, the attacks that use them lose most of their power
Scores = dict[str, np.ndarray]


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
    """
    check_amount("false_alarm_rate", false_alarm_rate, most=0.5)
    if false_alarm_rate < 10 / (PERMUTATIONS + 1):
        raise InputError(f"false_alarm_rate must be at least {10 / (PERMUTATIONS + 1):g}.")
    check_amount("max_accuracy_drop", max_accuracy_drop, most=1)
    check_count("seed", seed, 0)
    if not (candidates := models_in("candidate", candidate)):
        raise InputError("There is no candidate to audit.")
    shape = candidates[0].shape
    models = {"candidate": candidates, "original": models_in("original", original, shape)}
    models["retrained"] = models_in("retrained", retrained, shape)
    sets, known = (
        checked_sets(shape, labels, forgotten, unseen, retained, groups),
        checked_references(references, shape),
    )
    trial = _Trial(models, sets, known, bool(exchangeable), float(false_alarm_rate), int(seed))
    accuracy = {name: details.accuracies(logits, sets) for name, logits in models.items()}
    own = trial.scores["candidate"][trial.findings["candidate"].model]
    attacks = roc.measure(own, trial.member, trial.people, seed)
    for name, figures in attacks.items():
        figures |= {"definition": DEFINITIONS[name], "roc": roc.thinned_curve(own[name], trial.member)}
    missed = trial.largest_missed_leak(attacks)
    verdict, reason = _decide(trial, _damage(accuracy, shape[1], max_accuracy_drop), missed)
    finding, by_set = (
        trial.findings["candidate"],
        details.signals_by_set(candidates[trial.findings["candidate"].model], sets),
    )
    return AuditResult(
        verdict=verdict,
        reason=reason,
        comparison=trial.comparison,
        candidate=trial.report("candidate") or {},
        largest_missed_leak=missed if verdict == "no_leak_found" else None,
        controls={name: trial.report(name) for name in ("original", "retrained")},
        accuracy=accuracy,
        attacks=attacks,
        published_attacks=details.published_attacks(by_set, seed),
        forgetting_score=details.forgetting_score(candidates, models["retrained"], sets),
        at_risk=details.at_risk(finding.direction * own[finding.attack], trial.member, trial.rows, sets.labels),
        signals=details.distributions(by_set),
        settings={
            "version": delible.__version__,
            "false_alarm_rate": float(false_alarm_rate),
            "max_accuracy_drop": float(max_accuracy_drop),
            "exchangeable": bool(exchangeable),
            "grouped": groups is not None,
            "seed": int(seed),
            "permutations": PERMUTATIONS,
            "classes": shape[1],
            "rows": {name: len(one.loss) for name, one in by_set.items()},
            "compared": {"forgotten": int(trial.member.sum()), "unseen": int((~trial.member).sum())},
            "models": {name: len(logits) for name, logits in models.items()}
            | {"references": len(known.logits) if known else 0},
        },
    )


class _Trial:
    """Every model's scores, and its test by the comparison that the controls allow."""

    def __init__(
        self,
        models: dict[str, list[np.ndarray]],
        sets: Sets,
        references: References | None,
        exchangeable: bool,
        alpha: float,
        seed: int,
    ) -> None:
        self.alpha, self.needed = alpha, math.ceil(round(1 / alpha, 9)) - 1
        # Like is compared with like, so a class that only one set has is set aside.
        shared = np.intersect1d(sets.labels[sets.forgotten], sets.labels[sets.unseen])
        sides = [rows[np.isin(sets.labels[rows], shared)] for rows in (sets.forgotten, sets.unseen)]
        self.unlike = "" if exchangeable else "You said that the forgotten and unseen records differ by nature"
        if 2 * len(sides[0]) < len(sets.forgotten):
            self.unlike = "Most forgotten records are of classes that no unseen record has"
        self.rows = rows = np.concatenate([sets.forgotten, sets.unseen] if self.unlike else sides)
        self.member, self.people = np.isin(rows, sets.forgotten), np.unique(sets.groups[rows], return_inverse=True)[1]
        cut = references and References([one[rows] for one in references.logits], references.trained_on[:, rows])
        self.blinded = _blinded(models["candidate"], references)
        attacker = Attacker(sets.labels[rows], cut, seed)
        self.scores = {
            name: [attacker.scores(one[rows]) for one in logits] for name, logits in models.items() if logits
        }
        records = Comparison(self.member, sets.labels[rows], self.people, seed)
        self.findings = {name: records.test(scores) for name, scores in self.scores.items()}
        if not self.unlike and self.flagged("retrained"):
            self.unlike = (
                "The attacks tell forgotten from unseen records even in the retrained models, so the sets differ"
            )
        self.comparison: Literal["records", "models"] | None = None if self.unlike else "records"
        if self.unlike and len(models["retrained"]) >= self.needed:
            self.comparison, retrained = "models", self._aucs(self.scores["retrained"])
            for name in self.scores.keys() - {"retrained"}:
                self.findings[name] = across_models(self._aucs(self.scores[name]), retrained, seed)

    def _aucs(self, models: Sequence[Scores]) -> list[dict[str, float]]:
        return [{name: roc.Roc(one, self.member).figures()[0] for name, one in scores.items()} for scores in models]

    def flagged(self, name: str) -> bool:
        return name in self.findings and self.findings[name].p_value <= self.alpha

    def report(self, name: str) -> dict[str, Any] | None:
        finding: Finding | None = self.findings.get(name)
        if finding is None:
            return None
        auc = roc.Roc(self.scores[name][finding.model][finding.attack], self.member).figures()[0]
        return {"p_value": finding.p_value, "flagged": self.flagged(name), "attack": finding.attack, "auc": auc}

    def largest_missed_leak(self, attacks: dict[str, Any]) -> float:
        """The furthest that the end of any attack's interval lies from a true retrain's AUC."""
        if self.comparison != "models":
            return max(max(one["auc"]["high"] - 0.5, 0.5 - one["auc"]["low"]) for one in attacks.values())
        retrained = np.array([list(aucs.values()) for aucs in self._aucs(self.scores["retrained"])])
        own = np.array([one["auc"]["value"] for one in attacks.values()])
        return float((abs(own - retrained.mean(axis=0)) + 1.96 * retrained.std(axis=0, ddof=1)).max())


def _blinded(candidates: list[np.ndarray], references: References | None) -> bool:
    """Dividing the logits by a constant would otherwise hide a leak that only the references can show."""
    if references is None:
        return False
    usual = np.mean(list(map(spread_of, references.logits)))
    return not all(usual / _UNLIKE_SPREAD <= spread_of(one) <= usual * _UNLIKE_SPREAD for one in candidates)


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


def _decide(trial: _Trial, damage: str, missed: float) -> tuple[Verdict, str]:
    finding = trial.findings["candidate"]
    if trial.comparison and trial.flagged("candidate"):
        how = "still look like training records" if finding.direction > 0 else "look worse than they should"
        beside = "unseen records" if trial.comparison == "records" else "the retrained models"
        return (
            "leak_found",
            f"Beside {beside}, the forgotten records {how} ({finding.attack} attack, p = {finding.p_value:.2g}).",
        )
    if damage:
        return "model_damaged", damage
    if not trial.comparison:
        return "inconclusive", (
            f"{trial.unlike}. Comparing them proves nothing, and comparing across models takes {trial.needed} "
            f"retrained ones, of which there are {len(trial.scores.get('retrained', []))}."
        )
    if "original" not in trial.findings:
        return "inconclusive", "No leak was found, but without the original model nothing shows that one could be."
    if not trial.flagged("original"):
        return "inconclusive", (
            "No leak was found, but none was found in the original model either, so the attacks cannot see these "
            "records. More records, or reference models, would give them more power."
        )
    if trial.blinded:
        return "inconclusive", (
            f"No leak was found, but this model's logits are over {_UNLIKE_SPREAD} times larger or smaller than the "
            "reference models', which blinds the strongest attacks. Have the references unlearn by the same method."
        )
    return "no_leak_found", (
        "The attacks find the forgotten records in the original model and not in this one. A leak could have been "
        f"missed if it moves no attack's AUC by more than {missed:.3f}."
    )
