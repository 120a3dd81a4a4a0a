"""The page's run of the checks. It may take minutes, so it goes on by itself, and screens ask how far it is."""

import time
from concurrent.futures import Future
from typing import NamedTuple

from delible import progress
from delible.disk import timestamp
from delible.evidence.outcome import Verification
from delible.service.core import Service
from delible.service.errors import Refusal, refusal_for


class Checked(NamedTuple):
    result: Verification
    page: str  # the auditor's
    time: str
    head: bytes  # the register's, from before the checks


class Progress(NamedTuple):
    seconds: int
    passes: list[progress.Pass]  # those under way, outermost first
    has_begun: bool


class Checking:
    """There is one run at a time, and the last one's outcome is kept until the next starts."""

    def __init__(self, service: Service) -> None:
        self._service, self._start, self._has_begun = service, 0.0, False
        self._run: Future[Checked | Refusal] | None = None
        self._passes: list[progress.Pass] = []

    def start(self) -> None:
        if not self.progress():
            self._start, self._has_begun = time.monotonic(), False
            self._run = self._service.writer.submit(self._check)

    def _check(self) -> Checked | Refusal:
        self._has_begun, head = True, self._service.folder.views.head()
        try:
            with progress.watched(self._passes):
                return Checked(*self._service.folder.evidence(), timestamp(), head)
        except Exception as error:
            return refusal_for(error)

    def progress(self) -> Progress | None:
        if not self._run or self._run.done():
            return None
        return Progress(int(time.monotonic() - self._start), list(self._passes), self._has_begun)

    def outcome(self) -> Checked | None:
        """A run that broke off raises, once."""
        if not self._run:
            return None
        if isinstance(outcome := self._run.result(), Refusal):
            self._run = None
            raise outcome
        return outcome

    def is_old(self, checked: Checked) -> bool:
        return checked.head != self._service.folder.views.head()
