"""What Drover's processes hold over time."""

import contextlib
import re
import shutil
import statistics
from pathlib import Path

from lab import AGENTS, MASTERS

# Beside a tenth, how much each may rise: what a few more tasks at once would take.
SLACK = {"memory_mb": 4, "descriptors": 16, "threads": 6, "disk_mb": 1}


def measure(lab):
    """By host and measure."""
    found = {}
    for name in MASTERS + AGENTS:
        with contextlib.suppress(OSError, TypeError):
            folder = Path(f"/proc/{lab.services[name].process.pid}")
            status = (folder / "status").read_text()
            found[name, "memory_mb"] = int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1000
            found[name, "threads"] = int(re.search(r"Threads:\s*(\d+)", status)[1])
            found[name, "descriptors"] = len(list((folder / "fd").iterdir()))
            found[name, "disk_mb"] = shutil.disk_usage(lab.hosts[name].disk).used / 1e6
    return found


def trends(samples):
    """The median of each fifth of the time but the first."""
    fifth = len(samples) // 5
    return {
        key: [
            statistics.median(sample[key] for sample in part if key in sample)
            for part in (samples[n * fifth : (n + 1) * fifth] for n in range(1, 5))
        ]
        for key in samples[-1]
    }


def growth(found):
    return [
        f"{measure} of {name} rose from {early} to {late}"
        for (name, measure), (early, *_, late) in found.items()
        if late > 1.1 * early + SLACK[measure]
    ]
