"""What an algorithm may ask of the rows, and the answer for rows in memory."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from delible.cluster.field import Field, add_totals, catch_up, new_field, run_races
from delible.cluster.margins import STANDING
from delible.cluster.nearest import Pass, sweep
from delible.cluster.points import Points
from delible.cluster.seeding import Seeding
from delible.cluster.sketch import new_targets
from delible.cluster.tally import NO_TALLY, Tally, new_tally, sum_columns
from delible.compute.threads import split, spread
from delible.exact.sums import Window

Result = TypeVar("Result")


class Rows(Protocol):
    """Passes over all rows, for one run. Each answer merges exactly, so any split into blocks gives the same one."""

    def race(self, seeding: Seeding, round_: int) -> None:
        """Fill in a round's winning times and candidates."""

    def totals(self, seeding: Seeding, round_: int) -> None:
        """Fill in a round's totals."""

    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        """A hint before the first `assign`: the true tally at some centres, so that only differences need adding."""

    def assign(self, centres: np.ndarray, window: Window, reach: float) -> Tally:
        """Tally the rows by nearest centre. Margins up to `reach` are worth keeping tight."""

    def standings(self) -> list[np.ndarray]:
        """Every row's standing after `assign`, to cut a band from."""


class RowSource(Protocol):
    """The current rows. They need not be in memory until `rows` is called."""

    @property
    def size(self) -> int: ...

    @property
    def window(self) -> Window:
        """Wide enough for every row."""

    @property
    def points(self) -> Points:
        """The slots that bands refer to."""

    @property
    def live(self) -> bool:
        """Whether more changes will follow in this process, so that bands are worth cutting."""

    def rows(self) -> Rows: ...


class Population(RowSource, Protocol):
    """A `RowSource` of people's records, as opposed to a part of them or a node's centres."""

    def extent(self) -> float:
        """The widest range of a column."""

    def over_leaves(
        self, function: Callable[[int, RowSource], Result], indices: Sequence[int], leaves: int, heavy: int
    ) -> Iterable[Result]:
        """`function` of some leaves' numbers and rows: those whose ids hash to that one of `leaves` parts.

        `heavy` of the calls are expected to pass over their rows. Unless `live`, they may run in other processes.
        """


class Change(NamedTuple):
    """Rows that have just been added (sign 1) or are being erased (−1)."""

    points: Points
    rows: np.ndarray
    sign: int
    id_hashes: np.ndarray  # by slot, like `points`
    window: Window


class RowBlock:
    """`Rows` for some slots of one `Points`, on one thread."""

    def __init__(self, points: Points, members: np.ndarray) -> None:
        self._points, self._members = points, members
        self._standings: np.ndarray | None = None
        self._field: Field | None = None
        self._round = 0  # the one that the field is ready for

    def race(self, seeding: Seeding, round_: int) -> None:
        run_races(self._points, self._field_at(seeding, round_), seeding, round_)

    def totals(self, seeding: Seeding, round_: int) -> None:
        add_totals(self._points, self._field_at(seeding, round_), seeding, round_)
        self._round += 1
        if round_ == len(seeding.seeds) - 1:
            self._field = None

    def _field_at(self, seeding: Seeding, round_: int) -> Field:
        """Rounds are missed if they were not stale, or if the block was loaded for this one pass."""
        if self._field is None or self._round != round_:
            self._field, self._round = new_field(self._points, self._members, seeding), round_
            if round_:
                self._field.owners[:] = label_slots(self._points, self._members, seeding.seeds[:round_])
                catch_up(self._points, self._field, seeding.seeds)
        return self._field

    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        self._standings, self._targets = new_standings(self._members), new_targets(*centres.shape)
        self._tally = new_tally(tally.sums.copy(), tally.counts.copy(), tally.low)
        sweep(self._points, self._standings, self._targets, NO_TALLY, Pass(centres, True, 0.0))

    def assign(self, centres: np.ndarray, window: Window, reach: float) -> Tally:
        first = self._standings is None
        if self._standings is None:
            clusters, width = centres.shape
            self._standings = new_standings(self._members)
            self._targets = new_targets(clusters, width)
            sums = np.zeros((clusters, window.high - window.low, sum_columns(self._points)), np.int64)
            self._tally = new_tally(sums, np.zeros(clusters, np.int64), window.low)
        sweep(self._points, self._standings, self._targets, self._tally, Pass(centres, first, reach))
        return self._tally

    def standings(self) -> list[np.ndarray]:
        return [] if self._standings is None else [self._standings]


def new_standings(members: np.ndarray) -> np.ndarray:
    standings = np.zeros(len(members), STANDING)
    standings["row"] = members
    return standings


def label_slots(points: Points, slots: np.ndarray, centres: np.ndarray) -> np.ndarray:
    standings = new_standings(slots)
    sweep(points, standings, new_targets(*centres.shape), NO_TALLY, Pass(centres, True, 0.0))
    return standings["label"].astype(np.int32)


class MergedRows:
    """`Rows` over several others: each pass is mapped over them, here or elsewhere, and merged exactly."""

    def __init__(
        self, blocks: Sequence[Rows], map_: Callable[[Callable[[Rows], Any], Sequence[Rows]], Iterable[Any]]
    ) -> None:
        self._blocks, self._map = blocks, map_

    def race(self, seeding: Seeding, round_: int) -> None:
        heats = self._map(partial(_race_in, seeding=seeding, round_=round_), self._blocks)
        for race, winners in enumerate(zip(*heats, strict=True)):
            seeding.times[round_, race], seeding.candidates[round_, race] = min(winners)

    def totals(self, seeding: Seeding, round_: int) -> None:
        seeding.totals[round_] = sum(self._map(partial(_totals_in, seeding=seeding, round_=round_), self._blocks))

    def adopt(self, centres: np.ndarray, tally: Tally) -> None:
        """Only the blocks' total matters, so the first takes all of it."""
        nothing = new_tally(np.zeros_like(tally.sums), np.zeros_like(tally.counts), tally.low)
        first = self._blocks[0]
        list(self._map(lambda block: block.adopt(centres, tally if block is first else nothing), self._blocks))

    def assign(self, centres: np.ndarray, window: Window, reach: float) -> Tally:
        tallies = iter(self._map(methodcaller("assign", centres, window, reach), self._blocks))
        first = next(tallies)
        sums, counts = first.sums.copy(), first.counts.copy()
        for tally in tallies:
            sums += tally.sums
            counts += tally.counts
        return new_tally(sums, counts, window.low)

    def standings(self) -> list[np.ndarray]:
        return [standings for block in self._blocks for standings in block.standings()]


def _race_in(block: Rows, seeding: Seeding, round_: int) -> list[tuple[float, list[float]]]:
    own = seeding._replace(times=seeding.times.copy(), candidates=seeding.candidates.copy())
    block.race(own, round_)
    return list(zip(own.times[round_].tolist(), own.candidates[round_].tolist(), strict=True))


def _totals_in(block: Rows, seeding: Seeding, round_: int) -> np.ndarray:
    own = seeding._replace(totals=np.zeros_like(seeding.totals))
    block.totals(own, round_)
    return own.totals[round_]


def rows_in_memory(points: Points, members: np.ndarray, threads: int) -> Rows:
    blocks = [RowBlock(points, members[part]) for part in split(len(members), len(points.origin), threads)]
    return blocks[0] if len(blocks) == 1 else MergedRows(blocks, partial(spread, threads=threads))


class FixedRows(NamedTuple):
    """A `RowSource` for rows in memory that are fitted once."""

    points: Points
    members: np.ndarray
    window: Window
    live: bool = False

    @property
    def size(self) -> int:
        return len(self.members)

    def rows(self) -> Rows:
        return RowBlock(self.points, self.members)
