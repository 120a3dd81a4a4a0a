"""What every command shares: notices on standard error, one JSON object if asked, and errors without a traceback."""

import inspect
import io
import json
import logging
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import typer

from delible import progress
from delible.cli.options import Json, with_options
from delible.disk import is_standard
from delible.errors import DelibleError, InputError, TrainingError
from delible.messages import log, notify, printable, spelled

_FLAGS = {"k": "-k", "kinds": "--kind", "options": "--option"}


def _say(lines: Iterable[str], stream: TextIO) -> None:
    """A reader that has gone away changes nothing about what was done, so it must not change the exit status."""
    try:
        for line in lines:
            print(line, file=stream)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def stop_cleanly_on_signals() -> None:
    """As on Ctrl-C, drafts are removed and an unfinished change is undone."""
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def _as_flag(name: str, value: Any) -> str:
    flag = _FLAGS.get(name) or "--" + name.rpartition(".")[2].replace("_", "-")
    if isinstance(value, dict):
        return " ".join(f"{flag} {shlex.quote(f'{key}={one}')}" for key, one in value.items())
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Note: " if record.levelno >= logging.WARNING else ""
        _say([prefix + printable(spelled(getattr(record, "marked", record.getMessage()), _as_flag))], sys.stderr)


@contextmanager
def _talking() -> Iterator[None]:
    if any(isinstance(handler, _Notices) for handler in log.handlers):  # the demo runs commands within its own
        yield
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notify(str(message))
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


#: What a command returns: its JSON, and the same as lines for people. If the JSON is false, a check has failed.
Answer = tuple[dict[str, Any], Iterable[str]]


def guarded(command: Callable[..., Any]) -> Callable[..., None]:
    """A command that returns an `Answer` gains --json. Any other prints as it goes."""
    answers = inspect.signature(command).return_annotation is Answer

    def run(as_json: bool = False, **options: Any) -> None:
        taken = any(is_standard(options.get(name)) for name in ("output", "moved", "receipt", "draft"))
        with _talking():
            status, code = 2, "system"
            try:
                if as_json and taken:
                    raise InputError("The output and --json cannot both go to standard output.")
                if not answers:
                    return command(**options)
                if sys.stderr.isatty():
                    progress.start()
                result, lines = command(**options)
                progress.stop()
                _say([], sys.stdout)
                _say(
                    [json.dumps(result, allow_nan=False)] if as_json else map(printable, lines),
                    sys.stderr if taken else sys.stdout,
                )
                raise typer.Exit(1 if not result else 3 if result.get("complete") is False else 0)
            except DelibleError as error:
                message, code = spelled(error.marked, _as_flag), error.code
                status = 1 if isinstance(error, TrainingError) else 2
            except OSError as error:
                message = f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror or error}."
            except MemoryError:
                message = "Out of memory. Use fewer columns or categories, or a lower --memory."
            finally:
                progress.stop()
            _say([f"Error: {printable(message)}"], sys.stderr)
            if as_json:
                _say([json.dumps({"error": message, "code": code})], sys.stdout)
            raise typer.Exit(status)

    return with_options(run, command, {"as_json": (Json, False)} if answers else {})


def table(rows: Sequence[Sequence[object]], right: Sequence[int] = ()) -> list[str]:
    """Lines of aligned columns. Those in `right` are aligned to the right."""
    from rich.cells import cell_len

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return space + cell if place in right else cell + space

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in cells]
