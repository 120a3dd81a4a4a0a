"""Reading batches from a dataset, here or in other processes."""

import multiprocessing
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


def fetch(dataset: Any, positions: list[int]) -> list[Any]:
    several = getattr(dataset, "__getitems__", None)
    return several(positions) if several else [dataset[at] for at in positions]


class _Reader(Dataset[Any]):
    def __init__(self, read: Callable[[list[int]], Any]) -> None:
        self._read = read

    def __getitem__(self, positions: list[int]) -> Any:
        return self._read(positions)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is not forked could not import a recipe's file, so what that defines goes by value."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self._read),)


def _unpickled(read: bytes) -> _Reader:
    return _Reader(pickle.loads(read))


def _unchanged(batch: Any) -> Any:
    return batch


def loaded(read: Callable[[list[int]], Any], groups: list[list[int]], workers: int, seed: int) -> Iterator[Any]:
    """`read` of each group, in order."""
    if not workers:
        return map(read, groups)
    # With its own generator the loader draws nothing from the one that dropout uses.
    generator = torch.Generator().manual_seed(seed)
    loader = DataLoader(
        _Reader(read), None, sampler=groups, num_workers=workers, collate_fn=_unchanged, generator=generator
    )
    # A Dask worker is a daemon, which may have no children. Loading here instead would change the augmentation's draws.
    process = multiprocessing.current_process()
    daemon, process.daemon = process.daemon, False
    try:
        return iter(loader)
    finally:
        process.daemon = daemon
