"""The user's own loss, entropy, and cross-entropy that rewards it (Shirgure 2023)."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from delible.checks import check_amount
from delible.errors import InputError
from delible.neural.data.tokens import TokenBatch

#: Both are functions of the model's output and the labels.
Loss = Callable[[Tensor, Tensor], Tensor]
Metric = Callable[[Tensor, Tensor], Any]


def own_loss(loss: Loss, output: Tensor, labels: Tensor) -> Tensor:
    """One number, though the loss may give one for each record."""
    try:
        value = loss(output, labels)
    except torch.OutOfMemoryError:
        raise
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The loss failed on the model's output, of shape {tuple(output.shape)}, and the labels: {error}"
        ) from error
    if not isinstance(value, Tensor) or (output.requires_grad and not value.requires_grad):
        raise InputError("The loss must return a tensor that has a gradient.")
    return value.mean() if value.ndim else value


def entropy(logits: Tensor) -> Tensor:
    """Of each row's softmax, in nats."""
    logs = logits.log_softmax(1)
    return -(logs.exp() * logs.clamp(min=-1e4)).sum(1)  # a masked class would give 0 × −inf


def unevenness(logits: Tensor) -> Tensor:
    """Each row's distance from the uniform distribution, ln K − H."""
    return math.log(logits.shape[1]) - entropy(logits)


def divergence(logits: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Each row's KL(teacher ‖ student), with both softened by the temperature."""
    own, target = (logits / temperature).log_softmax(1), (teacher / temperature).log_softmax(1)
    return functional.kl_div(own, target, reduction="none", log_target=True).sum(1)


class EntropyRegularizedLoss(nn.Module):
    """Cross-entropy less `weight` times the entropy of the prediction. It takes logits and class indices.

    For a fitted example the true class settles at the probability q that solves
    weight = 1 / (q·ln(q(K − 1)/(1 − q))), so a larger weight gives flatter outputs.

    Parameters
    ----------
    weight : float, default=1
    reduction : "mean", "sum" or "none", default="mean"
    """

    def __init__(self, weight: float = 1.0, reduction: str = "mean") -> None:
        super().__init__()
        check_amount("weight", weight)
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"reduction must be mean, sum or none, not {reduction!r}.")
        self.weight, self.reduction = weight, reduction

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.weight:
            return functional.cross_entropy(logits, labels, reduction=self.reduction)
        # Rows that cross-entropy ignores, by the label −100, are ignored here too.
        counted = labels != -100 if labels.ndim < logits.ndim else logits.new_ones(len(logits))
        losses = functional.cross_entropy(logits, labels, reduction="none") - self.weight * entropy(logits) * counted
        return losses if self.reduction == "none" else losses.sum() / (counted.sum() if self.reduction == "mean" else 1)


def log_likelihoods(logits: Tensor, batch: Any) -> tuple[Tensor, Tensor]:
    """Each record's, summed over its tokens, and the number of those. A classifier's record has one."""
    each = -functional.cross_entropy(logits, batch.labels, reduction="none")
    if not isinstance(batch, TokenBatch):
        return each, torch.ones_like(each)
    sums, counts = each.new_zeros(batch.before.shape).masked_scatter(batch.before, each).sum(1), batch.before.sum(1)
    return sums[counts > 0], counts[counts > 0]
