"""What predictions stand on, so that they wait for no change and use no model that a finished one has replaced.

A *view* is a store's model, with the lists of the barred. While this process holds the register's lock, nobody else can
finish a change, so the views from when it took the lock are still the last that anyone was told of. They are made again
before it lets go. At other times a view is used only if the files show that it is current.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from delible.compute.executors import Threads
from delible.errors import DelibleError, InputError, StoreError, damaged
from delible.evidence.entries import entry_path, read_entry
from delible.evidence.guard import Guard
from delible.evidence.log import HEAD
from delible.evidence.register import REGISTER, Register, gone_error, seems_current
from delible.folder.folder import Folder
from delible.folder.handle import encoders
from delible.readers.reading import Reading
from delible.store.files.opened import OpenStore, Served, start_of
from delible.store.records.source import Source
from delible.store.records.table import Resources
from delible.store.verbs.predict import predict_rows
from delible.store.verbs.recommend import guarded, recommend_now

_READING, _ENCODERS = Reading(), encoders()


class View(NamedTuple):
    served: Served
    guard: Guard
    resources: Resources
    store: OpenStore

    def predict(self, rows: list[dict[str, Any]]) -> list[dict[str, Any] | None]:
        source = Source(rows, None, False, _READING, encoders=_ENCODERS)
        return predict_rows(self.served.predictor, source, self.guard, self.resources)

    def recommend(self, ids: list[str] | None, n: int, allow: Any = None, exclude: Any = None) -> list[dict[str, Any]]:
        answer = guarded(self.served.predictor, n, allow, exclude, self.guard)
        return recommend_now(self.served, self.store.folder, answer, ids, self.resources)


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


class Views:
    """Those of a folder's stores. Only `holding` needs the register's lock."""

    def __init__(self, path: Path, memory: float) -> None:
        self._path, self._resources = path, Resources(Threads(1), memory)
        self._head = str(path / REGISTER / "log" / HEAD)
        self._glanced: tuple[bytes, Register] | None = None
        self._seen: dict[str, _Seen] = {}
        self._listed = b""  # the register's head when the stores were last looked for
        self._held: dict[str, _Seen] | None = None  # while the lock is held
        self.in_use: set[str] = set()  # the stores that have predicted, whose predictors are made ahead

    @contextmanager
    def holding(self, folder: Folder) -> Iterator[None]:
        self._held = self._look(folder) if folder.register else None
        try:
            yield
        finally:
            try:
                self._look(folder)
            finally:
                self._held = None

    def _look(self, folder: Folder) -> dict[str, _Seen]:
        head, seen = self.head(), {}
        for member in folder.stores:
            old = self._seen.get(member.name)
            if not (old and isinstance(old.view, View) and old.is_current(head)):
                old = self._see(member.name, member.store, head)
            seen[member.name] = old
        self._seen, self._listed = dict(seen), head  # a copy, since a slow reader may put an older view in it
        return seen

    def _see(self, name: str, store: OpenStore, head: bytes) -> _Seen:
        """Under the lock."""
        try:
            served, register = store.current(self._resources), self._glance(head)
            if register.standing(served.mark) != "current":
                raise damaged(store.root, "has not followed its register, so it may hold erased people")
            return _Seen(store, head, served.stamp, self._view(name, store, served, register))
        except (DelibleError, OSError) as error:
            fault = error if isinstance(error, StoreError) else StoreError(str(error))
            return _Seen(store, head, store.stamp(), type(fault)(fault.marked, fault.code))

    def _view(self, name: str, store: OpenStore, served: Served, register: Register) -> View:
        if name in self.in_use:
            served.predictor  # noqa: B018
        guard = reduce(Guard.plus, served.guard().watches, register.guard(served.snapshot.settings.schema.id))
        return View(served, guard, self._resources, store)

    def head(self) -> bytes:
        """It differs after any entry in the register."""
        return start_of(self._head, line=True)

    def _glance(self, head: bytes) -> Register:
        """The register as its signed head has it, which needs no lock."""
        if not (known := self._glanced) or known[0] != head:
            register = Register(self._path / REGISTER)
            if not (signed := register.log.signed_head()):
                raise register.damaged("its head or its key cannot be read.") if head else gone_error(self._path)
            register.state, register.log.barred = signed.settings, signed.barred
            self._glanced = known = head, register
        return known[1]

    def at_once(self, name: str) -> View | None:
        """None if the files have changed."""
        if (known := self._held) is None:
            listed, known, head = self._listed, self._seen, self.head()
            if not (known[name].is_current(head) if name in known else head == listed):
                return None
        if name not in known:
            raise unknown_model()
        return known[name].get()

    def from_files(self, name: str) -> View | None:
        """None if only the register's lock can tell."""
        if old := self._seen.get(name):
            with suppress(DelibleError, OSError):
                head, served = self.head(), old.store.current(self._resources)
                register = self._glance(head)
                view = self._view(name, old.store, served, register)
                if served.mark and seems_current(register.root, served.mark):
                    self._seen[name] = _Seen(old.store, head, served.stamp, view)
                    return view
                if served.mark and _is_being_reached(register, served.mark) and self.head() == head:
                    return view
        return None

    def last(self, name: str) -> View:
        """Within `holding`."""
        if self._held is None:
            raise gone_error(self._path)
        if name not in self._held:
            raise unknown_model()
        return self._held[name].get()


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
