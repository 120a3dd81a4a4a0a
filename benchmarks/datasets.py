"""The benchmark sets. Those to cluster have columns in [0, 1]. `docs/performance.md` says where to get them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Dataset(NamedTuple):
    name: str
    rows: np.ndarray
    classes: np.ndarray
    k: int


def _table(path: Path, label: str, *unused: str) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    return frame.drop(columns=[label, *unused]).to_numpy(np.float64), frame[label].to_numpy()


def _mnist(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as arrays:
        return arrays["X"].astype(np.float64), arrays["label"]


def _gaussians(count: int, width: int, k: int, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Equal clusters around unit-normal centres."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(k, width))
    classes = random.permutation(count) % k
    rows = random.normal(scale=deviation, size=(count, width))
    for start in range(0, count, 10_000):
        rows[start : start + 10_000] += centres[classes[start : start + 10_000]]
    return rows, classes


# name: (clusters, file or None when generated, reader)
SETS: dict[str, tuple[int, str | None, Callable[[Path], tuple[np.ndarray, np.ndarray]]]] = {
    "celltype": (4, "celltype.parquet", lambda path: _table(path, "label")),
    "covtype": (7, "covtype.csv.gz", lambda path: _table(path, "Cover_Type", "Id")),
    "postures": (5, "postures_subset.parquet", lambda path: _table(path, "label", "user")),
    "botnet": (11, "botnet_subset.parquet", lambda path: _table(path, "label")),
    "mnist": (10, "mnist.npz", _mnist),
    "gaussian": (5, None, lambda _: _gaussians(100_000, 25, 5, 0.8**0.5)),
    "million": (11, None, lambda _: _gaussians(1_000_000, 115, 11, 2.5)),
}


def available(folder: Path, names: list[str]) -> list[str]:
    """Those of `names` that can be loaded; says which cannot."""
    missing = {name: file for name in names if (file := SETS[name][1]) and not (folder / file).exists()}
    for name, file in missing.items():
        print(f"Skipping {name}: no {folder / file}. docs/performance.md says where to get it.")
    return [name for name in names if name not in missing]


def load(folder: Path, name: str) -> Dataset:
    k, file, read = SETS[name]
    rows, classes = read(folder / (file or ""))
    rows = np.require(rows, requirements=["C", "W"])
    rows -= rows.min(axis=0)
    ranges = rows.max(axis=0)
    rows /= np.where(ranges > 0, ranges, 1)
    return Dataset(name, rows, classes, k)


def main_components(data: Dataset, count: int) -> Dataset:
    centred = data.rows - data.rows.mean(axis=0)
    rows = centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -count - 1 : -1]
    return data._replace(name=f"{data.name}, {count} components", rows=rows)


def noise() -> Dataset:
    """Rows with no clusters in them."""
    rows, classes = _gaussians(20_000, 64, 1, 1.0)
    return Dataset("noise", rows, classes, 64)


def retail(folder: Path) -> sparse.csr_matrix:
    """Which customer of Online Retail has which item, after returns."""
    rows = pd.read_csv(folder / "online_retail.csv.gz", dtype={"StockCode": str}).dropna(subset="CustomerID")
    totals = rows.groupby(["CustomerID", "StockCode"])["Quantity"].sum()
    people, items = (pd.factorize(totals[totals > 0].index.get_level_values(level))[0] for level in (0, 1))
    return sparse.csr_matrix((np.ones(len(people), np.float32), (people, items)))


def long_tail(pairs: int) -> sparse.csr_matrix:
    """Who has what, with an item for each 100 pairs, in genres of 400. People have about 20, and a few thousands.

    A person picks 7 times in 10 from their own genre, and otherwise from all items, by Zipf's law either way.
    """
    random, items = np.random.default_rng(0), pairs // 100
    genres, sizes = items // 400, np.ceil(random.lognormal(2.6, 1.1, pairs // 15)).astype(np.int32)
    people = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    is_own, draws = random.random(len(people)) < 0.7, random.random(len(people))
    own = (401**draws - 1).astype(np.int32) * genres + people % genres
    picks = np.where(is_own, own, ((items + 1) ** draws - 1).astype(np.int32))
    matrix = sparse.csr_matrix((np.ones(len(people), np.bool_), (people, random.permutation(items)[picks])))
    return matrix[: matrix.indptr.searchsorted(pairs)].astype(np.float32)
