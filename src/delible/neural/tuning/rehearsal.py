"""A made-up request for random people, with a true retrain beside it, on which methods are tried and audited."""

import logging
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

    def trial(self, method: str, options: Options) -> Trial:
        """Its `leak` is the furthest that any attack's AUC lies from the retrain's."""
        facts = {"method": method, "options": options}
        try:
            with _quiet():
                made = self.case.unlearn(self._model, method, options)
            result = self._audit([scored := self.case.score(made.model)])
        except TrainingError:
            return facts | {"verdict": None, "cleared": False, "leak": 0.5, "missed": None, "drop": 1.0, "time": None}
        drop = min(some[0].metric for some in self._controls.values()) - scored.metric
        damaged = drop > self._budget + 1e-12 and result.verdict != "leak_found"
        gaps = [
            one["auc"]["value"] - self._retrain.attacks[name]["auc"]["value"] for name, one in result.attacks.items()
        ]
        return facts | {
            "verdict": "model_damaged" if damaged else result.verdict,
            "cleared": result.verdict == "no_leak_found" and not damaged,
            "leak": max(map(abs, gaps)),
            "missed": result.largest_missed_leak,
            "drop": drop,
            "time": made.seconds / self._seconds,
        }
