"""The table of Shirgure 2023 on CIFAR-10, with every unlearning method beside it. It resumes where it stopped."""

import json
import math
import sys
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from torch.utils.data import Subset

from benchmarks.cifar import protocol
from benchmarks.cifar.plot import plot
from benchmarks.cifar.protocol import Protocol, Run
from benchmarks.cifar.tuning import OPTIONS
from benchmarks.common import Targets, figure, print_table
from delible import neural
from delible.audit import AuditResult

_DIVISOR = 40
_TUNED = json.loads(OPTIONS.read_text())
_REPEATED, _SEEDS = "shrink", 5  # the best method in tuning is tried harder, as one pass could be luck
MODELS: dict[str, dict[str, Any]] = {
    "original": {},
    "oracle": {"method": "retrain"},
    "oracle, entropy weight 17": {"method": "retrain", "changes": {"entropy_weight": 17.0}},
    "oracle, 2 epochs": {"method": "retrain", "changes": {"epochs": 2}},
    "Obfuscate, output layer": {"method": "obfuscate"},
    "Obfuscate, all weights": {"method": "obfuscate", **_TUNED["obfuscate"]},
} | {method: {"method": method, **options} for method, options in _TUNED.items() if method != "obfuscate"}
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
        """NaN on a copy of the data that is too small for them."""
        return [math.nan if (one := self.audit.published_attacks[name]) is None else 100 * one for name in _ATTACKS]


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


def print_repeats(plain: list[Row], alike: list[Row]) -> None:
    def verdict(row: Row) -> str:
        return f"`{row.audit.verdict}`, p = {row.audit.candidate['p_value']:.2g}"

    rows = [
        [
            one.name,
            *(f"{one.accuracy(of):.1f}" for of in ("unseen", "forgotten")),
            f"{one.share:.1%}",
            verdict(one),
            verdict(other),
        ]
        for one, other in zip(plain, alike, strict=True)
    ]
    header = ["Seed", "Test, %", "Forgotten, %", "Time", "Verdict", "With references that unlearn alike"]
    print_table(f"{_REPEATED}, repeated", header, rows)


def check_targets(rows: list[Row]) -> int:
    targets, usual = Targets(), rows[0].accuracy("unseen")
    for row in (row for row in rows if row.name.startswith("Obfuscate")):
        targets.at_most(f"{row.name}: points of accuracy lost", usual - row.accuracy("unseen"), 1)
        targets.at_least(f"{row.name}: least mean entropy", min(one["mean"] for one in row.entropies()), 2.28)
        if not math.isnan(sum(gaps := [abs(one - 50) for one in row.attacks()])):
            targets.at_most(f"{row.name}: the post's attacks, points from 50", max(gaps), 2)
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
    repeats = {"1": runs[_REPEATED]} | {str(n): case.run(**MODELS[_REPEATED], seed=n) for n in range(2, _SEEDS + 1)}
    print(*sorted({run.machine for run in runs.values()}), sep="\n")
    controls = {"original": runs["original"].logits, "retrained": [runs["oracle"].logits]}
    alike = {"method": _REPEATED, "options": _TUNED[_REPEATED]}

    def audited(some: dict[str, Run], **unlearning: Any) -> list[Row]:
        audit = partial(case.audit, references=case.references(given.references, **unlearning), **controls)
        audits = zip(some.items(), pool.map(audit, [run.logits for run in some.values()]), strict=True)
        return [Row(name, run.seconds, run.seconds / runs["oracle"].seconds, found) for (name, run), found in audits]

    with protocol.pool(given.processes) as pool:
        wait([pool.submit(case.reference_pair, n, **how) for how in ({}, alike) for n in range(given.references // 2)])
        print_tables(rows := audited(runs))
        print_repeats(audited(repeats), audited(repeats, **alike))
    plot(rows, given.plot or given.work / "cifar.png")
    return check_targets(rows)


if __name__ == "__main__":
    sys.exit(main())
