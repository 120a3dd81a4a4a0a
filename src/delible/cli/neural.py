"""`delible neural train`, `unlearn`, `obfuscate` and `logits`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli.console import emit, table
from delible.cli.options import Json
from delible.errors import InputError
from delible.messages import counted

RecipeName = Annotated[
    str, Argument(metavar="RECIPE", help="file.py:name of a delible.neural.Recipe. The file is run.")
]
Data = Annotated[str, Option("--data", metavar="DATA", help="file.py:name of a Dataset, an image folder, or Parquet.")]
Holdout = Annotated[str | None, Option(metavar="DATA", help="Records that took no part in training.")]
Weights = Annotated[Path, Option(metavar="FILE", help="The trained weights: safetensors, or a PyTorch state dict.")]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The new .safetensors file.")]
ImageSize = Annotated[int | None, Option(metavar="N", min=1, help="Scale and crop images to N pixels a side.")]
Seed = Annotated[int, Option(metavar="N")]
Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Whom to forget.")]
IdsFile = Annotated[Path | None, Option(metavar="FILE|-", help="More ids, one a line.")]
Settings = Annotated[
    list[str] | None, Option("--option", metavar="NAME=VALUE", help="One of the method's. May be repeated.")
]


def workbench(recipe: str, data: str, image_size: int | None, audits: bool = False) -> Any:
    try:
        from delible.neural.commands.auditing import AuditWorkbench
        from delible.neural.commands.workbench import Workbench
    except ImportError as error:
        if error.name != "torch":
            raise
        raise InputError(str(error)) from None
    return (AuditWorkbench if audits else Workbench)(recipe, data, image_size)


def listed_ids(ids: list[str] | None, file: Path | None) -> list[str]:
    from delible.readers.id_lists import read_id_list

    return (ids or []) + (read_id_list(file, "id") if file else [])


def method_options(pairs: list[str] | None) -> dict[str, Any]:
    options = {}
    for name, equals, text in (pair.partition("=") for pair in pairs or ()):
        if not equals:
            raise InputError("Give --option as NAME=VALUE, such as epochs=5.")
        try:
            options[name.replace("-", "_")] = json.loads("0" + text if text.startswith(".") else text)
        except ValueError:
            options[name.replace("-", "_")] = text
    return options


def _lines(made: dict[str, Any]) -> Iterator[str]:
    sides = [side for side in ("before", "after") if side in made]
    rows = [[name, *(f"{made[side][name]:.1%}" for side in sides)] for name in made["after"]]
    yield from table([["Accuracy", *sides], *rows], right=(1, 2))
    if "guarantee" in made:
        caution = " It promises nothing by itself: audit the result." if made["guarantee"] == "approximate" else ""
        yield f"{made['method']} ({made['guarantee']}) took {made['seconds']:.1f} s.{caution}"
    yield f"Wrote {made['output']} and {made['output']}.json."


def train(
    recipe: RecipeName,
    data: Data,
    output: Output,
    holdout: Holdout = None,
    image_size: ImageSize = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a model by a recipe.

    After a kill, the same command resumes.

    \b
    Example:
      delible neural train examples/digits.py:recipe --data examples/digits.py:train -o model.safetensors
    """
    made = workbench(recipe, data, image_size).train(output, seed, holdout)
    emit(made, as_json, _lines(made))


def unlearn(
    recipe: RecipeName,
    data: Data,
    weights: Weights,
    output: Output,
    ids: Ids = None,
    ids_file: IdsFile = None,
    method: Annotated[
        str, Option(metavar="NAME", help="retrain (exact), finetune, neggrad, scrub, salun, ssd, shrink or obfuscate.")
    ] = "shrink",
    option: Settings = None,
    holdout: Holdout = None,
    max_accuracy_drop: Annotated[float | None, Option(metavar="X", help="On the holdout; 0.02 is 2 points.")] = None,
    image_size: ImageSize = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a copy of a model that forgets some records.

    All methods but retrain are approximate. After a kill, the same command resumes.

    \b
    Example:
      delible neural unlearn examples/digits.py:recipe 17 42 --data examples/digits.py:train \\
        --weights model.safetensors -o forgot.safetensors
    """
    bench, budget = workbench(recipe, data, image_size), {"max_accuracy_drop": max_accuracy_drop}
    made = bench.unlearn(
        weights, output, listed_ids(ids, ids_file), holdout, method, method_options(option), seed=seed, **budget
    )
    emit(made, as_json, _lines(made))


def obfuscate(
    recipe: RecipeName,
    data: Data,
    weights: Weights,
    output: Output,
    option: Settings = None,
    image_size: ImageSize = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Flatten a model's outputs and keep its accuracy.

    It is approximate, and hides confidence, not membership: audit the result.

    \b
    Example:
      delible neural obfuscate examples/digits.py:recipe --data examples/digits.py:train \\
        --weights model.safetensors -o flat.safetensors --option epsilon=0.01
    """
    made = workbench(recipe, data, image_size).obfuscate(weights, output, method_options(option), seed)
    emit(made, as_json, _lines(made))


def logits(
    recipe: RecipeName,
    data: Data,
    weights: Weights,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="An .npz with logits, labels and ids.")],
    image_size: ImageSize = None,
    as_json: Json = False,
) -> None:
    """Write a model's logits, in the data's order.

    \b
    Example:
      delible neural logits examples/digits.py:recipe --data examples/digits.py:holdout \\
        --weights model.safetensors -o logits.npz
    """
    made = workbench(recipe, data, image_size).logits(weights, output)
    emit(made, as_json, [f"Wrote {counted(made['rows'], 'record')} to {output}. Accuracy: {made['accuracy']:.1%}."])
