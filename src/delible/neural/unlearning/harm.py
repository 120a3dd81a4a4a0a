"""Notices about a result: that it is damaged, that a class has collapsed, or that it has hardly changed."""

import warnings
from contextlib import suppress

import torch
from torch import nn

from delible.errors import HardlyMovedWarning, InputError
from delible.messages import listed, notify
from delible.neural.training.evaluation import Outputs
from delible.neural.training.task import Task

_DAMAGE = 0.1


def warn_if_damaged(task: Task, name: str, before: float, after: float) -> None:
    """`name` is the set that was measured. A language model's retained text mostly shows what it knows by heart."""
    if task.meets(
        after, task.limit(before, 1.0 if (task.kind, name) == ("text", "retained") else _DAMAGE, scaled=True)
    ):
        return
    advice = {
        "holdout": "See max_accuracy_drop.",
        "retained": "Unless that was overfitting, the model is damaged: check it on records that it never saw.",
    }
    notify(
        f"The {task.worsened(name, before, after)}. {advice[name]}"
        + " If the model was pretrained, or has a loss of its own, give a recipe that says so." * (task.kind != "text")
    )


def warn_if_a_class_collapsed(task: Task, name: str, before: Outputs, after: Outputs) -> None:
    """Accuracy can rise while a rare class is lost."""
    if task.kind in ("regression", "text") or task.metric is not None:
        return
    counts, was = _hits(task, before)
    now, staying = _hits(task, after)[1], _hits(task, task.usual)[0]
    if task.kind == "classes":
        rare = (counts <= counts.max() / 2) | (staying <= staying.max() / 2)
    else:
        rare = counts <= len(before.labels) / 2
    lost = rare & (staying > 0) & (now <= 2 / 3 * was) & (was - now >= (counts / 5).clamp(min=3))
    if falls := [
        f"class {at} from {was[at] / counts[at]:.0%} to {now[at] / counts[at]:.0%}"
        for at in lost.nonzero()[:, 0].tolist()
    ]:
        notify(
            f"Recall on the {name} records collapsed: {listed(falls, quote=False)}. The classes are imbalanced, so "
            f"{task.metric_name} hides it. Give the loss= that the model was trained with, and a metric=."
        )


def _hits(task: Task, found: Outputs) -> tuple[torch.Tensor, torch.Tensor]:
    """For each class or label, the records that have it, and those of them that the model gets right."""
    predicted, true = task.classes(found)
    if task.kind == "multi-label":
        return true.view(len(found.labels), -1).sum(0), (predicted * true).view(len(found.labels), -1).sum(0)
    classes = task.logits(found.values).shape[1]
    known = (true >= 0) & (true < classes)
    return true[known].bincount(minlength=classes), true[predicted == true].bincount(minlength=classes)


def warn_if_lower_is_better(task: Task) -> None:
    """A budget on an error would pass as the model got worse."""
    if task.metric is None:
        return
    usual, generator = task.usual, torch.Generator().manual_seed(0)
    own, orders = task.measure(usual), (torch.randperm(len(usual.values), generator=generator) for _ in range(20))
    with suppress(InputError):
        if all(task.measure(usual._replace(values=usual.values[order])) > own for order in orders):
            notify(
                "The metric is higher for shuffled outputs than for the model's own, so it seems to be an error. "
                "delible takes higher as better: give its negative."
            )


def warn_if_unmoved(task: Task, old: nn.Module, new: nn.Module, before: Outputs, after: Outputs) -> None:
    with torch.no_grad():
        pairs = [
            (a.float(), b.float()) for a, b in zip(old.parameters(), new.parameters(), strict=True) if a.requires_grad
        ]
        size = sum(float(a.square().sum()) for a, _ in pairs)
        moved = (sum(float((a - b).square().sum()) for a, b in pairs) / (size or 1)) ** 0.5
    if moved < 0.01 and (shift := task.shift(before, after)) < 0.05:
        warnings.warn(
            f"The model hardly moved: its weights by {moved:.2%}, and its predictions for the forgotten records by "
            f"{shift:.2%}. It has probably forgotten nothing. Try stronger options or another method.",
            HardlyMovedWarning,
            stacklevel=4,
        )


def warn_if_adapters_are_frozen(model: nn.Module) -> None:
    if any("lora_" in name and not weight.requires_grad for name, weight in model.named_parameters()):
        notify(
            "The model has LoRA weights that are frozen, and those forget nothing. If they were trained on the "
            "records, load the adapter with is_trainable=True."
        )
