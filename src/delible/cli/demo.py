"""`delible demo`: the table workflow, and the speed of an erasure, on real data that scikit-learn ships."""

import contextlib
import csv
import shlex
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from delible.errors import InputError


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="A new folder for its files. Default: a temporary one."),
    ] = None,
) -> None:
    """Fit, erase, verify and report on real data.

    \b
    Example:
      delible demo -o demo
    """
    folder = (output or Path(tempfile.mkdtemp(prefix="delible-demo-"))).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    with contextlib.chdir(folder):
        exact = _workflow()
    exact &= _speed()
    print(f"\nThe report is {folder / 'report.html'}")
    raise typer.Exit(0 if exact else 1)


def _run(command: str) -> bool:
    from delible.cli import app

    print(f"\n$ delible {command}", flush=True)
    return not app(shlex.split(command), standalone_mode=False)


def _write_patients(name: str, numbers: Iterable[int]) -> None:
    from sklearn.datasets import load_diabetes

    rows = load_diabetes(scaled=False).data
    with open(name, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["patient", "age", "bmi", "blood pressure", "cholesterol", "ldl", "hdl", "glucose"])
        writer.writerows([f"P{number}", *rows[number - 1, [0, 2, 3, 4, 5, 6, 9]].tolist()] for number in numbers)


def _outside_log(store: str) -> dict[Path, bytes]:
    paths = (path for path in Path(store).rglob("*") if path.is_file() and path.parent.name != "log")
    return {path.relative_to(store): path.read_bytes() for path in paths}


def _workflow() -> bool:
    print("442 patients of the diabetes study by Efron, Hastie, Johnstone and Tibshirani (2004).")
    _write_patients("patients.csv", range(1, 401))
    _write_patients("new.csv", range(401, 443))
    _write_patients("remaining.csv", (number for number in range(442, 0, -1) if number not in (17, 42)))
    commands = [
        "fit patients.csv --id patient -k 4 --store segments",
        "add segments new.csv",
        "forget segments P17 P42 --request DSR-1 --receipt receipt.json",
        "verify segments --absent P17 P42 --receipt receipt.json",
        "log segments",
        "report segments -o report.html",
    ]
    if not all(map(_run, commands)):
        return False
    from delible import Store

    Store.create("fresh", "remaining.csv", like="segments")
    same = _outside_log("segments") == _outside_log("fresh")
    print(f"\nByte for byte a store that never saw P17 and P42, but for the log: {'yes' if same else 'NO'}")
    return same


def _speed() -> bool:
    from sklearn import cluster, datasets

    from delible import KMeans

    rows, erased = datasets.load_digits().data, 200
    for _ in range(2):  # the first round compiles and loads code, which is not what is timed
        model = KMeans(10).fit(rows)
        start = time.perf_counter()
        for id_ in range(erased):
            model.forget(id_)
        middle = time.perf_counter()
        for seed in range(5):
            cluster.KMeans(10, random_state=seed).fit(rows[erased:])
    erasure, refit = (middle - start) / erased, (time.perf_counter() - middle) / 5
    fresh = KMeans(10).fit(rows[erased:], ids=range(erased, len(rows)))
    same = model.fingerprint() == fresh.fingerprint()
    print(
        f"\nIn Python, on {len(rows):,} handwritten digits, the mean of {erased} erasures takes {1e3 * erasure:.2f} ms"
    )
    print(f"and a scikit-learn refit {1e3 * refit:.1f} ms. Bit for bit a fresh fit: {'yes' if same else 'NO'}")
    return same
