"""The audit's time, and over many simulations its false alarms and its power to see one person."""

import argparse
import sys
import time
from collections import Counter

from scipy import stats

from benchmarks import common
from benchmarks.common import Targets, figure, print_table
from benchmarks.simulated import SCENARIOS, memorised, no_leak
from delible.audit import audit
from delible.audit.decision import decide
from delible.audit.findings import Findings
from delible.audit.inputs import checked_inputs


def judged(case: dict, seed: int) -> tuple[str, Findings]:
    """The verdict of `audit`, without the descriptive figures that take most of a small audit's time."""
    sets = {name: case[name] for name in ("labels", "forgotten", "unseen", "groups")}
    findings = Findings(checked_inputs(case, sets, None, None, False), True, 0.05, seed)
    return decide(findings, 0.05)[0], findings


def _processor_seconds(case: dict) -> float:
    start = time.process_time()
    audit(**case)
    return time.process_time() - start


def speed(targets: Targets) -> None:
    audit(**no_leak(0, 50, 50))
    small, large = (_processor_seconds(no_leak(0, n, n, classes=10)) for n in (25_000, 250_000))
    print(f"\n50,000 records take {figure(small)} s of processor time, and 500,000 take {figure(large)} s.")
    targets.at_most("50,000 records × 10 classes, s", small, 10)
    targets.at_most("500,000 records, over that", large / small, 15)


def false_alarms(count: int, targets: Targets) -> None:
    rows = []
    for name, scenario in SCENARIOS.items():
        alarms = sum(judged(no_leak(seed, *scenario), seed)[0] == "leak_found" for seed in range(count))
        interval = stats.binomtest(alarms, count).proportion_ci()
        rows.append([name, alarms, f"{alarms / count:.1%}", f"{interval.low:.1%} to {interval.high:.1%}"])
        targets.at_most(f"{name}: low end of the interval, %", 100 * interval.low, 5)
    print_table(f"leak_found in {count} simulations with no leak", ["Sets", "Alarms", "Rate", "95% interval"], rows)


def _outcomes(count: int, people: int, retrained: bool) -> Counter:
    tally: Counter = Counter()
    for seed in range(count):
        left, clean = (memorised(seed, people, max(people, 40), left) for left in (1, 0))
        controls = {} if retrained else {"retrained": []}
        verdict, findings = judged(left | controls, seed)
        tally["withheld"] += verdict != "no_leak_found"
        tally["caught"] += findings.standings.after[0] > findings.standings.limit
        tally["first"] += findings.standings.after.argmax() == 0
        tally["cleared"] += judged(clean | controls, seed)[0] == "no_leak_found"
    return tally


def power(simulations: int, targets: Targets) -> None:
    rows = []
    for people, count in ((10, simulations), (40, simulations), (200, simulations // 4)):
        for retrained in (False, True):
            tally = _outcomes(count, people, retrained)
            shares = [tally[name] / count for name in ("withheld", "caught", "first", "cleared")]
            rows.append([people, "yes" if retrained else "no", count, *(f"{one:.0%}" for one in shares)])
            targets.at_least(f"true retrains cleared, {people} people, control: {rows[-1][1]}, %", 100 * shares[3], 90)
    header = ["People", "Control", "Runs", "Not cleared", "Past the limit", "Listed first", "True retrain cleared"]
    print_table("One person left in, without and with a retrained control", header, rows)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--simulations", type=int, default=400)
    options.add_argument("--parts", nargs="+", choices=(parts := ["speed", "alarms", "power"]), default=parts)
    given, targets = options.parse_args(), Targets()
    print(common.machine("numpy", "scipy", "scikit-learn"))
    if "speed" in given.parts:
        speed(targets)
    if "alarms" in given.parts:
        false_alarms(given.simulations, targets)
    if "power" in given.parts:
        power(given.simulations, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
