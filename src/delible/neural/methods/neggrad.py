"""Approximate: NegGrad+ (Kurmanji et al. 2023) lowers β·loss(retained) − (1 − β)·loss(forgotten).

That has no minimum, so a forgotten record is pushed only until its loss is `cap` times that of a blind guess. After
`forget_epochs`, the rest repair on the retained records alone.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.job import Job
from delible.neural.training.losses import Loss, own_loss


def neggrad(
    job: Job, *, beta: float = 0.8, cap: float = 2.0, forget_epochs: float = 3.0, epochs: float = 10.0, lr: float = 5e-3
) -> None:
    check_amount("beta", beta, most=1, zero=False)

    def ascent(output: Tensor, batch: Batch) -> Tensor:
        if job.task.loss is None:
            losses = functional.cross_entropy(output, batch.labels, reduction="none").clamp(
                max=cap * math.log(output.shape[1])
            )
        else:  # its blind guess is the model's mean output
            guess = job.task.usual.values.mean(0).to(output).expand_as(output)
            losses = _each(job.task.loss, output, batch).clamp(max=cap * _each(job.task.loss, guess, batch))
        return -(1 - beta) / beta * losses.mean()

    job.train(epochs, lr, push=ascent, push_epochs=forget_epochs)


def _each(loss: Loss, output: Tensor, batch: Batch) -> Tensor:
    """Each record's loss. It is given twice, since a loss may squeeze a batch of one."""
    return torch.stack([own_loss(loss, output[[at, at]], batch.labels[[at, at]]) for at in range(len(output))])
