"""An exact k-means model in memory. Pickles name `Model` and `Erasure` in this module."""

from collections.abc import Callable

import numpy as np

from delible.base import model
from delible.base.model import Erasure, Memos
from delible.base.records import Batch
from delible.cluster import predict
from delible.cluster.algorithms import MEMO_VERSION, new_clustering
from delible.cluster.erasing import erase_person
from delible.cluster.points import Points, check_values, check_weights
from delible.cluster.records import LivePoints, PointRecords
from delible.cluster.run import BestRun
from delible.cluster.settings import Settings
from delible.compute.threads import split, spread
from delible.exact.sums import value_of

__all__ = ["Erasure", "KMeansState", "Model"]


class KMeansState:
    """The `State` of any of the three algorithms."""

    def __init__(self, settings: Settings, records: PointRecords) -> None:
        self.clustering = new_clustering(settings, len(records.points.origin))
        self.rows = LivePoints(records)
        self.empty = 0  # clusters
        self._labels: np.ndarray | None = None
        self._only_run = None
        if isinstance(self.clustering, BestRun) and settings.algorithm == "kmeans" and settings.n_init == 1:
            self._only_run = self.clustering.runs[0]

    def amend(self, records: PointRecords, slots: np.ndarray, sign: int) -> None:
        self._labels = None
        self.clustering.amend(self.rows.change(slots, sign))

    def settle(self, records: PointRecords) -> bool:
        refit = self.clustering.settle(self.rows)
        self.empty = self.clustering.weights.tolist().count(0)
        return refit

    def erase_quickly(self, records: PointRecords, id_: str) -> int:
        """In place of finding, amending and wiping, where one kernel can. Returns the rows erased, or 0."""
        if (run := self._only_run) is None or run.covered is not records.window:
            return 0
        text = id_.encode("utf-8", "surrogatepass")
        count, run.seeded = erase_person(
            records.directory, records.used, text, records.found, records.points, run.seeding, run.trace
        )
        self.rows.size = records.size = records.size - count
        self._labels = None
        return count

    def memos(self) -> Memos:
        return self.clustering.memos()

    def restore(self, memos: Memos) -> None:
        self.clustering.restore(memos)

    def result(self) -> np.ndarray:
        return self.clustering.centres.copy()

    def labels(self, records: PointRecords) -> np.ndarray:
        if self._labels is None:
            self._labels = np.concatenate(self._over(records, predict.label_slots))
        return self._labels.copy()

    def inertia(self, records: PointRecords) -> float:
        return value_of(np.sum(self._over(records, predict.total_slots), axis=0))

    def _over(
        self, records: PointRecords, function: Callable[[Points, np.ndarray, np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        slots, centres = records.members(), self.clustering.centres
        parts = split(len(slots), centres.shape[1], records.threads)
        return spread(lambda part: function(records.points, slots[part], centres), parts, records.threads)


class Model(model.Model[PointRecords, KMeansState]):
    """Give `Batch.keys` in every batch or in none. Given keys must already tell a record's repeats apart."""

    settings_type = Settings
    memo_version = MEMO_VERSION

    def new_records(self, batch: Batch) -> PointRecords:
        check_weights(batch.weights)
        return PointRecords(batch, self.threads, self.settings.n_clusters)

    def new_state(self) -> KMeansState:
        return KMeansState(self.settings, self.records)

    def add(self, batch: Batch) -> None:
        check_values(batch.values)  # before the change begins, so that bad rows do not cost a refit
        check_weights(batch.weights)
        super().add(batch)

    def _forget(self, ids: list[str]) -> Erasure:
        state, records = self._state, self.records
        if state is None or len(ids) != 1:
            return super()._forget(ids)
        # The kernel is the commit: k-means can fit any rows, so they need never come back.
        self._state, self._pending = None, records.recount
        count = state.erase_quickly(records, ids[0])
        refit = count > 0 and state.settle(records)
        self._pending, self._state = None, state
        if not count:
            return super()._forget(ids)
        self._shrink_if_mostly_dead()
        return Erasure(1, count, refit)

    def empty_clusters(self) -> int:
        """As of the last change, or 0 during one. It takes no lock, since it only serves a warning."""
        return 0 if (state := self._state) is None else state.empty

    def centres(self) -> np.ndarray:
        return self.read(lambda _, state: state.result())
