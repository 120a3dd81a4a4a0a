"""The rows in a leaf, and the additive model's mean over them.

Growing leaves a tree's rows in the order of their leaves, and changes keep them so. A leaf's rows are then a range,
which a bisection at each split above it finds.
"""

from typing import NamedTuple

import numpy as np

from delible.additive.optimum import Rows
from delible.compute.jit import pinned
from delible.compute.simd import prefetch
from delible.forest.changes import is_member
from delible.forest.grower import Grower
from delible.forest.layout import NODES, Table, goes_right

_FEW = 16  # rows that are fetched from memory side by side


class Leaves(NamedTuple):
    """The distinct leaves of one tree that some rows fall in."""

    of_rows: np.ndarray  # each row's, among these
    places: np.ndarray  # each one's node, and where its rows start and stop in the tree's order


def leaves_of(grower: Grower, tree: int, queries: Table, slots: np.ndarray) -> Leaves:
    nodes = grower.trees.nodes[tree, : grower.trees.sizes[tree, NODES]]
    of_rows, places = np.zeros(len(slots), np.int64), np.zeros((len(slots), 3), np.int64)
    count = _locate(
        queries, slots, grower.table, grower.members(tree), nodes, np.zeros(len(nodes), np.int32), of_rows, places
    )
    return Leaves(of_rows, places[:count])


def leaf_means(grower: Grower, tree: int, leaves: Leaves, rows: Rows, effects: np.ndarray) -> np.ndarray:
    """The weighted mean, over each leaf's rows, of the sum of their effects. Those are whole numbers."""
    means = np.empty(len(leaves.places))
    _average(grower.members(tree), leaves.places, rows, effects, means)
    return means


def sort_rows(grower: Grower) -> None:
    """Put the rows of trees that were loaded in the order of their leaves."""
    predictor = grower.predictor()
    for tree in np.flatnonzero(predictor.sizes).tolist():
        slots = grower.members(tree)
        slots[:] = slots[predictor.leaves(tree, grower.table, slots).argsort(kind="stable")]


def membership(keys: np.ndarray, id_hashes: np.ndarray, share: float) -> np.ndarray:
    """Whether the tree of each key has each person."""
    has = np.empty((len(keys), len(id_hashes)), np.bool_)
    _find_members(keys, id_hashes, share, has)
    return has


@pinned
def _find_members(keys: np.ndarray, id_hashes: np.ndarray, share: float, has: np.ndarray) -> None:
    for tree in range(len(keys)):
        for row in range(len(id_hashes)):
            has[tree, row] = is_member(id_hashes[row], keys[tree], share)


@pinned
def _locate(
    queries: Table,
    slots: np.ndarray,
    table: Table,
    order: np.ndarray,
    nodes: np.ndarray,
    known: np.ndarray,
    of_rows: np.ndarray,
    places: np.ndarray,
) -> int:
    """`known` is filled in on the way: where a split's right child starts, or a leaf's number plus 1."""
    count = 0
    for row in range(len(slots)):
        at, start, stop = 0, 0, len(order)
        while nodes[at].code >= 0:
            code, value = nodes[at].code, nodes[at].value
            if not known[at]:
                low, high = start + 1, stop - 1  # neither side is empty
                while low < high:
                    middle = (low + high) >> 1
                    low, high = (low, middle) if goes_right(table, order[middle], code, value) else (middle + 1, high)
                known[at] = low
            if goes_right(queries, slots[row], code, value):
                at, start = at + nodes[at].skip, known[at]
            else:
                at, stop = at + 1, known[at]
        if not known[at]:
            places[count, 0], places[count, 1], places[count, 2] = at, start, stop
            known[at] = count = count + 1
        of_rows[row] = known[at] - 1
    return count


@pinned
def _average(order: np.ndarray, places: np.ndarray, rows: Rows, effects: np.ndarray, means: np.ndarray) -> None:
    for leaf in range(len(places)):
        prefetch(order, places[min(leaf + 8, len(places) - 1), 1])
        ahead = places[min(leaf + 4, len(places) - 1)]
        for slot in order[ahead[1] : min(ahead[2], ahead[1] + _FEW)]:
            prefetch(rows.codes, slot * rows.codes.shape[1])
            prefetch(rows.weights, slot)
        total = weight = 0
        for slot in order[places[leaf, 1] : places[leaf, 2]]:
            codes, own = rows.codes[slot], 0
            for column in range(len(codes)):
                own += effects[np.uint64(rows.starts[column]) + codes[column]]
            total, weight = total + own * rows.weights[slot], weight + rows.weights[slot]
        means[leaf] = total / weight
