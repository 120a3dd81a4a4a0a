"""A folder that a service keeps open. One thread runs its verbs, and any others predict from its `views`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from delible.disk import PathLike
from delible.errors import DelibleError, InputError
from delible.evidence.entries import Entry, shown
from delible.evidence.outcome import Verification
from delible.evidence.receipts import Receipt
from delible.folder.folder import Folder
from delible.folder.handle import MEMORY, noticing
from delible.folder.pending import outstanding
from delible.folder.references import References
from delible.folder.store import Store
from delible.folder.verbs.forget import Request
from delible.folder.verbs.receipt import reissue
from delible.folder.verbs.report import evidence_page
from delible.folder.verbs.together import Answers, forget_together
from delible.folder.verbs.verify import verify_folder
from delible.folder.views import View, Views, unknown_model
from delible.messages import VerbResult, collecting


class ServedFolder(Store):
    def __init__(self, path: PathLike, *, memory: float = MEMORY) -> None:
        super().__init__(path, memory=memory)
        self._references, self.views = References(), Views(self.path, self._memory)

    @contextmanager
    def _folder(self, wait: bool = True) -> Iterator[Folder]:
        with super()._folder(wait) as folder, self.views.holding(folder):
            yield folder

    def view(self, name: str) -> View:
        with self._folder():
            return self.views.last(name)

    def keep_up(self) -> None:
        """Finish what a killed command left, and let go of anyone whom another process has erased."""
        with suppress(filelock.Timeout, DelibleError, OSError), self._folder(wait=False):
            pass

    def member(self, name: str) -> Store:
        """One of its stores, by the name that `status` gives. No other text leads to a path."""
        with self._resources() as resources:
            if (root := self._unheld(resources).contents.stores.get(name)) is None or not name:
                raise unknown_model()
        return _Within(self, root)

    def forget_together(self, requests: Sequence[Request]) -> Answers:
        with collecting() as notices, self._settled() as folder:
            before, answers = list(notices), forget_together(folder, requests, self._references)
        for result in answers.values():
            if isinstance(result, VerbResult):
                result.notices = [*before, *result.notices]
        return answers

    def requests(self, count: int, before: int | None = None) -> dict[str, Any]:
        """Newest first. `next` is the `before` of the older ones."""
        with self._folder() as folder:
            entries, more = self._references.newest(folder.require_register(), count, before)
            pending = outstanding(folder, entries)
        listed = [_with_pending(one, [own for own in pending if _is_of(own, one)]) for one in entries]
        return {"requests": listed, "next": entries[-1]["entry"] if more else None}

    def request(self, reference: str) -> dict[str, Any]:
        """As it now stands. Of several entries with this reference, the counts are those of its receipt."""
        with self._folder() as folder:
            entries = self._named(folder, reference)
            erasing = [one for one in entries if one["erased"]]
            return _with_pending(erasing[-1] if erasing else entries[0], outstanding(folder, entries))

    def receipt_of(self, reference: str) -> Receipt:
        with self._folder() as folder:
            self._named(folder, reference)
            return reissue(folder, reference)

    def _named(self, folder: Folder, reference: str) -> list[Entry]:
        if not (entries := self._references.named(folder.require_register(), reference)):
            raise InputError("The register has no request with this reference.", "unknown_request")
        return entries

    @noticing
    def check(self, absent: list[str], receipts: Sequence[Receipt]) -> Verification:
        """`verify`, with receipts that are no files."""
        saved = {Path(f"receipt {place}"): one for place, one in enumerate(receipts, 1)}
        with self._folder() as folder:
            return verify_folder(folder, absent, saved)[0]

    def evidence(self) -> tuple[Verification, str]:
        """The checks, and the auditor's page of them."""
        with self._folder() as folder:
            result, members, found = verify_folder(folder, [], {})
            return result, evidence_page(result, members, found, folder)


class _Within(Store):
    """A store of a served folder, which shares the folder's lock and what is kept in memory."""

    def __init__(self, whole: ServedFolder, root: Path) -> None:
        super().__init__(root)
        self._whole, self._own, self._memory = whole, whole._store_at(root), whole._memory

    @contextmanager
    def _folder(self, wait: bool = True) -> Iterator[Folder]:
        with self._whole._folder(wait) as folder:
            yield Folder(self.path, self._whole._store_at, folder.resources, folder.register)


def _is_of(pending: dict[str, Any], entry: Entry) -> bool:
    return pending["request"] == entry["request"] and (bool(entry["request"]) or pending["since"] == entry["time"])


def _with_pending(entry: Entry, pending: list[dict[str, Any]]) -> dict[str, Any]:
    facts = {name: one for name, one in shown(entry).items() if name not in ("rows", "subjects", "waiting")}
    return facts | {"complete": not pending, "pending": pending}
