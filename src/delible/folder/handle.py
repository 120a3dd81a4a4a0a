"""What `Store`'s verbs stand on: its path, what it keeps between calls, and the ways in which a verb holds it."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import filelock

from delible.compute.executors import executor_for
from delible.disk import PathLike
from delible.errors import InputError, StoreError, damaged
from delible.evidence.entries import MARK
from delible.evidence.log import POINTER
from delible.evidence.outputs import check_outputs
from delible.evidence.register import REGISTER, Register, find_register, gone_error, seems_current
from delible.extras import needing_torch
from delible.folder.discovery import discover
from delible.folder.folder import Folder
from delible.folder.members.protocol import ALONE
from delible.folder.members.store import StoreMember
from delible.folder.settling import finish, heed_register, settle
from delible.messages import VerbResult, collecting, listed, notify
from delible.readers.id_lists import read_id_list, tidy_ids
from delible.readers.sources import check_query, paths_in
from delible.store.files.opened import OpenStore
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.records.source import Encoders
from delible.store.records.table import Resources
from delible.table.writing import check_output_name

MEMORY = 1.0  # GB
Verb = TypeVar("Verb", bound=Callable[..., Any])


def noticing(verb: Verb) -> Verb:
    """The verb's result carries the notices that were given on the way."""

    @functools.wraps(verb)
    def run(*arguments: Any, **keywords: Any) -> Any:
        with collecting() as notices:
            result = verb(*arguments, **keywords)
        if result is not None:
            result = VerbResult(result) if type(result) is dict else result
            result.notices = notices
        return result

    return cast(Verb, run)


class Handle:
    def __init__(self, path: PathLike, *, scheduler: Any = None, memory: float = MEMORY) -> None:
        if not isinstance(memory, int | float) or not memory >= 0:
            raise InputError(f"memory is a number of gigabytes, not {memory!r}.")
        self.path = Path(path).absolute()
        self._scheduler, self._memory = scheduler, memory * 1e9
        self._own = OpenStore(self.path)
        self._others: dict[Path, OpenStore] = {}
        self._skipped: int | None = None  # the people whom `create` left out, if there is a register
        self.notices: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"Store.open({str(self.path)!r})"

    def __getstate__(self) -> dict[str, Any]:
        """What it keeps in memory holds records, so that stays behind."""
        return {"path": self.path, "_scheduler": self._scheduler, "_memory": self._memory}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Handle.__init__(self, state["path"], scheduler=state["_scheduler"], memory=state["_memory"] / 1e9)

    @contextmanager
    def _resources(self) -> Iterator[Resources]:
        with executor_for(self._scheduler) as executor:
            yield Resources(executor, self._memory)

    def _store_at(self, root: Path) -> OpenStore:
        return self._own if root == self.path else self._others.setdefault(root, OpenStore(root))

    def _unheld(self, resources: Resources) -> Folder:
        """Its stores are looked for each time, since one that was added must not be passed over."""
        folder = Folder(self.path, self._store_at, resources, None)
        if os.path.isdir(self.path / REGISTER) and folder.is_alone:
            folder.stores = []
        for root in self._others.keys() - set(folder.contents.stores.values()):
            if gone := self._others.pop(root, None):
                with gone.cache.lock:
                    gone.cache.wipe_unless(None)
        return folder

    @contextmanager
    def _folder(self, wait: bool = True) -> Iterator[Folder]:
        """Under its register's lock, if it has one, and with any request that was cut short carried through."""
        with self._resources() as resources:
            if (root := find_register(self.path)) is None:
                yield self._unheld(resources)
                return
            with Register(root).locked(wait) as register:
                if register.unfinished:
                    with suppress(StoreError):  # the verb will say what is wrong with the register
                        finish(Folder(root.parent, self._store_at, resources, register))
                yield Folder(self.path, self._store_at, resources, register)

    @contextmanager
    def _settled(self) -> Iterator[Folder]:
        """A whole folder, for a change to its register."""
        with self._folder() as folder:
            if not folder.register and not folder.is_alone:
                folder.refuse_orphans()
            folder.require_register()
            settle(folder)
            yield folder

    def _one(self, what: str = "This") -> OpenStore:
        if (
            not os.path.exists(f"{self.path}/manifest.json")
            and ALONE not in (names := discover(self.path).stores)
            and names
        ):
            raise InputError(
                f"{what} takes one store, and {self.path} is a folder of stores: {listed(names)}. Give each in turn."
            )
        return self._own

    @contextmanager
    def _changing(self) -> Iterator[tuple[Folder, StoreMember]]:
        """One store, held, and level with its register."""
        self._one()
        with self._folder() as folder:
            heed_register(folder)
            with folder.stores[0].locked():
                yield folder, folder.stores[0]

    @contextmanager
    def _opened(self, need_key: bool = False) -> Iterator[tuple[StoreTransaction, Snapshot]]:
        """One store, to read. It waits for its register only if it may be behind that."""
        with self._resources() as resources:
            if os.path.exists(self._one().root / "log" / POINTER) or find_register(self.path):
                with self._own.opened(resources) as transaction:
                    mark = transaction.log.last.get(MARK)
                self._keep_up(mark)
            with self._own.opened(resources) as transaction:
                yield transaction, transaction.snapshot(need_key)

    def _keep_up(self, mark: dict[str, Any] | None, wait: bool = True) -> None:
        """Refuse to answer from a store that has missed a request."""
        if (root := find_register(self.path)) is None:
            if mark:
                notify(str(gone_error(self.path)))
        elif not (mark and seems_current(root, mark)):
            with suppress(filelock.Timeout), self._folder(wait) as folder:
                try:
                    standing = folder.standings()[ALONE]
                except StoreError as error:
                    return notify(str(error))
                if standing == "behind":
                    raise damaged(self.path, "is older than its register, so erased people may be back")
                if standing == "stranger" and not folder.stores[0].is_numbered:
                    notify(
                        f"{self.path} has not joined its folder's register, and may hold erased people. Run `delible "
                        "repair`."
                    )

    def _ids(self, ids: Any, file: PathLike | None, column: str | None = None, query: str | None = None) -> list[str]:
        """The file is read without any lock, since it may be a slow pipe. Its column is named as most stores' id is."""
        if file is None:
            check_query([], query)
            return tidy_ids(ids)
        with self._resources() as resources:
            names = Counter(
                settings.schema.id_name for one in self._unheld(resources).stores if (settings := one.settings())
            )
        return tidy_ids(
            tidy_ids(ids) + read_id_list(file, column or max(names, key=names.__getitem__, default="id"), query)
        )


def encoders(named: PathLike | None = None) -> Encoders:
    """A store cannot reach torch by itself."""
    return Encoders(
        lambda name: needing_torch("neural.encoders").open_encoder(name), None if named is None else str(named)
    )


def check_output(output: PathLike | None, data: Any = None, table: bool = False, receipt: Path | None = None) -> None:
    if output is not None and table:
        check_output_name(str(output))
    if output is not None or receipt is not None:
        check_outputs([] if output is None else [Path(output)], paths_in(data), receipt)


def check_text(what: str, text: object) -> None:
    if text is not None and (not isinstance(text, str) or len(text) > 1000):
        raise InputError(f"{what} must be a text of at most 1,000 characters.")
