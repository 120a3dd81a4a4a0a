"""A retailer's month: each day a whole new table and five erasures, across two stores, with one restore from backup."""

import argparse
import logging
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks import common
from benchmarks.common import Targets, figure, print_table
from delible import Store, StoreError

DAYS, ERASURES, K = 30, 5, 4
BACKUP_DAY, RESTORE_DAY = 12, 16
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
    }
    return pd.DataFrame(columns).reset_index()


def set_up(folder: Path, customers: pd.DataFrame, seed: int) -> list[Store]:
    """Steady segments, from a draft of profiles; and beside them segments at the defaults."""
    common = {"id": "CustomerID", "log": AMOUNTS}
    Store.create(folder / "trial", customers, k=K, n_init=10, seed=seed, **common).show(
        profiles=folder / "profiles.csv"
    )
    shutil.rmtree(folder / "trial")
    return [
        Store.create(folder / "stores" / "steady", customers, profiles=folder / "profiles.csv", **common),
        Store.create(folder / "stores" / "plain", customers, id="CustomerID", k=K, seed=seed),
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


def month(folder: Path, purchases: pd.DataFrame, seed: int, targets: Targets) -> list[object]:
    first = purchases["InvoiceDate"].max().normalize() - pd.Timedelta(days=DAYS - 1)
    stores, everything = set_up(folder, customers_on(first, purchases), seed), Store(folder / "stores")
    random, erased, returned, seconds = np.random.default_rng(seed), [], 0, []
    segments, moved = [segments_of(store) for store in stores], np.zeros((DAYS, len(stores)))
    (folder / "receipts").mkdir()
    for day in range(1, DAYS + 1):
        if day == BACKUP_DAY:
            shutil.copytree(stores[0].path, folder / "backup")
        if day == RESTORE_DAY:
            again = restore_and_repair(folder / "backup", stores[0])
        today, ids = (
            customers_on(first + pd.Timedelta(days=day), purchases),
            random.choice(segments[0].index, ERASURES, False),
        )
        start = time.perf_counter()
        for store in stores:
            store.update(today, complete=True)
        everything.forget(ids, request=f"DSR-{day}", receipt=folder / "receipts" / f"{day}.json")
        seconds.append(time.perf_counter() - start)
        erased += list(ids)
        before, segments = segments, [segments_of(store) for store in stores]
        returned += sum(now.index.isin(erased).sum() for now in segments)
        moved[day - 1] = [
            np.mean(np.not_equal(*was.align(now, "inner"))) for was, now in zip(before, segments, strict=True)
        ]
    (folder / "erased.txt").write_text("\n".join(erased))
    checks = {"absent_file": folder / "erased.txt", "receipt": folder / "receipts"}
    verified = everything.report(folder / "evidence.html", evidence=True, **checks)
    counted = int(re.search(r"<b>(\d+)</b> people erased", (folder / "evidence.html").read_text())[1])
    shaken = (moved > 0.1).sum(axis=0)
    targets.at_most(f"seed {seed}: people who came back, and checks that failed", returned + (not verified), 0)
    targets.at_most(f"seed {seed}: the page's count, off {DAYS * ERASURES}", abs(counted - DAYS * ERASURES), 0)
    targets.at_most(f"seed {seed}: days on which over 10% changed segment, with profiles", shaken[0], 1)
    return [seed, counted, again, returned, *shaken, f"{moved[:, 0].max():.1%}", figure(median(seconds))]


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
        rows = [month((arguments.keep or Path(name)) / str(seed), purchases, seed, targets) for seed in arguments.seeds]
    header = ["Seed", "Erased, on the page", "Erased again by the repair", "Came back"]
    header += ["Days over 10%: profiles", "Days over 10%: defaults", "Most in a day: profiles", "Seconds a day"]
    print_table("Thirty days", header, rows)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
