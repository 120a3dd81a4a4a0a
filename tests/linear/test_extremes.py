"""No data that a fit accepted blocks an erasure."""

import numpy as np
import pytest

from delible import LogisticRegression

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
Y = X[:, 0] + RANDOM.normal(size=60) > 0


def erases_the_first(model, rows, weights):
    model.fit(rows, Y, weights).forget(0)
    erased = model.fingerprint()
    return erased == model.fit(rows[1:], Y[1:], weights[1:], ids=range(1, 60)).fingerprint()


@pytest.mark.parametrize("size", [1e-96, 1e-100, 1e-101, 1e-120, 1e-160, 1e-310])
@pytest.mark.parametrize("settings", [{"scale": True}, {"C": np.inf}, {"scale": True, "C": np.inf}])
def test_the_one_ordinary_row_among_tiny_ones(size, settings):
    assert erases_the_first(LogisticRegression(**settings), np.vstack([X[:1], X[1:] * size]), np.ones(60))


@pytest.mark.parametrize("size", [1e-195, 1e-230, 1e-310])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_one_ordinary_weight_among_tiny_ones(size, class_weight):
    for tiny in (np.ones(60, bool), Y[0] == Y):
        weights = np.append(1, np.where(tiny, size, 1)[1:])
        assert erases_the_first(LogisticRegression(np.inf, class_weight=class_weight), X, weights)
