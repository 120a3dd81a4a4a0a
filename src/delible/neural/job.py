"""What an unlearning method is given, and the few moves that methods share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from delible.checks import check_amount
from delible.errors import InputError, TrainingError
from delible.neural.data.examples import Batch, Examples
from delible.neural.isolation import evaluating_with_gradients, widened
from delible.neural.training.calling import anchor_of, check_inputs, run_batch
from delible.neural.training.copying import copy_of
from delible.neural.training.loop import Objective, Plan, steps_within, trainable
from delible.neural.training.recipe import Recipe
from delible.neural.training.resumable import ResumableRun
from delible.neural.training.task import Task

_PUSH_RATE = 0.1  # of the recipe's
_PUSH_LR = 1e-5  # without a recipe: the papers' rate for a whole language model


@dataclass
class Job:
    """A method changes `model`, and only reads `original`."""

    run: ResumableRun
    original: nn.Module
    retained: Examples
    forgotten: Examples
    batch_size: int
    recipe: Recipe | None
    task: Task

    @property
    def course(self) -> ResumableRun:
        """The first release's name for `run`."""
        return self.run

    @property
    def model(self) -> nn.Module:
        return self.run.model

    @property
    def augment(self) -> Callable[[Any], Any] | None:
        return self.recipe.augment if self.recipe else None

    def train(
        self,
        epochs: float,
        lr: float,
        *,
        keep: Objective | None = None,
        push: Objective | None = None,
        push_epochs: float = 0,
        **plan: Any,
    ) -> None:
        """Lower `keep` on the retained records and, for the first `push_epochs`, also `push` on the forgotten ones.

        `keep` is by default the user's loss, or else cross-entropy.
        """
        pushing: Iterator[Batch] = iter(())
        kept, raw = keep or self.task.objective, self.task.raw

        def objective(output: Tensor, batch: Batch) -> Tensor:
            if push is None or (other := next(pushing, None)) is None:
                return kept(output, batch)
            with evaluating_with_gradients(self.model):  # BatchNorm must not take these records' statistics
                return kept(output, batch) + push(*run_batch(self.model, other, anchor_of(self.model), raw))

        whole = Plan(epochs=epochs, lr=lr, objective=objective, raw=raw, augment=self.augment, clip=1.0, **plan)
        for epoch in self.run.epochs(whole, self.retained, self.batch_size):
            pushing = self._forgotten_batches(steps_within(push_epochs, epoch, self.retained.steps(self.batch_size)))

    def push_away(self, loss: Callable[[Tensor, Any], Tensor], epochs: float, lr: float | None, keep: float) -> None:
        """Lower `loss` for `epochs` over the forgotten records, each step beside a retained batch with weight `keep`.

        So the cost does not grow with the retained records. The rate is by default a share of the recipe's.
        """
        if self.task.raw:
            raise InputError("This method has a loss of its own, on the labels' likelihood. Leave out loss=.")
        check_amount("epochs", epochs, zero=False)
        steps = math.ceil(epochs * math.ceil(len(self.forgotten) / self.batch_size))
        share = steps / self.retained.steps(self.batch_size)
        usual = _PUSH_RATE * self.recipe.lr if self.recipe else _PUSH_LR
        self.train(
            share,
            usual if lr is None else lr,
            keep=lambda logits, batch: keep * self.task.objective(logits, batch),
            push=loss,
            push_epochs=share,
        )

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
        with widened(twin):
            weights, anchor = trainable(twin), anchor_of(twin)
            for batch in records.in_order(size):
                with torch.enable_grad(), evaluating_with_gradients(twin):
                    loss = self.task.objective(*run_batch(twin, batch, anchor, self.task.raw))
                    gradients = [one.to_dense() for one in torch.autograd.grad(loss, weights, materialize_grads=True)]
                if not all(bool(one.isfinite().all()) for one in gradients):
                    check_inputs(batch)
                    raise TrainingError("The model's gradient is NaN or infinite.")
                yield gradients
