"""The estimators as a caller meets them."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from delible import DivideKMeans, EmptyClusterWarning, InputError, KMeans, QuantizedKMeans, UnknownIdError
from tests.cluster.support import allow_empty_clusters, blobs, every_algorithm, state

NOT_REPEATS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "Repeated rows draw other seeds than weighted ones, as in scikit-learn's own KMeans.",
)


@allow_empty_clusters
@parametrize_with_checks([KMeans(), QuantizedKMeans(), DivideKMeans()], expected_failed_checks=lambda _: NOT_REPEATS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("algorithm", [KMeans, DivideKMeans])
def test_a_large_offset(algorithm):
    rows = 1.7e12 + np.array([[0.0], [1], [10], [11]])
    model = algorithm(2).fit(rows)
    assert sorted(model.cluster_centers_.ravel() - 1.7e12) == [0.5, 10.5]
    assert model.inertia_ == 1
    assert model.predict(rows).tolist() == model.labels_.tolist()


@every_algorithm
def test_float32_values_whose_squares_overflow_float32(algorithm):
    rows = np.array([[1.0], [1.1], [3], [3.1], [-3], [-3.1]], np.float32) * np.float32(1e20)
    model = algorithm(3).fit(rows)
    assert model.labels_[::2].tolist() == model.labels_[1::2].tolist()
    assert len(set(model.labels_)) == 3
    assert np.isfinite(model.inertia_)


def test_a_sentinel_value_costs_the_other_rows_no_precision():
    model = KMeans(3).fit([[0.25], [0.5], [7.125], [7.25], [9.97e36]])
    assert sorted(model.cluster_centers_.ravel()) == [0.375, 7.1875, 9.97e36]


@every_algorithm
def test_too_few_distinct_rows_warn_and_stay_finite(algorithm):
    with pytest.warns(EmptyClusterWarning, match="1 of the 3"):
        model = algorithm(3).fit([[0.1]] * 3 + [[0.7]] * 3)
    with pytest.warns(EmptyClusterWarning, match="2 of the 3"):
        model.forget([3, 4, 5])
    assert model.cluster_centers_.tolist() == [[0.1]] * 3
    assert model.labels_.tolist() == [0, 0, 0]


BAD_ROWS = [
    ([[0, np.nan, 0]], "NaN at row 0, column 1"),
    ([[0, 0, 0], [0, 0, -np.inf]], "infinity at row 1, column 2"),
    ([[1e200, 0, 0]], "too large"),
    (sparse.csr_array((1, 10**9)), "made dense"),
    (np.ma.masked_equal([[1.0, 2, 3]], 2), "masked"),
    ([["a", "b", "c"]], "string"),
    ([1.0, 2, 3], "2D"),
]


@every_algorithm
@pytest.mark.parametrize(("rows", "message"), BAD_ROWS)
def test_bad_rows_are_refused_and_change_nothing(algorithm, rows, message):
    model = algorithm(3).fit(blobs(50))
    before, ids = pickle.dumps(model), range(np.shape(rows)[0])
    for call in (model.fit, model.predict, model.transform, model.score, lambda rows: model.add(rows, ids=ids)):
        with pytest.raises((ValueError, TypeError), match=message):
            call(rows)
    assert pickle.dumps(model) == before


@every_algorithm
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: model.forget([1, "nobody"]), UnknownIdError, "'nobody'"),
        (lambda model: model.forget("01"), UnknownIdError, "'01'"),
        (lambda model: model.forget([1, 2.0]), InputError, "position 1 is a float"),
        (lambda model: model.forget(np.ones(50, bool)), InputError, "bool"),
        (lambda model: model.add(np.ones((1, 4)), ids=[1]), ValueError, "4 features"),
        (lambda model: model.add(np.ones((2, 3)), ids="ab"), InputError, "1 ids for 2 rows"),
        (lambda model: model.add(np.ones((1, 3)), ids=None), InputError, "blank"),
        (lambda model: model.fit(np.ones((2, 7)), ids=[1.0, 2.0]), InputError, "float"),
    ],
)
def test_bad_requests_change_nothing(algorithm, call, error, message):
    model = algorithm(3).fit(blobs(50))
    before = pickle.dumps(model)
    with pytest.raises(error, match=message):
        call(model)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "model",
    [
        KMeans(n_clusters=0), KMeans(n_clusters=2.5), KMeans(n_clusters=True), KMeans(tol=np.nan), KMeans(max_iter=0),
        KMeans(n_init="all"), KMeans(init="best"), KMeans(init=len), KMeans(algorithm="full"),
        KMeans(init=np.ones((2, 3))), KMeans(random_state=-1),
        KMeans(n_jobs=0), QuantizedKMeans(epsilon=0), QuantizedKMeans(gamma=2), DivideKMeans(n_leaves=0),
        DivideKMeans(height=0), DivideKMeans(weighted="no"),
    ],
)  # fmt: skip
def test_a_bad_setting_is_named(model):
    (name,) = [name for name, value in type(model)().get_params().items() if getattr(model, name) is not value][:1]
    with pytest.raises(InputError, match=f"^{name} must"):
        model.fit(blobs(50))


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        KMeans().forget(1)


def test_ids_are_text_and_default_ids_never_shift():
    model = KMeans(2).fit(blobs(20))
    assert model.forget("13")[:2] == (1, 1)
    assert model.forget([np.int8(14), "14", 19])[:2] == (2, 2)
    assert model.forget([]) == (0, 0, False)
    assert model.ids_.tolist() == [str(number) for number in range(19) if number not in (13, 14)]
    with pytest.raises(UnknownIdError):
        model.forget(13)


def test_data_frames_keep_their_columns():
    frame = pd.DataFrame(blobs(60), columns=["a", "b", "c"], index=[f"c{number}" for number in range(60)])
    model = KMeans(3).fit(frame[:50], ids=frame.index[:50]).add(frame[50:], ids=frame.index[50:])
    assert state(model) == state(KMeans(3).fit(frame.to_numpy(), ids=list(frame.index)))
    with pytest.raises(ValueError, match="order"):
        model.add(frame[["b", "a", "c"]], ids=frame.index)


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0), np.random.default_rng(0)])
def test_a_random_seed_is_drawn_once(random_state):
    model = KMeans(3, random_state=random_state).fit(blobs(50))
    model.forget(49)
    assert state(model) == state(KMeans(3, random_state=model.seed_).fit(blobs(50)[:49]))


def test_changing_parameters_or_results_does_not_reach_the_fitted_model():
    model = KMeans(3).fit(blobs(50))
    twin = copy.deepcopy(model)
    model.set_params(n_clusters=5)
    model.cluster_centers_[:], model.labels_[:] = 0, 0
    model.forget(0), twin.forget(0)
    assert state(model) == state(twin)
    assert model.labels_.tolist() == twin.labels_.tolist()


@pytest.mark.parametrize(("routing", "name"), [(True, "ids"), (False, "kmeans__ids")])
def test_ids_pass_through_a_pipeline(routing, name):
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(FunctionTransformer(), KMeans(2))
        for method in (pipeline.fit, pipeline.fit_predict, pipeline.fit_transform):
            method(blobs(4), **{name: list("abcd")})
            assert pipeline[-1].ids_.tolist() == list("abcd")


def test_the_fingerprint_covers_records_and_settings():
    rows = blobs(30)
    models = [KMeans(1).fit(rows), KMeans(1, tol=0).fit(rows), KMeans(1).fit(rows, ids=range(29, -1, -1))]
    assert len({model.cluster_centers_.tobytes() for model in models}) == 1
    assert len({model.fingerprint() for model in models}) == 3


def test_a_pickle_with_other_memos_is_refitted(monkeypatch):
    model = KMeans(3).fit(blobs(50))
    with monkeypatch.context() as patch:
        patch.setattr("delible.cluster.model.Model.memo_version", 99)
        other_memos = pickle.dumps(model)
    assert state(pickle.loads(other_memos)) == state(model)


def test_scikit_learns_other_parameters_change_no_fingerprint(capsys):
    rows = blobs(200)
    model = KMeans(3, n_init="auto", algorithm="elkan", copy_x=False, verbose=1, tol=0).fit(rows, None, np.ones(200))
    assert state(model) == state(KMeans(3, tol=0).fit(sparse.coo_array(rows)))
    lines = capsys.readouterr().out.splitlines()
    assert lines[-2:] == [
        f"Iteration {model.n_iter_ - 1}, inertia {model.inertia_}.",
        f"Converged at iteration {model.n_iter_ - 1}: strict convergence.",
    ]
    assert state(KMeans(3, init="random", n_init="auto").fit(rows)) == state(
        KMeans(3, init="random", n_init=10).fit(rows)
    )


@pytest.mark.parametrize("weight", [1e-60, 1e60, -1, np.nan])
def test_a_weight_out_of_range_is_refused(weight):
    model, rows = KMeans(2).fit(blobs(20)), blobs(2)
    for call in (model.fit, model.score, partial(model.add, ids=[1, 2])):
        with pytest.raises(InputError, match="sample_weight must"):
            call(rows, sample_weight=[1, weight])


def test_forgetting_by_position_warns_if_ids_may_have_been_passed_as_y():
    model = KMeans(2).fit(blobs(6), [3, 1, 2, 5, 0, 4])
    with pytest.warns(UserWarning, match=r"fit\(X, ids=") as caught:
        model.forget([3])
    assert caught[0].filename == __file__
