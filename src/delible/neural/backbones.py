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

    Each record is run alone, in evaluation mode and without its padding, so its bits depend on no other record. An
    output for each token or pixel is averaged. The samples need no labels.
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
    pad = getattr(getattr(backbone, "config", None), "pad_token_id", None)
    with seeded(0), in_mode(backbone, training=False), torch.no_grad():
        for position in track(range(len(records)), "Computing features", len(records)):
            reseed(0)  # any augmentation in the dataset gets the same draws, wherever the record is
            inputs, label = records.read([position])
            try:
                row = _pooled(call(backbone, placed(bare := _unpadded(inputs, pad), anchor)), bare)
            except (InputError, RuntimeError):  # a backbone that takes one length only, which no record decides
                row = _pooled(call(backbone, placed(inputs, anchor)), inputs)
            if not row.isfinite().all():
                check_inputs(Batch(inputs, label, np.array([position])))
                raise InputError(f"The backbone's output for the record at position {position} is NaN or infinite.")
            if len(row) != (width := width or len(row)):
                raise InputError(f"The backbone gives {width} features for one record and {len(row)} for another.")
            yield row.numpy(), label


def _unpadded(inputs: Any, pad: int | None) -> Any:
    """Padding that was added beforehand is as long as the longest record, which may be an erased person's."""
    named = dict(inputs) if isinstance(inputs, Mapping) else {"input_ids": inputs}
    mask, tokens = named.get("attention_mask"), named.get("input_ids")
    if mask is None and pad is not None and isinstance(tokens, Tensor) and not tokens.is_floating_point():
        mask = tokens != pad
    if not isinstance(mask, Tensor) or mask.ndim != 2 or not mask.any():
        return inputs
    used = mask[0].nonzero()
    along = [name for name, one in named.items() if isinstance(one, Tensor) and one.shape[:2] == mask.shape]
    if along == ["attention_mask"]:
        return inputs
    named |= {name: named[name][:, int(used[0]) : int(used[-1]) + 1] for name in along}
    return named if isinstance(inputs, Mapping) else named["input_ids"]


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
