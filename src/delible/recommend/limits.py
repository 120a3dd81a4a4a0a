"""The most that a recommender holds. An erasure only lowers each of these counts, so none can refuse one."""

import numpy as np

from delible.base.records import Batch
from delible.errors import InputError
from delible.messages import quoted
from delible.recommend.baskets import first_rows

ITEMS = 2_000_000  # a code has 21 bits in `kernels.py`
ROWS = 200_000_000
ONE_PERSONS_ITEMS = 100_000
#: The time of a fit of neighbours goes by the sum, over the people, of the square of their number of items.
MEETINGS = 10**12


def check_rows(count: int) -> None:
    if count > ROWS:
        raise InputError(
            f"There are {count:,} rows, and a recommender's limit is {ROWS:,}. Add up each person's rows for an item, "
            "or leave out the oldest.",
            "beyond_limit",
        )


def check_batch(batch: Batch, method: str) -> None:
    baskets = batch.values
    check_rows(len(baskets.items))
    if len(baskets.names) > ITEMS:
        raise InputError(
            f"There are {len(baskets.names):,} different items, and the limit is {ITEMS:,}. Leave out the rarest.",
            "beyond_limit",
        )
    if _fault(batch, np.diff(baskets.starts), method):  # rows are quicker to count, and no fewer than items
        sizes = np.diff(first_rows(baskets).nonzero()[0].searchsorted(baskets.starts))
        if fault := _fault(batch, sizes, method):
            raise InputError(fault, "beyond_limit")


def _fault(batch: Batch, sizes: np.ndarray, method: str) -> str | None:
    if sizes.max(initial=0) > ONE_PERSONS_ITEMS:
        return (
            f"The id {quoted(batch.ids[sizes.argmax()].as_py())} has {sizes.max():,} different items, and the limit "
            f"for one person is {ONE_PERSONS_ITEMS:,}. If it is a shared or a guest account, leave it out."
        )
    if method == "neighbours" and (meetings := int(np.square(sizes, dtype=np.int64).sum())) > MEETINGS:
        return (
            f"The squares of the people's numbers of items add up to {meetings:,}, and the limit for neighbours is "
            f"{MEETINGS:,}. Leave out the largest accounts, or use ridge."
        )
    return None
