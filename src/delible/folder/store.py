"""`Store`: the verbs of the table workflow. Each checks its arguments and hands the work on."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, Self, cast

import filelock

from delible import disk
from delible.disk import PathLike
from delible.errors import DamagedStoreError, InputError
from delible.evidence.guard import Guard
from delible.evidence.outcome import Verification
from delible.evidence.outputs import existing_receipt
from delible.evidence.outsider import check_receipt
from delible.evidence.receipts import read_receipts
from delible.evidence.register import REGISTER, Register, find_register
from delible.evidence.remedies import Remedies
from delible.evidence.watch import Watch
from delible.folder.discovery import discover, is_one_store
from delible.folder.folder import Folder
from delible.folder.handle import MEMORY, check_output, check_text, encoders, noticing
from delible.folder.members.store import StoreMember
from delible.folder.register_verbs import RegisterVerbs
from delible.folder.settling import heed_register
from delible.folder.verbs.create import create
from delible.folder.verbs.forget import Request
from delible.folder.verbs.log import entries_in, keys_in
from delible.folder.verbs.readmit import readmit as readmit_people
from delible.folder.verbs.receipt import reissue
from delible.folder.verbs.repair import repair_in
from delible.folder.verbs.report import evidence_page, model_page
from delible.folder.verbs.request import forget_in
from delible.folder.verbs.rows import rows_of_people
from delible.folder.verbs.track import track_export
from delible.folder.verbs.verify import verify_folder
from delible.messages import notify, setting
from delible.readers.id_lists import tidy_ids
from delible.readers.reading import Reading
from delible.readers.remote.addresses import shown
from delible.store.describe.shifts import Limits
from delible.store.files.layout import StoreFolder
from delible.store.files.opened import Served
from delible.store.files.snapshot import Snapshot
from delible.store.records.source import Source
from delible.store.records.table import Resources
from delible.store.verbs.add import add
from delible.store.verbs.export import export, load_export
from delible.store.verbs.fit import Chosen, refit
from delible.store.verbs.predict import predict_source, predict_stored
from delible.store.verbs.recommend import recommend
from delible.store.verbs.rows import stored_rows
from delible.store.verbs.show import show
from delible.store.verbs.update import update
from delible.table.intake import Incoming

_SETTINGS = (
    "k",
    "algorithm",
    "seed",
    "max_iter",
    "n_init",
    "columns",
    "exclude",
    "kinds",
    "log",
    "profiles",
    "scale",
    "target",
    "task",
    "options",
    "text",
    "item",
    "amount",
)


class Store(RegisterVerbs):
    """A model of a table, kept in a folder with its records, from which people can be erased.

    **Exact**: after any change, every file outside the log is what a fresh fit on the remaining records gives, the
    scales, fill values and categories included. Make one with `create` or `open`. The verbs are the command line's,
    and return what it prints with `--json`. Such a result also has the attributes `notices` and, from
    `forget`, `receipt`. The store's own `notices` are those of `create` or `open`. All go to the logger "delible" too.

    Keep one open: from its second change on, it holds its model in memory. Threads may share it.
    """

    @classmethod
    @noticing
    def open(cls, path: PathLike, *, scheduler: Any = None, memory: float = MEMORY) -> Self:
        """Open a store, and make good any change that was interrupted.

        A folder of stores opens too, for the verbs that reach them all; and an export, for `predict`.
        A damaged store opens with a notice, so that it can be verified and repaired.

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
        if (root := find_register(store.path)) and Register(root).unfinished:
            with suppress(filelock.Timeout), store._folder(wait=False):
                pass  # which carries the interrupted request through
        with store._resources() as resources:
            for one in store._unheld(resources).stores:
                try:
                    one.store.current(resources)
                except DamagedStoreError as error:
                    notify(str(error))
        return store

    @classmethod
    @noticing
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
        text: str | None = None,
        encoder: PathLike | None = None,
        query: str | None = None,
        item: str | None = None,
        amount: str | None = None,
    ) -> Self:
        """Fit a model to a table, and keep the model and its records in a new or empty folder.

        Under a folder that has a register, the barred are left out.

        Parameters
        ----------
        data : path, data frame, NumPy array, or a list of them
            A path is a table's file, or a folder of those. A text may be an s3://, postgresql:// or sqlite:/// address.
        id : str, default=None
            The column that says whose each row is. Without one, ids are row numbers from 1.
        k : int
            The number of segments.
        algorithm : str, default=None
            "kmeans" (the default), "quantized" or "divide". With a target, "forest" (the default), "blend",
            "additive", "linear" or "lightgbm". With an item, "neighbours" (the default) or "ridge".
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
            The settings of a model with a target or an item, such as `{"n_estimators": 50}`.
        text, encoder : str
            A column of free text, and the name or folder of the Hugging Face model that makes features of it. The store
            keeps those, and not the text. With a target, the algorithm is then "linear" by default. The other verbs
            that take data take `encoder` too, for a copy of the same model in another place.
        query : str
            The SELECT that reads a database. Each verb that takes data or a file of ids takes one.
        item, amount : str
            For a recommender: the column that says what each row is of, and one that says how much. A person has an
            item if their amounts for it add up to more than 0. No other column is kept.
        """
        given, store = _given(locals()), cls(path, scheduler=scheduler, memory=memory)
        StoreFolder(store.path).refuse_occupied()
        chosen, source = (
            Chosen.of(given) if like is None else None,
            Source(data, id, skip_blank_ids, reading, query, encoders(encoder)),
        )
        with store._folder() as folder:
            other = None if chosen else _served(like or "", folder.resources)
            store._skipped = create(folder, source, chosen or cast(Served, other))
        return store

    @noticing
    def refit(
        self,
        data: Any = None,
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
        n_init: int | None = None,
        log: Sequence[str] | None = None,
        profiles: Any = None,
        target: str | None = None,
        task: str | None = None,
        options: Mapping[str, Any] | None = None,
        text: str | None = None,
        encoder: PathLike | None = None,
        query: str | None = None,
        item: str | None = None,
        amount: str | None = None,
    ) -> dict[str, Any]:
        """Fit again with other settings or data, all or nothing, under the same log and key. The barred are left out.

        The keywords are those of `create`, and a setting that is not given stays. With `data` the columns are chosen
        again, as at a fit. Without it the stored records are used, and must fit in memory.
        """
        given, source = _given(locals()), Source(data, id, skip_blank_ids, reading, query, encoders(encoder))
        with self._changing() as (folder, store):
            other = None if like is None else _served(like, folder.resources).snapshot.settings
            return refit(store.transaction, source, given, other, partial(_guard_of, folder, store))

    @noticing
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
        by: str | None = None,
        no_bar: bool = False,
        reason: str | None = None,
        query: str | None = None,
    ) -> dict[str, Any]:
        """Erase every row of these people, all or nothing, and bar them from coming back. It is safe to repeat.

        In a folder, the register logs the request and each member carries it out. Check the result's `complete`: a
        member that cannot be done at once is `pending`.

        Parameters
        ----------
        ids : str, int or iterable of them
        ids_file : path
            More ids: one a line, or a table with the store's id column. "-" is standard input. It may be an address.
        request : str
            Your reference, for the log and the receipt. Keep personal data out of it.
        receipt, moved : path
            Where to write a signed receipt, and a table of the rows whose cluster or prediction changed.
        dry_run : bool, default=False
            Give the counts, and `moved`, but leave the store as it is.
        ignore_missing : bool, default=False
            Pass over unknown ids, which a folder bars all the same. Otherwise one raises `UnknownIdError`, and nothing
            is erased.
        name_people : bool, default=False
            Put the ids in the receipt.
        by : str
            In a folder: the ids are values of this column of `link`, such as emails, or their SHA-256.
        no_bar, reason : bool, str
            Remove the rows but let the people return, as for a retention limit, and why.
        """
        check_text("The request's reference", request)
        check_text("The reason", reason)
        if bool(no_bar) != bool(reason):
            raise InputError(f"Give {setting('no_bar', True)} and {setting('reason')} together.")
        path = None if receipt is None else Path(receipt)
        check_output(moved, ids_file, table=True, receipt=path)
        if moved is not None:
            self._one(setting("moved"))
        if not (wanted := self._ids(ids, ids_file, by, query)):
            notify("The list of ids is empty.")
        asked = Request(wanted, request, path, ignore_missing, dry_run, name_people, by, reason or None)
        with self._folder() as folder, disk.output(moved) if moved else nullcontext() as stream:
            if stream:
                folder.stores[0].moved = stream, str(moved)
            return forget_in(folder, asked)

    @noticing
    def add(
        self,
        data: Any,
        *,
        id: str | None = None,
        readmit: bool = False,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        encoder: PathLike | None = None,
        query: str | None = None,
    ) -> dict[str, Any]:
        """Add rows, all or nothing. Erased people are refused or, under a register, left out; unless `readmit`.

        `id` is the data's id column, if that is not named as the store's.
        """
        self._one()
        source = Source(data, id, skip_blank_ids, reading, query, encoders(encoder))
        with self._folder() as folder:
            heed_register(folder)
            with (store := folder.stores[0]).locked():
                old, incoming = _read_for(store, source)
                guard = _guard_of(folder, store, store.id_column)
                result, back = add(store.transaction, old, incoming, guard, readmit, skip=folder.register is not None)
            if back and folder.register:  # second, so that a kill in between leaves them barred
                readmit_people(folder.whole(), back, None, folder.register.link_named(store.id_column), checked=True)
                notify("They are no longer barred from the folder's other models either.")
        return result

    @noticing
    def update(
        self,
        data: Any,
        *,
        id: str | None = None,
        complete: bool = False,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        dry_run: bool = False,
        max_dropped: float | None = None,
        max_shift: float | None = None,
        encoder: PathLike | None = None,
        query: str | None = None,
    ) -> dict[str, Any]:
        """Give each person in the data exactly those rows, all or nothing. Erased people are skipped and counted.

        If `complete`, the data is the whole table: people who are not in it are dropped, without being barred. Against
        a broken export, it refuses to drop more than the share `max_dropped` of the people, or to move a column by more
        than `max_shift` standard deviations. A `dry_run` gives the counts, notices and refusals, and changes nothing.
        """
        limits, source = (
            Limits(max_dropped, max_shift),
            Source(data, id, skip_blank_ids, reading, query, encoders(encoder)),
        )
        with self._changing() as (folder, store):
            old, incoming = _read_for(store, source)
            return update(
                store.transaction, old, incoming, _guard_of(folder, store, store.id_column), complete, limits, dry_run
            )

    @noticing
    def repair(self, *, receipt: Any = (), new_key: bool = False, accept_loss: bool = False) -> dict[str, Any]:
        """Make the derived files again from the records, and erase again any people whom a backup brought back.

        In a folder, the register and its stores are made whole from each other. A damaged log goes on in a new chain.
        The result's `findings` say what was lost.

        Parameters
        ----------
        receipt : a file, a folder of them, or a list of those
            The people whom these name are barred again.
        new_key : bool, default=False
            Give up a key that cannot be found. Nobody whom it barred is barred any more.
        accept_loss : bool, default=False
            Let `verify` pass although nothing shows whom some lost entries erased.
        """
        remedies = Remedies(list(read_receipts(receipt).values()), new_key, accept_loss)
        with self._folder() as folder:
            return repair_in(folder, remedies)

    def predict(
        self,
        data: Any = None,
        *,
        output: PathLike | None = None,
        id: str | None = None,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        skip_erased: bool = False,
        encoder: PathLike | None = None,
        query: str | None = None,
    ) -> Any:
        """Each row's id and its `cluster` or `prediction`: of `data` in its order, or of the stored records in theirs.

        Returns an Arrow table. With `output`, a table's file, it writes them there and returns their number.
        With `data` it waits for no other verb, and answers from the model after the last finished change.
        `skip_erased` leaves out the rows of barred people; under a register, it waits for that.
        """
        check_output(output, data, table=True)
        source = Source(data, id, skip_blank_ids, reading, query, encoders(encoder))
        if os.path.isfile(self.path):
            predictor, guard = load_export(self.path), Guard()
            if data is None:
                raise InputError("An export holds no records, so give the data to predict for.")
            if skip_erased and not find_register(self.path):
                raise InputError("An export knows who was erased only if it is in a folder with a register.")
        elif data is None:
            with self._opened() as (transaction, snapshot):
                return predict_stored(snapshot, transaction.resources).deliver(output)
        with self._resources() as resources:
            if not os.path.isfile(self.path):
                if (served := self._one().current(resources)).mark or not served.is_alone:
                    served.is_alone = not find_register(self.path)
                    self._keep_up(served.mark, wait=False)
                    served = self._own.current(resources)
                predictor, guard = served.predictor, served.guard(needed=skip_erased)
            if skip_erased and find_register(self.path):
                with self._folder() as folder:
                    guard = reduce(Guard.plus, guard.watches, folder.whole().guard(predictor.schema.id))
            return predict_source(predictor, source, guard, skip_erased, resources).deliver(output)

    def recommend(
        self, ids: Any = None, n: int = 10, *, output: PathLike | None = None, allow: Any = None, exclude: Any = None
    ) -> Any:
        """A recommender's best `n` items for these people, or for everyone. It returns what `predict` does.

        Each row has the id, the `rank` from 1, the `item`, its `score` and its `basis`. That is "history", or "popular"
        for someone who is unknown or erased, and where a list would be short. `allow` lists the only items to choose
        from, and `exclude` some to leave out.
        """
        check_output(output, table=True)
        wanted = None if ids is None else tidy_ids(ids)
        if os.path.isfile(self.path):
            raise InputError("An export knows nobody's items. Give their rows to `predict`.")
        guard = Guard()
        if find_register(self.path):
            with self._folder() as folder:
                guard = folder.whole().guard(self._one().current(folder.resources).snapshot.settings.schema.id)
        with self._opened() as (transaction, snapshot):
            return recommend(snapshot, wanted, n, allow, exclude, guard, transaction.resources).deliver(output)

    def rows(self, ids: Any = None, *, output: PathLike | None = None, by: str | None = None) -> Any:
        """The stored rows of these people, or of everyone. It returns what `predict` does.

        A folder answers an access request: a dict with each member's rows of these people, which `output` gets as JSON.
        With `by`, the ids are values of that linked column.
        """
        check_output(output, table=True)
        wanted = None if ids is None else tidy_ids(ids)
        if (
            by is None
            and (is_one_store(self.path) or not discover(self.path).stores)
            and not os.path.isdir(self.path / REGISTER)
        ):
            with self._opened() as (transaction, snapshot):
                return stored_rows(snapshot.table, wanted, transaction.resources).deliver(output)
        if not wanted or (
            output is not None and not (str(output).lower().endswith(".json") or disk.is_standard(output))
        ):
            raise InputError("For a folder, give the people's ids, and an output whose name ends in .json.")
        with self._folder() as folder:
            answer = rows_of_people(folder, wanted, by)
        if output is None:
            return answer
        with disk.output(output) as stream:
            stream.write(disk.json_bytes(answer))
        return sum(len(one["rows"] or ()) for one in answer["members"])

    @noticing
    def verify(
        self, *, absent: Any = (), absent_file: PathLike | None = None, receipt: Any = (), query: str | None = None
    ) -> Verification:
        """Check every file and the log, that no erased person is stored, and the model against a fresh fit.

        Also check that no file holds the ids in `absent` or `absent_file`, and that each `receipt` (a file, a folder of
        them, or a list of those) matches the log. The result lists the `checks`, and is true only if all passed.
        """
        saved, ids = read_receipts(receipt), self._sought(absent, absent_file, query)
        with self._folder() as folder:
            return verify_folder(folder, ids, saved)[0]

    def _sought(self, ids: Any, file: PathLike | None, query: str | None) -> list[str]:
        if not (ids := self._ids(ids, file, query=query)) and file is not None:
            raise InputError(f"{shown(file)} lists no ids, so there is nothing to look for.")
        return ids

    @noticing
    def show(self, *, profiles: PathLike | None = None) -> dict[str, Any]:
        """The settings, and the segments or the model's quality and drivers, in the data's own units.

        `profiles` is where to write a draft of profiles for these segments. It takes a pass over the records.
        """
        check_output(profiles, table=True)
        with self._opened() as (transaction, snapshot):
            return show(snapshot, transaction.resources, profiles)

    def _outline(self) -> dict[str, Any]:
        """What `show` gives, but for what would take a trial model. A fit has just named the shards."""
        with self._opened() as (transaction, snapshot):
            table = snapshot.table.with_shards([replace(shard, checked=True) for shard in snapshot.table.shards])
            return snapshot.status() | snapshot.model.outline(table, snapshot.state.result, transaction.resources)

    def log(self) -> list[dict[str, Any]]:
        """Each change, oldest first. In a folder of stores, each entry also has its `store`."""
        with self._folder() as folder:
            return entries_in(folder)

    def key(self, output: PathLike | None = None) -> str:
        """The public key, as PEM, with which anyone can check receipts. A folder gives each of its keys."""
        check_output(output)
        with self._folder() as folder:
            keys = keys_in(folder)
        if output is not None:
            with disk.output(output) as stream:
                stream.write(keys.encode())
        return keys

    @staticmethod
    def receipt(
        path: PathLike, *, key: PathLike | None = None, request: str | None = None, output: PathLike | None = None
    ) -> Any:
        """Check a receipt with the public `key`'s file alone. The result is true only if the receipt is genuine.

        With a `request`'s reference, `path` is a folder: its receipt is issued again, as the request now stands.
        """
        if key is not None and request is None and output is None:
            return check_receipt(Path(path), Path(key))
        if key is not None or request is None:
            raise InputError(
                f"Give {setting('key')} to check a receipt, or {setting('request')} to issue a folder's again."
            )
        check_output(None, receipt=None if output is None else Path(output))
        if output is not None and existing_receipt(Path(output)):
            raise InputError(f"{output} holds a receipt, and delible overwrites none. Choose another name.")
        with Store(path)._folder() as folder:
            receipt = reissue(folder, request)
        if output is not None:
            with disk.output(output) as stream:
                stream.write(disk.json_bytes(receipt))
        return receipt

    @noticing
    def report(
        self,
        output: PathLike,
        *,
        evidence: bool = False,
        absent_file: PathLike | None = None,
        receipt: Any = (),
        query: str | None = None,
    ) -> Verification | None:
        """Write one offline HTML page: the model and its history or, if `evidence`, the page for an auditor.

        That page runs `verify`, with `absent_file` and `receipt`, and its result is returned.
        """
        check_output(output, absent_file)
        if not evidence and (absent_file or receipt or query):
            raise InputError(
                f"{setting('absent_file')} and {setting('receipt')} are checks of the auditor's page, so give "
                f"{setting('evidence', True)} too."
            )
        with disk.output(output) as stream:
            if evidence:
                saved, ids = read_receipts(receipt), self._sought((), absent_file, query)
                with self._folder() as folder:
                    result, members, found = verify_folder(folder, ids, saved)
                    stream.write(evidence_page(result, members, found, folder).encode())
                return result
            with self._opened() as (transaction, snapshot):
                stream.write(model_page(transaction, snapshot).encode())
        return None

    @noticing
    def export(self, output: PathLike | None = None) -> dict[str, Any]:
        """The model alone: enough to predict, with no records. `output` gets it as JSON.

        An export to a place in the folder of the store's register is tracked, so that an erasure makes it pending.
        """
        check_output(output)
        root = output is not None and not disk.is_standard(output) and find_register(self.path)
        if output and root and Path(output).resolve().is_relative_to(root.parent.resolve()):
            with self._changing() as (folder, store):
                exported = export(store.snapshot, output, folder.resources)
                if folder.register:
                    track_export(folder, store, Path(output))
                return exported
        with self._opened() as (transaction, snapshot):
            return export(snapshot, output, transaction.resources)


def _read_for(store: StoreMember, source: Source) -> tuple[Snapshot, Incoming]:
    old = store.transaction.snapshot(need_key=True)
    if source.id_column(old.settings.schema) is None:
        raise InputError(f"This store's ids are row numbers, so new rows need ids of their own. Give {setting('id')}.")
    return old, source.conform(old.settings.schema, store.resources)


def _given(named: dict[str, Any]) -> dict[str, Any]:
    """The settings among a verb's keywords."""
    given = {name: named[name] for name in _SETTINGS if named[name] is not None}
    if named["like"] is not None and given:
        raise InputError(f"{setting('like')} takes all settings from the other store, so none can be given with it.")
    return given


def _served(like: "PathLike | Store", resources: Resources) -> Served:
    return Store(like.path if isinstance(like, Store) else like)._one().current(resources)


def _guard_of(folder: Folder, store: StoreMember, id_column: str | None) -> Guard:
    return (folder.register.guard(id_column) if folder.register else Guard()).plus(Watch.of(store.log))
