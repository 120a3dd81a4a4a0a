"""Changing a model and its log together, all or nothing. Each kind of model supplies the steps on its own files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from delible.errors import StoreError
from delible.evidence.entries import Entry
from delible.evidence.log import Log


class Transaction(ABC):
    """Use one for no longer than you hold the model's lock."""

    log: Log

    @contextmanager
    def intending(self, entry: Entry, staging: Path) -> Iterator[None]:
        """The block installs the change. If it fails first, the model is as before and the entry is dropped."""
        try:
            self.log.intend(entry, staging)
            yield
        except BaseException:
            with suppress(OSError, StoreError):  # the next transaction tries again
                self.conclude()
            raise
        self.conclude()

    def commit(self, entry: Entry, state: Any, staging: Path) -> None:
        with self.intending(entry, staging):
            self.install(entry, state, staging)

    def conclude(self) -> bool:
        """Confirm the pending entry if its change took effect, and else drop it. Returns which."""
        entry = self.log.pending()
        done = bool(entry and self.took_effect(entry))
        self.sweep(entry, done)
        if entry and done:
            if self.log.earlier:
                with self.staging() as staging:
                    self.log.file_earlier(entry, staging)
            self.log.confirm(entry)
        else:
            self.log.abandon()
        return done

    def staging(self) -> AbstractContextManager[Path]:
        """A folder for drafts, on the log's file system."""
        return nullcontext(self.log.folder)

    @abstractmethod
    def install(self, entry: Entry, state: Any, staging: Path) -> None:
        """Prepare the log's next head, and then replace the model in one step."""

    @abstractmethod
    def took_effect(self, entry: Entry) -> bool:
        """Whether the model on disk is the one that the pending entry prepared."""

    @abstractmethod
    def sweep(self, entry: Entry | None, done: bool) -> None:
        """Delete the files of whichever state is not the model's."""
