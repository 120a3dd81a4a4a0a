"""Summing a node's rows into its summary.

Weights and targets are rounded to whole numbers, on scales that come from the node's own extremes. Their sums are
then exact in any order, and taking a row out leaves no residue.
"""

from typing import Any

import numpy as np

from delible.compute.jit import helper, inline
from delible.compute.simd import as_bits, as_index, from_bits, if_less, stack
from delible.forest.grid import cells_of, draw, fit_grids, undo_draws
from delible.forest.lanes import LANES, clear, gather, load, splat, store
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
    LOW,
    SALTS,
    TOTALS,
    ZONE,
    Draws,
    Rules,
    Scratch,
    Table,
    category_cell,
    cell_offset,
    lane_of,
)

#: A target's place in its node's range, times its weight, is rounded to one of this many steps for each unit of weight.
TARGET_STEPS = 64.0


@inline
def weight_unit(heaviest: float) -> float:
    """The power of two that takes the heaviest weight to at least 2¹⁹ and under 2²⁰."""
    return from_bits((2046 + 19 - max(as_bits(heaviest) >> 52, 64)) << 52)


@inline
def whole_weight(weight: float, unit: float) -> float:
    return max(np.ceil(weight * unit), 1.0)


@inline
def weighted_target(target: float, weight: float, low: float, high: float) -> float:
    return (target - low) / (high - low) * weight * TARGET_STEPS


@inline
def add_amounts(
    sums: np.ndarray, at: int, stride: int, rules: Rules, target: float, weight: float, amount: float, count: float
) -> None:
    """Add a row to each channel that it counts in. The channels are `stride` apart, from `at` on."""
    sums[np.uint64(at + (0 if rules.regression else np.int64(target)) * stride)] += amount
    if rules.regression:
        sums[np.uint64(at + stride)] += weight
    if rules.min_leaf > 1:
        sums[np.uint64(at + (rules.channels - 1) * stride)] += count


@inline
def tally(outcomes: np.ndarray, slots: np.ndarray, rules: Rules, summary: np.ndarray, amounts: np.ndarray) -> bool:
    """Write the rows' amounts, and the header's extremes and totals. Returns whether the targets differ."""
    low, high, heaviest = np.inf, -np.inf, 0.0
    for row in range(len(slots)):
        target, weight = outcomes[slots[row], 0], outcomes[slots[row], 1]
        amounts[row, 0], amounts[row, 1] = target, weight
        low, high, heaviest = min(low, target), max(high, target), max(heaviest, weight)
    summary[EXTREMES], summary[EXTREMES + 1], summary[EXTREMES + 2] = -low, high, heaviest
    if low == high:
        return False
    clear(summary, TOTALS, rules.channels)
    unit = weight_unit(heaviest)
    for row in range(len(slots)):
        target, weight = amounts[row, 0], whole_weight(amounts[row, 1], unit)
        amount = np.rint(weighted_target(target, weight, low, high)) if rules.regression else weight
        amounts[row, 1], amounts[row, 2] = weight, amount
        add_amounts(summary, TOTALS, 1, rules, target, weight, amount, 1.0)
    return True


@inline
def count_holders(outcomes: np.ndarray, slots: np.ndarray, summary: np.ndarray) -> None:
    lowest = highest = heaviest = 0
    for slot in slots:
        lowest += -outcomes[slot, 0] == summary[EXTREMES]
        highest += outcomes[slot, 0] == summary[EXTREMES + 1]
        heaviest += outcomes[slot, 1] == summary[EXTREMES + 2]
    summary[HOLDERS], summary[HOLDERS + 1], summary[HOLDERS + 2] = lowest, highest, heaviest


@inline
def values_of(table: Table, slot: int, features: Any) -> Any:
    at = slot * table.wide.shape[1]
    return gather(table.narrow, at, features) if len(table.narrow) else gather(table.wide, at, features)


@inline
def _read(table: Table, slots: np.ndarray, features: Any, values: np.ndarray, grids: Any) -> Any:
    """Copy four features of the rows, and note their least and greatest. Returns sums that are NaN given a blank."""
    lows, highs, sums = splat(np.inf), splat(-np.inf), splat(0.0)
    for row in range(len(slots)):
        lanes = values_of(table, slots[row], features)
        store(values, row * LANES, lanes)
        lows, highs, sums = if_less(lanes, lows, lanes, lows), if_less(highs, lanes, lanes, highs), sums + lanes
    store(grids, LOW, lows)
    store(grids, HIGH, highs)
    return sums


@inline
def _count_at_ends(values: np.ndarray, count: int, grids: Any) -> None:
    lows, highs, one = load(grids, LOW), load(grids, HIGH), splat(1.0)
    present = above = below = zero = splat(0.0)
    for row in range(count):
        lanes = load(values, row * LANES)
        present = present + if_less(lanes, splat(np.inf), one, zero)
        above, below = above + if_less(lows, lanes, one, zero), below + if_less(lanes, highs, one, zero)
    store(grids, AT_LOW, present - above)
    store(grids, AT_HIGH, present - below)


@inline
def _open_group(summary: np.ndarray, at: int, rules: Rules) -> None:
    """Most nodes hold few of the classes, and the others' histograms are never read."""
    clear(summary, at, HISTOGRAMS)
    for channel in range(rules.channels):
        if summary[TOTALS + channel]:
            clear(summary, at + HISTOGRAMS + channel * CHANNEL, CHANNEL)
            if rules.categories:
                clear(summary, at + HISTOGRAMS + (rules.channels + channel) * CHANNEL, CHANNEL)


@inline
def _hash_cells(
    values: np.ndarray, first: int, rows: int, lane: int, grids: Any, places: Any, rules: Rules, cells: Any
) -> None:
    salt, place = as_index(grids[FACTOR + lane]), as_index(places[lane])
    for row in range(rows):
        cell = category_cell(values[np.uint64((first + row) * LANES + lane)], salt)
        cells[row * LANES + lane] = place + cell_offset(cell, rules)


@inline
def _add_rows(scratch: Scratch, count: int, rules: Rules, grids: Any, places: Any, live: Any, taken: int) -> None:
    """Add the rows that were read to the histograms at `places`, for the `taken` lanes that `live` lists."""
    cells, amounts = stack(256, np.int32), scratch.amounts
    # Cells are found for 64 rows at a time: an addition whose address comes late would hold up all that follow it.
    for first in range(0, count, 64):
        rows = min(64, count - first)
        for row in range(rows):
            lanes = cells_of(load(scratch.values, (first + row) * LANES), grids, 0)
            store(cells, row * LANES, lanes * splat(float(LANES)) + load(places, 0))
        for lane in range(taken * rules.categories):
            if grids[ZONE + live[lane]] == CATEGORY_ZONE:
                _hash_cells(scratch.values, first, rows, live[lane], grids, places, rules, cells)
        for row in range(rows):
            at = np.uint64(first + row)
            target, weight, amount = amounts[at, 0], amounts[at, 1], amounts[at, 2]
            for lane in range(taken):
                cell = cells[row * LANES + live[lane]]
                add_amounts(scratch.summary, cell, CHANNEL, rules, target, weight, amount, 1.0)


@helper
def scan(
    table: Table, slots: np.ndarray, key: np.uint64, known: int, rules: Rules, draws: Draws, scratch: Scratch
) -> int:
    """Add the candidates and their histograms to a tallied summary.

    The first `known` of `draws.constants` are skipped unread. Others that prove constant join them, for the node's
    children, and their new number is returned.
    """
    summary, width = scratch.summary, len(draws.features)
    features, words, live = stack(4, np.int64), stack(4, np.uint64), stack(4, np.int64)
    grids, places, sums = stack(36, np.float64), stack(4, np.float64), stack(4, np.float64)
    found = turn = 0
    while found < rules.candidates and turn < width:
        for lane in range(LANES):
            features[lane] = words[lane] = places[lane] = 0
        drawn = 0
        while drawn < LANES and turn < width:
            features[drawn], words[drawn] = draw(draws, key, turn)
            drawn, turn = drawn + (not draws.is_constant[np.uint64(features[drawn])]), turn + 1
        columns = features[0], features[1], features[2], features[3]
        store(sums, 0, _read(table, slots, columns, scratch.values, grids))
        fit_grids(words, grids)
        if len(slots) >= rules.memo_rows:
            _count_at_ends(scratch.values, len(slots), grids)

        taken = 0
        for lane in range(drawn):
            low, high = grids[LOW + lane], grids[HIGH + lane]
            if low > high or (low == high and not np.isnan(sums[lane])):
                draws.is_constant[features[lane]], draws.constants[known] = True, features[lane]
                known += 1
            elif found < rules.candidates:
                at = lane_of(rules, found)
                if found % LANES == 0:
                    _open_group(summary, at, rules)
                grids[FEATURE + lane] = features[lane]
                if draws.is_category[np.uint64(features[lane])]:
                    grids[ZONE + lane], grids[FACTOR + lane] = CATEGORY_ZONE, np.int64(words[lane]) & (SALTS - 1)
                for field in range(0, HISTOGRAMS if len(slots) >= rules.memo_rows else LOW, LANES):
                    summary[np.uint64(at + field)] = grids[field + lane]
                places[lane], live[taken] = at + HISTOGRAMS, lane
                found, taken = found + 1, taken + 1
        if taken:
            _add_rows(scratch, len(slots), rules, grids, places, live, taken)
    undo_draws(draws, turn)
    summary[FOUND] = found
    return known
