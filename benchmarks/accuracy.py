"""The additive models, the blends and the forests beside LightGBM: `python -m benchmarks.accuracy --data FOLDER`."""

import argparse
import itertools
import sys
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import joblib
import lightgbm
import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import delible
import delible.additive.optimum  # so that `threadpool_limits` finds SciPy's BLAS
from benchmarks import labelled, tables
from benchmarks.common import Targets, figure, machine, print_table
from benchmarks.forests import processor_seconds
from benchmarks.tables import Table

SPLITS, ERASURES = 5, 500
OURS = {"forest": "RandomForest", "additive": "Additive", "blend": "Blend"}
SEARCH = {"num_leaves": [6, 31, 96], "colsample_bytree": [0.5, 1.0]}


def ours(family: str, table: Table):
    model = getattr(delible, OURS[family] + ("Regressor" if table.regression else "Classifier"))()
    return model if family == "additive" else model.set_params(n_jobs=1)


def boosted(table: Table, **options):
    return (lightgbm.LGBMRegressor if table.regression else lightgbm.LGBMClassifier)(n_jobs=1, verbose=-1, **options)


def losses(model, table: Table) -> list[float]:
    """RMSE or log loss on each split. A forest's probabilities of 0 count as 0.001."""
    found = []
    for train, test in map(table.split, range(SPLITS)):
        model.fit(train.frame, train.target)
        if table.regression:
            found.append(root_mean_squared_error(test.target, model.predict(test.frame)))
        else:
            shares = model.predict_proba(test.frame)
            shares[shares == 0] = 0.001
            found.append(log_loss(test.target, shares / shares.sum(axis=1, keepdims=True)))
    return found


def tuned_options(table: Table) -> dict:
    """The best of `SEARCH` at a rate of 0.05 and up to 1,000 rounds, on a fifth of the first training rows."""
    (train, check), tried = table.split(0)[0].split(0), []
    for values in itertools.product(*SEARCH.values()):
        options = dict(zip(SEARCH, values, strict=True)) | {"learning_rate": 0.05}
        model, stop = boosted(table, n_estimators=1000, **options), lightgbm.early_stopping(30, verbose=False)
        with warnings.catch_warnings(action="ignore"):  # LightGBM 4.6 has only this spelling, and 4.7 warns of it
            model.fit(train.frame, train.target, eval_set=[(check.frame, check.target)], callbacks=[stop])
        tried.append((min(model.best_score_["valid_0"].values()), options | {"n_estimators": model.best_iteration_}))
    return min(tried, key=lambda one: one[0])[1]


def peers(folder: Path, name: str, version: str) -> list[float]:
    """LightGBM's mean loss, at its defaults and tuned. `version` keys the cache."""
    table = tables.load(folder, name)
    return [float(np.mean(losses(boosted(table, **options), table))) for options in ({}, tuned_options(table))]


def quality(folder: Path, names: list[str], cache: Path | None, targets: Targets) -> None:
    lines, ratios = [], {}
    for name in names:
        table, found = (
            tables.load(folder, name),
            joblib.Memory(cache, verbose=0).cache(peers)(folder, name, lightgbm.__version__),
        )
        found += [np.mean(losses(ours(family, table), table)) for family in OURS]
        ratios[name] = np.array(found[1:]) / found[0]
        shape = f"{name}, {len(table.frame):,} × {table.frame.shape[1]}"
        lines.append(
            [shape, "RMSE" if table.regression else "log loss", f"{found[0]:.4g}", *map("{:.3f}".format, ratios[name])]
        )
    for title, group in {"seen": tables.SEEN, "held out": tables.HELD_OUT, "all": names}.items():
        if some := [ratios[name] for name in group if name in ratios]:
            means = [geometric_mean(column) for column in np.transpose(some)]
            lines.append([f"Geometric mean, {title}", "", "", *map("{:.3f}".format, means)])
            targets.at_most(f"The blend's loss over LightGBM's, {title}", means[-1], 1.02)
    targets.at_most("The same on the worst table", max(row[-1] for row in ratios.values()), 1.15)
    print_table("Loss, as a multiple of LightGBM's", ["Table", "Loss", "LightGBM", "tuned", *OURS], lines)


def large_tables(folder: Path):
    for regression in (False, True):
        frame, target = labelled.generated(200_000, regression)
        yield Table(f"generated {'values' if regression else 'classes'}", frame.to_numpy(), target, regression)
    flights = tables.load(folder, "flights")
    yield flights._replace(name="late flights", target=flights.target > 15, regression=False)
    yield flights._replace(name="flights' delays")


def speed(folder: Path, targets: Targets) -> None:
    lines = []
    for table in large_tables(folder):
        data, ids = (table.frame, table.target), np.arange(len(table.target))
        refit = min(processor_seconds(boosted(table).fit, *data) for _ in range(2))
        line = [f"{table.name}, {len(ids):,} × {table.frame.shape[1]}", figure(refit)]
        for family, least in {"additive": 200, "blend": 100}.items():
            model, row = ours(family, table), table.frame[:1]
            model.fit(table.frame[:3000], table.target[:3000]).forget(0)  # loads the kernels
            model.predict(row)
            fit, start = processor_seconds(lambda model=model, data=data: model.fit(*data)), time.process_time()
            for victim in np.random.default_rng(0).choice(ids, ERASURES, replace=False).tolist():
                model.forget(victim)
                model.predict(row)
            erasure = (time.process_time() - start) / ERASURES
            assert model.verify()
            line += [figure(fit), f"{figure(erasure * 1e3)}; {figure(refit / erasure)}×"]
            targets.at_least(f"{table.name}: {family}'s erasure, cheaper than the refit", refit / erasure, least)
            if family == "additive":
                targets.at_most(f"{table.name}: additive's fit, over LightGBM's", fit / refit, 3)
        lines.append(line)
    header = [
        "Table",
        "LightGBM's fit, s",
        "Additive: fit, s",
        "Erasure, ms; cheaper",
        "Blend: fit, s",
        "Erasure, ms; cheaper",
    ]
    print_table("An erasure and the next prediction", header, lines)


def main() -> int:
    parser, names = argparse.ArgumentParser(description=__doc__), tables.SEEN + tables.HELD_OUT
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--measure", nargs="+", choices=["quality", "speed"], default=["quality", "speed"])
    parser.add_argument("--cache", type=Path, help="a folder in which to keep LightGBM's losses")
    options, targets = parser.parse_args(), Targets()
    print(machine("lightgbm", "numba"))
    if "quality" in options.measure:
        quality(options.data, options.sets, options.cache, targets)
    if "speed" in options.measure:
        with threadpool_limits(1):
            speed(options.data, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
