"""Delays on Microsoft's Philly trace and on Alibaba's, replayed by the simulator."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .tools import BIN, output_of, print_row

SETTINGS = ["share_by=job", "fair_share", "shortest_first"]
PHILLY_SIZES = [80, 64, 72, 96]
# On all of Alibaba's nodes no job ever waits.
ALIBABA_SIZES = [5, 6, 7]


def compare(nodes: str, tasks: Path, preemptible: bool) -> list[dict[str, Any]]:
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        file.write(nodes)
        file.flush()
        flags = [f"--nodes={file.name}", f"--tasks={tasks}", "--output=json"]
        flags += ["--preemptible"] * preemptible
        return list(
            json.loads(output_of(BIN / "drover", "simulate", *flags, "--compare", *SETTINGS))
        )


def cell(summary: dict[str, Any]) -> str:
    days = summary["longest_delay_seconds"] / 86400
    return f"{summary['mean_delay_seconds']:,.0f} s, {days:.1f} d"


def report(traces: Path | None) -> None:
    if traces is None:
        print("The replays are left out: they need --traces.")
        return
    clusters = [
        (f"Philly, {size} nodes", "gpu\n" + "8\n" * size, "philly_jobs.csv")
        for size in PHILLY_SIZES
    ] + [
        (
            f"Alibaba, {size} nodes",
            "gpu,cpu_milli,memory_mib\n" + "8,128000,786432\n" * size,
            "openb_pod_list_default.csv",
        )
        for size in ALIBABA_SIZES
    ]
    print_row("Mean delay, and longest", *(f"`{each}`" for each in SETTINGS), header=True)
    with ThreadPoolExecutor(os.cpu_count()) as runners:
        runs = [
            (
                name + ", all preemptible" * everything,
                runners.submit(compare, nodes, traces / tasks, everything),
            )
            for name, nodes, tasks in clusters
            for everything in (False, True)
        ]
        for name, run in runs:
            print_row(name, *map(cell, run.result()))
