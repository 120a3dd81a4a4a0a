"""The life of an exact model in memory: records, and a state that is kept equal to a fresh fit of them.

A change is all or nothing. While it is under way the model has no state, and `_pending` holds what would put the
records back. One assignment commits it, by replacing that with what wipes the erased rows. Whatever is pending can
be run any number of times, and is run before anything else looks at the records. So an error or an interruption
at any point leaves the records wholly before or wholly after, and at worst costs a fresh fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from delible.base.lock import ReadersWriterLock
from delible.base.records import Batch, Records
from delible.compute.threads import thread_count
from delible.errors import InputError
from delible.exact.fingerprint import SCHEME, fingerprint
from delible.exact.ids import id_array

#: Format 1 had no targets, weights or keys.
PICKLE_FORMAT = 2
_SAVED = ("values", "targets", "weights", "keys")

#: What lets a model change without a refit. It is a function of the current records and settings.
Memos = Mapping[str, Any]


class Erasure(NamedTuple):
    """What `forget` did.

    Attributes
    ----------
    erased : int
        The number of distinct ids.
    rows_removed : int
        The number of rows that they owned.
    refit : bool
        Whether it took another pass over the kept rows (or, where they are dealt to parts, over a part's).
        The result is the same either way.
    """

    erased: int
    rows_removed: int
    refit: bool


class State(Protocol):
    """An exact algorithm's working state. It needs no undo: if a call raises, the state is thrown away."""

    def amend(self, records: Any, slots: np.ndarray, sign: int) -> None:
        """Take note of rows that come (sign 1) or go (−1). `records.alive` is already as after the change.

        Rows that go can be read until `settle` returns. `slots` is reused after that.
        """

    def settle(self, records: Any) -> bool:
        """Become what a fresh fit is; for a new state, this is that fit. True if it took a pass over rows."""

    def memos(self) -> Memos:
        """Copies, with no slot numbers in them."""

    def restore(self, memos: Memos) -> None:
        """Load the memos of a model of the same records, in other slots. `settle` follows."""

    def result(self) -> Any:
        """What the fingerprint covers: arrays by name."""


R = TypeVar("R", bound=Records)
S = TypeVar("S", bound=State)
Result = TypeVar("Result")


def worth_amending(rows: int) -> int:
    """The most rows that may come or go, in a model of this many, before a fresh fit is quicker."""
    return 32 + rows // 10


class Model(ABC, Generic[R, S]):
    """Calls from several threads act as if taken in turn, and readers do not wait for each other.

    Parameters
    ----------
    settings : settings_type
        All that decides the model besides the records. `settings_type(**settings.to_dict())` gives it back.
    batch : Batch
        The records, which are copied and fitted.
    n_jobs : int or None
    memos : mapping, optional
        Those of a model of the same records and settings, under this `memo_version`. They save the fit.
    """

    settings_type: ClassVar[Callable[..., Any]]
    #: The layout of the memos. They are a cache: under another version, a pickle is fitted again.
    memo_version: ClassVar[int]

    def __init__(self, settings: Any, batch: Batch, n_jobs: int | None = None, memos: Memos | None = None) -> None:
        self.settings, self.n_jobs, self.threads = settings, n_jobs, thread_count(n_jobs)
        self.records = self.new_records(batch)
        self._lock = ReadersWriterLock()
        self._pending: Callable[[], None] | None = None
        self._state: S | None = self._fitted(memos)

    @abstractmethod
    def new_records(self, batch: Batch) -> R:
        """For example, `ArrayRecords(batch, self.threads)`."""

    @abstractmethod
    def new_state(self) -> S:
        """An unfitted state, for `self.records`."""

    @staticmethod
    def worth_amending(rows: int) -> int:
        return worth_amending(rows)

    def comparable(self, state: S) -> Any:
        """What `verify` compares."""
        result = state.result()
        return _as_bytes(state.memos()), _as_bytes(result if isinstance(result, Mapping) else {"": result})

    def described(self) -> Mapping[str, Any]:
        """The settings as JSON's types, for the fingerprint."""
        return self.settings.to_dict()

    def read(self, function: Callable[[R, S], Result]) -> Result:
        """`function(records, state)`, while nothing changes. It must not call this model's public methods."""
        while (results := self._lock.read(self._read_if_whole, function)) is None:
            self._lock.write(self._change, self._mend, None)
        return results[0]

    def forget(self, ids: list[str]) -> Erasure:
        return self._lock.write(self._change, self._forget, ids)

    def add(self, batch: Batch) -> None:
        self._lock.write(self._change, self._add, batch)

    def memos(self) -> Memos:
        return self.read(lambda _, state: state.memos())

    def fingerprint(self) -> str:
        return self.read(lambda records, state: fingerprint(self.described(), records.digest(), state.result()))

    def verify(self) -> bool:
        """The records and settings are the same by construction, so equal results mean equal fingerprints."""
        batch, ours = self.read(lambda records, state: (records.batch(), self.comparable(state)))
        fresh = type(self)(self.settings, batch, self.n_jobs)
        theirs = fresh.read(lambda _, state: fresh.comparable(state))
        fresh.records.erase_all()
        return bool(theirs == ours)

    def _read_if_whole(self, function: Callable[[R, S], Result]) -> tuple[Result] | None:
        return None if self._state is None or self._pending else (function(self.records, self._state),)

    def _change(self, change: Callable[[Any], Result], argument: Any) -> Result:
        if self._pending:
            self._finish()
        try:
            return change(argument)
        finally:
            if self._pending:
                self._finish()

    def _finish(self) -> None:
        if self._pending:
            self._pending()
            self._pending = None

    def _mend(self, _: None) -> None:
        if self._state is None:
            self._state = self._fitted(None)

    def _fitted(self, memos: Memos | None) -> S:
        state = self.new_state()
        if memos is not None:
            state.restore(memos)
        state.settle(self.records)
        return state

    def _forget(self, ids: list[str]) -> Erasure:
        records, people = self.records, ids if len(ids) == 1 else list(dict.fromkeys(ids))
        slots = records.find(people)
        if not people:
            return Erasure(0, 0, False)
        state, self._state, self._pending = self._state, None, partial(records.revive, slots)
        records.retire(slots)
        state, refit = self._carried_on(state, slots, -1, records.size + len(slots))
        rows = records.count_rows(slots)
        self._pending, self._state = partial(records.erase, slots), state
        self._shrink_if_mostly_dead()
        return Erasure(len(people), rows, refit)

    def _shrink_if_mostly_dead(self) -> None:
        if self.records.used > 2 * self.records.size + 64:
            self._finish()
            self._move(self.new_records(self.records.batch()), keep_state=True)

    def _add(self, batch: Batch) -> None:
        if not (count := len(batch.ids)):
            return
        batch, size = self.records.conformed(batch), self.records.size
        if not self.records.has_room(batch):
            larger = self.new_records(self.records.batch_with(batch))
            larger.truncate(size, size + count)
            self._move(larger, keep_state=size > 0 and count <= self.worth_amending(size + count))
        records = self.records
        state, self._state = self._state, None
        self._pending = partial(records.truncate, records.used, records.used + count)
        state, _ = self._carried_on(state, records.append(batch), 1, size + count)
        self._pending, self._state = None, state

    def _carried_on(self, state: S | None, slots: np.ndarray, sign: int, rows: int) -> tuple[S, bool]:
        """The state after a change, amended or fitted afresh, and whether that took a pass over the rows."""
        if state is None or len(slots) > self.worth_amending(rows):
            state = self.new_state()
        else:
            state.amend(self.records, slots, sign)
        return state, state.settle(self.records)

    def _move(self, records: R, keep_state: bool) -> None:
        """Carry on with the same records in other slots."""
        memos = self._state.memos() if keep_state and self._state is not None else None
        self._state, self._pending = None, partial(self._replace, self.records, records)
        self._finish()
        if memos is not None:
            self._state = self._fitted(memos)

    def _replace(self, old: R, new: R) -> None:
        self.records = new
        old.erase_all()

    def __getstate__(self) -> dict[str, Any]:
        batch, memos = self.read(lambda records, state: (records.batch(), state.memos()))
        return {
            "format": PICKLE_FORMAT,
            "scheme": SCHEME,
            "settings": self.settings.to_dict(),
            "n_jobs": self.n_jobs,
            "ids": batch.ids.to_pylist(),
            **{name: getattr(batch, name) for name in _SAVED},
            "memo_version": self.memo_version,
            "memos": memos,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] > PICKLE_FORMAT or saved["scheme"] != SCHEME:
            raise InputError("This model was pickled by a newer delible. Upgrade delible to load it.")
        batch = Batch(id_array(saved["ids"]), *map(saved.get, _SAVED))
        memos = saved["memos"] if saved["memo_version"] == self.memo_version else None
        Model.__init__(self, type(self).settings_type(**saved["settings"]), batch, saved["n_jobs"], memos)


def _as_bytes(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}
