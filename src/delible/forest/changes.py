"""Which rows a tree has, and noting a row that comes or goes.

A row is routed by the splits as they are. On its way it amends each memo and marks each node, which `growth` then
visits. A memo is marked stale if the change might move its candidates, their grids or its scales.
"""

import numpy as np

from delible.compute.jit import helper, inline, pinned
from delible.compute.simd import as_index, stack
from delible.exact.keys import branch, mix, uniform
from delible.forest.grid import cells_of, draw, undo_draws
from delible.forest.lanes import LANES, move, store
from delible.forest.layout import (
    AT_HIGH,
    AT_LOW,
    CATEGORY_ZONE,
    CHANNEL,
    EXTREMES,
    FACTOR,
    FEATURE,
    FOUND,
    HIGH,
    HISTOGRAMS,
    HOLDERS,
    LEFT_ROWS,
    LINKS,
    LOW,
    NODES,
    ROWS,
    STALE,
    TOTALS,
    ZONE,
    Draws,
    Rules,
    Table,
    Trees,
    category_cell,
    cell_offset,
    goes_right,
    lane_of,
    value_at,
)
from delible.forest.summaries import add_amounts, values_of, weight_unit, weighted_target, whole_weight


@inline
def is_member(id_hash: np.uint64, key: np.uint64, share: float) -> bool:
    """Whether a person's rows are in the tree that has this key."""
    return uniform(mix(id_hash ^ key)) <= share


@pinned
def deal_rows(id_hashes: np.ndarray, slots: np.ndarray, share: float, trees: Trees) -> None:
    """Give each empty tree its rows."""
    for tree in range(len(trees.keys)):
        count, key, order = 0, trees.keys[tree], trees.order[tree]
        for slot in slots:
            order[np.uint64(count)] = slot
            count += is_member(id_hashes[slot], key, share)
        trees.sizes[tree, ROWS] = count


@inline
def _amend_extremes(memo: np.ndarray, target: float, weight: float, sign: int) -> bool:
    for at, value in enumerate((-target, target, weight)):
        memo[HOLDERS + at] += sign * (value == memo[EXTREMES + at])
        if value > memo[EXTREMES + at] or not memo[HOLDERS + at]:
            return False
    return True


@inline
def _is_empty(memo: np.ndarray, cell: int, rules: Rules) -> bool:
    for channel in range(rules.channels):
        if memo[cell + channel * CHANNEL]:
            return False
    return True


@helper
def _amend(memo: np.ndarray, table: Table, slot: int, target: float, weight: float, sign: int, rules: Rules) -> bool:
    """Add a row to a memo, or take it out. Returns whether the memo still stands."""
    if not _amend_extremes(memo, target, weight, sign):
        return False
    weight = amount = whole_weight(weight, weight_unit(memo[EXTREMES + 2]))
    if rules.regression:
        amount = np.rint(weighted_target(target, weight, -memo[EXTREMES], memo[EXTREMES + 1]))
    add_amounts(memo, TOTALS, 1, rules, target, sign * weight, sign * amount, float(sign))
    cells = stack(4, np.float64)
    for candidate in range(as_index(memo[FOUND])):
        at, lane = lane_of(rules, candidate), candidate % LANES
        if lane == 0:
            features = memo[at + FEATURE :]
            columns = as_index(features[0]), as_index(features[1]), as_index(features[2]), as_index(features[3])
            values = values_of(table, slot, columns)
            store(cells, 0, cells_of(values, memo, at))
        value = value_at(table, slot, as_index(memo[at + FEATURE]))
        memo[at + AT_LOW] += sign * (value == memo[at + LOW])
        memo[at + AT_HIGH] += sign * (value == memo[at + HIGH])
        if value < memo[at + LOW] or value > memo[at + HIGH] or not memo[at + AT_LOW] or not memo[at + AT_HIGH]:
            return False
        if memo[at + ZONE] == CATEGORY_ZONE:
            cell = at + HISTOGRAMS + cell_offset(category_cell(value, as_index(memo[at + FACTOR])), rules)
        else:
            cell = at + HISTOGRAMS + as_index(cells[lane]) * LANES
        add_amounts(memo, cell, CHANNEL, rules, target, sign * weight, sign * amount, float(sign))
        if np.isnan(value) and _is_empty(memo, cell, rules):  # the feature may now be constant
            return False
    return True


@helper
def _stay_constant(
    memo: np.ndarray, table: Table, slot: int, other: int, key: np.uint64, rules: Rules, draws: Draws
) -> bool:
    """Whether a new row is like another of the node's in each feature that was passed over as constant."""
    found, turn, alike = 0, 0, True
    while alike and found < rules.candidates and turn < len(draws.features):
        feature, turn = draw(draws, key, turn)[0], turn + 1
        if found < memo[FOUND] and feature == memo[lane_of(rules, found) + FEATURE]:
            found += 1
        else:
            new, old = value_at(table, slot, feature), value_at(table, other, feature)
            alike = new == old or (np.isnan(new) and np.isnan(old))
    undo_draws(draws, turn)
    return alike


@inline
def _reorder(order: np.ndarray, count: int, start: int, slot: int, sign: int) -> None:
    """Put a slot in at `start`, or take it out from where it is, at or after `start`."""
    if sign > 0:
        move(order, start + 1, order, start, count - start)
        order[start] = slot
    else:
        while order[np.uint64(start)] != slot:
            start += 1
        move(order, start, order, start + 1, count - start - 1)


@inline
def _drop(order: np.ndarray, count: int, going: np.ndarray) -> None:
    kept = 0
    for at in range(count):
        slot = order[np.uint64(kept)] = order[at]
        kept += not going[slot]


@pinned
def note_rows(
    table: Table,
    outcomes: np.ndarray,
    id_hashes: np.ndarray,
    slots: np.ndarray,
    sign: int,
    going: np.ndarray,
    share: float,
    trees: Trees,
    rules: Rules,
    draws: Draws,
) -> None:
    """Note rows of some weight that come (+1) or go (−1), in each tree that has them.

    If `going` is not empty it marks those slots, and each tree's order loses them all in one pass.
    """
    for tree in range(len(trees.keys)):
        sizes, nodes, order, links = trees.sizes[tree], trees.nodes[tree], trees.order[tree], trees.links[tree]
        had = sizes[ROWS]
        for slot in slots:
            key, at, start, memo = trees.keys[tree], 0, 0, links[0]
            if not outcomes[slot, 1] or not is_member(id_hashes[slot], key, share):
                continue
            while sizes[NODES]:
                node = nodes[at]
                node.skip = -abs(node.skip)
                if node.code < 0:
                    break
                side = as_index(goes_right(table, slot, node.code, node.value))
                if memo:
                    sums, link = trees.memos[tree, memo], memo * LINKS
                    links[link + STALE] = (
                        links[link + STALE]
                        or not (sign < 0 or _stay_constant(sums, table, slot, order[start], key, rules, draws))
                        or not _amend(sums, table, slot, outcomes[slot, 0], outcomes[slot, 1], sign, rules)
                    )
                    start += side * links[link + LEFT_ROWS]
                    links[link + LEFT_ROWS] += sign * (1 - side)
                    key, memo = branch(key, side), links[link + side]
                at += -node.skip if side else 1
            if not len(going):
                _reorder(order, sizes[ROWS], start, slot, sign)
            sizes[ROWS] += sign
        if len(going):
            _drop(order, had, going)
