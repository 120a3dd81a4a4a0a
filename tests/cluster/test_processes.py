"""The same model in other processes: after a fork, without a cache, and on a plainer processor."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest

from delible import DivideKMeans, KMeans, QuantizedKMeans
from delible.exact.keys import row_keys

GOLDEN = {
    KMeans: "9df2a46e038999021923d9b6984905791ab8f9fd41e98876510bcda50691fdc2",
    QuantizedKMeans: "ad55d9d7169d8e397b98fa0bd5f5898543703f236ec51fa1c99aeff8e7737f19",
    DivideKMeans: "0a4525859210e6b4a0761cacd5852e99b63be6d3fb1c154cc5bac1921b70a52f",
}


def golden_fingerprint(algorithm):
    rows = np.array([[(row * row * (column + 3) + column) % 1009 / 7 for column in range(11)] for row in range(600)])
    model = algorithm(5, random_state=3).fit(rows, ids=[f"c{row // 2}" for row in range(600)])
    model.forget("c17")
    return model.fingerprint()


@pytest.mark.parametrize("algorithm", GOLDEN)
def test_fingerprints_never_change(algorithm):
    assert golden_fingerprint(algorithm) == GOLDEN[algorithm]


def threaded_fingerprint():
    return KMeans(3, n_jobs=2, max_iter=5).fit(np.random.default_rng(0).random((30_000, 10))).fingerprint()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork():
    expected = threaded_fingerprint()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_fingerprint).get(timeout=60) == expected


UNCACHED = """
import tempfile
def refuse(*arguments, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how numba tries a folder; permissions would not stop root
import numpy as np
from delible.compute.jit import can_cache
from delible.exact.keys import row_keys
assert not can_cache()
print(row_keys(np.ones((2, 3)), np.zeros(2, np.uint64)))
"""


def test_with_no_writable_cache_kernels_are_compiled_in_memory_with_one_notice():
    process = subprocess.run([sys.executable, "-c", UNCACHED], capture_output=True, text=True)
    assert process.stdout == f"{row_keys(np.ones((2, 3)), np.zeros(2, np.uint64))}\n", process.stderr
    assert process.stderr.count("compiling its kernels") == 1


@pytest.mark.generic_processor
def test_a_processor_without_vector_extensions_gives_the_same_bits():
    script = "from tests.cluster.test_processes import *; print(*map(golden_fingerprint, GOLDEN))"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.stdout.split() == list(GOLDEN.values()), process.stderr
