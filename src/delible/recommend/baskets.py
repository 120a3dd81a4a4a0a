"""Rows of (id, item, amount), grouped by person, and the rule that says which items a person has."""

from decimal import MAX_PREC, Decimal, localcontext
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from delible.base.records import Batch
from delible.exact.ids import TEXT


class Baskets(NamedTuple):
    """The rows of person `p` are those from `starts[p]` up to `starts[p + 1]`, by item. Each person has some.

    An item's code is its place among the sorted `names`, so a tie that goes by code goes by text. Pickles name this.
    """

    names: list[str]
    starts: np.ndarray  # int32
    items: np.ndarray  # int32
    amounts: np.ndarray | None  # float64; None if each is 1


def grouped(ids: pa.DictionaryArray, items: pa.DictionaryArray, amounts: np.ndarray | None) -> Batch:
    """One record for each person. The dictionaries are of text, and hold no value that is unused."""
    order = pc.sort_indices(items.dictionary).to_numpy()
    codes = np.argsort(order).astype(np.int32)[items.indices.to_numpy()]
    data = np.ones(len(codes), np.bool_) if amounts is None else amounts
    rows = sparse.coo_array((data, (ids.indices.to_numpy(), codes)), (len(ids.dictionary), len(order)))
    rows.has_canonical_format = True  # or SciPy would add up a pair's rows, and round
    rows = rows.tocsr()
    rows.sort_indices()
    names, kept = items.dictionary.take(order).to_pylist(), None if amounts is None else rows.data
    return Batch(ids.dictionary, Baskets(names, rows.indptr, rows.indices, kept))


def joined(*batches: Batch) -> Batch:
    """Someone who is in several gets one record."""
    ids, items, amounts = [], [], []
    for people, baskets, *_ in batches:
        owners = np.arange(len(people), dtype=np.int32).repeat(np.diff(baskets.starts))
        ids.append(pa.DictionaryArray.from_arrays(owners, people))
        items.append(pa.DictionaryArray.from_arrays(baskets.items, pa.array(baskets.names, TEXT)))
        amounts.append(amounts_of(baskets))
    has_amounts = any(batch.values.amounts is not None for batch in batches)
    return grouped(pa.concat_arrays(ids), pa.concat_arrays(items), np.concatenate(amounts) if has_amounts else None)


def amounts_of(baskets: Baskets) -> np.ndarray:
    return np.ones(len(baskets.items)) if baskets.amounts is None else baskets.amounts


def first_rows(baskets: Baskets) -> np.ndarray:
    """A mask of the first row of each person for each item."""
    first = np.ones(len(baskets.items), np.bool_)
    np.not_equal(baskets.items[1:], baskets.items[:-1], out=first[1:])
    first[baskets.starts[:-1]] = True
    return first


def holdings(baskets: Baskets, width: int, people: np.ndarray | None = None) -> sparse.csr_array:
    """Who has what, as a new matrix of booleans. Only the `people` of a mask have anything."""
    held = first_rows(baskets)
    if baskets.amounts is not None and not (baskets.amounts > 0).all():
        held[held] = _are_positive(baskets.amounts, held.nonzero()[0])
    if people is not None and not people.all():
        held &= people.repeat(np.diff(baskets.starts))
    matrix = sparse.csr_array((held, baskets.items, baskets.starts), (len(baskets.starts) - 1, width), copy=True)
    matrix.eliminate_zeros()
    return matrix.copy() if matrix.nnz < len(held) else matrix  # it leaves the rest behind the arrays' ends


def _are_positive(amounts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Whether each run's sum is over 0, exactly. An amount counts as the decimal that it prints as.

    So 0.1 + 0.2 − 0.3 is 0. A float's sum is off by under 2⁻²⁰ of the magnitudes' sum, and decides all but the closest.
    """
    totals, sizes = np.add.reduceat(amounts, starts), np.add.reduceat(abs(amounts), starts)
    positive, close = totals > 0, (abs(totals) * 2**20 < sizes).nonzero()[0]
    stops = np.append(starts[1:], len(amounts))
    with localcontext(prec=MAX_PREC):
        for run, start, stop in zip(close.tolist(), starts[close].tolist(), stops[close].tolist(), strict=True):
            positive[run] = sum(map(Decimal, map(repr, amounts[start:stop].tolist()))) > 0
    return positive


def items_of(held: sparse.csr_array, person: int) -> np.ndarray:
    """A view of their codes, in order."""
    return held.indices[held.indptr[person] : held.indptr[person + 1]]
