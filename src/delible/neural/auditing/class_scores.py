"""What the audit needs of a network: class logits and class numbers, whatever its recipe's loss takes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from delible.errors import InputError
from delible.neural.data.examples import Examples
from delible.neural.training.calling import check_labels
from delible.neural.training.evaluation import Outputs, outputs
from delible.neural.training.recipe import Recipe
from delible.neural.training.task import Task


class ClassScores(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    task: Task
    parts: list[Outputs]  # the model's own outputs, for the recipe's metric


def class_scores(model: nn.Module, recipe: Recipe, *parts: Examples) -> ClassScores:
    """The parts' records, one after another."""
    each = [outputs(model, part) for part in parts]
    found = each[0]._replace(
        values=torch.cat([one.values for one in each]), labels=torch.cat([one.labels for one in each])
    )
    task = Task.seeing(found, recipe.loss, recipe.metric)
    if task.kind != "classes":
        raise InputError(f"The audit is for models that choose one class, and this one's task is {task.kind}.")
    logits, labels = task.logits(found.values), task.classes(found)[1]
    check_labels(labels, np.concatenate([part.positions for part in parts]), logits.shape[1])
    return ClassScores(logits.numpy(), labels.numpy(), task, each)
