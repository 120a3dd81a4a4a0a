"""Approximate: SCRUB (Kurmanji et al. 2023), with the original as a teacher.

On the retained records it lowers γ·loss + α·T²·KL from the teacher. For the first `forget_epochs` it also raises T²·KL
on the forgotten records, each up to `cap` times ln K, in the same steps. The authors' code has T² in both terms.
"""

import torch
from torch import Tensor

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.isolation import widened
from delible.neural.job import Job
from delible.neural.training.calling import logits_for, output_of
from delible.neural.training.copying import copy_of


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
    forget_weight: float = 1.0,
) -> None:
    check_amount("temperature", temperature, zero=False)
    teacher, task = copy_of(job.original).eval(), job.task
    most = cap * task.blind_entropy

    def apart(output: Tensor, batch: Batch) -> Tensor:
        with torch.no_grad():
            taught = output_of(teacher, batch.inputs) if task.raw else logits_for(teacher, batch)
        return task.apart(output, taught, temperature)

    def keep(output: Tensor, batch: Batch) -> Tensor:
        return gamma * task.objective(output, batch) + alpha * temperature**2 * apart(output, batch).mean()

    def push(output: Tensor, batch: Batch) -> Tensor:
        return -(forget_weight * temperature**2 * apart(output, batch)).clamp(max=most).mean()

    with widened(teacher):
        job.train(epochs, lr, keep=keep, push=push, push_epochs=forget_epochs)
