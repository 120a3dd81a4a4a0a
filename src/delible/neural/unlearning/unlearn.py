"""`unlearn`: check the request, have a method try it, and say what happened."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from delible.checks import check_amount, check_count
from delible.errors import InputError, UnknownIdError
from delible.messages import collecting, counted, listed, notify
from delible.neural.data.examples import Examples
from delible.neural.data.ids import as_ids, owners_of
from delible.neural.data.samples import Collate
from delible.neural.data.tokens import holds_text
from delible.neural.language.task import task_of
from delible.neural.plans import UnlearningPlan, planned
from delible.neural.result import Result
from delible.neural.training.copying import check_apart, copy_of
from delible.neural.training.losses import Loss, Metric
from delible.neural.training.recipe import Recipe, check_functions
from delible.neural.training.resumable import PathLike
from delible.neural.training.starts import are_the_models, weights_of
from delible.neural.unlearning import harm
from delible.neural.unlearning.default import defaults, defaults_for_text, first_harmless
from delible.neural.unlearning.trial import Choice, Trial
from delible.neural.weights.erased import Erased


def unlearn(
    model: nn.Module,
    dataset: Any,
    forget: Any,
    *,
    ids: Any = None,
    method: str | Callable[..., None] | None = None,
    erased: Any = (),
    holdout: Any = None,
    max_accuracy_drop: float | None = None,
    recipe: Recipe | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    loss: Loss | None = None,
    metric: Metric | None = None,
    collate: Collate | None = None,
    plan: UnlearningPlan | PathLike | None = None,
    **options: Any,
) -> Result:
    """A copy of the model, changed so as to forget some records. All methods but "retrain" are **approximate**.

    Parameters
    ----------
    dataset : map-style Dataset of (input, label)
        What the model was trained on, the records to forget included.
    forget : id or iterable of ids
    ids : iterable, or the name of a key or column, default=None
        Whose each record is; they may repeat. By default the dataset's `ids`, or its key "id", or else positions.
    method : str or function, default=None
        "retrain", "rewind", "shrink", "finetune", "neggrad", "scrub", "salun", "ssd", "obfuscate", "graddiff", "npo",
        "simnpo", or your own.
        With options and no method, it is "shrink". With neither, it is "retrain" if that takes at most 1.5 times the
        epochs of a repair, and else "rewind" for a pretrained start or "shrink". A repair that ends over 2 points
        below the original goes on for as long again, and then gives way to a retrain, or raises `TrainingError`.
        A language model is only ever rewound if there is a `holdout`, and is otherwise retrained.
    erased : iterable of ids
        Those of earlier requests, which a method would otherwise learn again. A model from `unlearn` or
        `load_weights` knows its own.
    holdout : Dataset, default=None
        Examples that the model never trained on, scored after each epoch.
    max_accuracy_drop : float, default=None
        Return the last epoch whose metric on `holdout` is at most this far (0.02 is 2 points) below the
        original's, or raise `TrainingError` if there is none. It replaces the default's 2 points. For a language
        model it is the share by which perplexity may rise.
    recipe : Recipe, default=None
        Needed to retrain or rewind. All methods take its loss, metric, collate, augmentation, batch size and workers.
    checkpoint : path, default=None
        As for `Recipe.fit`.
    loss, metric, collate : function, default=None
        As for `Recipe`, and in place of the recipe's.
    plan : UnlearningPlan or its file, default=None
        What `tune` found, in place of `method` and the options.
    **options
        The method's own.
    """
    check_functions(**(own := {"loss": loss, "metric": metric, "collate": collate}))
    if recipe:
        recipe = replace(recipe, **{name: one for name, one in own.items() if one is not None})  # type: ignore[arg-type]
        loss, metric, collate = recipe.loss, recipe.metric, recipe.collate
    named = _named(method, options, plan, recipe)
    batch_size = batch_size if batch_size is not None else recipe.batch_size if recipe else 64
    _check_settings(batch_size, seed, max_accuracy_drop, holdout, metric)
    twin = copy_of(model)

    with collecting() as notices:
        records = Examples.of(dataset, recipe.workers if recipe else 0, collate).fed_to(twin)
        owners, earlier, forget, erased = owners_of(dataset, ids), Erased.of(model), as_ids(forget), as_ids(erased)
        gone = earlier.records(dataset, owners) | owners.are(erased)
        retained, forgotten = split(records, owners.ids, forget, gone=gone)
        sets = {"forgotten": forgotten}
        if holdout is not None:
            sets["holdout"] = Examples.of(holdout, records.workers, collate).fed_to(twin)
        if named:
            choices = [named]
        elif not (loss and metric) and holds_text(retained):
            choices = defaults_for_text(recipe, model, retained, holdout is not None)
        else:
            choices = defaults(recipe, model, retained)
        if not choices[0].is_exact:
            check_apart(twin, model, retained)
        task = task_of(twin, retained, loss, metric)
        if loss and not task.raw and not choices[0].is_exact:
            notify("On a language model an approximate method lowers the tokens' cross-entropy, and not your loss.")
        harm.warn_if_lower_is_better(task)
        before = {"retained": task.usual} | {name: task.run(twin, some) for name, some in sets.items()}
        del twin
        trial = Trial(model, retained, sets, task, before, recipe, batch_size, seed, max_accuracy_drop)
        made = trial.run(named, checkpoint) if named else first_harmless(trial, choices, checkpoint)
        made.run.finish()
        if made.choice.is_exact and not gone[forgotten.positions].all():
            _check_changed(made.run.model, model)
        trial.remark_on(made)
    earlier.plus(forget + erased, owners)._replace(standards=trial.standards_after(made)).mark(made.run.model)
    function, options = made.choice
    guarantee: Any = "exact" if made.choice.is_exact else "approximate"
    figures = trial.was, made.now, made.run.history, task.metric_name
    return Result(made.run.model, function.__name__, guarantee, options, trial.seconds, *figures, notices)


def _named(method: Any, options: dict[str, Any], plan: Any, recipe: Recipe | None) -> Choice | None:
    if plan is not None:
        if method is not None or options:
            raise InputError("Give a plan, or a method and its options, not both.")
        method, options = planned(plan, recipe)
    return Choice.of("shrink" if method is None else method, options) if method is not None or options else None


def _check_settings(batch_size: int, seed: int, max_accuracy_drop: float | None, holdout: Any, metric: Any) -> None:
    check_count("batch_size", batch_size)
    check_count("seed", seed, 0)
    if max_accuracy_drop is not None:
        check_amount("max_accuracy_drop", max_accuracy_drop, most=1 if metric is None else np.inf)
        if holdout is None:
            raise InputError("max_accuracy_drop needs a holdout to measure accuracy on.")


def split(
    records: Examples, owners: list[str], forget: Any, erased: Any = (), gone: Any = False
) -> tuple[Examples, Examples]:
    """The retained and the forgotten records. Those of the ids `erased`, or marked in `gone`, are not retained."""
    wanted, earlier = dict.fromkeys(as_ids(forget)), set(as_ids(erased))
    if not wanted:
        raise InputError("There is nothing to forget: the list of ids is empty.")
    if unknown := list(wanted.keys() - set(owners)):
        raise UnknownIdError(
            f"Found {counted(len(unknown), 'unknown id')}: {listed(sorted(unknown))}. Ids are compared as text, and "
            "are positions unless the dataset has `ids` or a key 'id', or they are given."
        )
    retained = records.take(~(np.array([id_ in wanted or id_ in earlier for id_ in owners]) | gone))
    if not len(retained):
        raise InputError("No record would be retained. Delete the model instead.")
    return retained, records.take(np.array([id_ in wanted for id_ in owners]))


def _check_changed(retrained: nn.Module, model: nn.Module) -> None:
    if are_the_models(weights_of(retrained), model):
        raise InputError(
            "The retrain gave the original's weights, bit for bit. Either the recipe's train= does not keep to the "
            "dataset that it is given, or the original was never trained on these records."
        )
