"""The fast filter never overrules the strict distance, and its margins are true lower bounds."""

import numpy as np
import pytest

from delible.cluster import predict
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
    window, shard = (fill(points, 0, rows), RowBlock(points, np.arange(400, dtype=np.uint32)))
    centres = rows[1:21].astype(float)
    for _ in range(3):
        shard.assign(centres, window, 0.5 * (seed % 2))
        (standings,), every = shard.standings(), np.arange(400)
        true = points.scale * np.sqrt(((rows[:, None].astype(np.longdouble) - centres) ** 2).sum(axis=2))
        true -= true[every, standings["label"]][:, None]
        assert (standings["to_rival"] <= true[every, standings["rival"]]).all()
        true[every, standings["label"]] = true[every, standings["rival"]] = np.inf
        assert (standings["to_rest"] <= true.min(axis=1)).all()
        centres = centres + random.normal(size=centres.shape) * 1e-3
