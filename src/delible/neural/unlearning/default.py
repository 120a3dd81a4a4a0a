"""What `unlearn` does when no method is named: a retrain if that is cheap, and else a repair that must do no harm."""

from functools import partial
from pathlib import Path

from torch import nn

from delible.errors import InputError, TrainingError
from delible.messages import notify, setting
from delible.neural.data.examples import Examples
from delible.neural.job import Job
from delible.neural.methods.rewind import SHARE, rewind
from delible.neural.training.recipe import Recipe
from delible.neural.training.resumable import PathLike, Row
from delible.neural.training.starts import can_retrain, is_pretrained
from delible.neural.unlearning.trial import Choice, Made, Trial

_DROP = 0.02  # of the metric or, if that is beyond ±1, of its size
_WORTH = 1.5  # repairs that an exact result may cost
_LEAST = 3.0  # epochs, since a shorter repair does not win back what rewinding takes away


def defaults_for_text(recipe: Recipe | None, model: nn.Module, records: Examples, has_holdout: bool) -> list[Choice]:
    """Of the repairs, only `rewind` was never seen to leak. Retained text cannot judge it, being known by heart."""
    if recipe is None:
        raise InputError(
            "A language model forgets by a retrain or by rewinding, unless another method is named. Give the recipe "
            f"that it was trained by, or an approximate {setting('method')}."
        )
    if has_holdout and (choices := defaults(recipe, model, records))[0].method is rewind:
        return choices
    return [Choice.of("retrain", {})]


def defaults(recipe: Recipe | None, model: nn.Module, records: Examples) -> list[Choice]:
    """In the order to try them. Costs are counted in epochs, so that the choice does not depend on the machine."""
    repair, retrain = Choice.of("shrink", {}), Choice.of("retrain", {})
    if recipe is None or not can_retrain(recipe, model, records):
        return [repair]
    if is_pretrained(recipe, model):
        if recipe.train and recipe.lr == Recipe.lr:  # its rate is unknown, so a repair would be a whole run too
            return [retrain]
        repair = Choice.of("rewind", {"epochs": max(_LEAST, SHARE * recipe.epochs)})
    return [retrain, repair] if recipe.epochs <= _WORTH * repair.options["epochs"] else [repair, retrain]


def first_harmless(trial: Trial, choices: list[Choice], checkpoint: PathLike | None) -> Made:
    """Each choice has its own checkpoint, so that a resumed call passes quickly over one that failed."""
    paths = [None if checkpoint is None else Path(f"{checkpoint}{end}") for end in ("", ".2")]
    faults, history = list[str](), list[Row]()
    for choice, path in zip(choices, paths, strict=False):
        if faults:
            notify(f"{faults[-1]} Trying {choice.method.__name__} instead.")
        try:
            made = trial.run(choice, path, partial(_repair_for_longer, trial, choice))
        except TrainingError as error:
            faults, history = [*faults, str(error)], error.history
            continue
        if _is_harmless(trial, made):
            _delete(paths)
            return made
        faults, history = [*faults, _fall(trial, choice, made.now[trial.judged])], made.run.history
    _delete(paths)
    advice = (
        f"If the recipe is the one that the model was trained by, give {setting('method', 'retrain')} to accept that."
        if any(one.is_exact for one in choices)
        else f"Give the recipe that builds and trains this model, for a retrain, or name a {setting('method')}."
    )
    raise TrainingError(" ".join([*faults, advice]), history)


def _floor(trial: Trial, name: str) -> float:
    was = trial.standard if name == trial.judged and trial.budget is None else trial.was[name]
    return trial.task.limit(was, _DROP, scaled=True) if trial.budget is None else trial.task.limit(was, trial.budget)


def _holds(trial: Trial, name: str, reached: float) -> bool:
    return trial.task.meets(reached, _floor(trial, name))


def _repair_for_longer(trial: Trial, choice: Choice, job: Job) -> None:
    """The decision is a step, so that a resumed run makes the same one."""
    if choice.is_exact:
        return
    if trial.judged == "retained":
        job.run.step(lambda: {"retained_accuracy": trial.measure(job.model)}, changes=False)
    reached = job.run.history[-1][f"{trial.judged}_accuracy"]
    if not _holds(trial, trial.judged, reached):
        notify(f"{_fall(trial, choice, reached)} Repairing for longer.")
        choice.method(job, **choice.options | {"factor": 1.0})


def _is_harmless(trial: Trial, made: Made) -> bool:
    if trial.budget is not None or _holds(trial, trial.judged, made.now[trial.judged]):
        return True
    if made.choice.is_exact and trial.task.kind == "text":  # two trainings' perplexities differ by more, by chance
        return True
    if not made.choice.is_exact or not _holds(trial, "retained", made.now["retained"]):
        return False
    notify(
        f"{_fall(trial, made.choice, made.now['holdout'])} It fits the retained records as well as the original did, "
        "so that is what the recipe makes without the forgotten ones."
    )
    return True


def _fall(trial: Trial, choice: Choice, reached: float) -> str:
    return f"With {choice.method.__name__}, the {trial.task.worsened(trial.judged, trial.standard, reached)}."


def _delete(checkpoints: list[Path | None]) -> None:
    for path in filter(None, checkpoints):
        path.unlink(missing_ok=True)
