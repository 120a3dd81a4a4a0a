"""A recommender's records in memory. A slot is a person with all their rows, and an item's name goes with its last."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from delible.base.directory import Directory, read_ids, zero_ids
from delible.base.records import Batch, Records
from delible.compute.jit import pinned
from delible.exact.fingerprint import canonical_json, float_bytes
from delible.exact.ids import TEXT
from delible.recommend.baskets import Baskets, amounts_of, first_rows
from delible.recommend.catalogue import directory_of, place_in


class BasketRecords(Records):
    """They take no more rows: the model moves to new ones instead. `baskets` has no names; `names` can be wiped."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.slot_of("")

    def slot_of(self, id_: str) -> int | None:
        """Readers may ask at once."""
        return place_in(self.directory, self.used, id_)

    def allocate(self, slots: int, batch: Batch) -> None:
        given = batch.values
        self.names = directory_of(pa.array(given.names, TEXT))
        self.sizes = np.zeros(len(batch.ids), np.int32)  # by slot, the rows that are not wiped
        self.uses = np.zeros(len(given.names), np.int32)  # by item, likewise

    def fits(self, values: Baskets) -> bool:
        return False

    def write(self, first: int, batch: Batch) -> None:
        """A batch is made for one model, so its arrays are taken over, and no copy is left unwiped."""
        self.baskets = Baskets._make(
            [[], *(one if one is None else np.require(one, None, "W") for one in batch.values[1:])]
        )
        self.sizes[:] = np.diff(self.baskets.starts)
        np.add.at(self.uses, self.baskets.items, np.int32(1))

    def count_rows(self, slots: np.ndarray) -> int:
        return int(self.sizes[slots].sum())

    def take(self, slots: np.ndarray) -> Baskets:
        """The slots are in order."""
        taken = np.zeros(self.used, np.bool_)
        taken[slots] = True
        rows = taken.repeat(np.diff(self.baskets.starts))
        items, is_used = self.baskets.items[rows], np.zeros(len(self.uses), np.bool_)
        is_used[items] = True
        names = read_ids(self.names, len(is_used), is_used.nonzero()[0]).to_pylist()
        starts = np.append(0, self.sizes[slots].cumsum()).astype(np.int32)
        baskets = Baskets(names, starts, (is_used.cumsum(dtype=np.int32) - 1)[items], None)
        if self.baskets.amounts is None or ((amounts := self.baskets.amounts[rows]) == 1).all():
            return baskets
        return baskets._replace(amounts=amounts[np.lexsort((amounts, first_rows(baskets).cumsum()))])

    def row_bytes(self, values: Baskets) -> Iterator[bytes]:
        names, amounts = hashlib.sha256(canonical_json(values.names)).digest(), amounts_of(values)
        for start, stop in pairwise(values.starts.tolist()):
            codes = values.items[start:stop].astype("<i4").tobytes()
            yield b"".join([names, (stop - start).to_bytes(8, "little"), codes, float_bytes(amounts[start:stop])])

    def wipe(self, slots: np.ndarray) -> None:
        _, starts, items, amounts = self.baskets
        _wipe(starts, items, np.zeros(0) if amounts is None else amounts, self.sizes, self.uses, self.names, slots)


@pinned
def _wipe(
    starts: np.ndarray,
    items: np.ndarray,
    amounts: np.ndarray,
    sizes: np.ndarray,
    uses: np.ndarray,
    names: Directory,
    slots: np.ndarray,
) -> None:
    """In a kernel, so that no interruption can come between a row's going and its item's count."""
    for slot in slots:
        for row in range(starts[slot], starts[slot] + sizes[slot]):
            uses[items[row]] -= 1
            if not uses[items[row]]:
                zero_ids(names, items[row : row + 1])
            items[row] = 0
            if len(amounts):
                amounts[row] = 0
        sizes[slot] = 0
