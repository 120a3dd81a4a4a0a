"""Weights and ensembles as members: pending after a request, and done after `finish`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from delible import Store, neural
from delible.folder.networks.enrolment import Enrolment
from delible.neural.commands.workbench import Workbench
from tests.folder.support import contacts, copy, email, fit, overlay, pending, person
from tests.neural.support import small
from tests.service.support import running
from tests.store.support import holders, run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::delible.neural.HardlyMovedWarning")

RECIPE = """
import json, pathlib
from delible.neural import Recipe
from tests.neural.support import points, small
recipe = Recipe(small, 3, batch_size=16, lr=0.05)
numbered = points()
def data():
    ids = json.loads(pathlib.Path("ids.json").read_text())
    rows = [{"x": x, "label": y, "who": ids[at // 2], "id": at} for at, (x, y) in enumerate(points(2 * 40))]
    return [row for row in rows if row["who"]]
unseen = [{"x": x, "label": y, "who": f"other-{at // 2}"} for at, (x, y) in enumerate(points(80, seed=1))]
"""
CASE = ["mine.py:recipe", "--data", "mine.py:data", "--id", "who"]
SISA = [*CASE, "--ensemble", "all/sisa"]
PROD = "all/prod.safetensors"


def data_has(without=(), renamed=None):
    ids = [None if number in without else (renamed or {}).get(number, person(number)) for number in range(40)]
    Path("ids.json").write_text(json.dumps(ids))


def train(output=PROD):
    return run_json("neural", "train", *CASE, "-o", output)


def sisa_fit(ensemble="all/sisa"):
    return run_json("neural", "sisa", "fit", *CASE, "--ensemble", ensemble, "--shards", 2, "--slices", 2)


def digest(path=PROD):
    return neural.load_weights(small(), path)["digest"]


def fresh_digest(*without):
    data_has(without)
    Path("fresh.safetensors.json").unlink(missing_ok=True), Path("fresh.safetensors").unlink(missing_ok=True)
    made = train("fresh.safetensors")["digest"]
    data_has()
    return made


def failed(result):
    return sorted({one["check"] for one in result["checks"] if not one["ok"]})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(RECIPE)
    data_has()
    (folder := Store("all")).init()
    return folder


def test_one_request_reaches_a_store_weights_and_an_ensemble(folder, monkeypatch):
    fit(folder, "a"), train(), sisa_fit()
    assert [(one["name"], one["guarantee"], one["people"]) for one in folder.status()["members"]] == [
        (name, "exact", 40) for name in ("a", "prod.safetensors", "sisa")
    ]
    assert folder.verify()
    with monkeypatch.context() as patch:  # a request runs no recipe
        patch.setattr("delible.neural.commands.loading._named", None)
        first = run_json("forget", "all", person(3), "--request", "R1", "--receipt", "R1.json", status=3)
        folder.forget(person(4), request="R2")
        assert pending(first) == [("R1", "prod.safetensors"), ("R1", "sisa")]
        assert failed(folder.verify(absent=person(3))) == ["absent", "pending", "tracked"]
    monkeypatch.chdir(folder.path)
    done = run_json("finish", ".")
    monkeypatch.chdir("..")
    assert [(one["erased"], one["requests"], one["guarantee"]) for one in done["finished"]] == [
        (2, ["R1", "R2"], "exact")
    ] * 2
    assert folder.verify(absent=[person(3), person(4)], receipt="R1.json").verdict == "Verified"
    assert Store.receipt("all", request="R1")["complete"]
    assert folder.report("page.html", evidence=True)
    assert "<b>2</b> people erased" in Path("page.html").read_text()
    assert not holders("all", person(3))
    assert digest() == fresh_digest(3, 4)
    data_has([3, 4])
    assert sisa_fit("fresh")["fingerprint"] == run_json("neural", "sisa", "verify", *SISA)["fingerprint"]
    assert folder.finish()["finished"] == []


def test_what_is_trained_later_leaves_out_the_barred_until_they_are_readmitted(folder):
    folder.forget([person(3)], ignore_missing=True)
    assert (train()["skipped_erased"], sisa_fit()["skipped_erased"], digest()) == (1, 1, fresh_digest(3))
    assert run_json("neural", "sisa", "add", *SISA)["rows_added"] == 0
    assert "delible readmit" in run("neural", "sisa", "add", *SISA, "--readmit", person(3), status=2).stderr
    folder.readmit(person(3), request="back")
    assert (train()["skipped_erased"], digest()) == (0, fresh_digest())
    assert run_json("neural", "sisa", "add", *SISA)["rows_added"] == 2
    assert folder.verify()


def test_finish_neither_needs_the_erased_records_nor_takes_in_new_people(folder):
    data_has([39]), train(), sisa_fit()
    folder.forget(person(3))
    data_has([3])
    assert folder.finish()["complete"]
    assert [one["people"] for one in folder.status()["members"]] == [38, 38]
    assert digest() == fresh_digest(3, 39)


@pytest.mark.parametrize("how", ["readmitted", "removed"])
def test_old_rows_go_even_if_the_person_may_return(folder, how):
    train(), sisa_fit()
    folder.forget(person(3), **{"no_bar": True, "reason": "expired"} if how == "removed" else {})
    if how == "readmitted":
        folder.readmit(person(3), request="back")
    assert [one["erased"] for one in folder.finish()["finished"]] == [1, 1]
    folder.forget(person(4)), folder.finish()
    assert digest() == fresh_digest(3, 4)
    assert (train()["skipped_erased"], run_json("neural", "sisa", "add", *SISA)["added"]) == (1, 1)


def test_a_request_during_the_training_stays_pending(folder, monkeypatch):
    record = Enrolment.record

    def late(*arguments):
        folder.forget(person(3), request="late", ignore_missing=True)
        return record(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Enrolment, "record", late)
        train()
    assert pending(folder.status()) == [("late", "prod.safetensors")]
    assert (folder.finish()["complete"], digest()) == (True, fresh_digest(3))


def test_a_finish_that_is_killed_before_its_record_is_finished_again(folder, monkeypatch):
    train(), sisa_fit(), folder.forget(person(3), request="R")
    for name in ("prod.safetensors", "sisa"):
        with monkeypatch.context() as patch:
            patch.setattr(Enrolment, "record", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                folder.finish(name)
    assert (len(folder.status()["pending"]), bool(folder.verify())) == (2, False)
    assert (folder.finish()["complete"], bool(folder.verify()), digest()) == (True, True, fresh_digest(3))


@pytest.mark.parametrize("how", [{}, {"no_bar": True, "reason": "expired"}], ids=["erased", "removed"])
def test_networks_from_a_backup_are_pending_again(folder, how):
    train(), sisa_fit()
    copy("all", "backup"), shutil.rmtree("backup/delible-register")
    folder.forget(person(3), request="R", **how), folder.finish()
    shutil.rmtree("all/sisa"), overlay("backup", "all")
    assert pending(Store.receipt("all", request="R")) == [("R", "prod.safetensors"), ("R", "sisa")]
    assert not folder.verify()
    assert (folder.finish()["complete"], digest()) == (True, fresh_digest(3))
    assert folder.verify(absent=person(3))


def test_finish_replaces_no_weights_that_delible_did_not_train(folder):
    train(), folder.forget(person(3))
    neural.save_weights(small(), PROD)
    own, result = digest(), folder.finish()
    assert (result["complete"], digest()) == (False, own)
    assert "did not train" in result.notices[0]
    assert folder.track("prod.safetensors", [person(4)], file=PROD)["complete"]


def test_a_recipe_that_fails_leaves_its_network_pending_and_not_the_others(folder):
    train()
    shutil.copy("mine.py", "other.py")
    run("neural", "train", "other.py:recipe", *CASE[1:], "-o", "all/b.safetensors")
    folder.forget(person(3), request="R"), Path("other.py").unlink()
    assert pending(run_json("finish", "all", status=3)) == [("R", "b.safetensors")]
    folder.retire("b.safetensors")
    assert (bool(folder.verify()), list(Path("all").glob("b.*"))) == (True, [])


def test_a_recipe_that_starts_from_the_members_own_weights_is_refused(folder):
    train(), folder.forget(person(3))
    warm = f"\nimport delible.neural as n\nrecipe = Recipe(lambda: (m := small(), n.load_weights(m, {PROD!r}))[0], 1)"
    Path("warm.py").write_text(RECIPE + warm)
    assert "own weights" in run("neural", "train", "warm.py:recipe", *CASE[1:], "-o", PROD, status=2).stderr


@pytest.mark.parametrize("name", ["copy.safetensors", "deep/model.pt", "no-suffix", "torch.save", "m.onnx"])
def test_weights_that_are_no_member_fail_until_they_are_tracked(folder, name):
    train(), (path := Path("all", name)).parent.mkdir(exist_ok=True)
    torch.save(small().state_dict(), path) if name in ("deep/model.pt", "torch.save") else shutil.copy(PROD, path)
    assert failed(folder.verify()) == ["weights"]
    assert name in folder.forget("x", ignore_missing=True).receipt["not_covered"][1]
    folder.track("theirs", [person(1)], file=path)
    assert folder.verify()


def test_an_ensemble_from_before_the_register_is_pending_until_its_own_command_runs(folder):
    Path("old").mkdir(), sisa_fit("old/sisa")
    assert pending(run_json("forget", "old", person(3), "--request", "R", status=3)) == [("R", "sisa")]
    assert not Store("old").finish()["complete"]
    run("neural", "sisa", "forget", *CASE, person(3), "--ensemble", "old/sisa", "--receipt", "own.json")
    assert Store("old").verify(absent=person(3), receipt="own.json")
    shutil.copy(next(Path("old/sisa").glob("*.safetensors")), "old/sisa/kept.bak")
    assert failed(Store("old").verify()) == ["files"]
    assert "kept.bak" in run("retire", "old", "sisa", status=2).stderr


def test_positions_mean_nobody_in_a_folder(folder):
    numbered = ["mine.py:recipe", "--data", "mine.py:numbered"]
    assert "--id" in run("neural", "train", *numbered, "-o", PROD, status=2).stderr
    assert "--id" in run("neural", "sisa", "fit", *numbered, "--ensemble", "all/sisa", status=2).stderr


def test_networks_are_reached_by_email_and_by_the_link_to_one(folder):
    folder.link(contacts(), id="id", columns=["email"])
    train(), data_has(renamed={number: email(number) for number in range(40)}), train("all/mail.safetensors")
    assert len(folder.forget(email(3), by="email")["pending"]) == 2
    assert folder.finish("mail.safetensors")["complete"]
    data_has()
    assert folder.finish()["complete"]
    assert digest() == digest("all/mail.safetensors") == fresh_digest(3)


@pytest.mark.parametrize(("ids", "gone"), [({3: "7", 4: "007"}, [3]), ({4: "7.0"}, [4])])
def test_a_lookalike_counts_as_the_person_unless_the_network_has_both(folder, ids, gone):
    data_has(renamed=ids), train()
    for _ in range(2):
        folder.forget("7"), folder.finish()
    assert folder.verify()
    assert digest() == fresh_digest(*gone)


def test_an_erasure_by_a_plan_is_never_called_verified(folder):
    train(), folder.forget(person(3), request="R")
    neural.UnlearningPlan("finetune", {"epochs": 1}, "", {}, []).save("plan.json")
    assert folder.finish("prod.safetensors", plan="plan.json")["finished"][0]["guarantee"] == "approximate"
    folder.forget(person(4), request="S")
    assert folder.finish()["finished"][0]["method"] == "finetune"
    result, receipt = folder.report("page.html", evidence=True), Store.receipt("all", request="R")
    assert "verified" not in (Path("page.html").read_text() + run("verify", "all").stdout).lower()
    assert (bool(result), result.approximate, receipt["approximate"]) == (True, *[["prod.safetensors"]] * 2)
    assert receipt["statement"].startswith("In prod.safetensors: The erasure by finetune is approximate")
    assert failed(folder.verify(absent=person(3))) == ["absent"]
    folder.forget(person(5)), data_has([5])
    assert folder.finish()["finished"][0]["method"] == "retrain"
    assert (folder.verify(absent=person(3)).verdict, digest()) == ("Verified", fresh_digest(3, 4, 5))


def test_a_leak_that_the_audit_finds_makes_a_member_pending(folder, monkeypatch):
    train(), shutil.copy(PROD, "original.safetensors"), folder.forget(person(3), request="R")
    neural.UnlearningPlan("finetune", {"epochs": 1}, "", {}, []).save("plan.json")
    folder.finish("prod.safetensors", plan="plan.json")
    audit = ["audit", *CASE, "--unseen", "mine.py:unseen", "--weights", PROD, "--original", "original.safetensors"]
    run(*audit, person(9), status=1)
    assert "not been audited" in Store.receipt("all", request="R")["statement"]
    verdict = run_json(*audit, person(3), status=1)["verdict"]
    assert f"verdict is {verdict}" in Store.receipt("all", request="R")["statement"]
    honest = Workbench.audit
    monkeypatch.setattr(Workbench, "audit", lambda *some, **how: replace(honest(*some, **how), verdict="leak_found"))
    run(*audit, person(3), status=1)
    assert not folder.verify()
    assert (folder.finish()["finished"][0]["method"], digest()) == ("retrain", fresh_digest(3))


@pytest.mark.parametrize("place", ["all", "."])
def test_unlearn_signs_a_receipt_that_says_first_what_is_approximate(folder, place):
    train(source := f"{place}/0.safetensors")
    request = ["neural", "unlearn", *CASE, person(3), "--weights", source, "-o", (out := f"{place}/1.safetensors")]
    run(*request, "--method", "shrink", "--unseen", "mine.py:unseen", "--receipt", "r.json", "--request", "R")
    run("key", out, "-o", "public.pem")
    first = run("receipt", "r.json", "--key", "public.pem").stdout.splitlines()[0]
    receipt = json.loads(Path("r.json").read_text())
    assert first == receipt["statement"]
    assert ("is approximate" in first, f"verdict is {receipt['audit']}" in first) == (True, True)
    assert (list(receipt)[2], receipt["digest"], receipt["rows_removed"]) == ("guarantee", digest(out), 2)
    Path("forged.json").write_text(json.dumps(receipt | {"guarantee": "exact"}))
    run("receipt", "forged.json", "--key", "public.pem", status=1)
    assert "already exists" in run(*request, "--receipt", "r.json", status=2).stderr
    assert place == "." or folder.verify(receipt="r.json")


def test_unlearned_weights_hold_whom_their_source_held(folder):
    train(), folder.forget([person(3), person(4)], request="R"), data_has([4])
    run("neural", "unlearn", *CASE, person(5), "--weights", PROD, "-o", "all/next.safetensors", "--method", "shrink")
    assert pending(folder.status()) == [("R", "next.safetensors"), ("R", "prod.safetensors")]
    assert folder.status()["members"][0]["people"] == 38
    assert (folder.finish()["complete"], digest("all/next.safetensors")) == (True, fresh_digest(3, 4, 5))


def test_without_a_register_training_again_honours_the_list_beside_the_old_weights(folder):
    train("0.safetensors")
    run("neural", "unlearn", *CASE, person(3), "--weights", "0.safetensors", "-o", "1.safetensors")
    for ids in (CASE, CASE[:-2]):
        again = run_json("neural", "train", *ids, "-o", "1.safetensors")
        assert (again["rows"], again["digest"]) == (78, fresh_digest(3))
    numbered = ["neural", "train", "mine.py:recipe", "--data", "mine.py:numbered", "-o", "1.safetensors"]
    assert "cannot be found" in run(*numbered, status=2).stderr


def test_the_service_runs_no_recipe_and_its_page_says_what_is_approximate(folder, monkeypatch):
    fit(folder, "a"), train()
    neural.UnlearningPlan("finetune", {"epochs": 1}, "", {}, []).save("plan.json")
    with running(folder.path) as client:
        with monkeypatch.context() as patch:
            patch.setattr("delible.neural.commands.loading._named", None)
            assert pending(client.erase(person(3), "R").json()) == [("R", "prod.safetensors")]
        folder.finish("prod.safetensors", plan="plan.json")
        assert "Complete, but approximate" in client.get("/request?reference=R").text
        assert "Verified" not in client.post("/api/verify", json={}).json()["verdict"]


def test_a_member_is_not_trained_again_under_other_ids(folder):
    train(), folder.forget(person(3))
    for verb in (
        ["train", *CASE[:-2], "-o", PROD],
        ["unlearn", *CASE[:-2], 5, "--weights", PROD, "-o", "1.safetensors"],
    ):
        assert "named by key who" in run("neural", *verb, status=2).stderr


def test_whom_weights_from_elsewhere_had_unlearned_is_not_verified_absent(folder):
    request = ["neural", "unlearn", *CASE, "--method", "shrink", "--weights"]
    train("0.safetensors"), run(*request, "0.safetensors", person(3), "-o", "1.safetensors")
    run(*request, "1.safetensors", person(4), "-o", PROD)
    assert failed(folder.verify(absent=person(3))) == ["absent"]
