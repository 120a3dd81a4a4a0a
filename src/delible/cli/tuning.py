"""`delible neural tune`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from delible.cli import neural
from delible.cli.audit import Probe, ReferenceCount
from delible.cli.console import Answer, table
from delible.cli.options import names
from delible.disk import json_bytes
from delible.disk import output as writing
from delible.errors import InputError


def tune(
    recipe: neural.RecipeName,
    data: neural.Data,
    weights: neural.Weights,
    holdout: Annotated[str, Option(metavar="DATA", help="Records of other people, who took no part in training.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The plan, as .json.")],
    id: neural.IdKey = None,
    methods: Annotated[str | None, Option(metavar="A,B", help="Default: two that suit the model.")] = None,
    max_accuracy_drop: Annotated[float, Option(metavar="X", help="On the holdout; 0.02 is 2 points.")] = 0.02,
    trials: Annotated[int, Option(metavar="N", help="For each method at each of four costs.")] = 6,
    references: ReferenceCount = 0,
    probe: Probe = False,
    image_size: neural.ImageSize = None,
    seed: neural.Seed = 0,
) -> Answer:
    """Find the cheapest method and options that the audit clears in rehearsal.

    It takes the time of several retrains. Give the plan to `delible neural unlearn --plan`.

    \b
    Example:
      delible neural tune examples/digits.py:recipe --data examples/digits.py:train \\
        --holdout examples/digits.py:holdout --weights model.safetensors -o plan.json
    """
    if output.suffix != ".json" or output.name.endswith(".safetensors.json"):
        raise InputError(f"{output} must end in .json, and not be named as the record of some weights.")
    options = {"max_accuracy_drop": max_accuracy_drop, "trials": trials, "references": references, "probe": probe}
    with writing(output) as stream:
        bench = neural.workbench(recipe, data, image_size, id)
        chosen = None if methods is None else names([methods])
        plan = bench.tune(weights, holdout, methods=chosen, seed=seed, **options).to_dict()
        stream.write(json_bytes(plan))
    return plan, [*_trials(plan["trials"]), f"{plan['method']}: {plan['reason']}", f"Wrote {output}."]


def _trials(trials: list[dict[str, Any]]) -> Iterator[str]:
    rows = [
        [
            *(one["rehearsal"], one["method"], " ".join(f"{name}={value}" for name, value in one["options"].items())),
            *(one["verdict"], f"{one['leak']:.3f}", f"{one['drop']:.3f}", f"{one['time']:.0%}"),
        ]
        for one in trials
        if one["verdict"]
    ]
    if rows:
        yield from table(
            [["Rehearsal", "Method", "Options", "Verdict", "Leak", "Drop", "Time"], *rows], right=(4, 5, 6)
        )
        yield ""
