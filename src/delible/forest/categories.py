"""Splits on categories, which gather those of like outcome on one side.

A keyed hash deals a node's categories to 32 cells, and its blanks have one more. The cells are sorted by their mean
outcome, and the split is the best cut of that order. Each node has its own hash, so categories that share a cell are
parted further down. No list of categories is kept, so one that vanishes leaves nothing behind.
"""

from typing import Any

import numpy as np

from delible.compute.jit import helper, inline
from delible.compute.simd import as_index, stack
from delible.forest.lanes import LANES
from delible.forest.layout import (
    BLANK,
    CATEGORY_CELLS,
    CHANNEL,
    EXTREMES,
    FACTOR,
    FEATURE,
    HISTOGRAMS,
    SET_UNIT,
    TOTALS,
    Rules,
    cell_offset,
)
from delible.forest.summaries import weight_unit, whole_weight


@inline
def _sorting_channel(summary: np.ndarray, salt: int, rules: Rules) -> int:
    """A regression's target, or a keyed one of the classes that the node has."""
    present = 0
    for channel in range(rules.outputs):
        present += summary[TOTALS + channel] > 0
    turn = salt % present
    for channel in range(rules.outputs):
        turn -= summary[TOTALS + channel] > 0
        if turn < 0:
            return channel
    return 0


@inline
def _sort_cells(summary: np.ndarray, at: int, rules: Rules, weights: Any, total: float, cells: Any) -> int:
    """List the occupied cells by their mean, and count them. Each is smoothed by one row at the node's mean."""
    channel, means, count = _sorting_channel(summary, as_index(summary[at + FACTOR]), rules), stack(33, np.float64), 0
    one_row = whole_weight(summary[EXTREMES + 2], weight_unit(summary[EXTREMES + 2]))
    prior, sums = summary[TOTALS + channel] / total * one_row, at + HISTOGRAMS + channel * CHANNEL
    for cell in range(CATEGORY_CELLS + 1):
        weight = _weight_in(weights, cell, at)
        if weight:
            mean, place = (summary[np.uint64(sums + cell_offset(cell, rules))] + prior) / (weight + one_row), count
            while place and means[place - 1] > mean:
                means[place], cells[place], place = means[place - 1], cells[place - 1], place - 1
            means[place], cells[place], count = mean, cell, count + 1
    return count


@inline
def _weight_in(weights: Any, cell: int, at: int) -> float:
    return weights[(cell + (cell >= BLANK)) * LANES + at % LANES]


@helper
def best_set(summary: np.ndarray, at: int, rules: Rules, weights: Any, total: float) -> tuple[float, float]:
    """The best score of the lane at `at`, or −1, and a bit for each cell that goes right.

    Empty cells go the heavier way. `weights` has both halves of the group's, one after the other.
    """
    cells, lefts, rights = stack(33, np.int64), stack(33, np.float64), stack(33, np.float64)
    cuts = _sort_cells(summary, at, rules, weights, total, cells) - 1
    for cut in range(cuts):
        lefts[cut] = rights[cut] = 0.0
    for channel in range(rules.outputs):
        whole = summary[TOTALS + channel]
        if whole:
            left = 0.0
            for cut in range(cuts):
                left += summary[np.uint64(at + HISTOGRAMS + channel * CHANNEL + cell_offset(cells[cut], rules))]
                lefts[cut] += left * left
                rights[cut] += (whole - left) * (whole - left)

    counts, lightest = at + HISTOGRAMS + (rules.channels - 1) * CHANNEL, rules.min_weight
    best, chosen, left, rows, passed, occupied = -1.0, 0, 0.0, 0.0, 0, 0
    lightest *= weight_unit(summary[EXTREMES + 2])
    for cut in range(cuts + 1):
        occupied |= 1 << cells[cut]
    for cut in range(cuts):
        left, passed = left + _weight_in(weights, cells[cut], at), passed | 1 << cells[cut]
        right = total - left
        if rules.min_leaf > 1:
            rows += summary[np.uint64(counts + cell_offset(cells[cut], rules))]
            if min(rows, summary[TOTALS + rules.channels - 1] - rows) < rules.min_leaf:
                continue
        score = (lefts[cut] * right + rights[cut] * left) / (left * right)
        if score > best and min(left, right) >= lightest:
            best, chosen = score, (occupied if left > right else (2 << CATEGORY_CELLS) - 1) ^ passed
    return best, float(chosen)


@inline
def set_split(summary: np.ndarray, at: int, right: int) -> tuple[int, float]:
    """The code and the value of the split that sends these cells right."""
    word = 2**52 | as_index(summary[at + FACTOR]) << CATEGORY_CELLS | right & (2**CATEGORY_CELLS - 1)
    return 2 * as_index(summary[at + FEATURE]) + 1 - (right >> CATEGORY_CELLS), word * SET_UNIT
