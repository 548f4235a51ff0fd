"""Injects faults into a real cluster under load, and checks the promises. It needs root."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import BUILD  # noqa: E402

sys.path.append(str(BUILD / "python"))
from plants import PLANTS  # noqa: E402
from trial import run_trial  # noqa: E402

# Whatever runs there ends with the shell, and has no route out.
ISOLATED = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def remove_cgroups(prefixes):
    """A run that breaks off leaves some, which are empty by now."""
    for prefix in prefixes:
        for depth in ("", "*/"):
            for top in Path("/sys/fs/cgroup").glob(f"{depth}{prefix}*"):
                for folder, _, _ in os.walk(top, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(folder)


def main():
    parser = argparse.ArgumentParser(prog="tests/faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=100, help="at least this many")
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="instead, watch for growth")
    parser.add_argument("--plant", action="append", default=[], choices=PLANTS, help="add a bug")
    parser.add_argument("--folder", type=Path, help="for the logs and the facts")
    parser.add_argument("--cgroup", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cgroup:
        # A shell's background job ignores SIGINT. So would each service while it starts.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return run_trial(options)
    folder = (options.folder or Path(tempfile.mkdtemp(prefix="drover-faults-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    cgroup = f"drover-faults-{os.getpid()}-docker"
    again = [sys.executable, *sys.argv, "--folder", folder, "--cgroup", cgroup]
    try:
        return subprocess.call([*ISOLATED, "sh", "-c", '"$@"; exit', "sh", *again])
    finally:
        noted = folder / "cgroups"
        remove_cgroups([cgroup, *(noted.read_text().split() if noted.exists() else [])])


sys.exit(main())
