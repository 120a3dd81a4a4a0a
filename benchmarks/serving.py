"""An open store: one durable erasure beside a scikit-learn refit, predictions under load, and a long log."""

import argparse
import logging
import pickle
import shutil
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import common
from benchmarks.common import Targets, figure, print_table, seconds
from benchmarks.processes import COLUMNS, K
from delible import Store
from delible.disk import json_bytes
from delible.evidence.barred import Barred
from delible.evidence.entries import entry_path
from delible.evidence.log import Log

ERASURES = 100
# algorithm: rows, settings, the peer for a seed, how many of its refits are timed, and the target
CASES = {
    "kmeans": (1_000_000, {"k": K}, lambda seed: make_pipeline(StandardScaler(), KMeans(K, random_state=seed)), 5, 25),
    "linear": (1_000_000, {"target": "y"}, lambda _: make_pipeline(StandardScaler(), LogisticRegression()), 5, 25),
    "forest": (100_000, {"target": "y"}, lambda seed: RandomForestClassifier(n_jobs=-1, random_state=seed), 1, 100),
}


def generated(rows: int, target: bool) -> pd.DataFrame:
    """The clusters of `processes.write_table`; the target is the side of a noisy plane."""
    random = np.random.default_rng(0)
    values = (
        random.normal(size=(K, COLUMNS))[random.integers(K, size=rows)] + random.normal(size=(rows, COLUMNS))
    ).round(4)
    table = pd.DataFrame(values).add_prefix("x").assign(id=np.arange(rows).astype(str))
    return (
        table.assign(y=(values @ random.normal(size=COLUMNS) + 2 * random.normal(size=rows) > 0) * 1)
        if target
        else table
    )


def peers_job(table: pd.DataFrame, model: object, folder: Path) -> None:
    """Drop the person, fit again in memory, and save the records and the model."""
    kept = table[table["id"] != "0"]
    model.fit(kept.filter(regex="^x"), kept.get("y"))
    kept.to_parquet(folder / "peer.parquet")
    (folder / "peer.pickle").write_bytes(pickle.dumps(model))


def waits(store: Store, row: dict, work: partial) -> list[float]:
    """The seconds of each prediction while another thread works on the same store."""
    (worker := threading.Thread(target=work)).start()
    times = [seconds(store.predict, row)]
    while worker.is_alive():
        worker.join(0.005)
        times.append(seconds(store.predict, row))
    return times


def measure(algorithm: str, folder: Path, targets: Targets) -> list[str]:
    rows, settings, peer, refits, gain = CASES[algorithm]
    table, settings = generated(rows, "target" in settings), settings | {"id": "id", "algorithm": algorithm}
    small = Store.create(folder / "small", table[:3000], **settings)  # loads the kernels
    for id_ in range(3):
        small.forget(id_)
    theirs = median(seconds(peers_job, table, peer(seed), folder) for seed in range(refits))
    fit = seconds(partial(Store.create, folder / "store", table, **settings))
    batch = seconds(Store(folder / "store").forget, range(rows - 1000, rows))
    store, row = Store.open(folder / "store"), table.drop(columns="y", errors="ignore").iloc[-2000].to_dict()
    first, second, *times = (seconds(store.forget, id_) for id_ in range(ERASURES + 2))
    predict = median(seconds(store.predict, row) for _ in range(300))
    longest = max(waits(store, row, partial(Store(store.path).verify)))
    targets.at_least(f"{algorithm}: one erasure (mean), cheaper than the peer's job", theirs / mean(times), gain)
    targets.at_most(
        f"{algorithm}: 1,000 people from a cold start, over a fit", batch / fit, 0.5 if algorithm == "forest" else 1
    )
    targets.at_most(f"{algorithm}: one row's prediction, ms", 1e3 * predict, 2)
    milliseconds = (mean(times), median(times), predict, longest)
    return [
        algorithm,
        f"{rows:,}",
        *map(figure, (theirs, fit, batch, first, second)),
        *(figure(1e3 * one) for one in milliseconds),
    ]


def lengthen_log(store: Store, entries: int) -> None:
    """Write the entries of requests that each barred one more person, without the time that carrying them out takes."""
    log, status = Log(store.path / "log"), store.show()
    last, barred = log.last, []
    counts = {"request": None, "erased": 0, "rows_removed": 0, "already_erased": 0, "missing": 1}
    for number in range(last["entry"] + 1, entries + 1):
        barred += log.key.pseudonyms([f"gone-{number}"])
        last = log.sealed(
            number, "forget", counts | {name: status[name] for name in ("rows", "subjects")}, barred[-1:], last
        )
        entry_path(log.folder, number).write_bytes(json_bytes(last))
    entry_path(log.folder, entries).unlink()
    settings, log.barred = log.head.settings, Barred.of(barred)
    log.intend(last, store.path)
    log.prepare(last, status["fingerprint"], store.path, settings)
    log.confirm(last)


def long_log(folder: Path, targets: Targets) -> None:
    """In a store so small that the log's share of an erasure is as large as it can be."""
    stores = {
        entries: Store.create(folder / str(entries), generated(1000, False), id="id", k=K) for entries in (10, 10_000)
    }
    for entries, store in stores.items():
        lengthen_log(store, entries)
    times = np.median(
        [[seconds(Store(store.path).forget, id_) for store in stores.values()] for id_ in range(25)], axis=0
    )
    if not all(store.verify() for store in stores.values()):
        raise SystemExit("A lengthened log does not verify.")
    rows = [
        [f"{n:,}", figure(1e3 * time), figure(seconds(store.verify))]
        for (n, store), time in zip(stores.items(), times, strict=True)
    ]
    print_table("A long log", ["Entries", "One erasure, ms", "verify, s"], rows)
    targets.at_most("an erasure after 10,000 entries, over one after 10", times[1] / times[0], 1.5)


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--parts", nargs="+", choices=[*CASES, "log"], default=[*CASES, "log"])
    parts, targets, rows = options.parse_args().parts, Targets(), []
    logging.getLogger("delible").setLevel(logging.ERROR)
    print(common.machine("pyarrow", "pandas", "scikit-learn"))
    for part in parts:
        folder = Path(tempfile.mkdtemp())
        try:
            long_log(folder, targets) if part == "log" else rows.append(measure(part, folder, targets))
        finally:
            shutil.rmtree(folder)
    header = ["", "Rows", "Peer's job, s", "Fit, s", "1,000 people, cold, s", "First erasure, s", "Second, s"]
    header += ["Later ones: mean, ms", "Median, ms", "Predict one row, ms", "Longest during verify, ms"]
    print_table("An open store", header, rows)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
