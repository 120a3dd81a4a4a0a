"""A row's projection: its sketch along a few main directions, and last, at least the length of what those leave out.

Two projections' product is never less than that of the sketches. So with many centres and wide rows, they rule out
most centres at a fraction of the cost. Any orthonormal directions give true bounds, so no result depends on them.
"""

from typing import Any

import numpy as np

import delible.compute.simd as simd
from delible.compute.jit import helper
from delible.compute.simd import LANES, item, load16, muladd, splat, store

#: With fewer of these, projections would not repay their making.
LEAST_CLUSTERS, LEAST_ROWS = 48, 5000
NO_DIRECTIONS = np.zeros((0, 0), np.float32)
_SAMPLE = 1024
_LEAST_SHARE = 0.7  # of the sample's squared length, that the directions must hold


def projection_width(width: int) -> int:
    return min(96, 16 * (2 + width // 192)) if 256 <= width <= 2**15 else 0


def main_directions(rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """As columns, padded with zeros; or none, if the rows spread too evenly."""
    if not (count := projection_width(len(origin))):
        return NO_DIRECTIONS
    with np.errstate(all="ignore"):  # bad values are reported later
        few = rows[:: len(rows) // _SAMPLE + 1] - origin
        few = np.nan_to_num(few / np.linalg.norm(few, axis=1, keepdims=True), posinf=0, neginf=0)
    found = np.random.default_rng(0).normal(size=(len(origin), count - 1))
    for _ in range(3):
        found = np.linalg.qr(few.T @ (few @ found))[0]
    if np.linalg.norm(few @ found) ** 2 <= _LEAST_SHARE * np.linalg.norm(few) ** 2:
        return NO_DIRECTIONS
    found[abs(found) < 1e-9] = 0  # products that underflow are very slow
    return np.pad(found.astype(np.float32, order="C"), [(0, LANES), (0, 1)])


@helper
def add_to_projection(directions: np.ndarray, lanes: Any, column: int, projection: Any) -> None:
    """Add the part of 8 of a sketch's values. Column 0 begins the projection."""
    count, values = directions.shape[1], simd.stack(8, np.float32)
    store(values, 0, LANES, lanes)
    for at in range(0, count, 16):
        sums = load16(projection, at, 16 if column else 0)
        for lane in range(LANES):
            sums = muladd(splat(item(values, lane)), load16(directions, (column + lane) * count + at, 16), sums)
        store(projection, at, 16, sums)


@helper
def finish_projection(directions: np.ndarray, length: float, projection: Any) -> None:
    """From the sketch's squared length. The last value is raised by enough to outweigh all rounding of the others."""
    width, count = directions.shape
    left = length
    for at in range(count - 1):
        left -= np.float64(projection[at]) ** 2
    rounding = np.sqrt(count) * width * 2.0**-24  # the most that the others are off, as a share of the length
    projection[count - 1] = np.sqrt(max(left, 0.0) + 5 * rounding * length)
