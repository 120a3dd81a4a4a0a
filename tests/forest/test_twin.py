"""The kernels give what the slow definition gives, with `==`."""

import numpy as np
import pytest

from delible import RandomForestClassifier
from tests.forest import naive
from tests.forest.support import FORESTS, awkward, trees_of

OPTIONS = [
    {"max_features": 3},
    {"max_features": 1, "max_samples": 1.0, "random_state": 2**63},
    {"max_features": 13, "max_depth": 3},
    {"max_features": 9, "min_samples_leaf": 4},
    {"max_features": 4, "min_samples_split": 9, "max_samples": 0.3},
    {"max_features": 5, "min_weight_fraction_leaf": 0.1},
    {"max_features": 6, "categorical_features": [0, 1, 3, 7, 8, 10]},
    {"max_features": 2, "categorical_features": range(13), "min_samples_leaf": 3, "min_weight_fraction_leaf": 0.05},
]


def records_of(model, X, y, ids, weights):
    targets = model.classes_.searchsorted(y) if hasattr(model, "classes_") else y
    return list(zip(map(str, ids), map(naive.Row, X.tolist(), targets.tolist(), weights.tolist()), strict=True))


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("weighted", [False, True])
def test_trees_and_predictions_equal_the_twins(forest, options, weighted):
    random = np.random.default_rng(options["max_features"])
    (X, y), ids = awkward(random, 90, forest), random.integers(70, size=90)
    weights = random.choice([0, 1e-320, 0.1, 1, 3, 1e4], 90) if weighted else np.ones(90)
    model = forest(3, **options).fit(X, y, weights, ids=ids)
    trees = naive.forest(records_of(model, X, y, ids, weights), getattr(model, "n_classes_", 0), 3, **options)
    assert trees_of(model) == trees

    new = awkward(random, 40, forest)[0]
    new[random.random(new.shape) < 0.1] = np.nan
    means = model.predict_proba(new) if forest is RandomForestClassifier else model.predict(new)[:, None]
    assert means.tolist() == [naive.predict(trees, row) for row in new.tolist()]


@pytest.mark.parametrize("forest", FORESTS)
def test_out_of_bag_means_come_from_the_trees_without_the_person(forest):
    random = np.random.default_rng(0)
    (X, y), ids = awkward(random, 80, forest), random.integers(50, size=80).astype(str)
    model = forest(4, oob_score=True).fit(X, y, ids=ids)
    model.forget(ids[0])
    X, y, ids, trees = X[ids != ids[0]], y[ids != ids[0]], ids[ids != ids[0]], trees_of(model)
    means = model.oob_decision_function_ if forest is RandomForestClassifier else model.oob_prediction_[:, None]
    scored = []
    for row, (values, id_) in enumerate(zip(X.tolist(), ids, strict=True)):
        unseen = [nodes for tree, nodes in enumerate(trees) if not naive.is_member(id_, naive.tree_key(0, tree), 0.5)]
        assert means[row].tolist() == naive.predict(unseen, values) if unseen else np.isnan(means[row]).all()
        scored += [row] * bool(unseen)
    assert 0 < len(scored) < len(X)
    if forest is RandomForestClassifier:
        assert model.oob_score_ == np.mean(model.classes_[means[scored].argmax(axis=1)] == y[scored])
    else:
        assert model.oob_score_ == pytest.approx(1 - np.mean((means[scored, 0] - y[scored]) ** 2) / y[scored].var())


@pytest.mark.parametrize("forest", FORESTS)
def test_importances_are_the_mean_fall_in_impurity(forest):
    random = np.random.default_rng(0)
    (X, y), weights = awkward(random, 120, forest), random.integers(1, 5, size=120)
    model = forest(3, max_samples=1.0, min_samples_leaf=3).fit(X, y, weights)

    def impurity(rows):
        targets, weights = np.array([row.target for row in rows]), np.array([row.weight for row in rows])
        outputs = np.eye(4)[targets] if forest is RandomForestClassifier else targets[:, None]
        return (weights @ (outputs - np.average(outputs, axis=0, weights=weights)) ** 2).sum()

    def gains(tree, rows):
        if isinstance(tree, list):
            return np.zeros(X.shape[1])
        left, right = naive.part(rows, *tree[0])
        own = np.eye(X.shape[1])[tree[0][0]] * (impurity(rows) - impurity(left) - impurity(right))
        return own + gains(tree[1], left) + gains(tree[2], right)

    rows = [row for _, row in records_of(model, X, y, range(120), weights)]
    each = np.array([gains(naive.nested(iter(nodes)), rows) for nodes in trees_of(model)])
    assert model.feature_importances_ == pytest.approx((each / each.sum(axis=1)[:, None]).mean(axis=0), abs=1e-12)
