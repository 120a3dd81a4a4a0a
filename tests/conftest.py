import os

import pytest
from hypothesis import HealthCheck, settings

import delible
from delible.compute import jit

jit.CHECK_PINNED = True
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # idle threads would spin on the other tests' cores

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def store(tmp_path):
    """A store of `customers()`."""
    from tests.store.support import customers

    return delible.Store.create(tmp_path / "store", customers(), id="id", k=3)
