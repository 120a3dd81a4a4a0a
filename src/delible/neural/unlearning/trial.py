"""Running one method on a copy of the model, holding it to the budget, and measuring what it made."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from delible.errors import InputError, TrainingError
from delible.messages import notify
from delible.neural import methods
from delible.neural.data.examples import Examples, tensor_bytes
from delible.neural.isolation import derive_seed, seeded
from delible.neural.job import Job
from delible.neural.training.copying import copy_of
from delible.neural.training.evaluation import Outputs
from delible.neural.training.recipe import Recipe, code_digest, describe
from delible.neural.training.resumable import PathLike, ResumableRun, Row
from delible.neural.training.states import digest_of, from_tensors, state_of
from delible.neural.training.task import Task
from delible.neural.unlearning import harm
from delible.neural.unlearning.embeddings import NewRows, new_rows, write_rows
from delible.neural.weights.erased import Erased


class Choice(NamedTuple):
    method: Callable[..., None]
    options: dict[str, Any]

    @classmethod
    def of(cls, method: str | Callable[..., None], options: dict[str, Any]) -> "Choice":
        function = method if callable(method) else methods.find(method)
        return cls(function, methods.all_options(function, options))

    @property
    def is_exact(self) -> bool:
        return self.method is methods.find("retrain")


class Made(NamedTuple):
    choice: Choice
    run: ResumableRun
    after: dict[str, Outputs]
    now: dict[str, Any]  # the metric on each set


@dataclass
class Trial:
    """One request, which several methods may try."""

    model: nn.Module
    retained: Examples
    sets: dict[str, Examples]  # the "forgotten", and any "holdout"
    task: Task
    before: dict[str, Outputs]  # on those, and on a sample of the "retained"
    recipe: Recipe | None
    batch_size: int
    seed: int
    budget: float | None
    seconds: float = 0.0  # of all the methods so far

    def __post_init__(self) -> None:
        self.was = _figures(self.task, self.before)
        # Losses must not add up over requests, so each is counted from the last model that was not a repair.
        labels = hashlib.sha256(tensor_bytes(self.before["holdout"].labels)) if "holdout" in self.sets else None
        metric = code_digest(self.task.metric) if self.task.metric else self.task.metric_name
        self._gauge = f"{metric} on {labels.hexdigest()[:16] if labels else 'retained'}"
        now = self.was[self.judged]
        self.standard = (max if self.task.sign > 0 else min)(now, Erased.of(self.model).standards.get(self._gauge, now))

    def standards_after(self, made: Made) -> dict[str, float]:
        return {} if made.choice.is_exact else {**Erased.of(self.model).standards, self._gauge: self.standard}

    @property
    def judged(self) -> str:
        return "holdout" if "holdout" in self.sets else "retained"

    def measure(self, model: nn.Module) -> float:
        """On the set that is judged."""
        return self.task.measure(self.task.run(model, self.sets.get("holdout", self.task.sample(self.retained))))

    def run(self, choice: Choice, checkpoint: PathLike | None, then: Callable[[Job], None] = lambda job: None) -> Made:
        """`then` may go on with the method's work. The checkpoint stays until the caller finishes the run."""
        task, forgotten, twin = self.task, self.sets["forgotten"], copy_of(self.model)
        if task.kind != "text":  # so that its kind of output is seen before a method changes it
            task.run(twin, self.retained.sample(64))
        floor = None if self.budget is None else task.limit(self.was["holdout"], self.budget)
        if not choice.is_exact:
            harm.warn_if_adapters_are_frozen(self.model)

        def identify() -> Any:
            digests = [one and code_digest(one) for one in (task.loss, task.metric)]
            functions = [choice.method.__name__, self.recipe and describe(self.recipe), *digests]
            data = [some.digest() for some in (self.retained, *self.sets.values())]
            return [functions, choice.options, self.batch_size, floor, digest_of(self.model.state_dict()), data]

        with seeded(derive_seed(self.seed, "method")):
            run = ResumableRun(twin, self.seed, checkpoint, identify)
            rows = (
                [] if choice.is_exact else new_rows(twin, self.retained, forgotten, self.recipe, self.seed, task.batch)
            )
            run.observe = partial(_observe, run, rows, task, self.sets.get("holdout"), floor)
            job = Job(run, self.model, self.retained, forgotten, self.batch_size, self.recipe, task)
            choice.method(job, **choice.options)
            write_rows(rows)
            then(job)
            self.seconds += run.seconds
            if floor is not None:
                _keep_to_budget(run, task, floor, choice.is_exact)
        sets = {"retained": task.sample(self.retained)} | self.sets
        after = {name: task.run(run.model, some) for name, some in sets.items()}
        if choice.is_exact:
            run.model.train(self.model.training)
        return Made(choice, run, after, _figures(task, after))

    def remark_on(self, made: Made) -> None:
        (method, options), task, judged = made.choice, self.task, self.judged
        rewound = method is methods.find("rewind") and options["factor"] <= 0.9  # a fine-tuning may be a small move
        if not made.choice.is_exact and not rewound:
            harm.warn_if_unmoved(task, self.model, made.run.model, self.before["forgotten"], made.after["forgotten"])
        if self.budget is None:
            harm.warn_if_damaged(task, judged, self.was[judged], made.now[judged])
        harm.warn_if_a_class_collapsed(task, judged, self.before[judged], made.after[judged])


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
    within = floor is not None and task.meets(accuracy, floor)
    if within:
        run.kept = state_of(run.model)
    return {"holdout_accuracy": accuracy} | ({} if floor is None else {"within_budget": within})


def _keep_to_budget(run: ResumableRun, task: Task, floor: float, exact: bool) -> None:
    if not run.history:  # a method that took no step has not been observed yet
        run.step(dict)
    if run.history[-1]["within_budget"]:
        return
    if exact or not run.kept:  # part of a retrain is not the recipe's model
        rows = run.history[-1:] if exact else [row for row in run.history if "within_budget" in row]
        best = task.sign * max(task.sign * row["holdout_accuracy"] for row in rows)
        raise TrainingError(
            f"No result is within max_accuracy_drop: the best had {best:.4g} on the holdout, and {floor:.4g} is "
            "needed. Allow a larger drop, or give the method more epochs.",
            run.history,
        )
    run.model.load_state_dict(from_tensors(run.kept))
    last = max(number for number, row in enumerate(run.history, 1) if row.get("within_budget"))
    notify(f"Returned the model of step {last} of {len(run.history)}, the last within max_accuracy_drop.")
