"""Seeing each open ticket through: its hold, work and callbacks, with further tries after a fault or a restart."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from delible.errors import InputError
from delible.evidence.tickets import Ticket
from delible.messages import setting
from delible.service.core import Service
from delible.service.errors import Refusal, log, refusal_for
from delible.service.opendsr.callbacks import Callbacks
from delible.service.opendsr.desk import KEPT, Desk
from delible.service.opendsr.protocol import status_of
from delible.service.opendsr.signing import Signer
from delible.service.writer import Result

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 900.0  # seconds between tries; each is twice the last
_AT_ONCE = 8  # tickets in the writer's queue, which leaves room for callers
_LONGEST_HOLD = 720  # hours


class Processor:
    def __init__(
        self, service: Service, certificate: Path, key: Path, callbacks: Sequence[str] = (), hold: float = 0
    ) -> None:
        """`callbacks` are prefixes, and `hold` is in hours."""
        if not 0 <= hold <= _LONGEST_HOLD:
            raise InputError(f"{setting('hold')} takes from 0 to {_LONGEST_HOLD} hours.")
        self.service, self.signer, self.callbacks = service, Signer(certificate, key), Callbacks(callbacks)
        self.desk, self._call = Desk(service.folder, hold * 3600), service.writer.call
        self._following: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._senders = ThreadPoolExecutor(_AT_ONCE, "delible-callback")  # a slow controller must hold up nothing else

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        """Any step may be cut short, since the next start takes it again."""
        for id_ in self.desk.tickets.open_ids():
            self.follow(id_)
        try:
            yield
        finally:
            for task in (tasks := [task for task, _ in self._following.values()]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._senders.shutdown(wait=False, cancel_futures=True)

    def follow(self, id_: str) -> None:
        """Take its next step now."""
        if id_ in self._following:
            return self._following[id_][1].set()
        task = asyncio.create_task(self._see_through(id_, woken := asyncio.Event()))
        self._following[id_] = task, woken
        task.add_done_callback(lambda _: self._following.pop(id_))

    async def _see_through(self, id_: str, woken: asyncio.Event) -> None:
        pause = FIRST_PAUSE
        while True:
            woken.clear()
            try:
                if (wait := await self._step(id_, pause)) is None:
                    return
            except Exception as error:
                log.warning("OpenDSR request %s will be tried again (%s).", id_, refusal_for(error).code)
                wait = pause
            pause = min(2 * pause, LONGEST_PAUSE) if wait == pause else FIRST_PAUSE
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), wait)

    async def _step(self, id_: str, pause: float) -> float | None:
        """How long to wait for the next, or None once the ticket is closed."""
        if not (ticket := self.desk.tickets.read(id_)):
            return None
        if not ticket.ended and ticket.due <= time.time():
            await self._work(ticket)
        is_told = await self._tell(ticket := self.desk.ticket(id_))
        if not ticket.ended:
            left = ticket.due - time.time()
            return pause if left <= 0 else left if is_told else min(left, pause)
        left = ticket.ended + KEPT - time.time()
        if left > 0 and ticket.people:
            await self._in_turn(self.desk.drop_erased, id_)
        if left > 0 and (ticket.people or not is_told):
            return min(left, LONGEST_PAUSE) if is_told else pause
        if not is_told:
            log.warning("OpenDSR request %s: gave up on a callback.", id_)
        await self._in_turn(self.desk.close, id_)
        return None

    async def _in_turn(self, step: Callable[..., Result], *arguments: object) -> Result:
        async with self._turns:
            return await self._call(step, *arguments)

    async def _work(self, ticket: Ticket) -> None:
        """The register takes one kind of identity in a request, so each further kind gets a reference of its own."""
        async with self._turns:
            try:
                references: list[str] = []
                for column, values in (await self._call(self.desk.begin, ticket.id)).items():
                    references.append(f"{ticket.id}/{column}" if references else ticket.id)
                    await self.service.erase(values, references[-1], column or None, ignore_missing=True)
                await self._call(self.desk.conclude, ticket.id, references)
            except Refusal:  # the queue is full
                raise
            except Exception as error:
                code = refusal_for(error).code  # its text may name the person
                log.warning("OpenDSR request %s cannot go on (%s).", ticket.id, code)
                await self._call(self.desk.note_fault, ticket.id, code)

    async def _tell(self, ticket: Ticket) -> bool:
        """Each address gets each status in order, at least once. Returns whether all have all."""
        if set(ticket.told) <= {len(ticket.statuses)}:
            return True
        urls, loop = await self._in_turn(self.desk.urls, ticket.id), asyncio.get_running_loop()
        sending = (loop.run_in_executor(self._senders, self._send, ticket, *one) for one in enumerate(urls))
        if (told := list(await asyncio.gather(*sending))) != ticket.told:
            await self._in_turn(self.desk.note_told, ticket.id, told)
        return set(told) <= {len(ticket.statuses)}

    def _send(self, ticket: Ticket, place: int, url: str) -> int:
        """How many statuses it has had by now."""
        for told in range(ticket.told[place], len(ticket.statuses)):
            body = status_of(ticket, ticket.statuses[told]) | {"status_callback_url": url}
            if fault := self.callbacks.send(url, *self.signer.signed(body, ticket.host)):
                log.warning("OpenDSR request %s: callback %d failed (%s).", ticket.id, place + 1, fault)
                return told
        return len(ticket.statuses)
