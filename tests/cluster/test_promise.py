"""The promise, for all three algorithms: any history ends where a fresh fit on the survivors does."""

import pickle

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from delible import DivideKMeans, KMeans, QuantizedKMeans
from delible.cluster import bands
from delible.cluster.quantized import default_pitch
from delible.compute import threads
from delible.exact.partitions import part_count
from tests.cluster.support import Ledger, allow_empty_clusters, blobs, every_algorithm, state

pytestmark = allow_empty_clusters

KINDS = {
    "smooth": lambda random, shape: random.normal(size=shape),
    "grid": lambda random, shape: random.integers(-2, 3, shape).astype(float),
    "few": lambda random, shape: np.ones(shape) * random.integers(2, size=(shape[0], 1)) * 0.1,
    "offset": lambda random, shape: 1.7e12 + random.integers(50, size=shape) / 8,
    "tails": lambda random, shape: random.normal(size=shape) * 10.0 ** random.integers(-60, 60, (shape[0], 1)),
    "tiny": lambda random, shape: random.normal(size=shape) * 1e-160,
    "float32": lambda random, shape: random.normal(size=shape).astype(np.float32),
}
KNOBS = {
    KMeans: {"tol": st.sampled_from([0, 1e-4, 0.05])},
    QuantizedKMeans: {"epsilon": st.sampled_from([None, 0.3]), "gamma": st.sampled_from([0, 0.2, 1])},
    DivideKMeans: {"n_leaves": st.sampled_from([None, 1, 5]), "height": st.integers(1, 3), "weighted": st.booleans()},
}
SHARED_KNOBS = {
    "n_clusters": st.sampled_from([1, 2, 3, 5, 18]),
    "init": st.sampled_from(["k-means++", "k-means++", "random"]),
    "n_init": st.sampled_from([1, 1, 3]),
    "n_local_trials": st.sampled_from([None, 1]),
    "max_iter": st.sampled_from([1, 4, 300]),
    "random_state": st.integers(0, 99),
}


@every_algorithm
@settings(max_examples=150, phases=[Phase.generate])  # shrinking a history takes minutes
@given(data=st.data())
def test_any_history_equals_a_fresh_fit(algorithm, data):
    random = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    kinds = st.sampled_from(list(KINDS.values()))
    kind, width = data.draw(kinds), data.draw(st.sampled_from([1, 2, 8, 11, 35]))
    count = data.draw(st.sampled_from([3, 30, 120, 400]))
    model = algorithm(**data.draw(st.fixed_dictionaries(SHARED_KNOBS | KNOBS[algorithm])))
    ledger = Ledger(model, kind(random, (count, width)), random.integers(count, size=count))
    steps = st.sampled_from(["forget", "forget", "add", "add again", "add other", "add weighted", "pickle"])
    for step, size in data.draw(st.lists(st.tuples(steps, st.sampled_from([1, 1, 3, 90])), min_size=3, max_size=8)):
        some = random.permutation(len(ledger.ids))[:size]
        if step == "forget":
            ledger.forget(*ledger.ids[some])
        elif step == "add again":
            ledger.add(ledger.rows[some], ledger.ids[some])
        elif step == "add weighted":
            weights = random.choice([0, 1e-50, 0.3, 2, 1e12, 1e50], size)
            ledger.add(kind(random, (size, width)), random.integers(2 * count, size=size), None, weights)
        elif step == "pickle":
            ledger.model = pickle.loads(pickle.dumps(ledger.model))
        else:
            source = kind if step == "add" else data.draw(kinds)
            ledger.add(source(random, (size, width)), random.integers(2 * count, size=size))
        ledger.check()


@every_algorithm
@pytest.mark.parametrize(("band", "width", "clusters"), [(None, 2, 5), (None, 40, 20), (40, 9, 4), (600, 9, 4)])
def test_a_long_stream_stays_exact_at_every_step(algorithm, band, width, clusters, monkeypatch):
    if band:  # so that bands fill up and wear out
        monkeypatch.setattr("delible.cluster.run.band_size", lambda rows, clusters: band)
    rows, random = blobs(3300, width, spread=1.5), np.random.default_rng(1)
    ledger = Ledger(algorithm(clusters, max_iter=6), rows[:3000])
    refits = 0
    for step in range(300):
        refits += ledger.forget(random.choice(ledger.ids)).refit
        if step % 2:
            ledger.add(rows[3000 + step][None], [f"new{step}"])
        assert step % 3 or ledger.model.verify()
    ledger.check()
    assert band or refits < (30 if width == 2 or algorithm is KMeans else 200)


@pytest.mark.parametrize("band", [150, 900])
def test_a_stream_stays_exact_where_the_bands_are_sifted(band, monkeypatch):
    monkeypatch.setattr("delible.cluster.run.band_size", lambda rows, clusters: band)
    X = blobs(1000, width=bands._SIFT_FROM // 25, clusters=3, spread=2)
    model, passes = KMeans(25, max_iter=5).fit(X[:800]), 0
    for step in range(200):
        passes += model.forget(step).refit
        if step % 3 == 0:
            model.add(X[800 + step : 801 + step], ids=[800 + step])
        assert model.verify()
    assert passes < 200 if band < 800 else passes < 100


def test_kmeans_answers_nearly_every_deletion_without_a_pass():
    model = KMeans(4, max_iter=10).fit(blobs(40_000))
    assert bands.band_size(40_000, 4) < 40_000 / 4
    assert sum(model.forget(id_).refit for id_ in range(500)) < 10
    assert model.verify()


@every_algorithm
@pytest.mark.parametrize("kind", ["smooth", "grid"])
def test_erasing_each_row_in_turn_covers_every_seed_and_candidate(algorithm, kind):
    rows = KINDS[kind](np.random.default_rng(2), (60, 2))
    for id_ in range(len(rows)):
        ledger = Ledger(algorithm(4), rows)
        ledger.forget(id_)
        ledger.check()


@every_algorithm
@pytest.mark.parametrize("far", [1e3, 1e16, 1e100])
def test_an_outlier_is_its_own_cluster_and_leaves_no_residue(algorithm, far):
    ledger = Ledger(algorithm(3), blobs(300))
    before = pickle.dumps(ledger.model)
    ledger.add(np.full((1, 3), far), ["far"])
    assert (ledger.model.labels_ == ledger.model.labels_[-1]).sum() == 1
    ledger.check()
    ledger.forget("far")
    assert pickle.dumps(ledger.model) == before


@every_algorithm
def test_a_person_with_many_identical_rows(algorithm):
    rows = np.concatenate([blobs(400), np.ones((30, 3))])
    ledger = Ledger(algorithm(4), rows, [*range(400), *["ann"] * 30])
    ledger.add(np.ones((5, 3)), ["ann"] * 5)
    ledger.check()
    assert ledger.forget("ann").rows_removed == 35
    ledger.check()


@every_algorithm
def test_everything_can_be_erased_and_added_back(algorithm):
    rows = blobs(140)
    ledger = Ledger(algorithm(3), rows)
    before = state(ledger.model)
    for id_ in range(140):  # crosses two steps of the leaves and one of the pitch, and moves to fewer slots
        ledger.forget(id_)
        ledger.check()
    assert ledger.model.cluster_centers_.tolist() == [[0, 0, 0]] * 3
    for id_ in range(140):
        ledger.add(rows[id_][None], [id_])
        ledger.check()
    assert state(ledger.model) == before


@pytest.mark.parametrize(
    ("algorithm", "step"), [(DivideKMeans, part_count), (QuantizedKMeans, lambda n: default_pitch(n, 3, 3, 1))]
)
def test_crossing_a_step_of_the_row_count(algorithm, step):
    edge = next(count for count in range(200, 2000) if step(count) != step(count + 1))
    rows = blobs(edge + 1)
    ledger = Ledger(algorithm(3), rows)
    ledger.forget(0)
    ledger.check()
    ledger.add(rows[:1], [0])
    ledger.check()


def test_crossing_a_step_of_the_range():
    rows = np.concatenate([np.random.default_rng(0).random((500, 2)), [[1.6, 0], [1.6, 1]]])
    ledger = Ledger(QuantizedKMeans(3), rows)
    for id_, pitch in [(500, 2**-4), (501, 2**-5)]:
        ledger.forget(id_)
        assert default_pitch(len(ledger.ids), 3, 2, ledger.model._model._state.rows.extent()) == pitch
        ledger.check()


@every_algorithm
@pytest.mark.parametrize("kind", ["smooth", "grid", "tails"])
@pytest.mark.parametrize("shards", [2, 3, 7])
def test_threads_and_shards_change_nothing(algorithm, kind, shards, monkeypatch):
    rows = KINDS[kind](np.random.default_rng(3), (500, 5))
    alone = algorithm(5, n_jobs=1).fit(rows)
    monkeypatch.setattr(threads, "VALUES_PER_THREAD", 1)
    assert len(threads.split(500, 5, shards)) == shards
    sharded = algorithm(5, n_jobs=shards).fit(rows)
    for id_ in range(20):
        assert state(sharded) == state(alone)
        alone.forget(id_), sharded.forget(id_)
    assert sharded.predict(rows).tolist() == alone.predict(rows).tolist()


@every_algorithm
def test_layout_and_type_change_nothing_and_the_input_is_untouched(algorithm):
    rows = np.random.default_rng(4).integers(0, 200, (300, 9)).astype(float)
    frozen, unaligned = (rows.copy(), np.zeros(rows.nbytes + 1, np.uint8)[1:].view(float).reshape(rows.shape))
    frozen.flags.writeable, unaligned[:] = False, rows
    forms = [np.asfortranarray(rows), np.repeat(rows, 2, axis=1)[:, ::2], rows[::-1].copy()[::-1], frozen, unaligned]
    forms += [rows.astype(kind) for kind in ("f4", "f2", "u1", "i8", ">f8", object)]
    forms += [rows.tolist(), np.where(rows == 0, -0.0, rows)]
    expected = algorithm(4).fit(rows[1:], ids=range(1, 300))
    for form in forms:
        before = pickle.dumps(form)
        model = algorithm(4).fit(form)
        model.forget(0)
        assert state(model) == state(expected)
        assert pickle.dumps(form) == before


@every_algorithm
def test_nothing_of_an_erased_person_is_in_a_pickle_or_in_the_rows(algorithm):
    rows, secret = (blobs(200).astype(np.float32).astype(float), np.array([41.123456789, -37.987654321, 55.5555511]))
    ids = [f"c{number}" for number in range(200)]
    model = algorithm(3).fit(np.vstack([secret, rows]), ids=["erase-me", *ids])
    traces = [b"erase-me", *(value.tobytes() for value in secret)]
    assert all(trace in pickle.dumps(model) for trace in traces)
    model.forget("erase-me")
    assert pickle.dumps(model) == pickle.dumps(algorithm(3).fit(rows, ids=ids))
    records = model._model.records
    assert not records.points.wide[0].any()
    assert not records.points.sketch[0].any()
    assert b"erase-me" not in records.directory.text.tobytes()


@every_algorithm
def test_verify_fails_when_a_row_was_changed_behind_the_models_back(algorithm):
    model = algorithm(3).fit(blobs(100))
    assert model.verify()
    model._model.records.points.wide[7, 0] += 1e-9
    assert not model.verify()
