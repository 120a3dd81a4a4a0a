"""`delible neural sisa fit`, `forget`, `add`, `verify` and `log`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from delible.cli import texts
from delible.cli.console import Answer, guarded
from delible.cli.neural import (
    Data,
    IdKey,
    Ids,
    IdsFile,
    ImageSize,
    Receipt,
    RecipeName,
    Request,
    Seed,
    listed_ids,
)
from delible.cli.options import Command, Scheduler
from delible.errors import InputError
from delible.extras import needing_torch
from delible.messages import counted
from delible.report.wording import people

Ensemble = Annotated[Path, Option(metavar="DIR", help="The ensemble's folder.")]


def _bench(recipe: str, data: str, image_size: int | None, id: str | None) -> Any:
    return needing_torch("neural.commands.ensembles").EnsembleWorkbench(recipe, data, image_size, id)


def _verbs() -> Any:
    return needing_torch("folder.networks.ensembles")


def _lines(result: dict[str, Any], *first: str) -> Iterator[str]:
    yield from first
    labels = {"already_erased": "Already erased", "missing": "Unknown", "skipped_erased": "Erased, and so left out"}
    yield from (f"{label}: {people(result[key])}." for key, label in labels.items() if result.get(key))
    yield f"The ensemble has {counted(result['rows'], 'record')} of {people(result['subjects'])}."
    yield f"Fingerprint ({result['algorithm']}, {result['guarantee']}): {result['fingerprint']}"


def fit(
    recipe: RecipeName,
    data: Data,
    ensemble: Ensemble,
    id: IdKey = None,
    shards: Annotated[
        int | None,
        Option(metavar="N", help="Models: 8, or 1 for a language model. More make an erasure cheaper and each weaker."),
    ] = None,
    slices: Annotated[
        int | None, Option(metavar="N", help="Stages of each model's training: 4, or 8 for a language model.")
    ] = None,
    seed: Seed = 0,
    image_size: ImageSize = None,
    scheduler: Scheduler = None,
) -> Answer:
    """Train an ensemble that forgets exactly, in a new folder.

    \b
    Example:
      delible neural sisa fit examples/digits.py:recipe --data examples/digits.py:train --ensemble digits
    """
    result = _verbs().fit(_bench(recipe, data, image_size, id), ensemble, shards, slices, seed, scheduler)
    trained = f"Trained {counted(result['shards'], 'shard')} of {counted(result['slices'], 'slice')}."
    return result, _lines(result, trained)


def forget(
    recipe: RecipeName,
    data: Data,
    ensemble: Ensemble,
    ids: Ids = None,
    ids_file: IdsFile = None,
    id: IdKey = None,
    request: Request = None,
    receipt: Receipt = None,
    ignore_missing: Annotated[bool, Option("--ignore-missing", help="Pass over unknown ids.")] = False,
    image_size: ImageSize = None,
    scheduler: Scheduler = None,
) -> Answer:
    """Erase people from an ensemble, exactly.

    It is all or nothing, and safe to repeat. The data must have the kept records, and may still have the erased.

    \b
    Example:
      delible neural sisa forget examples/digits.py:recipe 17 42 --data examples/digits.py:train \\
        --ensemble digits --request DSR-311 --receipt DSR-311.json
    """
    if not (wanted := listed_ids(ids, ids_file, id)):
        raise InputError("Say whom to erase: give ids, or --ids-file.")
    from delible.evidence.outputs import check_outputs

    check_outputs([], [], receipt)
    asked = _verbs().Request(list(dict.fromkeys(wanted)), request, receipt, ignore_missing)
    result = _verbs().forget(_bench(recipe, data, image_size, id), ensemble, asked, scheduler)
    del result["dry_run"]
    done = f"Erased {people(result['erased'])} ({counted(result['rows_removed'], 'record')})"
    return result, _lines(result, f"{done}, by training {counted(result['slices_retrained'], 'slice')} again.")


def add(
    recipe: RecipeName,
    data: Data,
    ensemble: Ensemble,
    id: IdKey = None,
    readmit: Annotated[
        list[str] | None, Option(metavar="ID", help="Accept this erased person. May be repeated.")
    ] = None,
    image_size: ImageSize = None,
    scheduler: Scheduler = None,
) -> Answer:
    """Add the data's new records to an ensemble, exactly.

    The data has the kept records and the new ones together. Those of erased people are left out.

    \b
    Example:
      delible neural sisa add examples/digits.py:recipe --data examples/digits.py:train --ensemble digits
    """
    result = _verbs().add(_bench(recipe, data, image_size, id), ensemble, readmit or [], scheduler)
    new = counted(result["added"], "new person", "new people")
    return result, _lines(result, f"Added {counted(result['rows_added'], 'record')}, with {new}.")


def verify(
    recipe: RecipeName,
    data: Data,
    ensemble: Ensemble,
    more: Annotated[list[str] | None, Argument(metavar="ID", help="Further ids for --absent.")] = None,
    absent: Annotated[list[str] | None, Option(metavar="ID...", help="Check that it holds none of these ids.")] = None,
    receipt: Annotated[
        list[Path] | None, Option(metavar="FILE|DIR", help="Check receipts against the log. May be repeated.")
    ] = None,
    id: IdKey = None,
    image_size: ImageSize = None,
    scheduler: Scheduler = None,
) -> Answer:
    """Check the files and the log, and compare the ensemble with a fresh fit.

    It takes as long as the fit did.

    \b
    Example:
      delible neural sisa verify examples/digits.py:recipe --data examples/digits.py:train \\
        --ensemble digits --absent 17 42 --receipt DSR-311.json
    """
    if more and (not absent or any(one.lower().endswith(".json") and Path(one).is_file() for one in more)):
        raise InputError("Put --absent before the ids to look for, and --receipt before each receipt.")
    from delible.evidence.receipts import read_receipts
    from delible.folder.verbs.verify import verify_members

    member = _verbs().EnsembleMember(ensemble, _bench(recipe, data, image_size, id), scheduler)
    result = verify_members([member], (absent or []) + (more or []), read_receipts(receipt))[0]
    return result, texts.verified(result)


def log(ensemble: Ensemble) -> Answer:
    """List each fit, addition and erasure.

    \b
    Example:
      delible neural sisa log --ensemble digits
    """
    entries = needing_torch("folder.members.ensemble").entries_of(ensemble)
    return {"entries": entries}, texts.logged(entries)


sisa = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="An ensemble of networks that forgets exactly.")
for _command in (fit, forget, add, verify, log):
    sisa.command(cls=Command)(guarded(_command))
