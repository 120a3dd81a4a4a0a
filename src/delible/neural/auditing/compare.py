"""Several methods on one request, side by side."""

import math
import time
from collections.abc import Mapping
from typing import Any

from torch import nn

from delible.audit import AuditResult, References
from delible.errors import TrainingError
from delible.messages import listed, log, notify
from delible.neural.auditing.cases import Case
from delible.neural.result import Result

_VERDICTS = ("no_leak_found", "inconclusive", "model_damaged", "leak_found")


def _summary(made: Result | None, found: AuditResult) -> dict[str, Any]:
    how = {name: made and getattr(made, name) for name in ("method", "options", "guarantee", "seconds")}
    facts = {"verdict": found.verdict, "reason": found.reason, "accuracy": found.accuracy["candidate"]}
    if "metric" in found.settings:
        facts["metric"] = found.settings["metric"]
    return how | {"method": how["method"] or "original"} | facts | found.candidate


def _rank(row: dict[str, Any]) -> tuple[float, ...]:
    """By verdict, accuracy to the point or perplexity to 1%, and time. A method that failed comes last."""
    if row["verdict"] is None:
        return (len(_VERDICTS),)
    unseen = row["accuracy"]["unseen"]
    return _VERDICTS.index(row["verdict"]), round(math.log(unseen) if "metric" in row else -unseen, 2), row["seconds"]


def compare(
    case: Case, original: nn.Module, chosen: Mapping[str, dict[str, Any]], references: References | None
) -> list[dict[str, Any]]:
    """The original, a retrain, and then each method with its options, the best first."""
    controls = {"original": [case.score(original)]}
    log.info("Running retrain.")
    controls["retrained"] = [case.score((retrain := case.unlearn(original, "retrain", {})).model)]

    def row(made: Result | None, scored: list[Any]) -> dict[str, Any]:
        return _summary(made, case.audit(controls | {"candidate": scored}, references=references))

    first, rest = [row(None, controls["original"]), row(retrain, controls["retrained"])], []
    for name in (name for name in chosen if name != "retrain"):
        log.info(f"Running {name}.")
        start = time.perf_counter()
        try:
            made = case.unlearn(original, name, chosen[name])
            rest.append(row(made, [case.score(made.model)]))
        except TrainingError as error:
            facts = {"method": name, "options": chosen[name], "guarantee": "approximate", "reason": str(error)}
            rest.append(dict.fromkeys(first[0]) | facts | {"seconds": time.perf_counter() - start})
    if failed := [one["method"] for one in rest if not one["verdict"]]:
        notify(f"No result from {listed(failed)}.")
    return first + sorted(rest, key=_rank)
