"""Approximate: go on training on the retained records, fast enough to overwrite what they do not support."""

from delible.neural.job import Job


def finetune(job: Job, *, epochs: float = 10.0, lr: float = 0.02, weight_decay: float = 0.5) -> None:
    job.train(epochs, lr, weight_decay=weight_decay)
