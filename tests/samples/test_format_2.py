"""What delible 0.2 saved opens whole, and goes on erasing. None of the digests here may ever change."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

from delible import Store, neural
from delible.neural.commands.loading import open_dataset
from tests.neural.support import digest
from tests.samples import ESTIMATORS, HEAD, RECIPE, STORES, arrays
from tests.store.support import failed, run_json

# The first 24 digits, without person 1 as saved; and then without person 2 as well. Other libraries' models have none.
FINGERPRINTS = {
    "stores/segments": ("ffa7119b58ea7528e472554e", "2d8684579aa155901319e01b"),
    "stores/forest": ("28050ecfbed4e6379c8678fe", "f39b032f92727d12e0cfe73d"),
    "stores/forest-values": ("3565720b8c4ed4d8c0db3b2b", "eb0d57a32c9557f3963893fc"),
    "stores/logistic": ("9eb75dde0651c8de18de31b6", "d8838d80a84fcaecdf300f2e"),
    "stores/ridge": ("68ba2b6798ddf65eee7d6c1d", "070aadf5441ef3f47d666a6c"),
    "kmeans": ("7b1cd5e7f502de839787d66b", "13f85c1d64b4f832f0eb291c"),
    "forest": ("30dd91d0ea50bd72a90c28c6", "22dcabb870c96ee6da994015"),
    "forest-values": ("783c24788fc18172e41fcdc6", "6505e89469c3e572b318ece3"),
    "logistic": ("5a082c2a540d5ca1b0c7ada5", "4c84dd70b12522c2e0515002"),
    "ridge": ("5020137fb169ef462383bb0a", "be23f836956ab5de6119bc52"),
    "ridge-classes": ("b6ce6da2300d0f5ccfd7359e", "55df8bad71b30e1f0d482a59"),
}
ENSEMBLE = "79053f596f79f98ea04d726a5f0731318e9a6b038a26ab9341b6a20afd2968b4"
WEIGHTS = "047ed63dc24ce43b5c7077c433ee8faff46243e07742f41948fadf88fcfbce08"
DATA = ["--data", "recipe.py:kept", "--id", "owner"]


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "samples"))


def test_a_folder_of_stores_and_its_receipt():
    folder = Store.open("stores")
    assert Store.receipt("receipt.json", key="public.pem")
    assert folder.key() == Path("public.pem").read_text()
    result = folder.forget(["person-0001", "person-0002"])
    assert (result["already_erased"], result["erased"], len(result["stores"])) == (1, 1, len(STORES))
    assert failed(folder.verify(absent=["person-0001", "person-0002"], receipt="receipt.json")) == {}


@pytest.mark.parametrize("name", STORES)
def test_a_store_its_log_and_its_export(name):
    store = Store.open(f"stores/{name}")
    assert [entry["action"] for entry in store.log()] == ["fit", "update", "repair", "forget"]
    assert store.predict("customers.csv") == Store.open(f"{name}-export.json").predict("customers.csv")
    saved, later = store.export()["fingerprint"], store.forget("person-0002")["fingerprint"]
    assert name == "lightgbm" or (saved[:24], later[:24]) == FINGERPRINTS[f"stores/{name}"]
    kept = pd.read_csv("customers.csv", dtype=str).drop([1, 2])
    assert Store.create("new", kept, id="id", **STORES[name]).export()["fingerprint"] == later
    assert store.update("customers.csv")["skipped_erased"] == 2


def test_an_export_in_lightgbms_format():
    own, as_json = (Store.open(f"lightgbm-export.{suffix}").predict("customers.csv") for suffix in ("txt", "json"))
    assert own == as_json


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator(name):
    model = pickle.loads(Path(f"{name}.pickle").read_bytes())
    saved = model.fingerprint()
    model.forget("person-0002")
    assert name == "sharded" or (saved[:24], model.fingerprint()[:24]) == FINGERPRINTS[name]
    X, y, weights, ids = arrays(model, without=[1, 2])
    assert model.ids_.tolist() == ids.tolist()
    if name != "sharded":  # its other shard was fitted by the scikit-learn of the time
        assert model.fingerprint() == clone(model).fit(X, y, weights, ids=ids).fingerprint()
    assert len(model.predict(X)) == len(X)


def test_an_ensemble_with_frozen_weights_and_a_log():
    assert neural.SISA.load("ensemble", HEAD).fingerprint() == ENSEMBLE
    run_json("key", "ensemble", "-o", "ensemble.pem")
    assert Store.receipt("ensemble-receipt.json", key="ensemble.pem")
    result = run_json("neural", "sisa", "forget", "recipe.py:head", "u1", "u2", *DATA, "--ensemble", "ensemble")
    assert (result["already_erased"], result["erased"], result["rows"]) == (1, 1, 26)


def test_weights_remember_whom_they_forgot_and_a_plan_is_followed():
    record = neural.load_weights(model := RECIPE.build(), "weights.safetensors")
    assert digest(model) == record["digest"] == WEIGHTS
    assert record["made"]["request"] == "DSR-1"
    assert json.loads(Path("plan.json").read_text())["method"] == "retrain"
    data = open_dataset("recipe.py:kept", None)
    made = neural.unlearn(model, data, ["u2"], ids="owner", recipe=RECIPE, plan="plan.json").model
    assert digest(made) == digest(RECIPE.fit([one for one in data if one["owner"] not in ("u1", "u2")]))
