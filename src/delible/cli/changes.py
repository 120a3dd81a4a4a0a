"""The commands that change a store: `fit`, `forget`, `add`, `update` and `repair`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import Answer
from delible.cli.startup import store_class
from delible.errors import InputError


@shared.on_store("reading", "scheduler", "memory")
def fit(
    context: typer.Context,
    data: shared.Data,
    folder: Annotated[Path, Option("--store", metavar="DIR", help="A new or empty folder for the model and records.")],
    id: Annotated[str | None, Option(metavar="COLUMN", help="Whose each row is. Default: row numbers from 1.")] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="The number of segments.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="Predict this column, in place of segments.")] = None,
    algorithm: Annotated[
        str | None,
        Option(metavar="NAME", help="kmeans (default), quantized or divide; forest (default), linear or lightgbm."),
    ] = None,
    task: Annotated[str | None, Option(metavar="classification|regression", help="Default: by the target.")] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A setting of a model with a target. May be repeated.")
    ] = None,
    profiles: Annotated[Path | None, Option(metavar="FILE", help="Each segment's name and rough values.")] = None,
    log: Annotated[list[str] | None, Option(metavar="A,B", help="Use the logarithm of these columns.")] = None,
    n_init: Annotated[int | None, Option(metavar="N", help="Keep the best of this many runs. Default: 1.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: 0.")] = None,
    max_iter: Annotated[int | None, Option(metavar="N", help="Default: 300.")] = None,
    scale: Annotated[str | None, Option(metavar="standard|minmax|none", help="Default: standard.")] = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use just these columns.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=KIND",
            help="number, date, boolean, category, code or set; for a target also tick or bound. May be repeated.",
        ),
    ] = None,
    like: Annotated[Path | None, Option(metavar="DIR", help="Take all settings from another store.")] = None,
    **options: Any,
) -> Answer:
    """Fit segments or a predictor to a table, in a new store.

    \b
    Example:
      delible fit customers.csv --id customer_id -k 6 --store segments
      delible fit customers.csv --id customer_id --target churned --store churn
    """
    if any("=" not in pair for pair in kind or ()):
        raise InputError("Give --kind as COLUMN=KIND, such as region=category.")
    settings: dict[str, Any] = {"kinds": dict(pair.rsplit("=", 1) for pair in kind) if kind else None}
    settings |= {"columns": shared.names(columns), "exclude": shared.names(exclude), "log": shared.names(log)}
    settings |= {"id": id, "k": k, "algorithm": algorithm, "seed": seed, "max_iter": max_iter, "n_init": n_init}
    settings |= {"scale": scale, "profiles": profiles, "target": target, "task": task, "options": shared.pairs(option)}
    made = store_class().create(folder, data, like=like, **settings, **options)
    shown = made.show() if context.params["as_json"] else made._outline()  # the JSON's `quality` takes a trial model
    return shown, texts.fitted(shown)


@shared.on_store("scheduler", "memory")
def forget(
    store: shared.StoresDir,
    ids: shared.Ids = None,
    ids_file: Annotated[
        Path | None, Option(metavar="FILE|-", help="Ids, one a line, or a table with the id column.")
    ] = None,
    request: Annotated[str | None, Option(metavar="REF", help="Your reference, for the log and the receipt.")] = None,
    receipt: Annotated[Path | None, Option(metavar="FILE", help="Write a signed receipt, as JSON.")] = None,
    moved: Annotated[Path | None, Option(metavar="FILE", help="Write the rows whose prediction changed.")] = None,
    name_people: Annotated[bool, Option("--name-people", help="Put the ids in the receipt.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Give the counts, and change nothing.")] = False,
    ignore_missing: Annotated[bool, Option("--ignore-missing", help="Pass over unknown ids.")] = False,
) -> Answer:
    """Erase people from a store, or from every store in a folder, exactly.

    It is all or nothing, and safe to repeat.

    \b
    Example:
      delible forget segments C10002 C10017 --request DSR-311 --receipt DSR-311.json
    """
    if not ids and ids_file is None:
        raise InputError("Say whom to erase: give ids, or --ids-file.")
    if name_people and receipt is None:
        raise InputError("--name-people puts the ids in the receipt, so give --receipt too.")
    outputs = {"receipt": receipt, "moved": moved, "name_people": name_people, "dry_run": dry_run}
    result = store.forget(ids or [], ids_file=ids_file, request=request, ignore_missing=ignore_missing, **outputs)
    return result, texts.forgotten(result)


@shared.on_store("id", "reading", "scheduler", "memory")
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


@shared.on_store("id", "reading", "scheduler", "memory")
def update(
    store: shared.StoreDir,
    data: shared.Data,
    complete: Annotated[bool, Option("--complete", help="The data is the whole table: drop everyone else.")] = False,
    **options: Any,
) -> Answer:
    """Give each person in the data exactly those rows. Erased people are skipped.

    \b
    Example:
      delible update segments today.csv --complete
    """
    result = store.update(data, complete=complete, **options)
    return result, texts.updated(result)


@shared.on_store("scheduler", "memory")
def repair(store: shared.StoreDir) -> Answer:
    """Mend a store after damage, a lost key or a restore from a backup.

    It makes the derived files again, erases again whoever came back, and says what was lost.

    \b
    Example:
      delible repair segments
    """
    result = store.repair()
    return result, texts.repaired(result)


COMMANDS = [fit, forget, add, update, repair]
