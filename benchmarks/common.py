"""What the benchmarks share: options, the paper's deletion protocol, and tables."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import delible
from benchmarks import datasets

DELETIONS = 1000
ITERATIONS = 10
ALGORITHMS = {"KMeans": delible.KMeans, "Quantized": delible.QuantizedKMeans, "Divide": delible.DivideKMeans}


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    options.add_argument("--sets", nargs="+", choices=datasets.SETS, default=list(datasets.SETS))
    return options


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


class Stream(NamedTuple):
    elapsed: np.ndarray  # seconds after the fit, then after each deletion
    refits: int

    @property
    def amortised(self) -> float:
        return self.elapsed[-1] / DELETIONS

    @property
    def erasures(self) -> np.ndarray:
        return np.diff(self.elapsed)


def delete_stream(model, rows: np.ndarray, seed: int, deletions: int = DELETIONS) -> Stream:
    """The paper's protocol: one fit, then single random deletions, with everything on the clock."""
    victims = np.random.default_rng(seed).choice(len(rows), DELETIONS, replace=False)[:deletions].tolist()
    times, refits = [], 0
    start = time.perf_counter()
    model.fit(rows)
    times.append(time.perf_counter())
    for victim in victims:
        refits += model.forget(victim).refit
        times.append(time.perf_counter())
    return Stream(np.array(times) - start, refits)


def warm_up() -> None:
    """Load the compiled kernels, which a process does once."""
    rows = np.random.default_rng(0).random((500, 16))
    for algorithm in ALGORITHMS.values():
        algorithm(12).fit(rows.astype(np.float32))
        model = algorithm(12).fit(rows)
        for id_ in range(100):  # enough to take every path
            model.forget(id_)
        model.forget([100, 101])
        model.score(rows)
    delible.KMeans(12).fit(np.tile(rows, (30, 1)))  # large enough for the seeding to screen its rows


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [header, *rows]]
    print(f"\n### {title}\n", lines[0], "|" + "---|" * len(header), *lines[1:], sep="\n", flush=True)


class Targets:
    """Collects figures beside their targets."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, str, str, bool]] = []

    def at_least(self, measure: str, value: float, target: float) -> None:
        self._rows.append((measure, figure(value), f"≥ {target:g}", value >= target))

    def at_most(self, measure: str, value: float, target: float) -> None:
        self._rows.append((measure, figure(value), f"≤ {target:g}", value <= target))

    def report(self) -> int:
        """Print them, and return an exit status."""
        rows = [(*row, "yes" if met else "NO") for *row, met in self._rows]
        print_table("Targets", ["Measure", "Measured", "Target", "Met"], rows)
        return int(not all(met for *_, met in self._rows))


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(abs(value) or 1))))}f}"


def machine(*packages: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{platform.machine()}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"
