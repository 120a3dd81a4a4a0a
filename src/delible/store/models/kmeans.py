"""The three k-means algorithms in a store. It is the store's only user of `cluster/`.

An update is exact because all is derived from the new shards, save the memos. Those are carried over only if the
encoding and the starting centres are unchanged, and are then amended and rechecked by the algorithm itself.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from delible.base.model import worth_amending
from delible.base.records import Batch
from delible.cluster import model, predict
from delible.cluster.algorithms import MEMO_VERSION, new_clustering
from delible.cluster.divide import Tree
from delible.cluster.points import Points, allocate, fill
from delible.cluster.rows import Change as RowChange
from delible.cluster.rows import FixedRows, MergedRows, Rows, RowSource, rows_in_memory
from delible.cluster.run import Clustering
from delible.cluster.seeding import Seeding
from delible.cluster.settings import Settings
from delible.cluster.tally import Tally
from delible.compute.executors import Result
from delible.errors import InputError
from delible.exact.fingerprint import fingerprint
from delible.exact.ids import TEXT, hash_ids
from delible.exact.keys import row_keys
from delible.exact.sums import LARGEST, Window
from delible.messages import counted, setting
from delible.store.describe import profiles, segments
from delible.store.files.shards import ShardFile
from delible.store.models.live import Live
from delible.store.models.protocol import Arrays, Change, Model, Predictor, State
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table
from delible.table import encoding as encodings
from delible.table.encoding import Encoding, Numeric, encode, width_of
from delible.table.schema import Schema

RULE = f"{encodings.RULE} The cluster is the index of the nearest of `centres` by Euclidean distance."


@dataclass(frozen=True)
class Assigner(Predictor):
    schema: Schema
    encoding: Encoding
    centres: np.ndarray
    names: list[str] | None

    @property
    def outputs(self) -> list[pa.Field]:  # type: ignore[override]
        return [pa.field("cluster", pa.int32()), *([pa.field("segment", TEXT)] if self.names else [])]

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return encodings.categories_of(self.encoding)

    def predict(self, records: pa.RecordBatch) -> list[Any]:
        labels = predict.labels(encode(records, self.encoding), self.centres, 1)
        return [records[0], labels, *([pa.array(self.names, TEXT).take(labels)] if self.names else [])]

    def to_dict(self) -> dict[str, Any]:
        logged = any(isinstance(part, Numeric) and part.log for part in self.encoding.values())
        rule = RULE + encodings.LOG_RULE * logged + " Its name is that one of `segments`." * bool(self.names)
        saved = {"format": 2 if logged or self.names else 1}
        saved |= encodings.described(self.schema, self.encoding, rule) | {"centres": self.centres.tolist()}
        return saved | ({"segments": self.names} if self.names else {})

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        schema, encoding = encodings.from_description(saved)
        centres, names = np.array(saved["centres"], np.float64), list(map(str, saved.get("segments", ())))
        shaped = centres.shape[1:] == (width_of(encoding),) and len(names) in (0, len(centres))
        if not shaped or not (abs(centres) <= LARGEST).all():
            raise ValueError("The centres are wrong.")
        return cls(schema, encoding, centres, names or None)


class Clusters(Model):
    RESULT, MEMO_VERSION, PREDICTOR = ("centres",), MEMO_VERSION, Assigner
    TAKES = frozenset({"k", "seed", "max_iter", "n_init", "scale", "log", "profiles"})
    NEEDS: ClassVar = {
        ("k", "profiles"): f"Give the number of segments with {setting('k')}, a column to predict with "
        f"{setting('target')}, or another store's settings with {setting('like')}."
    }
    PAGE = "delible.report.segments:segments_page"

    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._live = Live()

    @classmethod
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        chosen = {name: given[name] for name in ("seed", "max_iter", "n_init") if name in given}
        settings = Settings(algorithm, given["k"], **chosen).checked(0)
        if settings.n_clusters > rows:
            raise InputError(f"k is {settings.n_clusters:,}, but the data has {counted(rows, 'row')}.")
        return settings.to_dict()

    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        settings, width = self._settings_for(table), width_of(table.encoding)
        if change and (change.encoding_moved(table) or self._settings_for(change.before) != settings):
            change = None
        if resources.keep and resources.can_hold(table.summary.rows * (24 * width + 200)):
            fit = partial(model.Model, settings, n_jobs=resources.executor.threads)
            live = self._live.follow(table, change, resources, partial(_batch, table.encoding), fit)
            return State({"centres": live.centres()}, dict(live.memos()))
        self.wipe()
        clustering = (change and _carried_over(settings, table, change)) or new_clustering(settings, width)
        clustering.settle(StoredRows(table, resources))
        return State({"centres": np.array(clustering.centres)}, dict(clustering.memos()))

    def _settings_for(self, table: Table) -> Settings:
        settings = Settings(**self.settings.model)
        given = self.settings.profiles
        return replace(settings, init=profiles.centres_of(given, table).tolist()) if given else settings

    def wipe(self) -> None:
        self._live.wipe()

    def predictor(self, table: Table, result: Arrays) -> Predictor:
        encoding = encodings.with_all_fills(table.encoding, table.summary)
        return Assigner(table.schema, encoding, result["centres"], self._names)

    @property
    def _names(self) -> list[str] | None:
        return self.settings.profiles["names"] if self.settings.profiles else None

    def outline(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        centres, settings = result["centres"], self.settings.model
        label = partial(_label, table.encoding, centres)
        shown = {"k": len(centres), **{name: settings[name] for name in ("seed", "max_iter", "n_init")}}
        return shown | segments.describe(table, label, len(centres), self._names, resources)

    def remark_on_fit(self, table: Table) -> None:
        if self.settings.profiles:
            profiles.remark_on_unknown(self.settings.profiles, table)

    def remark_on_change(self, before: Table, old: Arrays, after: Table, new: Arrays) -> None:
        segments.remark_on_renumbering(before.encoding, old["centres"], after.encoding, new["centres"])

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:
        self.outline(table, result, resources)  # for its warning of small segments

    def limits(self) -> list[str]:
        return [profiles.LIMIT] if self.settings.profiles else []

    def fingerprint(self, records: str, result: Arrays) -> str:
        return fingerprint(self.settings.to_hash(), records, result["centres"])


def keys_of(records: pa.RecordBatch) -> np.ndarray:
    """The records must include all of their people's rows."""
    return row_keys(encodings.raw_values(records), hash_ids(records[0]))


def _batch(encoding: Encoding, records: pa.RecordBatch) -> Batch:
    return Batch(records[0], encode(records, encoding), keys=keys_of(records))


def _in_memory(records: pa.RecordBatch, encoding: Encoding, keyed: bool) -> FixedRows:
    features = encode(records, encoding)
    points = allocate(len(features), features)
    if keyed:
        points.keys[:] = keys_of(records)
    return FixedRows(points, np.arange(len(features), dtype=np.uint32), fill(points, 0, features))


def _label(encoding: Encoding, centres: np.ndarray, records: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    source = _in_memory(records, encoding, keyed=False)
    labels = predict.label_slots(source.points, source.members, centres)
    return labels, predict.total_labelled(source.points, source.members, labels, centres)


def _carried_over(settings: Settings, table: Table, change: Change) -> Clustering | None:
    if change.state.memos is None:
        return None
    clustering = new_clustering(settings, width_of(table.encoding))
    clustering.restore(change.state.memos)
    if isinstance(clustering, Tree):  # its leaves are the shards
        clustering.redo(change.shards)
        return clustering
    if change.removed is None or change.added is None:
        return None
    if len(change.removed) + len(change.added) > worth_amending(table.summary.rows):
        return None
    for records, sign in ((change.removed, -1), (change.added, 1)):
        if len(records):
            source = _in_memory(records, table.encoding, keyed=True)
            clustering.amend(RowChange(source.points, source.members, sign, hash_ids(records[0]), source.window))
    return clustering


class _Streamed(NamedTuple):
    """`Rows` that read their shard for each pass and keep nothing."""

    file: ShardFile
    encoding: Encoding

    def source(self, keyed: bool) -> FixedRows:
        return _in_memory(self.file.records(), self.encoding, keyed)

    def race(self, seeding: Seeding, round_: int) -> None:
        self.source(keyed=True).rows().race(seeding, round_)

    def totals(self, seeding: Seeding, round_: int) -> None:
        self.source(keyed=False).rows().totals(seeding, round_)

    def assign(self, centres: np.ndarray, window: Window, reach: float) -> Tally:
        return self.source(keyed=False).rows().assign(centres, window, reach)

    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        pass

    def standings(self) -> list[np.ndarray]:
        return []


class _StreamedRows(MergedRows):
    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        """Shards that keep nothing have no use for the hint."""


def _on_leaf(function: Callable[[int, RowSource], Result], leaf: tuple[int, _Streamed]) -> Result:
    return function(leaf[0], leaf[1].source(keyed=True))


class StoredRows:
    """A `Population` that reads no shard until it is asked to: all into memory if they fit, or else pass by pass."""

    live = False

    def __init__(self, table: Table, resources: Resources) -> None:
        self._table, self._resources = table, resources
        self.size, self.width = table.summary.rows, width_of(table.encoding)
        self.window, self._extent = encodings.bounds_of(table.encoding, table.summary)
        self.points = allocate(0, np.empty((0, self.width)))  # there are no bands to refer to any

    def extent(self) -> float:
        return self._extent

    def over_leaves(
        self, function: Callable[[int, RowSource], Result], indices: Sequence[int], leaves: int, heavy: int
    ) -> Iterator[Result]:
        assert leaves == len(self._table.shards)
        items = [(index, _Streamed(self._table.shards[index], self._table.encoding)) for index in indices]
        return self._resources.executor.map(partial(_on_leaf, function), items, "Clustering")

    def rows(self) -> Rows:
        table, executor = self._table, self._resources.executor
        if self._resources.can_hold(self.size * (12 * self.width + 100)):
            return rows_in_memory(self._loaded(), np.arange(self.size, dtype=np.uint32), executor.threads)
        # Once is enough to check the names; after that the pages' checksums guard each read.
        list(table.map(_check, self._resources, "Checking"))
        streamed = [_Streamed(replace(shard, checked=True), table.encoding) for shard in table.shards]
        return _StreamedRows(streamed, partial(executor.map, label="Clustering"))

    def _loaded(self) -> Points:
        shards, encoding = self._table.shards, self._table.encoding
        sample = max(shards, key=lambda shard: shard.rows).records()
        points = allocate(self.size, encode(sample[:1024], encoding))
        starts = [0, *accumulate(shard.rows for shard in shards)]

        def load(index: int) -> None:
            records = shards[index].records()
            fill(points, starts[index], encode(records, encoding))
            points.keys[starts[index] : starts[index + 1]] = keys_of(records)

        list(self._resources.executor.map(load, range(len(shards)), "Loading"))
        return points


def _check(shard: ShardFile) -> None:
    shard.records()
