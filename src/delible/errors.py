"""The errors and warnings that callers may want to tell apart."""

from typing import Any


class InputError(ValueError):
    """The data, ids or settings cannot be used. Nothing was changed."""


class UnknownIdError(InputError, KeyError):
    """A request names an id that is not there. Nothing was changed."""

    __str__ = InputError.__str__  # KeyError would put the message in quotes


class StoreError(Exception):
    """A store is damaged, of a newer format or missing its key."""


class DamagedStoreError(StoreError):
    """A store's files are not what it wrote. `verify` reports this, where other verbs raise it."""


class MissingKeyError(StoreError):
    """The log's key is not where it was looked for."""


def damaged(path: object, fault: str, remedy: str = "Run `delible repair` on it.") -> DamagedStoreError:
    return DamagedStoreError(f"The store is damaged: {path} {fault}. {remedy}")


class SchedulerError(Exception):
    """The Dask scheduler or its workers cannot do the work. Nothing was changed."""


class EmptyClusterWarning(UserWarning):
    """Some clusters have no rows."""


class TrainingError(RuntimeError):
    """Training diverged or missed its target. The caller's model is intact; `history` has the epochs so far."""

    def __init__(self, message: str, history: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.history = history or []


class HardlyMovedWarning(UserWarning):
    """An approximate method left the model almost as it was."""
