"""Each algorithm computes what its slow, obvious twin does."""

import numpy as np
import pytest
from sklearn import cluster

from delible import DivideKMeans, KMeans, QuantizedKMeans
from delible.cluster.quantized import default_pitch
from delible.exact.partitions import part_count
from tests.cluster import naive
from tests.cluster.support import allow_empty_clusters, blobs

CASES = [
    (KMeans, naive.kmeans, {}),
    (KMeans, naive.kmeans, {"n_local_trials": 1, "max_iter": 3}),
    (KMeans, naive.kmeans, {"n_init": 3, "tol": 0.02}),
    (KMeans, naive.kmeans, {"init": "random", "n_init": 2}),
    (QuantizedKMeans, naive.quantized, {}),
    (QuantizedKMeans, naive.quantized, {"epsilon": 0.01, "gamma": 1}),
    (DivideKMeans, naive.divide, {}),
    (DivideKMeans, naive.divide, {"n_leaves": 7, "height": 2}),
    (DivideKMeans, naive.divide, {"weighted": False}),
]
DATA = {
    "blobs": blobs(150, 11),
    "ties": np.random.default_rng(0).integers(4, size=(150, 2)).astype(float),
    "offset": 1.7e12 + blobs(150, 2) * 100,
}


@allow_empty_clusters
@pytest.mark.parametrize(("algorithm", "twin", "knobs"), CASES)
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("seed", [0, 1])
def test_a_model_after_erasures_equals_its_twin_on_the_rest(algorithm, twin, knobs, data, seed):
    rows, ids = DATA[data], [f"person {number // 3}" for number in range(150)]
    weights = np.random.default_rng(0).choice([0, 0.375, 1, 3, 7.25], 150) if seed else np.ones(150)
    model = algorithm(4, random_state=seed, **knobs).fit(rows, None, weights, ids=ids)
    model.forget("person 0")
    centres, n_iter = twin(ids[3:], rows[3:], 4, weights[3:].tolist(), random_state=seed, **knobs)
    assert model.cluster_centers_.tolist() == centres.tolist()
    assert model.n_iter_ == n_iter
    assert model.labels_.tolist() == naive.labels(rows[3:], centres).tolist()


@allow_empty_clusters
@pytest.mark.parametrize(("kind", "far"), [(np.float64, 1), (np.float32, 1), (np.float64, 1e40), (np.float32, 1e30)])
def test_rows_that_the_seeding_rules_out_do_not_change_its_seeds(kind, far, monkeypatch):
    monkeypatch.setattr("delible.cluster.field._SCREEN_FROM", 0)
    rows = blobs(120, 17, clusters=6, spread=0.3).astype(kind)
    rows[:3] *= far
    model = KMeans(14, max_iter=1, n_local_trials=2).fit(rows)
    model.forget(119)
    centres, _ = naive.kmeans(range(119), rows[:119].astype(float), 14, max_iter=1, n_local_trials=2)
    assert model.cluster_centers_.tolist() == centres.tolist()


@pytest.mark.parametrize("knobs", [{}, {"tol": 0}, {"tol": 0.01}, {"max_iter": 3}])
@pytest.mark.parametrize("weighted", [False, True])
def test_kmeans_is_scikit_learns_lloyd_from_the_same_centres(knobs, weighted):
    weights = np.random.default_rng(0).random(2000) if weighted else np.ones(2000)
    rows = blobs(2000, 6, spread=1.0)
    ours = KMeans(5, init=rows[:5], **knobs).fit(rows, None, weights)
    ours.forget(range(1990, 2000))
    theirs = cluster.KMeans(5, init=rows[:5], n_init=1, **knobs).fit(rows[:1990], None, weights[:1990])
    assert ours.labels_.tolist() == theirs.labels_.tolist()
    assert ours.n_iter_ == theirs.n_iter_
    # scikit-learn rounds as it sums, so its centres are only close to the true means.
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-13)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), rtol=1e-9)
    assert ours.score(rows, None, weights) == pytest.approx(theirs.score(rows, None, weights), rel=1e-12)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)


@allow_empty_clusters
def test_a_race_samples_by_squared_distance():
    rows = np.array([[0.0], [1.0], [3.0]])
    seeds = [
        KMeans(2, n_local_trials=1, random_state=seed).fit(rows)._model.memos()["0.seeds"].ravel()
        for seed in range(1500)
    ]
    seconds = [second for first, second in seeds if first == 0]
    assert len(seconds) / 1500 == pytest.approx(1 / 3, abs=0.04)
    assert seconds.count(3) / len(seconds) == pytest.approx(9 / 10, abs=0.04)


def test_the_papers_heuristics():
    assert [part_count(rows) for rows in (0, 1, 31, 32, 12_009, 60_000, 1_000_000)] == [1, 1, 2, 4, 16, 32, 64]
    assert default_pitch(12_009, 4, 10, 1.0) == 2**-5
    assert default_pitch(60_000, 10, 784, 1.0) == 2**-2
    assert default_pitch(60_000, 10, 784, 255.0) == 2**6
