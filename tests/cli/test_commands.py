"""The command line as a user and a script see it."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.store.support import customers, files, run, run_json


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("customers.csv", index=False)
    return tmp_path


def test_the_workflow_in_json(here):
    fitted = run_json("fit", "customers.csv", "--id", "id", "-k", 3, "--store", "s", "--exclude", "joined,member")
    assert (fitted["rows"], fitted["subjects"], fitted["columns"]) == (120, 120, ["spend", "visits", "city"])
    assert run_json("show", "s") == fitted
    gone = run_json("forget", "s", "person-0001", "--ids-file", "-", "--receipt", "r.json", stdin="person-0002\r\n")
    assert (gone["erased"], gone["rows"]) == (2, 118)
    assert run_json("verify", "s", "--absent", "person-0001", "person-0002", "--receipt", "r.json")["ok"]
    assert not run_json("verify", "s", "--absent", "person-0001", "person-0003", status=1)["ok"]
    customers()[1:3].to_csv("back.csv", index=False)
    assert "--readmit" in run_json("add", "s", "back.csv", status=2)["error"]
    assert run_json("add", "s", "back.csv", "--readmit")["fingerprint"] == fitted["fingerprint"]
    assert [entry["action"] for entry in run_json("log", "s")["entries"]] == ["fit", "forget", "add"]
    run_json("export", "s", "-o", "model.json")
    for model in ("s", "model.json"):
        assert run_json("predict", model, "customers.csv", "-o", f"{model}.csv")["rows"] == 120
    assert (here / "s.csv").read_text() == (here / "model.json.csv").read_text()
    run("fit", "customers.csv", "--like", "s", "--store", "again")
    assert files("again") == files("s")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("show nowhere", "is not a store"),
        ("show customers.csv", "is not a store"),
        ("fit none.csv -k 2 --store t", "does not exist"),
        ("fit customers.csv -k 2 --store customers.csv/t", "customers.csv"),
        ("fit customers.csv -k 2 --store t --kind city", "COLUMN=KIND"),
        ("fit customers.csv -k 2 --store t --encoding klingon", "Unknown encoding"),
        ("forget store", "whom to erase"),
        ("forget store --ids-file none.txt", "No such file"),
        ("forget store -- -5", "unknown id: '-5'"),
        ("verify store --receipt customers.csv", "not a delible receipt"),
        ("verify store person-0001", "--absent"),
        ("verify store --receipt store/records", "holds no receipts"),
        ("verify store --absent x --receipt store/manifest.json store/manifest.json", "give their folder"),
        ("forget store --ids-file a.txt --ids-file b.txt", "--ids-file only once"),
        ("neural train a.py:recipe --data a --data b -o a.safetensors", "--data only once"),
        ("predict customers.csv -o out.csv", "not a delible export"),
        ("report store -o no/such/page.html", "folder does not exist"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(here, store, command, message):
    assert message in run(*command.split(), status=2).stderr


def test_every_receipt_is_checked(here, store):
    (here / "receipts").mkdir()
    for number in (1, 2, 3):
        run("forget", "store", f"person-000{number}", "--receipt", f"receipts/{number}.json")
    assert "All 3 receipts match" in run("verify", "store", "--receipt", "receipts").stdout
    first = here / "receipts" / "1.json"
    first.write_text(first.read_text().replace('"erased": 1', '"erased": 2'))
    for given in (["receipts"], ["receipts/1.json", "--receipt", "receipts/2.json"]):
        assert "1.json (its signature is wrong" in run("verify", "store", "--receipt", *given, status=1).stdout


def test_the_reading_options_reach_each_command_that_reads_data(here):
    (here / "a.csv").write_text("a|1,5\nb|gone\nc|9,5\n")
    options = ["--separator", "|", "--no-header", "--decimal", "comma", "--blank", "gone"]
    fitted = run_json("fit", "a.csv", "--id", "column_1", "-k", 1, "--store", "s", *options)
    assert (fitted["means"], fitted["blanks"]) == ({"column_2": 5.5}, {"column_2": 1})
    assert run_json("add", "s", "a.csv", *options)["rows"] == 6
    assert run_json("predict", "s", "a.csv", "-o", "out.csv", *options)["rows"] == 3


def test_users_text_cannot_steer_the_terminal(here):
    rows = customers().replace({"Oslo": "\x1b[2J[bold]Oslo\u202e"}).rename(columns={"spend": "\x1b]0;spend\x07"})
    rows.to_csv("customers.csv", index=False)
    text = run("fit", "customers.csv", "--id", "id", "-k", 3, "--store", "s").output
    text += run("forget", "s", "\x1b[31m", "--ignore-missing", "--request", "a\nb\x1b[0m").output
    text += run("show", "s").output + run("log", "s").output
    assert "\\x1b[2J[bold]Oslo\\u202e" in text
    assert text.replace("\n", "").isprintable()


def test_help_loads_nothing_heavy():
    code = "import sys, delible.cli; delible.cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"torch", "sklearn", "numba", "matplotlib", "numpy", "pyarrow"}


def test_commands_that_compute_nothing_do_not_load_numba(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("customers.csv", index=False)
    run("fit", "customers.csv", "--id", "id", "-k", 3, "--store", "all/s")
    for algorithm in ("linear", "blend"):
        run(
            "fit",
            "customers.csv",
            "--id",
            "id",
            "--target",
            "member",
            "--algorithm",
            algorithm,
            "--store",
            f"all/{algorithm}",
        )
    run("forget", "all", "person-0001")
    lines = [
        "log all",
        "log all/s",
        "key all -o public.pem",
        "status all",
        "filter all customers.csv --id id -o kept.csv",
    ]
    code = f"""
import sys, delible.cli
for line in {lines}:
    assert not delible.cli.app(line.split(), standalone_mode=False)
    assert not {{"numba", "pyarrow.parquet"}} & sys.modules.keys(), line
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(pd.read_csv("kept.csv")) < len(customers())


def test_the_demo(tmp_path):
    text = run("demo", "-o", tmp_path / "demo").stdout
    assert "but for the log: yes" in text
    assert "a fresh fit: yes" in text
    assert "DSR-1" in (tmp_path / "demo" / "report.html").read_text()


def test_a_month_in_json(here):
    for name in ("a", "b"):
        run("fit", "customers.csv", "--id", "id", "-k", 3, "--log", "spend", "--n-init", 2, "--store", f"all/{name}")
    assert run_json("forget", "all", "person-0001", "--receipt", "r.json", "--name-people")["erased"] == 1
    assert run_json("update", "all/a", "customers.csv", "--complete")["skipped_erased"] == 1
    assert run_json("repair", "all/a")["findings"] == []
    run("key", "all", "-o", "public.pem")
    assert "People: person-0001" in run("receipt", "r.json", "--key", "public.pem").stdout
    assert run_json("report", "all", "--evidence", "--receipt", "r.json", "-o", "page.html")["ok"]
    (here / "r.json").write_text((here / "r.json").read_text().replace("0001", "0002"))
    assert not run_json("receipt", "r.json", "--key", "public.pem", status=1)["ok"]
    run("report", "all", "--evidence", "--receipt", "r.json", "-o", "page.html", status=1)
    assert "Not verified" in (here / "page.html").read_text()


def test_a_dash_is_standard_output_and_then_nothing_else_goes_there(here, store):
    assert run("rows", "store", "person-0001", "-o", "-").stdout.count("\n") == 2
    assert run("predict", "store", "-", "-o", "-", stdin=customers(3).to_csv(index=False)).stdout.startswith(
        "id,cluster\n"
    )
    assert json.loads(run("forget", "store", "person-0001", "--receipt", "-").stdout)["erased"] == 1
    assert "cannot both" in run_json("export", "store", "-o", "-", status=2)["error"]
    assert not (here / "-").exists()


@pytest.mark.parametrize(
    ("command", "status"), [("forget store person-0001", 0), ("verify store --absent person-0001", 1)]
)
def test_a_closed_pipe_does_not_change_the_status(here, store, command, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "delible", *command.split()], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == status


def test_hundreds_of_plain_columns_share_a_line(tmp_path):
    rows = customers(40)
    rows.join(pd.DataFrame({f"f{at}": rows["spend"] + at for at in range(150)})).to_csv(tmp_path / "t.csv", index=False)
    printed = run("fit", tmp_path / "t.csv", "--id", "id", "-k", 2, "--store", tmp_path / "s").stdout
    assert "152 from spend to f149" in printed
    assert "city" in printed
    assert len(printed.splitlines()) < 25
