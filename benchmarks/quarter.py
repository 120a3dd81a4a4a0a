"""A retailer's quarter: each day a whole new table and requests by email, while models come and go."""

import argparse
import logging
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import lightgbm
import numpy as np
import pandas as pd

from benchmarks import common
from benchmarks.common import Targets, figure, print_table
from delible import InputError, Store, StoreError

DAYS, ERASURES, K = 90, 5, 4
BACKUP_DAY, RESTORE_DAY, BROKEN_DAY, REFIT_DAY, RETIRE_DAY = 12, 16, 30, 45, 60
GUARDS = {"complete": True, "max_dropped": 0.1, "max_shift": 2}
AMOUNTS = ["recency", "frequency", "spend"]


def read_purchases(folder: Path) -> pd.DataFrame:
    purchases = pd.read_csv(folder / "online_retail.csv.gz", dtype={"CustomerID": str}, parse_dates=["InvoiceDate"])
    return purchases.dropna(subset="CustomerID").assign(amount=lambda rows: rows["Quantity"] * rows["UnitPrice"])


def customers_on(day: pd.Timestamp, purchases: pd.DataFrame) -> pd.DataFrame:
    """As the source system exports them: with the erased people still in it."""
    groups = purchases[purchases["InvoiceDate"] < day].groupby("CustomerID")
    columns = {
        "recency": (day - groups["InvoiceDate"].max()).dt.days,
        "frequency": groups["InvoiceNo"].nunique(),
        "spend": groups["amount"].sum().round(2),
        "products": groups["StockCode"].nunique(),
    }
    return pd.DataFrame(columns).reset_index().assign(email=lambda rows: rows["CustomerID"].map(email))


def email(id_: str) -> str:
    """The data set has none."""
    return f"customer{id_}@example.com"


def set_up(folder: Path, customers: pd.DataFrame, seed: int) -> list[Store]:
    """Steady segments, from a draft of profiles; segments at the defaults; and a regression."""
    common = {"id": "CustomerID", "log": AMOUNTS, "columns": AMOUNTS}
    Store.create(folder / "trial", customers, k=K, n_init=10, seed=seed, **common).show(
        profiles=folder / "profiles.csv"
    )
    shutil.rmtree(folder / "trial")
    return [
        Store.create(folder / "stores" / "steady", customers, profiles=folder / "profiles.csv", **common),
        Store.create(folder / "stores" / "plain", customers, id="CustomerID", k=K, seed=seed, columns=AMOUNTS),
        Store.create(
            folder / "stores" / "value",
            customers,
            id="CustomerID",
            target="spend",
            algorithm="linear",
            columns=AMOUNTS[:2],
        ),
    ]


def segments_of(store: Store) -> pd.Series:
    return store.predict().to_pandas().set_index("CustomerID")["cluster"]


def restore_and_repair(backup: Path, store: Store) -> int:
    """The number of people who had come back."""
    shutil.copytree(backup, store.path, dirs_exist_ok=True)
    try:
        store.predict()
    except StoreError:
        return store.repair()["erased_again"]
    raise SystemExit("The restore went unnoticed.")


def train_elsewhere(everything: Store, today: pd.DataFrame, file: Path) -> set[str]:
    rows = everything.filter(today, id="CustomerID").to_pandas()
    options = {"verbosity": -1, "num_threads": 1}
    lightgbm.train(options, lightgbm.Dataset(rows[AMOUNTS[:2]], rows["spend"]), 20).save_model(file)
    everything.track("lightgbm", rows["CustomerID"], file=file)
    return set(rows["CustomerID"])


def is_stopped(store: Store, broken: pd.DataFrame) -> bool:
    try:
        store.update(broken, **GUARDS)
    except InputError as error:
        return error.code == "beyond_limit"
    return False


def quarter(folder: Path, purchases: pd.DataFrame, seed: int, targets: Targets) -> list[object]:
    first = purchases["InvoiceDate"].max().normalize() - pd.Timedelta(days=DAYS - 1)
    folder.mkdir(parents=True)
    (everything := Store(folder / "stores")).init()
    everything.key(folder / "first.pem")
    (receipts := folder / "receipts").mkdir()
    stores = set_up(folder, today := customers_on(first, purchases), seed)
    random, erased, returned, seconds = np.random.default_rng(seed), set(), 0, []
    to_come = sorted(set(purchases["CustomerID"]) - set(today["CustomerID"]))
    train_elsewhere(everything, today, folder / "lightgbm.txt")
    segments, moved, early = [segments_of(store) for store in stores[:2]], np.zeros((DAYS, 2)), 0
    for day in range(1, DAYS + 1):
        today = customers_on(first + pd.Timedelta(days=day), purchases)
        if day == BACKUP_DAY:
            shutil.copytree(stores[0].path, folder / "backup")
        if day == RESTORE_DAY:
            again = restore_and_repair(folder / "backup", stores[0])
        if day == BROKEN_DAY:
            broken = [today[::2], today.assign(spend=today["spend"] * 100), today.assign(recency=np.nan)]
            stopped = sum(is_stopped(stores[1], one) for one in broken)
        if day == REFIT_DAY:
            stores[2].refit(today, columns=[*AMOUNTS[:2], "products"])
        if day == RETIRE_DAY:
            everything.retire(stores.pop().path.name)
        ids = list(random.choice(segments[0].index, ERASURES, False))
        if day % 7 == 0 and (later := sorted(set(to_come) - set(today["CustomerID"]) - erased)):
            ids, early = [*ids, random.choice(later)], early + 1
        emails = [*map(email, ids), *[f"stranger{day}@example.com"] * (day % 10 == 0)]
        start = time.perf_counter()
        everything.link(today, id="CustomerID", columns="email")
        for store in stores:
            store.update(today, **GUARDS)
        everything.forget(
            emails, by="email", ignore_missing=True, request=f"DSR-{day}", receipt=receipts / f"{day}.json"
        )
        seconds.append(time.perf_counter() - start)
        erased.update(ids)
        if day % 15 == 0:
            returned += len(train_elsewhere(everything, today, folder / "lightgbm.txt") & erased)
        before, segments = segments, [segments_of(store) for store in stores[:2]]
        returned += sum(len(erased.intersection(store.rows()[0].to_pylist())) for store in stores)
        moved[day - 1] = [
            np.mean(np.not_equal(*was.align(now, "inner"))) for was, now in zip(before, segments, strict=True)
        ]
    (folder / "erased.txt").write_text("\n".join(erased))
    Store.receipt(everything.path, request=f"DSR-{DAYS}", output=receipts / "last.json")
    last = Store.receipt(receipts / "last.json", key=folder / "first.pem")
    verified = everything.report(
        folder / "evidence.html", evidence=True, absent_file=folder / "erased.txt", receipt=receipts
    )
    counted = int(re.search(r"<b>(\d+)</b> people erased", (folder / "evidence.html").read_text())[1])
    shaken, unmatched = (moved > 0.1).sum(axis=0), everything.status()["unmatched"]
    faults = returned + (not verified) + (not last or not last["receipt"]["complete"])
    targets.at_most(f"seed {seed}: people who came back, and checks that failed", faults, 0)
    targets.at_most(f"seed {seed}: the page's count, off {len(erased)}", abs(counted - len(erased)), 0)
    targets.at_most(f"seed {seed}: unmatched, off {DAYS // 10}", abs(unmatched - DAYS // 10), 0)
    targets.at_least(f"seed {seed}: broken exports stopped", stopped, len(broken))
    targets.at_most(f"seed {seed}: days on which over 10% changed segment, with profiles", shaken[0], 3)
    return [seed, counted, early, unmatched, again, returned, *shaken, figure(median(seconds))]


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    options.add_argument("--keep", type=Path, help="a new folder that keeps the stores, receipts and page")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments, targets = options.parse_args(), Targets()
    logging.getLogger("delible").setLevel(logging.ERROR)
    print(common.machine("pyarrow"))
    purchases = read_purchases(arguments.data)
    with tempfile.TemporaryDirectory() as name:
        rows = [
            quarter((arguments.keep or Path(name)) / str(seed), purchases, seed, targets) for seed in arguments.seeds
        ]
    header = [
        "Seed",
        "Erased, on the page",
        "Of those, asked early",
        "Matched nobody",
        "Erased again by the repair",
        "Came back",
    ]
    header += ["Days over 10%: profiles", "Days over 10%: defaults", "Seconds a day"]
    print_table("Ninety days", header, rows)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
