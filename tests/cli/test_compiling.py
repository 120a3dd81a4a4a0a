"""`delible compile` leaves nothing for a later run to compile."""

import subprocess
import sys

from typer.testing import CliRunner

from delible.cli import app

UNUSED_KERNELS = """
import gc
from numba.core.registry import CPUDispatcher
from delible.cli.compiling import compile
compile()
for found in [one for one in gc.get_objects() if type(one) is CPUDispatcher]:
    is_kernel = not found.targetoptions.get("no_cpython_wrapper") and found.targetoptions.get("nogil")
    if is_kernel and found.__module__.startswith("delible.") and not found.signatures:
        print("unused:", found.__module__, found.__name__)
"""


def test_every_kernel_is_compiled():
    process = subprocess.run([sys.executable, "-c", UNUSED_KERNELS], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert "Store is ready" in process.stdout
    assert [line for line in process.stdout.splitlines() if line.startswith("unused")] == []


def test_it_is_refused_where_nothing_can_be_cached(monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # how numba tries a folder
    result = CliRunner().invoke(app, ["compile"])
    assert result.exit_code == 2
    assert "NUMBA_CACHE_DIR" in result.output
