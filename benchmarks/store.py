"""The table workflow, as whole processes, beside a pandas and scikit-learn script."""

import argparse
import itertools
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import common
from benchmarks.common import Targets, figure, print_table
from benchmarks.processes import DELIBLE, K, fit, timed, warm_up, write_table

ROWS, REPEATS = 1_000_000, 5

# The same job: read with ids as text, scale, cluster, and keep the records and the model for the next refit.
_PEER = f"""
import pickle, sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
table = pd.read_csv(sys.argv[1], dtype={{"id": str}})
model = make_pipeline(StandardScaler(), KMeans({K}, random_state=int(sys.argv[3]))).fit(table.drop(columns="id"))
table.to_parquet(sys.argv[2] + ".parquet")
with open(sys.argv[2] + ".pickle", "wb") as stream:
    pickle.dump(model, stream)
"""
# Typer loads more of itself when it first reads an argument.
_IMPORTS = """
import numpy, pyarrow.compute, pyarrow.csv, pyarrow.parquet, typer
def command(number: int): pass
typer.run(command)
"""


def fits(table: Path, folder: Path) -> dict[str, float]:
    """Median seconds over seeds, taking turns. The last seed's stores are kept."""
    times: dict[str, list[float]] = {"peer": [], "kmeans": [], "quantized": [], "divide": []}
    for seed in range(REPEATS):
        times["peer"].append(timed(sys.executable, "-c", _PEER, table, folder / "peer", seed).seconds)
        for algorithm in list(times)[1:]:
            shutil.rmtree(folder / algorithm, ignore_errors=True)
            times[algorithm].append(fit(table, folder / algorithm, algorithm, "--seed", seed).seconds)
    return {name: median(seconds) for name, seconds in times.items()}


def erasures(store: Path, people: int) -> float:
    """Median seconds for a cold `forget`."""
    batches = (range(number * people, (number + 1) * people) for number in range(1, REPEATS + 1))
    return median(timed(*DELIBLE, "forget", store, *ids).seconds for ids in batches)


def starts(folder: Path, targets: Targets) -> None:
    """Commands on a small store, beside a program that only loads what any such command needs."""
    table, store = write_table(folder / "small.csv", 2000), folder / "small" / "store"
    timed(*DELIBLE, "init", store.parent)
    fit(table, store, "kmeans")
    ids, out = itertools.count(), ["-o", folder / "out.csv"]
    commands = {
        "imports": lambda: [sys.executable, "-c", _IMPORTS, "0"],
        "forget": lambda: [*DELIBLE, "forget", store, next(ids)],
        "show": lambda: [*DELIBLE, "show", store],
        "predict": lambda: [*DELIBLE, "predict", store, table, *out],
        "log": lambda: [*DELIBLE, "log", store],
        "key": lambda: [*DELIBLE, "key", store, "-o", folder / "key.pem"],
        "status": lambda: [*DELIBLE, "status", store.parent],
        "filter": lambda: [*DELIBLE, "filter", store.parent, table, "--id", "id", *out],
    }
    turns = [{name: timed(*command()).seconds for name, command in commands.items()} for _ in range(9)]
    times = {name: min(turn[name] for turn in turns) for name in commands}  # a shared machine only ever adds time
    print_table("Seconds on 2,000 rows, the least of 9 turns", list(times), [list(map(figure, times.values()))])
    for name in list(times)[1:]:
        most = 2 if name in ("forget", "show", "predict") else 1.2
        targets.at_most(f"{name} over the imports", times[name] / times["imports"], most)
    targets.at_most("delible --help, s", median(timed(*DELIBLE, "--help").seconds for _ in range(9)), 0.3)


def large(folder: Path, tables: Path, targets: Targets) -> None:
    fitted = fits(write_table(tables / f"{ROWS}.csv", ROWS), folder)
    peer = fitted.pop("peer")
    one, batch = ({algorithm: erasures(folder / algorithm, count) for algorithm in fitted} for count in (1, 1000))
    fit(write_table(tables / f"{10 * ROWS}.csv", 10 * ROWS), folder / "tenfold", "divide")
    tenfold = erasures(folder / "tenfold", 1)
    rows = [[name, *(figure(column[name]) for column in (fitted, one, batch))] for name in fitted]
    rows.append(["pandas and scikit-learn", *[figure(peer)] * 3])
    print_table("Seconds on 1,000,000 rows × 20 columns", ["", "fit", "forget 1", "forget 1,000"], rows)
    targets.at_most("fit over the peer's", fitted["kmeans"] / peer, 1)
    targets.at_most("divide, forget 1, s", one["divide"], 2)
    targets.at_most("divide, forget 1 at ten times the rows, over that", tenfold / one["divide"], 2)
    targets.at_most("kmeans, forget 1,000 over a fit", batch["kmeans"] / fitted["kmeans"], 1)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--tables", type=Path, help="a folder that keeps the generated tables between runs")
    options.add_argument("--parts", nargs="+", choices=(parts := ["starts", "large"]), default=parts)
    arguments, targets = options.parse_args(), Targets()
    print(common.machine("pyarrow", "pandas", "scikit-learn"))
    with tempfile.TemporaryDirectory() as name:
        folder, tables = Path(name), arguments.tables or Path(name)
        warm_up(folder)
        if "starts" in arguments.parts:
            starts(folder, targets)
        if "large" in arguments.parts:
            large(folder, tables, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
