"""The manual's examples run, its links lead somewhere, and it names every command and option."""

import doctest
import inspect
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from delible.cli import app
from delible.cluster import estimators
from delible.neural import methods
from tests.store.support import customers, files

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(path.read_text(encoding="utf-8") for path in PAGES.values())


def write_inputs(folder):
    rows = (
        customers(200).rename(columns={"id": "customer_id"}).assign(customer_id=[f"C{10_001 + n}" for n in range(200)])
    )
    tables = {"customers": rows[:180], "new-customers": rows[180:], "prospects": rows, "remaining": rows.drop([3, 4])}
    tables |= {"customers-today": rows, "history": rows.assign(churned=(rows["visits"] + rows.index % 5 < 7) * 1)}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "parts").mkdir()
    rows.to_parquet(folder / "parts" / "0.parquet")
    (folder / "today.txt").write_text("C10004\nC10005\n")
    (folder / "examples").symlink_to(ROOT / "examples")


def run_line(line, servers):
    words = shlex.split(line, comments=True)
    if words[0] == "seq":
        Path(words[-1]).write_text("\n".join(map(str, range(int(words[1]), int(words[2]) + 1))))
    elif words[0] == "mkdir":
        Path(words[1]).mkdir()
    elif words[0] == "cp":
        shutil.copytree(*words[-2:], dirs_exist_ok=True)
    elif words[0] == "rm":
        for folder in words[2:]:
            shutil.rmtree(folder)
    elif words[0] == "diff":
        assert files(words[-2]) == files(words[-1])
    elif words[0] == "dask":
        private = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", "--host=127.0.0.1"]
        process = servers.enter_context(
            subprocess.Popen([sys.executable, "-m", *words, *private], stderr=subprocess.PIPE, text=True)
        )
        servers.callback(process.terminate)
        assert any(re.search("Scheduler at|Registered to", said) for said in process.stderr)
    elif words[0] == "delible":
        result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
        assert result.exit_code in ((0, 1) if words[1] == "audit" else (0,)), result.output
    else:
        assert words[0] in ("make", "pip")


def on_this_machine(text, folder):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    return text.replace("10.0.0.1", "127.0.0.1").replace("8786", str(port)).replace("/shared", str(folder))


def examples(name):
    return re.findall(r"```(python|console)\n(.*?)```", PAGES[name].read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name) and name != "networks"])
def test_the_examples_run(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    variables = {}
    with ExitStack() as servers:
        for language, code in examples("networks") * (name == "audit") + examples(
            name
        ):  # the one goes on from the other
            if language == "python":
                exec(code, variables)
            else:
                for line in on_this_machine(code, tmp_path).splitlines():
                    run_line(line, servers)


def test_the_docstrings_example_runs():
    assert tuple(doctest.testmod(estimators)) == (0, 3)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{prefix}{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


@pytest.mark.parametrize(("name", "command"), list(commands(typer.main.get_command(app))))
def test_each_command_has_an_example_and_is_in_the_manual_with_its_options(name, command):
    assert f"delible {name} " in command.help.partition("Example:")[2]
    assert f"| `{name}" in MANUAL
    flags = [one.opts + one.secondary_opts for one in command.params if one.opts[0].startswith("-")]
    assert [names for names in flags if not any(re.search(rf"{flag}\b", MANUAL) for flag in names)] == []


@pytest.mark.parametrize("name", sorted(set(methods.NAMES) - {"obfuscate"}))
def test_the_manual_has_each_methods_defaults(name):
    (row,) = (line for line in MANUAL.splitlines() if line.startswith(f"| `{name}` |"))
    options = list(inspect.signature(methods.find(name)).parameters.values())[1:]
    assert re.findall(r"`(\w+)` ([\d.]+\d|\d)", row) == [
        (one.name, f"{one.default:g}") for one in options if one.default is not None
    ]
