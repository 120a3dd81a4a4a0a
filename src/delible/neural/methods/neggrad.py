"""Approximate: NegGrad+ (Kurmanji et al. 2023) lowers β·CE(retained) − (1 − β)·CE(forgotten).

That has no minimum, so a forgotten record is pushed only until its loss is `cap` times that of a blind guess. After
`forget_epochs`, the rest repair on the retained records alone.
"""

import math

from torch import Tensor
from torch.nn import functional

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.job import Job


def neggrad(
    job: Job, *, beta: float = 0.8, cap: float = 2.0, forget_epochs: float = 3.0, epochs: float = 10.0, lr: float = 5e-3
) -> None:
    check_amount("beta", beta, most=1, zero=False)

    def ascent(logits: Tensor, batch: Batch) -> Tensor:
        losses = functional.cross_entropy(logits, batch.labels, reduction="none")
        return -(1 - beta) / beta * losses.clamp(max=cap * math.log(logits.shape[1])).mean()

    job.train(epochs, lr, push=ascent, push_epochs=forget_epochs)
