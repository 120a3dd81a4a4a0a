"""Signals, curves and scores have their reference values."""

import math

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from delible.audit import References
from delible.audit.attacks import Attacker
from delible.audit.forgetting import epsilon, forgetting_quality
from delible.audit.roc import Roc
from delible.audit.signals import signals


def test_signals():
    own = signals(np.array([[2, 1, 0], [0, 0, 0], [-1, 3, 0.5]]), np.arange(3))
    assert own.margin == pytest.approx([0.68673831, -0.69314718, -2.51814993], abs=1e-8)
    assert own.entropy == pytest.approx([0.83239558, 1.09861229, 0.34874130], abs=1e-8)
    assert own.modified_entropy == pytest.approx([0.21363354, 1.00271826, 4.57813642], abs=1e-8)


def test_confident_records_keep_their_order():
    own = signals(np.array([[50.0, 0], [60, 0], [1e4, -1e4], [-1e4, 1e4]]), np.zeros(4, int))
    assert own.margin.tolist() == [50, 60, 2e4, -2e4]
    assert own.loss[0] > own.loss[1] > 0
    assert own.entropy[0] > own.entropy[1] > 0
    assert np.isfinite(own).all()


@pytest.mark.parametrize("decimals", [0, 8])
def test_the_curve_and_its_area_are_scikit_learns(decimals):
    random = np.random.default_rng(0)
    member, weights = random.random(500) < 0.3, random.integers(1, 4, 500)
    scores = (random.normal(size=500) + member).round(decimals)
    roc, (false, true, _) = Roc(scores, member), roc_curve(member, scores, drop_intermediate=False)
    assert [rates.tolist() for rates in roc.curve()] == [false.tolist(), true.tolist()]
    assert roc.figures()[::2] == pytest.approx((roc_auc_score(member, scores), true[false <= 0.01].max()))
    assert roc.figures(weights[roc.order])[0] == pytest.approx(roc_auc_score(member, scores, sample_weight=weights))


def test_lira_and_rmia_are_their_formulas():
    random = np.random.default_rng(0)
    margins, inside = random.normal(size=(5, 30)), (np.arange(4)[:, None] + np.arange(30)) % 2 == 0
    logits = np.stack([margins, 0 * margins], axis=2)
    scores = Attacker(np.zeros(30, int), References(logits[:4], inside), 0).scores(logits[4])
    sides = [margins[:4].T[mask.T].reshape(30, 2) for mask in (inside, ~inside)]
    within, out = (norm.logpdf(margins[4], one.mean(1), one.var(1, ddof=1).mean() ** 0.5) for one in sides)
    assert np.ptp(scores["LiRA"] - (within - out)) < 1e-9  # they differ by a constant
    ratios = 1 / (1 + np.exp(-margins[4])) / (0.65 * (1 / (1 + np.exp(-sides[1]))).mean(1) + 0.35)
    assert scores["RMIA"].tolist() == (ratios[:, None] / ratios > 1).mean(1).tolist()


def test_the_forgetting_scores_rules():
    steps = np.arange(8.0)
    assert epsilon(steps, steps) == 0
    assert epsilon(steps, steps + 10) == math.inf
    assert epsilon(steps, 3.5 + steps / 1000) == 50
    assert epsilon(steps, steps + 4.5) == pytest.approx(math.log(6), abs=1e-4)  # one error in 8 and two in 8
    unlearned, retrained = np.array([steps] * 3).T, np.array([steps, steps + 4.5, steps + 10]).T
    assert forgetting_quality(unlearned, retrained) == pytest.approx((1 + 1 / 8 + 0) / 3)
