"""The neural and audit commands."""

import numpy as np
import pytest

from benchmarks.simulated import no_leak
from tests.store.support import run, run_json

RECIPE = """
from tests.neural.support import SMALL as recipe, points
train, unseen = points(), points(60, seed=1)
train.ids = [f"img{number}" for number in range(97)]
def broken():
    return 1 / 0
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


def test_audit_and_compare_from_a_recipe(here):
    request = [*CASE, "--ids-file", "ids.txt"]
    (here / "ids.txt").write_text("\n".join(f"img{number}" for number in range(30)))
    run("neural", "unlearn", *request, "--weights", "0.safetensors", "-o", "1.safetensors")
    request += ["--unseen", "mine.py:unseen"]
    models = ["--weights", "1.safetensors", "--original", "0.safetensors", "--references", 2, "--same-method"]
    result = run_json(
        "audit", *request, *models, "--max-accuracy-drop", 0.2, "--cache", "cache", "-o", "audit.html", status=1
    )
    assert (result["verdict"], result["settings"]["models"]["references"]) == ("inconclusive", 2)
    assert result["at_risk"][0]["id"] in (here / "audit.html").read_text()
    request += ["--weights", "0.safetensors", "--methods", "shrink,neggrad,obfuscate"]
    options = ["shrink.epochs=1", "epochs=2", "flatten=all", "max_flatten_epochs=1"]
    rows = run_json("neural", "compare", *request, *(f"--option={one}" for one in options))["models"]
    assert [row["method"] for row in rows[:2]] == ["original", "retrain"]
    assert {row["method"]: row["options"]["epochs"] for row in rows[2:4]} == {"shrink": 1, "neggrad": 2}
    assert (rows[4]["method"], rows[4]["verdict"], rows[4].keys()) == ("obfuscate", None, rows[0].keys())
    for option in ("epocs=1", "ssd.alpha=1", "shrink.cap=1"):
        assert (
            option[:-2].removeprefix("shrink.")
            in run("neural", "compare", *request, "--option", option, status=2).stderr
        )


def test_only_no_leak_found_exits_with_0(tmp_path):
    case, path = no_leak(1, 300, 300), tmp_path / "logits.npz"
    original = case["candidate"] + 2 * np.eye(5)[case["labels"]] * (np.arange(600) < 300)[:, None]
    for status, text, more in [
        (0, "no_leak_found", "original"),
        (1, "inconclusive", "retrained"),
        (2, "orignal", "orignal"),
    ]:
        np.savez(path, **case, **{more: original})
        assert text in run("audit", path, status=status).output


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
