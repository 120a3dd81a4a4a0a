"""An exact model in memory: records, and a clustering that is kept equal to a fresh fit of them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from delible.cluster import predict
from delible.cluster.algorithms import MEMO_VERSION, new_clustering, worth_amending
from delible.cluster.points import check_values, fits_float32, values_of
from delible.cluster.records import Records
from delible.cluster.run import Clustering, Memos
from delible.cluster.settings import Settings
from delible.compute.threads import split, spread, thread_count
from delible.errors import InputError
from delible.exact.fingerprint import SCHEME, digest_records, fingerprint
from delible.exact.ids import id_array
from delible.exact.sums import value_of

_PICKLE_FORMAT = 1


class Erasure(NamedTuple):
    """What `forget` did.

    Attributes
    ----------
    erased : int
        The number of distinct ids.
    rows_removed : int
        The number of rows that they owned.
    refit : bool
        Whether it took another pass over the kept rows (for `DivideKMeans`, over a leaf's).
        The result is the same either way.
    """

    erased: int
    rows_removed: int
    refit: bool


class Model:
    def __init__(self, settings: Settings, records: Records, n_jobs: int | None) -> None:
        self.settings, self.records, self._n_jobs = settings, records, n_jobs
        self.width = len(records.points.origin)
        # None while a change is under way, so that an interrupted one is made good by a fresh fit.
        self._clustering: Clustering | None = None
        self._labels: np.ndarray | None = None

    @property
    def clustering(self) -> Clustering:
        if self._clustering is None:
            self._settle(None)
        assert self._clustering is not None
        return self._clustering

    def _settle(self, clustering: Clustering | None) -> bool:
        clustering = clustering or new_clustering(self.settings, self.width)
        refit = clustering.settle(self.records)
        self._clustering = clustering
        return refit

    def _begin(self) -> Clustering | None:
        clustering, self._clustering, self._labels = self._clustering, None, None
        return clustering

    def _amended(self, clustering: Clustering | None, slots: np.ndarray, sign: int) -> Clustering | None:
        """For a large change a fresh fit is quicker, and there is no clustering to carry on with."""
        if clustering is None or len(slots) > worth_amending(self.records.size):
            return None
        clustering.amend(self.records.change(slots, sign))
        return clustering

    def forget(self, ids: list[str]) -> Erasure:
        records, people = (self.records, ids if len(ids) == 1 else list(dict.fromkeys(ids)))
        slots = records.find(people)
        if not people:
            return Erasure(0, 0, False)
        clustering = self._amended(self._begin(), slots, -1)
        records.erase(slots)
        refit = self._settle(clustering)
        if records.used > 2 * records.size + 64:
            self._settle(self._moved(self._begin(), self._copy_of_records()))
        return Erasure(len(people), len(slots), refit)

    def add(self, ids: pa.Array, values: np.ndarray) -> None:
        check_values(values)
        if not len(ids):
            return
        records, clustering = self.records, self._begin()
        if records.has_room(ids, values):
            slots = records.append(ids, values)
        else:
            slots = np.arange(records.size, records.size + len(ids), dtype=np.uint32)
            ids = pa.concat_arrays([records.ids(), ids])
            values = np.concatenate([records.values(), _narrowest(values)])
            clustering = self._moved(clustering, Records(ids, values, records.threads))
        self._settle(self._amended(clustering, slots, 1))

    def _copy_of_records(self) -> Records:
        return Records(self.records.ids(), self.records.values(), self.records.threads)

    def _moved(self, clustering: Clustering | None, records: Records) -> Clustering | None:
        """Carry on in other slots. The memos stay good; the bands do not."""
        old, self.records = self.records, records
        old.wipe()
        return clustering and self._restored(clustering.memos())

    def _restored(self, memos: Memos) -> Clustering:
        clustering = new_clustering(self.settings, self.width)
        clustering.restore(memos)
        return clustering

    def labels(self) -> np.ndarray:
        if self._labels is None:
            self._labels = np.concatenate(self._over_records(predict.label_slots))
        return self._labels

    def inertia(self) -> float:
        return value_of(np.sum(self._over_records(predict.total_slots), axis=0))

    def _over_records(self, function: Any) -> list[np.ndarray]:
        records, slots, centres = (self.records, self.records.members(), self.clustering.centres)
        parts = split(len(slots), self.width, records.threads)
        return spread(lambda part: function(records.points, slots[part], centres), parts, records.threads)

    def fingerprint(self) -> str:
        values = values_of(self.records.points)
        pairs = zip(self.records.ids().to_pylist(), (values[slot] for slot in self.records.members()), strict=True)
        return fingerprint(self.settings.to_dict(), digest_records(pairs), self.clustering.centres)

    def verify(self) -> bool:
        """The records and settings are the same by construction, so equal centres mean equal fingerprints."""
        fresh = Model(self.settings, self._copy_of_records(), self._n_jobs)
        theirs, ours = fresh._state(), self._state()
        fresh.records.wipe()
        return theirs == ours

    def _state(self) -> dict[str, Any]:
        arrays = {**self.clustering.memos(), "result": self.clustering.centres}
        return {name: (array.shape, array.tobytes()) for name, array in arrays.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "scheme": SCHEME,
            "settings": self.settings.to_dict(),
            "n_jobs": self._n_jobs,
            "ids": self.records.ids().to_pylist(),
            # Chosen anew, since float64 may have been for the sake of a row that is gone.
            "values": _narrowest(self.records.values()),
            "memo_version": MEMO_VERSION,
            "memos": self.clustering.memos(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (state["format"], state["scheme"]) != (_PICKLE_FORMAT, SCHEME):
            raise InputError("This model was pickled by a newer delible. Upgrade delible to load it.")
        records = Records(id_array(state["ids"]), state["values"], thread_count(state["n_jobs"]))
        Model.__init__(self, Settings(**state["settings"]), records, state["n_jobs"])
        if state["memo_version"] == MEMO_VERSION:
            self._settle(self._restored(state["memos"]))


def _narrowest(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32 if fits_float32(values) else np.float64, copy=False)
