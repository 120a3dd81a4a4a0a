"""What a release saved opens whole, and goes on erasing. None of the digests here may ever change."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from torch.utils.data import Subset

from delible import InputError, Store, neural
from delible.neural.commands.loading import open_dataset
from tests.neural.support import digest
from tests.samples import ALGORITHMS, RECIPE
from tests.store.support import run_json

# Without person 1, as saved; and then without person 2 as well.
STORES = {
    "kmeans": (
        "da04f488389a0901349b753ce8653bdc4f8e970680a8beb7c5fb897ffb1c318a",
        "f40026918be77b3495862e2d74fbefedce5351fddf7039e7e1b247fe0b48f218",
    ),
    "quantized": (
        "78d9c7e40656b760ddacb064d07781098a4d926277b382c92debe560c469996d",
        "4f0c554939f5c98ba7995f019f45dc8da103c52284d90dbb2a7d294f14ed21e6",
    ),
    "divide": (
        "645d1fc694b98d1e81d9cf185d3f20aa7bebee34bf7bcea78042519e6dc1adc0",
        "d71492ec53ddc9f10a4ac12552472b5801b2e95e921061e6289db1ef236c699e",
    ),
}
ESTIMATORS = {
    "kmeans": (
        "63583878b09bfe94bf5455f1e5d6b43ab03fb277ffcdae96046b8ac0df054fdb",
        "4bd994ffb769029a947ab13694fcd216e43ea17a67c236bcb471f7c549a03b59",
    ),
    "quantized": (
        "6796b312040383da5ace1e36fd15b4f3f6bc8955e1db895c8f674eda23abee2d",
        "c489f19104541a7334f2a42cd5ab03fc5e4ca5e7ecb198f80e88dfe921a26d50",
    ),
    "divide": (
        "7bef81854091ba0f3966c9ab30ff9047973a6b1284d5e646b767210831291cb0",
        "dbf6432ceec518fc3c20701e80afe4ceb6759c81658941de1296d473f2c84d46",
    ),
}
ENSEMBLE = "6a9454cbee43323299c4ff6aaa5df80f883e5546d7d4e7055b26ff2f7a7630b1"
WEIGHTS = "ea40987f17882fe1395afab787f1c79a09383f400b3c96033111063103da2a44"


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "samples"))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_store_its_log_and_its_receipt(algorithm):
    store, (saved, later), receipt = Store.open(algorithm), STORES[algorithm], f"{algorithm}-receipt.json"
    assert store.show()["fingerprint"] == json.loads(Path(receipt).read_text())["fingerprint"] == saved
    assert store.verify(absent="person-0001", receipt=receipt)
    result = store.forget(["person-0001", "person-0002"])
    assert (result["already_erased"], result["erased"], result["fingerprint"]) == (1, 1, later)
    assert [entry.get("request") for entry in store.log()] == [None, "DSR-1", None]
    assert store.verify(absent=["person-0001", "person-0002"], receipt=receipt)
    with pytest.raises(InputError, match="readmit"):
        store.add("customers.csv")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_new_store_of_the_same_records_has_the_same_fingerprint(algorithm):
    pd.read_csv("customers.csv", dtype=str).drop([1, 2]).to_csv("kept.csv", index=False)
    store = Store.create("new", "kept.csv", id="id", k=3, algorithm=algorithm)
    assert store.show()["fingerprint"] == STORES[algorithm][1]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_export_assigns_as_its_store_does(algorithm):
    assigned = Store.open(f"{algorithm}-export.json").predict("customers.csv")
    assert assigned == Store.open(algorithm).predict("customers.csv")
    assert set(assigned["cluster"].to_pylist()) == {0, 1, 2}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_pickled_estimator(algorithm):
    model, (saved, later) = pickle.loads(Path(f"{algorithm}.pickle").read_bytes()), ESTIMATORS[algorithm]
    assert model.fingerprint() == saved
    model.forget("person-0002")
    kept = pd.read_csv("customers.csv").drop([1, 2]).fillna(0)
    fresh = clone(model).fit(kept[["spend", "visits"]].to_numpy(), ids=kept["id"])
    assert model.fingerprint() == fresh.fingerprint() == later
    assert model.verify()


def test_an_ensemble():
    """Training's bits vary with the machine, so every shard is made to start again before it is compared."""
    data = open_dataset("recipe.py:data", None)
    ensemble = neural.SISA.load("ensemble", RECIPE, data)
    assert ensemble.fingerprint() == ENSEMBLE
    assert (ensemble.predict_logits(data).argmax(1) == data.tensors[1].numpy()).mean() > 0.6
    late, early = 35, [6, 7]
    assert ensemble.forget(late) == (1, 1, 1)  # from a saved optimiser's state
    assert ensemble.forget(early) == (2, 2, 4)
    kept = np.setdiff1d(np.arange(len(data)), [late, *early]).tolist()
    assert ensemble.fingerprint() == neural.SISA(RECIPE, 2, 2).fit(Subset(data, kept), ids=kept).fingerprint()


def test_weights_remember_whom_they_forgot():
    record = neural.load_weights(model := RECIPE.build(), "weights.safetensors")
    assert digest(model) == record["digest"] == WEIGHTS
    assert record == json.loads(Path("weights.safetensors.json").read_text())
    case = ["recipe.py:recipe", "--data", "recipe.py:data", "--method", "retrain"]
    made = run_json("neural", "unlearn", *case, 2, "--weights", "weights.safetensors", "-o", "next.safetensors")
    assert made["digest"] == digest(RECIPE.fit(Subset(open_dataset("recipe.py:data", None), [0, *range(3, 40)])))
