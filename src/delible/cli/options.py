"""Arguments and options that several commands take."""

import csv
import functools
import inspect
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import delible
from delible.cli.startup import store_class
from delible.errors import InputError

StoreDir = Annotated[Any, Argument(metavar="DIR", parser=Path, help="The store's folder.")]
StoresDir = Annotated[Any, Argument(metavar="DIR", parser=Path, help="A store, or a folder that holds stores.")]
Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Put -- before ids that start with -.")]
TableFile = Annotated[
    Path, Option("--output", "-o", metavar="FILE|-", help="CSV, Parquet, XLSX or JSON Lines, as its name says.")
]
_DATA = "Tables (CSV, Parquet, Excel and more), folders of them, -, or s3://, postgresql:// or sqlite:/// addresses."
#: These are text, since a `Path` would spoil an address.
Data = Annotated[list[str], Argument(metavar="DATA...", help=_DATA)]
DataOrStored = Annotated[list[str] | None, Argument(metavar="[DATA]...", help="Default: the stored records.")]
Query = Annotated[
    str | None, Option(metavar="SQL", help="The SELECT that reads a postgresql:// or sqlite:/// address.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
OtherId = Annotated[str | None, Option("--id", metavar="COLUMN", help="The id column, if not named as the store's.")]
SkipBlankIds = Annotated[bool, Option("--skip-blank-ids", help="Leave out rows with no id, instead of stopping.")]
Encoder = Annotated[
    str | None, Option(metavar="NAME|DIR", help="The Hugging Face model that makes features of the text column.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, or on a 'local' one.")]
Memory = Annotated[float, Option(metavar="GB", help="What rows may take. Larger tables are streamed.")]

By = Annotated[str | None, Option(metavar="COLUMN", help="The ids are values of this linked column, such as emails.")]

_READING = {
    "separator": Annotated[str | None, Option(metavar="CHAR", help="Between cells: a character, tab or whitespace.")],
    "header": Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")],
    "skip_rows": Annotated[int | None, Option(metavar="N", help="Lines above the table.")],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="The text's encoding, such as cp1252.")],
    "decimal": Annotated[str | None, Option(metavar="point|comma", help="1,234.5 or 1.234,5.")],
    "dates": Annotated[str | None, Option(metavar="dmy|mdy", help="Whether 01/02/2024 has the day or month first.")],
    "years_from": Annotated[int | None, Option(metavar="YEAR", help="Two-digit years are this one or the next 99.")],
    "stray_rows": Annotated[str | None, Option(metavar="skip|keep", help="Rows that look like totals or footers.")],
    "escape": Annotated[str | None, Option(metavar="backslash", help='If a quote within a cell is written \\".')],
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")],
    "blank": Annotated[list[str] | None, Option(metavar="TEXT", help="Read this as a blank too. May be repeated.")],
}
_SHARED: dict[str, dict[str, tuple[Any, Any]]] = {
    "id": {"id": (OtherId, None)},
    "query": {"query": (Query, None)},
    "reading": {"query": (Query, None), "skip_blank_ids": (SkipBlankIds, False)}
    | {name: (one, None) for name, one in _READING.items()},
    "encoder": {"encoder": (Encoder, None)},
    "scheduler": {"scheduler": (Scheduler, None)},
    "memory": {"memory": (Memory, 1)},
}
_SOURCES = ("data", "ids_file", "absent_file")
_ADDRESS = re.compile(r"(postgres(ql)?|sqlite|s3)://|[\w+]+://[^/@]*:[^/]*@")


class Command(TyperCommand):
    """Of an option given twice only the last would count, so a second --ids-file would leave people unerased.

    An address in the place of a path would be made as a folder, or be printed with its password.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, extra, given = self.make_parser(ctx).parse_args(args=list(args))
        sources = _SOURCES if any(one.name == "query" for one in self.params) else ()
        for value in [*extra, *(value for name, value in values.items() if name not in sources)]:
            if any(map(_ADDRESS.match, map(str, value if isinstance(value, list | tuple) else [value]))):
                ctx.fail("An address can only be a table's DATA or a file of ids. Other files must be on this machine.")
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"Give {option.opts[0]} only once.")
        return super().parse_args(ctx, args)


def with_options(command: Callable[..., Any], like: Callable[..., Any], options: dict[str, tuple[Any, Any]]) -> Any:
    """Give `command` the parameters of `like`, and then these, each as its annotation and its default."""
    own = [one for one in inspect.signature(like).parameters.values() if one.kind != one.VAR_KEYWORD]
    kind = inspect.Parameter.KEYWORD_ONLY
    more = [inspect.Parameter(name, kind, annotation=one, default=default) for name, (one, default) in options.items()]
    signature = inspect.signature(like).replace(parameters=own + more)
    functools.update_wrapper(command, like).__signature__ = signature  # type: ignore[attr-defined]
    return command


def on_store(*shared: str) -> Callable[[Callable[..., Any]], Any]:
    """The command also takes these groups of `_SHARED`, as keywords. Its `store` is a `Store`, opened as they say."""

    def decorate(command: Callable[..., Any]) -> Any:
        def run(**options: Any) -> Any:
            if "reading" in shared:
                given = {name: value for name in _READING if (value := options.pop(name)) is not None}
                options["reading"] = delible.Reading(**given)
            if "store" in options:
                where = {name: options.pop(name) for name in ("scheduler", "memory") if name in shared}
                options["store"] = store_class()(options["store"], **where)
            return command(**options)

        return with_options(run, command, {name: one for group in shared for name, one in _SHARED[group].items()})

    return decorate


def names(lists: list[str] | None) -> list[str] | None:
    """From repeated, comma-separated options. A name with a comma goes in double quotes."""
    return [name.strip() for row in csv.reader(lists, skipinitialspace=True) for name in row if name] if lists else None


def pairs(given: list[str] | None) -> dict[str, Any] | None:
    """From repeated NAME=VALUE options. A value is JSON or one of Python's constants if it can be, and else text."""
    named: dict[str, Any] = {}
    for name, equals, text in (pair.partition("=") for pair in given or ()):
        if not equals or name in named:
            raise InputError("Give each --option once, as NAME=VALUE.")
        try:
            named[name] = json.loads({"None": "null", "True": "true", "False": "false"}.get(text, text))
        except ValueError:
            named[name] = text
    return named or None
