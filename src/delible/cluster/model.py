"""An exact k-means model in memory. Pickles name `Model` and `Erasure` in this module."""

from collections.abc import Callable

import numpy as np

from delible.base import model
from delible.base.model import Erasure, Memos
from delible.base.records import Batch
from delible.cluster import predict
from delible.cluster.algorithms import MEMO_VERSION, new_clustering
from delible.cluster.points import Points, check_values, check_weights
from delible.cluster.records import LiveRows, PointRecords
from delible.cluster.settings import Settings
from delible.compute.threads import split, spread
from delible.exact.sums import value_of

__all__ = ["Clusters", "Erasure", "Model"]


class Clusters:
    """The `State` of any of the three algorithms."""

    def __init__(self, settings: Settings, records: PointRecords) -> None:
        self.clustering = new_clustering(settings, len(records.points.origin))
        self.rows = LiveRows(records)
        self._labels: np.ndarray | None = None

    def amend(self, records: PointRecords, slots: np.ndarray, sign: int) -> None:
        self._labels = None
        self.clustering.amend(self.rows.change(slots, sign))

    def settle(self, records: PointRecords) -> bool:
        return self.clustering.settle(self.rows)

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


class Model(model.Model[PointRecords, Clusters]):
    """Give `Batch.keys` in every batch or in none. Given keys must already tell a record's repeats apart."""

    settings_type = Settings
    memo_version = MEMO_VERSION

    def new_records(self, batch: Batch) -> PointRecords:
        check_weights(batch.weights)
        return PointRecords(batch, self.threads)

    def new_state(self) -> Clusters:
        return Clusters(self.settings, self.records)

    def add(self, batch: Batch) -> None:
        check_values(batch.values)  # before the change begins, so that bad rows do not cost a refit
        check_weights(batch.weights)
        super().add(batch)

    def centres(self) -> np.ndarray:
        return self.read(lambda _, state: state.result())
