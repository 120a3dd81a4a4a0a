"""A readers-writer lock that Ctrl-C cannot leave held."""

from collections.abc import Callable
from threading import Lock, RLock
from typing import Any, TypeVar

Result = TypeVar("Result")


class ReadersWriterLock:
    """Any number of readers at once, or one writer. Readers who come after a waiting writer wait for it.

    Python never raises an interruption between a built-in lock's `with` and its body, but it can anywhere in a
    context manager or a count written in Python. So each reader holds a built-in lock of its own, the writer
    waits for each of those, and the work is passed in as a function. A reader must not ask again while it reads.
    """

    def __init__(self) -> None:
        self._door = RLock()
        self._readers: list[Lock] = []

    def read(self, function: Callable[..., Result], *arguments: Any) -> Result:
        own = Lock()
        with own:
            with self._door:
                self._readers = [own, *(reader for reader in self._readers if reader.locked())]
            return function(*arguments)

    def write(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._door:
            while self._readers:
                with self._readers[-1]:
                    self._readers.pop()
            return function(*arguments)
