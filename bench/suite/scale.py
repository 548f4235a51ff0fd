"""Drover alone, at sizes that the peers are not taken to."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .containers import containers
from .failover import failover
from .history import history
from .kubectl import kubernetes_api
from .metrics import metrics
from .tools import (
    BIN,
    figure,
    megabytes_of,
    output_of,
    print_row,
    scratch,
    seconds_for,
    start_latency,
)
from .upgrade import upgrade
from .with_drover import PORTS, Drover

Rows = Iterator[tuple[str, str]]
REPEATS = 3
# The most that a cluster takes is two million.
MOST_QUEUED = 1_900_000

LOG_WRITERS = 4
LOG_LINES_A_SECOND = 210_000
# Lines of about 100 bytes that differ, as a training loop's do, in a hundred bursts a second.
WRITE_LINES = """
import itertools, random, sys, time
burst = int(sys.argv[1]) // 100
bursts = itertools.cycle([
    "".join(f"step {random.randrange(10**8):08} loss {random.random():.8f} "
            f"grad {random.random():.8f} lr {random.random():.4e} "
            f"tokens/s {random.randrange(10**6):06} memory 61.2 GiB ok\\n"
            for _ in range(burst)).encode() for _ in range(20)])
began = time.monotonic()
for tick in range(100 * int(sys.argv[2])):
    sys.stdout.buffer.write(next(bursts))
    time.sleep(max(0, began + tick / 100 - time.monotonic()))
"""


def median_of(key: str, runs: list[Any]) -> float:
    return statistics.median(float(run[key]) for run in runs)


def alone(measure: str, argument: str | int) -> list[Any]:
    return [json.loads(output_of(BIN / "drover-bench", measure, argument)) for _ in range(REPEATS)]


def placements(_: Drover, scale: int) -> Rows:
    nodes = 10_000 * scale
    for policy in ["best", "packed"]:
        runs = alone(f"placements-{policy}", nodes)
        for way in ["from_backlog", "in_turnover"]:
            yield (
                f"Placements a second, {nodes:,} nodes, `{policy}`, {way.replace('_', ' ')}",
                figure(median_of(way, runs)),
            )


def events(_: Drover, scale: int) -> Rows:
    sizes = [10**5, min(10**6 * scale, MOST_QUEUED)]
    few, many = (median_of("microseconds", alone("events", queued)) for queued in sizes)
    yield (
        f"Cost of one event, {sizes[0]:,} and {sizes[1]:,} queued",
        f"{few:.1f} and {many:.1f} µs: {many / few:.2f} times",
    )


def memory_of(drover: Drover, field: str = "VmRSS") -> str:
    assert drover.server_pid is not None
    return f"{figure(megabytes_of(drover.server_pid, field))} MB"


def submissions(drover: Drover, scale: int) -> Rows:
    drover.start()
    drover.hold()
    count = 100_000 * scale
    run = drover.native("submissions", count)
    yield f"Durable submissions a second, {run['clients']} clients", figure(run["per_second"])
    yield f"Master memory, {count:,} queued that all differ", memory_of(drover)
    yield (
        "Restart to serving with those",
        f"{seconds_for(drover.restart):.2f} s",
    )


def dependent_submissions(drover: Drover, scale: int) -> Rows:
    drover.start()
    (drover.folder / "code").mkdir()
    (drover.folder / "code/train.py").write_text("print('hello')")
    drover.cli("run", "--detach", "--context", drover.folder / "code", "--", "sleep", 9999)
    run = drover.native("dependent-submissions", 100_000 * scale)
    yield "The same, each with a context and a dependency", figure(run["per_second"])


def memory(drover: Drover, scale: int) -> Rows:
    drover.start()
    drover.hold()
    count = min(10**6 * scale, MOST_QUEUED)
    for array in range(100):
        drover.as_array(f": {array}", count // 100)
    yield f"Master memory, {count:,} queued in 100 arrays", memory_of(drover)
    yield "Restart to serving with those", f"{seconds_for(drover.restart):.1f} s"
    yield (
        "Master memory after that, and at its peak",
        f"{memory_of(drover)}, {memory_of(drover, 'VmHWM')}",
    )


def fleet(drover: Drover, scale: int) -> Rows:
    drover.agents, drover.certified = 0, False
    drover.start()
    # Beyond this size, the pretend agents' own connections would take both cores.
    agents, shared = 5000 * scale, scale > 2
    run = drover.native("shared-fleet" if shared else "fleet", agents)
    how = ", ten to a connection" if shared else ""
    yield f"{agents:,} simulated agents{how}: time to join", f"{run['join_seconds']:.1f} s"
    yield (
        f"{run['jobs']:,} jobs of 10 s on their {8 * agents:,} slots, 100,000 at a time",
        f"{run['job_seconds']:.1f} s",
    )
    yield (
        "Their broken streams, and the master's peak memory",
        f"{len(run['break_times'])}, {memory_of(drover, 'VmHWM')}",
    )


def fleet_failover(drover: Drover, scale: int) -> Rows:
    drover.agents, drover.certified = 0, False
    drover.start()
    drover.log_in("ann", masters=2)
    leader, agents = drover.master, 10_000 * scale
    drover.server_pid = drover.start_master(PORTS[1], "another master leads").pid
    with ThreadPoolExecutor(1) as background:
        running = background.submit(drover.native, "lasting-fleet", agents)
        time.sleep(300)
        if leader.poll() is not None:
            raise RuntimeError("the leader has ended before it was killed")
        killed = time.time()
        leader.kill()
        run = running.result()
    # A pretend agent whose stream has broken waits for the standby, so the kill does not break it.
    early = sum(moment < killed for moment in run["break_times"])
    yield (
        f"{agents:,} simulated agents: time to join, and to run {run['jobs']:,} jobs of 100 s",
        f"{run['join_seconds']:.0f} and {run['job_seconds']:.0f} s",
    )
    yield (
        "From the leader's death until the last join, and agents that are away in the end",
        f"{run['last_welcome'] - killed:.0f} s, {run['agents_away']}",
    )
    yield (
        "Streams that broke otherwise, tasks that ran again, and the master's peak memory",
        f"{len(run['break_times']) - (agents - early)}, {run['attempts'] - run['jobs']}, "
        + memory_of(drover, "VmHWM"),
    )


def logs(drover: Drover, scale: int) -> Rows:
    drover.start()
    writer = drover.folder / "write_lines.py"
    writer.write_text(WRITE_LINES)
    quiet = start_latency(drover.by_api, drover.folder, 100)
    drover.finish()

    seconds, offered = 25, LOG_LINES_A_SECOND * scale
    drover.as_array(f"/usr/bin/python3 {writer} {offered // LOG_WRITERS} {seconds}", LOG_WRITERS)
    writers, began = list(drover.unfinished), time.monotonic()
    time.sleep(2)
    loud = start_latency(drover.by_api, drover.folder, 100 if scale == 1 else 20)
    if time.monotonic() - began > seconds:
        raise RuntimeError("the writers ended before the starts had been timed")
    # A job ends only when its output is stored. The lines are counted as they are read back.
    drover.finish()
    taken = time.monotonic() - began
    count = "drover logs $0 | grep -c ' ok$'"
    lines = sum(int(output_of("/bin/sh", "-c", count, job, env=drover.env)) for job in writers)
    yield f"Log lines stored a second, of {offered:,} offered", figure(lines / taken)
    yield (
        "Start latency without and with them",
        f"{quiet:.1f} and {loud:.1f} ms: {loud / quiet:.2f} times",
    )


MEASURES: list[Callable[[Drover, int], Rows]] = [
    submissions,
    dependent_submissions,
    placements,
    events,
    memory,
    fleet,
    fleet_failover,
    logs,
    metrics,
    history,
    containers,
    kubernetes_api,
    failover,
    upgrade,
]


def report(only: list[str] | None, scale: int) -> None:
    print_row("Measure", "Drover", header=True)
    for measure in MEASURES:
        if only is None or measure.__name__ in only:
            with scratch() as folder, Drover(folder) as drover:
                for row in measure(drover, scale):
                    print_row(*row)
