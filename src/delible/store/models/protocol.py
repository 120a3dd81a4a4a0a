"""What the store asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from delible.disk import json_bytes
from delible.errors import InputError
from delible.exact.fingerprint import fingerprint
from delible.messages import setting
from delible.store.describe.columns import describe_columns
from delible.store.records.settings import StoreSettings
from delible.store.records.table import Resources, Table
from delible.table.schema import Schema

Arrays = Mapping[str, np.ndarray]
#: From some ids, and the rows of those that have any, to the ids and the outputs.
Recommend = Callable[[pa.Array, pa.RecordBatch], list[Any]]
#: An export in another library's format ends with this mark, and then its JSON on one line.
TRAILER = b"\ndelible:"


class State(NamedTuple):
    """All that is saved of a model. Both are a function of the records and the settings, and never change.

    Arrays named `part/name` are saved in one file for each part, which a change writes only if it differs.
    """

    result: Arrays  # what is fingerprinted
    memos: Arrays | None  # a cache, which is None if it was saved under another `MEMO_VERSION`


class Change(NamedTuple):
    """How a table differs from the one `before`, whose model had this `state`."""

    before: Table
    state: State
    shards: list[int]  # those that were written anew
    #: All the old rows of each person who changed, and all their new ones. Both are None for a large change.
    removed: pa.RecordBatch | None
    added: pa.RecordBatch | None

    def encoding_moved(self, table: Table) -> bool:
        return table.encoding != self.before.encoding


class Predictor(ABC):
    """A model without its records. It is shared between threads, and pickled for workers."""

    schema: Schema  # of what it reads
    outputs: list[pa.Field]  # the first is the prediction itself
    #: If not, it gets all of a person's rows at once, and answers with any number of rows for them.
    ROW_BY_ROW: ClassVar[bool] = True

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """By column, the categories that it knows. Any other counts as a blank."""
        return {}

    @abstractmethod
    def predict(self, records: pa.RecordBatch) -> list[Any]:
        """The ids, and then a column for each output. `records` may have more columns than `schema`."""

    def recommender(self, n: int, allow: Any, exclude: Any) -> Recommend:
        """Its answers under these choices, which are checked now."""
        raise InputError(
            f"This model recommends nothing. Use `predict`, or fit another with {setting('item')}.", "not_a_recommender"
        )

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """An export: strict JSON with its `format`, and a `rule` that says how to apply it."""

    @classmethod
    @abstractmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Raises KeyError, TypeError or ValueError if it is malformed."""

    def file(self, exported: dict[str, Any], name: str) -> bytes:
        """The bytes of an export with this name."""
        return json_bytes(exported)


class Model(ABC):
    """One object serves one run of changes. After any error it is wiped and dropped, so it needs no undo."""

    RESULT: ClassVar[tuple[str, ...]]  # the names of the result's arrays, which no memo has
    MEMO_VERSION: ClassVar[int] = 1
    PREDICTOR: ClassVar[type[Predictor]]
    GUARANTEE: ClassVar[str] = "exact"
    PAGE: ClassVar[str] = "delible.report.history:history_page"  # draws what `describe` gives
    #: The keywords of `Store.create` that apply, of: k, seed, max_iter, n_init, scale, log, profiles, target, options,
    #: item and amount. A family that takes `item` has no other columns to choose.
    TAKES: ClassVar[frozenset[str]] = frozenset()
    #: Of each group of those, one must be given. With each is what to say if none is.
    NEEDS: ClassVar[Mapping[tuple[str, ...], str]] = {}

    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings

    @classmethod
    def options(cls, algorithm: str, given: dict[str, Any], schema: Schema, rows: int) -> dict[str, Any]:
        """The checked settings, defaults included, in plain JSON types. `given` holds keywords of `TAKES`."""
        return {"algorithm": algorithm}

    def check_room(self, rows: int, resources: Resources) -> None:  # noqa: B027
        """Refuse, before any work, a table that this model cannot hold."""

    @abstractmethod
    def update(self, table: Table, change: Change | None, resources: Resources) -> State:
        """The state that a fresh fit on `table` gives: by amending, or by fitting again. No change means a fit.

        If `resources.keep`, the model may keep its rows, and the next call's change will follow on from this table.
        """

    def wipe(self) -> None:  # noqa: B027
        """Zero any rows that `update` kept."""

    @abstractmethod
    def predictor(self, table: Table, result: Arrays) -> Predictor:
        """It may use the table's summary and encoding, but must not read shards."""

    def outline(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        """Plain data about the model, from at most one pass over the records."""
        return describe_columns(table, resources)

    def describe(self, table: Table, result: Arrays, resources: Resources) -> dict[str, Any]:
        """The same with whatever takes longer, for `show` and the report."""
        return self.outline(table, result, resources)

    def remark_on_fit(self, table: Table) -> None:  # noqa: B027
        """Give notices about the first records."""

    def remark_on_change(self, before: Table, old: Arrays, after: Table, new: Arrays) -> None:  # noqa: B027
        """Give notices about what a change did to the result."""

    def remark_on_export(self, table: Table, result: Arrays, resources: Resources) -> None:  # noqa: B027
        """Give notices about what an export shows of people."""

    def limits(self) -> list[str]:
        """What the guarantee does not cover for this model, besides what it does not for any."""
        return []

    def fingerprint(self, records: str, result: Arrays) -> str:
        return fingerprint(self.settings.to_hash(), records, result)
