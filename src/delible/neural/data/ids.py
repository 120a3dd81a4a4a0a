"""Whose each record of a dataset is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset

from delible.errors import InputError
from delible.exact.ids import id_list
from delible.messages import listed, notify
from delible.neural.data.samples import is_like_an_id
from delible.neural.isolation import seeded

POSITIONS, GIVEN, KEY, NAMES = "positions", "ids", "key ", "the names in "


class Owners(NamedTuple):
    ids: list[str]  # one for each record
    source: str  # POSITIONS; GIVEN; or a key's name after KEY or, if it is a ClassLabel, after NAMES

    def are(self, people: Iterable[str]) -> np.ndarray:
        """Which records are these people's."""
        wanted = set(people)
        return np.array([id_ in wanted for id_ in self.ids], bool)

    def of(self, records: np.ndarray) -> list[str]:
        """The people who have these records."""
        return sorted({self.ids[at] for at in np.flatnonzero(records)})


def owners_of(dataset: Any, ids: Any = None) -> Owners:
    """The given ids, or those under the given key; or else the dataset's `ids`, its key "id", or positions."""
    check_dataset(dataset)
    own = listed_ids(dataset) if ids is None else ids
    keys = keys_of(dataset) if own is None or isinstance(own, str) else []
    if keys and (key := "id" if own is None else own) in keys:
        return Owners(as_ids(_one_each(column(dataset, key))), (NAMES if class_names(dataset, key) else KEY) + key)
    if own is None:
        if likely := [key for key in keys if is_like_an_id(key)]:
            notify(f"Ids are read as positions, though the samples have {listed(likely)}. Name it as the ids' key.")
        return Owners(as_ids(range(len(dataset))), POSITIONS)
    if isinstance(own, str) and len(dataset) != 1:  # with one record, it is that record's id
        raise InputError(
            f"The samples have no key {own!r}: " + (f"they have {listed(keys, 12)}." if keys else "they are not dicts.")
        )
    if len(given := as_ids(_one_each(own))) != len(dataset):
        raise InputError(f"There are {len(given):,} ids for {len(dataset):,} records. Give one id for each record.")
    return Owners(given, GIVEN)


def _one_each(ids: Any) -> Any:
    """A packed record may list an id for each of its parts, or for each token. They must be one person's."""

    def is_list(one: Any) -> bool:
        return isinstance(one, list | tuple | set) or getattr(one, "ndim", 0) == 1

    if not isinstance(ids, Sequence) or not any(map(is_list, ids)):
        return ids
    people = [set(as_ids(one)) if is_list(one) else {one} for one in ids]
    if mixed := [at for at, some in enumerate(people) if len(some) > 1]:
        raise InputError(
            f"The packed record at position {listed(mixed)} mixes authors, so none of them could be erased alone. "
            "Pack each author's text by itself, and train on that."
        )
    return [some.pop() if some else None for some in people]


def ids_of(dataset: Any, ids: Any = None) -> list[str]:
    return owners_of(dataset, ids).ids


def as_ids(ids: Any) -> list[str]:
    if names := getattr(getattr(ids, "features", None), "names", None):  # a Hugging Face dataset's own column
        ids = named(list(ids), names)
    if isinstance(ids, list | tuple | set):  # iterating over a tensor gives tensors, which hash by identity
        ids = [one.item() if isinstance(one, Tensor) and one.numel() == 1 else one for one in ids]
    return id_list(ids)


def listed_ids(dataset: Any) -> Any:
    if isinstance(dataset, Subset) and (whole := listed_ids(dataset.dataset)) is not None:
        return [whole[int(position)] for position in dataset.indices]
    return getattr(dataset, "ids", None)


def keys_of(dataset: Any) -> list[str]:
    """The samples' keys, and any column of a Hugging Face dataset that its format hides."""
    if not len(dataset):
        return []
    if isinstance(dataset, Subset):
        return keys_of(dataset.dataset)
    with seeded(0):
        first = dataset[0]
    return list(dict.fromkeys([*(first if isinstance(first, Mapping) else ()), *getattr(dataset, "column_names", ())]))


def class_names(dataset: Any, key: str) -> list[str] | None:
    """If the column is a Hugging Face ClassLabel, which holds their places."""
    if isinstance(dataset, Subset):
        return class_names(dataset.dataset, key)
    return getattr(dataset.features.get(key), "names", None) if hasattr(dataset, "column_names") else None


def named(codes: list[Any], names: list[str] | None) -> list[Any]:
    """A negative code is a blank."""
    return [None if code is None or code < 0 else names[code] for code in codes] if names else codes


def column(dataset: Any, key: str) -> list[Any]:
    return named(stored_column(dataset, key), class_names(dataset, key))


def stored_column(dataset: Any, key: str) -> list[Any]:
    if isinstance(dataset, Subset):
        whole = stored_column(dataset.dataset, key)
        return [whole[int(position)] for position in dataset.indices]
    if key in getattr(dataset, "column_names", ()):
        return dataset.with_format("arrow")[key].to_pylist()
    with seeded(0):
        return [dataset[position].get(key) for position in range(len(dataset))]


def check_dataset(dataset: Any) -> None:
    if isinstance(dataset, Mapping) and dataset and all(isinstance(key, str) for key in dataset):
        raise InputError(f"The data must be one Dataset, not a dict of {listed(dataset)}. Choose one split.")
    if isinstance(dataset, IterableDataset | str) or not all(hasattr(dataset, a) for a in ("__len__", "__getitem__")):
        hint = " Give its .dataset." if isinstance(dataset, DataLoader) else ""
        raise InputError(
            f"The data must be a map-style Dataset of (input, label), not a {type(dataset).__name__}.{hint}"
        )
