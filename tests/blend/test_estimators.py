"""The blends as scikit-learn estimators."""

import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from delible import AdditiveRegressor, BlendClassifier, BlendRegressor, InputError, RandomForestRegressor
from delible.additive.equations import Equations
from tests.additive.support import golden_fingerprint, mixed
from tests.additive.test_estimators import GOLDEN as ADDITIVE_GOLDEN
from tests.additive.test_estimators import REPEATS

GOLDEN = {
    BlendClassifier: "abe32980039fbcd47a6b348c99f7b7707bd8fc262550e765586d14969445b783",
    BlendRegressor: "edaeff6224242170ef0eb18f0e054eab5081f1fdab2e334349a7b34d3d7fa7c7",
}


@parametrize_with_checks([BlendClassifier(8)], expected_failed_checks=lambda _: REPEATS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", GOLDEN)
def test_fingerprints_never_change(kind):
    assert golden_fingerprint(kind) == GOLDEN[kind]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_with_one_job_blas_keeps_to_one_thread(n_jobs, monkeypatch):
    threads, solve = [], Equations.solve

    def noting(self):
        threads.append(max(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"))
        return solve(self)

    monkeypatch.setattr(Equations, "solve", noting)
    with threadpool_limits(2):
        BlendClassifier(8, n_jobs=n_jobs).fit(*mixed(np.random.default_rng(0), 300, 2)).forget([0])
    assert threads == [n_jobs] * 2


@pytest.mark.generic_processor
def test_a_processor_without_vector_extensions_gives_the_same_bits():
    """NumPy's loops and BLAS are held to their plainest too."""
    script = "from tests.blend.test_estimators import *; print(*map(golden_fingerprint, ADDITIVE_GOLDEN | GOLDEN))"
    extensions = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
    plain = {"NUMBA_CPU_NAME": "generic", "OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": extensions}
    process = subprocess.run([sys.executable, "-c", script], env=os.environ | plain, capture_output=True, text=True)
    assert process.stdout.split() == list((ADDITIVE_GOLDEN | GOLDEN).values()), process.stderr


def test_it_beats_both_of_its_models_on_many_curves_and_a_product():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 8))
    y = np.sin(2 * X).sum(axis=1) + 2 * np.sign(X[:, 0] * X[:, 1]) * (X[:, 0] > -0.5)
    models = BlendRegressor(30), AdditiveRegressor(), RandomForestRegressor(30)
    blend, *others = (1 - model.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) for model in models)
    assert blend < 0.75 * min(others)


@pytest.mark.parametrize("options", [{"n_estimators": 0}, {"smoothing": -1}, {"n_jobs": 0}, {"random_state": "a"}])
def test_a_bad_parameter_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        BlendClassifier(**options).fit([[0], [1]], [0, 1])
