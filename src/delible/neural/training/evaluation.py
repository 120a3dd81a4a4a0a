"""Running a model on batches, whatever it takes and returns, without changing it."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from delible.checks import check_count
from delible.errors import InputError
from delible.messages import listed
from delible.neural.data.examples import Batch, Examples
from delible.neural.isolation import in_mode, seeded
from delible.neural.training.losses import entropy
from delible.progress import track

BATCH = 256


def check_model(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")


def anchor_of(model: nn.Module) -> Tensor:
    """A tensor with the model's device and precision."""
    return next((one for one in chain(model.parameters(), model.buffers()) if one.is_floating_point()), torch.empty(0))


def placed(inputs: Any, anchor: Tensor) -> Any:
    if isinstance(inputs, Tensor):
        return inputs.to(anchor.device, anchor.dtype if inputs.is_floating_point() else None)
    return pytree.tree_map_only(Tensor, lambda one: placed(one, anchor), inputs)


def forward(model: nn.Module, inputs: Any) -> Tensor:
    """The logits, n × K. A binary classifier's one logit z becomes (0, z)."""
    try:
        if isinstance(inputs, Tensor):
            output = model(inputs)
        else:
            output = model(**inputs) if isinstance(inputs, Mapping) else model(*inputs)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The model cannot run on the dataset's inputs: {error}") from error
    if not isinstance(output, Tensor):
        output = _logits_in(output)
    if output.ndim == 1 or output.shape[1:] == (1,):
        return torch.stack([torch.zeros_like(output.reshape(-1)), output.reshape(-1)], 1)
    if output.ndim != 2:
        raise InputError(f"The model must return logits of shape (records, classes), not {tuple(output.shape)}.")
    return output


def _logits_in(output: Any) -> Tensor:
    found = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if found is None and isinstance(output, Mapping) and len(output) == 1:
        (found,) = output.values()
    if found is None and isinstance(output, tuple | list):  # a loss may come first
        found = next((one for one in output if isinstance(one, Tensor) and one.ndim), None)
    if not isinstance(found, Tensor):
        raise InputError("The model must return logits: alone, first in a tuple, or under the name 'logits'.")
    return found


def check_labels(batch: Batch, classes: int) -> None:
    labels = batch.labels.tolist()  # for a batch, quicker than any call into torch
    if min(labels) < 0 or max(labels) >= classes:
        wrong = batch.positions[((batch.labels < 0) | (batch.labels >= classes)).cpu().numpy()]
        raise InputError(f"The model has {classes} classes, from 0, but not the label at position {listed(wrong)}.")


def check_inputs(batch: Batch) -> None:
    """For when something has come out as NaN."""
    for values in pytree.tree_leaves(batch.inputs):
        if isinstance(values, Tensor) and not (finite := values.isfinite().reshape(len(values), -1).all(1)).all():
            wrong = np.unique(batch.positions[~finite.cpu().numpy()])
            raise InputError(f"The dataset has NaN or infinity in the input at position {listed(wrong)}.")


class Scores(NamedTuple):
    logits: Tensor  # on the CPU
    labels: Tensor

    @property
    def accuracy(self) -> float:
        return (self.logits.argmax(1) == self.labels).double().mean().item()

    @property
    def entropy(self) -> float:
        return entropy(self.logits.double()).mean().item()


def score(model: nn.Module, records: Examples, size: int = BATCH, labelled: bool = True) -> Scores:
    anchor, logits_, labels = anchor_of(model), [], []
    with seeded(0), in_mode(model, training=False), torch.no_grad():
        for batch in track(records.in_order(size), "Scoring", -(-len(records) // size)):
            output = forward(model, placed(batch.inputs, anchor)).cpu()
            if output.isnan().any() or output.isposinf().any():
                check_inputs(batch)
                raise InputError("The model's logits are NaN or infinite. Its weights may be.")
            if labelled:
                check_labels(batch, output.shape[1])
            logits_.append(output.to(torch.promote_types(output.dtype, torch.float32)))
            labels.append(batch.labels.cpu())
    if not logits_:
        raise InputError("The dataset is empty.")
    return Scores(torch.cat(logits_), torch.cat(labels))


def logits(model: nn.Module, dataset: Any, *, batch_size: int = BATCH, workers: int = 0) -> np.ndarray:
    """The model's logits, of shape (records, classes), in the dataset's order. The model is left as it was."""
    check_model(model)
    check_count("batch_size", batch_size)
    return score(model, Examples.of(dataset, workers), batch_size, labelled=False).logits.numpy()
