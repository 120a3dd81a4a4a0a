"""A large register: a request beside the same with none barred and no links, and `filter` beside copying the file."""

import argparse
import logging
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks import common
from benchmarks.common import Targets, figure, print_table, seconds
from benchmarks.serving import generated
from delible import Store

PEOPLE, BARRED, LINKS, ROWS, REQUESTS = 100_000, 100_000, 1_000_000, 1_000_000, 40


def email(number: int) -> str:
    return f"customer{number}@example.com"


def folder_of(path: Path) -> Store:
    (folder := Store(path)).init()
    table = generated(PEOPLE, target=True)
    for name, settings in {
        "kmeans": {"k": 8},
        "divide": {"k": 8, "algorithm": "divide"},
        "linear": {"target": "y", "algorithm": "linear"},
    }.items():
        Store.create(path / name, table, id="id", **settings)
    return folder


def requests(plain: Store, large: Store) -> list[float]:
    """The two take turns, so that both meet the same disk."""
    ways = [
        lambda number: plain.forget(number),
        lambda number: large.forget(number),
        lambda number: large.forget(email(REQUESTS + number), by="email"),
    ]
    times = np.array([[seconds(way, number) for way in ways] for number in range(REQUESTS)])
    return np.median(times[3:], axis=0).tolist()  # the first few load the models


def filters(folder: Store, source: Path, output: Path) -> list[float]:
    ways = [
        lambda: pyarrow.csv.write_csv(pyarrow.csv.read_csv(source), output),
        partial(folder.filter, source, id="id", output=output),
    ]
    return [median(column) for column in zip(*([seconds(way) for way in ways] for _ in range(3)), strict=True)]


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    logging.getLogger("delible").setLevel(logging.ERROR)
    print(common.machine("pyarrow", "pandas"))
    targets = Targets()
    with tempfile.TemporaryDirectory() as name:
        plain, large, everyone = folder_of(Path(name, "plain")), folder_of(Path(name, "large")), range(LINKS + BARRED)
        contacts = pd.DataFrame({"id": list(map(str, everyone)), "email": list(map(email, everyone))})
        linking = seconds(partial(large.link, contacts, id="id", columns="email"))
        large.forget(range(PEOPLE, PEOPLE + BARRED))
        none, by_id, by_email = requests(plain, large)
        header = ["None barred, no links, ms", "By id, ms", "By email, ms", "Making the links, s"]
        print_table("One request", header, [[*(figure(1e3 * one) for one in (none, by_id, by_email)), figure(linking)]])
        targets.at_most("a request by id, over one with none barred", by_id / none, 1.5)
        targets.at_most("a request by email, over the same", by_email / none, 1.5)
        table, rows = generated(ROWS, target=False), []
        for what, data in {
            "numbers": table,
            "texts": table.assign(id="C" + table["id"]),
            "numbers and emails": table.assign(email=contacts["email"]),
        }.items():
            pyarrow.csv.write_csv(pyarrow.table(data), source := Path(name, "table.csv"))
            arrow, ours = filters(large, source, Path(name, "out.csv"))
            rows.append([what, *map(figure, (arrow, ours))])
            targets.at_most(f"filter with {what}, over Arrow's reading and writing", ours / arrow, 2)
        print_table("Filtering, s", ["Ids", "Arrow reads and writes", "filter"], rows)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
