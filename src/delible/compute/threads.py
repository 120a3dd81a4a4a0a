"""A thread pool for kernels. OpenMP's pools hang after `fork`; this one is simply made again."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Handing work to another thread costs about as much as a pass over this many values.
VALUES_PER_THREAD = 200_000
_limiting_blas = threading.Lock()


def thread_count(n_jobs: int | None = None) -> int:
    """`n_jobs`, counted back from all cores if negative. None is all cores, or the environment's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
    limits = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
    return max(1, min([cores, *(int(limit) for limit in limits if limit.isdecimal())]))


def split(count: int, width: int, threads: int) -> list[slice]:
    """Even ranges of `count` rows, one for each thread that has enough to do."""
    parts = max(1, min(threads, count * (width + 10) // VALUES_PER_THREAD))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def spread(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`function` of each item, in order. `function` must not itself spread over several threads."""
    items = list(items)
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    futures = [_pool(threads).submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        # Nothing may still be running when the caller starts to clean up.
        wait([future for future in futures if not future.cancel()])
        raise


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work that `spread` shares out. BLAS would take every core for each share, whatever `n_jobs` is.

    The limit is the whole process's, so one thread at a time sets it. A second would take it for the value to put back.
    """
    if not _limiting_blas.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting_blas.release()


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="delible")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
