"""Systems that keep nothing, and so mark what the machine can do."""

import os
import subprocess
import sys
import threading
from typing import Any

from .system import SLOTS, System
from .tools import wait_until

os.environ["TQDM_DISABLE"] = "1"

LOCAL_CLUSTER = """
import pathlib, signal, sys
from hyperqueue.cluster import LocalCluster, WorkerConfig

with LocalCluster(sys.argv[1], WorkerConfig(cores=int(sys.argv[2]))):
    pathlib.Path(sys.argv[1], "ready").touch()
    signal.pause()
"""


class HyperQueue(System):
    name = "HyperQueue"
    jobs = 10_000

    def start(self) -> None:
        from hyperqueue import Client

        # Its worker forks for each task, which takes longer the more its process holds. So it does
        # not share one with the client.
        self.daemon(sys.executable, "-c", LOCAL_CLUSTER, self.folder, SLOTS)
        wait_until((self.folder / "ready").exists)
        self.client = Client(str(self.folder))
        self.lock = threading.Lock()
        self.unfinished: list[Any] = []

    def by_api(self, script: str) -> None:
        self.as_array(script, 1)

    def as_array(self, script: str, count: int) -> None:
        from hyperqueue import Job

        # Each task's output goes to files, as it does by default.
        job = Job(default_workdir=self.folder)
        for _ in range(count):
            job.program(["/bin/sh", "-c", script])
        with self.lock:
            self.unfinished.append(self.client.submit(job))

    def finish(self) -> None:
        self.client.wait_for_jobs(self.unfinished)
        self.unfinished.clear()


class Xargs(System):
    name = "xargs"
    jobs = 10_000

    def start(self) -> None:
        """There is nothing to start."""

    def as_array(self, script: str, count: int) -> None:
        command = ["xargs", "-n1", f"-P{SLOTS}", "/bin/sh", "-c", script]
        subprocess.run(command, input=b"job\n" * count, check=True)

    def finish(self) -> None:
        """The array has ended already."""
