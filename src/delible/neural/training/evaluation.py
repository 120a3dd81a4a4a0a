"""Running a model on all of some records, without changing it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from delible.checks import check_count
from delible.errors import InputError
from delible.neural.data.examples import Examples
from delible.neural.data.samples import Collate, are_indices
from delible.neural.isolation import in_mode, seeded
from delible.neural.training.calling import (
    anchor_of,
    check_inputs,
    check_model,
    class_logits,
    gives_probabilities,
    output_of,
    placed,
)
from delible.progress import track

BATCH = 256


class Outputs(NamedTuple):
    """The model's own outputs and the dataset's own labels, on the CPU."""

    values: Tensor
    labels: Tensor
    probabilities: bool  # whether the model ends in a sigmoid or softmax


def outputs(model: nn.Module, records: Examples, size: int = BATCH) -> Outputs:
    anchor, values, labels, records = anchor_of(model), [], [], records.fed_to(model)
    with seeded(0), in_mode(model, training=False), torch.no_grad():
        for batch in track(records.in_order(size), "Scoring", -(-len(records) // size)):
            output = output_of(model, inputs := placed(batch.inputs, anchor))
            if output.isnan().any() or output.isposinf().any():
                check_inputs(batch)
                raise InputError("The model's logits are NaN or infinite. Its weights may be.")
            if not isinstance(batch.labels, Tensor):
                raise InputError("Each label must be a class index or other numbers, and not text.")
            probabilities = gives_probabilities(model, inputs, output)
            values.append(torch.atleast_1d(output).to("cpu", torch.promote_types(output.dtype, torch.float32)))
            labels.append(batch.labels.cpu())
    if not values:
        raise InputError("The dataset is empty.")
    return Outputs(_joined(values, len(records), "output"), _joined(labels, len(records), "label"), probabilities)


def _joined(parts: list[Tensor], count: int, what: str) -> Tensor:
    if len({part.shape[1:] for part in parts}) > 1 or sum(map(len, parts)) != count:
        raise InputError(f"Each record must have one {what}, and all of one shape.")
    return torch.cat(parts)


def logits(
    model: nn.Module, dataset: Any, *, batch_size: int = BATCH, workers: int = 0, collate: Collate | None = None
) -> np.ndarray:
    """The model's logits, of shape (records, classes), in the dataset's order. The model is left as it was.

    A final softmax or sigmoid is undone. If the labels are not class indices, it gives the model's own outputs.
    """
    check_model(model)
    check_count("batch_size", batch_size)
    found = outputs(model, Examples.of(dataset, workers, collate), batch_size)
    # Ratings are whole numbers too, but as floats beside one output they are no classes.
    rated = found.labels.is_floating_point() and found.values.numel() == len(found.values) and found.labels.max() > 1
    classes = are_indices(found.labels) and not rated
    return (class_logits(found.values, found.probabilities) if classes else found.values).numpy()
