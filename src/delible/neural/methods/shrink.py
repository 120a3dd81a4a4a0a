"""Approximate: scale all weights down, which washes out fine detail, then repair on the retained records."""

from delible.checks import check_amount
from delible.neural.job import Job
from delible.neural.training.loop import trainable


def shrink(job: Job, *, factor: float = 0.3, epochs: float = 10.0, lr: float = 5e-3) -> None:
    check_amount("factor", factor, most=1, zero=False)
    for weight in trainable(job.model):
        weight.data.mul_(factor)
    job.train(epochs, lr)
