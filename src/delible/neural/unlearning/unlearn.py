"""`unlearn`: check the request, run a method on a copy, hold it to the budget, and say what happened."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from delible.checks import check_amount, check_count
from delible.errors import InputError, TrainingError, UnknownIdError
from delible.messages import counted, listed, notify
from delible.neural import methods
from delible.neural.data.examples import Examples
from delible.neural.data.ids import as_ids, owners_of
from delible.neural.data.samples import Collate
from delible.neural.isolation import derive_seed, seeded
from delible.neural.job import Job
from delible.neural.plans import UnlearningPlan, planned
from delible.neural.result import Result
from delible.neural.training.copying import check_apart, copy_of
from delible.neural.training.evaluation import Outputs
from delible.neural.training.losses import Loss, Metric
from delible.neural.training.recipe import Recipe, check_functions, code_digest, describe
from delible.neural.training.resumable import PathLike, ResumableRun, Row
from delible.neural.training.starts import are_the_models, is_pretrained, weights_of
from delible.neural.training.states import digest_of, from_tensors, state_of
from delible.neural.training.task import Task
from delible.neural.unlearning import harm
from delible.neural.unlearning.embeddings import NewRows, new_rows, write_rows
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
        "retrain", "rewind", "shrink", "finetune", "neggrad", "scrub", "salun", "ssd", "obfuscate", or your own.
        By default "rewind" if the recipe builds a pretrained model and no option is given, and otherwise "shrink".
    erased : iterable of ids
        Those of earlier requests, which a method would otherwise learn again. A model from `unlearn` or
        `load_weights` knows its own.
    holdout : Dataset, default=None
        Examples that the model never trained on, scored after each epoch.
    max_accuracy_drop : float, default=None
        Return the last epoch whose metric on `holdout` is at most this far (0.02 is 2 points) below the
        original's, or raise `TrainingError` if there is none.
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
    twin = copy_of(model)
    function, options = _chosen(method, options, plan, recipe, model)
    exact = function is methods.find("retrain")
    batch_size = batch_size if batch_size is not None else recipe.batch_size if recipe else 64
    _check_settings(batch_size, seed, max_accuracy_drop, holdout, metric)

    records = Examples.of(dataset, recipe.workers if recipe else 0, collate).fed_to(twin)
    owners, earlier, forget, erased = owners_of(dataset, ids), Erased.of(model), as_ids(forget), as_ids(erased)
    gone = earlier.records(dataset, owners) | owners.are(erased)
    retained, forgotten = split(records, owners.ids, forget, gone=gone)
    sets = {"forgotten": forgotten}
    if holdout is not None:
        sets["holdout"] = Examples.of(holdout, records.workers, collate).fed_to(twin)
    if not exact:
        check_apart(twin, model, retained)
        harm.warn_if_adapters_are_frozen(model)
    task = Task.of(twin, retained, loss, metric)
    harm.warn_if_lower_is_better(task)
    before = {"retained": task.usual} | {name: task.run(twin, some) for name, some in sets.items()}
    was = _figures(task, before)
    floor = None if max_accuracy_drop is None else was["holdout"] - max_accuracy_drop - 1e-12

    def identify() -> Any:
        digests = [one and code_digest(one) for one in (loss, metric)]
        functions = [function.__name__, recipe and describe(recipe), *digests]
        data = [some.digest() for some in (retained, *sets.values())]
        return [functions, options, batch_size, floor, digest_of(model.state_dict()), data]

    with seeded(derive_seed(seed, "method")):
        run = ResumableRun(twin, seed, checkpoint, identify)
        rows = [] if exact else new_rows(twin, retained, forgotten, recipe, seed)
        run.observe = partial(_observe, run, rows, task, sets.get("holdout"), floor)
        function(Job(run, model, retained, forgotten, batch_size, recipe, task), **options)
        write_rows(rows)
        if floor is not None:
            _keep_to_budget(run, floor, exact)
    made, seconds = run.model, run.seconds
    run.finish()

    after = {name: task.run(made, some) for name, some in ({"retained": retained.sample()} | sets).items()}
    now = _figures(task, after)
    if exact:
        made.train(model.training)
        if not gone[forgotten.positions].all():
            _check_changed(made, model)
    elif function is not methods.find("rewind") or options["factor"] > 0.9:  # all of a fine-tuning may be a small move
        harm.warn_if_unmoved(task, model, made, before["forgotten"], after["forgotten"])
    judged = "retained" if holdout is None else "holdout"
    if floor is None:
        harm.warn_if_damaged(task, judged, was[judged], now[judged])
    harm.warn_if_a_class_collapsed(task, judged, before[judged], after[judged])
    earlier.plus(forget + erased, owners).mark(made)
    guarantee: Any = "exact" if exact else "approximate"
    return Result(made, function.__name__, guarantee, options, seconds, was, now, run.history, task.metric_name)


def _chosen(
    method: Any, options: dict[str, Any], plan: Any, recipe: Recipe | None, model: nn.Module
) -> tuple[Callable[..., None], dict[str, Any]]:
    if plan is not None:
        if method is not None or options:
            raise InputError("Give a plan, or a method and its options, not both.")
        method, options = planned(plan, recipe)
    elif method is None:
        method = "rewind" if recipe and not options and is_pretrained(recipe, model) else "shrink"
    function = method if callable(method) else methods.find(method)
    return function, methods.all_options(function, options)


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


def _figures(task: Task, sets: dict[str, Outputs]) -> dict[str, Any]:
    figures: dict[str, float | None] = {}
    for name, found in sets.items():
        try:
            figures[name] = task.measure(found)
        except InputError:
            if name != "forgotten":
                raise
            figures[name] = None  # an AUC, for one, needs both classes
    return figures


def _observe(run: ResumableRun, rows: list[NewRows], task: Task, holdout: Examples | None, floor: float | None) -> Row:
    write_rows(rows)  # after every step, since a method that trains on the forgotten records moves them again
    if holdout is None:
        return {}
    accuracy = task.measure(task.run(run.model, holdout))
    within = floor is not None and accuracy >= floor
    if within:
        run.kept = state_of(run.model)
    return {"holdout_accuracy": accuracy} | ({} if floor is None else {"within_budget": within})


def _keep_to_budget(run: ResumableRun, floor: float, exact: bool) -> None:
    if not run.history:  # a method that took no step has not been observed yet
        run.step(dict)
    if run.history[-1]["within_budget"]:
        return
    if exact or not run.kept:  # part of a retrain is not the recipe's model
        best = run.history[-1:] if exact else [row for row in run.history if "within_budget" in row]
        raise TrainingError(
            f"No result is within max_accuracy_drop: the best had {max(row['holdout_accuracy'] for row in best):.4g} "
            f"on the holdout, and {floor:.4g} is needed. Allow a larger drop, or give the method more epochs.",
            run.history,
        )
    run.model.load_state_dict(from_tensors(run.kept))
    last = max(number for number, row in enumerate(run.history, 1) if row.get("within_budget"))
    notify(f"Returned the model of step {last} of {len(run.history)}, the last within max_accuracy_drop.")


def _check_changed(retrained: nn.Module, model: nn.Module) -> None:
    if are_the_models(weights_of(retrained), model):
        raise InputError(
            "The retrain gave the original's weights, bit for bit. Either the recipe's train= does not keep to the "
            "dataset that it is given, or the original was never trained on these records."
        )
