"""A recommender in memory. An erasure amends it, and an addition fits it again."""

from typing import Any

import numpy as np

from delible.base.model import Memos, Model
from delible.base.records import Batch
from delible.recommend import limits
from delible.recommend.baskets import holdings, items_of, joined
from delible.recommend.catalogue import Catalogue
from delible.recommend.neighbours import Neighbours
from delible.recommend.records import BasketRecords
from delible.recommend.ridge import Ridge
from delible.recommend.settings import RecommenderSettings

METHODS: dict[str, type[Catalogue]] = {"neighbours": Neighbours, "ridge": Ridge}


class RecommenderState:
    """`held` says who has what, with a row for each slot."""

    def __init__(self, settings: RecommenderSettings, records: BasketRecords, threads: int) -> None:
        self.catalogue = METHODS[settings.method](settings, records.names, records.size)
        self.held = holdings(records.baskets, len(records.uses), records.alive[: records.used])
        self._threads, self._is_fitted = threads, False
        self._memos: Memos | None = None

    def restore(self, memos: Memos) -> None:
        self._memos = memos

    def settle(self, records: BasketRecords) -> bool:
        if is_new := not self._is_fitted:
            self.catalogue.fit(self.held, self._threads, self._memos)
            self._is_fitted, self._memos = True, None
        return is_new

    def amend(self, records: BasketRecords, slots: np.ndarray, sign: int) -> None:
        held, catalogue = self.held, self.catalogue
        for slot in slots:
            catalogue.holders[items_of(held, slot)] -= 1
        catalogue.people = records.size
        catalogue.erase(slots, records.alive)
        for slot in slots:
            own = slice(held.indptr[slot], held.indptr[slot + 1])
            held.indices[own] = held.data[own] = 0

    def memos(self) -> Memos:
        return self.catalogue.memos()

    def result(self) -> dict[str, np.ndarray]:
        return self.catalogue.result()

    def baskets(self, records: BasketRecords) -> dict[str, np.ndarray]:
        """What each person has, in their order, with the result's codes. `Ridge.load` takes it."""
        held = self.held[records.members()]
        return {"starts": held.indptr, "items": self.catalogue.places()[held.indices]}


class RecommenderModel(Model[BasketRecords, RecommenderState]):
    settings_type, memo_version = RecommenderSettings, 1

    def new_records(self, batch: Batch) -> BasketRecords:
        limits.check_batch(batch, self.settings.method)
        return BasketRecords(batch)

    def new_state(self) -> RecommenderState:
        return RecommenderState(self.settings, self.records, self.threads)

    def comparable(self, state: RecommenderState) -> Any:
        baskets = [array.tobytes() for array in state.baskets(self.records).values()]
        return super().comparable(state), baskets, state.held.sum()

    def _add(self, batch: Batch) -> None:
        """New items would shift the others' codes, and new pairs have no room in the indices."""
        if len(batch.ids):
            self._move(self.new_records(joined(self.records.batch(), batch)), keep_state=False)
            self._mend(None)
