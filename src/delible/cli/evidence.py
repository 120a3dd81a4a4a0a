"""The commands that give evidence: `verify`, `log`, `key` and `receipt`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli import options as shared
from delible.cli import texts
from delible.cli.console import Answer
from delible.cli.startup import store_class
from delible.errors import InputError


@shared.on_store("query", "scheduler", "memory")
def verify(
    store: shared.StoresDir,
    more: Annotated[list[str] | None, Argument(metavar="ID", help="Further ids for --absent.")] = None,
    absent: Annotated[list[str] | None, Option(metavar="ID...", help="Check that no file holds these ids.")] = None,
    absent_file: Annotated[str | None, Option(metavar="FILE|-", help="The same, for a list of ids.")] = None,
    receipt: Annotated[
        list[Path] | None, Option(metavar="FILE|DIR", help="Check receipts against the log. May be repeated.")
    ] = None,
    **options: Any,
) -> Answer:
    """Check the files, and compare the model with a fresh fit.

    \b
    Example:
      delible verify segments --absent C10002 C10017 --receipt DSR-311.json
    """
    if receipt and any(one.lower().endswith(".json") and Path(one).is_file() for one in more or ()):
        raise InputError("To check several receipts, give their folder, or --receipt before each.")
    if more and not absent:
        raise InputError("Put --absent before the ids to look for.")
    result = store.verify(absent=(absent or []) + (more or []), absent_file=absent_file, receipt=receipt, **options)
    return result, texts.verified(result)


@shared.on_store()
def log(store: shared.StoresDir) -> Answer:
    """List each change.

    \b
    Example:
      delible log segments
    """
    entries = store.log()
    return {"entries": entries}, texts.logged(entries)


@shared.on_store()
def key(
    store: shared.StoresDir, output: Annotated[Path, Option("--output", "-o", metavar="FILE|-", help="The PEM file.")]
) -> Answer:
    """Write the public key, with which anyone can check receipts.

    \b
    Example:
      delible key segments -o public.pem
    """
    store.key(output)
    return {"output": str(output)}, [f"Wrote {output}. It is no secret: give it to whoever checks receipts."]


def receipt(
    path: Annotated[Path, Argument(metavar="FILE|FOLDER", help="A receipt to check, or a folder with a register.")],
    key: Annotated[Path | None, Option(metavar="FILE", help="The public key that `delible key` wrote.")] = None,
    request: Annotated[str | None, Option(metavar="REF", help="With a folder: the request's reference.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="With a folder: the new receipt.")
    ] = None,
) -> Answer:
    """Check that a receipt is genuine, without any secret; or issue a request's again, as it now stands.

    \b
    Example:
      delible receipt DSR-311.json --key public.pem
      delible receipt stores --request DSR-311 -o DSR-311-final.json
    """
    if key and not request and not output:
        from delible.evidence.outsider import check_receipt

        result = check_receipt(path, key)
        return result, texts.receipt_checked(result)
    if key or not request or not output:
        raise InputError("Give --key to check a receipt, or --request and -o to issue a folder's again.")
    issued = store_class().receipt(path, request=request, output=output)
    answer = {"output": str(output), "request": request, "complete": issued["complete"], "pending": issued["pending"]}
    return answer, [f"Wrote {output}.", *texts.pending(answer)]


COMMANDS = [verify, log, key, receipt]
