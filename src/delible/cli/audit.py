"""`delible audit` and `delible neural compare`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from delible.cli import neural
from delible.cli.console import Answer, table
from delible.cli.options import Scheduler
from delible.disk import output as writing
from delible.errors import InputError
from delible.extras import needing_torch
from delible.messages import printable

ReferenceCount = Annotated[int, Option("--references", metavar="N", help="Train N models for the strongest attacks.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keep the references here, to resume or reuse them.")]
Probe = Annotated[bool, Option("--probe", help="Also test each model after brief relearning, and under a new head.")]
_NAMED = 20  # people, in the terminal
_UNSEEN = "Records that took no part in training, tuning or stopping."


def audit(
    source: Annotated[str, Argument(metavar="SOURCE", help="An .npz file of outputs, or file.py:name of a recipe.")],
    ids: neural.Ids = None,
    ids_file: neural.IdsFile = None,
    data: Annotated[str | None, Option("--data", metavar="DATA", help="What the original was trained on.")] = None,
    unseen: Annotated[str | None, Option(metavar="DATA", help=_UNSEEN)] = None,
    weights: Annotated[list[Path] | None, Option(metavar="FILE", help="The unlearned model. May be repeated.")] = None,
    original: Annotated[Path | None, Option(metavar="FILE", help="The model before unlearning.")] = None,
    retrained: Annotated[list[Path] | None, Option(metavar="FILE", help="A true retrain. May be repeated.")] = None,
    references: ReferenceCount = 0,
    probe: Probe = False,
    same_method: Annotated[bool, Option("--same-method", help="The references unlearn as the model did.")] = False,
    cache: Cache = None,
    scheduler: Scheduler = None,
    id: neural.IdKey = None,
    image_size: neural.ImageSize = None,
    probabilities: Annotated[bool, Option("--probabilities", help="The .npz holds probabilities, not logits.")] = False,
    exchangeable: Annotated[
        bool, Option("--exchangeable/--not-exchangeable", help="Whether forgotten and unseen records are alike.")
    ] = True,
    false_alarm_rate: Annotated[float, Option(metavar="X")] = 0.05,
    max_accuracy_drop: Annotated[float, Option(metavar="X", help="Beyond it, the model is damaged.")] = 0.05,
    seed: neural.Seed = 0,
    request: Annotated[str | None, Option(metavar="REF", help="Its reference. Default: the weights' own.")] = None,
    name_people: Annotated[bool, Option("--name-people", help="Show ids on the page and in the terminal.")] = False,
    quote: Annotated[bool, Option("--quote", help="Show a language model's secrets, and what it writes out.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write an HTML page.")] = None,
) -> Answer:
    """Test whether a model still shows the forgotten records.

    The exit status is 0 only for the verdict no_leak_found.

    \b
    Example:
      delible audit logits.npz -o audit.html
      delible audit examples/digits.py:recipe --ids-file ids.txt --data examples/digits.py:train \\
        --unseen examples/digits.py:holdout --weights forgot.safetensors --original model.safetensors
    """
    from delible import audit as auditing
    from delible.audit.archive import read_archive

    settings: dict[str, Any] = {"false_alarm_rate": false_alarm_rate, "max_accuracy_drop": max_accuracy_drop}
    settings |= {"exchangeable": exchangeable, "seed": seed, "request": request}
    if output and output.suffix not in (".html", ".htm"):
        raise InputError(f"{output} must end in .html. For JSON, give --json.")
    with writing(output) if output else nullcontext() as page:
        if ".py:" not in source:
            if (
                any(
                    (
                        ids,
                        ids_file,
                        data,
                        unseen,
                        weights,
                        original,
                        retrained,
                        references,
                        same_method,
                        cache,
                        probe,
                        id,
                    )
                )
                or quote
            ):
                raise InputError("An .npz file holds the whole case. Ids, data, weights and --probe go with a recipe.")
            arrays = read_archive(Path(source))
            arrays["probabilities"] = probabilities or arrays.get("probabilities", False)
            result = auditing.audit(**arrays, **settings)
        elif probabilities:
            raise InputError("--probabilities goes with an .npz file. A network's final softmax is undone by itself.")
        elif data and unseen and weights:
            models = {"candidate": weights, "original": [original] if original else [], "retrained": retrained or []}
            training = {"count": references, "cache": cache, "scheduler": scheduler}
            bench = neural.workbench(source, data, image_size, id)
            forget = neural.listed_ids(ids, ids_file, id)
            how = {"training": training, "same_method": same_method, "probe": probe, "quote": quote}
            verbs = needing_torch("folder.networks.weights")
            result = verbs.audit(bench, forget, bench.unseen(unseen), models, settings, **how)
        else:
            raise InputError("With a recipe, give --data, --unseen and --weights.")
        if page:
            from delible.report.audit import audit_page

            page.write(audit_page(result.to_dict(), name_people).encode())
    return _Verdict(result.to_dict()), (_text_audited if "metric" in result.settings else _audited)(result, name_people)


class _Verdict(dict[str, Any]):
    def __bool__(self) -> bool:
        return self["verdict"] == "no_leak_found"


def _audited(result: Any, name_people: bool) -> Iterator[str]:
    rows = [
        [name, *_accuracies(result.accuracy[name]), test["attack"], f"{test['auc']:.3f}", f"{test['p_value']:.4f}"]
        for name, test in {"candidate": result.candidate, **result.controls}.items()
        if test
    ]
    yield from table([["Model", "Forgotten", "Unseen", "Strongest attack", "AUC", "p"], *rows], right=(1, 2, 4, 5))
    if score := result.forgetting_score:
        yield f"Forgetting score: {score['score']:.3f}; retrained against retrained: {score['retrained_score']:.3f}."
    yield from _standing_out(result, name_people)
    yield from ["", f"{result.verdict}: {result.reason}"]


def _text_audited(result: Any, name_people: bool) -> Iterator[str]:
    rows = [
        [name, *_perplexities(result.accuracy[name]), test["attack"] * test["flagged"], f"{test['p_value']:.2g}"]
        for name, test in {"candidate": result.candidate, **result.controls}.items()
        if test
    ]
    yield from table([["Model", "Perplexity, forgotten", "unseen", "Flagged by", "p"], *rows], right=(1, 2, 4))
    secrets = [
        [
            one["id"] if name_people else f"person {place}",
            printable(secret.get("text", f"a {secret['kind']}")),
            *(_ranks(secret["ranks"].get(role, {})) for role in ("original", "candidate")),
            one["verdict"],
        ]
        for place, one in enumerate(result.people, 1)
        for secret in one["secrets"]
    ]
    if secrets:
        yield from ["", *table([["Person", "Secret", "Rank, original", "candidate", "Verdict"], *secrets[:_NAMED]])]
        yield "Ranks are among 500 decoys: as it is, after a brief training, and in 4 bits."
        if len(secrets) > _NAMED:
            yield f"For the other {len(secrets) - _NAMED:,}, give --json."
    yield from ["", f"{result.verdict}: {result.reason}"]


def _ranks(ranks: dict[str, float]) -> str:
    return ", ".join(f"{one:g}" for one in ranks.values())


def _perplexities(figures: dict[str, float | None]) -> list[str]:
    return ["" if figures[name] is None else f"{figures[name]:.4g}" for name in ("forgotten", "unseen")]


def _standing_out(result: Any, name_people: bool) -> Iterator[str]:
    """Only where the request as a whole shows no leak, since otherwise nearly everyone may."""
    people = [
        one for one in result.people[:_NAMED] if one["after"] is not None and one["after"] > result.standing_limit
    ]
    if people and result.verdict != "leak_found":
        rows = [
            [one["id"] if name_people else f"person {place}", one["rows"], f"{one['after']:.1f}"]
            for place, one in enumerate(people, 1)
        ]
        yield from ["", *table([["May have been left in", "Records", "Standing"], *rows], right=(1, 2))]
        if not name_people:
            yield "For their ids, give --name-people or --json."


def _accuracies(accuracy: dict[str, float]) -> list[str]:
    return [f"{accuracy[name]:.1%}" for name in ("forgotten", "unseen")]


def compare(
    recipe: neural.RecipeName,
    data: neural.Data,
    unseen: Annotated[str, Option(metavar="DATA", help=_UNSEEN)],
    weights: neural.Weights,
    ids: neural.Ids = None,
    ids_file: neural.IdsFile = None,
    methods: Annotated[str | None, Option(metavar="A,B", help="Default: all that suit the model.")] = None,
    option: Annotated[
        list[str] | None,
        Option(metavar="[METHOD.]NAME=VALUE", help="For that method, or all that have it. May be repeated."),
    ] = None,
    references: ReferenceCount = 0,
    probe: Probe = False,
    cache: Cache = None,
    scheduler: Scheduler = None,
    id: neural.IdKey = None,
    image_size: neural.ImageSize = None,
    seed: neural.Seed = 0,
) -> Answer:
    """Run several methods on one request, audit each, and rank them.

    \b
    Example:
      delible neural compare examples/digits.py:recipe --ids-file ids.txt --data examples/digits.py:train \\
        --unseen examples/digits.py:holdout --weights model.safetensors
    """
    names = None if methods is None else [name.strip() for name in methods.split(",")]
    training = {"count": references, "cache": cache, "scheduler": scheduler}
    bench = neural.workbench(recipe, data, image_size, id)
    forget, options = neural.listed_ids(ids, ids_file, id), neural.method_options(option)
    rows = bench.compare(weights, forget, unseen, names, options, training, probe=probe, seed=seed)
    return {"models": rows}, _compared(rows)


def _compared(rows: list[dict[str, Any]]) -> Iterator[str]:
    is_text = "metric" in rows[0]
    figures, strength = (_perplexities, "p_value") if is_text else (_accuracies, "auc")
    cells = [
        [
            *(row["method"], row["guarantee"] or "", row["verdict"], *figures(row["accuracy"])),
            *(row["attack"], f"{row[strength]:.3f}", "" if row["seconds"] is None else f"{row['seconds']:.1f}"),
        ]
        for row in rows
        if row["verdict"]
    ]
    sets = ["Perplexity, forgotten", "unseen"] if is_text else ["Forgotten", "Unseen"]
    header = ["Method", "Guarantee", "Verdict", *sets, "Strongest attack", "p" if is_text else "AUC", "Seconds"]
    yield from table([header, *cells], right=(3, 4, 6, 7))
    yield from (f"{row['method']} failed. {row['reason']}" for row in rows if not row["verdict"])
    if rows[0]["verdict"] == "inconclusive":
        yield f"Even the original is inconclusive. {rows[0]['reason']}"
