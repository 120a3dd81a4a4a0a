"""`delible fit`, `forget` and `add`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import emit
from delible.cli.startup import store_class
from delible.errors import InputError


@shared.with_reading
def fit(
    data: shared.Data,
    store: Annotated[Path, Option(metavar="DIR", help="A new or empty folder for the model and its records.")],
    id: Annotated[str | None, Option(metavar="COLUMN", help="Whose each row is. Default: row numbers from 1.")] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="The number of segments.")] = None,
    algorithm: Annotated[str | None, Option(metavar="kmeans|quantized|divide", help="Default: kmeans.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: 0.")] = None,
    max_iter: Annotated[int | None, Option(metavar="N", help="Default: 300.")] = None,
    scale: Annotated[str | None, Option(metavar="standard|minmax|none", help="Default: standard.")] = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use just these columns.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None,
    kind: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=KIND", help="number, date, boolean, category or code. May be repeated."),
    ] = None,
    like: Annotated[Path | None, Option(metavar="DIR", help="Take all settings from another store.")] = None,
    skip_blank_ids: shared.SkipBlankIds = False,
    reading: Any = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Cluster a table into a new store.

    \b
    Example:
      delible fit customers.csv --id customer_id -k 6 --store segments
    """
    if any("=" not in pair for pair in kind or ()):
        raise InputError("Give --kind as COLUMN=KIND, such as region=category.")
    shown = (
        store_class()
        .create(
            store,
            data,
            id=id,
            k=k,
            algorithm=algorithm,
            seed=seed,
            max_iter=max_iter,
            scale=scale,
            columns=shared.names(columns),
            exclude=shared.names(exclude),
            kinds={pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in kind} if kind else None,
            like=like,
            skip_blank_ids=skip_blank_ids,
            reading=reading,
            scheduler=scheduler,
            memory=memory,
        )
        .show()
    )
    emit(shown, as_json, texts.fitted(shown))


def forget(
    store: shared.StoreDir,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Put -- before ids that start with -.")] = None,
    ids_file: Annotated[
        Path | None, Option(metavar="FILE|-", help="Ids, one a line, or a table with the id column.")
    ] = None,
    request: Annotated[str | None, Option(metavar="REF", help="Your reference, for the log and the receipt.")] = None,
    receipt: Annotated[Path | None, Option(metavar="FILE", help="Write a signed receipt, as JSON.")] = None,
    moved: Annotated[Path | None, Option(metavar="FILE", help="Write the rows that changed cluster.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Give the counts, and change nothing.")] = False,
    ignore_missing: Annotated[bool, Option("--ignore-missing", help="Pass over unknown ids.")] = False,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Erase people from the model and its files, exactly.

    It is all or nothing, and safe to repeat.

    \b
    Example:
      delible forget segments C10002 C10017 --request DSR-311 --receipt DSR-311.json
    """
    if not ids and ids_file is None:
        raise InputError("Say whom to erase: give ids, or --ids-file.")
    result = store_class()(store, scheduler=scheduler, memory=memory).forget(
        ids or [],
        ids_file=ids_file,
        request=request,
        receipt=receipt,
        moved=moved,
        dry_run=dry_run,
        ignore_missing=ignore_missing,
    )
    emit(result, as_json, texts.forgotten(result))


@shared.with_reading
def add(
    store: shared.StoreDir,
    data: shared.Data,
    id: shared.OtherId = None,
    readmit: Annotated[bool, Option("--readmit", help="Accept people who were erased before.")] = False,
    skip_blank_ids: shared.SkipBlankIds = False,
    reading: Any = None,
    scheduler: shared.Scheduler = None,
    memory: shared.Memory = 1,
    as_json: shared.Json = False,
) -> None:
    """Add rows to a store, exactly.

    \b
    Example:
      delible add segments new-customers.csv
    """
    result = store_class()(store, scheduler=scheduler, memory=memory).add(
        data, id=id, readmit=readmit, skip_blank_ids=skip_blank_ids, reading=reading
    )
    emit(result, as_json, texts.added(result))
