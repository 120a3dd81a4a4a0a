"""The arrays that a forest's kernels share.

**Nodes** are in preorder, with no gaps, so they show nothing of a tree's history. A split's left child is the next
node, and its right child is `skip` nodes on. A leaf is a run of nodes: one for each class that it holds, with that
class's share as the value, or a single one with a regression's mean. A negative `skip` marks changed rows.
A split's value is its threshold. A split on categories has a value far below any threshold, whose low 52 bits hold its
hash's salt, and a bit for each cell that goes right.

A **summary** is all that the choice of a node's split depends on. After a header come the candidate features, in groups
of four lanes: first their grids, then a histogram of 17 cells for each *channel*. The channels are the weight of each
class, or a regression's weighted target and its weight; and, if leaves have a least size, the count of rows. Every sum
is of whole numbers below 2⁵³, so it is exact. In a forest with categories, a group has its histograms twice, since a
lane of categories takes 33 cells.

A **memo** is the summary of a large node, kept so that a change need not read the node's rows. The rows of a node with
a memo are in order, left child first. A node without one has no memo below it, and its rows are in any order.
"""

import math
import mmap
from typing import Any, NamedTuple

import numpy as np

from delible.compute.jit import inline
from delible.compute.simd import as_bits
from delible.exact.keys import branch
from delible.forest.lanes import LANES

NODE = np.dtype([("value", np.float64), ("code", np.int32), ("skip", np.int32)], align=True)
# A split's code is 2 × its feature, plus 1 if blanks go left. A leaf's is −1 − (3 × its class + one of these):
KINDS = 3
WHOLE, LAST, MORE = range(KINDS)  # the leaf's only class, whose share is 1; the end of any other leaf; not yet the end
NO_SPLIT = -1

# The header: the greatest −target, target and weight; how many rows hold each; the candidates; each channel's total.
EXTREMES, HOLDERS, FOUND, TOTALS = 0, 3, 6, 7
# A group: each lane's grid (see `grid.py`); its feature; its least and greatest value, and how many rows hold each.
ZONE, FACTOR, OFFSET, FIRST, FEATURE, LOW, HIGH, AT_LOW, AT_HIGH, HISTOGRAMS = range(0, 10 * LANES, LANES)
BLANK = 16  # the last cell
CHANNEL = (BLANK + 1) * LANES
# A lane of categories has this for its zone, and its salt for its factor. Its blanks come after its other cells.
CATEGORY_ZONE, CATEGORY_CELLS, SALTS = -2.0, 32, 2**20
SET_UNIT = -(2.0**400)  # a split on categories has a 53-bit multiple of this as its value

# A memo's links: its children's memos (0 for none), the left child's rows, and whether its grids may have moved.
LEFT_ROWS, STALE, LINKS = 2, 3, 4  # memo 0 is unused, and its first link leads to the root's
# A tree's sizes.
NODES, ROWS, FREE = range(3)


class Rules(NamedTuple):
    candidates: int
    outputs: int  # the classes, or 1
    regression: bool
    categories: bool  # whether any feature holds them
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight: float
    memo_rows: int  # the least for which a node has a memo
    channels: int
    header: int  # lengths within a summary
    group: int
    length: int


class Table(NamedTuple):
    """Rows in one of two arrays, so that one compiled kernel serves both types. The other is empty."""

    narrow: np.ndarray
    wide: np.ndarray
    categories: bool  # whether a split may be on categories


class Trees(NamedTuple):
    """Each array has a row for each tree."""

    keys: np.ndarray
    sizes: np.ndarray
    nodes: np.ndarray
    order: np.ndarray  # the slots of the tree's rows
    memos: np.ndarray
    links: np.ndarray
    free: np.ndarray  # a stack of unused memos


class Draws(NamedTuple):
    """A shuffle of the features, in progress, and those known to be constant in the node."""

    features: np.ndarray
    swaps: np.ndarray
    is_constant: np.ndarray
    constants: np.ndarray
    is_category: np.ndarray


class Scratch(NamedTuple):
    """One thread's working space. Kernels wipe what they put there of the rows."""

    summary: np.ndarray
    values: np.ndarray  # four of each row of a node
    amounts: np.ndarray  # each row's target, its weight, and what it adds to its channel
    slots: np.ndarray
    nodes: np.ndarray
    tasks: np.ndarray


def blank(dtype: Any, *shape: int) -> np.ndarray:
    """Zeros that take memory only where they are written, and that go back to the system, not the heap, when freed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY))


def table_of(values: np.ndarray, categories: bool) -> Table:
    """A read-only view of C-contiguous float32 or float64 rows."""
    arrays = [values.view() if values.dtype == kind else np.empty((0, values.shape[1]), kind) for kind in "fd"]
    for array in arrays:
        array.flags.writeable = False
    return Table(arrays[0], arrays[1], categories)


@inline
def lane_of(rules: Rules, candidate: int) -> int:
    """Where a candidate's lane starts in a summary."""
    return rules.header + candidate // LANES * rules.group + candidate % LANES


@inline
def value_at(table: Table, row: int, feature: int) -> float:
    at = np.uint64(row), np.uint64(feature)
    return np.float64(table.narrow[at]) if len(table.narrow) else table.wide[at]


@inline
def category_cell(value: float, salt: int) -> int:
    cell = int(np.int64(branch(np.uint64(as_bits(value + 0.0)), salt) >> np.uint64(59)))
    return cell if value == value else CATEGORY_CELLS


@inline
def cell_offset(cell: int, rules: Rules) -> int:
    """How far a cell of categories is from its lane's first."""
    return cell * LANES + (cell >= BLANK) * (rules.channels * CHANNEL - BLANK * LANES)


@inline
def goes_right(table: Table, row: int, code: int, threshold: float) -> bool:
    value = value_at(table, row, code >> 1)
    right = (value >= threshold) | ((value != value) & (code & 1 == 0))
    if not table.categories:
        return right
    word, is_set = as_bits(threshold), threshold < SET_UNIT  # Both answers are worked out: a branch costs more.
    cells = word & (2**CATEGORY_CELLS - 1) | (~code & 1) << CATEGORY_CELLS
    cell = category_cell(value, word >> CATEGORY_CELLS & (SALTS - 1))
    return (cells << 1 | right) >> ((cell + 1) & -np.int64(is_set)) & 1 == 1
