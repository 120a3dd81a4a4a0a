import gc
import os
import re
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

import delible
from delible.compute import jit

jit.CHECK_PINNED = True
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # idle threads would spin on the other tests' cores
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # and so would these; tests of BLAS's threads ask for more
os.fsync = os.fstat  # No test cuts the power, so none need wait for the disk. Commands run as processes still sync.

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def store(tmp_path):
    """A store of `customers()`."""
    from tests.store.support import customers

    return delible.Store.create(tmp_path / "store", customers(), id="id", k=3)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The one Dask cluster, with at least one worker."""
    from tests.dask_cluster import Cluster

    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.resize(1)
        yield cluster


def turn(item):
    """One process compiles every kernel while the other runs tests that need none, so that each is compiled once."""
    if "cluster" in item.fixturenames:
        return 3 if item.get_closest_marker("ends_the_cluster") else 2
    if item.name == "test_every_kernel_is_compiled":
        return 0
    return 1 if item.path.parent.name in ("audit", "neural") or item.get_closest_marker("generic_processor") else 4


#: Besides those on Dask or on another processor: faults at every step, and the manual's longest example. Then further
#: seeds and variants of long tests, each of which also has a case in `make test`.
SLOW = re.compile(
    r"killed_at_|at_every_step|full_disk_at|is_cut_short|is_shown\[scale\]"
    r"|any_run_of_changes\[(True-1|False-2)|shuffled_fresh_fit\[[3-5]|any_history\[[1-9]|before_or_after\[\w+ and"
    r"|any_history_equals_a_fresh_fit\[(Divide|Quantized)|forgotten_at_the_defaults\[(retrain|neggrad)"
    r"|as_it_would_by_itself\[[12]|false_alarms_are_rare\[scenario[1-9]"
)
#: Of the rest, these are left to `make test-long` and `.ci/run`. By line: long histories of changes; kills and races;
#: networks that are trained to the end; and other long runs.
LONG = re.compile(
    r"any_history|any_run_of_changes|_in_turn|added_back|one_at_a_time|bands_are_sifted"
    r"|test_a_kill_|test_kill_9|after_a_kill|that_is_killed|verbs_that_race|interruption_at_any_step"
    r"|obfuscate_flattens|obfuscate_takes|planted_labels|TestOnTrainedNetworks"
    r"|made_whole_from|other_damage_is_found|quick_path_changes|by_keyboard|the_demo_serves|spawned_by_a_daemon"
)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups, and before -m selects
def pytest_collection_modifyitems(items):
    items.sort(key=turn)
    for item in items:
        if on_dask := "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("dask"))
        if on_dask or item.get_closest_marker("generic_processor") or SLOW.search(item.name):
            item.add_marker(pytest.mark.slow)
        elif LONG.search(item.nodeid):
            item.add_marker(pytest.mark.long)


def pytest_collection_finish():
    """What torch and the rest import is never garbage, and searching it makes each forked process copy it."""
    gc.freeze()
    gc.set_threshold(20_000)
