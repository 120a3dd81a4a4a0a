"""The audit's time, and its false alarms over many simulations."""

import argparse
import sys

from scipy import stats

from benchmarks import common
from benchmarks.common import Targets, figure, print_table, seconds
from benchmarks.simulated import SCENARIOS, no_leak
from delible.audit import audit


def speed(targets: Targets) -> None:
    audit(**no_leak(0, 50, 50))
    small, large = (seconds(lambda case: audit(**case), no_leak(0, n, n, classes=10)) for n in (25_000, 250_000))
    print(f"\n50,000 records take {figure(small)} s, and 500,000 take {figure(large)} s.")
    targets.at_most("50,000 records × 10 classes, s", small, 10)
    targets.at_most("500,000 records, over that", large / small, 15)


def false_alarms(count: int, targets: Targets) -> None:
    rows = []
    for name, scenario in SCENARIOS.items():
        alarms = sum(audit(**no_leak(seed, *scenario), seed=seed).verdict == "leak_found" for seed in range(count))
        interval = stats.binomtest(alarms, count).proportion_ci()
        rows.append([name, alarms, f"{alarms / count:.1%}", f"{interval.low:.1%} to {interval.high:.1%}"])
        targets.at_most(f"{name}: low end of the interval, %", 100 * interval.low, 5)
    print_table(f"leak_found in {count} simulations with no leak", ["Sets", "Alarms", "Rate", "95% interval"], rows)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--simulations", type=int, default=400)
    options.add_argument("--parts", nargs="+", choices=(parts := ["speed", "alarms"]), default=parts)
    given, targets = options.parse_args(), Targets()
    print(common.machine("numpy", "scipy", "scikit-learn"))
    if "speed" in given.parts:
        speed(targets)
    if "alarms" in given.parts:
        false_alarms(given.simulations, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
