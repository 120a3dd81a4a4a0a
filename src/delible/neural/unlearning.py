"""`unlearn`: check the request, run a method on a copy, hold it to the budget, and say what happened."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from delible.checks import check_amount, check_count
from delible.errors import HardlyMovedWarning, InputError, TrainingError, UnknownIdError
from delible.messages import counted, listed, log
from delible.neural import methods
from delible.neural.data.examples import Examples, as_ids, ids_of
from delible.neural.isolation import derive_seed, seeded
from delible.neural.job import Job, copy_of
from delible.neural.result import Result
from delible.neural.training.evaluation import Scores, score
from delible.neural.training.recipe import Recipe, describe
from delible.neural.training.resumable import PathLike, ResumableRun, Row
from delible.neural.training.states import digest_of, state_of

_DAMAGE = 0.1


def unlearn(
    model: nn.Module,
    dataset: Any,
    forget: Any,
    *,
    ids: Any = None,
    method: str | Callable[..., None] = "shrink",
    erased: Any = (),
    holdout: Any = None,
    max_accuracy_drop: float | None = None,
    recipe: Recipe | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> Result:
    """A copy of the model, changed so as to forget some records. All methods but "retrain" are **approximate**.

    Parameters
    ----------
    dataset : map-style Dataset of (input, label)
        What the model was trained on, the records to forget included.
    forget : id or iterable of ids
    ids : iterable, default=None
        Whose each record is; they may repeat. By default the dataset's `ids`, or else positions.
    method : str or function, default="shrink"
        "retrain", "finetune", "neggrad", "scrub", "salun", "ssd", "shrink", "obfuscate", or your own.
    erased : iterable of ids
        Those of earlier requests. If the dataset still has them, a method would otherwise learn them again.
    holdout : Dataset, default=None
        Examples that the model never trained on, scored after each epoch.
    max_accuracy_drop : float, default=None
        Return the last epoch whose accuracy on `holdout` is at most this far (0.02 is 2 points) below the
        original's, or raise `TrainingError` if there is none.
    recipe : Recipe, default=None
        Needed to retrain. Other methods take its augmentation, batch size and workers.
    checkpoint : path, default=None
        As for `Recipe.fit`.
    **options
        The method's own.
    """
    function = method if callable(method) else methods.find(method)
    exact = function is methods.find("retrain")
    options = methods.all_options(function, options)
    batch_size = batch_size if batch_size is not None else recipe.batch_size if recipe else 64
    check_count("batch_size", batch_size)
    check_count("seed", seed, 0)
    if max_accuracy_drop is not None:
        check_amount("max_accuracy_drop", max_accuracy_drop, most=1)
        if holdout is None:
            raise InputError("max_accuracy_drop needs a holdout to measure accuracy on.")
    records = Examples.of(dataset, recipe.workers if recipe else 0)
    retained, forgotten = split(records, ids_of(dataset, ids), forget, erased)
    sets = {"retained": retained.sample(), "forgotten": forgotten}
    sets |= {} if holdout is None else {"holdout": Examples.of(holdout, records.workers)}
    twin = copy_of(model)
    before = {name: score(twin, some) for name, some in sets.items()}
    floor = None if max_accuracy_drop is None else before["holdout"].accuracy - max_accuracy_drop - 1e-12

    def identify() -> Any:
        data = [some.digest() for some in (retained, *list(sets.values())[1:])]
        return [
            function.__name__,
            options,
            batch_size,
            floor,
            recipe and describe(recipe),
            digest_of(model.state_dict()),
            data,
        ]

    with seeded(derive_seed(seed, "method")):
        course = ResumableRun(twin, seed, checkpoint, identify)
        if holdout is not None:
            course.observe = partial(_observe, course, sets["holdout"], floor)
        function(Job(course, model, retained, forgotten, batch_size, recipe), **options)
        if floor is not None:
            _keep_to_budget(course, floor, exact)
    seconds = course.seconds
    course.finish()
    after = {name: score(course.model, some) for name, some in sets.items()}
    if exact:
        course.model.train(model.training)
    else:
        _warn_if_unmoved(model, course.model, before["forgotten"], after["forgotten"])
    if floor is None:
        _warn_if_damaged(before, after)
    was, now = ({name: scores.accuracy for name, scores in side.items()} for side in (before, after))
    return Result(
        course.model, function.__name__, "exact" if exact else "approximate", options, seconds, was, now, course.history
    )


def split(records: Examples, owners: list[str], forget: Any, erased: Any = ()) -> tuple[Examples, Examples]:
    """The retained and the forgotten records."""
    wanted, gone = dict.fromkeys(as_ids(forget)), set(as_ids(erased))
    if not wanted:
        raise InputError("There is nothing to forget: the list of ids is empty.")
    if unknown := list(wanted.keys() - set(owners)):
        raise UnknownIdError(
            f"Found {counted(len(unknown), 'unknown id')}: {listed(sorted(unknown))}. Ids are compared as text, and "
            "are positions unless the dataset has `ids` or they are given."
        )
    retained = records.take(np.array([id_ not in wanted and id_ not in gone for id_ in owners]))
    if not len(retained):
        raise InputError("No record would be retained. Delete the model instead.")
    return retained, records.take(np.array([id_ in wanted for id_ in owners]))


def _observe(course: ResumableRun, holdout: Examples, floor: float | None) -> Row:
    accuracy = score(course.model, holdout).accuracy
    within = floor is not None and accuracy >= floor
    if within:
        course.kept = state_of(course.model)
    return {"holdout_accuracy": accuracy} | ({} if floor is None else {"within_budget": within})


def _keep_to_budget(course: ResumableRun, floor: float, exact: bool) -> None:
    if not course.history:  # a method that took no step has not been observed yet
        course.step(dict)
    if course.history[-1]["within_budget"]:
        return
    if exact or not course.kept:  # part of a retrain is not the recipe's model
        best = course.history[-1:] if exact else [row for row in course.history if "within_budget" in row]
        raise TrainingError(
            f"No result is within max_accuracy_drop: the best had {max(row['holdout_accuracy'] for row in best):.1%} "
            f"on the holdout, and {floor:.1%} is needed. Allow a larger drop, or give the method more epochs.",
            course.history,
        )
    course.model.load_state_dict(course.kept)
    last = max(number for number, row in enumerate(course.history, 1) if row.get("within_budget"))
    log.warning(f"Returned the model of step {last} of {len(course.history)}, the last within max_accuracy_drop.")


def _warn_if_damaged(before: dict[str, Scores], after: dict[str, Scores]) -> None:
    name = "holdout" if "holdout" in before else "retained"
    if (drop := before[name].accuracy - after[name].accuracy) > _DAMAGE:
        advice = {
            "holdout": "See max_accuracy_drop.",
            "retained": "Unless that was overfitting, the model is damaged: check it on records that it never saw.",
        }
        log.warning(f"Accuracy on the {name} records fell by {100 * drop:.0f} points. {advice[name]}")


def _warn_if_unmoved(old: nn.Module, new: nn.Module, before: Scores, after: Scores) -> None:
    with torch.no_grad():
        pairs = [(a.float(), b.float()) for a, b in zip(old.parameters(), new.parameters(), strict=True)]
        moved = (
            sum(float((a - b).square().sum()) for a, b in pairs) / sum(float(a.square().sum()) for a, _ in pairs)
        ) ** 0.5
    shift = float((before.logits.softmax(1) - after.logits.softmax(1)).abs().sum(1).mean() / 2)
    if moved < 0.01 and shift < 0.05:
        warnings.warn(
            f"The model hardly moved: its weights by {moved:.2%}, and its predictions for the forgotten records by "
            f"{shift:.2%}. It has probably forgotten nothing. Try stronger options or another method.",
            HardlyMovedWarning,
            stacklevel=3,
        )
