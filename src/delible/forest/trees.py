"""Finished trees: what they predict, what drives them, and their saved form. None of it needs the memos."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from delible.compute.jit import inline, pinned
from delible.compute.simd import stack
from delible.compute.threads import split, spread
from delible.errors import InputError
from delible.forest.layout import KINDS, MORE, NODE, SET_UNIT, WHOLE, Table, goes_right, table_of

_BLOCK = 256  # rows that walk a tree side by side, so that none waits for memory alone
_BATCH = 16_384  # rows that visit every tree before the next rows start


class Predictor(NamedTuple):
    """Trees in one array. One that has no rows has no nodes, and no vote."""

    nodes: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    outputs: int
    categories: bool

    def table(self, values: np.ndarray) -> Table:
        """Rows to predict for, as the kernels take them."""
        if not self.sizes.any():
            raise InputError("No tree has a row, so the forest cannot predict. Add rows, or raise max_samples.")
        return table_of(np.require(values, "f" if np.can_cast(values.dtype, "f") else "d", ["C", "A"]), self.categories)

    def predict(self, values: np.ndarray, threads: int = 1) -> np.ndarray:
        """The trees' mean for each row, of shape (rows, outputs)."""
        table, starts, sums = self.table(values), self.starts[self.sizes > 0], np.zeros((len(values), self.outputs))

        def vote_on(part: slice) -> None:
            for first in range(part.start, part.stop, _BATCH):
                vote(table, np.arange(first, min(first + _BATCH, part.stop), dtype=np.uint32), self.nodes, starts, sums)

        spread(vote_on, split(len(values), 10 * len(starts), threads), threads)
        return sums / len(starts)

    def packed(self, width: int) -> dict[str, np.ndarray]:
        """The saved form: each tree's size, each node's code, and each value but the 1 of a leaf with one class."""
        codes, values = np.empty(self.sizes.sum(), np.int32), np.empty(self.sizes.sum())
        count = _pack(self.nodes, self.starts, self.sizes, codes, values)
        values.resize(count, refcheck=False)
        is_small = max(2 * width, KINDS * self.outputs) <= 2**15
        return {
            "sizes": self.sizes.copy(),
            "codes": codes.astype("<i2") if is_small else codes,
            "values": values,
        }

    def leaves(self, tree: int, table: Table, slots: np.ndarray) -> np.ndarray:
        """The node of each row's leaf, counted from the tree's root."""
        leaves = np.empty(len(slots), np.int64)
        _write_leaves(table, slots, self.nodes[self.starts[tree] :], leaves)
        return leaves

    def gains(self, tree: int, table: Table, slots: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How far each feature's splits lower the impurity of a tree's own rows, whose weights are whole numbers."""
        nodes = self.nodes[self.starts[tree] :][: self.sizes[tree]]
        masses = np.bincount(self.leaves(tree, table, slots), weights, len(nodes)).astype(np.float64, copy=False)
        gains = np.zeros(table.wide.shape[1])
        for output in range(self.outputs):
            _add_gains(nodes, output, masses, np.zeros(len(nodes)), gains)
        return gains


def unpacked(saved: Mapping[str, np.ndarray], width: int, outputs: int) -> Predictor:
    """The trees of a saved form. It is checked, since kernels do not check their indices."""
    sizes, codes = np.array(saved["sizes"], np.int64), np.array(saved["codes"], np.int32)
    values, nodes, starts = np.array(saved["values"], np.float64), np.empty(len(codes), NODE), sizes.cumsum() - sizes
    if not (
        sizes.ndim == codes.ndim == values.ndim == 1
        and ((sizes >= 0) & (sizes <= len(codes))).all()
        and sizes.sum() == len(codes)
        and -KINDS * outputs <= codes.min(initial=0) <= codes.max(initial=0) < 2 * width
        and _unpack(sizes, codes, values, nodes)
    ):
        raise InputError("The saved forest is damaged: its nodes do not make whole trees.")
    return Predictor(nodes, starts, sizes, outputs, bool(values.min(initial=0) < SET_UNIT))


@inline
def _kind(code: int) -> int:
    return (-1 - code) % KINDS if code < 0 else -1


@pinned
def _pack(nodes: np.ndarray, starts: np.ndarray, sizes: np.ndarray, codes: np.ndarray, values: np.ndarray) -> int:
    count = kept = 0
    for tree in range(len(starts)):
        for node in nodes[starts[tree] : starts[tree] + sizes[tree]]:
            codes[count], values[kept] = node.code, node.value
            count, kept = count + 1, kept + (_kind(node.code) != WHOLE)
    return kept


@pinned
def _unpack(sizes: np.ndarray, codes: np.ndarray, values: np.ndarray, nodes: np.ndarray) -> bool:
    """Until a split meets its right child, its `skip` leads back to the split that waited before it."""
    start = used = 0
    for size in sizes:
        waiting, kind, is_open = -1, -1, size > 0
        for at in range(size):
            node, code, previous = nodes[start + at], codes[start + at], kind
            kind = _kind(code)
            if not is_open or (kind != WHOLE and used == len(values)) or (previous == MORE and code >= 0):
                return False
            node.code, node.skip, node.value = code, 1, 1.0 if kind == WHOLE else values[used]
            used += kind != WHOLE
            if code >= 0:
                node.skip, waiting = waiting, at
            elif kind != MORE and waiting >= 0:
                parent = nodes[start + waiting]
                waiting, parent.skip = parent.skip, at + 1 - waiting
            elif kind != MORE:
                is_open = False
        if is_open:
            return False
        start += size
    return used == len(values)


@inline
def _descend(table: Table, nodes: np.ndarray, walkers: Any, places: Any, count: int) -> None:
    for _ in range(4):
        for turn in range(count):
            node = nodes[np.uint64(places[turn])]
            side = goes_right(table, walkers[turn], max(node.code, 0), node.value)
            places[turn] += (node.code >= 0) + (node.skip - 1) * side  # a leaf's skip is 1


@inline
def _find_leaves(table: Table, slots: np.ndarray, nodes: np.ndarray, root: int, leaves: Any) -> None:
    """Walk a block of rows down a level at a time, without a branch. Every few levels, drop those at a leaf."""
    rows, walkers, places, count = stack(256, np.int64), stack(256, np.int64), stack(256, np.int64), len(slots)
    for row in range(count):
        rows[row], walkers[row], places[row] = row, slots[row], root
    while count:
        if table.categories:  # each gets its own code, with no test in the loop
            _descend(Table(table.narrow, table.wide, True), nodes, walkers, places, count)
        else:
            _descend(Table(table.narrow, table.wide, False), nodes, walkers, places, count)
        left = 0
        for turn in range(count):
            row, walker, place = rows[turn], walkers[turn], places[turn]
            leaves[row], rows[left], walkers[left], places[left] = place, row, walker, place
            left += nodes[np.uint64(place)].code >= 0
        count = left


@pinned
def vote(table: Table, slots: np.ndarray, nodes: np.ndarray, starts: np.ndarray, sums: np.ndarray) -> None:
    """Add each tree's leaf, in turn, to these rows of `sums`."""
    leaves = stack(256, np.int64)
    for root in starts:
        for first in range(0, len(slots), _BLOCK):
            block = slots[first : first + _BLOCK]
            _find_leaves(table, block, nodes, root, leaves)
            for row in range(len(block)):
                at, kind = leaves[row], MORE
                while kind == MORE:
                    node = nodes[np.uint64(at)]
                    sums[block[row], np.uint64((-1 - node.code) // KINDS)] += node.value
                    at, kind = at + 1, _kind(node.code)


@pinned
def _write_leaves(table: Table, slots: np.ndarray, nodes: np.ndarray, leaves: np.ndarray) -> None:
    for first in range(0, len(slots), _BLOCK):
        _find_leaves(table, slots[first : first + _BLOCK], nodes, 0, leaves[first:])


@pinned
def _add_gains(nodes: np.ndarray, output: int, masses: np.ndarray, means: np.ndarray, gains: np.ndarray) -> None:
    """From the leaves up, find each node's weight and its mean of one output, and what its split gains in that."""
    for at in range(len(nodes) - 1, -1, -1):
        node = nodes[at]
        if node.code >= 0:
            left, right = at + 1, at + node.skip
            masses[at], step = masses[left] + masses[right], means[right] - means[left]
            means[at] = means[left] + step * (masses[right] / masses[at])
            gains[node.code >> 1] += masses[left] * (masses[right] / masses[at]) * step * step
        elif (-1 - node.code) // KINDS == output:
            means[at] = node.value
        elif _kind(node.code) == MORE:
            means[at] = means[at + 1]
