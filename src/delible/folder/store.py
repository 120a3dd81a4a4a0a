"""`Store`: the verbs of the table workflow. Each checks its arguments and hands the work on."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from delible import disk
from delible.compute.executors import executor_for
from delible.disk import PathLike
from delible.errors import DamagedStoreError, InputError
from delible.evidence.checks import Inspected
from delible.evidence.outcome import Verification
from delible.evidence.outputs import check_outputs
from delible.evidence.outsider import check_receipt, public_keys
from delible.evidence.receipts import read_receipts
from delible.folder import pages
from delible.folder.discovery import find_stores
from delible.folder.forget import Request, forget
from delible.folder.members.protocol import ALONE
from delible.folder.members.store import StoreMember
from delible.folder.plan import check_id_columns
from delible.folder.verify import verify
from delible.messages import VerbResult, collecting, listed, notify, setting
from delible.readers.id_lists import read_id_list, tidy_ids
from delible.readers.reading import Reading
from delible.readers.sources import paths_in
from delible.store.files.layout import StoreFolder
from delible.store.files.opened import OpenStore
from delible.store.files.snapshot import Snapshot
from delible.store.files.transaction import StoreTransaction
from delible.store.records.source import Source
from delible.store.records.table import Resources
from delible.store.verbs.add import add
from delible.store.verbs.export import export, load_export
from delible.store.verbs.fit import Chosen, fit
from delible.store.verbs.predict import predict_source, predict_stored
from delible.store.verbs.repair import repair
from delible.store.verbs.rows import stored_rows
from delible.store.verbs.show import show
from delible.store.verbs.update import update
from delible.table.intake import Incoming
from delible.table.writing import check_output_name

MEMORY = 1.0  # GB
Verb = TypeVar("Verb", bound=Callable[..., Any])


def _noticing(verb: Verb) -> Verb:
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


class Store:
    """A model of a table, kept in a folder with its records, from which people can be erased.

    **Exact**: after any change, every file outside the log is what a fresh fit on the remaining records gives, the
    scales, fill values and categories included. Make one with `create` or `open`. The verbs are the command line's,
    and return what it prints with `--json`. Such a result also has the attributes `notices` and, from
    `forget`, `receipt`. The store's own `notices` are those of `create` or `open`. All go to the logger "delible" too.

    Keep one open: from its second change on, it holds its model in memory. Threads may share it.
    """

    def __init__(self, path: PathLike, *, scheduler: Any = None, memory: float = MEMORY) -> None:
        if not isinstance(memory, int | float) or not memory >= 0:
            raise InputError(f"memory is a number of gigabytes, not {memory!r}.")
        self.path = Path(path).absolute()
        self._scheduler, self._memory = scheduler, memory * 1e9
        self._own = OpenStore(self.path)
        self._others: dict[str, OpenStore] = {}
        self.notices: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"Store.open({str(self.path)!r})"

    def __getstate__(self) -> dict[str, Any]:
        """What it keeps in memory holds records, so that stays behind."""
        return {"path": self.path, "_scheduler": self._scheduler, "_memory": self._memory}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Store.__init__(self, state["path"], scheduler=state["_scheduler"], memory=state["_memory"] / 1e9)

    @classmethod
    @_noticing
    def open(cls, path: PathLike, *, scheduler: Any = None, memory: float = MEMORY) -> Self:
        """Open a store, and make good any change that was interrupted.

        A folder of stores opens too, for `forget`, `verify`, `log`, `key` and the evidence `report`; and an export,
        for `predict`. A damaged store opens with a notice, so that it can be verified and repaired.

        Parameters
        ----------
        scheduler : a Dask `Client`, a scheduler's address or "local", default=None
            Where the work runs. None is this process's threads.
        memory : float, default=1
            Gigabytes that a store's rows may take here. Larger tables are streamed from disk, with the same result.
        """
        store = cls(path, scheduler=scheduler, memory=memory)
        if store.path.is_file():
            load_export(store.path)
            return store
        with store._resources() as resources:
            for one in store._stores().values():
                try:
                    one.current(resources)
                except DamagedStoreError as error:
                    notify(str(error))
        return store

    @classmethod
    @_noticing
    def create(
        cls,
        path: PathLike,
        data: Any,
        *,
        id: str | None = None,
        k: int | None = None,
        algorithm: str | None = None,
        seed: int | None = None,
        max_iter: int | None = None,
        scale: str | None = None,
        columns: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        like: "PathLike | Store | None" = None,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        scheduler: Any = None,
        memory: float = MEMORY,
        n_init: int | None = None,
        log: Sequence[str] | None = None,
        profiles: Any = None,
        target: str | None = None,
        task: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Fit a model to a table, and keep the model and its records in a new or empty folder.

        Parameters
        ----------
        data : path, data frame, NumPy array, or a list of them
            A path is a table's file, or a folder of those.
        id : str, default=None
            The column that says whose each row is. Without one, ids are row numbers from 1.
        k : int
            The number of segments.
        algorithm : str, default=None
            "kmeans" (the default), "quantized" or "divide". With a target, "forest" (the default), "linear" or
            "lightgbm".
        seed : int, default=0
        max_iter : int, default=300
        scale : "standard", "minmax" or "none", default="standard"
        columns, exclude : lists of names
            The columns to use, or those not to. By default all but free text, identifying, constant and empty ones.
        kinds : dict
            For some columns: "number", "date", "boolean", "category", "code" or "set".
            For a target also "tick" or "bound".
        like : path or Store
            Take all settings from another store.
        skip_blank_ids : bool, default=False
        reading : Reading, default=None
            Overrides for the guesses about how files are written.
        scheduler, memory
            As for `open`.
        n_init : int, default=1
            Runs of k-means, of which the best is the model.
        log : list of names
            Number columns that count by their logarithm, as suits amounts of money.
        profiles : path or data frame
            A `segment` column of names, and rough values to start each from. It keeps segments steady.
        target : str
            The column to predict.
        task : "classification" or "regression", default=None
            By default a target of two values or of text is a classification.
        options : dict
            The settings of a model with a target, such as `{"n_estimators": 50}`.
        """
        store = cls(path, scheduler=scheduler, memory=memory)
        StoreFolder(store.path).refuse_occupied()
        named: dict[str, Any] = {"k": k, "algorithm": algorithm, "seed": seed, "max_iter": max_iter, "n_init": n_init}
        named |= {"columns": columns, "exclude": exclude, "kinds": kinds, "log": log, "profiles": profiles}
        named |= {"scale": scale, "target": target, "task": task, "options": options}
        given = {name: value for name, value in named.items() if value is not None}
        if like is not None and given:
            raise InputError(
                f"{setting('like')} takes all settings from the other store, so none can be given with it."
            )
        chosen = Chosen.of(given) if like is None else None
        with store._resources() as resources:
            how = chosen or cls(like.path if isinstance(like, Store) else like or "")._one().current(resources)
            fit(store.path, Source(data, id, skip_blank_ids, reading), how, resources)
        return store

    @_noticing
    def forget(
        self,
        ids: Any = (),
        *,
        ids_file: PathLike | None = None,
        request: str | None = None,
        receipt: PathLike | None = None,
        moved: PathLike | None = None,
        dry_run: bool = False,
        ignore_missing: bool = False,
        name_people: bool = False,
    ) -> dict[str, Any]:
        """Erase every row of these people, all or nothing, and bar them from coming back. It is safe to repeat.

        In a folder of stores, all are checked before any changes, and a repeat finishes what a kill left.

        Parameters
        ----------
        ids : str, int or iterable of them
        ids_file : path
            More ids: one a line, or a table with the store's id column. "-" is standard input.
        request : str
            Your reference, for the log and the receipt. Keep personal data out of it.
        receipt, moved : path
            Where to write a signed receipt, and a table of the rows whose cluster or prediction changed.
        dry_run : bool, default=False
            Give the counts, and `moved`, but leave the store as it is.
        ignore_missing : bool, default=False
            Pass over unknown ids. Otherwise one raises `UnknownIdError`, and nothing is erased.
        name_people : bool, default=False
            Put the ids in the receipt.
        """
        if request is not None and (not isinstance(request, str) or len(request) > 1000):
            raise InputError("The request's reference must be a text of at most 1,000 characters.")
        path = None if receipt is None else Path(receipt)
        _check_outputs(moved, ids_file, table=True, receipt=path)
        if moved is not None:
            self._one(setting("moved"))
        with self._members() as members, disk.output(moved) if moved else nullcontext() as stream:
            if not (wanted := _ids(ids, ids_file, members)):
                notify("The list of ids is empty.")
            if len(members) > 1:
                check_id_columns({one.name: settings.schema.id for one in members if (settings := one.settings())})
            members[0].moved = (stream, str(moved)) if stream else None
            return forget(members, Request(wanted, request, path, ignore_missing, dry_run, name_people))

    @_noticing
    def add(
        self,
        data: Any,
        *,
        id: str | None = None,
        readmit: bool = False,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
    ) -> dict[str, Any]:
        """Add rows, all or nothing. People who were erased are refused unless `readmit`.

        `id` is the data's id column, if that is not named as the store's.
        """
        with self._opened(need_key=True) as (transaction, old):
            source = Source(data, id, skip_blank_ids, reading)
            return add(transaction, old, _new_rows(source, old, transaction), readmit)

    @_noticing
    def update(
        self,
        data: Any,
        *,
        id: str | None = None,
        complete: bool = False,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
    ) -> dict[str, Any]:
        """Give each person in the data exactly those rows, all or nothing. Erased people are skipped and counted.

        If `complete`, the data is the whole table: people who are not in it are dropped, without being barred.
        """
        with self._opened(need_key=True) as (transaction, old):
            source = Source(data, id, skip_blank_ids, reading)
            return update(transaction, old, _new_rows(source, old, transaction), complete)

    @_noticing
    def repair(self) -> dict[str, Any]:
        """Make the derived files again from the records, and erase again any people whom a backup brought back.

        A damaged log goes on in a new chain. The result's `findings` say what was lost.
        """
        if (store := self._one()).folder.is_store():
            disk.make_private_folder(self.path / "log")
        with self._resources() as resources, store.locked(resources) as transaction:
            return repair(transaction)

    def predict(
        self,
        data: Any = None,
        *,
        output: PathLike | None = None,
        id: str | None = None,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
    ) -> Any:
        """Each row's id and its `cluster` or `prediction`: of `data` in its order, or of the stored records in theirs.

        Returns an Arrow table. With `output`, a table's file, it writes them there and returns their number.
        With `data` it waits for no other verb, and answers from the model after the last finished change.
        """
        _check_outputs(output, data, table=True)
        source = Source(data, id, skip_blank_ids, reading)
        if os.path.isfile(self.path):
            predictor = load_export(self.path)
            if data is None:
                raise InputError("An export holds no records, so give the data to predict for.")
            with self._resources() as resources:
                return predict_source(predictor, source, None, resources).deliver(output)
        if data is None:
            with self._opened() as (transaction, snapshot):
                return predict_stored(snapshot, transaction.resources).deliver(output)
        with self._resources() as resources:
            served = self._one().current(resources)
            return predict_source(served.predictor, source, served.watch(), resources).deliver(output)

    def rows(self, ids: Any = None, *, output: PathLike | None = None) -> Any:
        """The stored rows of these people, or of everyone. It returns what `predict` does."""
        _check_outputs(output, table=True)
        wanted = None if ids is None else tidy_ids(ids)
        with self._opened() as (transaction, snapshot):
            return stored_rows(snapshot.table, wanted, transaction.resources).deliver(output)

    @_noticing
    def verify(self, *, absent: Any = (), absent_file: PathLike | None = None, receipt: Any = ()) -> Verification:
        """Check every file and the log, that no erased person is stored, and the model against a fresh fit.

        Also check that no file holds the ids in `absent` or `absent_file`, and that each `receipt` (a file, a folder of
        them, or a list of those) matches the log. The result lists the `checks`, and is true only if all passed.
        """
        with self._members() as members:
            return _verified(members, absent, absent_file, receipt)[0]

    @_noticing
    def show(self, *, profiles: PathLike | None = None) -> dict[str, Any]:
        """The settings, and the segments or the model's quality and drivers, in the data's own units.

        `profiles` is where to write a draft of profiles for these segments. It takes a pass over the records.
        """
        _check_outputs(profiles, table=True)
        with self._opened() as (transaction, snapshot):
            return show(snapshot, transaction.resources, profiles)

    def _outline(self) -> dict[str, Any]:
        """What `show` gives, but for what would take a trial model."""
        with self._opened() as (transaction, snapshot):
            return snapshot.status() | snapshot.model.outline(
                snapshot.table, snapshot.state.result, transaction.resources
            )

    def log(self) -> list[dict[str, Any]]:
        """Each change, oldest first. In a folder of stores, each entry also has its `store`."""
        entries = []
        with self._members() as members:
            for member in members:
                with member.locked():
                    own = member.log.history().shown()
                entries += own if member.name == ALONE else [{"store": member.name, **entry} for entry in own]
        return sorted(entries, key=lambda entry: entry["time"]) if "store" in next(iter(entries), ()) else entries

    def key(self, output: PathLike | None = None) -> str:
        """The public key, as PEM, with which anyone can check receipts. A folder of stores gives each store's."""
        _check_outputs(output)
        keys = public_keys(store.root for store in self._stores().values())
        if output is not None:
            with disk.output(output) as stream:
                stream.write(keys.encode())
        return keys

    @staticmethod
    def receipt(path: PathLike, *, key: PathLike) -> Verification:
        """Check a receipt with the public key's file alone. The result is true only if the receipt is genuine."""
        return check_receipt(Path(path), Path(key))

    @_noticing
    def report(
        self, output: PathLike, *, evidence: bool = False, absent_file: PathLike | None = None, receipt: Any = ()
    ) -> Verification | None:
        """Write one offline HTML page: the model and its history or, if `evidence`, the page for an auditor.

        That page runs `verify`, with `absent_file` and `receipt`, and its result is returned.
        """
        _check_outputs(output, absent_file)
        if not evidence and (absent_file or receipt):
            raise InputError(
                f"{setting('absent_file')} and {setting('receipt')} are checks of the auditor's page, so give "
                f"{setting('evidence', True)} too."
            )
        with disk.output(output) as stream:
            if evidence:
                with self._members() as members:
                    result, found = _verified(members, (), absent_file, receipt)
                stream.write(pages.evidence_page(result, members, found, self.path.name).encode())
                return result
            with self._opened() as (transaction, snapshot):
                stream.write(pages.model_page(transaction, snapshot).encode())
        return None

    @_noticing
    def export(self, output: PathLike | None = None) -> dict[str, Any]:
        """The model alone: enough to predict, with no records. `output` gets it as JSON."""
        _check_outputs(output)
        with self._opened() as (transaction, snapshot):
            return export(snapshot, output, transaction.resources)

    @contextmanager
    def _resources(self) -> Iterator[Resources]:
        with executor_for(self._scheduler) as executor:
            yield Resources(executor, self._memory)

    def _stores(self) -> dict[str, OpenStore]:
        """They are looked for each time, since a store that was added must not be passed over."""
        if ALONE in (found := find_stores(self.path)):
            return {ALONE: self._own}
        self._others = stores = {name: self._others.get(name) or OpenStore(root) for name, root in found.items()}
        return stores

    @contextmanager
    def _members(self) -> Iterator[list[StoreMember]]:
        with self._resources() as resources:
            yield [StoreMember(name, store, resources) for name, store in self._stores().items()]

    def _one(self, what: str = "This") -> OpenStore:
        if not os.path.exists(f"{self.path}/manifest.json") and ALONE not in (names := self._stores()):
            raise InputError(
                f"{what} takes one store, and {self.path} is a folder of stores: {listed(names)}. Give each in turn."
            )
        return self._own

    @contextmanager
    def _opened(self, need_key: bool = False) -> Iterator[tuple[StoreTransaction, Snapshot]]:
        with self._resources() as resources, self._one().opened(resources) as transaction:
            yield transaction, transaction.snapshot(need_key)


def _new_rows(source: Source, old: Snapshot, transaction: StoreTransaction) -> Incoming:
    if source.id_column(old.settings.schema) is None:
        raise InputError(f"This store's ids are row numbers, so new rows need ids of their own. Give {setting('id')}.")
    return source.conform(old.settings.schema, transaction.resources)


def _verified(
    members: list[StoreMember], absent: Any, absent_file: PathLike | None, receipt: Any
) -> tuple[Verification, dict[str, Inspected]]:
    saved, ids = read_receipts(receipt), _ids(absent, absent_file, members)
    if absent_file is not None and not ids:
        raise InputError(f"{absent_file} lists no ids, so there is nothing to look for.")
    return verify(members, ids, saved)


def _ids(ids: Any, file: PathLike | None, members: list[StoreMember]) -> list[str]:
    """The file is read without the lock, since it may be a slow pipe. Its id column is named as most stores' is."""
    given = tidy_ids(ids)
    if file is None:
        return given
    names = Counter(settings.schema.id_name for member in members if (settings := member.settings()))
    return tidy_ids(given + read_id_list(Path(file), max(names, key=names.__getitem__, default="id")))


def _check_outputs(output: PathLike | None, data: Any = None, table: bool = False, receipt: Path | None = None) -> None:
    if output is not None and table:
        check_output_name(str(output))
    if output is not None or receipt is not None:
        check_outputs([] if output is None else [Path(output)], paths_in(data), receipt)
