"""With many classes and columns, the search starts from one pass for all classes. That changes no result."""

import os
import subprocess
import sys

import numpy as np
import pytest
import threadpoolctl

from delible import LogisticRegression
from delible.linear import logistic, together

RANDOM = np.random.default_rng(0)
Y = np.arange(300) % 8
X = RANDOM.normal(size=(8, 100))[Y] / 4 + RANDOM.normal(size=(300, 100))
CASES = {
    "plain": ({}, X, None),
    "wild columns": ({"scale": True}, X * 10.0 ** RANDOM.integers(-30, 12, 100), None),
    "weights": ({"class_weight": "balanced", "fit_intercept": False}, X.astype("f"), RANDOM.integers(3, size=300)),
    "no weight": ({}, X, np.zeros(300)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_model_is_that_of_separate_searches(case, monkeypatch):
    settings, rows, weights = CASES[case]
    joint = LogisticRegression(**settings).fit(rows, Y, weights, ids=range(300))
    monkeypatch.setattr(together, "LEAST_CLASSES", 9)
    assert LogisticRegression(**settings).fit(rows, Y, weights, ids=range(300)).fingerprint() == joint.fingerprint()


def test_each_class_starts_near_its_optimum_and_blas_keeps_to_one_thread(monkeypatch):
    starts, threads, approach = [], set(), logistic.approach

    def noting(objective, start, *more):
        starts.append(start[:100])
        threads.update(one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas")
        return approach(objective, start, *more)

    monkeypatch.setattr(logistic, "approach", noting)
    with threadpoolctl.threadpool_limits(2):
        slopes = LogisticRegression(n_jobs=1).fit(X, Y).coef_
    assert np.linalg.norm(starts - slopes) < np.linalg.norm(slopes) / 5
    assert threads == {1}


OVERLAP = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from delible.compute.threads import one_blas_thread

before = threadpoolctl.threadpool_info()
with ThreadPoolExecutor(1) as other:
    first = other.submit(one_blas_thread).result()
    other.submit(first.__enter__).result()
    with one_blas_thread():
        other.submit(first.__exit__, None, None, None).result()
assert threadpoolctl.threadpool_info() == before
"""


def test_fits_that_overlap_give_blas_its_threads_back():
    """In a process of its own, since threadpoolctl ignores other threads while a test's limit holds."""
    subprocess.run([sys.executable, "-c", OVERLAP], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)
