"""Speed, quality and memory of the exact estimators, beside their fastest peers in the same run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean, median

import faiss
import numpy as np
from sklearn import cluster
from threadpoolctl import threadpool_limits

import delible
from benchmarks import common, datasets
from benchmarks.common import ALGORITHMS, ITERATIONS, Stream, Targets, delete_stream, figure, print_table, seconds
from benchmarks.datasets import Dataset

try:
    from sklearnex import cluster as intelex
except ImportError:
    intelex = None

LARGEST = ("mnist", "million")
LARGE_K_ERASURES = 200


def seeds(data: Dataset, usual: int) -> range:
    return range(3 if data.name in LARGEST else usual)


def fit_faiss(rows: np.ndarray, k: int, seed: int) -> None:
    """On all rows, which must be float32."""
    faiss.Kmeans(rows.shape[1], k, niter=ITERATIONS, seed=seed, max_points_per_centroid=len(rows)).train(rows)


def fit_estimator(kind: Callable, rows: np.ndarray, k: int, seed: int) -> None:
    kind(k, max_iter=ITERATIONS, random_state=seed).fit(rows)


def fit_times(data: Dataset, threads: int) -> dict[str, dict[str, float]]:
    """Median seconds for a fit of 10 iterations, by type and library. Rows are converted off the clock."""
    kinds = {"scikit-learn": cluster.KMeans, "KMeans": partial(delible.KMeans, n_jobs=threads)}
    if intelex:
        kinds = {"intelex": partial(intelex.KMeans, n_jobs=threads), **kinds}
    types = {"float32": data.rows.astype(np.float32), "float64": data.rows}
    fits = {(type_, name): partial(fit_estimator, kinds[name], types[type_]) for type_ in types for name in kinds}
    fits["faiss"] = partial(fit_faiss, types["float32"])
    with threadpool_limits(threads):
        turns = [{key: seconds(fit, data.k, seed) for key, fit in fits.items()} for seed in seeds(data, 9)]
    times = {key: median(turn[key] for turn in turns) for key in fits}
    return {type_: {"faiss": times["faiss"], **{name: times[type_, name] for name in kinds}} for type_ in types}


def checked_stream(model, data: Dataset, seed: int, deletions: int = common.DELETIONS) -> Stream:
    stream = delete_stream(model, data.rows, seed, deletions)
    if not model.verify():
        raise SystemExit(f"{type(model).__name__} is not exact on {data.name} with seed {seed}.")
    return stream


def streams(data: Dataset, algorithm: type, **settings: int) -> list[Stream]:
    models = ((seed, algorithm(data.k, random_state=seed, n_jobs=1, **settings)) for seed in seeds(data, 5))
    return [checked_stream(model, data, seed) for seed, model in models]


def erasure_cells(times: np.ndarray) -> list[str]:
    return [figure(1e3 * time) for time in (times.mean(), *np.percentile(times, [50, 99]))]


def speed(data: Dataset, threads: int) -> tuple[dict[str, dict[str, float]], list[Stream]]:
    return fit_times(data, threads), streams(data, delible.KMeans, max_iter=ITERATIONS) if threads == 1 else []


def refit_time(times: dict[str, float]) -> float:
    return min(times["scikit-learn"], times["faiss"])


def report_speed(results: dict[str, tuple], targets: Targets) -> None:
    def fastest(times: dict[str, float]) -> float:
        return min(time for name, time in times.items() if name != "KMeans")

    for type_, peer, limits in [("float32", fastest, (0.7, 1.0)), ("float64", refit_time, (0.8, 1.3))]:
        fits = {name: times[type_] for name, (times, _) in results.items()}
        ratios = {name: times["KMeans"] / peer(times) for name, times in fits.items()}
        print_table(
            f"One fit of 10 iterations on {type_} rows, in ms",
            ["Data", *next(iter(fits.values())), "KMeans over the peer"],
            [[name, *(figure(1e3 * time) for time in fits[name].values()), f"{ratios[name]:.2f}"] for name in fits],
        )
        targets.at_most(f"{type_} fit over the peer's, geometric mean", geometric_mean(ratios.values()), limits[0])
        targets.at_most(f"{type_} fit over the peer's, greatest", max(ratios.values()), limits[1])
    if all(runs for _, runs in results.values()):
        report_erasures(
            {name: (refit_time(times["float64"]), runs) for name, (times, runs) in results.items()}, targets
        )


def report_erasures(results: dict[str, tuple[float, list[Stream]]], targets: Targets) -> None:
    rows, single, overall = [], [], []
    for name, (refit, runs) in results.items():
        times, amortised = np.concatenate([run.erasures for run in runs]), mean(run.amortised for run in runs)
        single.append(refit / times.mean())
        overall.append(refit / amortised)
        passes = f"{mean(run.refits for run in runs):.0f}"
        rows.append(
            [
                name,
                *erasure_cells(times),
                f"{single[-1]:,.0f}×",
                figure(1e3 * amortised),
                f"{overall[-1]:,.0f}×",
                passes,
            ]
        )
    header = ["Data", "Mean", "Median", "99th percentile", "Cheaper than a refit", "Amortised", "Speed-up", "Passes"]
    print_table("One erasure from KMeans, in ms", header, rows)
    targets.at_least("one erasure, cheaper than a refit, geometric mean", geometric_mean(single), 900)
    targets.at_least("one erasure, cheaper than a refit, least", min(single), 200)
    targets.at_least("amortised speed-up, geometric mean", geometric_mean(overall), 450)


def report_large_k(folder: Path, names: list[str], targets: Targets) -> None:
    """As for a vector index, beside faiss; and rows with no structure, on which Lloyd's algorithm is unstable."""
    sets = [datasets.load(folder, name) for name in names if name in ("botnet", "mnist")]
    sets += [datasets.main_components(data, 100) for data in sets if data.name == "mnist"]
    rows = []
    for data in [*(data._replace(k=k) for data in sets for k in (64, 256)), datasets.noise()]:
        with threadpool_limits(1):
            peer = seconds(fit_faiss, data.rows.astype(np.float32), data.k, 0)
        stream = checked_stream(delible.KMeans(data.k, max_iter=ITERATIONS, n_jobs=1), data, 0, LARGE_K_ERASURES)
        fit, gain = stream.elapsed[0], peer / stream.erasures.mean()
        rows.append(
            [
                data.name,
                data.k,
                figure(1e3 * peer),
                figure(1e3 * fit),
                *erasure_cells(stream.erasures),
                f"{figure(gain)}×",
            ]
        )
        if data.k == 256:
            targets.at_least(f"k = 256, {data.name}: one erasure, cheaper than a refit", gain, 50)
            targets.at_most(f"k = 256, {data.name}: fit over faiss's", fit / peer, 1.5)
    header = ["Data", "k", "faiss", "KMeans fit", "Erasure: mean", "Median", "99th percentile", "Cheaper than a refit"]
    print_table("Large k, in ms", header, rows)


def variants(data: Dataset) -> dict[str, tuple[float, list[Stream]]]:
    """The peer's fit time and our streams, for the other algorithms and for KMeans at its defaults."""
    narrow = data.rows.astype(np.float32)
    with threadpool_limits(1):
        fits = [partial(fit_faiss, narrow), partial(fit_estimator, cluster.KMeans, data.rows)]
        short = min(median(seconds(fit, data.k, seed) for seed in seeds(data, 9)) for fit in fits)
        long = mean(seconds(cluster.KMeans(data.k, random_state=seed).fit, data.rows) for seed in seeds(data, 5))
    return {
        "Quantized": (short, streams(data, delible.QuantizedKMeans, max_iter=ITERATIONS)),
        "Divide": (short, streams(data, delible.DivideKMeans, max_iter=ITERATIONS)),
        "KMeans to convergence": (long, streams(data, delible.KMeans)),
    }


def report_variants(results: dict[str, dict[str, tuple[float, list[Stream]]]], targets: Targets) -> None:
    def gain(peer: float, runs: list[Stream]) -> float:
        return peer / mean(run.amortised for run in runs)

    def cell(peer: float, runs: list[Stream]) -> str:
        times = gain(peer, runs)
        return f"{figure(1e3 * peer / times)} ms, **{times:,.0f}×** ({mean(run.refits for run in runs):.0f})"

    print_table(
        "Amortised time, speed-up and (passes in 1,000 deletions)",
        ["Data", *next(iter(results.values()))],
        [[name, *(cell(*pair) for pair in row.values())] for name, row in results.items()],
    )
    converged = geometric_mean(gain(*row["KMeans to convergence"]) for row in results.values())
    targets.at_least("KMeans speed-up to convergence", converged, 100)
    for name in ("Quantized", "Divide"):
        targets.at_least(f"{name} speed-up, least", min(gain(*row[name]) for row in results.values()), 10)
        if million := results.get("million"):
            targets.at_least(f"{name} speed-up, million", gain(*million[name]), 50)


def loss_ratios(data: Dataset) -> dict[str, float]:
    def loss(algorithm: type, **settings: int) -> float:
        models = (algorithm(data.k, max_iter=ITERATIONS, random_state=seed, **settings) for seed in seeds(data, 10))
        return mean(model.fit(data.rows).inertia_ for model in models)

    plain = loss(delible.KMeans, n_local_trials=1)
    bases = {"KMeans": loss(cluster.KMeans), "Quantized": plain, "Divide": plain}
    return {name: loss(algorithm) / bases[name] for name, algorithm in ALGORITHMS.items()}


def report_loss(results: dict[str, dict[str, float]], targets: Targets) -> None:
    print_table(
        "Mean loss over a baseline's",
        ["Data", "KMeans / scikit-learn", "Quantized / plain k-means++", "Divide / plain k-means++"],
        [[name, *(f"{ratio:.3f}" for ratio in row.values())] for name, row in results.items()],
    )
    for name, target in {"KMeans": 1.02, "Quantized": 1.15, "Divide": 1.08}.items():
        targets.at_most(f"{name} loss ratio, greatest", max(row[name] for row in results.values()), target)


_MEMORY = """
import psutil, resource, sys
from benchmarks import common, datasets
data = datasets.load(common.Path(), "million")
common.warm_up()
before = psutil.Process().memory_info().rss
common.delete_stream(common.ALGORITHMS[sys.argv[1]](data.k, max_iter=common.ITERATIONS), data.rows, 0)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print((peak - before) / data.rows.nbytes)
"""


def report_process(targets: Targets) -> None:
    """Figures that need a process of their own. A child inherits its parent's peak memory, so call it first."""
    for name in ALGORITHMS:
        ratio = float(subprocess.check_output([sys.executable, "-c", _MEMORY, name]))
        targets.at_most(f"{name} peak memory over the million rows' size", ratio, 3)
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "delible", "demo", "-o"]
        run = partial(subprocess.check_call, env=os.environ | {"NUMBA_CACHE_DIR": cache}, stdout=subprocess.DEVNULL)
        first, second = (seconds(run, [*command, f"{cache}/demo{number}"]) for number in range(2))
    targets.at_most("compiling for the first demo, s", first - second, 45)
    print(f"A later demo takes {second:.1f} s.")


def main() -> int:
    options = common.parser(__doc__)
    options.add_argument(
        "--parts", nargs="+", choices=(parts := ["process", "speed", "large", "variants", "loss"]), default=parts
    )
    options.add_argument("--threads", type=int, default=1, help="for the fits of the part `speed`")
    arguments = options.parse_args()
    names, targets = datasets.available(arguments.data, arguments.sets), Targets()
    print(common.machine("numba", "numpy", "scikit-learn", "faiss-cpu", *(["scikit-learn-intelex"] if intelex else [])))
    common.warm_up()
    if "process" in arguments.parts:
        report_process(targets)
    if "large" in arguments.parts:
        report_large_k(arguments.data, names, targets)
    for part, measure, report in [
        ("speed", partial(speed, threads=arguments.threads), report_speed),
        ("variants", variants, report_variants),
        ("loss", loss_ratios, report_loss),
    ]:
        if part in arguments.parts and names:
            report({name: measure(datasets.load(arguments.data, name)) for name in names}, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
