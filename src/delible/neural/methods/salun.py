"""Approximate: SalUn (Fan et al. 2024). Only the `share` of the weights with the largest forget gradient may move.

For the first `forget_epochs` the forgotten records are trained towards random wrong labels, beside the retained ones.
With a loss of the user's, those are the labels of random retained records.
"""

import torch
from torch import Tensor
from torch.nn import functional

from delible.checks import check_amount
from delible.neural.data.examples import Batch
from delible.neural.job import Job
from delible.neural.training.loop import trainable


def salun(job: Job, *, share: float = 0.5, forget_epochs: float = 3.0, epochs: float = 10.0, lr: float = 5e-3) -> None:
    check_amount("share", share, most=1, zero=False)
    weights = trainable(job.model)
    totals = [torch.zeros_like(weight) for weight in weights]
    for gradients in job.gradients(job.forgotten, job.batch_size):
        totals = [total + gradient for total, gradient in zip(totals, gradients, strict=True)]
    sizes = torch.cat([total.abs().reshape(-1).float().cpu() for total in totals])
    salient = torch.zeros_like(sizes, dtype=torch.bool)
    salient[sizes.topk(max(1, int(share * len(sizes))), sorted=False).indices] = True
    masks = zip(weights, salient.split([weight.numel() for weight in weights]), strict=True)
    movable = {weight: mask.reshape(weight.shape).to(weight.device) for weight, mask in masks}

    def mislead(logits: Tensor, batch: Batch) -> Tensor:
        if job.task.raw:
            others = job.task.usual.labels[torch.randint(len(job.task.usual.labels), (len(logits),))]
            return job.task.objective(logits, batch._replace(labels=others.to(batch.labels)))
        classes = logits.shape[1]
        return functional.cross_entropy(logits, (batch.labels + torch.randint_like(batch.labels, 1, classes)) % classes)

    job.train(epochs, lr, push=mislead, push_epochs=forget_epochs, movable=movable, weight_decay=0.01)
