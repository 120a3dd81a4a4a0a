"""Make a sample of each format, from generated data."""

import contextlib
import pickle
import sys
import tempfile
from pathlib import Path

import safetensors.torch

import delible
from delible.neural import SISA
from tests.neural.support import points
from tests.samples import ALGORITHMS, RECIPE
from tests.store.support import customers, run

RECIPE_FILE = """from safetensors.torch import load_file
from torch.utils.data import TensorDataset

from tests.samples import RECIPE as recipe

_saved = load_file(__file__.removesuffix("recipe.py") + "points.safetensors")
data = TensorDataset(_saved["inputs"], _saved["labels"])
"""


def tables():
    rows = customers(24)
    rows.loc[5, "spend"] = None
    rows.to_csv("customers.csv", index=False)
    numbers = rows[["spend", "visits"]].fillna(0).to_numpy()
    for algorithm, estimator in ALGORITHMS.items():
        store = delible.Store.create(algorithm, "customers.csv", id="id", k=3, algorithm=algorithm)
        store.forget("person-0001", request="DSR-1", receipt=f"{algorithm}-receipt.json")
        store.export(f"{algorithm}-export.json")
        model = getattr(delible, estimator)(3).fit(numbers, ids=rows["id"])
        model.forget("person-0001")
        Path(f"{algorithm}.pickle").write_bytes(pickle.dumps(model))


def networks():
    data = points(40)
    safetensors.torch.save_file(dict(zip(("inputs", "labels"), data.tensors, strict=True)), "points.safetensors")
    Path("recipe.py").write_text(RECIPE_FILE)
    SISA(RECIPE, 2, 2).fit(data).save("ensemble")
    with tempfile.TemporaryDirectory() as scratch:
        case, original = ["recipe.py:recipe", "--data", "recipe.py:data"], f"{scratch}/original.safetensors"
        run("neural", "train", *case, "-o", original)
        run("neural", "unlearn", *case, 1, "--weights", original, "-o", "weights.safetensors")


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    with contextlib.chdir(folder):
        tables()
        networks()
