"""A ridge classifier balances its classes by their rows, as scikit-learn's does."""

import numpy as np
import pytest
from sklearn import linear_model

from delible import RidgeClassifier
from delible.linear.model import LinearModel

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 3))
Y = np.digitize(X[:, 0] + RANDOM.normal(size=90), [0, 1.5])
WEIGHTS = RANDOM.random(90) * (1 + 4 * Y)


def test_with_sample_weights():
    ours = RidgeClassifier(class_weight="balanced").fit(X, Y, WEIGHTS)
    ours.forget(0)
    theirs = linear_model.RidgeClassifier(class_weight="balanced").fit(X[1:], Y[1:], WEIGHTS[1:])
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-12)
    assert ours.verify()


def erased_after_an_earlier_releases_pickle(weights):
    saved = RidgeClassifier(class_weight="balanced").fit(X, Y, weights)._model.__getstate__()
    del saved["settings"]["by_rows"]
    (model := object.__new__(LinearModel)).__setstate__(saved)
    model.forget(["0"])
    return model.fingerprint()


def test_an_earlier_releases_pickle_keeps_its_rule():
    assert erased_after_an_earlier_releases_pickle(WEIGHTS)[:24] == "75d0099a9d51ac757b909ce7"
    fresh = RidgeClassifier(class_weight="balanced").fit(X[1:], Y[1:], ids=range(1, 90))
    assert erased_after_an_earlier_releases_pickle(None) == fresh.fingerprint()
