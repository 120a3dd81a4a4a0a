"""One seeded run of an iterative algorithm, and the best of several.

Fit, add and forget all call `settle`, which drives the algorithm from its first iteration. A fit differs only
in starting with an empty trace, so that every question goes to the rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from delible.base.model import Memos
from delible.cluster.bands import band_size, cut_band
from delible.cluster.points import Points
from delible.cluster.rows import Change, Population, Rows, RowSource
from delible.cluster.seeding import Seeding, amend_seeding, choose, new_seeding
from delible.cluster.settings import Settings
from delible.cluster.tally import new_tally, sum_columns
from delible.cluster.trace import Trace, add_loss, amend_trace, extended, new_trace, recorded, widened, window_of
from delible.compute.jit import pinned
from delible.exact.keys import salt
from delible.exact.sums import PLACES, Window, integer_of, padded, trim

_SEEDING_MEMOS = ("times", "candidates", "totals", "chosen", "seeds")


class Clustering(Protocol):
    """An exact algorithm's state. After `settle` it is what a fresh one would be on the same rows."""

    def amend(self, change: Change) -> None:
        """Take note of rows that come or go."""

    def settle(self, source: Population) -> bool:
        """Bring the result up to date. True if that took a pass over rows."""

    @property
    def centres(self) -> np.ndarray: ...

    @property
    def weights(self) -> np.ndarray:
        """The weight of the rows that went into each centre."""

    @property
    def n_iter(self) -> int: ...

    def memos(self) -> Memos: ...

    def restore(self, memos: Memos) -> None:
        """Load the memos saved by a model fitted on the same rows. `settle` must follow, and needs no rows."""


class Run(ABC):
    """A seeding and a trace. Subclasses supply the iteration."""

    seeding: Seeding
    trace: Trace

    def __init__(self, settings: Settings, width: int, name: str) -> None:
        self.settings = settings
        self._salt = salt(settings.seed, f"{name}/race")
        self._shape = (settings.n_clusters, width)
        self._given = np.array(settings.init) if isinstance(settings.init, list) else None
        self._flat = settings.init == "random"
        self._begun = False  # whether there is a seeding and a trace
        self.seeded = False  # whether that seeding still holds
        self.covered: Window | None = None  # a window that the trace is known to cover
        self.rules: Any = None  # what a subclass derives from the seeding
        self.n_iter = 0
        self.last = 0  # the iteration whose tally the result rests on
        self.used = 0  # the iterations that the driver looked at

    @abstractmethod
    def advance(self, source: RowSource, iteration: int) -> int:
        """Drive on from `iteration`. Returns the one that the trace cannot answer, or −1 when done."""

    @property
    def start(self) -> np.ndarray:
        return self.seeding.seeds if self._given is None else self._given

    def amend(self, change: Change) -> None:
        if not self._begun:
            return
        if change.window is not self.covered:
            self.trace, self.covered = widened(self.trace, change.window, sum_columns(change.points), 0), change.window
        self.seeded &= _amend(change.points, change.rows, change.sign, self.seeding, self.trace)

    def settle(self, source: RowSource) -> bool:
        if not self.seeded:
            rows = source.rows()
            self._seed(rows, source)
            self._consult(rows, source, self.advance(source, 0))
            return True
        iteration = self.advance(source, 0)
        # A longer run's next centres are close to its last, so the last band may well answer for them.
        while iteration == self.trace.size:
            self.trace = extended(self.trace)
            iteration = self.advance(source, iteration)
        if iteration >= 0:
            self._consult(source.rows(), source, iteration)
        return iteration >= 0

    def _seed(self, rows: Rows, source: RowSource) -> None:
        before = self.start.copy() if self._begun else None
        if not self._begun:
            # Given centres still need round 0: its total gives the variance.
            rounds = self.settings.n_clusters if self._given is None else 1
            self.seeding = new_seeding(self._salt, self._flat, rounds, self.settings.races, self._shape[1])
        for round_ in range(len(self.seeding.stale)):
            if self.seeding.stale[round_]:
                self.seeding.totals[round_] = 0
                rows.race(self.seeding, round_)
                rows.totals(self.seeding, round_)
                choose(self.seeding, round_)
        if before is None or not np.array_equal(before, self.start):
            room = min(self.settings.max_iter + 1, 16)
            self.trace = new_trace(
                self._shape, source.window, sum_columns(source.points), room, self._band_capacity(source)
            )
            self.covered = source.window
        self._begun, self.seeded, self.rules = True, True, None

    def _consult(self, rows: Rows, source: RowSource, iteration: int) -> None:
        """Finish the run from `iteration`, asking the rows whatever the trace cannot answer."""
        self.trace = widened(self.trace, source.window, sum_columns(source.points), self._band_capacity(source))
        window, reach, trace = window_of(self.trace), 0.0, self.trace
        if 0 <= iteration < trace.size:
            rows.adopt(trace.centres[iteration], new_tally(trace.sums[iteration], trace.counts[iteration], trace.low))
        while iteration >= 0:
            tally = rows.assign(self.trace.current, window, 1.25 * reach)
            self.trace = recorded(self.trace, iteration, self.trace.current, tally)
            if source.live and iteration:  # the first iteration's centres never move by a little
                reach = cut_band(self.trace.bands, iteration, self.trace.current, rows.standings())
            iteration = self.advance(source, iteration)

    def _band_capacity(self, source: RowSource) -> int:
        return band_size(source.size, self._shape[0]) * 3 // 2 + 16 if source.live else 0

    def loss(self) -> int:
        """The exact loss at the last iteration, up to a scale and a shift that all runs share."""
        total = np.zeros(PLACES, np.int64)
        _add_loss(self.trace, self.last, total)
        return integer_of(total)

    def memos(self) -> Memos:
        sums, window = trim(self.trace.sums[: self.used], window_of(self.trace))
        if not sums[..., (columns := padded(self._shape[1])) :].any():
            sums = sums[..., :columns].copy()  # as if there had never been weights
        return {name: getattr(self.seeding, name).copy() for name in _SEEDING_MEMOS} | {
            "centres": self.trace.centres[: self.used].copy(),
            "counts": self.trace.counts[: self.used].copy(),
            "sums": sums,
            "window": np.array(window, np.int64),
        }

    def restore(self, memos: Memos) -> None:
        arrays = {name: memos[name].copy() for name in _SEEDING_MEMOS}
        self.seeding = Seeding(self._salt, self._flat, **arrays, stale=np.zeros(len(arrays["seeds"]), np.bool_))
        window = Window(*memos["window"].tolist())
        trace = new_trace(self._shape, window, memos["sums"].shape[3], len(memos["centres"]), 0)
        for iteration, centres in enumerate(memos["centres"]):
            tally = new_tally(memos["sums"][iteration], memos["counts"][iteration], window.low)
            trace = recorded(trace, iteration, centres, tally)
        self.trace, self._begun, self.seeded = trace, True, True


@pinned
def _amend(points: Points, rows: np.ndarray, sign: int, seeding: Seeding, trace: Trace) -> bool:
    amend_trace(points, rows, sign, trace)
    return amend_seeding(points, rows, sign, seeding)


@pinned
def _add_loss(trace: Trace, iteration: int, total: np.ndarray) -> None:
    add_loss(trace, iteration, total)


class BestRun:
    """A `Clustering` that keeps `n_init` runs up to date and shows the one with the least loss."""

    def __init__(
        self, kind: Callable[[Settings, int, str], Run], settings: Settings, width: int, name: str = ""
    ) -> None:
        self.runs = [kind(settings, width, f"{name}run{number}") for number in range(settings.n_init)]
        self._best = self.runs[0]

    def amend(self, change: Change) -> None:
        for run in self.runs:
            run.amend(change)

    def settle(self, source: RowSource) -> bool:
        if len(self.runs) == 1:
            return self._best.settle(source)
        refits = [run.settle(source) for run in self.runs]
        self._best = min(self.runs, key=Run.loss)
        return any(refits)

    @property
    def centres(self) -> np.ndarray:
        return self._best.trace.current

    @property
    def weights(self) -> np.ndarray:
        return self._best.trace.weights[self._best.last]

    @property
    def n_iter(self) -> int:
        return self._best.n_iter

    def path(self) -> list[np.ndarray]:
        """The centres that each iteration started from, and the last."""
        return [*self._best.trace.centres[: self.n_iter].copy(), self.centres.copy()]

    def memos(self) -> Memos:
        return {f"{n}.{name}": array for n, run in enumerate(self.runs) for name, array in run.memos().items()}

    def restore(self, memos: Memos) -> None:
        for number, run in enumerate(self.runs):
            prefix = f"{number}."
            run.restore({name[len(prefix) :]: memos[name] for name in memos if name.startswith(prefix)})
