"""The command line. Each command is one library call, imported only when it runs."""

import copy
import sys
from typing import Annotated, Any

import typer

import delible
from delible.cli import (
    audit,
    changes,
    compiling,
    demo,
    evidence,
    fitting,
    neural,
    outputs,
    register,
    serve,
    sisa,
    tuning,
)
from delible.cli.console import guarded, stop_cleanly_on_signals
from delible.cli.options import Command
from delible.cli.startup import calm_the_collector

_command: Any
app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in (
    *fitting.COMMANDS,
    *changes.COMMANDS,
    *outputs.COMMANDS,
    *evidence.COMMANDS,
    *register.COMMANDS,
    serve.serve,
    audit.audit,
    compiling.compile,
    demo.demo,
):
    app.command(cls=Command)(guarded(_command))

_networks = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Train and unlearn PyTorch models.")
app.add_typer(_networks, name="neural")
for _command in (*neural.COMMANDS, audit.compare, tuning.tune):
    _networks.command(cls=Command)(guarded(_command))
_networks.add_typer(sisa.sisa, name="sisa")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"delible {delible.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Remove a person's records from a trained model, and show that it worked.

    Exit status: 0 done, 1 a check failed, 2 bad input, 3 a request is pending.
    """


def app_for(arguments: list[str]) -> typer.Typer:
    """`app` with only the command that is asked for. Preparing the others takes longer than `log` does to run."""
    needed = copy.copy(app)
    asked = [one for one in app.registered_commands if one.callback and one.callback.__name__ in arguments[:1]]
    if asked and arguments[0] != "demo":  # which runs the others
        needed.registered_commands, needed.registered_groups = asked, []
    return needed


def main() -> None:
    calm_the_collector()
    stop_cleanly_on_signals()
    run = app_for(sys.argv[1:])
    run(prog_name="delible", windows_expand_args=False)  # an id with * or ~ must not become files' names
