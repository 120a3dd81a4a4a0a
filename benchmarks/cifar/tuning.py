"""Search each method's options for the least leak within 2 points of accuracy and a fifth of a retrain's time.

Obfuscate on all weights is tuned for accuracy within a third of that time. The best options go into options.json.
The search is that of `neural.tune`, at one cost, for every method, and with trials that are kept and shared out.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cifar import protocol
from benchmarks.cifar.protocol import Protocol
from benchmarks.common import print_table
from delible import neural
from delible.neural.tuning.search import SEARCHABLE, Space, badness, search, space_of

OPTIONS = Path(__file__).with_name("options.json")
_CAPS = {"obfuscate": {"max_flatten_epochs": 3, "max_repair_epochs": 2}}  # a trial past these is too slow anyway
SPACES = {method: space_of(method, (3e-4, 2e-2), 1.75) for method in SEARCHABLE} | {
    "obfuscate": Space(
        {"flatten_lr": (0.2, 1.5), "repair_lr": (5e-4, 4e-3), "delta": (0.01, 0.04)},
        fixed=(("flatten", "all"),),
    ),
}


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


def cost(trial: dict[str, Any]) -> float:
    """As in `neural.tune`, with the strongest attack's distance from chance as the leak."""
    if trial["method"] == "obfuscate":
        return trial["drop"] + (trial["passes"] > 2.9)
    return badness(trial | {"cleared": trial["p"] > 0.05}, budget=0.02)


def main() -> int:
    options = protocol.parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=SPACES, default=list(SPACES))
    options.add_argument("--trials", type=int, default=10, help="for each method in each round")
    options.add_argument("--rounds", type=int, default=3, help="the first is random, and the rest go near the best")
    options.add_argument("--options", type=Path, default=OPTIONS, help="where the best are saved")
    given = options.parse_args()
    case = Protocol(given.data, given.work, rehearsal=True)
    print(f"Rehearsing with {len(case.sets['forgotten']):,} forgotten images.")
    with protocol.pool(given.processes) as pool:
        original = pool.submit(case.run)
        list(pool.map(case.reference_pair, range(given.references // 2)))
        original.result()

        def run(methods: list[str], drawn: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
            for trial in pool.map(partial(_trial, case, given.references), methods, drawn):
                print(json.dumps(trial), file=sys.stderr, flush=True)
                yield trial

        trials = search({name: SPACES[name] for name in given.methods}, run, cost, [given.trials] * given.rounds)
    chosen = [min((one for one in trials if one["method"] == name), key=cost) for name in given.methods]
    saved = json.loads(OPTIONS.read_text()) | {one["method"]: one["options"] for one in chosen}
    given.options.write_text(json.dumps(saved, indent=2) + "\n")
    rows = [
        [one["method"], json.dumps(one["options"]), f"{100 * one['drop']:.1f}", f"{one['leak']:.3f}", f"{one['p']:.2g}"]
        for one in chosen
    ]
    print_table("The best of each", ["Method", "Options", "Points lost", "Largest AUC gap", "p"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
