"""The models are what their definitions say, and what scikit-learn's are."""

import doctest

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris, load_wine
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from delible import InputError, LogisticRegression, Ridge, RidgeClassifier
from delible.linear import estimators
from delible.linear.line import LEFT, PULL, RIGHT, ROOT, broken_line
from tests.linear import naive


def awkward(count=40):
    """A plain column, a timestamp, a constant, a copy and a one-hot pair."""
    random = np.random.default_rng(0)
    plain, noise, flag = random.normal(size=count), random.normal(size=count), random.integers(2, size=count)
    X = np.column_stack([plain, 1.7e12 + noise, np.full(count, 0.1), 2 * plain, flag, 1 - flag])
    return X, plain + noise + flag + random.normal(size=count), random.choice([0.25, 1, 4], count)


@pytest.mark.parametrize("scale", [False, True])
def test_ridge_is_the_rational_solution(scale):
    X, y, weights = awkward()
    expected = naive.ridge_scores(X, y[:, None], weights, 0.5, scale)[:, 0]
    assert Ridge(0.5, scale=scale).fit(X, y, weights).predict(X) == pytest.approx(expected, rel=0, abs=1e-14)


def test_a_ridge_classifier_is_the_rational_solution():
    X, y, _ = awkward()
    codes = np.digitize(y, [0, 2])
    weights = len(y) / 3 / np.bincount(codes)[codes]
    expected = naive.ridge_scores(X, 2 * np.eye(3)[codes] - 1, weights, 1, False)
    scores = RidgeClassifier(class_weight="balanced").fit(X, codes).decision_function(X)
    assert scores == pytest.approx(expected, rel=0, abs=1e-14)


@pytest.mark.parametrize(("C", "scale"), [(1, False), (100, True)])
def test_logistic_regression_is_the_broken_lines_rational_optimum(C, scale):
    X, y, weights = awkward()
    scores = LogisticRegression(C, scale=scale).fit(X, y > 0, weights).decision_function(X)
    expected = naive.logistic_scores(X, y > 0, weights, C, scale, scores.round(1))
    assert scores == pytest.approx(expected, rel=0, abs=1e-13)


@pytest.mark.parametrize("number", range(16))
def test_each_broken_line_is_unbroken_falling_and_near_the_curve(number):
    cells = np.unique(broken_line(number), axis=0)
    knots, slopes = cells[1:, LEFT], cells[:, ROOT] ** 2
    assert knots.tolist() == cells[:-1, RIGHT].tolist()
    pulls = cells[:-1, PULL] - slopes[:-1] * knots
    assert pulls == pytest.approx(cells[1:, PULL] - slopes[1:] * knots, rel=1e-14, abs=1e-22)
    assert (slopes[:-1] > 0).all()
    assert abs(pulls - expit(-knots)).max() < 3e-4


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scale", [False, True])
def test_ridge_agrees_with_scikit_learn(fit_intercept, scale):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    y, weights = np.column_stack([y, np.log(y)]), np.random.default_rng(0).random(len(X))
    deviations = X.std(axis=0) if scale else 1
    ours = Ridge(fit_intercept=fit_intercept, scale=scale).fit(X, y, weights)
    theirs = linear_model.Ridge(fit_intercept=fit_intercept, solver="svd").fit(X / deviations, y, weights)
    assert ours.coef_ == pytest.approx(theirs.coef_ / deviations, rel=1e-8)
    assert ours.intercept_ == pytest.approx(theirs.intercept_ + np.zeros(2), rel=1e-8)


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3}])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_a_ridge_classifier_agrees_with_scikit_learn(load, class_weight):
    X, y = load(return_X_y=True)
    ours = RidgeClassifier(class_weight=class_weight).fit(X, y)
    theirs = linear_model.RidgeClassifier(class_weight=class_weight, solver="svd").fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), rel=0, abs=1e-8)


def test_no_penalty_on_collinear_columns_gives_least_squares():
    X, y, _ = awkward()
    expected = linear_model.LinearRegression().fit(X - X[0], y).predict(X - X[0])
    assert Ridge(0).fit(X, y).predict(X) == pytest.approx(expected, rel=0, abs=1e-8)


@pytest.mark.parametrize(
    ("load", "options"),
    [
        (load_breast_cancer, {}),
        (load_breast_cancer, {"scale": True, "class_weight": {0: 5}}),
        (load_breast_cancer, {"fit_intercept": False, "C": 100}),
        (load_iris, {"class_weight": "balanced"}),
        (load_wine, {"scale": True, "C": 100, "class_weight": "balanced"}),
        (load_digits, {"C": 0.01}),
    ],
)
def test_probabilities_are_within_0_002_of_the_converged_optimums(load, options):
    X, y = load(return_X_y=True)
    train = np.arange(len(X)) % 4 > 0
    ours = LogisticRegression(**options).fit(X[train], y[train])
    seen = StandardScaler().fit(X[train]).transform(X) if options.get("scale") else X
    options = {name: value for name, value in options.items() if name != "scale"}
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options))
    assert abs(ours.predict_proba(X) - theirs.fit(seen[train], y[train]).predict_proba(seen)).max() < 0.002


def test_the_docstrings_examples_run():
    assert tuple(doctest.testmod(estimators)) == (0, 6)


def test_frames_and_text_labels():
    X, y = load_iris(return_X_y=True, as_frame=True)
    names = pd.Series(["setosa", "versicolor", "virginica"]).iloc[y].astype("category")
    model = LogisticRegression().fit(X, names, ids=X.index)
    assert model.feature_names_in_.tolist() == X.columns.tolist()
    assert model.predict(X[:1]).tolist() == ["setosa"]
    assert model.decision_function(X) == pytest.approx(X.to_numpy() @ model.coef_.T + model.intercept_)


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_what_is_past_a_limit_is_refused_and_changes_nothing(model):
    X, y = np.arange(8.0).reshape(4, 2), [0, 1, 0, 1]
    before = model.fit(X, y).fingerprint()
    for call, message in [
        (lambda: model.add([[1, np.nan]], [0], ids=[9]), "row 0, column 1 is NaN"),
        (lambda: model.add([[1, 2], [-2e100, 0]], [0, 1], ids=[9, 9]), r"row 1, column 0 .* beyond ±1e\+100"),
        (lambda: model.add([[1, 2]], [0], [1e16], ids=[9]), r"sample_weight up to 1e\+15"),
        (lambda: model.predict([[np.inf, 2]]), "infinite"),
        (lambda: model.fit(np.zeros((4, 4097)), y), "up to 4,096 columns"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert model.fingerprint() == before


def test_too_many_classes_for_the_columns_are_refused():
    model = LogisticRegression().fit(np.zeros((1, 4000)), [0])
    with pytest.raises(InputError, match="9 classes and 4,000 columns"):
        model.add(np.zeros((9, 4000)), range(9), ids=range(9))
    assert model.classes_.tolist() == [0]


@pytest.mark.parametrize(
    "model",
    [
        Ridge(alpha=-1),
        Ridge(alpha=[1, 2]),
        Ridge(scale="yes"),
        Ridge(n_jobs=0),
        LogisticRegression(C=0),
        LogisticRegression(C=np.nan),
        RidgeClassifier(class_weight="even"),
    ],
)
def test_a_bad_parameter_is_named(model):
    with pytest.raises(InputError, match=repr(model).split("(")[1].split("=")[0] + " must be"):
        model.fit([[0], [1]], [0, 1])
