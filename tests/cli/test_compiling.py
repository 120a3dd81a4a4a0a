"""`delible compile` leaves nothing for a later run to compile."""

import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from delible.cli import app

MISSED_KERNELS = """
import gc
from numba.core.registry import CPUDispatcher
from delible.cli.compiling import compile
from delible.compute.jit import Deferred
from tests.cli.workload import use_in_other_ways

def signatures():
    for deferred in [one for one in gc.get_objects() if type(one) is Deferred]:
        deferred.real
    for found in [one for one in gc.get_objects() if type(one) is CPUDispatcher]:
        is_kernel = not found.targetoptions.get("no_cpython_wrapper") and found.targetoptions.get("nogil")
        if is_kernel and found.__module__.startswith("delible."):
            yield from ((found.__module__, found.__name__, one) for one in found.signatures or [None])

compile()
ready = set(signatures())
use_in_other_ways()
for missed in {one for one in ready if one[2] is None} | (set(signatures()) - ready):
    print("missed:", *missed)
"""


def test_every_kernel_is_compiled():
    process = subprocess.run(
        [sys.executable, "-c", MISSED_KERNELS], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert "Store is ready" in process.stdout
    assert [line for line in process.stdout.splitlines() if line.startswith("missed")] == []


def test_it_is_refused_where_nothing_can_be_cached(monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # how numba tries a folder
    result = CliRunner().invoke(app, ["compile"])
    assert result.exit_code == 2
    assert "NUMBA_CACHE_DIR" in result.output
