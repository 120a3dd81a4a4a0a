"""Arguments and options that several commands take."""

import csv
import functools
import inspect
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import delible
from delible.errors import InputError

StoreDir = Annotated[Path, Argument(metavar="DIR", help="The store's folder.")]
StoresDir = Annotated[Path, Argument(metavar="DIR", help="A store, or a folder that holds stores.")]
Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Put -- before ids that start with -.")]
TableFile = Annotated[
    Path, Option("--output", "-o", metavar="FILE|-", help="CSV, Parquet, XLSX or JSON Lines, as its name says.")
]
Data = Annotated[
    list[Path], Argument(metavar="DATA...", help="Tables (CSV, Parquet, Excel and more), folders of them, or -.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
OtherId = Annotated[str | None, Option("--id", metavar="COLUMN", help="The id column, if not named as the store's.")]
SkipBlankIds = Annotated[bool, Option("--skip-blank-ids", help="Leave out rows with no id, instead of stopping.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, or on a 'local' one.")]
Memory = Annotated[float, Option(metavar="GB", help="What rows may take. Larger tables are streamed.")]

_READING = {
    "separator": Annotated[str | None, Option(metavar="CHAR", help="Between cells: a character, tab or whitespace.")],
    "header": Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")],
    "skip_rows": Annotated[int | None, Option(metavar="N", help="Lines above the table.")],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="The text's encoding, such as cp1252.")],
    "decimal": Annotated[str | None, Option(metavar="point|comma", help="1,234.5 or 1.234,5.")],
    "dates": Annotated[str | None, Option(metavar="dmy|mdy", help="Whether 01/02/2024 has the day or month first.")],
    "years_from": Annotated[int | None, Option(metavar="YEAR", help="Two-digit years are this one or the next 99.")],
    "stray_rows": Annotated[str | None, Option(metavar="skip|keep", help="Rows that look like totals or footers.")],
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")],
    "blank": Annotated[list[str] | None, Option(metavar="TEXT", help="Read this as a blank too. May be repeated.")],
}


class Command(TyperCommand):
    """Of an option given twice only the last would count, so a second --ids-file would leave people unerased."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                ctx.fail(f"Give {option.opts[0]} only once.")
        return super().parse_args(ctx, args)


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the command's parameter `reading` as one option for each field of a `Reading`."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        given = {name: value for name in _READING if (value := options.pop(name)) is not None}
        command(**options, reading=delible.Reading(**given))

    own = list(inspect.signature(command).parameters.values())
    at = [one.name for one in own].index("reading")
    own[at : at + 1] = [own[at].replace(name=name, annotation=option) for name, option in _READING.items()]
    run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return run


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
