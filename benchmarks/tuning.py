"""`tune` on Banking77: whether its plan is cleared on a fresh request, and at what cost beside a retrain."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import banking, common
from benchmarks.common import Targets, figure, print_table
from delible import neural
from delible.neural.auditing.cases import Data
from delible.neural.auditing.classes import ClassCase


def measure(given: argparse.Namespace, seed: int) -> dict[str, Any]:
    """Half of the unseen authors are the holdout, and the fresh request is audited against the other half."""
    data, recipe = banking.banking(given.data, seed), banking.recipe(given.kind)
    model, half = banking.trained(given.data, given.kind, seed, given.work), len(data.unseen) // 2
    half -= half % banking.EACH
    holdout, unseen = data.unseen.select(range(half)), data.unseen.select(range(half, len(data.unseen)))
    search = {"methods": given.methods, "trials": given.trials, "seed": seed}
    plan, tuning = banking.timed(neural.tune, model, data.train, recipe=recipe, holdout=holdout, ids="author", **search)
    print(json.dumps(plan.to_dict()), file=sys.stderr, flush=True)
    authors = sorted(set(data.train["author"]))
    request = np.random.default_rng([seed, 1]).choice(authors, plan.settings["people"], replace=False).tolist()
    (made, spent), (retrain, usual) = (
        banking.timed(neural.unlearn, model, data.train, request, ids="author", recipe=recipe, **how)
        for how in ({"plan": plan, "seed": 1}, {"method": "retrain", "seed": 2})
    )
    case = ClassCase(recipe, Data.of(model, recipe, data.train, unseen, "author"), request)
    models = {"candidate": made.model, "original": model, "retrained": retrain.model}
    return {
        "plan": plan,
        "audit": case.audit({role: [case.score(one)] for role, one in models.items()}),
        "lost": 100 * (banking.accuracy(retrain.model, data.test) - banking.accuracy(made.model, data.test)),
        "time": spent / usual,
        "tuning": tuning / usual,
    }


def _row(seed: int, found: dict[str, Any]) -> list[Any]:
    plan, audit = found["plan"], found["audit"]
    options = "".join(f", `{name}` {value:g}" for name, value in plan.options.items())
    return [
        *(seed, plan.settings["people"], f"`{plan.method}`{options}", figure(found["tuning"]), f"`{audit.verdict}`"),
        *(f"{audit.controls['original']['auc']:.2f}", f"{found['lost']:.1f}", f"{found['time']:.0%}"),
    ]


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    options.add_argument("--work", type=Path, default=banking.WORK, help="where fine-tuned models are kept")
    options.add_argument("--kind", choices=banking.KINDS, default="full")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--methods", nargs="+", default=["rewind"])
    options.add_argument("--trials", type=int, default=3)
    given, targets = options.parse_args(), Targets()
    torch.set_num_threads(1)
    print(common.machine("torch", "transformers"))
    runs = {seed: measure(given, seed) for seed in given.seeds}
    header = ["Seed", "Authors", "Plan", "Tuning, in retrains", "Verdict", "Original's AUC", "Points lost", "Time"]
    print_table("The plan on a fresh request", header, [_row(*one) for one in runs.items()])
    cleared = sum(one["audit"].verdict == "no_leak_found" for one in runs.values())
    targets.at_least("plans cleared", cleared, len(runs))
    targets.at_most("mean points lost against a retrain", np.mean([one["lost"] for one in runs.values()]), 2)
    targets.at_most("mean time, % of a retrain's", 100 * np.mean([one["time"] for one in runs.values()]), 25)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
