"""A real scheduler and worker processes on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import distributed


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers = folder, []
        contact = folder / "scheduler.json"
        self.scheduler = self._start("dask_scheduler", "--port=0", f"--scheduler-file={contact}")
        deadline = time.monotonic() + 60
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.05)
        self.address = json.loads(contact.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def _start(self, program, *options):
        quiet = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.{program}", *options, *quiet]
        with (self.folder / f"{program}.log").open("ab") as log:
            return subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=Path(__file__).parents[1],
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )

    def resize(self, count):
        """To this many workers. The oldest stay, as they have already imported what they need."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) > count:
            (worker := self.workers.pop()).kill()
            worker.wait()
        while len(self.workers) < count:
            options = ["--nthreads=1", "--no-nanny", f"--local-directory={self.folder / 'spill'}"]
            self.workers.append(self._start("dask_worker", self.address, *options))
        deadline = time.monotonic() + 120
        while len(self.client.nthreads()) != count:
            assert time.monotonic() < deadline, "the workers did not start or stop"
            time.sleep(0.05)

    def close(self):
        self.client.close(timeout=2)
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()
