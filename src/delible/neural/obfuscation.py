"""Obfuscate (Shirgure 2023): turn a trained classifier into one that behaves as if trained with entropy regularisation.

Phase (a) flattens the outputs until their mean distance from uniform, ln K − H, is at most ε. As printed it
descends H itself, which would sharpen them, against the post's own text and table. Phase (b) descends L − λH until
accuracy is back to σ(1 − δ). Flat outputs defeat the post's attack, but still rank members above others.
"""

import math
from dataclasses import asdict, dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from delible.checks import check_amount, check_count
from delible.errors import InputError, TrainingError
from delible.neural.data.examples import Batch, Examples
from delible.neural.data.ids import owners_of
from delible.neural.data.samples import Collate
from delible.neural.isolation import seeded
from delible.neural.language.task import task_of
from delible.neural.result import Result
from delible.neural.training.copying import check_apart, copy_of
from delible.neural.training.evaluation import outputs
from delible.neural.training.loop import Plan, run_epoch, trainable
from delible.neural.training.losses import EntropyRegularizedLoss, Loss, Metric, entropy, unevenness
from delible.neural.training.recipe import check_functions, code_digest
from delible.neural.training.resumable import PathLike, ResumableRun, Row
from delible.neural.training.states import digest_of
from delible.neural.training.task import Task
from delible.neural.weights.erased import Erased

_SCALE_STEPS = 100  # in one epoch of phase (a) on the output layer's scale
_RATES = {"output": (0.05, 1e-4), "all": (0.1, 1e-3)}


@dataclass(frozen=True)
class Options:
    epsilon: float = 0.01
    delta: float = 0.01
    weight: float = 17.0
    flatten: str = "output"
    flatten_lr: float | None = None
    repair_lr: float | None = None
    max_flatten_epochs: int = 50
    max_repair_epochs: int = 100

    def __post_init__(self) -> None:
        if self.flatten not in _RATES:
            raise InputError(f"flatten must be 'output' or 'all', not {self.flatten!r}.")
        check_amount("epsilon", self.epsilon, zero=False)
        check_amount("delta", self.delta, most=1)
        check_amount("weight", self.weight)
        for name, default in zip(("flatten_lr", "repair_lr"), _RATES[self.flatten], strict=True):
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
            check_amount(name, getattr(self, name), zero=False)
        check_count("max_flatten_epochs", self.max_flatten_epochs)
        check_count("max_repair_epochs", self.max_repair_epochs)


def obfuscate(
    model: nn.Module,
    dataset: Any,
    *,
    batch_size: int = 64,
    workers: int = 0,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    ids: Any = None,
    loss: Loss | None = None,
    metric: Metric | None = None,
    collate: Collate | None = None,
    **options: Any,
) -> Result:
    """**Approximate.** A copy of the model with nearly uniform outputs and the same accuracy.

    All of `dataset` takes part, but for the records that the model has forgotten.

    Parameters
    ----------
    epsilon : float, default=0.01
        ε: phase (a) ends when the mean of ln K − H is at most this.
    delta : float, default=0.01
        δ: phase (b) ends, after at least one epoch, when accuracy on `dataset` is within this share of the original's.
    weight : float, default=17
        λ, as in `EntropyRegularizedLoss`.
    flatten : "output" or "all", default="output"
        Whether phase (a) moves only the output layer's scale, which changes no prediction,
        or all weights, as published.
    flatten_lr, repair_lr : float
        The phases' rates. By default 0.05 (on the scale's logarithm) and 1e-4 for "output", and 0.1 and 1e-3 for "all".
    max_flatten_epochs, max_repair_epochs : int, default=50 and 100
        At a cap, `TrainingError` is raised with the history.
    checkpoint : path, default=None
        As for `Recipe.fit`.
    ids, loss, metric, collate
        As for `unlearn`.
    """
    if unknown := options.keys() - asdict(Options()).keys():
        raise InputError(f"obfuscate has no option {min(unknown)!r}. Its options are {', '.join(asdict(Options()))}.")
    check_count("batch_size", batch_size)
    check_functions(loss=loss, metric=metric, collate=collate)
    chosen, twin, erased = Options(**options), copy_of(model), Erased.of(model)
    options = asdict(chosen)  # with the defaults
    records = Examples.of(dataset, workers, collate).fed_to(twin)
    if erased.by:
        records = records.take(~erased.records(dataset, owners_of(dataset, ids)))
    if not len(records):
        raise InputError("The dataset is empty.")
    check_apart(twin, model, records)
    task = task_of(twin, records, loss, metric)

    def identify() -> Any:
        functions = [one and code_digest(one) for one in (loss, metric)]
        return [options, batch_size, digest_of(twin.state_dict()), records.digest(), functions]

    with seeded(0):
        run = ResumableRun(twin, seed, checkpoint, identify)
        flatten_and_repair(run, records, task, batch_size, chosen)
    run.finish()
    before, after = ({"dataset": run.history[at]["accuracy"]} for at in (0, -1))
    return Result(twin, "obfuscate", "approximate", options, run.seconds, before, after, run.history, task.metric_name)


def flatten_and_repair(
    run: ResumableRun, records: Examples, task: Task, batch_size: int, options: Options, augment: Any = None
) -> None:
    if task.kind == "regression":
        raise InputError("Obfuscate flattens class probabilities, and a regression has none. Choose another method.")
    if task.kind == "text":
        raise InputError("Obfuscate is for classifiers: a flattened language model would write noise.")
    phases = _Phases(run, records, task, batch_size, options)
    start = run.step(partial(phases.measure, "start"), changes=False)
    if options.flatten == "output":
        layer = _output_layer(run.model, records, task)
        scale = run.step(partial(phases.flatten_output, layer))["scale"]
        # Adam's steps do not shrink with the weights, so the scaled layer's rate must.
        own = [weight for weight in trainable(run.model) if any(weight is one for one in layer.parameters())]
        rest = [weight for weight in trainable(run.model) if all(weight is not one for one in own)]
        groups = [{"params": rest}, {"params": own, "lr": scale * (options.repair_lr or 0)}]
    else:
        phases.flatten_all(start)
        groups = [{"params": trainable(run.model)}]
    phases.repair(groups, start["accuracy"] * (1 - math.copysign(options.delta, start["accuracy"])), augment)


@dataclass
class _Phases:
    run: ResumableRun
    records: Examples
    task: Task
    batch_size: int
    options: Options

    def measure(self, phase: str) -> Row:
        found = self.task.run(self.run.model, self.records.sample())
        logits = self.task.logits(found.values).double()
        flatness = {"entropy": (mean := entropy(logits).mean().item()), "unevenness": math.log(logits.shape[1]) - mean}
        return {"phase": phase, "accuracy": self.task.measure(found)} | flatness

    def flatten_output(self, layer: nn.Module) -> Row:
        """With one parameter, and an objective that falls with it, descent is a run of equal steps down."""
        sample, options = self.records.sample(), self.options
        logits, scale = self.task.logits(outputs(self.run.model, sample).values).double(), 1.0
        for _ in range(options.max_flatten_epochs * _SCALE_STEPS):
            if unevenness(logits * scale).mean() <= options.epsilon:
                break
            scale *= math.exp(-(options.flatten_lr or 0))
        _rescale(layer, scale)
        row = self.measure("a") | {"scale": scale}
        if row["unevenness"] > options.epsilon * 1.01:  # the model rounds its weights, which the scale did not
            raise self._capped("a", row)
        return row

    def flatten_all(self, row: Row) -> None:
        recent: list[float] = []

        def objective(output: Tensor, batch: Batch) -> Tensor:
            recent.append((loss := unevenness(self.task.logits(output)).mean()).item())
            return loss

        def epoch(number: int) -> Row:
            """It stops as soon as the batches are flat, since each further step costs accuracy."""
            recent.clear()
            batches = self.records.shuffled(self.batch_size)
            batches = takewhile(lambda _: len(recent) < 3 or max(recent[-3:]) > self.options.epsilon, batches)
            run_epoch(self.run.model, optimizer, plan, batches, number, self.records.steps(self.batch_size))
            return self.measure("a") | {"steps": len(recent)}

        # Plain descent, as published. Adam would move every weight alike, and wreck features that phase (b) needs.
        plan = Plan(
            epochs=self.options.max_flatten_epochs,
            lr=self.options.flatten_lr or 0,
            objective=objective,
            raw=True,
            optimizer=torch.optim.SGD,
            schedule="constant",
        )
        optimizer = plan.new_optimizer(trainable(self.run.model))
        for number in range(self.options.max_flatten_epochs):
            if row["unevenness"] <= self.options.epsilon:
                return
            row = self.run.step(partial(epoch, number), optimizer)
        if row["unevenness"] > self.options.epsilon:
            raise self._capped("a", row)

    def repair(self, groups: list[Any], target: float, augment: Any) -> None:
        """The rate falls to zero in each epoch, since the noise of a step is large beside such small logits."""
        task, weight = self.task, self.options.weight

        def objective(output: Tensor, batch: Batch) -> Tensor:
            if task.raw:
                return task.objective(output, batch) - weight * entropy(task.logits(output)).mean()
            return EntropyRegularizedLoss(weight).forward(output, batch.labels)

        plan = Plan(
            epochs=self.options.max_repair_epochs,
            lr=self.options.repair_lr or 0,
            objective=objective,
            raw=task.raw,
            schedule="each epoch",
            augment=augment,
        )
        optimizer = plan.new_optimizer(groups)

        def epoch(number: int) -> Row:
            batches, steps = self.records.shuffled(self.batch_size), self.records.steps(self.batch_size)
            run_epoch(self.run.model, optimizer, plan, batches, number, steps)
            return self.measure("b") | {"steps": steps}

        for number in range(self.options.max_repair_epochs):
            if (row := self.run.step(partial(epoch, number), optimizer))["accuracy"] >= target:
                return
        raise self._capped("b", row, f"the {task.metric_name} is {row['accuracy']:.3g}, and the target is {target:.3g}")

    def _capped(self, phase: str, row: Row, gap: str = "") -> TrainingError:
        gap = gap or f"ln K − H is {row['unevenness']:.3g}, and epsilon is {self.options.epsilon:g}"
        knobs = "epsilon, flatten_lr or max_flatten_epochs" if phase == "a" else "delta, repair_lr or max_repair_epochs"
        return TrainingError(f"Phase ({phase}) of Obfuscate hit its cap: {gap}. Change {knobs}.", self.run.history)


def _rescale(layer: nn.Module, scale: float) -> None:
    for weight in layer.parameters():
        weight.data.mul_(scale)


def _output_layer(model: nn.Module, records: Examples, task: Task) -> nn.Module:
    """The last layer whose weights scale the logits. It is found by trying, as layers can be declared in any order."""
    few = records.sample(8)
    before = task.logits(outputs(model, few).values)
    for layer in reversed([one for one in model.modules() if any(True for _ in one.parameters(recurse=False))]):
        if not all(weight.requires_grad for weight in layer.parameters()):
            continue
        saved = [weight.detach().clone() for weight in layer.parameters()]
        _rescale(layer, 0.5)
        after = task.logits(outputs(model, few).values)
        for weight, value in zip(layer.parameters(), saved, strict=True):
            weight.data.copy_(value)
        if torch.allclose(after.log_softmax(1), (before / 2).log_softmax(1), rtol=1e-3, atol=1e-3):
            return layer
    raise InputError("No trainable layer of this model scales its logits. Give flatten='all'.")
