"""Any map-style dataset as batches of inputs and labels, and its records' digests."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Subset, TensorDataset, default_collate

from delible.errors import InputError
from delible.messages import notify
from delible.neural.data.ids import check_dataset
from delible.neural.data.loader import fetch, loaded
from delible.neural.data.samples import Arguments, Collate, are_indices, collated, doubts, leaves, split, stacked
from delible.neural.isolation import reseed, seeded


class Batch(NamedTuple):
    inputs: Any  # a tensor, or the model's arguments as a list or a dict
    labels: Tensor
    positions: np.ndarray  # in the dataset


@dataclass(frozen=True)
class Examples:
    """Some of a dataset's records."""

    dataset: Any
    positions: np.ndarray
    workers: int = 0
    collate: Collate | None = None
    takes: Arguments | None = None  # None until `fed_to`
    labelled: bool = True

    @classmethod
    def of(cls, dataset: Any, workers: int = 0, collate: Collate | None = None) -> "Examples":
        check_dataset(dataset)
        return cls(dataset, np.arange(len(dataset)), workers, collate)

    def fed_to(self, model: nn.Module) -> "Examples":
        """The same records, with the parts that this model takes. It gives a notice of any part that is left out."""
        if self.takes is not None or not len(self):
            return self
        takes = Arguments.of(model)
        with seeded(0):
            sample = self.dataset[int(self.positions[0])]
            for doubt in doubts(collated([sample], self.collate, takes) if self.collate else sample, takes):
                notify(doubt)
        return replace(self, takes=takes)

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, which: Any) -> "Examples":
        return replace(self, positions=self.positions[which])

    def sample(self, most: int = 5_000) -> "Examples":
        """The same ones every time. The default is enough to measure accuracy on."""
        return self if len(self) <= most else self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))

    def subset(self) -> Subset:
        return Subset(self.dataset, self.positions.tolist())

    def in_order(self, size: int) -> Iterator[Batch]:
        return self.batches([self.positions[at : at + size] for at in range(0, len(self), size)])

    def shuffled(self, size: int) -> Iterator[Batch]:
        return self.take(np.random.permutation(len(self))).for_training(size)

    def for_training(self, size: int) -> Iterator[Batch]:
        """In order. BatchNorm cannot train on one record, so a last one joins the batch before, or else is doubled."""
        positions = self.positions.repeat(2) if len(self) == 1 else self.positions
        return self.batches(np.split(positions, range(size, len(positions) - 1, size)))

    def steps(self, size: int) -> int:
        return len(range(size, len(self) - 1, size)) + 1

    def batches(self, groups: Sequence[np.ndarray]) -> Iterator[Batch]:
        seed, dataset = int(np.random.randint(2**31)), self.dataset
        if type(dataset) is TensorDataset and len(dataset.tensors) > 1 and not self.collate:  # whole batches at once
            pairs: Iterable[Any] = ([one[torch.from_numpy(group)] for one in dataset.tensors[:2]] for group in groups)
        else:
            pairs = loaded(self.read, [group.tolist() for group in groups], self.workers, seed)
        return (Batch(inputs, labels, group) for (inputs, labels), group in zip(pairs, groups, strict=True))

    def read(self, positions: list[int]) -> tuple[Any, Any]:
        """The inputs and labels at these positions in the dataset."""
        return stacked(fetch(self.dataset, positions), self.collate, self.takes or Arguments(), self.labelled)

    def digests(self) -> list[str]:
        """Of each record's content. Any random augmentation in the dataset is given the same draws each time."""
        fixed, digests = type(self.dataset) is TensorDataset and not self.collate, []
        with seeded(0):
            for position in self.positions.tolist():
                if not fixed:
                    reseed(0)
                digests.append(_digest(self._parts(position)))
        return digests

    def _parts(self, position: int) -> list[Any]:
        if self.collate:
            inputs, labels = self.read([position])
        else:
            inputs, label = split(self.dataset[position], self.takes or Arguments())
            labels = default_collate([label])
        return leaves([inputs, int(labels.item()) if are_indices(labels) else labels])

    def digest(self) -> str:
        return hashlib.sha256("".join(self.digests()).encode()).hexdigest()


def _digest(values: list[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        try:
            digest.update(ascii(value).encode() if isinstance(value, str) else tensor_bytes(torch.as_tensor(value)))
        except (RuntimeError, TypeError, ValueError):
            raise InputError(f"A sample's input must be made of tensors, not {type(value).__name__}.") from None
    return digest.hexdigest()[:32]


def tensor_bytes(tensor: Tensor) -> bytes:
    flat = tensor.detach().cpu().contiguous().reshape(-1)
    return f"{tensor.dtype}{list(tensor.shape)}".encode() + flat.view(torch.uint8).numpy().tobytes()
