"""Approximate: SCRUB (Kurmanji et al. 2023), with the original as a teacher.

On the retained records it lowers γ·CE + α·KL from the teacher. For the first `forget_epochs` it also raises the KL
on the forgotten records, each up to `cap` times ln K, in the same steps.
"""

import math

import torch
from torch import Tensor

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.job import Job, copy_of
from delible.neural.training.evaluation import forward
from delible.neural.training.loop import cross_entropy
from delible.neural.training.losses import divergence


def scrub(
    job: Job,
    *,
    temperature: float = 4.0,
    gamma: float = 0.99,
    alpha: float = 0.001,
    cap: float = 1.0,
    forget_epochs: float = 3.0,
    epochs: float = 10.0,
    lr: float = 5e-3,
) -> None:
    check_amount("temperature", temperature, zero=False)
    teacher = copy_of(job.original).eval()

    def apart(logits: Tensor, batch: Batch) -> Tensor:
        with torch.no_grad():
            taught = forward(teacher, batch.inputs)
        return divergence(logits, taught, temperature)

    def keep(logits: Tensor, batch: Batch) -> Tensor:
        return gamma * cross_entropy(logits, batch) + alpha * temperature**2 * apart(logits, batch).mean()

    def push(logits: Tensor, batch: Batch) -> Tensor:
        return -apart(logits, batch).clamp(max=cap * math.log(logits.shape[1])).mean()

    job.train(epochs, lr, keep=keep, push=push, push_epochs=forget_epochs)
