"""Approximate: gradient difference (Liu et al. 2022) lowers loss(retained) − loss(forgotten).

That has no minimum, so the epochs and the rate alone decide how far it goes. An epoch is over the forgotten records.
"""

from delible.neural.job import Job


def graddiff(job: Job, *, retain_weight: float = 1.0, epochs: float = 10.0, lr: float | None = None) -> None:
    job.push_away(lambda logits, batch: -job.task.objective(logits, batch), epochs, lr, retain_weight)
