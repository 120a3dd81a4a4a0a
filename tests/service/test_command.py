"""`delible serve` as a process: how it starts, what it prints, and how it ends."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.service import kill_repeatedly, small_folder
from delible import Store
from delible.service import server
from tests.service.support import Running, wait_for
from tests.store.support import run

posix = pytest.mark.skipif(os.name != "posix", reason="It sends signals.")


@posix
def test_the_demo_serves_with_a_token_of_its_own_logs_no_id_and_finishes_its_queue_on_sigterm(tmp_path):
    command = [sys.executable, "-m", "delible", "demo", "--serve", "--port", "0", "-o", tmp_path / "demo"]
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as process:
        try:
            said = ""
            while "Serving" not in said:
                said += (line := process.stdout.readline())
                assert line, said
            token, address = re.search(r"run: (\S+)\n.* at (http://127.0.0.1:\d+)", said).groups()
            folder, options = Store(tmp_path / "demo" / "stores"), {"trust_env": False, "verify": False, "timeout": 60}
            with Running(base_url=address, headers={"Authorization": f"Bearer {token}"}, **options) as client:
                assert client.erase("patient7@example.com", "DSR-2", by="email").json()["complete"]
                assert not client.erase("P401", "DSR-3").json()["complete"]
                assert "P42" in client.erase("p42", "DSR-4", ignore_missing=True).text
                client.get("/api/requests/P42")
                with ThreadPoolExecutor(8) as pool, folder._folder():
                    calls = [pool.submit(client.erase, f"P{number}", f"Q-{number}") for number in range(100, 108)]
                    wait_for(lambda: "delible_queue 8\n" in client.get("/metrics").text)
                    process.send_signal(signal.SIGTERM)
                    with pytest.raises(subprocess.TimeoutExpired):
                        process.wait(0.3)
                assert [call.result().json()["erased"] for call in calls] == [1] * 8
            assert (process.stdout.read(), process.wait(60)) == ("", 0)
        finally:
            process.kill()
    assert folder.barred([f"P{number}" for number in range(100, 108)]).all()


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_under_load_loses_nothing_that_was_answered(tmp_path):
    counts = kill_repeatedly(small_folder(tmp_path / "all", 600), 2)
    assert counts["Requests answered"] > 1
    assert (counts["Lost"], counts["Restarts that did not verify"]) == (0, 0)


def test_what_cannot_be_served_is_refused_and_left_as_it_was(folder, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    for path, fault in [
        ("typo", "no stores"),
        ("empty", "no stores"),
        ("all/a", "holds the stores"),
        ("all/deep", "nest"),
    ]:
        assert fault in run("serve", tmp_path / path, "--port", 0, status=2).stderr
    assert sorted(os.listdir(tmp_path)) + os.listdir(tmp_path / "empty") == ["all", "empty"]
    with server.listening("127.0.0.1", 0) as taken:
        assert "Cannot listen" in run("serve", folder.path, "--port", taken.getsockname()[1], status=2).stderr
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "'.[serve]'" in run("serve", folder.path, status=2).stderr
