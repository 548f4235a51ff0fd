"""The fill experiment, on the trace of Weng et al., "Beware of Fragmentation", USENIX ATC 2023."""

import json
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .tools import BIN, output_of, print_row

SEEDS = range(1, 11)
# Best fit and fragmentation gradient descent, as its authors published them.
PUBLISHED = {
    "default": (93.08, 95.39),
    "gpushare100": (85.01, 86.90),
    "multigpu50": (95.74, 97.18),
    "gpuspec33": (93.09, 94.55),
}


def allocated(traces: Path, tasks: str, policy: str) -> float:
    def run(seed: int) -> float:
        summary = output_of(
            BIN / "drover",
            *["simulate", "--fill", "--output=json"],
            f"--nodes={traces}/openb_node_list_gpu_node.csv",
            f"--tasks={traces}/openb_pod_list_{tasks}.csv",
            *[f"--fit={policy}", f"--seed={seed}"],
        )
        return float(json.loads(summary)["gpus_allocated_percent"])

    with ThreadPoolExecutor(os.cpu_count()) as runners:
        return statistics.mean(runners.map(run, SEEDS))


def report(traces: Path | None) -> None:
    if traces is None:
        print("The fill experiment is left out: it needs --traces.")
        return
    print_row("Task list", "`best`", "Published best fit", "`packed`", "Published FGD", header=True)
    for tasks, (best_fit, fgd) in PUBLISHED.items():
        cells = allocated(traces, tasks, "best"), best_fit, allocated(traces, tasks, "packed"), fgd
        print_row(tasks, *(f"{percent:.2f}%" for percent in cells))
