"""DC-k-means (Ginart et al. 2019): k-means in each leaf of a tree, then on the centres at each parent.

A hash of the id picks a row's leaf, so a change touches one path to the root. It is exact because each node
is an exact k-means of its own input and every node on that path is redone. The number of leaves is
rechecked on each change; when it moves, the whole tree is grown again.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from delible.base.model import Memos
from delible.cluster.lloyd import LloydRun
from delible.cluster.points import Points, allocate, fill
from delible.cluster.rows import Change, FixedRows, Population, RowSource
from delible.cluster.run import BestRun
from delible.cluster.settings import Settings
from delible.exact.keys import part_of
from delible.exact.partitions import part_count

_MOST_COPIES = 2.0**31  # that exact sums have room for


def level_sizes(leaves: int, height: int) -> tuple[int, list[int]]:
    """The children of a parent, and the number of nodes on each level from the leaves to the root."""
    fan = max(1, int(leaves ** (1 / height)) - 1)
    while fan**height < leaves:
        fan += 1
    return fan, [-(-leaves // fan**level) for level in range(height + 1)]


def _settle_leaf(
    settings: Settings, width: int, runs: dict[int, BestRun] | None, leaf: int, source: RowSource
) -> tuple[int, np.ndarray, np.ndarray, bool]:
    """`runs` keeps the leaves' runs for the next change, if there will be one in this process."""
    run = (runs and runs.get(leaf)) or BestRun(LloydRun, settings, width, f"node0.{leaf}/")
    refit = run.settle(source)
    if runs is not None:
        runs[leaf] = run
    return leaf, run.centres, run.weights, refit


class Tree:
    """A `Clustering`. Its memos are each node's centres and weights; a leaf's own run is scratch memory."""

    def __init__(self, settings: Settings, width: int) -> None:
        self._settings, self._width = settings, width
        self._leaves = self.n_iter = 0
        self._runs: dict[int, BestRun] = {}
        self._stale: set[int] = set()

    def _plant(self, leaves: int) -> None:
        self._leaves, self._runs, self._stale = leaves, {}, set(range(leaves))
        self._slots: dict[tuple[int, int], Points] = {}  # for each parent's input; the weights are views
        self._fan, sizes = level_sizes(leaves, self._settings.height)
        self._centres: list[np.ndarray] = [np.zeros((size, self._settings.n_clusters, self._width)) for size in sizes]
        self._weights: list[np.ndarray] = [np.zeros((size, self._settings.n_clusters)) for size in sizes]

    def amend(self, change: Change) -> None:
        places = defaultdict(list)
        for place, id_hash in enumerate(change.id_hashes.take(change.rows).tolist()):
            places[part_of(id_hash, self._leaves)].append(place)
        for leaf, own in places.items():
            self._stale.add(leaf)
            if leaf in self._runs:
                self._runs[leaf].amend(change if len(places) == 1 else change._replace(rows=change.rows[own]))

    def redo(self, leaves: Iterable[int]) -> None:
        """In place of `amend`, for a tree that was just restored: the rows of these leaves have changed."""
        self._stale.update(leaves)

    def settle(self, source: Population) -> bool:
        if (leaves := self._settings.n_leaves or part_count(source.size)) != self._leaves:
            self._plant(leaves)
        stale, self._stale, refit = list(self._stale), set(), False
        settle = partial(_settle_leaf, self._settings, self._width, self._runs if source.live else None)
        new = sum(leaf not in self._runs for leaf in stale)
        for leaf, centres, weights, passed in source.over_leaves(settle, stale, leaves, new):
            self._centres[0][leaf], self._weights[0][leaf], refit = centres, weights, refit or passed
        nodes = set(stale)
        for level in range(1, len(self._centres)):
            nodes = {node // self._fan for node in nodes}
            for node in nodes:
                self._fit_parent(level, node)
        return refit

    def _fit_parent(self, level: int, node: int) -> None:
        children = slice(node * self._fan, (node + 1) * self._fan)
        centres = self._centres[level - 1][children].reshape(-1, self._width)
        weights = self._weights[level - 1][children].reshape(-1)
        if (points := self._slots.get((level, node))) is None:
            # A centre's place is its key: unlike its values, that does not move with each deletion.
            points = allocate(len(centres), centres)._replace(keys=np.arange(len(centres), dtype=np.uint64))
            self._slots[level, node] = points = points._replace(weights=weights) if self._settings.weighted else points
        members = weights.nonzero()[0].astype(np.uint32)
        points = points._replace(most_copies=_MOST_COPIES if weights.sum() <= _MOST_COPIES else 1.0)
        run = BestRun(LloydRun, self._settings, self._width, f"node{level}.{node}/")
        run.settle(FixedRows(points, members, fill(points, 0, centres)))
        self._centres[level][node], self._weights[level][node], self.n_iter = (run.centres, run.weights, run.n_iter)

    @property
    def centres(self) -> np.ndarray:
        return self._centres[-1][0]

    @property
    def weights(self) -> np.ndarray:
        return self._weights[-1][0]

    def memos(self) -> Memos:
        memos = {"n_iter": np.array([self.n_iter], np.int64)}
        for level, (centres, weights) in enumerate(zip(self._centres, self._weights, strict=True)):
            whole = weights.max() <= _MOST_COPIES and not (weights % 1).any()
            memos[f"{level}.centres"] = centres.copy()
            memos[f"{level}.counts"] = weights.astype(np.int64 if whole else np.float64)
        return memos

    def restore(self, memos: Memos) -> None:
        self._plant(len(memos["0.centres"]))
        self._stale, self.n_iter = set(), int(memos["n_iter"][0])
        for level, (centres, weights) in enumerate(zip(self._centres, self._weights, strict=True)):
            centres[:], weights[:] = memos[f"{level}.centres"], memos[f"{level}.counts"]
