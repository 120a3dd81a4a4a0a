import doctest
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import delible
from delible import InputError, Sharded
from delible.sharded import estimator as module
from tests.contract import Contract, Ledger

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 5))
VALUES = X[:, 0] - X[:, 1] + RANDOM.normal(size=300)
LABELS = np.where(VALUES > 0, "yes", "no")


class TestSharded(Contract):
    most_refits, stride = None, 19

    def make(self):
        return Sharded(GaussianNB(), 2)


@parametrize_with_checks([Sharded(Ridge()), Sharded(RidgeClassifier())])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_docstrings_example_runs():
    assert tuple(doctest.testmod(module)) == (0, 9)


def changed(model, y, weights=None):
    ledger = Ledger(model, X[:280], np.arange(280) // 2, y[:280], weights)
    ledger.forget(3, 17)
    ledger.add(X[280:], ["new"] * 20, y[280:])
    ledger.check()
    assert ledger.model.verify()
    return ledger.model


@pytest.mark.parametrize("n_shards", [1, 3])
def test_a_pipeline_with_a_scaler_and_pca_is_exact(n_shards):
    pipeline = make_pipeline(StandardScaler(), PCA(4, svd_solver="randomized"), SGDRegressor())
    model = changed(Sharded(pipeline, n_shards, n_jobs=2), VALUES, RANDOM.random(280))
    assert sum(fitted[0].n_samples_seen_ for fitted in model.estimators_) == 296
    assert model.score(X, VALUES) > 0.3


@pytest.mark.parametrize("n_shards", [1, 3])
def test_lightgbm_is_exact(n_shards):
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.LGBMClassifier(n_estimators=10, subsample=0.7, subsample_freq=1, verbose=-1, n_jobs=1)
    assert changed(Sharded(booster, n_shards), LABELS).score(X, LABELS) > 0.7


def test_one_shard_wraps_a_transformer():
    ledger = Ledger(Sharded(make_pipeline(StandardScaler(), PCA(2))), X)
    ledger.forget(0)
    assert ledger.check()[0].transform(X).shape == (300, 2)
    with pytest.raises(InputError, match="n_shards must be at most 1"):
        Sharded(PCA(), 2).fit(X)


def test_a_change_fits_only_its_shard_and_votes_are_counted():
    model = Sharded(RidgeClassifier(), 5).fit(X, LABELS)
    before = model.estimators_
    model.forget(7)
    assert sum(old is not new for old, new in zip(before, model.estimators_, strict=True)) == 1
    votes = sum(fitted.predict(X) == "yes" for fitted in model.estimators_)
    assert model.predict(X).tolist() == np.where(votes > 2, "yes", "no").tolist()


class Unseeded(RegressorMixin, BaseEstimator):
    """It predicts its own rows perfectly, whatever its luck."""

    def fit(self, X, y):
        self.tree_ = ExtraTreeRegressor().fit(X, y)
        return self

    def predict(self, X):
        return self.tree_.predict(X)


def test_verify_catches_an_estimator_that_does_not_repeat_itself():
    assert not Sharded(Unseeded()).fit(X, VALUES).verify()
    assert Sharded(ExtraTreeRegressor()).fit(X, VALUES).verify()


def test_verify_catches_an_estimator_that_still_has_the_person():
    model = Sharded(Ridge()).fit(X, VALUES)
    old = model.estimators_[0].coef_
    model.forget(0)
    model.estimators_[0].coef_ = old
    assert not model.verify()


def test_the_fingerprint_covers_the_estimators_parameters():
    fingerprints = {Sharded(Ridge(max_iter=most)).fit(X, VALUES).fingerprint() for most in (None, 5, 5, 6)}
    assert len(fingerprints) == 3


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_a_frames_rare_category_goes_with_its_person(dtype):
    towns = pd.Series(["Tiny Village", None, *np.where(X[2:, 0] > 0, "north", "south")], dtype=dtype)
    frame = pd.DataFrame({"age": (X[:, 1] * 10).astype(int), "town": towns})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough")
    model = Sharded(make_pipeline(encoder, LogisticRegression())).fit(frame, LABELS, ids=frame.index)
    assert b"Tiny Village" in pickle.dumps(model)
    model.forget(0)
    assert b"Tiny Village" not in pickle.dumps(model)
    fresh = clone(model).fit(frame[:0:-1], LABELS[:0:-1], ids=frame.index[:0:-1])
    assert model.fingerprint() == fresh.fingerprint()
    assert model.predict_proba(frame[:2]).tolist() == fresh.predict_proba(frame[:2]).tolist()


def test_a_word_goes_with_its_author():
    texts = ["good film", "bad film", "good book", "bad xyzzy"]
    model = Sharded(make_pipeline(TfidfVectorizer(), LogisticRegression())).fit(texts, [1, 0, 1, 0])
    model.forget(3)
    assert b"xyzzy" not in pickle.dumps(model)
    assert model.add(["bad book"], [0], ids=[9]).predict(["good"]).tolist() == [1]
    assert model.verify()


def test_shards_may_lack_classes_or_rows_down_to_none():
    ledger = Ledger(Sharded(LogisticRegression(), 3), X[:8], None, np.array(list("abcabaaa")))
    for row in range(8):
        assert ledger.model.classes_.tolist() == sorted(set(ledger.y))
        assert ledger.model.predict_proba(X).sum(axis=1) == pytest.approx(1)
        ledger.forget(row)
        ledger.check()
    with pytest.raises(InputError, match="no rows left"):
        ledger.model.predict(X)


def test_an_erasure_that_the_estimator_cannot_fit_fails_whole():
    model = Sharded(PCA(4)).fit(X[:5])
    before = model.fingerprint()
    with pytest.raises(ValueError, match="fitting shard 0 on 3 rows"):
        model.forget([0, 1])
    assert model.fingerprint() == before


class Discreet(RegressorMixin, BaseEstimator):
    """Like XGBoost's, it has no fitted attribute that ends in an underscore."""

    def fit(self, X, y):
        self._mean = y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self._mean)

    def __sklearn_is_fitted__(self):
        return hasattr(self, "_mean")


SCALER = StandardScaler().fit(X)


def scaled(rows):
    return np.array([SCALER.transform([row])[0] for row in rows])


class Helper:
    def __init__(self):
        self.scaler = SCALER

    def apply(self, rows):
        return self.scaler.transform(rows)


def closed_over(model):
    return lambda rows: model.predict(rows)[:, None]


@pytest.mark.parametrize(
    "step",
    [
        FrozenEstimator(Discreet().fit(X, VALUES)),
        FunctionTransformer(SCALER.transform),
        FunctionTransformer(Helper().apply),
        FunctionTransformer(partial(StandardScaler.transform, SCALER)),
        FunctionTransformer(lambda rows: scaled(rows)),
        FunctionTransformer(lambda rows, by=SCALER: by.transform(rows)),
        FunctionTransformer(lambda rows, by: by.transform(rows), kw_args={"by": SCALER}),
        FunctionTransformer(closed_over(Discreet().fit(X, VALUES))),
    ],
)
def test_something_fitted_is_found_wherever_it_is_held(step):
    with pytest.raises(InputError, match=r"(Discreet|StandardScaler) is fitted already"):
        delible.make_pipeline(step, Ridge()).fit(X, VALUES)


def test_steps_with_nothing_to_learn_are_not_taken_for_fitted():
    steps = make_pipeline(
        FunctionTransformer(np.tanh), FunctionTransformer(lambda rows: pd.DataFrame(rows)), Normalizer()
    )
    assert delible.make_pipeline(steps, Discreet()).fit(X, VALUES).verify()


@pytest.mark.parametrize("last", [delible.Ridge(), delible.KMeans(3), Ridge()])
def test_a_pipeline_forgets_in_every_step(last):
    model = changed(delible.make_pipeline(StandardScaler(), last), VALUES)
    assert model.estimators_[0][0].n_samples_seen_ == 296
    assert len(model.predict(X)) == 300


class ByCode(RegressorMixin, BaseEstimator):
    """It knows a category by its code, as boosters do."""

    def fit(self, X, y):
        self.dtypes_, self.means_ = X.dtypes, pd.Series(y).groupby(X["group"].cat.codes).mean()
        return self

    def predict(self, X):
        return self.means_.reindex(X["group"].cat.codes).fillna(0).to_numpy()


@pytest.mark.parametrize("labels", [["low", "mid", "high"], [30, 10, 20], [True, False]])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_frame_keeps_its_types_and_a_category_its_code(labels, ordered):
    y = np.arange(30) % len(labels)
    frame = pd.DataFrame({"group": pd.Categorical.from_codes(y, labels if ordered else sorted(labels), ordered)})
    for dtype in ("int32", "bool", "float32", "Int64", "boolean", "string"):
        frame[dtype] = pd.Series(y % 2).astype(dtype)
    model = pickle.loads(pickle.dumps(Sharded(ByCode(), 2).fit(frame, y + 0.0)))
    assert [one.dtypes_.tolist() for one in model.estimators_] == [frame.dtypes.tolist()] * 2
    assert [model.predict(frame[row : row + 1])[0] for row in range(3)] == y[:3].tolist()
    assert model.verify()


def test_a_fraction_is_not_cut_to_fit_a_column_of_integers():
    columns = make_column_transformer(("passthrough", make_column_selector(dtype_include="number")))
    model = Sharded(columns).fit(pd.DataFrame({"x": [1, 2]}))
    assert model.transform(pd.DataFrame({"x": [2.5, np.nan]}))[0].tolist() == [2.5]


def test_scikit_learns_config_at_the_fit_holds_in_threads_and_later():
    frame, by_name = pd.DataFrame(X, columns=list("abcde")), make_column_transformer(("passthrough", ["a", "b"]))
    with config_context(transform_output="pandas"):
        model = delible.make_pipeline(StandardScaler(), by_name, Ridge(), n_shards=2, n_jobs=2).fit(frame, VALUES)
    model.forget(0)
    assert model.verify()
    assert model.score(frame, VALUES) > 0.3


@pytest.mark.parametrize("splitter", [KFold(2, shuffle=True), ShuffleSplit(2)])
def test_a_splitter_is_seeded(splitter):
    model = Sharded(GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=splitter))
    assert len({clone(model).fit(X, VALUES).estimators_[0].best_score_ for _ in range(2)}) == 1
    assert splitter.random_state is None


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Ridge().fit(X, VALUES), "Ridge is fitted already"),
        (make_pipeline(FrozenEstimator(PCA().fit(X)), Ridge()), "PCA is fitted already"),
        (make_pipeline(PCA(), Ridge(), memory="cache"), "caches rows on disk"),
        ("ridge", "needs a scikit-learn estimator"),
    ],
)
def test_what_would_never_forget_is_refused(estimator, message):
    with pytest.raises(InputError, match=message):
        Sharded(estimator).fit(X, VALUES)
