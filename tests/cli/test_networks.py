"""The neural commands."""

import numpy as np
import pytest

from delible import Store, neural
from delible.neural.commands.loading import open_backbone
from tests.neural.support import points, small
from tests.store.support import run, run_json

RECIPE = """
from tests.neural.support import SMALL as recipe, points
train, unseen = points(), points(60, seed=1)
train.ids = [f"img{number}" for number in range(97)]
def broken():
    return 1 / 0
from tests.neural.support import points, small as backbone
people = [{"x": x, "label": "abc"[y], "who": f"p{at // 2}"} for at, (x, y) in enumerate(train)]
others = people[:1:-1]
"""
CASE = ["mine.py:recipe", "--data", "mine.py:train"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(RECIPE)
    assert run_json("neural", "train", *CASE, "-o", "0.safetensors")["after"]["dataset"] > 0.8
    return tmp_path


def test_a_second_request_does_not_teach_the_first_persons_records_again(here):
    first = run_json(
        "neural", "unlearn", *CASE, "img17", "--weights", "0.safetensors", "-o", "1.safetensors", "--option", "epochs=2"
    )
    assert (first["guarantee"], len(first["history"])) == ("approximate", 2)
    run("neural", "obfuscate", *CASE, "--weights", "1.safetensors", "-o", "2.safetensors")
    again = ["neural", "unlearn", *CASE, "--method", "retrain", "img18"]
    second = run_json(*again, "--weights", "2.safetensors", "-o", "3.safetensors")
    assert second["digest"] == run_json(*again, "img17", "--weights", "0.safetensors", "-o", "4.safetensors")["digest"]
    assert "img17" not in (here / "3.safetensors.json").read_text()
    assert not list(here.glob("*.checkpoint"))
    run("neural", "logits", *CASE, "--weights", "3.safetensors", "-o", "z.npz")
    with np.load("z.npz") as saved:
        assert (saved["logits"].shape, saved["ids"][17]) == ((97, 3), "img17")


def test_a_request_and_its_time_are_recorded_with_the_weights(here):
    request = ["img17", "--weights", "0.safetensors", "-o", "1.safetensors", "--request", "DSR-7"]
    printed = run_json("neural", "unlearn", *CASE, *request, "--option", "epochs=1")
    made = neural.load_weights(small(), "1.safetensors")["made"]
    assert (made["request"], made["time"]) == (printed["request"], printed["time"])
    assert (made["request"], made["time"][:2]) == ("DSR-7", "20")


def test_a_plan_stands_for_a_method_and_its_options(here):
    neural.UnlearningPlan("finetune", {"epochs": 2}, "", {}, []).save("plan.json")
    request = ["neural", "unlearn", *CASE, "img17", "--weights", "0.safetensors", "-o", "1.safetensors"]
    made = run_json(*request, "--plan", "plan.json")
    assert made["digest"] == run_json(*request, "--method", "finetune", "--option", "epochs=2")["digest"]
    assert "not both" in run(*request, "--plan", "plan.json", "--method", "shrink", status=2).stderr


def test_a_store_on_a_backbones_features_forgets_exactly(here):
    for data in ("people", "others"):
        run("neural", "features", "mine.py:backbone", "--data", f"mine.py:{data}", "--id", "who", "-o", "f.parquet")
        fresh = run_json(
            "fit", "f.parquet", "--id", "id", "--target", "label", "--algorithm", "linear", "--store", data
        )
    assert run_json("forget", "people", "p0", "--receipt", "receipt.json")["fingerprint"] == fresh["fingerprint"]
    assert run_json("verify", "people", "--absent", "p0", "--receipt", "receipt.json")["ok"]
    rows = neural.features(open_backbone("mine.py:backbone")[0], points())
    assert Store("people").predict(rows[:1:-1])[1] == Store("people").predict("f.parquet")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train mine.py --data mine.py:train -o m.safetensors", "file.py:name"),
        ("train mine.py:nothing --data mine.py:train -o m.safetensors", "nothing named"),
        ("train mine.py:recipe --data mine.py:broken -o m.safetensors", "line 6: ZeroDivisionError"),
        ("train mine.py:recipe --data nowhere -o m.safetensors", "does not exist"),
        ("train mine.py:recipe --data mine.py:train -o m.pt", "must end in .safetensors"),
        ("unlearn mine.py:recipe img1 --data mine.py:train --weights 0.safetensors -o 0.safetensors", "input too"),
        (
            "unlearn mine.py:recipe img1 --data mine.py:train --weights mine.py -o 1.safetensors",
            "not a plain state dict",
        ),
        ("unlearn mine.py:recipe 1 --data mine.py:train --weights 0.safetensors -o 1.safetensors", "unknown id"),
        (
            "compare mine.py:recipe img1 --data mine.py:train --weights 0.safetensors --unseen mine.py:train",
            "no part in",
        ),
    ],
)
def test_a_mistake_gets_a_message(here, command, message):
    assert message in run("neural", *command.split(), status=2).stderr
