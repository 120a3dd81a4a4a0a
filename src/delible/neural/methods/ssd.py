"""Approximate: selective synaptic dampening (Foster et al. 2024), with no training.

A weight's importance is its mean squared gradient. Where that on the forgotten records exceeds α times that on
all, the weight is multiplied by min(λ·all/forgotten, 1). The ratio depends on the size of the batches, so all
have one size, and a short last one is filled up from the first.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from delible.neural.job import Job
from delible.neural.training.loop import trainable
from delible.neural.training.resumable import Row


def ssd(job: Job, *, alpha: float = 10.0, dampening: float = 1.0) -> None:
    weights, size = trainable(job.model), min(job.batch_size, len(job.forgotten))

    def importance(positions: np.ndarray) -> list[Tensor]:
        batches = -(-len(positions) // size)
        records = replace(job.retained, positions=np.resize(np.random.permutation(positions), batches * size))
        totals = [
            torch.zeros_like(weight, dtype=torch.promote_types(weight.dtype, torch.float32)) for weight in weights
        ]
        for gradients in job.gradients(records, size):
            for total, gradient in zip(totals, gradients, strict=True):
                total += gradient**2 / batches
        return totals

    def dampen() -> Row:
        special = importance(job.forgotten.positions)
        usual, changed = importance(np.concatenate([job.retained.positions, job.forgotten.positions])), 0
        for weight, own, everyones in zip(weights, special, usual, strict=True):
            chosen = own > alpha * everyones
            weight.data.mul_(torch.where(chosen, (dampening * everyones / own).clamp(max=1), 1))
            changed += int(chosen.sum())
        return {"dampened": changed}

    job.run.step(dampen)
