"""Labels, distances and loss of any rows under given centres, by the same strict rule as a fit."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

import delible.compute.simd as simd
from delible.cluster.points import Points, allocate, check_values, distances, fill, weight_of
from delible.cluster.rows import label_slots
from delible.compute.jit import kernel
from delible.compute.threads import split, spread
from delible.errors import InputError
from delible.exact.sums import PLACES, add_values, value_of

Result = TypeVar("Result")

_BLOCK_VALUES = 200_000


def total_slots(points: Points, slots: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The exact total of the weighted squared distances to the nearest centre."""
    return total_labelled(points, slots, label_slots(points, slots, centres), centres)


def total_labelled(points: Points, slots: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    total = np.zeros(PLACES, np.int64)
    _add_distances(points, slots, labels, centres, total)
    return total


def labels(values: np.ndarray, centres: np.ndarray, threads: int) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int32), *_by_block(label_slots, values, centres, threads)])


def inertia(values: np.ndarray, centres: np.ndarray, threads: int, weights: np.ndarray | None = None) -> float:
    return value_of(sum(_by_block(total_slots, values, centres, threads, weights), np.zeros(PLACES, np.int64)))


def all_distances(values: np.ndarray, centres: np.ndarray, threads: int) -> np.ndarray:
    def of_block(points: Points, slots: np.ndarray, centres: np.ndarray) -> np.ndarray:
        squares = np.empty((len(slots), len(centres)))
        _write_distances(points, centres, squares)
        return np.sqrt(squares)

    return np.concatenate([np.empty((0, len(centres))), *_by_block(of_block, values, centres, threads)])


def _by_block(
    function: Callable[[Points, np.ndarray, np.ndarray], Result],
    values: np.ndarray,
    centres: np.ndarray,
    threads: int,
    weights: np.ndarray | None = None,
) -> list[Result]:
    """`function` of each block of rows in turn, so that only a block is ever copied."""
    step = max(1024, _BLOCK_VALUES // values.shape[1])

    def of_part(part: slice) -> list[Result]:
        points, results = allocate(min(step, len(values)), centres, np.can_cast(values.dtype, np.float32)), []
        for start in range(part.start, part.stop, step):
            block = values[start : min(start + step, part.stop)]
            try:
                fill(points, 0, block)
            except InputError:
                check_values(values)  # the same error, with the row's number in the whole
                raise
            if weights is not None:
                points = points._replace(weights=weights[start : start + len(block)])
            results.append(function(points, np.arange(len(block), dtype=np.uint32), centres))
        return results

    return [
        result for part in spread(of_part, split(len(values), values.shape[1], threads), threads) for result in part
    ]


@kernel
def _add_distances(
    points: Points, slots: np.ndarray, labels: np.ndarray, centres: np.ndarray, total: np.ndarray
) -> None:
    block = simd.stack(256, np.float64)
    for first in range(0, len(slots), 256):
        count = min(256, len(slots) - first)
        for index in range(count):
            label = simd.as_index(labels[first + index])
            row = simd.as_index(slots[first + index])
            block[index] = weight_of(points, row) * distances(points, row, centres, label, label)[0]
        add_values(total, block, count, 1)


@kernel
def _write_distances(points: Points, centres: np.ndarray, squares: np.ndarray) -> None:
    for row in range(len(squares)):
        for centre in range(0, len(centres), 2):
            other = min(centre + 1, len(centres) - 1)
            squares[row, centre], squares[row, other] = distances(points, row, centres, centre, other)
