"""The commands that use a store: `predict`, `recommend`, `rows`, `show`, `report` and `export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import Answer
from delible.messages import counted


@shared.on_store("id", "encoder", "reading", "scheduler", "memory")
def predict(
    store: Annotated[
        Any, Argument(metavar="DIR", parser=Path, help="The store's folder, or the file that export wrote.")
    ],
    output: shared.TableFile,
    data: shared.DataOrStored = None,
    skip_erased: Annotated[bool, Option("--skip-erased", help="Leave out the rows of erased people.")] = False,
    **options: Any,
) -> Answer:
    """Write each row's id, and its cluster or prediction.

    \b
    Example:
      delible predict segments prospects.csv -o clusters.csv
    """
    rows = store.predict(data or None, output=output, skip_erased=skip_erased, **options)
    return _wrote(rows, output)


@shared.on_store("scheduler")
def recommend(
    store: shared.StoreDir,
    output: shared.TableFile,
    ids: shared.Ids = None,
    n: Annotated[int, Option("-n", metavar="N", help="The number of items for each person.")] = 10,
    allow: Annotated[list[str] | None, Option(metavar="A,B", help="Choose only from these items.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these items out.")] = None,
) -> Answer:
    """Write a recommender's best items for some people, or for everyone.

    Someone who is unknown or erased gets the popular items, and the column `basis` says so.

    \b
    Example:
      delible recommend shelf C10002 -n 5 -o next.csv
    """
    rows = store.recommend(ids or None, n, output=output, allow=shared.names(allow), exclude=shared.names(exclude))
    return _wrote(rows, output)


@shared.on_store("scheduler")
def rows(store: shared.StoresDir, output: shared.TableFile, ids: shared.Ids = None, by: shared.By = None) -> Answer:
    """Write the rows that a store holds of some people, or of everyone.

    For a folder it writes every member's rows of those people, as JSON.

    \b
    Example:
      delible rows segments C10002 -o C10002.csv
      delible rows stores kim@example.com --by email -o access.json
    """
    return _wrote(store.rows(ids or None, output=output, by=by), output)


def _wrote(rows: int, output: Path) -> Answer:
    return {"rows": rows, "output": str(output)}, [f"Wrote {counted(rows, 'row')} to {output}."]


@shared.on_store("scheduler", "memory")
def show(
    store: shared.StoreDir,
    draft: Annotated[
        Path | None, Option("--profiles", metavar="FILE", help="Write a draft of profiles for these segments.")
    ] = None,
) -> Answer:
    """Describe the segments, a predictor or a recommender, in the data's own units.

    \b
    Example:
      delible show segments
    """
    shown = store.show(profiles=draft)
    return shown, [*texts.shown(shown), *([f"Wrote {draft}. Name its segments."] if draft else [])]


@shared.on_store("query", "scheduler", "memory")
def report(
    store: shared.StoreDir,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")],
    evidence: Annotated[
        bool, Option("--evidence", help="Run verify, and write the auditor's page. DIR may hold several stores.")
    ] = False,
    absent_file: Annotated[str | None, Option(metavar="FILE|-", help="With --evidence: ids to look for.")] = None,
    receipt: Annotated[
        list[Path] | None, Option(metavar="FILE|DIR", help="With --evidence: receipts to check. May be repeated.")
    ] = None,
    **options: Any,
) -> Answer:
    """Write one offline page: the model and its history, or the evidence for an auditor.

    \b
    Example:
      delible report segments -o segments.html
      delible report stores --evidence --receipt receipts -o evidence.html
    """
    result = store.report(output, evidence=evidence, absent_file=absent_file, receipt=receipt, **options)
    checks = [] if result is None else texts.verified(result)
    written = {"output": str(output)}
    return written if result is None else type(result)(written | result), [*checks, f"Wrote {output}."]


@shared.on_store("scheduler")
def export(
    store: shared.StoreDir, output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The JSON file.")]
) -> Answer:
    """Write the model alone, with no records, as JSON.

    \b
    Example:
      delible export segments -o model.json
    """
    exported = store.export(output)
    return {"output": str(output), "fingerprint": exported["fingerprint"]}, [f"Wrote {output}."]


COMMANDS = [predict, recommend, rows, show, report, export]
