"""A made-up request for random people, with a true retrain beside it, on which methods are tried and audited."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from delible.audit import AuditResult
from delible.errors import HardlyMovedWarning, TrainingError
from delible.messages import log
from delible.neural.auditing.cases import Case
from delible.neural.tuning.search import Options, Trial


@contextmanager
def _quiet() -> Iterator[None]:
    """Most trials are meant to fail, and their notices would be taken to be about the plan."""

    def is_progress(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING

    log.addFilter(is_progress)
    try:
        with warnings.catch_warnings(action="ignore", category=HardlyMovedWarning):
            yield
    finally:
        log.removeFilter(is_progress)


class Rehearsal:
    """`prepare` comes before any trial."""

    def __init__(self, case: Case, model: nn.Module, budget: float, by_person: bool) -> None:
        self.case, self._model, self._budget, self._by_person = case, model, budget, by_person
        self._controls = {"original": [case.score(model)]}
        self._references: Any = None

    def _audit(self, scored: list[Any]) -> AuditResult:
        """Damage is left to `trial`, which knows the recipe's metric."""
        models = self._controls | {"candidate": scored}
        return self.case.audit(models, self._by_person, references=self._references, max_accuracy_drop=1)

    def power(self) -> float:
        """The original's leak, over the width of the interval that a clearance would rest on."""
        result = self._audit(self._controls["original"])
        area = result.attacks[result.controls["original"]["attack"]]["auc"]
        return result.candidate["flagged"] * abs(area["value"] - 0.5) / max(area["high"] - area["low"], 1e-9)

    def prepare(self, references: int) -> AuditResult:
        """Train the controls, and return the retrain's own audit. Unless that is cleared, no method can be."""
        with _quiet():
            retrain = self.case.unlearn(self._model, "retrain", {})
            self._references = self.case.references(references)
        self._seconds, self._controls["retrained"] = retrain.seconds, [self.case.score(retrain.model)]
        self._retrain = self._audit(self._controls["retrained"])
        return self._retrain

    def _leak(self, result: AuditResult) -> float:
        """The furthest that any attack's AUC lies from the retrain's."""
        usual = self._retrain.attacks
        return max(abs(one["auc"]["value"] - usual[name]["auc"]["value"]) for name, one in result.attacks.items())

    def trial(self, method: str, options: Options) -> Trial:
        """Its `leak` is from 0 to about 0.5."""
        facts = {"method": method, "options": options}
        try:
            with _quiet():
                made = self.case.unlearn(self._model, method, options)
            result = self._audit([scored := self.case.score(made.model)])
        except TrainingError:
            return facts | {"verdict": None, "cleared": False, "leak": 0.5, "missed": None, "drop": 1.0, "time": None}
        drop = self.case.drop([some[0] for some in self._controls.values()], scored)
        damaged = drop > self._budget + 1e-12 and result.verdict != "leak_found"
        return facts | {
            "verdict": "model_damaged" if damaged else result.verdict,
            "cleared": result.verdict == "no_leak_found" and not damaged,
            "leak": self._leak(result),
            "missed": result.largest_missed_leak,
            "drop": drop,
            "time": made.seconds / self._seconds,
        }


class TextRehearsal(Rehearsal):
    def power(self) -> float:
        """A secret is evidence by itself, so more people would add none."""
        return math.inf if self._audit(self._controls["original"]).candidate["flagged"] else 0

    def _leak(self, result: AuditResult) -> float:
        """How far from the middle the most exposed secret ranks, over all views; with no secret, by the p-value."""
        places = [
            rank / (secret["decoys"] + 2)
            for person in result.people
            for secret in person["secrets"]
            for rank in secret["ranks"]["candidate"].values()
            if secret["nature"] == "random"
        ]
        return max((abs(place - 0.5) for place in places), default=(1 - result.candidate["p_value"]) / 2)
