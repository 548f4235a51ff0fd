"""What every measure needs."""

import contextlib
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

BIN = Path(__file__).resolve().parents[2] / "build/bin"
PATIENCE = 1800
Word = str | int | Path


def output_of(*words: Word, env: Mapping[str, str] | None = None) -> str:
    return subprocess.check_output(
        [str(word) for word in words], env=env, text=True, timeout=PATIENCE
    )


def wait_until(condition: Callable[[], object], period: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(period)


def seconds_for(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="drover-bench-") as name:
        Path(name).chmod(0o755)  # For daemons that change user.
        yield Path(name)


def start_latency(submit: Callable[[str], object], folder: Path, samples: int) -> float:
    """The median of milliseconds from before the call until the job reads the same clock."""
    stamp = folder / "stamp"
    taken = []
    for sample in range(samples):
        stamp.write_text("")
        stamp.chmod(0o666)
        began = time.time_ns()
        submit(f"date +%s%N >{stamp}")
        wait_until(stamp.read_text)
        taken.append((int(stamp.read_text()) - began) / 1e6)
        # The pauses differ, so that submissions meet every phase of a scheduler's tick.
        time.sleep(sample % 10 * 0.03)
    return statistics.median(taken)


def megabytes_of(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(*cells: str, header: bool = False) -> None:
    print("|", " | ".join(cells), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")
