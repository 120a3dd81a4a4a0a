"""The table of Shirgure 2023 on CIFAR-10, with every unlearning method beside it. It resumes where it stopped."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch.utils.data import Subset

from benchmarks.cifar import protocol
from benchmarks.cifar.plot import plot
from benchmarks.cifar.protocol import Protocol, Run
from benchmarks.common import Targets, figure, print_table
from delible import neural
from delible.audit import AuditResult

_DIVISOR = 40
# The methods' options are the best that `benchmarks.cifar.tuning` found.
MODELS: dict[str, dict[str, Any]] = {
    "original": {},
    "oracle": {"method": "retrain"},
    "oracle, entropy weight 17": {"method": "retrain", "changes": {"entropy_weight": 17.0}},
    "oracle, 2 epochs": {"method": "retrain", "changes": {"epochs": 2}},
    "Obfuscate, output layer": {"method": "obfuscate"},
}
PUBLISHED = {
    "original": ["88.3", "", "0.047 ± 0.124", "0.048 ± 0.123", "0.137 ± 0.278", "", "57.6"],
    "oracle": ["88.0", "", "0.043 ± 0.116", "0.145 ± 0.282", "0.143 ± 0.280", "58.6", "49.7"],
    "Obfuscate": ["88.2", "", "2.293 ± 0.004", "2.293 ± 0.004", "2.293 ± 0.004", "50.2", "51.7"],
}
_ATTACKS = ("entropy_retained_vs_forgotten", "entropy_forgotten_vs_unseen")


class Row(NamedTuple):
    name: str
    seconds: float
    share: float  # of the oracle's time
    audit: AuditResult

    def accuracy(self, of: str) -> float:
        return 100 * self.audit.accuracy["candidate"][of]

    def entropies(self) -> list[dict[str, float]]:
        return list(self.audit.signals["entropy"]["sets"].values())

    def attacks(self) -> list[float]:
        return [100 * self.audit.published_attacks[name] for name in _ATTACKS]


def run_all(case: Protocol) -> dict[str, Run]:
    few = Subset(case.train, range(min(len(case.train), 1000)))
    neural.logits(replace(case.recipe, epochs=1).fit(few), few)  # so that no model's time has the kernels' loading
    runs = {}
    for name, options in MODELS.items():
        print(name, file=sys.stderr, flush=True)
        runs[name] = case.run(**options)
    original = runs["original"]
    return runs | {f"original's logits ÷ {_DIVISOR}": original._replace(logits=original.logits / _DIVISOR, seconds=0)}


def print_tables(rows: list[Row]) -> None:
    ours = [
        [
            row.name,
            *(f"{row.accuracy(of):.1f}" for of in ("unseen", "forgotten")),
            *(f"{one['mean']:.3f} ± {one['deviation']:.3f}" for one in row.entropies()),
            *(f"{one:.1f}" for one in row.attacks()),
        ]
        for row in rows
    ]
    header = ["Model", "Test, %", "Forgotten, %", "Entropy: retained", "forgotten", "test"]
    header += ["Attack, %: retained / forgotten", "forgotten / test"]
    print_table("The post's measures", header, [[f"*published {n}*", *cells] for n, cells in PUBLISHED.items()] + ours)
    verdicts = [
        [
            *(row.name, figure(row.seconds) if row.seconds else "0", f"{row.share:.0%}", f"`{row.audit.verdict}`"),
            *(
                row.audit.candidate["attack"],
                f"{row.audit.candidate['auc']:.3f}",
                f"{row.audit.candidate['p_value']:.2g}",
            ),
        ]
        for row in rows
    ]
    print_table(
        "The audit", ["Model", "Seconds", "Of the oracle's", "Verdict", "Strongest attack", "AUC", "p"], verdicts
    )


def check_targets(rows: list[Row]) -> int:
    targets, usual = Targets(), rows[0].accuracy("unseen")
    for row in (row for row in rows if row.name.startswith("Obfuscate")):
        targets.at_most(f"{row.name}: points of accuracy lost", usual - row.accuracy("unseen"), 1)
        targets.at_least(f"{row.name}: least mean entropy", min(one["mean"] for one in row.entropies()), 2.28)
        targets.at_most(
            f"{row.name}: the post's attacks, points from 50", max(abs(one - 50) for one in row.attacks()), 2
        )
        targets.at_most(f"{row.name}: time, % of the oracle's", 100 * row.share, 33.3)
    winners = [
        row
        for row in rows
        if row.audit.verdict == "no_leak_found" and usual - row.accuracy("unseen") <= 2 and row.share <= 0.2
    ]
    targets.at_least("models with no leak found, within 2 points, in 20% of the time", len(winners), 1)
    return targets.report()


def main() -> int:
    options = protocol.parser(__doc__)
    options.add_argument("--plot", type=Path, help="default: cifar.png in the work folder")
    given = options.parse_args()
    runs = run_all(case := Protocol(given.data, given.work))
    print(*sorted({run.machine for run in runs.values()}), sep="\n")
    controls = {"original": runs["original"].logits, "retrained": [runs["oracle"].logits]}
    with protocol.pool(given.processes) as pool:
        list(pool.map(case.reference_pair, range(given.references // 2)))
        audits = {name: pool.submit(case.audit, run.logits, given.references, **controls) for name, run in runs.items()}
        rows = [
            Row(name, run.seconds, run.seconds / runs["oracle"].seconds, audits[name].result())
            for name, run in runs.items()
        ]
    print_tables(rows)
    plot(rows, given.plot or given.work / "cifar.png")
    return check_targets(rows)


if __name__ == "__main__":
    sys.exit(main())
