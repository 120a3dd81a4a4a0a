"""A folder that a service keeps open: one thread runs its verbs, and any others predict without waiting for that one.

A prediction uses a *view*: a store's model, with the lists of the barred. While this process holds the register's lock,
nobody else can finish a change, so the views from when it took the lock are still the last that anyone was told of.
They are made again before it lets go. At other times a view is used only if the files show that it is current.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from delible.compute.executors import Threads
from delible.disk import PathLike
from delible.errors import DelibleError, InputError, StoreError, damaged
from delible.evidence.entries import Entry, entry_path, read_entry, shown
from delible.evidence.guard import Guard
from delible.evidence.log import HEAD
from delible.evidence.outcome import Verification
from delible.evidence.receipts import Receipt
from delible.evidence.register import REGISTER, Register, gone_error, seems_current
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
from delible.messages import VerbResult, collecting
from delible.store.files.opened import OpenStore, Served, start_of
from delible.store.records.source import Source
from delible.store.records.table import Resources
from delible.store.verbs.predict import predict_source


class View(NamedTuple):
    served: Served
    guard: Guard
    resources: Resources

    def predict(self, rows: list[dict[str, Any]]) -> list[dict[str, Any] | None]:
        """In order, with None for a barred person. A family that does not answer row by row gives its own rows."""
        predictor = self.served.predictor
        made = predict_source(predictor, Source(rows, None, False, None), Guard(), False, self.resources)
        name, answers = made.layout.names[0], list[dict[str, Any] | None]()
        for batch in made.batches:
            barred = self.guard.among(batch[0]) if name != "row" or predictor.schema.id == "row" else {}
            answers += [None if one[name] in barred else one for one in batch.to_pylist()]
        return answers


class _Seen(NamedTuple):
    """A view, or why there is none, with the state of the files that it stands for."""

    store: OpenStore
    head: bytes  # the first line of the register's
    stamp: Any
    view: View | DelibleError

    def is_current(self, head: bytes) -> bool:
        stamp = self.store.stamp()
        is_same = self.view.served.is_current(stamp) if isinstance(self.view, View) else stamp == self.stamp
        return head == self.head and is_same

    def get(self) -> View:
        if isinstance(self.view, View):
            return self.view
        raise type(self.view)(self.view.marked, self.view.code)  # one that is raised again keeps each traceback


class ServedFolder(Store):
    """`view` and `fresh_view` are for any thread. All else takes the register's lock."""

    def __init__(self, path: PathLike, *, memory: float = MEMORY) -> None:
        super().__init__(path, memory=memory)
        self._references, self._for_views = References(), Resources(Threads(1), self._memory)
        self._head = str(self.path / REGISTER / "log" / HEAD)
        self._glanced: tuple[bytes, Register] | None = None
        self._seen: dict[str, _Seen] = {}
        self._listed = b""  # the register's head when the stores were last looked for
        self._held: dict[str, _Seen] | None = None  # while the lock is held
        self.in_use: set[str] = set()  # the stores that have predicted, whose predictors are made ahead

    @contextmanager
    def _folder(self, wait: bool = True) -> Iterator[Folder]:
        with super()._folder(wait) as folder:
            try:
                self._look(folder)
                self._held = dict(self._seen) if folder.register else None
                yield folder
            finally:
                try:
                    self._look(folder)
                finally:
                    self._held = None

    def _look(self, folder: Folder) -> None:
        head, seen = self.head(), {}
        for member in folder.stores:
            old = self._seen.get(member.name)
            if not (old and isinstance(old.view, View) and old.is_current(head)):
                old = self._see(member.name, member.store, head)
            seen[member.name] = old
        self._seen, self._listed = seen, head

    def _see(self, name: str, store: OpenStore, head: bytes) -> _Seen:
        """Under the lock."""
        try:
            served, register = store.current(self._for_views), self._glance(head)
            if register.standing(served.mark) != "current":
                raise damaged(store.root, "has not followed its register, so it may hold erased people")
            return _Seen(store, head, served.stamp, self._view(name, served, register))
        except (DelibleError, OSError) as error:
            fault = error if isinstance(error, StoreError) else StoreError(str(error))
            return _Seen(store, head, store.stamp(), type(fault)(fault.marked, fault.code))

    def _view(self, name: str, served: Served, register: Register) -> View:
        if name in self.in_use:
            served.predictor  # noqa: B018
        guard = reduce(Guard.plus, served.guard().watches, register.guard(served.snapshot.settings.schema.id))
        return View(served, guard, self._for_views)

    def head(self) -> bytes:
        """It differs after any entry in the register."""
        return start_of(self._head, line=True)

    def _glance(self, head: bytes) -> Register:
        """The register as its signed head has it, which needs no lock."""
        if not (known := self._glanced) or known[0] != head:
            register = Register(self.path / REGISTER)
            if not (signed := register.log.signed_head()):
                raise register.damaged("its head or its key cannot be read.") if head else gone_error(self.path)
            register.state, register.log.barred = signed.settings, signed.barred
            self._glanced = known = head, register
        return known[1]

    def view(self, name: str) -> View | None:
        """At once, or None if the files have changed."""
        if (known := self._held) is None:
            listed, known, head = self._listed, self._seen, self.head()
            if not (known[name].is_current(head) if name in known else head == listed):
                return None
        if name not in known:
            raise unknown_model()
        return known[name].get()

    def fresh_view(self, name: str) -> View | None:
        """From the files, without the register's lock. None if only `look` can tell."""
        if old := self._seen.get(name):
            with suppress(DelibleError, OSError):
                head, served = self.head(), old.store.current(self._for_views)
                register = self._glance(head)
                view = self._view(name, served, register)
                if served.mark and seems_current(register.root, served.mark):
                    self._seen[name] = _Seen(old.store, head, served.stamp, view)
                    return view
                if served.mark and _is_being_reached(register, served.mark) and self.head() == head:
                    return view
        return None

    def look(self, name: str) -> View:
        with self._folder():
            if name not in self._seen:
                raise unknown_model()
            return self._seen[name].get()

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


def unknown_model() -> InputError:
    return InputError("The folder has no store of this name. Its status lists them.", "unknown_model")


def _is_being_reached(register: Register, mark: dict[str, Any]) -> bool:
    """Whether all that a store lacks is a change that a command has logged, and has not answered yet."""
    folder, state = register.log.folder, register.state
    between = (read_entry(entry_path(folder, number)) for number in range(mark["entry"] + 1, state["changed"]))
    # The flag is set before the head is written. A newer one is that of the next change.
    return (
        mark["id"] == state["id"]
        and mark["entry"] < state["changed"]
        and os.stat(register.flag).st_mtime_ns <= os.stat(folder / HEAD).st_mtime_ns
        and not any("changed" in entry["changes"] for entry in between)
    )


def _is_of(pending: dict[str, Any], entry: Entry) -> bool:
    return pending["request"] == entry["request"] and (bool(entry["request"]) or pending["since"] == entry["time"])


def _with_pending(entry: Entry, pending: list[dict[str, Any]]) -> dict[str, Any]:
    facts = {name: one for name, one in shown(entry).items() if name not in ("rows", "subjects", "waiting")}
    return facts | {"complete": not pending, "pending": pending}
