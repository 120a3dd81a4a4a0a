"""Recommenders beside `implicit` and EASE: accuracy, a fit's time and memory, erasures, answers, and growth.

Everything runs on one thread and is timed by CPU time. Each library is given the same CSR matrix of ones.
"""

import argparse
import multiprocessing
import re
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.common import Targets, figure, machine, print_table
from delible import Recommender
from delible.recommend.quality import HIDDEN_ONE_IN, RECALL_AT, accuracy, hide

NEIGHBOURS = Recommender().n_neighbours
LARGE = 20_000_000
FEW = 20  # answers of ridge on the generated sets: enough for its time, but not for its accuracy
OURS, PEER, PEER_AS_LONG = "neighbours", "implicit, 20 neighbours", f"implicit, {NEIGHBOURS} neighbours"


def by_implicit(model, matrix):
    with warnings.catch_warnings(action="ignore"):  # about a conversion of its own
        model.fit(matrix, show_progress=False)
    return model


#: The peer's default list is the shorter and so the quicker. It sets the targets for time and memory.
FITS: dict[str, Callable] = {
    OURS: lambda matrix: Recommender(n_jobs=1).fit(matrix),
    "ridge": lambda matrix: Recommender("ridge").fit(matrix),
    PEER: lambda matrix: by_implicit(CosineRecommender(num_threads=1), matrix),
    PEER_AS_LONG: lambda matrix: by_implicit(CosineRecommender(NEIGHBOURS + 1, 1), matrix),  # it lists an item itself
}


class Ease:
    """Steck 2019."""

    def __init__(self, matrix, penalty: float) -> None:
        inverse = np.linalg.inv((matrix.T @ matrix).toarray() + penalty * np.eye(matrix.shape[1]))
        self.weights = -inverse / inverse.diagonal()

    def scores(self, row):
        return (row @ self.weights)[0]


class Popularity:
    def __init__(self, matrix) -> None:
        self.holders = np.asarray(matrix.sum(axis=0), np.float64)[0]

    def scores(self, row):
        return self.holders.copy()


def als(matrix, weight: float):
    return by_implicit(AlternatingLeastSquares(64, 10.0, weight, num_threads=1, random_state=0), matrix)


def answer(model, matrix, person: int) -> np.ndarray:
    if isinstance(model, Recommender):
        return np.array([int(item) for item, _ in model.recommend(person, RECALL_AT)])
    if not hasattr(model, "scores"):
        return model.recommend(person, matrix[person], N=RECALL_AT)[0]
    scores = model.scores(row := matrix[person])
    scores[row.indices] = -np.inf
    top = np.argpartition(-scores, RECALL_AT)[:RECALL_AT]
    return top[np.argsort(-scores[top])]


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def held_out(matrix, most: int):
    """The matrix without a fifth of the items of up to `most` people; and by person, those items."""
    random, shown, hidden = np.random.default_rng(0), matrix.copy(), {}
    for person in random.permutation((np.diff(matrix.indptr) >= HIDDEN_ONE_IN).nonzero()[0])[:most].tolist():
        cells = hide(np.arange(*matrix.indptr[person : person + 2]), random)[1]
        shown.data[cells], hidden[person] = 0, matrix.indices[cells]
    shown.eliminate_zeros()
    return shown, hidden


def measure(fit, matrix, hidden, fits: int) -> dict[str, float]:
    seconds, model = min((timed(fit, matrix) for _ in range(fits)), key=lambda pair: pair[0])
    is_slow = fit is FITS["ridge"] and matrix.nnz > LARGE // 20
    hidden = dict(list(hidden.items())[:FEW]) if is_slow else hidden
    times, lists = zip(*(timed(answer, model, matrix, person) for person in hidden), strict=True)
    found = ({} if is_slow else accuracy(lists, list(hidden.values()))) | {"fit": seconds, "answer": np.mean(times)}
    if isinstance(model, Recommender):
        leaving = np.random.default_rng(1).choice(matrix.shape[0], min(1000, matrix.shape[0] // 10), replace=False)
        erasures = [timed(model.forget, person)[0] for person in leaving.tolist()]
        found |= {"erasure": np.mean(erasures), "slowest": max(erasures)}
        if not model.verify():
            raise AssertionError("After the erasures, the model is not a fresh fit.")
    return found


def growth_in_a_fit(name: str, matrix) -> float:
    """How far it raises the peak of resident memory, in MB, once the code is loaded."""

    def megabytes(field: str) -> float:
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    FITS[name](matrix[:100])
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    FITS[name](matrix)
    return megabytes("VmHWM") - before


def memory(name: str, matrix) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(growth_in_a_fit, name, matrix).result()


def compare(title: str, matrix, tested: int, fits: int, others: dict[str, Callable]) -> dict[str, dict[str, float]]:
    shown, hidden = held_out(matrix, tested)
    found = {name: measure(fit, shown, hidden, fits) | {"memory": memory(name, shown)} for name, fit in FITS.items()}
    found |= {name: measure(fit, shown, hidden, 1) for name, fit in ({"popularity": Popularity} | others).items()}
    units = {"fit": 1, "memory": 1, "answer": 1e3, "erasure": 1e3, "slowest": 1e3}
    print_table(
        f"{title}: {shown.nnz:,} pairs, {shown.shape[0]:,} people, {shown.shape[1]:,} items; {len(hidden):,} tested",
        ["Model", "Recall@20", "NDCG@10", "Fit, s", "Memory, MB", "Answer, ms", "Erasure, ms", "Slowest, ms"],
        (
            [name, *(f"{one[key]:.3f}" if key in one else "" for key in ("recall", "ndcg"))]
            + [figure(one[key] * unit) if key in one else "" for key, unit in units.items()]
            for name, one in found.items()
        ),
    )
    return found


def beside_implicit(targets: Targets, title: str, found: dict[str, dict[str, float]], cheaper: int) -> None:
    ours, peer = found[OURS], found[PEER]
    for key in ("recall", "ndcg"):
        best = max(peer[key], found[PEER_AS_LONG][key])
        targets.at_least(f"{title}: {key} of neighbours over implicit's better", ours[key] / best, 1)
    for key in ("fit", "memory"):
        targets.at_most(f"{title}: {key} of neighbours over implicit's", ours[key] / peer[key], 1)
    targets.at_least(f"{title}: implicit's refit over a mean erasure", peer["fit"] / ours["erasure"], cheaper)


def on_retail(targets: Targets, folder: Path) -> None:
    others = {f"implicit, ALS, alpha {weight}": lambda matrix, weight=weight: als(matrix, weight) for weight in (2, 5)}
    others |= {f"EASE, λ {one}": lambda matrix, one=one: Ease(matrix, one) for one in (50, 100, 200)}
    found = compare("Online Retail", datasets.retail(folder), sys.maxsize, 5, others)
    beside_implicit(targets, "Retail", found, 50)
    for key in ("recall", "ndcg"):
        best = max(one[key] for name, one in found.items() if name.startswith("EASE"))
        targets.at_least(f"Retail: {key} of ridge over the best EASE's", found["ridge"][key] / best, 1)
    targets.at_most("Retail: an answer of ridge, ms", 1e3 * found["ridge"]["answer"], 10)


def on_generated(targets: Targets) -> None:
    small, large = (compare("Long tail", datasets.long_tail(pairs), 5000, 1, {}) for pairs in (LARGE // 10, LARGE))
    beside_implicit(targets, "Long tail", large, 1000)
    print(
        f"\nAt ten times the pairs, implicit's fit takes {large[PEER]['fit'] / small[PEER]['fit']:.1f} times as long."
    )
    for name, key in [(OURS, "fit"), (OURS, "memory"), ("ridge", "fit"), ("ridge", "memory"), ("ridge", "answer")]:
        targets.at_most(f"Ten times the pairs: {key} of {name}", large[name][key] / small[name][key], 15)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder of online_retail.csv.gz")
    options.add_argument("--sets", nargs="+", choices=["retail", "generated"], default=["retail", "generated"])
    given, targets = options.parse_args(), Targets()
    print(machine("delible", "implicit", "numpy", "scipy"))
    Recommender().fit(sparse.eye_array(3)).forget(0)  # loads the kernels
    with threadpool_limits(1):
        if "retail" in given.sets:
            on_retail(targets, given.data)
        if "generated" in given.sets:
            on_generated(targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
