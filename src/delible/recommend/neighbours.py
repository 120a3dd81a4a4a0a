"""Item neighbours: each item keeps a list of those most like it, and a basket's items vote for theirs.

A vote is the two items' cosine, times the share of the voter's holders who have the other. Against the cosine alone,
that ranked hidden items better on both of the benchmark's sets.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from delible.compute.threads import split, spread
from delible.recommend.baskets import items_of
from delible.recommend.catalogue import Arrays, Catalogue, Scored
from delible.recommend.kernels import CODE, STEP_BITS, Lists, Scratch, erase_people, make_lists


class Neighbours(Catalogue):
    """`kernels.py` says how the lists are chosen and kept."""

    def fit(self, held: sparse.csr_array, threads: int, memos: Arrays | None) -> None:
        by_item = held.tocsc()
        self._held, self.holders = held, np.diff(by_item.indptr)
        shape = len(self.holders), int(self.settings.n_neighbours)
        self._ranks, self._counts = np.zeros(shape, np.int64), np.zeros(shape, np.int32)
        index = held.indptr, held.indices, by_item.indptr, self.holders.copy(), by_item.indices
        # The kernels are faster with indices that cannot be negative.
        unsigned = [one.view(np.uint32) for one in index]
        self._lists = Lists._make([*unsigned, _steps(self.holders), self._ranks, self._counts])
        self._scratch = self._new_scratch()
        if memos is None:
            parts = len(split(held.nnz, 0, threads))
            spread(lambda part: make_lists(self._lists, self._new_scratch(), part, parts), range(parts), threads)
        else:
            offered = self.offered()
            self._counts[offered] = memos["counts"]
            self._ranks[offered] = _ranks(offered[memos["neighbours"]], memos["counts"], self._lists.steps)

    def _new_scratch(self) -> Scratch:
        return Scratch(*np.zeros((3, len(self.holders) + 1), np.uint32))

    def load(self, result: Arrays) -> None:
        self._counts = result["counts"]
        self._ranks = _ranks(result["neighbours"], self._counts, _steps(self.holders))

    def erase(self, people: np.ndarray, alive: np.ndarray) -> None:
        theirs = np.unique(np.concatenate([items_of(self._held, person) for person in people]))
        erase_people(self._lists, self._scratch, people, alive, theirs, _steps(self.holders[theirs]))

    def memos(self) -> Arrays:
        counts = self._counts[offered := self.offered()]
        neighbours = self.places().take(~self._ranks[offered] & CODE, mode="clip")
        return {"neighbours": np.where(counts, neighbours, 0), "counts": counts}

    def scores(self, baskets: Sequence[np.ndarray]) -> Iterator[Scored]:
        for basket in baskets:
            others, cosines, shares = self._listed(basket)
            codes, places = np.unique(others, return_inverse=True)
            # They are added one by one, in the order of the basket.
            yield Scored(codes, np.bincount(places, cosines * shares).astype(np.float64, copy=False))

    def like(self, code: int) -> Scored:
        return Scored(*self._listed(np.array([code]))[:2])

    def _listed(self, basket: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry of these items' lists: the other item, the cosine and the share. Equal ratios are equal floats."""
        rows, places = self._counts[basket].nonzero()
        items = basket[rows]
        others, counts = ~self._ranks[items, places] & CODE, self._counts[items, places].astype(np.float64)
        holders = self.holders[items].astype(np.float64)
        return others, np.sqrt(counts * counts / (holders * self.holders[others])), counts / holders


def _steps(holders: np.ndarray) -> np.ndarray:
    """Each number cut to its first bits, as a float."""
    shift = np.maximum(np.frexp(holders)[1] - STEP_BITS, 0)
    return (holders >> shift << shift).astype(np.float32)


def _ranks(others: np.ndarray, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """As the kernels make them."""
    keys = np.square(counts, dtype=np.float64) / steps[others]
    return np.where(counts, (keys.view(np.int64) | CODE) - others, 0)
