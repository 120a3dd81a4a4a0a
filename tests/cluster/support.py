"""Data and assertions for the exact estimators' tests."""

import numpy as np
import pytest

from delible import DivideKMeans, KMeans, QuantizedKMeans
from tests import contract

every_algorithm = pytest.mark.parametrize("algorithm", [KMeans, QuantizedKMeans, DivideKMeans])
allow_empty_clusters = pytest.mark.filterwarnings("ignore::delible.EmptyClusterWarning")


def blobs(count, width=3, seed=0, clusters=4, spread=0.6):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(clusters, width))
    return centres[random.integers(clusters, size=count)] + spread * random.normal(size=(count, width))


def state(model):
    """All that a model is, as bytes."""
    memos = {name: (array.shape, array.tobytes()) for name, array in model._model.memos().items()}
    return (model.cluster_centers_.tobytes(), model.n_iter_, model.inertia_, model.fingerprint(), memos)


class Ledger(contract.Ledger):
    def check(self):
        fresh, order = super().check()
        assert state(self.model) == state(fresh)
        assert self.model.labels_[order].tolist() == fresh.labels_.tolist()
