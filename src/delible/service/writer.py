"""The one thread that holds the folder. Erasures that wait together are carried out together."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from delible.folder.served import ServedFolder
from delible.folder.verbs.forget import Request
from delible.messages import VerbResult
from delible.service import limits
from delible.service.errors import Refusal
from delible.service.metrics import Metrics

Result = TypeVar("Result")
_IDLE = 5.0  # seconds, after which it looks for what other processes have done
_GAP = 0.005  # seconds that it waits for one more of the callers that it has just answered


class Writer:
    """Erasures and other work take turns, so neither can keep the other out. Work goes on if its caller leaves."""

    def __init__(self, folder: ServedFolder, metrics: Metrics) -> None:
        self._folder, self._metrics, self._changed = folder, metrics, threading.Condition()
        self._erasures = deque[tuple[Request, Future[VerbResult]]]()
        self._others = deque[tuple[Callable[[], Any], Future[Any]]]()
        self._thread = threading.Thread(target=self._work, name="delible-writer", daemon=True)
        self._stopping, self._callers = False, 0
        self.in_hand = 0  # taken from the queue, and not yet answered

    @property
    def waiting(self) -> int:
        return len(self._erasures) + len(self._others)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Once all that waits is done."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    async def erase(self, request: Request) -> VerbResult:
        """It returns once the erasure is on disk. The result has its `receipt` and `notices`."""
        return await asyncio.wrap_future(self._submit(self._erasures, limits.ERASURES, request))

    async def call(self, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        """For any other verb that takes the register's lock."""
        return await asyncio.wrap_future(self.submit(partial(function, *arguments, **keywords)))

    def submit(self, function: Callable[[], Result]) -> Future[Result]:
        return self._submit(self._others, limits.OTHER_WORK, function)

    def _submit(self, queue: deque[Any], most: int, work: Any) -> Future[Any]:
        with self._changed:
            if self._stopping or len(queue) >= most:
                fault = "The service is stopping" if self._stopping else "The queue is full"
                raise Refusal(503, "busy", f"{fault}. Nothing was done. Send it again shortly.", {"Retry-After": "1"})
            (future := Future[Any]()).set_running_or_notify_cancel()  # so that it cannot be cancelled
            queue.append((work, future))
            self._changed.notify()
        return future

    def _work(self) -> None:
        while self.waiting or not self._stopping:
            with self._changed:
                is_idle = not self._changed.wait_for(lambda: self.waiting or self._stopping, _IDLE)
            start = time.perf_counter()
            if is_idle:
                _settle(Future(), self._folder.keep_up)
            if self._erasures:
                self._erase()
            if self._others:
                self.in_hand = 1
                _settle(*self._others.popleft()[::-1])
            self.in_hand = 0
            self._metrics.count("writer_seconds", time.perf_counter() - start)

    def _erase(self) -> None:
        """Callers who were just answered often have a next request, and would each miss this change by a moment."""
        with self._changed:
            while len(self._erasures) < min(self._callers, limits.TOGETHER) and self._changed.wait(_GAP):
                pass
            batch = [self._erasures.popleft() for _ in range(min(len(self._erasures), limits.TOGETHER))]
        self.in_hand = len(batch)
        answers: dict[int, Any]
        try:
            answers = self._folder.forget_together([request for request, _ in batch])
        except Exception as error:
            answers = dict.fromkeys(range(len(batch)), error)
        with self._changed:
            self._erasures.extendleft(reversed([one for place, one in enumerate(batch) if place not in answers]))
            self._callers = len(self._erasures) + len(answers)
        self._metrics.count("erasure_batches")
        for place, answer in answers.items():
            self._count(answer)
            future = batch[place][1]
            future.set_exception(answer) if isinstance(answer, Exception) else future.set_result(answer)

    def _count(self, answer: VerbResult | Exception) -> None:
        if isinstance(answer, Exception):
            self._metrics.count("erasure_requests", outcome="refused")
        elif not answer["dry_run"]:
            outcome = "repeat" if answer["repeat"] else "complete" if answer["complete"] else "pending"
            self._metrics.count("erasure_requests", outcome=outcome)
            self._metrics.count("people_erased", answer["erased"])


def _settle(future: Future[Result], function: Callable[[], Result]) -> None:
    try:
        future.set_result(function())
    except Exception as error:
        future.set_exception(error)
