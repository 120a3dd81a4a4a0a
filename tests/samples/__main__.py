"""Make a sample of each format that the earlier folders lack, from generated data."""

import contextlib
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import delible
from tests.samples import ESTIMATORS, STORES, arrays
from tests.store.support import customers, run

RECIPE_FILE = """from safetensors.torch import load_file

from tests.samples import HEAD as head
from tests.samples import RECIPE as recipe

_saved = load_file(__file__.removesuffix("recipe.py") + "points.safetensors")
data = [{"x": x, "label": y, "owner": f"u{at // 2}"} for at, (x, y) in enumerate(zip(_saved["inputs"], _saved["labels"]))]
kept, unseen = data[:30], data[30:]
"""


def tables():
    rows = customers(40)
    rows.loc[5, "spend"] = None
    rows.to_csv("customers.csv", index=False)
    for name, settings in STORES.items():
        store = delible.Store.create(f"stores/{name}", rows.drop([0]), id="id", **settings)
        store.update("customers.csv")
        store.repair()
    folder = delible.Store.open("stores")
    folder.forget("person-0001", request="DSR-1", receipt="receipt.json", name_people=True)
    folder.key("public.pem")
    for name in STORES:
        delible.Store.open(f"stores/{name}").export(f"{name}-export.json")
    delible.Store.open("stores/lightgbm").export("lightgbm-export.txt")
    for name, estimator in ESTIMATORS.items():
        X, y, weights, ids = arrays(estimator)
        estimator.fit(X, y, weights, ids=ids).forget("person-0001")
        Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator))


def networks():
    shutil.copy(Path(__file__).with_name("format-1") / "points.safetensors", ".")
    Path("recipe.py").write_text(RECIPE_FILE)
    data = ["--data", "recipe.py:kept", "--id", "owner"]
    run("neural", "sisa", "fit", "recipe.py:head", *data, "--ensemble", "ensemble", "--shards", 2, "--slices", 2)
    erase = ["u1", "--request", "DSR-1"]
    run("neural", "sisa", "forget", "recipe.py:head", *erase, *data, "--ensemble", "ensemble", "--receipt", "ensemble-receipt.json")
    with tempfile.TemporaryDirectory() as scratch:
        case, original = ["recipe.py:recipe", *data], f"{scratch}/original.safetensors"
        run("neural", "train", *case[:3], "-o", original)
        run("neural", "unlearn", *case, *erase, "--weights", original, "-o", "weights.safetensors")
        whole = ["recipe.py:recipe", "--data", "recipe.py:data", "--holdout", "recipe.py:unseen"]
        run("neural", "tune", *whole, "--weights", original, "--trials", 1, "-o", "plan.json")


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    with contextlib.chdir(folder):
        tables()
        networks()
