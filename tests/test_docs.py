"""The manual's examples print what it shows, its links lead somewhere, and it names every command and option."""

import doctest
import inspect
import io
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import delible
from delible import audit, neural, report
from delible.cli import app
from delible.cluster import estimators
from delible.neural import methods
from tests.store.support import files

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(path.read_text(encoding="utf-8") for path in PAGES.values())
FLAGS = set(re.findall(r"(?<![\w-])-[\w-]+", MANUAL))


def write_inputs(folder):
    runpy.run_path(ROOT / "examples" / "shop.py")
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
        assert files(words[-2]) == files(words[-1]) != {}
    elif words[0] == "dask":
        private = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", "--host=127.0.0.1"]
        process = servers.enter_context(
            subprocess.Popen([sys.executable, "-m", *words, *private], stderr=subprocess.PIPE, text=True)
        )
        servers.callback(process.terminate)
        assert any(re.search("Scheduler at|Registered to", said) for said in process.stderr)
    elif words[0] == "delible":
        result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
        assert result.exit_code in ((0, 1) if words[1] == "audit" else (3 * ("exits with 3" in line),)), result.output
        print(result.output, end="")
    else:
        assert words[0] in ("make", "pip") or words == ["python", "examples/shop.py"]


def on_this_machine(text, folder):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    return text.replace("10.0.0.1", "127.0.0.1").replace("8786", str(port)).replace("/shared", str(folder))


def examples(name):
    """Each one's language, its code, and any output that follows it."""
    pattern = r"```(python|console)\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    return re.findall(pattern, PAGES[name].read_text(encoding="utf-8"), re.DOTALL)


def printed_by(blocks, folder):
    write_inputs(folder)
    variables = {}
    with ExitStack() as servers:
        for language, code, _ in blocks:
            with redirect_stdout(io.StringIO()) as printed:
                if language == "python":
                    exec(code, variables)
                else:
                    for line in on_this_machine(code, folder).splitlines():
                        run_line(line, servers)
            yield printed.getvalue()


def lines_of(text, trained):
    """Without what varies: times, keys, and the figures of a trained network, which depend on the processor."""
    text = re.sub(r"\d{4}-\d\d-\d\dT\S+|(?<=key )[0-9a-f]{8,}", "", text)
    text = re.sub(r"[0-9a-f]{64}|-?\d[\d.,]*(e-\d+)?", "#", text) if trained else text
    return [line.split() for line in text.splitlines() if line.strip() not in ("", "...")]


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
def test_the_examples_run_and_print_what_is_shown(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    blocks = examples(name)
    for (_, code, shown), printed in zip(blocks, printed_by(blocks, tmp_path), strict=True):
        trained = re.search("neural|torch|digits|ensemble", code)
        lines = iter(lines_of(printed, trained))
        assert [line for line in lines_of(shown, trained) if line not in lines] == [], printed


def test_the_docstrings_example_runs():
    assert tuple(doctest.testmod(estimators)) == (0, 3)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[name].read_text(encoding="utf-8")):
        path = PAGES[name].parent / file if file else PAGES[name]
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], file


def test_the_readme_and_the_sites_navigation_list_every_page_in_one_order():
    in_readme = re.findall(r"\(docs/([\w-]+)\.md\)", PAGES["README"].read_text("utf-8").partition("## Manual")[2])
    in_navigation = re.findall(r"^[\w-]+$", PAGES["index"].read_text("utf-8"), re.MULTILINE)
    assert in_readme == in_navigation
    assert sorted(in_navigation) == sorted(PAGES.keys() - {"README", "index"})


def has_docstring(thing):
    """A dataclass or a named tuple that has none is given its signature."""
    return thing.__doc__ and not thing.__doc__.startswith(f"{getattr(thing, '__name__', '')}(")


@pytest.mark.parametrize("module", [delible, audit, neural, report], ids=lambda module: module.__name__)
def test_each_public_name_has_a_docstring_for_the_reference(module):
    assert [name for name in module.__all__ if not has_docstring(getattr(module, name))] == []


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{prefix}{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


@pytest.mark.parametrize(("name", "command"), list(commands(typer.main.get_command(app))))
def test_each_command_has_an_example_and_is_in_the_manual_with_its_options(name, command):
    assert f"delible {name} " in command.help.partition("Example:")[2]
    assert re.search(rf"^\| `{name}[ `]", MANUAL, re.MULTILINE)
    flags = [one.opts + one.secondary_opts for one in command.params if one.opts[0].startswith("-")]
    assert [names for names in flags if FLAGS.isdisjoint(names)] == []


@pytest.mark.parametrize("name", sorted(set(methods.NAMES) - {"obfuscate"}))
def test_the_manual_has_each_methods_defaults(name):
    lines = PAGES["networks"].read_text(encoding="utf-8").splitlines()
    (row,) = (line for line in lines if line.startswith(f"| `{name}` |"))
    options = list(inspect.signature(methods.find(name)).parameters.values())[1:]
    assert re.findall(r"`(\w+)` ([\d.]+\d|\d)", row) == [
        (one.name, f"{one.default:g}") for one in options if one.default is not None
    ]
