"""`fit` and `refit`, which take the same settings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import Answer
from delible.cli.startup import store_class
from delible.errors import InputError


def _settings(
    id: Annotated[str | None, Option(metavar="COLUMN", help="Whose each row is. Default: row numbers from 1.")] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="The number of segments.")] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="Predict this column, in place of segments.")] = None,
    text: Annotated[str | None, Option(metavar="COLUMN", help="Free text, for --encoder. It is not stored.")] = None,
    item: Annotated[str | None, Option(metavar="COLUMN", help="Recommend this column's items to people.")] = None,
    amount: Annotated[str | None, Option(metavar="COLUMN", help="With --item: how much, negative if returned.")] = None,
    algorithm: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="kmeans (default), quantized or divide; forest (default), blend, additive, linear or lightgbm; "
            "neighbours (default) or ridge.",
        ),
    ] = None,
    task: Annotated[str | None, Option(metavar="classification|regression", help="Default: by the target.")] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A predictor's or recommender's setting. May be repeated.")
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
) -> dict[str, Any]:
    """As the keywords of `Store.create`."""
    if any("=" not in pair for pair in kind or ()):
        raise InputError("Give --kind as COLUMN=KIND, such as region=category.")
    settings: dict[str, Any] = {"kinds": dict(pair.rsplit("=", 1) for pair in kind) if kind else None}
    settings |= {"columns": shared.names(columns), "exclude": shared.names(exclude), "log": shared.names(log)}
    settings |= {"id": id, "k": k, "algorithm": algorithm, "seed": seed, "max_iter": max_iter, "n_init": n_init}
    settings |= {"scale": scale, "profiles": profiles, "target": target, "task": task, "options": shared.pairs(option)}
    return settings | {"like": like, "text": text, "item": item, "amount": amount}


def _with_settings(command: Callable[..., Answer]) -> Any:
    """The command takes the options of `_settings` too, and gets them as keywords."""
    own = inspect.signature(_settings).parameters

    def run(**options: Any) -> Answer:
        settings = _settings(**{name: options.pop(name) for name in own})
        return command(**options, **settings)

    return shared.with_options(run, command, {name: (one.annotation, one.default) for name, one in own.items()})


def _described(store: Any, context: typer.Context, skipped: int | None) -> Answer:
    shown = store.show() if context.params["as_json"] else store._outline()  # the JSON's `quality` takes a trial model
    return shown | ({} if skipped is None else {"skipped_erased": skipped}), texts.fitted(shown)


@shared.on_store("encoder", "reading", "scheduler", "memory")
@_with_settings
def fit(
    context: typer.Context,
    data: shared.Data,
    folder: Annotated[Path, Option("--store", metavar="DIR", help="A new or empty folder for the model and records.")],
    **options: Any,
) -> Answer:
    """Fit segments, a predictor or a recommender to a table, in a new store.

    \b
    Example:
      delible fit customers.csv --id customer_id -k 6 --store segments
      delible fit customers.csv --id customer_id --target churned --store churn
      delible fit purchases.csv --id customer_id --item product --amount quantity --store shelf
    """
    made = store_class().create(folder, data, **options)
    return _described(made, context, made._skipped)


@shared.on_store("encoder", "reading", "scheduler", "memory")
@_with_settings
def refit(
    context: typer.Context,
    store: shared.StoreDir,
    data: shared.DataOrStored = None,
    **options: Any,
) -> Answer:
    """Change a store's settings, columns or data, under the same log and key.

    A setting that is not given stays as it is. Erased people are left out.

    \b
    Example:
      delible refit segments -k 8
      delible refit churn history-with-a-new-column.csv
    """
    return _described(store, context, store.refit(data or None, **options)["skipped_erased"])


COMMANDS = [fit, refit]
