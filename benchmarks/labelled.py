"""The sets with a target, in their own units. `docs/performance.md` says where to get them."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

Table = tuple[pd.DataFrame, np.ndarray]


class Labelled(NamedTuple):
    name: str
    rows: np.ndarray
    target: np.ndarray
    regression: bool

    def split(self, seed: int) -> tuple["Labelled", "Labelled"]:
        """Four fifths to train on, and the rest."""
        order = np.random.default_rng(seed).permutation(len(self.rows))
        train, test = np.split(order, [len(order) * 4 // 5])
        return self.take(train), self.take(test)

    def take(self, positions: np.ndarray | slice) -> "Labelled":
        return self._replace(rows=self.rows[positions], target=self.target[positions])


def _csv(path: Path, target: str | int, unused: tuple[str, ...] = (), **reading: object) -> Table:
    frame = pd.read_csv(path, keep_default_na=False, na_values=["", " ", "?", "NA"], **reading)
    return frame.drop(columns=[target, *unused]), frame[target].to_numpy()


def _houses(path: Path) -> Table:
    frame, prices = _csv(path, "SalePrice", ("Id",))
    return frame, np.log(prices)


def _mnist(path: Path) -> Table:
    with np.load(path) as arrays:
        return pd.DataFrame(arrays["X"]), arrays["label"]


def generated(count: int, regression: bool = False) -> Table:
    """30 normal columns. The target is a slope in ten of them, a product, a wave and noise; or the sign of that."""
    random = np.random.default_rng(0)
    slopes = random.normal(size=10)
    rows = random.normal(size=(count, 30))
    signal = rows[:, :10] @ slopes + rows[:, 0] * rows[:, 1] + np.sin(2 * rows[:, 2]) + random.normal(0, 0.5, count)
    return pd.DataFrame(rows), signal if regression else (signal > 0).astype(np.int64)


_adult = partial(_csv, header=None, skipinitialspace=True)
# name: (whether a regression, file or None when generated, reader). A million are left to train on after a split.
SETS: dict[str, tuple[bool, str | None, Callable[[Path], Table]]] = {
    "adult": (False, "tables/adult.data.gz", partial(_adult, target=14)),
    "covtype": (False, "covtype.csv.gz", partial(_csv, target="Cover_Type", unused=("Id",))),
    "mnist": (False, "mnist.npz", _mnist),
    "telco": (False, "tables/telco_churn.csv.gz", partial(_csv, target="Churn", unused=("customerID",))),
    "million": (False, None, lambda _: generated(1_250_000)),
    "age": (True, "tables/adult.data.gz", partial(_adult, target=0)),
    "houses": (True, "tables/house_prices.csv.gz", _houses),
    "million-values": (True, None, lambda _: generated(1_250_000, regression=True)),
}


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    options.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    return options


def available(folder: Path, names: list[str]) -> list[str]:
    """Those of `names` that can be loaded; says which cannot."""
    missing = {name: file for name in names if (file := SETS[name][1]) and not (folder / file).exists()}
    for name, file in missing.items():
        print(f"Skipping {name}: no {folder / file}. docs/performance.md says where to get it.")
    return [name for name in names if name not in missing]


def load(folder: Path, name: str, *, one_hot: bool) -> Labelled:
    """Rows as float64. A category is a code and a blank is NaN; or, with `one_hot`, a column and the column's mean."""
    regression, file, read = SETS[name]
    frame, target = read(folder / (file or ""))
    texts = list(frame.select_dtypes(exclude="number"))
    if one_hot:
        frame = pd.get_dummies(frame.fillna(frame.mean(numeric_only=True)), columns=texts)
    else:
        for column in texts:
            frame[column] = frame[column].astype("category").cat.codes.replace(-1, np.nan)
    rows = np.require(frame.to_numpy(np.float64), requirements=["C", "W"])
    return Labelled(name, rows, target.astype(np.float64) if regression else target, regression)
