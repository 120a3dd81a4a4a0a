"""Search each method's options for the least leak within 2 points of accuracy and a fifth of a retrain's time.

Obfuscate on all weights is tuned for accuracy within a third of that time. The best options go into options.json.
"""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cifar import protocol
from benchmarks.cifar.protocol import Protocol
from benchmarks.common import print_table
from delible import neural

OPTIONS = Path(__file__).with_name("options.json")
_CAPS = {"obfuscate": {"max_flatten_epochs": 3, "max_repair_epochs": 2}}  # a trial past these is too slow anyway
_RATE, _PUSH = (3e-4, 2e-2), (0.02, 0.6)


class Space(NamedTuple):
    ranges: dict[str, tuple[float, float]]  # searched on a log scale
    passes: float | None = None  # epochs and forget_epochs together: as many as fit in the time
    fixed: tuple[tuple[str, Any], ...] = ()


SPACES = {
    "finetune": Space({"lr": _RATE, "weight_decay": (0.01, 3)}, 1.75),
    "shrink": Space({"lr": _RATE, "factor": (0.05, 0.9)}, 1.75),
    "neggrad": Space({"lr": _RATE, "beta": (0.4, 0.99), "cap": (0.2, 4), "forget_epochs": _PUSH}, 1.75),
    "scrub": Space({"lr": _RATE, "alpha": (0.001, 1), "cap": (0.05, 2), "forget_epochs": _PUSH}, 1.3),
    "salun": Space({"lr": _RATE, "share": (0.1, 1), "forget_epochs": _PUSH}, 1.5),
    "ssd": Space({"alpha": (1, 50), "dampening": (0.1, 5)}),
    "obfuscate": Space(
        {"flatten_lr": (0.2, 1.5), "repair_lr": (5e-4, 4e-3), "delta": (0.01, 0.04)},
        fixed=(("flatten", "all"),),
    ),
}


def draw(space: Space, random: np.random.Generator, near: dict[str, Any] | None) -> dict[str, Any]:
    options = {}
    for name, ends in space.ranges.items():
        low, high = np.log(ends)
        value = random.normal(np.log(near[name]), (high - low) / 8) if near else random.uniform(low, high)
        options[name] = float(f"{np.exp(np.clip(value, low, high)):.2g}")
    if space.passes:
        options["epochs"] = round(space.passes - options.get("forget_epochs", 0), 2)
    return options | dict(space.fixed)


def _trial(case: Protocol, references: int, method: str, options: dict[str, Any]) -> dict[str, Any]:
    def make() -> dict[str, Any]:
        try:
            made = case.unlearn(method, **options, **_CAPS.get(method, {}))
        except neural.TrainingError:
            return {"drop": 1, "leak": 0.5, "p": 0, "attack": "", "passes": 0}
        result = case.audit(neural.logits(made.model, case.everything, batch_size=1024), case.references(references))
        steps = sum(row.get("steps", 0) for row in made.history)
        right = case.run().logits.argmax(1) == case.labels
        return {
            "drop": right[case.sets["unseen"]].mean() - result.accuracy["candidate"]["unseen"],
            "leak": max(abs(attack["auc"]["value"] - 0.5) for attack in result.attacks.values()),
            "p": result.candidate["p_value"],
            "attack": result.candidate["attack"],
            "passes": steps * protocol.BATCH / len(case.sets["retained"]),
        }

    figures = case.kept("trial", [method, options, references], make)
    return {"method": method, "options": options} | {name: value.item() for name, value in figures.items()}


def badness(trial: dict[str, Any]) -> float:
    """The strongest attack's distance from chance, and a steep price for accuracy past the limit, less a margin."""
    if trial["method"] == "obfuscate":
        return trial["drop"] + (trial["passes"] > 2.9)
    return trial["leak"] + 5 * max(0, trial["drop"] - 0.015) - 0.01 * (trial["p"] > 0.05)


def main() -> int:
    options = protocol.parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=SPACES, default=list(SPACES))
    options.add_argument("--trials", type=int, default=10, help="for each method in each round")
    options.add_argument("--rounds", type=int, default=3, help="the first is random, and the rest go near the best")
    given = options.parse_args()
    case = Protocol(given.data, given.work, rehearsal=True)
    trials: dict[str, list[dict[str, Any]]] = {method: [] for method in given.methods}
    print(f"Rehearsing with {len(case.sets['forgotten']):,} forgotten images.")
    with protocol.pool(given.processes) as pool:
        original = pool.submit(case.run)
        list(pool.map(case.reference_pair, range(given.references // 2)))
        original.result()
        for round_ in range(given.rounds):
            running = []
            for method, done in trials.items():
                random, best = np.random.default_rng([round_, *method.encode()]), sorted(done, key=badness)[:2]
                for number in range(given.trials):
                    drawn = draw(SPACES[method], random, best[number % len(best)]["options"] if best else None)
                    running.append(pool.submit(_trial, case, given.references, method, drawn))
            for future in running:
                print(json.dumps(trial := future.result()), file=sys.stderr, flush=True)
                trials[trial["method"]].append(trial)
    chosen = [min(done, key=badness) for done in trials.values()]
    saved = json.loads(OPTIONS.read_text()) | {one["method"]: one["options"] for one in chosen}
    OPTIONS.write_text(json.dumps(saved, indent=2) + "\n")
    rows = [
        [one["method"], json.dumps(one["options"]), f"{100 * one['drop']:.1f}", f"{one['leak']:.3f}", f"{one['p']:.2g}"]
        for one in chosen
    ]
    print_table("The best of each", ["Method", "Options", "Points lost", "Largest AUC gap", "p"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
