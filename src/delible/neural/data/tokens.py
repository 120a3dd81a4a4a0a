"""Text for a causal language model: tokens whose labels are the same tokens, or −100 where none is to be learned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from delible.errors import InputError
from delible.neural.data.examples import Batch, Examples
from delible.neural.isolation import seeded

MASKED = -100


class TokenBatch(NamedTuple):
    """A batch as a classifier's, with a row for each token to be learned."""

    inputs: Any
    labels: Tensor  # those tokens, record after record
    positions: np.ndarray  # of the records, in the dataset
    before: Tensor  # records × length: whether the next token is one of them


def tokens_in(inputs: Any) -> Tensor | None:
    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else inputs
    found = first.get("input_ids") if isinstance(first, Mapping) else first
    return found if isinstance(found, Tensor) and found.ndim == 2 and not found.is_floating_point() else None


def is_text(batch: Batch) -> bool:
    tokens, labels = tokens_in(batch.inputs), batch.labels
    if tokens is None or not isinstance(labels, Tensor) or labels.shape != tokens.shape or tokens.shape[1] < 2:
        return False
    return bool(((labels == tokens.to(labels.device)) | (labels == MASKED)).all())


def holds_text(records: Examples) -> bool:
    """By the first record."""
    with seeded(0):
        return bool(len(records)) and is_text(
            Batch(*records.read(records.positions[:1].tolist()), records.positions[:1])
        )


def attended(batch: Batch) -> Tensor:
    """Which places are not padding."""
    mask = batch.inputs.get("attention_mask") if isinstance(batch.inputs, Mapping) else None
    return torch.ones_like(batch.labels, dtype=torch.bool) if mask is None else mask.to(batch.labels.device).bool()


def learned(batch: Batch) -> Tensor:
    """Which tokens are to be learned. Padding is not, whatever its label, and nor is a first token."""
    if len(batch.labels) != len(batch.positions):
        raise InputError(
            "collate packs several records into one row, which would mix their authors. Use one that pads each record."
        )
    real = attended(batch)
    return (batch.labels != MASKED) & real & (real.cumsum(1) > 1)
