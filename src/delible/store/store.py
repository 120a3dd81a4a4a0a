"""`Store`: the verbs of the table workflow. Each checks its arguments and hands the work on."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from delible import disk
from delible.cluster.algorithms import ALGORITHMS
from delible.cluster.settings import Settings
from delible.compute.executors import executor_for
from delible.errors import DamagedStoreError, InputError
from delible.messages import counted, log
from delible.readers.id_lists import read_id_list, tidy_ids
from delible.readers.reading import Reading
from delible.readers.sources import paths_in
from delible.store import adding, erasing, segments, verification
from delible.store.assigning import Assigner, assign_source, assign_stored, deliver, result_layout
from delible.store.folder import Folder
from delible.store.population import Resources
from delible.store.receipts import read_receipts
from delible.store.session import Session, created, opened
from delible.store.snapshot import Snapshot, StoreSettings
from delible.store.source import Source
from delible.table.encoding import SCALES
from delible.table.intake import Choices

PathLike = str | os.PathLike[str]
MEMORY = 1.0  # GB


class BaseStore:
    """All of `delible.Store` but its report, which is drawn by a layer above this one."""

    def __init__(self, path: PathLike, *, scheduler: Any = None, memory: float = MEMORY) -> None:
        if not isinstance(memory, int | float) or not memory >= 0:
            raise InputError(f"memory is a number of gigabytes, not {memory!r}.")
        self.path = Path(path).absolute()
        self._scheduler, self._memory = scheduler, memory * 1e9

    def __repr__(self) -> str:
        return f"Store.open({str(self.path)!r})"

    @classmethod
    def open(cls, path: PathLike, *, scheduler: Any = None, memory: float = MEMORY) -> Self:
        """Open a store, and make good any change that was interrupted. An export opens too, for `predict` alone.

        Parameters
        ----------
        scheduler : a Dask `Client`, a scheduler's address or "local", default=None
            Where the work runs. None is this process's threads.
        memory : float, default=1
            Gigabytes that rows may take here. Larger tables are streamed from disk, with the same result.
        """
        store = cls(path, scheduler=scheduler, memory=memory)
        if store.path.is_file():
            Assigner.load(store.path)
            return store
        with store._opened():
            return store

    @classmethod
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
        like: "PathLike | BaseStore | None" = None,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
        scheduler: Any = None,
        memory: float = MEMORY,
    ) -> Self:
        """Cluster a table, and keep the model and its records in a new or empty folder.

        Parameters
        ----------
        data : path, data frame, NumPy array, or a list of them
            A path is a CSV or TSV (also gzipped), Parquet, XLSX or .npy file, or a folder of those.
        id : str, default=None
            The column that says whose each row is. Without one, ids are row numbers from 1.
        k : int
            The number of segments.
        algorithm : "kmeans", "quantized" or "divide", default="kmeans"
        seed : int, default=0
        max_iter : int, default=300
        scale : "standard", "minmax" or "none", default="standard"
        columns, exclude : lists of names
            The columns to use, or those not to. By default all but free text, constant and empty ones.
        kinds : dict
            For some columns: "number", "date", "boolean", "category" or "code".
        like : path or Store
            Take all of the above from another store.
        skip_blank_ids : bool, default=False
        reading : Reading, default=None
            Overrides for the guesses about how files are written.
        scheduler, memory
            As for `open`.
        """
        store = cls(path, scheduler=scheduler, memory=memory)
        Folder(store.path).refuse_occupied()
        source = Source(data, id, skip_blank_ids, reading)
        chosen = {"algorithm": algorithm, "n_clusters": k, "seed": seed, "max_iter": max_iter}
        if like is None:
            clustering = _clustering(chosen, scale)
        elif any(value is not None for value in (*chosen.values(), scale, columns, exclude, kinds)):
            raise InputError("--like takes all settings from the other store, so none can be given with it.")
        else:
            with cls(like.path if isinstance(like, BaseStore) else like)._opened() as (_, other):
                settings = other.settings
        with store._resources() as resources:
            if like is None:
                choices = Choices(None if columns is None else _names(columns), _names(exclude or ()), kinds or {})
                incoming = source.infer(choices, resources)
                if clustering.n_clusters > incoming.rows:
                    raise InputError(
                        f"k is {clustering.n_clusters:,}, but the data has {counted(incoming.rows, 'row')}."
                    )
                settings = StoreSettings(clustering, incoming.schema, scale or "standard")
            else:
                incoming = source.conform(settings.schema, resources)
            with created(store.path, resources) as session:
                adding.fit(session, settings, incoming)
        return store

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
    ) -> dict[str, Any]:
        """Erase every row of these people, all or nothing. It is safe to repeat.

        Parameters
        ----------
        ids : str, int or iterable of them
        ids_file : path
            More ids: one a line, or a table with the store's id column. "-" is standard input.
        request : str
            Your reference, for the log and the receipt. Keep personal data out of it.
        receipt, moved : path
            Where to write a signed receipt, and a table of the rows that changed cluster.
        dry_run : bool, default=False
            Give the counts, and `moved`, but leave the store as it is.
        ignore_missing : bool, default=False
            Pass over unknown ids. Otherwise one raises `UnknownIdError`, and nothing is erased.
        """
        if request is not None and (not isinstance(request, str) or len(request) > 1000):
            raise InputError("The request's reference must be a text of at most 1,000 characters.")
        paths = self._outputs([receipt, moved], ids_file)
        listed = self._ids(ids, ids_file)
        if not listed:
            log.warning("The list of ids is empty.")
        with self._opened() as (session, snapshot):
            return erasing.forget(
                session, snapshot, erasing.Request(listed, request, paths[0], paths[1], dry_run, ignore_missing)
            )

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
        with self._opened() as (session, snapshot):
            if id is None and snapshot.settings.schema.id is None:
                raise InputError("This store's ids are row numbers, so new rows need ids of their own. Give --id.")
            incoming = Source(data, id, skip_blank_ids, reading).conform(snapshot.settings.schema, session.resources)
            return adding.add(session, snapshot, incoming, readmit)

    def predict(
        self,
        data: Any = None,
        *,
        output: PathLike | None = None,
        id: str | None = None,
        skip_blank_ids: bool = False,
        reading: Reading | None = None,
    ) -> Any:
        """Each row's id and `cluster`: of `data` in its order, or of the stored records in theirs.

        Returns an Arrow table. With `output`, a CSV or `.parquet` file, it writes them there and returns their number.
        """
        self._outputs([output], data)
        source = Source(data, id, skip_blank_ids, reading)
        if self.path.is_file():
            assigner = Assigner.load(self.path)
            if data is None:
                raise InputError("An export holds no records, so give the data to assign.")
            with self._resources() as resources:
                return deliver(*assign_source(assigner, source, resources), output)
        with self._opened() as (session, snapshot):
            if data is not None:
                return deliver(*assign_source(Assigner.of(snapshot), source, session.resources), output)
            layout = result_layout(snapshot.settings.schema.id_name, "cluster")
            return deliver(assign_stored(snapshot, layout, session.resources.executor), layout, output)

    def verify(
        self, *, absent: Any = (), absent_file: PathLike | None = None, receipt: Any = ()
    ) -> verification.Verification:
        """Check every file and the log, and compare the model with a fresh fit on the kept records.

        Also check that no file holds the ids in `absent` or `absent_file`, and that each `receipt` (a file, a folder of
        them, or a list of those) matches the log. The result lists the `checks`, and is true only if all passed.
        """
        saved = read_receipts(() if receipt is None else receipt)
        try:
            ids = self._ids(absent, absent_file)
            if absent_file is not None and not ids:
                raise InputError(f"{absent_file} lists no ids, so there is nothing to look for.")
            with self._opened() as (session, snapshot):
                return verification.verify(session, snapshot, ids, saved)
        except DamagedStoreError as error:
            return verification.verification({"files": (False, str(error))}, None)

    def show(self) -> dict[str, Any]:
        """The settings, and the `segments` in the data's own units. It takes a pass over the records."""
        with self._opened() as (session, snapshot):
            return segments.describe(snapshot, session.resources.executor)

    def log(self) -> list[dict[str, Any]]:
        """Each fit, addition and erasure, oldest first."""
        with self._opened() as (session, _):
            return history(session)

    def export(self, output: PathLike | None = None) -> dict[str, Any]:
        """The centres and the encoding: enough to assign clusters, with no records. `output` gets them as JSON."""
        self._outputs([output])
        with self._opened() as (session, snapshot):
            segments.describe(snapshot, session.resources.executor)  # for its warning of small segments
            exported = Assigner.of(snapshot).to_dict() | {"fingerprint": snapshot.fingerprint}
        if output is not None:
            with disk.output(output) as stream:
                stream.write(disk.json_bytes(exported))
        return exported

    @contextmanager
    def _resources(self) -> Iterator[Resources]:
        with executor_for(self._scheduler) as executor:
            yield Resources(executor, self._memory)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Session, Snapshot]]:
        """Each verb reads the store anew, since another process may have changed it."""
        with self._resources() as resources, opened(self.path, resources) as session:
            yield session, session.snapshot()

    def _ids(self, ids: Any, file: PathLike | None) -> list[str]:
        """The file is read without the lock, since it may be a slow pipe."""
        listed = tidy_ids(ids)
        if file is None:
            return listed
        with BaseStore(self.path)._opened() as (_, snapshot):
            id_name = snapshot.settings.schema.id_name
        return tidy_ids(listed + read_id_list(Path(file), id_name))

    def _outputs(self, outputs: Sequence[PathLike | None], inputs: Any = None) -> list[Path | None]:
        taken = {path.resolve() for path in paths_in(inputs)}
        for path in (Path(one) for one in outputs if one is not None):
            if path.resolve().is_relative_to(self.path.resolve()):
                raise InputError(f"{path} is in the store, where no erasure would reach it. Write it elsewhere.")
            if path.resolve() in taken:
                raise InputError(f"{path} is already an input or an output of this command. Choose another name.")
            taken.add(path.resolve())
        return [None if one is None else Path(one) for one in outputs]


def history(session: Session) -> list[dict[str, Any]]:
    hidden = ("format", "pseudonyms", "seal")
    return [{name: entry[name] for name in entry if name not in hidden} for entry in session.journal.entries()]


def _names(names: Any) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]


def _clustering(chosen: dict[str, Any], scale: str | None) -> Settings:
    for name, value, choices in (("algorithm", chosen["algorithm"], ALGORITHMS), ("scale", scale, SCALES)):
        if value is not None and value not in choices:
            raise InputError(f"The {name} is one of {', '.join(choices)}, not {value!r}.")
    if chosen["n_clusters"] is None:
        raise InputError("Give the number of segments with -k, or another store's settings with --like.")
    return Settings(**{name: value for name, value in chosen.items() if value is not None}).checked(0)
