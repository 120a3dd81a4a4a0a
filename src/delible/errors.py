"""The errors and warnings that callers may want to tell apart."""

from typing import Any

from delible.messages import spelled


class DelibleError(Exception):
    """`code` names the kind of fault, and stays the same when the wording changes.

    Its text spells settings as Python does. `marked` is the same text for `messages.spelled`.
    """

    code = "error"

    def __init__(self, message: str = "", code: str | None = None) -> None:
        super().__init__(spelled(str(message)))
        self.marked, self.code = str(message), code or self.code


class InputError(DelibleError, ValueError):
    """The data, ids or settings cannot be used. Nothing was changed."""

    code = "bad_input"


class UnknownIdError(InputError, KeyError):
    """A request names an id that is not there. Nothing was changed."""

    code = "unknown_id"
    __str__ = Exception.__str__  # KeyError would put the message in quotes


class StoreError(DelibleError):
    """A store is damaged, of a newer format or missing its key."""

    code = "unusable_store"
    fault = ""  # of one that `repair` is for: what is wrong, in words that suit any kind of model


class DamagedStoreError(StoreError):
    """A store's files are not what it wrote. `verify` reports this, where other verbs raise it."""

    code = "damaged"


class MissingKeyError(StoreError):
    """The log's key is not where it was looked for."""

    code = "missing_key"


def damaged(path: object, fault: str, remedy: str = "Run `delible repair` on it.") -> DamagedStoreError:
    error = DamagedStoreError(f"The store is damaged: {path} {fault}. {remedy}")
    error.fault = f"{path} {fault}."
    return error


def too_new(path: object, version: int) -> StoreError:
    return StoreError(f"{path} is in format {version}, from a newer delible. Upgrade delible.", "newer_format")


class SchedulerError(DelibleError):
    """The Dask scheduler or its workers cannot do the work. Nothing was changed."""

    code = "scheduler"


class EmptyClusterWarning(UserWarning):
    """Some clusters have no rows."""


class TrainingError(DelibleError, RuntimeError):
    """Training diverged or missed its target. The caller's model is intact; `history` has the epochs so far."""

    code = "training"

    def __init__(self, message: str, history: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.history = history or []


class HardlyMovedWarning(UserWarning):
    """An approximate method left the model almost as it was."""
