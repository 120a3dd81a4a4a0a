"""An `Executor` on a Dask cluster. Workers read their input by path and keep nothing."""

import logging
import pickle
import secrets
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import distributed
from distributed.comm import CommClosedError

import delible
from delible.compute.threads import thread_count
from delible.errors import SchedulerError
from delible.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE = 5.0  # seconds to wait for a connection, and between checks on a long task
SILENCE = 30.0  # seconds to wait for a connected scheduler's answer, or for a worker to join


class _Failed(NamedTuple):
    """An error as a result. Dask would write a raised one to the worker's log, along with the task's arguments."""

    error: Exception


def _call(function: bytes, item: bytes) -> Any:
    """Both come pickled, so that the scheduler does not stall on importing what they need, such as torch."""
    try:
        return pickle.loads(function)(pickle.loads(item))
    except Exception as error:
        return _Failed(error)


def _look_for(path: Path) -> tuple[bool, str]:
    return path.exists(), delible.__version__


class DaskExecutor:
    threads = 0

    def __init__(self, client: distributed.Client) -> None:
        self._client, self._address = client, client.scheduler and client.scheduler.address

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
        return track(self._results(function, items), label, len(items))

    def _results(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """A task reads files, so it is not pure: a fresh key stops Dask from reusing an earlier result."""
        running: deque[distributed.Future] = deque()
        with self._explained():
            ahead, packed = 4 * self._workers() + 8, cloudpickle.dumps(function)
            try:
                for item in items:
                    key = f"delible-{secrets.token_hex(16)}"
                    running.append(self._client.submit(_call, packed, cloudpickle.dumps(item), key=key, pure=False))
                    if len(running) > ahead:
                        yield self._take(running.popleft())
                while running:
                    yield self._take(running.popleft())
            finally:
                for future in running:
                    future.release()

    def _take(self, future: distributed.Future) -> Any:
        try:
            while True:
                try:
                    result = future.result(timeout=PATIENCE)
                    break
                except TimeoutError:
                    self._workers()  # a long task is fine, as long as the cluster is there
        finally:
            future.release()  # so that the worker drops it
        if isinstance(result, _Failed):
            raise result.error
        return result

    def _workers(self) -> int:
        """The cluster's threads, once it has any."""
        deadline = time.monotonic() + SILENCE
        while True:
            if self._client.status != "running":
                raise CommClosedError
            if threads := self._client.sync(self._client.scheduler.ncores, callback_timeout=SILENCE):
                return sum(threads.values())
            if time.monotonic() > deadline:
                raise SchedulerError(f"The scheduler at {self._address} has no workers. Start some with `dask worker`.")
            time.sleep(0.2)

    def require_shared(self, path: Path) -> None:
        with self._explained():
            self._workers()
            answers = self._client.run(_look_for, path, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, OSError):  # it has just gone, and will get no task
                continue
            if isinstance(answer, Exception) or answer[1] != delible.__version__:
                raise SchedulerError(
                    f"The worker at {worker} does not have delible {delible.__version__}. Install it there."
                )
            if not answer[0]:
                raise SchedulerError(
                    f"The worker at {worker} cannot see {path}. The data and the store must be on a file system that "
                    "every worker has at the same path."
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker:
            raise SchedulerError("One task killed several workers in turn. They may need more memory.") from None
        except (CommClosedError, CancelledError, TimeoutError, ConnectionError, distributed.client.ClosedClientError):
            raise SchedulerError(
                f"Lost the scheduler at {self._address}. Start it again and repeat the command."
            ) from None


@contextmanager
def connect(scheduler: Any) -> Iterator[DaskExecutor]:
    """A client that the caller made stays open."""
    if isinstance(scheduler, distributed.Client):
        yield DaskExecutor(scheduler)
        return
    with ExitStack() as stack:
        if scheduler == "local":
            scheduler = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=thread_count(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
                    silence_logs=logging.ERROR,
                )
            )
        try:
            client = distributed.Client(scheduler, timeout=PATIENCE, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError):
            raise SchedulerError(
                f"No Dask scheduler answers at {scheduler}. Give one like tcp://host:8786, or local."
            ) from None
        try:
            yield DaskExecutor(client)
        finally:
            with suppress(OSError):
                client.close(timeout=PATIENCE)
