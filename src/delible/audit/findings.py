"""Every model's scores, its test by the comparison that the controls allow, and each person's standing."""

import math
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from delible.audit.attacks import Attacker, probe_scores
from delible.audit.inputs import Inputs, Models, References, Sets
from delible.audit.people import People
from delible.audit.permutation import Comparison, Finding, Scores, across_models
from delible.audit.roc import Roc
from delible.audit.signals import rescaled, signals
from delible.audit.sizes import size_mismatch, trimmed

_CROWD = 10  # people a side, for a few records of each to show a leak
_BY_PERSON = 0.4  # the chance that somebody stands out with no leak, as a share of the false-alarm rate


class Standings(NamedTuple):
    before: np.ndarray | None  # of each compared forgotten person
    after: np.ndarray
    limit: float


def _compared_rows(sets: Sets, exchangeable: bool) -> tuple[np.ndarray, str]:
    """And how the sets differ, if they are known to. A class that only one set has is set aside."""
    shared = np.intersect1d(sets.labels[sets.forgotten], sets.labels[sets.unseen])
    sides = [rows[np.isin(sets.labels[rows], shared)] for rows in (sets.forgotten, sets.unseen)]
    unlike = "" if exchangeable else "You said that the forgotten and unseen records differ by nature"
    if 2 * len(sides[0]) < len(sets.forgotten):
        unlike = "Most forgotten records are of classes that no unseen record has"
    return np.concatenate([sets.forgotten, sets.unseen] if unlike else sides), unlike


class Findings:
    """`scores` and `tests` are by role: "candidate" and, if given, "original" and "retrained"."""

    def __init__(self, given: Inputs, exchangeable: bool, alpha: float, seed: int) -> None:
        self.given, self.alpha, self.needed = given, alpha, math.ceil(round(1 / alpha, 9)) - 1
        self.rows, self.unlike = _compared_rows(given.sets, exchangeable)
        self.member, self._labels = np.isin(self.rows, given.sets.forgotten), given.sets.labels[self.rows]
        self.people = np.unique(given.sets.groups[self.rows], return_inverse=True)[1]
        self.headcounts = [len(np.unique(self.people[side])) for side in (self.member, ~self.member)]
        self.unequal = size_mismatch(self.member, self.people)
        self.accuracy = {role: given.sets.accuracies(some) for role, some in given.models.items()}
        self._curves: dict[tuple[str, int], dict[str, Roc]] = {}
        known = given.references
        self._known = known and References([one[self.rows] for one in known.logits], known.trained_on[:, self.rows])
        self.scores = self._score(Attacker(self._labels, self._known, seed))
        self.tests = self._test_records(seed)
        if not self.unlike and self.flagged("retrained"):
            self.unlike = (
                "The attacks tell forgotten from unseen records even in the retrained models, so the sets differ"
            )
        self.comparison = self._valid_comparison()
        if self.comparison == "models":
            for role in self.scores.keys() - {"retrained"}:
                self.tests[role] = across_models(self._aucs(role), self._aucs("retrained"), seed)

    def _score(self, attacker: Attacker) -> dict[str, list[Scores]]:
        scores = {role: [attacker.scores(one[self.rows]) for one in some] for role, some in self.given.models.items()}
        for probe, models in self.given.probes.items():
            for role, some in models.items():
                for own, logits in zip(scores[role], some, strict=True):
                    own.update(probe_scores(probe, logits[self.rows], self._labels))
        return {role: some for role, some in scores.items() if some}

    def _test_records(self, seed: int) -> dict[str, Finding]:
        kept = trimmed(self.member, self.people, seed)
        scores = self.scores
        if not kept.all():
            scores = {role: [{name: one[name][kept] for name in one} for one in scores[role]] for role in scores}
        return Comparison(self.member[kept], self._labels[kept], self.people[kept], seed).test(scores)

    def _valid_comparison(self) -> Literal["records", "models"] | None:
        if not self.unlike and not self.unequal:
            return "records"
        if len(self.scores.get("retrained", [])) >= self.needed:
            return "models"
        # The test of trimmed people can show a leak in a crowd, but has seen too few of their records to clear them.
        return "records" if not self.unlike and self.flagged("candidate") and min(self.headcounts) >= _CROWD else None

    def flagged(self, role: str) -> bool:
        return role in self.tests and self.tests[role].p_value <= self.alpha

    def curves(self, role: str, model: int | None = None) -> dict[str, Roc]:
        """By attack. By default, of the model that its role's test found most extreme."""
        model = self.tests[role].model if model is None else model
        if (role, model) not in self._curves:
            scores = self.scores[role][model]
            self._curves[role, model] = {name: Roc(one, self.member) for name, one in scores.items()}
        return self._curves[role, model]

    def _aucs(self, role: str) -> list[dict[str, float]]:
        models = range(len(self.scores[role]))
        return [{name: roc.auc for name, roc in self.curves(role, model).items()} for model in models]

    def gaps(self, role: str) -> dict[str, float]:
        """How far each attack's AUC lies from a true retrain's."""
        usual = self._aucs("retrained") if self.comparison == "models" else []
        return {
            name: abs(roc.auc - (float(np.mean([aucs[name] for aucs in usual])) if usual else 0.5))
            for name, roc in self.curves(role).items()
        }

    @cached_property
    def largest_missed_leak(self) -> float:
        """The furthest that the end of any attack's interval lies from a true retrain's AUC."""
        if self.comparison != "models":
            intervals = [roc.area(self.people) for roc in self.curves("candidate").values()]
            return max(max(one["high"] - 0.5, 0.5 - one["low"]) for one in intervals)
        deviations = np.std([list(aucs.values()) for aucs in self._aucs("retrained")], axis=0, ddof=1)
        return float((list(self.gaps("candidate").values()) + 1.96 * deviations).max())

    def report(self, role: str) -> dict[str, Any] | None:
        """A flagged original shows its widest gap, since that is what a missed leak is weighed against."""
        if (finding := self.tests.get(role)) is None:
            return None
        attack = finding.attack
        if role == "original" and self.flagged(role):
            attack = max(gaps := self.gaps(role), key=gaps.__getitem__)
        auc = self.curves(role)[attack].auc
        return {"p_value": finding.p_value, "flagged": self.flagged(role), "attack": attack, "auc": auc}

    @cached_property
    def standings(self) -> Standings | None:
        """Each person's highest, over the candidates and their probes. None with too few unseen people."""
        if not (people := People(self.member, self._labels, self.people)).measurable:
            return None
        views = [(self.given.models, self._known), *((models, None) for models in self.given.probes.values())]
        before, after = zip(*(self._stand(people, *view) for view in views), strict=True)
        limit = people.limit(_BY_PERSON * self.alpha / (len(views) * len(self.scores["candidate"])))
        return Standings(None if before[0] is None else np.max(before, axis=0), np.max(after, axis=0), limit)

    def _stand(self, people: People, models: Models, known: References | None) -> tuple[Any, np.ndarray]:
        def margins(arrays: list[np.ndarray], rows: Any = self.rows) -> list[np.ndarray]:
            return [signals(rescaled(one[rows]), self._labels).margin for one in arrays]

        others = margins(models["retrained"])
        outside = [np.ones(len(self.rows), bool)] * len(others)
        if known:
            others, outside = others + margins(known.logits, slice(None)), [*outside, *~known.trained_on]
        usual = np.average(others, axis=0, weights=outside) if others else None
        original = next(iter(margins(models["original"][:1])), None)
        return people.standings(original, margins(models["candidate"]), usual, alike=not self.unlike)
