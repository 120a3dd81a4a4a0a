"""Callers' arrays of numbers, in the forms that kernels take."""

from collections.abc import Iterator

import numpy as np

_CHUNK_VALUES = 65_536


def pieces(part: slice, width: int) -> Iterator[slice]:
    """A range of rows in pieces that stay in the processor's cache."""
    step = _CHUNK_VALUES // width + 1
    return (slice(start, min(start + step, part.stop)) for start in range(part.start, part.stop, step))


def chunks(values: np.ndarray, part: slice) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (first row, read-only C-ordered float64 rows), piece by piece."""
    for piece in pieces(part, values.shape[1]):
        chunk = np.ascontiguousarray(values[piece], np.float64)
        chunk = chunk.view() if chunk.flags.aligned else chunk.copy()
        chunk.flags.writeable = False
        yield piece.start, chunk


def index_of(slots: np.ndarray) -> np.ndarray | int:
    """For assigning. NumPy takes ten times as long over an array of one index."""
    return slots.item() if len(slots) == 1 else slots


def fits_float32(values: np.ndarray) -> bool:
    if np.can_cast(values.dtype, np.float32):
        return True
    with np.errstate(over="ignore"):
        parts = chunks(values, slice(0, len(values)))
        return all(((chunk.astype(np.float32) == chunk) | (chunk != chunk)).all() for _, chunk in parts)


def narrowest(values: np.ndarray) -> np.ndarray:
    """As float32 if that loses nothing, and otherwise as float64."""
    return values.astype(np.float32 if fits_float32(values) else np.float64, copy=False)
