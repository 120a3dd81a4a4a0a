"""`delible neural train`, `unlearn`, `obfuscate`, `logits` and `features`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli.console import Answer, table
from delible.cli.options import pairs
from delible.extras import needing_torch
from delible.messages import counted

RecipeName = Annotated[
    str, Argument(metavar="RECIPE", help="file.py:name of a delible.neural.Recipe. The file is run.")
]
Data = Annotated[
    str,
    Option(
        "--data", metavar="DATA", help="file.py:name of a Dataset, an image folder, Parquet, or a save_to_disk folder."
    ),
]
IdKey = Annotated[str | None, Option("--id", metavar="KEY", help="The key or column that says whose each record is.")]
Request = Annotated[str | None, Option(metavar="REF", help="Your reference for the request.")]
Receipt = Annotated[Path | None, Option(metavar="FILE", help="Write a signed receipt, as JSON.")]
Holdout = Annotated[str | None, Option(metavar="DATA", help="Records that took no part in training.")]
Weights = Annotated[
    Path,
    Option(metavar="FILE", help="The trained weights: safetensors, a PyTorch state dict, or a save_pretrained folder."),
]
Output = Annotated[
    Path,
    Option("--output", "-o", metavar="FILE", help="The new .safetensors file, or for a Hugging Face model a folder."),
]
ImageSize = Annotated[int | None, Option(metavar="N", min=1, help="Scale and crop images to N pixels a side.")]
Seed = Annotated[int, Option(metavar="N")]
Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Whom to forget.")]
IdsFile = Annotated[Path | None, Option(metavar="FILE|-", help="More ids, one a line.")]
MethodOptions = Annotated[
    list[str] | None, Option("--option", metavar="NAME=VALUE", help="One of the method's. May be repeated.")
]


def workbench(recipe: str, data: str, image_size: int | None, id: str | None = None) -> Any:
    return needing_torch("neural.commands.workbench").Workbench(recipe, data, image_size, id)


def listed_ids(ids: list[str] | None, file: Path | None, column: str | None = None) -> list[str]:
    from delible.readers.id_lists import read_id_list

    return (ids or []) + (read_id_list(file, column or "id") if file else [])


def method_options(given: list[str] | None) -> dict[str, Any]:
    """A name may have hyphens, a number may start with its point, and of two values the later counts."""
    each = (pairs([one.replace("=.", "=0.", 1)]) or {} for one in given or ())
    return {name.replace("-", "_"): value for option in each for name, value in option.items()}


def _figure(value: float | None, metric: str) -> str:
    return "" if value is None else f"{value:.1%}" if metric == "accuracy" else f"{value:.4g}"


def _lines(made: dict[str, Any]) -> Iterator[str]:
    sides, metric = [side for side in ("before", "after") if side in made], made["metric"]
    rows = [[name, *(_figure(made[side][name], metric) for side in sides)] for name in made["after"]]
    yield from table([[metric.capitalize(), *sides], *rows], right=(1, 2))
    if "guarantee" in made:
        unsure = made["guarantee"] == "approximate" and "audit" not in made
        caution = " It promises nothing by itself: audit the result." * unsure
        yield f"{made['method']} ({made['guarantee']}) took {made['seconds']:.1f} s.{caution}"
    if "audit" in made:
        yield f"The audit's verdict is {made['audit']}."
    record = f" and {made['output']}.json" if made["output"].endswith(".safetensors") else ""
    yield f"Wrote {made['output']}{record}."


def train(
    recipe: RecipeName,
    data: Data,
    output: Output,
    id: IdKey = None,
    holdout: Holdout = None,
    image_size: ImageSize = None,
    seed: Seed = 0,
) -> Answer:
    """Train a model by a recipe.

    It leaves out whom the output's folder bars, and whom any weights that it replaces had forgotten. After a kill, the
    same command resumes.

    \b
    Example:
      delible neural train examples/digits.py:recipe --data examples/digits.py:train -o model.safetensors
    """
    made = needing_torch("folder.networks.weights").train(
        workbench(recipe, data, image_size, id), output, seed, holdout
    )
    return made, _lines(made)


def unlearn(
    recipe: RecipeName,
    data: Data,
    weights: Weights,
    output: Output,
    ids: Ids = None,
    ids_file: IdsFile = None,
    id: IdKey = None,
    request: Request = None,
    receipt: Receipt = None,
    unseen: Annotated[
        str | None, Option(metavar="DATA", help="Audit the result against these records, which took no part in it.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="retrain (exact), rewind, shrink, finetune, neggrad, scrub, salun, ssd, obfuscate, graddiff, npo or "
            "simnpo. Default: a repair that may lose 2 points at most, or retrain if that is cheap or a language "
            "model has no --holdout.",
        ),
    ] = None,
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="What `delible neural tune` wrote, in place of --method and --option.")
    ] = None,
    option: MethodOptions = None,
    holdout: Holdout = None,
    max_accuracy_drop: Annotated[float | None, Option(metavar="X", help="On the holdout; 0.02 is 2 points.")] = None,
    image_size: ImageSize = None,
    seed: Seed = 0,
) -> Answer:
    """Make a copy of a model that forgets some records.

    All methods but retrain are approximate. After a kill, the same command resumes.

    \b
    Example:
      delible neural unlearn examples/digits.py:recipe 17 42 --data examples/digits.py:train \\
        --weights model.safetensors -o forgot.safetensors
    """
    common = {"method": method, "plan": plan, "max_accuracy_drop": max_accuracy_drop, "seed": seed}
    verbs, bench = needing_torch("folder.networks.weights"), workbench(recipe, data, image_size, id)
    erasing = verbs.Erasing(
        weights, output, listed_ids(ids, ids_file, id), holdout, request, method_options(option), common
    )
    made = verbs.unlearn(bench, erasing, receipt, unseen)
    return made, _lines(made)


def obfuscate(
    recipe: RecipeName,
    data: Data,
    weights: Weights,
    output: Output,
    id: IdKey = None,
    option: MethodOptions = None,
    image_size: ImageSize = None,
    seed: Seed = 0,
) -> Answer:
    """Flatten a model's outputs and keep its accuracy.

    It is approximate, and hides confidence, not membership: audit the result.

    \b
    Example:
      delible neural obfuscate examples/digits.py:recipe --data examples/digits.py:train \\
        --weights model.safetensors -o flat.safetensors --option epsilon=0.01
    """
    made = workbench(recipe, data, image_size, id).obfuscate(weights, output, method_options(option), seed)
    return made, _lines(made)


def logits(
    recipe: RecipeName,
    data: Data,
    weights: Weights,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="An .npz with logits, labels and ids.")],
    id: IdKey = None,
    image_size: ImageSize = None,
) -> Answer:
    """Write a model's logits, in the data's order.

    \b
    Example:
      delible neural logits examples/digits.py:recipe --data examples/digits.py:holdout \\
        --weights model.safetensors -o logits.npz
    """
    made = workbench(recipe, data, image_size, id).logits(weights, output)
    figure = f"{made['metric'].capitalize()}: {_figure(made['accuracy'], made['metric'])}."
    return made, [f"Wrote {counted(made['rows'], 'record')} to {output}. {figure}"]


def features(
    backbone: Annotated[
        str, Argument(metavar="BACKBONE", help="file.py:name of a model, or of a Recipe. The file is run.")
    ],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .parquet with id, label, f0, f1, ...")],
    id: IdKey = None,
    image_size: ImageSize = None,
) -> Answer:
    """Write a frozen backbone's features as a table.

    A store that is fitted on the table forgets exactly. The backbone must not have been trained on the records.

    \b
    Example:
      delible neural features examples/digits.py:backbone --data examples/digits.py:train -o features.parquet
    """
    made = needing_torch("neural.commands.feature_tables").write_features(backbone, data, output, id, image_size)
    shape = f"{counted(made['features'], 'feature')} of {counted(made['rows'], 'record')}"
    return made, [f"Wrote {shape} to {output}. They are personal data: delete the file once a store holds them."]


COMMANDS: list[Callable[..., Answer]] = [train, unlearn, obfuscate, logits, features]
