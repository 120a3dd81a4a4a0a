"""The forests beside scikit-learn's, both at their defaults: `python -m benchmarks.forests --data FOLDER`."""

import os
import pickle
import sys
import time
from collections.abc import Callable
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from sklearn import ensemble

import delible
from benchmarks import labelled
from benchmarks.common import DELETIONS, Targets, figure, machine, print_table, seconds
from benchmarks.labelled import Labelled
from delible.forest.layout import FREE, NODE, NODES, ROWS

TREES = 100
#: scikit-learn takes half an hour or more on a set this large. So its speed is measured on a few trees, and quality
#: on a sample of the rows.
LARGE, FEW_TREES, SAMPLE = 500_000, 2, 25_000


class Costs(NamedTuple):
    """Of 100 trees, in seconds of processor time and in bytes."""

    fit: float
    predict: float
    pickled: float


def forest(library: object, data: Labelled, trees: int = TREES, seed: int = 0, threads: int = 1):
    kind = getattr(library, "RandomForestRegressor" if data.regression else "RandomForestClassifier")
    return kind(trees, random_state=seed, n_jobs=threads)


def processor_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def quality(data: Labelled, targets: Targets) -> list[str]:
    data = data.take(slice(SAMPLE)) if len(data.rows) > LARGE else data
    scores = [
        [
            forest(library, data, seed=seed).fit(train.rows, train.target).score(test.rows, test.target)
            for library in (delible, ensemble)
        ]
        for seed, (train, test) in enumerate(map(data.split, range(3)))
    ]
    ours, theirs = np.mean(scores, axis=0)
    if data.regression:
        targets.at_least(f"{data.name}: R² gained", ours - theirs, -0.01)
    else:
        targets.at_least(f"{data.name}: points of accuracy gained", 100 * (ours - theirs), -0.5)
    return [data.name, f"{ours:.4f}", f"{theirs:.4f}"]


def costs(model, train: Labelled, test: Labelled) -> Costs:
    scale, fit = TREES / model.n_estimators, processor_seconds(model.fit, train.rows, train.target)
    predict = min(processor_seconds(model.predict, test.rows[:50_000]) for _ in range(2))
    return Costs(scale * fit, scale * predict, scale * len(pickle.dumps(model)))


def memory(model) -> int:
    """The bytes in use for rows, nodes and memos."""
    records, grower = model._read(lambda records, state: (records, state.grower))
    sizes, memos = grower.trees.sizes.sum(axis=0), grower.trees.memos
    in_trees = (
        sizes[NODES] * NODE.itemsize + sizes[ROWS] * 4 + (grower.trees.free.size - sizes[FREE]) * memos.strides[1]
    )
    return int(in_trees + records.values[: records.used].nbytes + grower.outcomes[: records.used].nbytes)


def speed(data: Labelled, ratios: dict[str, list[float]], targets: Targets) -> list[str]:
    train, test = data.split(0)
    theirs = costs(forest(ensemble, data, FEW_TREES if len(data.rows) > LARGE else TREES), train, test)
    ours = costs(model := forest(delible, data), train, test)
    held, victims = memory(model), np.random.default_rng(0).choice(len(train.rows), DELETIONS, replace=False).tolist()
    erasure = processor_seconds(lambda: [model.forget(victim) for victim in victims]) / DELETIONS
    assert len(data.rows) > LARGE or model.verify()
    if len(data.rows) >= 10_000:
        for name, ratio in zip(
            ratios, [ours.fit / theirs.fit, ours.predict / theirs.predict, theirs.fit / erasure], strict=True
        ):
            ratios[name].append(ratio)
    targets.at_most(f"{data.name}: pickle, over scikit-learn's", ours.pickled / theirs.pickled, 1.5)
    pairs = [f"{figure(a * unit)}; {figure(b * unit)}" for a, b, unit in zip(ours, theirs, (1, 1e3, 1e-6), strict=True)]
    gains = [f"{figure(fit / erasure)}×" for fit in (theirs.fit, ours.fit)]
    return [data.name, f"{len(train.rows):,}", *pairs, figure(held / 1e6), figure(erasure * 1e3), *gains]


def second_thread(data: Labelled) -> float:
    train, trees = data.split(0)[0], 10 if len(data.rows) > LARGE else TREES
    one, two = (seconds(forest(delible, data, trees, threads=count).fit, train.rows, train.target) for count in (1, 2))
    return one / two


def warm_up() -> None:
    """Load the compiled kernels, which a process does once."""
    model = delible.RandomForestClassifier(2).fit(np.eye(9), range(9))
    model.add(np.eye(9)[:1], [0], ids=[9]).predict(np.eye(9))
    model.verify()


def main() -> int:
    parser = labelled.parser(__doc__)
    parser.add_argument(
        "--measure", nargs="+", choices=["quality", "speed", "threads"], default=["quality", "speed", "threads"]
    )
    options, targets = parser.parse_args(), Targets()
    names = labelled.available(options.data, options.sets)
    scores, timings, threaded, ratios = [], [], [], {"fit": [], "predict": [], "erasure": []}
    print(machine("scikit-learn", "numba"))
    warm_up()
    for data in (labelled.load(options.data, name, one_hot=False) for name in names):
        if "quality" in options.measure:
            scores.append(quality(data, targets))
        if "speed" in options.measure:
            timings.append(speed(data, ratios, targets))
        if "threads" in options.measure and len(data.rows) >= 10_000 and (os.cpu_count() or 1) > 1:
            threaded.append(second_thread(data))
    if scores:
        print_table("Accuracy or R², over 3 splits", ["Set", "delible", "scikit-learn"], scores)
    if timings:
        header = ["Set", "Rows", "Fit, s", "Predict, ms", "Pickle, MB", "Memory, MB", "Erasure, ms"]
        print_table("delible; scikit-learn", [*header, "Cheaper than its refit", "Than ours"], timings)
    if ratios["fit"]:
        targets.at_most("Fit, over scikit-learn's", geometric_mean(ratios["fit"]), 0.5)
        targets.at_most("Predict, over scikit-learn's", geometric_mean(ratios["predict"]), 1)
        targets.at_least("An erasure, cheaper than its refit", geometric_mean(ratios["erasure"]), 1000)
    if threaded:
        targets.at_least("Fit on 2 threads, faster than on 1", geometric_mean(threaded), 1.6)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
