"""The estimators take scikit-learn's arguments, and give plain copies that SHAP and ONNX can read."""

import inspect
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
from skl2onnx import to_onnx
from sklearn import cluster, ensemble, linear_model
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import f1_score, mean_absolute_error

import delible
from delible import (
    InputError,
    KMeans,
    LogisticRegression,
    RandomForestClassifier,
    RandomForestRegressor,
    Ridge,
    RidgeClassifier,
)
from tests.forest.support import awkward

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4)).astype(np.float32)
VALUES = X[:, 0] - X[:, 1] * X[:, 2] + RANDOM.normal(size=200) / 3
CLASSES = np.array(["down", "level", "up"])[np.digitize(VALUES, [-0.5, 0.5])]
THEIRS = [
    *(linear_model.LogisticRegression, linear_model.Ridge, linear_model.RidgeClassifier),
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, cluster.KMeans),
]


def fitted(model, rows=X, two_classes=False):
    classes = CLASSES == "up" if two_classes else CLASSES
    return model.fit(rows, classes if is_classifier(model) else VALUES if is_regressor(model) else None)


@pytest.mark.parametrize("theirs", THEIRS)
def test_all_of_scikit_learns_arguments_at_its_defaults_give_our_default_model(theirs):
    ours = getattr(delible, theirs.__name__)
    own = {name: ours().get_params()[name] for name in {"random_state", "max_features"} & theirs().get_params().keys()}
    assert fitted(ours(**theirs().get_params() | own)).fingerprint() == fitted(ours()).fingerprint()


@pytest.mark.parametrize("theirs", THEIRS)
def test_an_earlier_pickle_has_the_default_of_each_argument_that_came_later(theirs):
    ours = getattr(delible, theirs.__name__)
    later = {name: one.default for name, one in inspect.signature(ours).parameters.items() if hasattr(ours, name)}
    assert later
    assert {name: getattr(ours, name) for name in later} == later


@pytest.mark.parametrize(
    ("model", "same"),
    [
        (LogisticRegression(max_iter=1, tol=9, solver="saga", warm_start=True, random_state=3), LogisticRegression()),
        (LogisticRegression(penalty=None), LogisticRegression(np.inf)),
        (LogisticRegression(solver="liblinear", fit_intercept=False), LogisticRegression(fit_intercept=False)),
        (Ridge(solver="svd", copy_X=False), Ridge()),
        (RandomForestClassifier(3, bootstrap=False), RandomForestClassifier(3, max_samples=1.0)),
        (RandomForestRegressor(3, criterion="friedman_mse", monotonic_cst=[0] * 4), RandomForestRegressor(3)),
    ],
)
def test_an_argument_is_honoured_or_changes_nothing(model, same):
    assert fitted(clone(model)).fingerprint() == fitted(same).fingerprint()


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        (LogisticRegression, {"penalty": "l1"}, "Only the L2"),
        (LogisticRegression, {"l1_ratio": 0.5, "penalty": "elasticnet"}, "Only the L2"),
        (LogisticRegression, {"solver": "liblinear"}, "penalise the intercept"),
        (LogisticRegression, {"solver": "magic"}, "lbfgs"),
        (LogisticRegression, {"multi_class": "multinomial"}, "against the rest"),
        (Ridge, {"positive": True}, "without bounds"),
        (RidgeClassifier, {"positive": True}, "without bounds"),
        (RandomForestClassifier, {"criterion": "entropy"}, "exact sums"),
        (RandomForestClassifier, {"class_weight": "balanced_subsample"}, "each erasure"),
        (RandomForestClassifier, {"max_samples": 0.8, "bootstrap": False}, "everyone"),
        (RandomForestClassifier, {"oob_score": True, "bootstrap": False}, "everyone"),
        (RandomForestRegressor, {"max_samples": 50}, "who else is there"),
        (RandomForestRegressor, {"max_leaf_nodes": 8}, "its own rows alone"),
        (RandomForestRegressor, {"ccp_alpha": 0.1}, "its own rows alone"),
        (RandomForestRegressor, {"monotonic_cst": [0, 1, 0, 0]}, "its own rows alone"),
        (RandomForestRegressor, {"min_impurity_decrease": 0.1}, "every erasure"),
        (RandomForestRegressor, {"warm_start": True}, "would not forget"),
    ],
)
def test_one_that_would_change_the_result_is_refused_with_the_reason(kind, options, reason):
    with pytest.raises(InputError, match=f"^{next(iter(options))}.*{reason}"):
        fitted(kind(**options))


def test_a_function_scores_the_out_of_bag_predictions():
    model = fitted(RandomForestRegressor(20, oob_score=mean_absolute_error))
    assert model.oob_score_ == mean_absolute_error(VALUES, model.oob_prediction_)
    model = fitted(RandomForestClassifier(20, oob_score=f1_score), two_classes=True)
    assert model.oob_score_ == f1_score(CLASSES == "up", model.oob_decision_function_.argmax(axis=1))


MODELS = [
    RandomForestClassifier(5, min_samples_leaf=3),
    RandomForestRegressor(5),
    *(LogisticRegression(scale=True), Ridge(scale=True), RidgeClassifier(), KMeans(3)),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("two_classes", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_copy_is_plain_predicts_the_same_and_does_not_forget(model, two_classes):
    frame = pd.DataFrame(X.astype(float), columns=list("abcd"))
    model = fitted(clone(model), frame, two_classes)
    copy = model.to_sklearn()
    assert b"delible" not in pickle.dumps(copy)
    for method in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            expected = getattr(model, method)(frame)
            same = pytest.approx(expected, abs=1e-12) if expected.dtype == float else expected.tolist()
            assert getattr(copy, method)(frame).tolist() == same
    with pytest.raises(ValueError, match="feature names"):
        copy.predict(frame[list("dcba")])
    saved = pickle.dumps(copy)
    model.forget(range(50))
    assert pickle.dumps(copy) == saved


@pytest.mark.parametrize("forest", [RandomForestClassifier, RandomForestRegressor])
def test_a_forests_copy_has_its_blanks_its_weights_and_each_float32_on_its_side(forest):
    (rows, y), weights = awkward(np.random.default_rng(1), 150, forest), np.arange(150) % 4
    rows = rows[:, [0, 1, 2, 3, 4, 8, 10]].astype(np.float32)
    model = forest(4, min_samples_leaf=2, max_features=None).fit(rows, y, weights)
    copy, method = model.to_sklearn(), "predict_proba" if is_classifier(model) else "predict"
    tree = copy.estimators_[0].tree_
    at_thresholds = rows.repeat(2, axis=0)
    for row, path in enumerate(copy.estimators_[0].decision_path(rows).tolil().rows):
        node = path[row % (len(path) - 1)]
        value = np.float32(min(tree.threshold[node], 1e38))
        at_thresholds[2 * row : 2 * row + 2, tree.feature[node]] = value, np.nextafter(value, np.float32(np.inf))
    for new in (rows, at_thresholds):
        assert getattr(copy, method)(new).tolist() == getattr(model, method)(new).tolist()
    assert copy.feature_importances_ == pytest.approx(model.feature_importances_, abs=1e-6)


@pytest.mark.parametrize("model", MODELS[:2], ids=["classifier", "regressor"])
def test_shap_explains_a_forests_copy(model):
    rows = np.column_stack([X, np.zeros(200, np.float32)])
    rows[::9, 1] = np.nan
    model = fitted(clone(model), rows)
    explainer = shap.TreeExplainer(model.to_sklearn())
    effects, expected = explainer.shap_values(rows), getattr(model, "predict_proba", model.predict)(rows)
    assert effects.sum(axis=1) + explainer.expected_value == pytest.approx(expected, abs=1e-9)
    assert abs(effects[:, 0]).mean() > 2 * abs(effects[:, 3]).mean() > abs(effects[:, 4]).max() == 0


@pytest.mark.parametrize("two_classes", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_onnx_runs_a_copy(model, two_classes):
    model = fitted(clone(model), two_classes=two_classes)
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    session = onnxruntime.InferenceSession(to_onnx(model.to_sklearn(), X[:1], options=options).SerializeToString())
    outputs = session.run(None, {"X": X})
    if is_regressor(model):
        assert outputs[0].ravel() == pytest.approx(model.predict(X), abs=1e-5)
    elif options:
        assert outputs[1] == pytest.approx(model.predict_proba(X), abs=1e-5)
    else:
        assert outputs[0].tolist() == model.predict(X).tolist()


def test_what_scikit_learn_cannot_hold_is_refused():
    for model, message in [
        (fitted(RandomForestRegressor(3, categorical_features=[0]), X.round()), "cannot split on categories"),
        (fitted(RandomForestRegressor(3), 1.7e12 + X.astype(float)), "round values to float32"),
        (fitted(RandomForestRegressor(3), 1e60 * X.astype(float)), "round values to float32"),
        (LogisticRegression().fit(X, [1] * 200), "need two classes"),
        (RandomForestRegressor(3).fit(X[:0], [], ids=[]), "No tree has a row"),
    ]:
        with pytest.raises(InputError, match=message):
            model.to_sklearn()
