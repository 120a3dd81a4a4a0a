"""Checks of what is passed to an estimator, besides scikit-learn's own."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from delible.errors import InputError
from delible.exact.ids import id_array
from delible.exact.sums import LARGEST

#: The most values, zeros included, that a sparse matrix may have. It is made dense.
SPARSE_LIMIT = 100_000_000


def seed_of(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**64:
        raise InputError(f"random_state must be None, a generator or an integer from 0, not {random_state!r}.")
    return int(random_state)


def checked_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def dense(matrix: Any) -> np.ndarray:
    if np.prod(matrix.shape, dtype=float) > SPARSE_LIMIT:
        raise InputError(
            f"Sparse input is made dense, and one of shape {matrix.shape} would pass the limit of {SPARSE_LIMIT:,} "
            "values. Use fewer columns, or pass X.toarray() if there is memory for it."
        )
    return matrix.toarray()


def checked_ids(ids: Any, rows: int) -> pa.Array:
    owners = id_array(ids)
    if len(owners) != rows:
        raise InputError(f"There are {len(owners):,} ids for {rows:,} rows. Give one id for each row.")
    return owners


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    """float64, or None if all are 1."""
    if sample_weight is None:
        return None
    if np.ma.is_masked(sample_weight):
        raise InputError("sample_weight has masked values. Give each row a weight.")
    weights = np.asarray(sample_weight, np.float64) + 0.0
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {(rows,)}. Give one weight for each row.")
    if not ((weights >= 0) & (weights <= LARGEST)).all():
        raise InputError(f"sample_weight must hold numbers from 0 to {LARGEST:g}: none negative, NaN or infinite.")
    return None if (weights == 1).all() else np.full(rows, weights)


def class_targets(y: Any) -> np.ndarray:
    """One label a row: int64, bool, whole float64 or fixed-width text."""
    labels = column_or_1d(_unmasked(y), warn=True)
    if labels.dtype.kind in "OT":
        if not all(isinstance(label, str) for label in labels):
            raise InputError("Unknown label type: y must hold all text or all whole numbers, with no blanks.")
        labels = np.array(labels.tolist(), str)
    if labels.dtype.kind not in "Ubiuf":
        raise InputError(f"Unknown label type: y must hold text or whole numbers, not {labels.dtype}.")
    if labels.dtype.kind == "f":  # only floats can be a regression's targets
        check_classification_targets(labels := real_targets(labels))
    if labels.dtype == np.uint64 and labels.max(initial=0) >= 2**63:
        raise InputError("Classes must be less than 2**63. Pass them as text.")
    return labels.astype(np.int64) if labels.dtype.kind in "iu" else labels


def real_targets(y: Any, multi_output: bool = False) -> np.ndarray:
    """Finite float64, in one column unless `multi_output`."""
    targets = check_array(_unmasked(y), dtype=np.float64, ensure_2d=False, ensure_min_samples=0, input_name="y") + 0.0
    if abs(targets).max(initial=0) > LARGEST:
        raise InputError(f"y has a value beyond ±{LARGEST:g}. Rescale it.")
    return targets if multi_output else column_or_1d(targets, warn=True)


def _unmasked(y: Any) -> Any:
    if np.ma.is_masked(y):
        raise InputError("y has masked values. Give each row a target.")
    return y


def has_own_index(data: Any) -> bool:
    """Whether this is a frame or a series whose index is anything but each row's position."""
    index = getattr(data, "index", None)
    return hasattr(index, "equals") and not np.array_equal(np.asarray(index), np.arange(len(data)))
