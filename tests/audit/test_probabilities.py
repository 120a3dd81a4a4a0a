"""Classifiers that give probabilities, with exact zeros and ones."""

import json

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.simulated import no_leak
from delible.audit import References, audit

X, Y = make_classification(1200, 10, n_informative=6, n_classes=3, flip_y=0.2, random_state=0)
SETS = {"labels": Y, "forgotten": range(300), "unseen": range(800, 1200), "probabilities": True}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model", [RandomForestClassifier(20, random_state=0), DecisionTreeClassifier(random_state=1)])
def test_trees_leak_until_they_are_fitted_again(model):
    original, refitted = (model.fit(X[first:800], Y[first:800]).predict_proba(X) for first in (0, 300))
    assert {0, 1} <= set(original.ravel())
    found, cleared = (audit(one, **SETS, original=original, max_accuracy_drop=0.1) for one in (original, refitted))
    assert (found.verdict, cleared.verdict) == ("leak_found", "no_leak_found")
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["settings"]["probabilities"]


def test_references_are_probabilities_too():
    inside = np.arange(2)[:, None] == np.arange(1200) % 2
    original, *others = (
        RandomForestClassifier(10, random_state=0).fit(X[rows], Y[rows]).predict_proba(X)
        for rows in (slice(800), *inside)
    )
    assert audit(original, **SETS, references=References(others, inside)).attacks["LiRA"]["auc"]["value"] > 0.7


def test_probabilities_give_what_their_logits_give():
    case = no_leak(0, 200, 200)
    logits = 10 * case.pop("candidate")
    plain, given = audit(logits, **case), audit(softmax(logits, axis=1), **case, probabilities=True)
    assert given.candidate == pytest.approx(plain.candidate)
    assert [one["id"] for one in given.people] == [one["id"] for one in plain.people]
