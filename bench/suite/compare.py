"""The same work for Drover and its peers, one system at a time."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .ceilings import HyperQueue, Xargs
from .system import System
from .tools import figure, megabytes_of, print_row, scratch, seconds_for, start_latency
from .with_drover import Drover
from .with_nomad import Nomad
from .with_slurm import Slurm

SYSTEMS: list[type[System]] = [Drover, Slurm, Nomad, HyperQueue, Xargs]
CLIENTS = 8
MOST_CLI_CALLS = 2000
LIVE_JOBS = 2000


def throughput(system: System, count: int, submit: Callable[[str], object]) -> float:
    """From the first submission until the system says that all have ended."""
    tally = system.folder / "tally"
    tally.write_text("")
    tally.chmod(0o666)
    seconds = seconds_for(lambda: submit(f"echo >>{tally}")) + seconds_for(system.finish)
    if tally.stat().st_size != count:
        raise RuntimeError(f"{system.name} ran {tally.stat().st_size} of {count} jobs")
    return count / seconds


def one_by_one(system: System, count: int, submit: Callable[[str], object]) -> float:
    with ThreadPoolExecutor(CLIENTS) as clients:
        return throughput(system, count, lambda script: list(clients.map(submit, [script] * count)))


def measure(system: System, scale: int) -> dict[str, float]:
    system.start()
    jobs, live = system.jobs * scale, LIVE_JOBS * scale
    figures = {}
    if system.server_pid is not None:
        time.sleep(2)
        figures["Idle server, MB"] = megabytes_of(system.server_pid)
    ways = {name: way for name, way in [("CLI", system.by_cli), ("API", system.by_api)] if way}
    for name, submit in ways.items():
        row = f"Submission to first instruction, {name}, median ms"
        figures[row] = start_latency(submit, system.folder, system.samples)
        system.finish()
    for name, submit in ways.items():
        count = min(jobs, MOST_CLI_CALLS) if name == "CLI" else jobs
        figures[f"No-op jobs a second, {name}"] = one_by_one(system, count, submit)
    figures["No-op jobs a second, array"] = throughput(
        system, jobs, lambda script: system.as_array(script, jobs)
    )
    if system.hold and system.restart:
        system.hold()
        seconds = seconds_for(lambda: [ways["API"](f": {job}") for job in range(live)])
        figures["Durable submissions a second, one client"] = live / seconds
        figures[f"Restart to serving, {live:,} live jobs, s"] = seconds_for(system.restart)
    return figures


def report(only: list[str] | None, scale: int) -> None:
    columns = {}
    for kind in SYSTEMS:
        if only is None or kind.name.lower() in only:
            print(f"Measuring {kind.name}", file=sys.stderr)
            with scratch() as folder, kind(folder) as system:
                columns[kind.name] = measure(system, scale)
    print_row("Measure", *columns, header=True)
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print_row(row, *(figure(each[row]) if row in each else "" for each in columns.values()))
