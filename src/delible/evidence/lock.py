"""The lock of a folder that has a log."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from delible.messages import notify


@contextmanager
def held(root: Path, wait: bool = True) -> Iterator[None]:
    """Unless it may `wait`, it raises `filelock.Timeout` if another has the lock."""
    lock = filelock.FileLock(root / "log" / "lock", mode=0o600)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(timeout=2 if wait else 0))
        except filelock.Timeout:
            if not wait:
                raise
            notify(f"Waiting for another process that is using {root}.")
            stack.enter_context(lock.acquire())
        except OSError as error:
            # A read-only copy needs no lock, and any attempt to change it fails by itself.
            if error.errno not in (errno.EACCES, errno.EROFS) or os.access(root, os.W_OK):
                raise
        yield
