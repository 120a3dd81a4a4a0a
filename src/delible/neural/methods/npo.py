"""Approximate: negative preference optimisation (Zhang et al. 2024), beside the usual loss on retained records.

With π a forgotten record's likelihood and π₀ the original's, it lowers (2/β)·ln(1 + (π/π₀)^β), which stops pushing once
π is far below π₀. The caller's model gives π₀, so no reference model is made. An epoch is over the forgotten records.
"""

import torch
from torch import Tensor
from torch.nn import functional

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.isolation import in_mode
from delible.neural.job import Job
from delible.neural.training.calling import logits_for
from delible.neural.training.losses import log_likelihoods


def npo(
    job: Job, *, beta: float = 0.1, retain_weight: float = 1.0, epochs: float = 10.0, lr: float | None = None
) -> None:
    check_amount("beta", beta, zero=False)

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        with torch.no_grad(), in_mode(job.original, training=False):
            reference = log_likelihoods(logits_for(job.original, batch), batch)[0]
        return 2 / beta * functional.softplus(beta * (log_likelihoods(logits, batch)[0] - reference)).mean()

    job.push_away(loss, epochs, lr, retain_weight)
