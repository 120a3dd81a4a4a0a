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
from delible.audit.sizes import trimmed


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
    member = random.random(500) < 0.3
    scores = (random.normal(size=500) + member).round(decimals)
    roc, (false, true, _) = Roc(scores, member), roc_curve(member, scores, drop_intermediate=False)
    assert [roc.false.tolist(), roc.true.tolist()] == [false.tolist(), true.tolist()]
    assert roc.auc == pytest.approx(roc_auc_score(member, scores))
    assert roc.figures(np.arange(500))["tpr_at_1_percent_fpr"]["value"] == true[false <= 0.01].max()


@pytest.mark.parametrize(("forgotten", "unseen", "each", "shift"), [(200, 200, 1, 1), (8, 30, 10, 0.5), (1, 40, 5, 0)])
def test_intervals_hold_the_true_figures_and_are_not_much_wider_than_needed(forgotten, unseen, each, shift):
    random, people = np.random.default_rng(0), np.arange((forgotten + unseen) * each) // each
    member, figures = people < forgotten, []
    for _ in range(200):
        scores = random.normal(size=(2, len(people))) / 2**0.5
        figures.append(Roc(scores[0] + scores[1][people] + shift * member, member).figures(people))
    truths = norm.cdf([shift / 2**0.5, shift / 2, shift - norm.ppf(0.99)])
    for name, truth in zip(figures[0], truths, strict=True):
        assert np.mean([one[name]["low"] <= truth <= one[name]["high"] for one in figures]) >= 0.91
    values, lows, highs = np.array([list(one["auc"].values()) for one in figures]).T
    assert (highs - lows).mean() < 1.35 * 2 * 1.96 * values.std()


def test_a_few_people_on_both_sides_bound_nothing():
    people = np.arange(400) // 100
    area = Roc(np.random.default_rng(0).normal(size=400), people < 1).area(people)
    assert (area["low"], area["high"]) == (0, 1)


def test_trimming_gives_both_sides_the_same_sizes():
    people = np.repeat(np.arange(9), [2, 9, 30, 4, 4, 5, 5, 6, 6])
    kept = trimmed(people < 3, people, 0)
    assert np.bincount(people[kept]).tolist() == [2, 5, 6, 2, 2, 5, 5, 6, 6]


def test_lira_and_rmia_are_their_formulas():
    random = np.random.default_rng(0)
    margins, inside = random.normal(size=(5, 30)), (np.arange(4)[:, None] + np.arange(30)) % 2 == 0
    margins /= np.sqrt((margins**2).mean(axis=1, keepdims=True))  # on one scale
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


@pytest.mark.parametrize(("models", "shift", "score"), [(16, 0, 0.14375), (16, 0.5, 0.1375), (32, 0, 0.1859375)])
def test_the_forgetting_score_is_the_challenges(models, shift, score):
    unlearned, retrained = np.random.default_rng(0).normal(size=(2, models, 20))
    assert forgetting_quality(unlearned + shift, retrained) == pytest.approx(score, abs=1e-12)


def epsilon_by_every_threshold(first, second):
    low, high = sorted([first, second], key=np.median)
    narrow, wide = sorted([first, second], key=np.ptp)
    both, width = np.append(first, second), np.ptp(narrow)
    cuts = np.linspace(both.min(), both.max(), math.ceil(np.ptp(both) * 100))[:, None]
    ends = np.linspace(narrow.max() - 2, narrow.max() + 2, 400)[:, None, None]
    starts = ends - width + np.linspace(-2, 2, 400)[:, None]
    caught, mistaken = (((starts <= one) & (one <= ends)).mean(-1) for one in (narrow, wide))
    a, b = np.append((high < cuts).mean(1), 1 - caught), np.append((low >= cuts).mean(1), mistaken)
    if (a + b == 0).any():
        return math.inf
    a, b = a[a * b > 0], b[a * b > 0]
    return math.log(np.maximum((1 - 1e-5 - a) / b, (1 - 1e-5 - b) / a).max(initial=1))


@pytest.mark.parametrize("scale", [0.02, 1, 9])
def test_epsilon_is_that_of_trying_every_threshold_of_the_grid(scale):
    for first, second in scale * np.random.default_rng(1).normal(size=(6, 2, 12)):
        assert epsilon(first, 1.5 * second) == pytest.approx(epsilon_by_every_threshold(first, 1.5 * second))
