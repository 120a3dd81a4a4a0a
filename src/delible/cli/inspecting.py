"""`delible predict`, `verify`, `show`, `log`, `report` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import emit
from delible.cli.startup import store_class
from delible.errors import InputError
from delible.messages import counted


@shared.with_reading
def predict(
    store: Annotated[Path, Argument(metavar="DIR", help="The store's folder, or the file that export wrote.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A CSV or .parquet file.")],
    data: Annotated[list[Path] | None, Argument(metavar="[DATA]...", help="Default: the stored records.")] = None,
    id: shared.OtherId = None,
    skip_blank_ids: shared.SkipBlankIds = False,
    reading: Any = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Write each row's id and cluster.

    \b
    Example:
      delible predict segments prospects.csv -o clusters.csv
    """
    rows = store_class()(store, scheduler=scheduler, memory=memory).predict(
        data or None, output=output, id=id, skip_blank_ids=skip_blank_ids, reading=reading
    )
    emit({"rows": rows, "output": str(output)}, as_json, [f"Wrote {counted(rows, 'row')} to {output}."])


def verify(
    store: shared.StoreDir,
    more: Annotated[list[str] | None, Argument(metavar="ID", help="Further ids for --absent.")] = None,
    absent: Annotated[list[str] | None, Option(metavar="ID...", help="Check that no file holds these ids.")] = None,
    absent_file: Annotated[Path | None, Option(metavar="FILE|-", help="The same, for a list of ids.")] = None,
    receipt: Annotated[
        list[Path] | None, Option(metavar="FILE|DIR", help="Check receipts against the log. May be repeated.")
    ] = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Check the files, and compare the model with a fresh fit.

    \b
    Example:
      delible verify segments --absent C10002 C10017 --receipt DSR-311.json
    """
    if receipt and any(one.lower().endswith(".json") and Path(one).is_file() for one in more or ()):
        raise InputError("To check several receipts, give their folder, or --receipt before each.")
    if more and not absent:
        raise InputError("Put --absent before the ids to look for.")
    result = store_class()(store, scheduler=scheduler, memory=memory).verify(
        absent=(absent or []) + (more or []), absent_file=absent_file, receipt=receipt
    )
    emit(result, as_json, texts.verified(result))
    raise typer.Exit(0 if result else 1)


def show(store: shared.StoreDir, scheduler: shared.Scheduler = None, as_json: shared.Json = False) -> None:
    """Describe the segments in the data's own units.

    \b
    Example:
      delible show segments
    """
    shown = store_class()(store, scheduler=scheduler).show()
    emit(shown, as_json, texts.shown(shown))


def log(store: shared.StoreDir, as_json: shared.Json = False) -> None:
    """List each fit, addition and erasure.

    \b
    Example:
      delible log segments
    """
    entries = store_class()(store).log()
    emit({"entries": entries}, as_json, texts.logged(entries))


def report(
    store: shared.StoreDir,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")],
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
) -> None:
    """Write one offline page with the segments and the history.

    \b
    Example:
      delible report segments -o segments.html
    """
    store_class()(store, scheduler=scheduler).report(output)
    emit({"output": str(output)}, as_json, [f"Wrote {output}."])


def export(
    store: shared.StoreDir,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The JSON file.")],
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
) -> None:
    """Write the model alone, with no records, as JSON.

    \b
    Example:
      delible export segments -o model.json
    """
    exported = store_class()(store, scheduler=scheduler).export(output)
    emit({"output": str(output), "fingerprint": exported["fingerprint"]}, as_json, [f"Wrote {output}."])
