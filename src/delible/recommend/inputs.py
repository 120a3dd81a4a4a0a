"""From what a caller passes, be it columns, a frame or a sparse matrix, to a batch of baskets."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from delible.base.records import Batch
from delible.errors import InputError
from delible.exact.ids import TEXT, id_array
from delible.exact.sums import LARGEST
from delible.messages import listed, quoted
from delible.readers.arrays import usable
from delible.recommend import limits
from delible.recommend.baskets import grouped


def batch_of(items: Any, ids: Any, amounts: Any) -> Batch:
    if sparse.issparse(items):
        return _of_matrix(items, ids, amounts)
    if hasattr(items, "columns"):
        items, ids, amounts = _columns(items, ids, amounts)
    if ids is None:
        raise InputError(
            "Give ids, which say whose each item is. Only a sparse matrix, with a row a person, needs none."
        )
    limits.check_rows(len(items) if hasattr(items, "__len__") else 0)
    items, ids = _coded(items, "item"), _coded(ids, "id")
    if len(ids) != len(items):
        raise InputError(f"There are {len(ids):,} ids for {len(items):,} items. Give one id for each.")
    return grouped(ids, items, _checked_amounts(amounts, len(items)))


def _columns(frame: Any, ids: Any, amounts: Any) -> tuple[Any, Any, Any]:
    """A text names a column, and the one column that is left has the items."""
    names = list(getattr(frame, "column_names", frame.columns))
    named = [one for one in (ids, amounts) if isinstance(one, str)]
    if missing := [name for name in named if name not in names]:
        raise InputError(f"The frame has no column {quoted(missing[0])}. Its columns are {listed(names, 30)}.")
    if len(others := [name for name in names if name not in named]) != 1:
        raise InputError(
            f"The frame must have one column of items besides those that ids and amounts name, and has "
            f"{len(others):,}. Select its columns first."
        )
    return frame[others[0]], *(frame[one] if isinstance(one, str) else one for one in (ids, amounts))


def _of_matrix(matrix: Any, ids: Any, amounts: Any) -> Batch:
    if amounts is not None or matrix.ndim != 2:
        raise InputError("A sparse matrix has a row for each person and a column for each item, and holds the amounts.")
    limits.check_rows(matrix.nnz)
    cells = matrix.tocoo(copy=False)
    people, items = map(_numbered, cells.coords, cells.shape)
    if ids is not None:
        if len(named := _coded(ids, "id")) != matrix.shape[0]:
            raise InputError(f"There are {len(named):,} ids for the matrix's {matrix.shape[0]:,} rows.")
        people = _coded(named.take(people.dictionary.cast(pa.int64())), "id").take(people.indices)
    return grouped(people, items, _checked_amounts(cells.data, len(cells.data)))


def _numbered(numbers: np.ndarray, size: int) -> pa.DictionaryArray:
    """As `_coded`, for numbers under `size`. It is quicker, and they come in their own order."""
    if size > 8 * len(numbers):
        return _coded(numbers, "number")
    is_used = np.zeros(size, np.bool_)
    is_used[numbers] = True
    places = numbers.astype(np.int32, copy=False) if is_used.all() else (is_used.cumsum(dtype=np.int32) - 1)[numbers]
    return pa.DictionaryArray.from_arrays(places, id_array(is_used.nonzero()[0]))


def _coded(values: Any, noun: str) -> pa.DictionaryArray:
    """As the distinct texts in the order given, and each value's place among them."""
    if (column := _typed(values)) is not None:
        coded = column.dictionary_encode()
        if not pc.equal(texts := coded.dictionary.cast(TEXT), "").true_count:
            return pa.DictionaryArray.from_arrays(coded.indices, texts)
    return id_array(values, noun).dictionary_encode()  # which words each refusal


def _typed(values: Any) -> pa.Array | None:
    """A column of integers or texts without blanks, if Arrow can take it whole."""
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if kind not in ("i", "u", "O") or values.ndim != 1:
            return None
        try:
            values = pa.array(values)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            return None
    column = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_dictionary(column.type):  # its dictionary may name items that no row has
        column = usable(column).dictionary_decode()
    is_plain = pa.types.is_integer(column.type) or column.type in (pa.string(), TEXT)
    return column if is_plain and not column.null_count else None


def _checked_amounts(amounts: Any, rows: int) -> np.ndarray | None:
    """float64, or None if all are 1."""
    if amounts is None:
        return None
    given = np.asarray(amounts)
    if given.shape != (rows,):
        raise InputError(f"amounts has the shape {given.shape}, and there are {rows:,} items. Give one for each.")
    if given.dtype.kind in "biuf" and not np.ma.is_masked(amounts) and (given == 1).all():
        return None
    try:
        numbers = given.astype(np.float64) + 0.0 if given.dtype.kind in "biufO" else None
    except (OverflowError, TypeError, ValueError):
        numbers = None
    if numbers is None or np.ma.is_masked(amounts) or not (abs(numbers) <= LARGEST).all():
        raise InputError(f"amounts must hold numbers within ±{LARGEST:g}: no text, blank, NaN or infinity.")
    return numbers
