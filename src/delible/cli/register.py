"""The commands that only a folder with a register has."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import Answer, table
from delible.messages import counted, listed
from delible.report.wording import people

FolderDir = Annotated[Any, Argument(metavar="FOLDER", parser=Path, help="The folder that holds the models.")]
IdColumn = Annotated[str, Option("--id", metavar="COLUMN", help="Whose each row is.")]
Name = Annotated[str, Argument(metavar="NAME", help="The member's name.")]


@shared.on_store("scheduler", "memory")
def init(store: FolderDir) -> Answer:
    """Give a folder a register, so that a request outlives its models.

    The first `forget` on a folder does this too.

    \b
    Example:
      delible init stores
    """
    result = store.init()
    return result, [
        f"{store.path} has a register. Whatever is fitted in it leaves out the erased.",
        *texts.status(result),
    ]


@shared.on_store()
def status(store: FolderDir) -> Answer:
    """List a folder's members, what is pending, and requests that matched nobody.

    \b
    Example:
      delible status stores
    """
    result = store.status()
    return result, texts.status(result)


@shared.on_store("reading", "scheduler", "memory")
def link(
    store: FolderDir,
    data: shared.Data,
    id: IdColumn,
    columns: Annotated[list[str], Option(metavar="A,B", help="What else names a person, such as email,phone.")],
    **options: Any,
) -> Answer:
    """Keep keyed hashes of people's emails or phones, so that a request can come by those.

    \b
    Example:
      delible link stores contacts.csv --id customer_id --columns email,phone
    """
    result = store.link(data, id=id, columns=shared.names(columns), **options)
    return result, [
        f"Linked {listed(result['columns'], quote=False)} of {people(result['people'])}.",
        *texts.pending(result),
    ]


@shared.on_store("scheduler", "memory")
def readmit(
    store: FolderDir,
    ids: Annotated[list[str], Argument(metavar="ID...")],
    request: Annotated[str, Option(metavar="REF", help="Your reference for their return.")],
    by: shared.By = None,
) -> Answer:
    """Lift the bar on people who have come back by choice.

    \b
    Example:
      delible readmit stores C10002 --request SIGNUP-88
    """
    result = store.readmit(ids, request=request, by=by)
    return result, [f"Readmitted {people(result['readmitted'])}. Later data may bring them in."]


@shared.on_store("scheduler", "memory")
def track(
    store: FolderDir,
    name: Name,
    ids_file: Annotated[
        str, Option(metavar="FILE|-", help="Who is in it: one id a line, or a table with the id column.")
    ],
    file: Annotated[Path | None, Option(metavar="MODEL", help="Its file or folder, whose hash is kept.")] = None,
    query: shared.Query = None,
) -> Answer:
    """Record who is in a model that was trained elsewhere.

    An erasure of one of them is pending until it is tracked again, without them and with another file.

    \b
    Example:
      delible track stores ranker --ids-file training.csv --file ranker.txt
    """
    result = store.track(name, ids_file=ids_file, file=file, query=query)
    return result, [f"Tracking {name}, with {people(result['people'])}.", *texts.pending(result)]


@shared.on_store("reading")
def filter(store: FolderDir, data: shared.Data, id: IdColumn, output: shared.TableFile, **options: Any) -> Answer:
    """Write a table without the rows of barred people, for training elsewhere.

    \b
    Example:
      delible filter stores history.csv --id customer_id -o training.csv
    """
    rows, counts = store._filtered(data, output, id, **options)
    result = {"rows": rows, "output": str(output)} | {name: counts[name] for name in ("skipped_erased", "rows_skipped")}
    return result, [f"Wrote {counted(rows, 'row')} to {output}."]


@shared.on_store("scheduler", "memory")
def finish(
    store: FolderDir,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="One member. Default: all.")] = None,
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="Unlearn these weights by a plan from `neural tune`, now and later.")
    ] = None,
) -> Answer:
    """Complete the requests that are pending in a folder's networks, by running their recipes.

    Each is trained once for all its requests. After a kill, the same command resumes.

    \b
    Example:
      delible finish stores
    """
    result = store.finish(name, plan=plan)
    rows = [
        [one["member"], f"{one['method']} ({one['guarantee']})", one["erased"], ", ".join(one["requests"]) or "-"]
        for one in result["finished"]
    ]
    done = table([["Finished", "By", "People", "Requests"], *rows], right=(2,)) if rows else []
    return result, [
        *done,
        *(texts.pending(result) or [f"Nothing is pending in {name}." if name else "Nothing is pending."]),
    ]


@shared.on_store("scheduler", "memory")
def retire(store: FolderDir, name: Name) -> Answer:
    """Delete a store, a network or an export, or stop tracking a model. Its receipts still verify.

    \b
    Example:
      delible retire stores churn
    """
    result = store.retire(name)
    return result, [f"Retired {name}."]


COMMANDS = [init, status, link, readmit, track, filter, finish, retire]
