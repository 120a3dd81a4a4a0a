"""The one training loop. Recipes, SISA, Obfuscate and every approximate method are plans for it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parameter import is_lazy

from delible.checks import check_amount
from delible.errors import InputError, TrainingError
from delible.neural.data.examples import Batch
from delible.neural.isolation import in_mode, widened
from delible.neural.training.calling import anchor_of, check_inputs, run_batch
from delible.progress import track

#: From a batch's logits, and the batch on the model's device, to the number to lower.
Objective = Callable[[Tensor, Batch], Tensor]
_WARM_UP = 0.1


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    return functional.cross_entropy(logits, batch.labels)


@dataclass(frozen=True, kw_only=True)
class Plan:
    epochs: float  # a fraction cuts the last one short
    lr: float
    objective: Objective = cross_entropy
    raw: bool = False  # whether it takes the model's own output and the dataset's own labels
    optimizer: str | Callable[..., torch.optim.Optimizer] = "adamw"
    weight_decay: float = 0.0
    # Over the whole run, or over each epoch, the rate rises for a tenth of the steps and follows a cosine to zero.
    schedule: Literal["whole run", "each epoch", "constant"] = "whole run"
    clip: float | None = None  # the gradient's greatest norm
    augment: Callable[[Any], Any] | None = None
    movable: Mapping[nn.Parameter, Tensor] | None = None  # masks of the weights that may change

    def __post_init__(self) -> None:
        check_amount("epochs", self.epochs, zero=False)
        check_amount("lr", self.lr, zero=False)
        check_amount("weight_decay", self.weight_decay)
        if self.optimizer not in ("adamw", "sgd") and not callable(self.optimizer):
            raise InputError(f"optimizer must be 'adamw', 'sgd' or a function, not {self.optimizer!r}.")

    def new_optimizer(self, parameters: list[Any]) -> torch.optim.Optimizer:
        """`parameters` may be groups."""
        if callable(self.optimizer):
            optimizer = self.optimizer(parameters, lr=self.lr)
        elif self.optimizer == "sgd":
            optimizer = torch.optim.SGD(parameters, self.lr, momentum=0.9, weight_decay=self.weight_decay)
        else:
            optimizer = torch.optim.AdamW(parameters, self.lr, weight_decay=self.weight_decay)
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]
        return optimizer

    def rate(self, step: int, steps: int) -> float:
        """As a share of `lr`, with `steps` in an epoch."""
        if self.schedule == "constant":
            return 1.0
        cycle = steps if self.schedule == "each epoch" else self.epochs * steps
        return min(1, (step % cycle + 1) / (_WARM_UP * cycle)) * (1 + math.cos(math.pi * (step % cycle) / cycle)) / 2


def steps_within(epochs: float, epoch: int, steps: int) -> int:
    """How many of an epoch's steps fall within the first `epochs`: at least one, if any part of it does."""
    return 0 if epoch >= epochs else min(steps, max(1, round((epochs - epoch) * steps)))


def trainable(model: nn.Module) -> list[nn.Parameter]:
    """Weights that the caller froze stay as they are, under every method."""
    if not (parameters := [one for one in model.parameters() if one.requires_grad]):
        raise InputError("The model has no weights that require a gradient, so nothing can be trained.")
    return parameters


def run_epoch(
    model: nn.Module, optimizer: torch.optim.Optimizer, plan: Plan, batches: Iterable[Batch], epoch: int, steps: int
) -> float:
    """One pass, of at most `steps` batches. Returns the mean of the objective."""
    with in_mode(model, training=True), widened(model), torch.enable_grad():
        losses = list(_steps(model, optimizer, plan, batches, epoch, steps))
    optimizer.zero_grad()
    weights = (weight.detach() for weight in model.parameters() if not is_lazy(weight))
    if not all(math.isfinite(weight.sum(dtype=torch.float32)) for weight in weights):
        raise TrainingError(f"The weights became NaN or infinite in epoch {epoch + 1}. Try a lower lr.")
    return sum(losses) / len(losses)


def _steps(
    model: nn.Module, optimizer: torch.optim.Optimizer, plan: Plan, batches: Iterable[Batch], epoch: int, steps: int
) -> Iterator[float]:
    anchor, weights = anchor_of(model), list(model.parameters())
    count, title = steps_within(plan.epochs, epoch, steps), f"Epoch {epoch + 1} of {plan.epochs:g}"
    # Zeroing a gradient would not hold a weight still: decay and momentum move it anyway.
    held = [(weight, mask, weight.detach().clone()) for weight, mask in (plan.movable or {}).items()]
    for step, batch in enumerate(track(islice(batches, count), title, count), epoch * steps):
        loss = plan.objective(*run_batch(model, batch, anchor, plan.raw, plan.augment))
        optimizer.zero_grad()
        loss.backward()
        if not math.isfinite(value := loss.item()):
            check_inputs(batch)
            raise TrainingError(f"The loss became NaN or infinite in epoch {epoch + 1}. Try a lower lr.")
        if not isinstance(optimizer, torch.optim.SparseAdam):
            _densify(weights)
        if plan.clip:
            nn.utils.clip_grad_norm_(
                [one for one in weights if one.grad is not None and not one.grad.is_sparse], plan.clip
            )
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * plan.rate(step, steps)
        optimizer.step()
        for weight, mask, start in held:
            weight.data.copy_(torch.where(mask, weight.data, start))
        yield value


def _densify(weights: list[nn.Parameter]) -> None:
    """A sparse embedding's gradient suits neither AdamW nor weight decay."""
    for weight in weights:
        if weight.grad is not None and weight.grad.is_sparse:
            weight.grad = weight.grad.to_dense()
