"""`delible demo`: one request across a segmentation and a classifier, on real data that scikit-learn ships."""

import contextlib
import csv
import shlex
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from delible.cli.serve import Port, require_extra
from delible.cli.serve import serve as serve_folder
from delible.errors import InputError

_STUDY = "442 patients of the diabetes study by Efron, Hastie, Johnstone and Tibshirani (2004)."


def demo(
    context: typer.Context,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="A new folder for its files. Default: a temporary one."),
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Make a folder to click through, and serve its page.")] = False,
    port: Port = 8000,
) -> None:
    """Fit, erase, verify and report on real data.

    \b
    Example:
      delible demo -o demo
      delible demo --serve
    """
    if serve:
        require_extra()
    folder = (output or Path(tempfile.mkdtemp(prefix="delible-demo-"))).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    if serve:
        _to_click_through(folder)
        return serve_folder(folder / "stores", port)
    with contextlib.chdir(folder):
        exact = _workflow(context.find_root().command)
    exact &= _speed()
    print(f"\nThe pages are report.html, risk.html and evidence.html, in {folder}")
    raise typer.Exit(0 if exact else 1)


def _run(app: Any, command: str) -> bool:
    print(f"\n$ delible {command}", flush=True)
    return not app(shlex.split(command), standalone_mode=False)


def _write_patients(name: str, numbers: Iterable[int]) -> None:
    from sklearn.datasets import load_diabetes

    rows, progression = load_diabetes(scaled=False, return_X_y=True)
    with open(name, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["patient", "age", "bmi", "blood pressure", "cholesterol", "ldl", "hdl", "glucose", "worse"])
        for number in numbers:
            values = rows[number - 1, [0, 2, 3, 4, 5, 6, 9]].tolist()
            writer.writerow([f"P{number}", *values, "Yes" if progression[number - 1] > 140 else "No"])


def _outside_log(store: str) -> dict[Path, bytes]:
    paths = (path for path in Path(store).rglob("*") if path.is_file() and path.parent.name != "log")
    return {path.relative_to(store): path.read_bytes() for path in paths}


def _to_click_through(folder: Path) -> None:
    from delible import Store

    print(f"{_STUDY} Their ids and emails are made up.", flush=True)
    _write_patients(data := str(folder / "patients.csv"), numbers := range(1, 443))
    (stores := Store(folder / "stores")).init()
    Store.create(stores.path / "segments", data, id="patient", k=4, exclude=["worse"])
    Store.create(stores.path / "risk", data, id="patient", target="worse", algorithm="linear")
    contacts = [{"patient": f"P{number}", "email": f"patient{number}@example.com"} for number in numbers]
    stores.link(contacts, id="patient", columns=["email"])
    stores.track("partner-model", [f"P{number}" for number in numbers[400:]])
    stores.forget("P17", request="DSR-1")
    print("Open the address below, sign in with the token, and look up P42 or patient7@example.com.")
    print("P401 to P442 are also in a model from elsewhere, so a request for one of them stays pending.")
    print("Ctrl-C stops the service.")


def _workflow(app: Any) -> bool:
    print(_STUDY)
    print("`worse` says whether a year's progression was above the median.")
    _write_patients("patients.csv", range(1, 443))
    _write_patients("remaining.csv", (number for number in range(442, 0, -1) if number not in (17, 42)))
    commands = [
        "fit patients.csv --id patient -k 4 --exclude worse --store stores/segments",
        "fit patients.csv --id patient --target worse --algorithm linear --store stores/risk",
        "forget stores P17 P42 --request DSR-1 --receipt receipt.json",
        "update stores/risk patients.csv",
        "verify stores --absent P17 P42 --receipt receipt.json",
        "key stores -o public.pem",
        "receipt receipt.json --key public.pem",
        "report stores/segments -o report.html",
        "report stores/risk -o risk.html",
    ]
    if not all(_run(app, command) for command in commands):
        return False
    from delible import Store

    same = bool(Store("stores").report("evidence.html", evidence=True, receipt="receipt.json"))
    for name in ("segments", "risk"):
        Store.create(f"fresh/{name}", "remaining.csv", like=f"stores/{name}")
        same &= _outside_log(f"stores/{name}") == _outside_log(f"fresh/{name}")
    print(f"\nByte for byte stores that never saw P17 and P42, but for the log: {'yes' if same else 'NO'}")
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
