"""The one training loop. Recipes, SISA, Obfuscate and every approximate method are plans for it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from delible.checks import check_amount
from delible.errors import InputError, TrainingError
from delible.neural.data.examples import Batch
from delible.neural.isolation import in_mode
from delible.neural.training.evaluation import anchor_of, check_inputs, check_labels, forward, placed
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


def on_device(batch: Batch, anchor: Tensor) -> Batch:
    return Batch(placed(batch.inputs, anchor), batch.labels.to(anchor.device), batch.positions)


def run_epoch(
    model: nn.Module, optimizer: torch.optim.Optimizer, plan: Plan, batches: Iterable[Batch], epoch: int, steps: int
) -> float:
    """One pass, of at most `steps` batches. Returns the mean of the objective."""
    anchor, losses = anchor_of(model), []
    count, title = steps_within(plan.epochs, epoch, steps), f"Epoch {epoch + 1} of {plan.epochs:g}"
    # Zeroing a gradient would not hold a weight still: decay and momentum move it anyway.
    held = [(weight, mask, weight.detach().clone()) for weight, mask in (plan.movable or {}).items()]
    with in_mode(model, training=True), torch.enable_grad():
        for step, raw in enumerate(track(islice(batches, count), title, count), epoch * steps):
            batch = on_device(raw, anchor)
            if plan.augment:
                batch = batch._replace(inputs=plan.augment(batch.inputs))
            logits = forward(model, batch.inputs)
            check_labels(raw, logits.shape[1])
            loss = plan.objective(logits, batch)
            optimizer.zero_grad()
            loss.backward()
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                check_inputs(raw)
                raise TrainingError(f"The loss became NaN or infinite in epoch {epoch + 1}. Try a lower lr.")
            if plan.clip:
                nn.utils.clip_grad_norm_(model.parameters(), plan.clip)
            for group in optimizer.param_groups:
                group["lr"] = group["initial_lr"] * plan.rate(step, steps)
            optimizer.step()
            for weight, mask, start in held:
                weight.data.copy_(torch.where(mask, weight.data, start))
    optimizer.zero_grad()
    if not all(math.isfinite(weight.detach().sum(dtype=torch.float32)) for weight in model.parameters()):
        raise TrainingError(f"The weights became NaN or infinite in epoch {epoch + 1}. Try a lower lr.")
    return sum(losses) / len(losses)
