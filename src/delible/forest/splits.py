"""Choosing a node's split, or writing its leaf, from its summary.

The best split has the greatest sum, over both sides and all outputs, of (the side's sum)² / (the side's weight), which
is the least Gini impurity or squared error. Every operation is in a fixed order, and the first of equals wins.
"""

from typing import Any

import numpy as np

from delible.compute.jit import helper, inline
from delible.compute.simd import as_index, differ, if_less, stack
from delible.forest.categories import best_set, set_split
from delible.forest.grid import threshold_at
from delible.forest.lanes import LANES, load, splat, store
from delible.forest.layout import (
    BLANK,
    CATEGORY_ZONE,
    CHANNEL,
    EXTREMES,
    FEATURE,
    FOUND,
    HISTOGRAMS,
    KINDS,
    LAST,
    MORE,
    NO_SPLIT,
    TOTALS,
    WHOLE,
    ZONE,
    Rules,
    lane_of,
)
from delible.forest.summaries import TARGET_STEPS, weight_unit, weighted_target

_CUTS = BLANK * LANES  # a cut follows each cell but the blanks'


@inline
def sum_weights(summary: np.ndarray, group: int, rules: Rules, weights: Any, half: int) -> float:
    """Write the weight in each cell of a group's first or second histograms, and return the node's."""
    first, cells = half * CHANNEL, group + HISTOGRAMS + half * rules.channels * CHANNEL
    for at in range(0, CHANNEL, LANES):
        store(weights, first + at, splat(0.0))
    total = 0.0
    for channel in range(rules.regression, rules.outputs + rules.regression):
        if summary[TOTALS + channel]:
            total += summary[TOTALS + channel]
            for at in range(0, CHANNEL, LANES):
                store(weights, first + at, load(weights, first + at) + load(summary, cells + channel * CHANNEL + at))
    return total


@inline
def _sum_squares(summary: np.ndarray, group: int, rules: Rules, blanks_left: Any, squares: Any) -> None:
    """For each cut, the squared sums to its left, over all outputs; and after those, the same to its right."""
    for at in range(0, 2 * _CUTS, LANES):
        store(squares, at, splat(0.0))
    for channel in range(rules.outputs):
        total = summary[TOTALS + channel]
        if total:
            cells = group + HISTOGRAMS + channel * CHANNEL
            left = load(summary, cells + _CUTS) * blanks_left
            for at in range(0, _CUTS, LANES):
                left = left + load(summary, cells + at)
                right = splat(total) - left
                store(squares, at, load(squares, at) + left * left)
                store(squares, _CUTS + at, load(squares, _CUTS + at) + right * right)


@inline
def _best_cuts(summary: np.ndarray, group: int, rules: Rules, weights: Any, total: float) -> tuple[Any, Any]:
    """Each lane's best score, or −1, and its cut: the last cell on the left, plus 16 if the blanks are there too."""
    squares, best, cuts = stack(128, np.float64), splat(-1.0), splat(0.0)
    counts, least = group + HISTOGRAMS + (rules.channels - 1) * CHANNEL, splat(float(rules.min_leaf))
    lightest = splat(rules.min_weight * weight_unit(summary[EXTREMES + 2]))
    for side in range(1 + differ(load(weights, _CUTS), splat(0.0))):
        blanks_left = splat(float(side))
        _sum_squares(summary, group, rules, blanks_left, squares)
        left, rows = load(weights, _CUTS) * blanks_left, load(summary, counts + _CUTS) * blanks_left
        for cut in range(BLANK):
            at = cut * LANES
            left = left + load(weights, at)
            right = splat(total) - left
            # An empty side gives NaN, which never wins.
            score = (load(squares, at) * right + load(squares, _CUTS + at) * left) / (left * right)
            if rules.min_leaf > 1:
                rows = rows + load(summary, counts + at)
                others = splat(summary[TOTALS + rules.channels - 1]) - rows
                score = if_less(if_less(rows, others, rows, others), least, best, score)
            if rules.min_weight:
                score = if_less(if_less(left, right, left, right), lightest, best, score)
            cuts = if_less(best, score, splat(float(side * BLANK + cut)), cuts)
            best = if_less(best, score, score, best)
    return best, cuts


@inline
def _split_at(summary: np.ndarray, at: int, cut: int, weights: Any, total: float) -> tuple[int, float]:
    """The threshold is the line midway between occupied cells. If the node has no blank, they go the heavier way."""
    lane, last = at % LANES, cut % BLANK
    left, following = 0.0, BLANK
    for cell in range(BLANK - 1, -1, -1):
        weight = weights[cell * LANES + lane]
        left += weight * (cell <= last)
        following = cell if (weight > 0) & (cell > last) else following
    blanks_left = cut >= BLANK if weights[_CUTS + lane] else left > total - left
    code = 2 * as_index(summary[at + FEATURE]) + blanks_left
    if following == BLANK:
        return code, np.inf
    middle = (last + 1 + following) >> 1
    return code, threshold_at(middle, summary, at)


@helper
def choose(summary: np.ndarray, rules: Rules) -> tuple[int, float]:
    """The best split's code and threshold, or `NO_SPLIT`."""
    weights, best_weights, lanes = stack(136, np.float64), stack(68, np.float64), stack(8, np.float64)
    best, place, cut, total = -1.0, 0, 0.0, 0.0
    for first in range(0, as_index(summary[FOUND]), LANES):
        group = lane_of(rules, first)
        total = sum_weights(summary, group, rules, weights, 0)
        scores, cuts = _best_cuts(summary, group, rules, weights, total)
        store(lanes, 0, scores)
        store(lanes, LANES, cuts)
        if rules.categories:
            sum_weights(summary, group, rules, weights, 1)
        for lane in range(LANES):
            if summary[group + ZONE + lane] == CATEGORY_ZONE:
                lanes[lane], lanes[LANES + lane] = best_set(summary, group + lane, rules, weights, total)
            if lanes[lane] > best:
                best, place, cut = lanes[lane], group + lane, lanes[LANES + lane]
        if place >= group:
            for at in range(0, CHANNEL, LANES):
                store(best_weights, at, load(weights, at))
    if best < 0:
        return NO_SPLIT, 0.0
    if summary[place + ZONE] == CATEGORY_ZONE:
        return set_split(summary, place, as_index(cut))
    return _split_at(summary, place, as_index(cut), best_weights, total)


@inline
def put(nodes: np.ndarray, at: int, code: int, value: float) -> None:
    node = nodes[np.uint64(at)]
    node.code, node.value, node.skip = code, value, 1


@inline
def _mean(summary: np.ndarray, amounts: np.ndarray, count: int) -> float:
    """What rounding took from each weighted target is summed too, as a second whole digit."""
    low, high, rest = -summary[EXTREMES], summary[EXTREMES + 1], 0.0
    for row in range(count):
        rest += np.rint((weighted_target(amounts[row, 0], amounts[row, 1], low, high) - amounts[row, 2]) * 2.0**26)
    return low + (summary[TOTALS] + rest * 2.0**-26) / (summary[TOTALS + 1] * TARGET_STEPS) * (high - low)


@inline
def write_leaf(summary: np.ndarray, amounts: np.ndarray, count: int, rules: Rules, nodes: np.ndarray, at: int) -> int:
    """Write the leaf of `count` tallied rows, and return where it ends."""
    high = summary[EXTREMES + 1]
    is_pure = -summary[EXTREMES] == high
    if rules.regression:
        put(nodes, at, -1 - LAST, high if is_pure else _mean(summary, amounts, count))
    elif is_pure:
        put(nodes, at, -1 - (KINDS * as_index(high) + WHOLE), 1.0)
    else:
        total = 0.0
        for output in range(rules.outputs):
            total += summary[TOTALS + output]
        for output in range(as_index(high)):
            if summary[TOTALS + output]:
                put(nodes, at, -1 - (KINDS * output + MORE), summary[TOTALS + output] / total)
                at += 1
        put(nodes, at, -1 - (KINDS * as_index(high) + LAST), summary[TOTALS + as_index(high)] / total)
    return at + 1
