"""The commands that change a store: `forget`, `add`, `update` and `repair`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import Answer
from delible.errors import InputError


@shared.on_store("scheduler", "memory")
def forget(
    store: shared.StoresDir,
    ids: shared.Ids = None,
    ids_file: Annotated[
        str | None, Option(metavar="FILE|-", help="Ids, one a line, or a table with the id column.")
    ] = None,
    request: Annotated[str | None, Option(metavar="REF", help="Your reference, for the log and the receipt.")] = None,
    receipt: Annotated[Path | None, Option(metavar="FILE", help="Write a signed receipt, as JSON.")] = None,
    moved: Annotated[Path | None, Option(metavar="FILE", help="Write the rows whose prediction changed.")] = None,
    name_people: Annotated[bool, Option("--name-people", help="Put the ids in the receipt.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Give the counts, and change nothing.")] = False,
    ignore_missing: Annotated[bool, Option("--ignore-missing", help="Pass over unknown ids.")] = False,
    by: shared.By = None,
    no_bar: Annotated[bool, Option("--no-bar", help="Remove the rows, but let the people return.")] = False,
    reason: Annotated[str | None, Option(metavar="TEXT", help="With --no-bar: why, for the log.")] = None,
    query: shared.Query = None,
) -> Answer:
    """Erase people from a store, or from every model in a folder.

    It is safe to repeat. The exit status is 3 if a member is pending.

    \b
    Example:
      delible forget segments C10002 C10017 --request DSR-311 --receipt DSR-311.json
      delible forget stores kim@example.com --by email --request DSR-312
    """
    if not ids and ids_file is None:
        raise InputError("Say whom to erase: give ids, or --ids-file.")
    if name_people and receipt is None:
        raise InputError("--name-people puts the ids in the receipt, so give --receipt too.")
    options: dict[str, Any] = {"receipt": receipt, "moved": moved, "name_people": name_people, "dry_run": dry_run}
    options |= {"by": by, "no_bar": no_bar, "reason": reason, "query": query}
    result = store.forget(ids or [], ids_file=ids_file, request=request, ignore_missing=ignore_missing, **options)
    return result, texts.forgotten(result, no_bar)


@shared.on_store("id", "encoder", "reading", "scheduler", "memory")
def add(
    store: shared.StoreDir,
    data: shared.Data,
    readmit: Annotated[bool, Option("--readmit", help="Accept people who were erased before.")] = False,
    **options: Any,
) -> Answer:
    """Add rows to a store, exactly.

    \b
    Example:
      delible add segments new-customers.csv
    """
    result = store.add(data, readmit=readmit, **options)
    return result, texts.added(result)


@shared.on_store("id", "encoder", "reading", "scheduler", "memory")
def update(
    store: shared.StoreDir,
    data: shared.Data,
    complete: Annotated[bool, Option("--complete", help="The data is the whole table: drop everyone else.")] = False,
    max_dropped: Annotated[
        float | None, Option(metavar="SHARE", help="Refuse to drop more of the people, such as 0.1.")
    ] = None,
    max_shift: Annotated[float | None, Option(metavar="DEVIATIONS", help="Refuse to move a column further.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Give the counts, and change nothing.")] = False,
    **options: Any,
) -> Answer:
    """Give each person in the data exactly those rows. Erased people are skipped.

    \b
    Example:
      delible update segments today.csv --complete
    """
    result = store.update(
        data, complete=complete, dry_run=dry_run, max_dropped=max_dropped, max_shift=max_shift, **options
    )
    return result, texts.updated(result)


@shared.on_store("scheduler", "memory")
def repair(
    store: shared.StoresDir,
    receipt: Annotated[
        list[Path] | None, Option(metavar="FILE|DIR", help="Bar whom these name. May be repeated.")
    ] = None,
    new_key: Annotated[
        bool, Option("--new-key", help="Give up a lost key, and with it the list of the barred.")
    ] = False,
    accept_loss: Annotated[bool, Option("--accept-loss", help="Go on without what lost entries held.")] = False,
) -> Answer:
    """Mend a store or a folder after damage, a lost key or a restore from a backup.

    It makes the derived files again, erases again whoever came back, and says what was lost.

    \b
    Example:
      delible repair segments
    """
    result = store.repair(receipt=receipt, new_key=new_key, accept_loss=accept_loss)
    return result, texts.repaired(result)


COMMANDS = [forget, add, update, repair]
