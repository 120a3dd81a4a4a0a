"""Approximate: SimNPO (Fan et al. 2024), beside the usual loss on retained records. It is NPO without a reference.

With π the likelihood of a forgotten record of n tokens, it lowers −(2/β)·ln σ(−(β/n)·ln π − γ). An epoch is over the
forgotten records.
"""

from torch import Tensor
from torch.nn import functional

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.job import Job
from delible.neural.training.losses import log_likelihoods


def simnpo(
    job: Job,
    *,
    beta: float = 2.5,
    gamma: float = 0.0,
    retain_weight: float = 0.15,
    epochs: float = 10.0,
    lr: float | None = None,
) -> None:
    check_amount("beta", beta, zero=False)

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        sums, counts = log_likelihoods(logits, batch)
        return -2 / beta * functional.logsigmoid(-beta * sums / counts - gamma).mean()

    job.push_away(loss, epochs, lr, retain_weight)
