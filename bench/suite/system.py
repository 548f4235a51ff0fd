"""What the comparison asks of each system."""

import contextlib
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from .tools import Word

SLOTS = 32


class System(contextlib.ExitStack):
    """One node with SLOTS slots. Each job is a script for /bin/sh, and takes one slot.

    What a system does not have stays None.
    """

    name: str
    # How many jobs keep it busy for some seconds, and how many starts are timed.
    jobs: int
    samples = 100

    by_cli: Callable[[str], object] | None = None
    by_api: Callable[[str], object] | None = None
    # For those whose API acknowledges only what is on disk: makes new jobs wait for ever, and
    # kills the server and returns once it takes jobs again.
    hold: Callable[[], object] | None = None
    restart: Callable[[], object] | None = None

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.server_pid: int | None = None

    def start(self) -> None:
        """Returns once it can run jobs. Leaving the context stops it."""
        raise NotImplementedError

    def as_array(self, script: str, count: int) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Returns once the system says that every job has ended."""
        raise NotImplementedError

    def daemon(self, *words: Word, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        with (self.folder / f"{Path(str(words[0])).name}.log").open("a") as log:
            process = subprocess.Popen(
                [str(word) for word in words], env=env, stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process
