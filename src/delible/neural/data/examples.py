"""Any map-style dataset as batches of inputs and labels, and its records' ids and digests."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset, default_collate

from delible.errors import InputError
from delible.exact.ids import id_list
from delible.messages import listed
from delible.neural.isolation import reseed, seeded

_LABEL_KEYS = ("label", "labels", "target", "y")
_INPUT_KEYS = ("pixel_values", "image", "img", "input", "inputs", "features", "x")


class Batch(NamedTuple):
    inputs: Any  # a tensor, or the model's arguments as a list or a dict
    labels: Tensor
    positions: np.ndarray  # in the dataset


def ids_of(dataset: Any, ids: Any = None) -> list[str]:
    """The given ids; or else the dataset's own `ids`, if it has them; or else positions."""
    check_dataset(dataset)
    own = own_ids(dataset) if ids is None else ids
    owners = as_ids(range(len(dataset)) if own is None else own)
    if len(owners) != len(dataset):
        raise InputError(f"There are {len(owners):,} ids for {len(dataset):,} records. Give one id for each record.")
    return owners


def as_ids(ids: Any) -> list[str]:
    if isinstance(ids, list | tuple | set):  # iterating over a tensor gives tensors, which hash by identity
        ids = [one.item() if isinstance(one, Tensor) and one.numel() == 1 else one for one in ids]
    return id_list(ids)


def own_ids(dataset: Any) -> Any:
    if isinstance(dataset, Subset) and (whole := own_ids(dataset.dataset)) is not None:
        return [whole[int(position)] for position in dataset.indices]
    return getattr(dataset, "ids", None)


def check_dataset(dataset: Any) -> None:
    if isinstance(dataset, IterableDataset | str) or not all(hasattr(dataset, a) for a in ("__len__", "__getitem__")):
        hint = " Give its .dataset." if isinstance(dataset, DataLoader) else ""
        raise InputError(
            f"The data must be a map-style Dataset of (input, label), not a {type(dataset).__name__}.{hint}"
        )


def _split(sample: Any) -> tuple[Any, Any]:
    """A sample's input and label."""
    if isinstance(sample, Mapping):
        label = next((key for key in _LABEL_KEYS if key in sample), None)
        if label is None:
            raise InputError(f"A sample's label must be under one of {listed(_LABEL_KEYS)}; it has {listed(sample)}.")
        rest = {
            key: one
            for key, one in sample.items()
            if key not in (label, "id", "idx", "index") and not isinstance(one, str)
        }
        main = next((key for key in _INPUT_KEYS if key in rest), next(iter(rest)) if len(rest) == 1 else None)
        inputs = {key: _tensor(one) for key, one in rest.items()} if main is None else _tensor(rest[main])
        return inputs, sample[label]
    if not isinstance(sample, tuple | list) or len(sample) < 2:
        raise InputError(f"A sample must be (input, label) or a dict, not a {type(sample).__name__}.")
    return sample[0], sample[1]


def _tensor(value: Any) -> Any:
    return torch.tensor(value) if isinstance(value, list) else value


def _collate(samples: list[Any]) -> tuple[Any, Any]:
    pairs = [one if type(one) is tuple and len(one) > 1 else _split(one) for one in samples]
    try:
        return default_collate([pair[0] for pair in pairs]), default_collate([pair[1] for pair in pairs])
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The samples cannot be stacked into a batch; they must be tensors of one shape: {error}"
        ) from None


def _labels(labels: Any) -> Tensor:
    if type(labels) is Tensor and labels.dtype is torch.int64 and labels.ndim == 1:
        return labels
    whole = isinstance(labels, Tensor) and (not labels.is_floating_point() or bool((labels == labels.round()).all()))
    if not whole or labels.numel() != len(labels):
        raise InputError("Each label must be one class index, such as 3, and not text, a one-hot row or a fraction.")
    return labels.reshape(-1).long()


@dataclass(frozen=True)
class Examples:
    """Some of a dataset's records."""

    dataset: Any
    positions: np.ndarray
    workers: int = 0

    @classmethod
    def of(cls, dataset: Any, workers: int = 0) -> "Examples":
        check_dataset(dataset)
        return cls(dataset, np.arange(len(dataset)), workers)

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
        if type(dataset) is TensorDataset and len(dataset.tensors) > 1:  # whole batches at once
            pairs: Iterable[Any] = ([one[torch.from_numpy(group)] for one in dataset.tensors[:2]] for group in groups)
        else:
            # With its own generator the loader draws nothing from the one that dropout uses, as above.
            pairs = DataLoader(
                dataset,
                batch_sampler=[group.tolist() for group in groups],
                collate_fn=_collate,
                num_workers=self.workers,
                generator=torch.Generator().manual_seed(seed),
            )
        return (Batch(inputs, _labels(labels), group) for (inputs, labels), group in zip(pairs, groups, strict=True))

    def digests(self) -> list[str]:
        """Of each record's content. Any random augmentation in the dataset is given the same draws each time."""
        fixed, digests = type(self.dataset) is TensorDataset, []
        with seeded(0):
            for position in self.positions.tolist():
                if not fixed:
                    reseed(0)
                inputs, label = _split(self.dataset[position])
                digests.append(_digest([*pytree.tree_leaves(inputs), int(_labels(default_collate([label]))[0])]))
        return digests

    def digest(self) -> str:
        return hashlib.sha256("".join(self.digests()).encode()).hexdigest()


def _digest(values: list[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        try:
            digest.update(tensor_bytes(torch.as_tensor(value)))
        except (RuntimeError, TypeError, ValueError):
            raise InputError(f"A sample's input must be made of tensors, not {type(value).__name__}.") from None
    return digest.hexdigest()[:32]


def tensor_bytes(tensor: Tensor) -> bytes:
    flat = tensor.detach().cpu().contiguous().reshape(-1)
    return f"{tensor.dtype}{list(tensor.shape)}".encode() + flat.view(torch.uint8).numpy().tobytes()
