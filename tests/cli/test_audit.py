"""`delible audit`, `delible neural compare` and `delible neural tune`."""

import hashlib
import json
import re

import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.simulated import memorised, no_leak
from tests.store.support import run, run_json

RECIPE = """
from tests.neural.support import SMALL as recipe, points
train, unseen = points(), points(60, seed=1)
train.ids = [f"img{number}" for number in range(97)]
"""
CASE = ["mine.py:recipe", "--data", "mine.py:train"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(RECIPE)
    (tmp_path / "ids.txt").write_text("\n".join(f"img{number}" for number in range(30)))
    run("neural", "train", *CASE, "-o", "0.safetensors")
    return tmp_path


def test_an_audit_of_weights_carries_their_request_and_digests_and_no_id(here):
    request = [*CASE, "--ids-file", "ids.txt"]
    made = run_json(
        "neural", "unlearn", *request, "--weights", "0.safetensors", "-o", "1.safetensors", "--request", "DSR-7"
    )
    request += ["--unseen", "mine.py:unseen", "--weights", "1.safetensors", "--original", "0.safetensors"]
    options = ["--references", 2, "--same-method", "--cache", "cache", "--probe", "--max-accuracy-drop", 0.2]
    result = run_json("audit", *request, *options, "-o", "audit.html", status=1)
    assert (result["verdict"], result["settings"]["models"]["references"]) == ("inconclusive", 2)
    assert result["settings"]["probes"] == ["relearned", "new head"]
    assert {one["id"] for one in result["people"]} == {f"img{number}" for number in range(30)}
    assert result["at_risk"][0]["id"] == f"img{result['at_risk'][0]['row']}"
    page = re.sub(r"<img[^>]*>|img-src|img \{", "", (here / "audit.html").read_text())
    assert all(text in page for text in ("DSR-7", made["digest"], made["original_digest"]))
    assert "img" not in page


def test_compare_ranks_methods_and_lists_a_failure_last(here):
    request = [*CASE, "--ids-file", "ids.txt", "--unseen", "mine.py:unseen", "--weights", "0.safetensors"]
    request += ["--methods", "obfuscate,shrink,neggrad", "--probe"]
    options = ["shrink.epochs=1", "epochs=2", "flatten=all", "max_flatten_epochs=1"]
    rows = run_json("neural", "compare", *request, *(f"--option={one}" for one in options))["models"]
    assert [row["method"] for row in rows[:2]] == ["original", "retrain"]
    assert {row["method"]: row["options"]["epochs"] for row in rows[2:4]} == {"shrink": 1, "neggrad": 2}
    assert (rows[4]["method"], rows[4]["verdict"], rows[4].keys()) == ("obfuscate", None, rows[0].keys())
    for option in ("epocs=1", "ssd.alpha=1", "shrink.cap=1"):
        refusal = run("neural", "compare", *request, "--option", option, status=2).stderr
        assert option[:-2].removeprefix("shrink.") in refusal


def test_tune_writes_a_plan_that_unlearn_follows(here):
    request = [*CASE, "--weights", "0.safetensors"]
    tune = ["neural", "tune", *request, "--holdout", "mine.py:unseen", "-o"]
    assert "must end in .json" in run(*tune, "0.safetensors.json", status=2).stderr
    assert run_json(*tune, "plan.json") == json.loads((here / "plan.json").read_text())
    made = run_json("neural", "unlearn", *request, "img3", "--plan", "plan.json", "-o", "1.safetensors")
    assert (made["method"], made["guarantee"]) == ("retrain", "exact")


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


def test_probabilities_are_declared_in_the_file_or_by_a_flag(tmp_path):
    case, path = no_leak(1, 50, 50), tmp_path / "outputs.npz"
    case["candidate"] = softmax(case["candidate"], axis=1).round(3)
    np.savez(path, **case)
    assert "--probabilities" in run("audit", path, status=2).stderr
    flagged = run_json("audit", path, "--probabilities", status=1)
    assert flagged["digests"]["candidate"] == [hashlib.sha256(case["candidate"].tobytes()).hexdigest()]
    np.savez(path, **case, probabilities=True)
    assert run_json("audit", path, status=1) == flagged
    np.savez(path, **case, probabilities=case["candidate"])
    assert "True or False" in run("audit", path, status=2).stderr


def test_ids_are_shown_only_if_asked_for_and_stay_text(tmp_path):
    case, path, page = memorised(1, 40, 40, left=1), tmp_path / "logits.npz", tmp_path / "audit.html"
    np.savez(path, **case | {"groups": [f"<b>secret{one}" for one in case["groups"]]})
    said = run("audit", path, "-o", page, "--request", "<i>R1", status=1).output
    assert "person 1 " in said
    assert "secret" not in said + page.read_text()
    assert re.search(r"&lt;i&gt;R1.*Written 20\d\d-\d\d-\d\d", page.read_text())
    assert "<b>secret0 " in run("audit", path, "-o", page, "--name-people", status=1).output
    assert re.search(r"&lt;b&gt;secret0<.*\n.*\n.*may have been left in", page.read_text())
