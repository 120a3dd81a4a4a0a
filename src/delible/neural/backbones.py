"""`features`: a frozen backbone's outputs as a table, on which an exact model can be fitted."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from delible.errors import InputError
from delible.neural.data.examples import Batch, Examples
from delible.neural.data.samples import Collate
from delible.neural.isolation import in_mode, reseed, seeded
from delible.neural.training.calling import anchor_of, call, check_inputs, check_model, placed
from delible.progress import track

_OUTPUTS = ("sentence_embedding", "last_hidden_state", "features", "pooler_output")


def features(backbone: nn.Module, dataset: Any, *, collate: Collate | None = None) -> np.ndarray:
    """The backbone's output for each record, as float32 of shape (records, features), in the dataset's order.

    Each record is run alone, in evaluation mode, so its bits depend on no other record. An output for each token or
    pixel is averaged, over the tokens of `attention_mask` if there is one. The samples need no labels.
    The backbone must never have been trained on the records, since nothing is erased from it.
    """
    return np.stack([row for row, _ in rows_of(backbone, dataset, collate)])


def rows_of(
    backbone: nn.Module, dataset: Any, collate: Collate | None
) -> Generator[tuple[np.ndarray, Any], None, None]:
    """Each record's features, and its label as a batch of one, or None."""
    check_model(backbone)
    records = replace(Examples.of(dataset, collate=collate), labelled=False).fed_to(backbone)
    if not len(records):
        raise InputError("The dataset is empty.")
    anchor, width = anchor_of(backbone), None
    with seeded(0), in_mode(backbone, training=False), torch.no_grad():
        for position in track(range(len(records)), "Computing features", len(records)):
            reseed(0)  # any augmentation in the dataset gets the same draws, wherever the record is
            inputs, label = records.read([position])
            row = _pooled(call(backbone, placed(inputs, anchor)), inputs)
            if not row.isfinite().all():
                check_inputs(Batch(inputs, label, np.array([position])))
                raise InputError(f"The backbone's output for the record at position {position} is NaN or infinite.")
            if len(row) != (width := width or len(row)):
                raise InputError(f"The backbone gives {width} features for one record and {len(row)} for another.")
            yield row.numpy(), label


def _pooled(output: Any, inputs: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = next((output[name] for name in _OUTPUTS if name in output), None)
    if isinstance(output, tuple | list):
        output = output[0]
    if not isinstance(output, Tensor):
        raise InputError(
            "The backbone must return its features: alone, first in a tuple, or as last_hidden_state. "
            "Give a model without its head, such as Hugging Face's AutoModel."
        )
    output = output.float().cpu()
    if output.ndim == 3:  # (1, tokens, features)
        mask = inputs.get("attention_mask") if isinstance(inputs, Mapping) else None
        masked = mask is not None and mask.shape == output.shape[:2]
        return (output[mask.bool().cpu()] if masked else output[0]).mean(0)  # type: ignore[union-attr]
    return output[0].flatten(1).mean(1) if output.ndim > 3 else output.flatten().clone()
