"""What reading a table costs: by format, beside the library's bare read; by columns; and for one row as a dict."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet

from benchmarks.common import Targets, figure, machine, print_table
from delible import Reading
from delible.compute.executors import Threads
from delible.table.intake import Choices, Intake
from delible.table.schema import Schema
from delible.table.writing import write_table

PEERS = {
    "csv": pyarrow.csv.read_csv,
    "parquet": pyarrow.parquet.read_table,
    "arrow": pyarrow.feather.read_table,
    "jsonl": pyarrow.json.read_json,
}


def cpu_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The least of several runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def read(data: object, schema: Schema | None = None) -> Schema:
    intake = Intake(data, ["id"], Reading(), Threads(1), 4e9)
    incoming = intake.conform("id", schema, False) if schema else intake.infer("id", Choices(), False)
    for part in incoming.parts:
        list(part.records())
    return incoming.schema


def people(rows: int) -> pa.Table:
    """An id, 16 numbers and 4 categories."""
    rng = np.random.default_rng(0)
    numbers = {f"x{n}": rng.normal(100, 30, rows).round(2) for n in range(16)}
    categories = {f"c{n}": rng.choice(["north", "south", "east", "west"], rows) for n in range(4)}
    return pa.table({"id": [f"C{n}" for n in range(rows)], **numbers, **categories})


def by_format(folder: Path, table: pa.Table, targets: Targets) -> None:
    rows = []
    for suffix, peer in PEERS.items():
        with (path := folder / f"people.{suffix}").open("wb") as stream:
            write_table(stream, path.name, table.schema, table.to_batches())
        turns = [[cpu_seconds(partial(reader, path), 1) for reader in (read, peer)] for _ in range(7)]
        ours, theirs = np.min(turns, axis=0)
        rows.append([suffix, figure(ours), figure(theirs)])
        if suffix == "jsonl":
            targets.at_most("JSON Lines over pyarrow's read", ours / theirs, 2)
    print_table(f"{len(table):,} rows × 20 columns, CPU s", ["Format", "Inferred and checked", "pyarrow alone"], rows)


def quoted_seconds(folder: Path, columns: int) -> float:
    """500 rows whose last cell is quoted."""
    numbers = np.random.default_rng(0).integers(0, 1000, (500, columns - 2)).tolist()
    lines = [",".join(map(str, [f"C{n}", *row, f'"kind, {n % 3}"'])) for n, row in enumerate(numbers)]
    header = ",".join(["id", *(f"x{n}" for n in range(columns - 1))])
    (path := folder / "wide.csv").write_text("\n".join([header, *lines]))
    return cpu_seconds(partial(read, path))


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, default=200_000)
    table, targets = people(options.parse_args().rows), Targets()
    print(machine("pyarrow"))
    with tempfile.TemporaryDirectory() as folder:
        by_format(Path(folder), table, targets)
        narrow, wide = (quoted_seconds(Path(folder), columns) for columns in (200, 2000))
    print_table("500 rows with a quoted cell, CPU s", ["200 columns", "2,000"], [[figure(narrow), figure(wide)]])
    targets.at_most("Ten times the columns, times the cost", wide / narrow, 15)
    one_row = partial(read, table[:1].to_pylist()[0], read(table[:1000]))
    targets.at_most("One row as a dict, ms", cpu_seconds(lambda: [one_row() for _ in range(1000)]), 1)
    return targets.report()


if __name__ == "__main__":
    raise SystemExit(main())
