"""The commands that use a store: `predict`, `rows`, `show`, `report` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import emit
from delible.cli.startup import store_class
from delible.messages import counted


@shared.with_reading
def predict(
    store: Annotated[Path, Argument(metavar="DIR", help="The store's folder, or the file that export wrote.")],
    output: shared.TableFile,
    data: Annotated[list[Path] | None, Argument(metavar="[DATA]...", help="Default: the stored records.")] = None,
    id: shared.OtherId = None,
    skip_blank_ids: shared.SkipBlankIds = False,
    reading: Any = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Write each row's id, and its cluster or prediction.

    \b
    Example:
      delible predict segments prospects.csv -o clusters.csv
    """
    rows = store_class()(store, scheduler=scheduler, memory=memory).predict(
        data or None, output=output, id=id, skip_blank_ids=skip_blank_ids, reading=reading
    )
    _wrote(rows, output, as_json)


def rows(
    store: shared.StoreDir,
    output: shared.TableFile,
    ids: shared.Ids = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
) -> None:
    """Write the rows that a store holds of some people, or of everyone.

    \b
    Example:
      delible rows segments C10002 -o C10002.csv
    """
    _wrote(store_class()(store, scheduler=scheduler).rows(ids or None, output=output), output, as_json)


def _wrote(rows: int, output: Path, as_json: bool) -> None:
    emit({"rows": rows, "output": str(output)}, as_json, [f"Wrote {counted(rows, 'row')} to {output}."])


def show(
    store: shared.StoreDir,
    draft: Annotated[
        Path | None, Option("--profiles", metavar="FILE", help="Write a draft of profiles for these segments.")
    ] = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Describe the segments, or a predictor's quality and drivers, in the data's own units.

    \b
    Example:
      delible show segments
    """
    shown = store_class()(store, scheduler=scheduler, memory=memory).show(profiles=draft)
    emit(shown, as_json, [*texts.shown(shown), *([f"Wrote {draft}. Name its segments."] if draft else [])])


def report(
    store: shared.StoreDir,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")],
    evidence: Annotated[
        bool, Option("--evidence", help="Run verify, and write the auditor's page. DIR may hold several stores.")
    ] = False,
    absent_file: Annotated[Path | None, Option(metavar="FILE|-", help="With --evidence: ids to look for.")] = None,
    receipt: Annotated[
        list[Path] | None, Option(metavar="FILE|DIR", help="With --evidence: receipts to check. May be repeated.")
    ] = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Write one offline page: the model and its history, or the evidence for an auditor.

    \b
    Example:
      delible report segments -o segments.html
      delible report stores --evidence --receipt receipts -o evidence.html
    """
    result = store_class()(store, scheduler=scheduler, memory=memory).report(
        output, evidence=evidence, absent_file=absent_file, receipt=receipt
    )
    checks = [] if result is None else texts.verified(result)
    emit({"output": str(output), **({} if result is None else result)}, as_json, [*checks, f"Wrote {output}."])
    raise typer.Exit(0 if result is None or result else 1)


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
