"""What a model predicts, and so how its outputs are trained on and judged."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from delible.errors import InputError
from delible.neural.data.examples import Batch, Examples
from delible.neural.data.samples import are_indices, class_indices
from delible.neural.training.calling import check_labels, class_logits
from delible.neural.training.evaluation import BATCH, Outputs, outputs
from delible.neural.training.loop import cross_entropy
from delible.neural.training.losses import Loss, Metric, divergence, own_loss

Kind = Literal["classes", "multi-label", "regression", "text"]
_METRICS = {"classes": "accuracy", "multi-label": "F1", "regression": "R²", "text": "perplexity"}


@dataclass(frozen=True)
class Task:
    """Objectives get logits and class indices, or with the user's loss the output and labels as they are."""

    loss: Loss | None
    metric: Metric | None
    kind: Kind
    usual: Outputs  # of the model as it came, on a sample of the records that stay
    sign: ClassVar[int] = 1  # −1 if a lower metric is better
    batch: ClassVar[int] = BATCH  # records whose outputs may be held at once

    @classmethod
    def of(cls, model: nn.Module, records: Examples, loss: Loss | None = None, metric: Metric | None = None) -> "Task":
        usual = outputs(model, sample := records.sample())
        (task := cls.seeing(usual, loss, metric)).check(usual, sample)
        return task

    @classmethod
    def seeing(cls, usual: Outputs, loss: Loss | None, metric: Metric | None) -> "Task":
        if loss is None:
            class_indices(usual.labels)
        return cls(loss, metric, "classes" if loss is None else _kind(usual), usual)

    @property
    def raw(self) -> bool:
        return self.loss is not None

    @property
    def metric_name(self) -> str:
        if self.metric is None:
            return _METRICS[self.kind]
        name = getattr(self.metric, "__name__", "")
        return name if name.isidentifier() else "metric"

    def sample(self, records: Examples) -> Examples:
        """Enough to measure the metric on."""
        return records.sample()

    def run(self, model: nn.Module, records: Examples) -> Outputs:
        self.check(found := outputs(model, records), records)
        return found

    def check(self, found: Outputs, records: Examples) -> None:
        if not self.raw:
            check_labels(class_indices(found.labels), records.positions, self.logits(found.values).shape[1])
        elif self.metric is None and self.kind == "regression" and found.values.numel() != found.labels.numel():
            raise InputError("The model's outputs and the labels differ in shape, so give metric= to compare them.")

    def objective(self, output: Tensor, batch: Batch) -> Tensor:
        return cross_entropy(output, batch) if self.loss is None else own_loss(self.loss, output, batch.labels)

    def logits(self, values: Tensor) -> Tensor:
        """Of the model's own outputs: a row for each record, or with several labels for each record and label."""
        return class_logits(values.reshape(-1) if self.kind == "multi-label" else values, self.usual.probabilities)

    def classes(self, found: Outputs) -> tuple[Tensor, Tensor]:
        """The predicted class and the true one, for each row of `logits`."""
        one_hot = self.kind == "classes" and found.labels.numel() > len(found.labels)
        true = found.labels.argmax(1) if one_hot else found.labels.reshape(-1).long()
        return self.logits(found.values).argmax(1), true

    def measure(self, found: Outputs) -> float:
        """The metric."""
        if self.metric is not None:
            return _own_metric(self.metric, found)
        if self.kind == "regression":  # against the spread of the usual labels, since one record has none
            errors = found.values.double().flatten() - found.labels.double().flatten()
            return 1 - errors.square().mean().item() / self._variance
        predicted, true = self.classes(found)
        if self.kind == "classes":
            return (predicted == true).double().mean().item()
        return 2 * int((predicted * true).sum()) / total if (total := int(predicted.sum() + true.sum())) else 1.0

    def limit(self, was: float, drop: float, scaled: bool = False) -> float:
        """The worst metric within `drop` of `was`. If `scaled` and `was` is beyond ±1, `drop` is a share of it."""
        return was - drop * (max(1, abs(was)) if scaled else 1)

    def drop(self, was: float, now: float) -> float:
        return was - now

    def meets(self, value: float, limit: float) -> bool:
        return self.sign * (value - limit) >= -1e-12

    def shift(self, before: Outputs, after: Outputs) -> float:
        """How far the predictions moved: in probability, or for a regression in deviations of the labels."""
        if self.kind == "regression":
            return float((2 * self.apart(after.values, before.values, 1)).sqrt().mean())
        old, new = (self.logits(one.values).softmax(1) for one in (before, after))
        return float((old - new).abs().sum(1).mean() / 2)

    def worsened(self, name: str, was: float, now: float) -> str:
        """For a message, with the name of the set."""
        verb = "fell" if self.sign > 0 else "rose"
        return f"{self.metric_name} on the {name} records {verb} from {was:.3g} to {now:.3g}"

    @property
    def _variance(self) -> float:
        return self.usual.labels.double().var(0, correction=0).mean().item() or 1.0

    def apart(self, output: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """Each record's KL from a teacher's output. A regression's output is the mean of a normal distribution."""
        if self.kind == "regression":
            each = (output - teacher).square() / (2 * self._variance * temperature**2)
        else:
            own, taught = (self.logits(one) if self.raw else one for one in (output, teacher))
            each = divergence(own, taught, temperature)
        return each.reshape(len(output), -1).mean(1)

    @property
    def blind_entropy(self) -> float:
        """ln K, with K = 2 for one label among several and for a regression."""
        return math.log(2 if self.kind == "regression" else self.logits(self.usual.values[:1]).shape[1])


def _kind(found: Outputs) -> Kind:
    values, labels = found.values, found.labels
    binary = bool(((labels == 0) | (labels == 1)).all())
    if are_indices(labels) and values.ndim <= 2 and (binary or values.numel() > len(values)):
        return "classes"
    if (
        labels.shape == values.shape
        and labels.ndim == 2
        and bool((labels >= 0).all())
        and torch.allclose(labels.double().sum(1), torch.ones(1).double())
    ):
        return "classes"  # one-hot or smoothed
    return "multi-label" if binary and labels.shape == values.shape else "regression"


def _own_metric(metric: Metric, found: Outputs) -> float:
    try:
        value = float(metric(found.values, found.labels))
    except (ArithmeticError, AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The metric must give one number for tensors of outputs and labels, but failed: {error}"
        ) from error
    if not math.isfinite(value):
        raise InputError(f"The metric is {value} on {len(found.labels):,} records. It must be a finite number.")
    return value
