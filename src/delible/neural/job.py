"""What an unlearning method is given, and the few moves that methods share."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from delible.errors import InputError, TrainingError
from delible.neural.data.examples import Batch, Examples
from delible.neural.isolation import evaluating_with_gradients
from delible.neural.training.evaluation import anchor_of, check_inputs, check_labels, check_model, forward
from delible.neural.training.loop import Objective, Plan, cross_entropy, on_device, steps_within, trainable
from delible.neural.training.recipe import Recipe
from delible.neural.training.resumable import ResumableRun


def copy_of(model: nn.Module) -> nn.Module:
    check_model(model)
    try:
        twin = copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The model cannot be copied, and delible works on a copy: {error}") from None
    twin.zero_grad()
    for module in twin.modules():
        if isinstance(module, nn.RNNBase):  # cuDNN wants its weights in one block, which copying undoes
            module.flatten_parameters()
    return twin


@dataclass
class Job:
    """A method changes `model`, and only reads `original`."""

    course: ResumableRun
    original: nn.Module
    retained: Examples
    forgotten: Examples
    batch_size: int
    recipe: Recipe | None

    @property
    def model(self) -> nn.Module:
        return self.course.model

    @property
    def augment(self) -> Callable[[Any], Any] | None:
        return self.recipe.augment if self.recipe else None

    def train(
        self,
        epochs: float,
        lr: float,
        *,
        keep: Objective = cross_entropy,
        push: Objective | None = None,
        push_epochs: float = 0,
        **plan: Any,
    ) -> None:
        """Lower `keep` on the retained records and, for the first `push_epochs`, also `push` on the forgotten ones."""
        pushing: Iterator[Batch] = iter(())
        anchor = anchor_of(self.model)

        def objective(logits: Tensor, batch: Batch) -> Tensor:
            if push is None or (other := next(pushing, None)) is None:
                return keep(logits, batch)
            other = on_device(other, anchor)
            with evaluating_with_gradients(self.model):  # BatchNorm must not take these records' statistics
                return keep(logits, batch) + push(forward(self.model, other.inputs), other)

        whole = Plan(epochs=epochs, lr=lr, objective=objective, augment=self.augment, clip=1.0, **plan)
        for epoch in self.course.epochs(whole, self.retained, self.batch_size):
            pushing = self._forgotten_batches(steps_within(push_epochs, epoch, self.retained.steps(self.batch_size)))

    def _forgotten_batches(self, steps: int) -> Iterator[Batch]:
        """One for each step, going round the forgotten records in random order."""
        if not steps:
            return
        size = min(self.batch_size, len(self.forgotten))
        rounds = [
            np.random.permutation(self.forgotten.positions) for _ in range(-(-size * steps // len(self.forgotten)))
        ]
        yield from self.forgotten.batches(np.split(np.concatenate(rounds)[: size * steps], steps))

    def gradients(self, records: Examples, size: int) -> Iterator[list[Tensor]]:
        """For each batch, the gradient of the original's loss, in the order of `trainable(model)`."""
        twin = copy_of(self.original)
        weights, anchor = trainable(twin), anchor_of(twin)
        for batch in records.in_order(size):
            with torch.enable_grad(), evaluating_with_gradients(twin):
                logits = forward(twin, (placed := on_device(batch, anchor)).inputs)
                check_labels(batch, logits.shape[1])
                gradients = torch.autograd.grad(cross_entropy(logits, placed), weights, materialize_grads=True)
            if not all(bool(one.isfinite().all()) for one in gradients):
                check_inputs(batch)
                raise TrainingError("The model's gradient is NaN or infinite.")
            yield list(gradients)
