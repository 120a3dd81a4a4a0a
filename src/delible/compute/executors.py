"""Where the passes over shards run. Tasks are pure and their answers merge exactly, so it never changes a result."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

from delible.compute.threads import thread_count
from delible.errors import InputError
from delible.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    @property
    def threads(self) -> int:
        """How many tasks share this process's memory: 0 if they run in other processes."""

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
        """`function` of each item, in order. A task may be run twice. `label` is for a progress bar."""

    def require_shared(self, path: Path) -> None:
        """Raise unless every task will see this file or folder."""


class Threads:
    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or thread_count()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
        results = map(function, items) if self.threads == 1 or len(items) == 1 else self._pooled(function, items)
        return track(results, label, len(items))

    def _pooled(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Only a few tasks run ahead of the reader, so that their results do not pile up."""
        pool = ThreadPoolExecutor(self.threads, thread_name_prefix="delible")
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(pool.submit(function, item))
                if len(running) > 2 * self.threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)  # nothing may still be writing when the caller cleans up

    def require_shared(self, path: Path) -> None:
        pass


@contextmanager
def divided(executor: Executor, ways: int) -> Iterator[None]:
    """For several threads that use it at once. More threads than cores only fight over the interpreter."""
    if not isinstance(executor, Threads):
        yield
        return
    threads, executor.threads = executor.threads, max(1, executor.threads // ways)
    try:
        yield
    finally:
        executor.threads = threads


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before is used."""
    with ThreadPoolExecutor(1, thread_name_prefix="delible") as pool:
        coming: Future[list[Item]] = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made[0]


@contextmanager
def executor_for(scheduler: Any, here: Threads | None = None) -> Iterator[Executor]:
    """Threads for None. Otherwise Dask: a `Client`, a scheduler's address, or "local"."""
    if scheduler is None:
        yield here or Threads()
        return
    try:
        from delible.compute.dask_executor import connect
    except ImportError:
        raise InputError(
            "A scheduler needs Dask. In delible's source folder, run: pip install '.[dask]'", "missing_extra"
        ) from None
    with connect(scheduler) as executor:
        yield executor
