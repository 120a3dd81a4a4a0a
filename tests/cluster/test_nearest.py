"""The fast filter never overrules the strict distance, and its margins are true lower bounds."""

import numpy as np
import pytest

from delible import KMeans
from delible.cluster import predict, projections
from delible.cluster.points import allocate, fill
from delible.cluster.rows import RowBlock
from tests.cluster import naive


@pytest.mark.parametrize("width", [1, 7, 33, 300])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e-155, 0), (1e90, 0)])
def test_rows_a_hair_from_a_boundary_go_to_the_strictly_nearest_centre(width, scale, offset):
    random = np.random.default_rng(width)
    centres = random.normal(size=(19, width))
    pairs = centres[random.integers(19, size=(2, 80))]
    share = 0.5 + random.normal(size=(80, 1)) * 10.0 ** random.integers(-17, -3, (80, 1))
    rows, centres = ((share * pairs[0] + (1 - share) * pairs[1]) * scale + offset, centres * scale + offset)
    for form in (rows, rows.clip(-3e38, 3e38).astype(np.float32)):
        assert predict.labels(form, centres, 1).tolist() == naive.labels(form.astype(float), centres).tolist()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_margins_never_exceed_the_true_ones(seed, kind):
    random = np.random.default_rng(seed)
    width = [2, 30, 700][seed % 3]
    rows = random.normal(size=(400, width)) + random.integers(2, size=(400, 1)) * 10.0 ** (seed // 3)
    rows[:3] *= [[1e13], [1e16], [1e40 if kind is np.float64 else 1e34]]
    rows = rows.astype(kind)
    points = allocate(len(rows), rows, narrow=kind is np.float32)
    check_margins(points, rows, rows[1:21].astype(float), seed)


def check_margins(points, rows, centres, seed):
    random, every = np.random.default_rng(seed), np.arange(len(rows))
    window, shard = fill(points, 0, rows), RowBlock(points, every.astype(np.uint32))
    for _ in range(3):
        shard.assign(centres, window, 0.5 * (seed % 2))
        (standings,) = shard.standings()
        true = points.scale * np.sqrt(((rows[:, None].astype(np.longdouble) - centres) ** 2).sum(axis=2))
        true -= true[every, standings["label"]][:, None]
        assert (standings["to_rival"] <= true[every, standings["rival"]]).all()
        true[every, standings["label"]] = true[every, standings["rival"]] = np.inf
        assert (standings["to_rest"] <= true.min(axis=1)).all()
        centres = centres + random.normal(size=centres.shape) * 1e-3


def flat(count, width, noise, kind, seed=0):
    """Rows near a space of 6 dimensions, some of them far out."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 6)) @ random.normal(size=(6, width)) + noise * random.normal(size=(count, width))
    rows[: count // 3] += 10.0**seed
    rows[:3] *= [[1e10], [1e14], [1e40 if kind is np.float64 else 1e30]]
    return rows.astype(kind)


@pytest.mark.parametrize(("seed", "width", "noise"), [(0, 256, 0), (1, 301, 1), (2, 777, 0.01), (3, 400, 0)])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_margins_from_projections_never_exceed_the_true_ones(seed, width, noise, kind):
    rows = flat(200, width, noise, kind, seed)
    points = allocate(projections.LEAST_ROWS, rows, kind is np.float32, 51)
    assert points.projections.size
    check_margins(points, rows, rows[1::4].astype(float), seed)


@pytest.mark.parametrize("noise", [0, 1])
def test_two_projections_have_at_least_the_product_of_their_rows(noise):
    rows = flat(300, 500, noise, np.float64)[3:]
    fill(points := allocate(projections.LEAST_ROWS, rows, False, 51), 0, rows)
    framed, projected = (rows - points.origin) * points.scale, points.projections[: len(rows)].astype(float)
    assert (projected @ projected.T >= framed @ framed.T).all()


@pytest.mark.filterwarnings("ignore::delible.EmptyClusterWarning")
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_projections_change_no_model_and_go_with_their_rows(kind, monkeypatch):
    rows = flat(900, 300, 1, kind)
    plain = KMeans(50, random_state=0).fit(rows[20:], ids=range(20, 900))
    monkeypatch.setattr(projections, "LEAST_ROWS", 0)
    model = KMeans(50, random_state=0).fit(rows[:880]).add(rows[880:], ids=range(880, 900))
    for id_ in range(20):
        model.forget(id_)
    assert model.fingerprint() == plain.fingerprint()
    assert model._model.records.points.projections[:900].any(axis=1).tolist() == [False] * 20 + [True] * 880
