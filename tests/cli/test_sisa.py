"""The SISA commands, with their log, receipts and checks."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from delible import InputError, neural
from delible.cli.sisa import sisa
from delible.evidence.log import Log
from delible.neural.commands.loading import open_dataset, open_recipe
from delible.neural.sisa import files as sisa_folder
from tests.neural.support import Killed
from tests.store.support import files, holders

RECIPE = """
from delible.neural import Recipe
from tests.neural.support import points, small
recipe = Recipe(small, 2)
more = [{"x": x, "label": y, "who": f"person-{at // 2:02}"} for at, (x, y) in enumerate(points(40))]
train = more[:36]
without = [row for row in train if row["who"] != "person-03"]
"""


def run(verb, *words, data="train", ensemble="saved", status=0):
    common = [] if verb == "log" else ["mine.py:recipe", "--data", f"mine.py:{data}", "--id", "who"]
    sizes = ["--shards=2", "--slices=2"] * (verb == "fit")
    result = CliRunner().invoke(
        sisa, [verb, *common, "--ensemble", ensemble, *sizes, *words, "--json"], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def failed(*words, **options):
    return [one["check"] for one in run("verify", *words, status=1, **options)["checks"] if not one["ok"]]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(RECIPE)
    run("fit")
    return tmp_path


def test_an_erasure_gives_a_fresh_fit_a_receipt_and_a_log_entry(here):
    request = ["person-03", "--request", "DSR-1", "--receipt", "receipt.json"]
    result, receipt = run("forget", *request), (here / "receipt.json").read_text()
    assert (result["erased"], result["rows_removed"], result["rows"]) == (1, 2, 34)
    assert result["fingerprint"] == run("fit", data="without", ensemble="twin")["fingerprint"]
    assert result["fingerprint"] == json.loads(receipt)["fingerprint"]
    assert not holders(here / "saved", "person-03")
    assert run("verify", "--absent", "person-03", "--receipt", "receipt.json")["ok"]
    assert failed("--absent", "person-04", "--receipt", "receipt.json") == ["absent", "receipt"]
    assert failed("--receipt", "receipt.json", ensemble="twin") == ["receipt"]
    assert run("forget", *request)["already_erased"] == 1
    assert "not this request's" in run("forget", "person-04", *request, status=2)["error"]
    assert (here / "receipt.json").read_text() == receipt
    assert [(one["action"], one.get("request")) for one in run("log")["entries"]] == [
        ("fit", None),
        ("forget", "DSR-1"),
    ]


def test_adding_leaves_out_the_erased_unless_they_are_readmitted():
    run("forget", "person-03")
    result = run("add", data="more")
    assert (result["rows_added"], result["added"], result["skipped_erased"]) == (4, 2, 1)
    assert "must have all kept records" in run("add", status=2)["error"]
    result = run("add", "--readmit", "person-03", data="more")
    assert result["fingerprint"] == run("fit", data="more", ensemble="twin")["fingerprint"]
    assert run("verify", data="more")["ok"]


@pytest.mark.parametrize(
    "words",
    [["person-03", "nobody"], ["person-03", "--receipt", "saved/r.json"], ["person-03", "--receipt", "no/r.json"]],
)
def test_a_refused_request_changes_nothing(here, words):
    before = files(here / "saved")
    run("forget", *words, status=2)
    assert files(here / "saved") == before


def test_states_from_a_backup_fail_and_stop_further_changes(here):
    shutil.copytree("saved", "backup", ignore=shutil.ignore_patterns("log"))
    run("forget", "person-03")
    shutil.copytree("backup", "saved", dirs_exist_ok=True)
    assert failed() == ["log", "erased"]
    error = run("forget", "person-04", status=2)["error"]
    assert "erased people may be back" in error
    assert "repair" not in error


def test_verify_fails_on_a_stray_file_a_damaged_state_or_missing_records(here):
    assert failed(data="without") == ["refit"]
    shutil.copy("saved/sisa.json", "saved/sisa.json.bak")
    assert failed() == ["files"]
    (here / "saved/sisa.json.bak").unlink()
    min((here / "saved").glob("*.safetensors")).write_bytes(b"")
    assert failed() == ["files"]


def test_verify_fails_if_the_weights_did_not_really_forget(monkeypatch):
    def unlist(self, places, firsts, machine):
        self._places = places

    with monkeypatch.context() as patch:
        patch.setattr(neural.SISA, "_retrain", unlist)
        run("forget", "person-03")
    assert failed("--absent", "person-03") == ["refit"]


@pytest.mark.parametrize(("owner", "step", "erased"), [(sisa_folder, "write", 1), (Log, "confirm", 0)])
def test_a_killed_erasure_is_finished_by_the_same_command(here, monkeypatch, owner, step, erased):
    def kill(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, kill)
        with pytest.raises(Killed):
            run("forget", "person-03", "--receipt", "receipt.json")
    assert run("forget", "person-03", "--receipt", "receipt.json")["erased"] == erased
    assert run("verify", "--absent", "person-03", "--receipt", "receipt.json")["ok"]


def test_an_ensemble_from_python_gains_a_log_and_then_cannot_be_saved_over():
    recipe, data = open_recipe("mine.py:recipe"), open_dataset("mine.py:train", None)
    (ensemble := neural.SISA(recipe, 2, 2).fit(data, ids="who")).save("mine")
    run("forget", "person-03", ensemble="mine")
    assert run("verify", ensemble="mine")["ok"]
    with pytest.raises(InputError, match="has a log"):
        ensemble.save("mine")
