import argparse
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path

from . import compare, console, everyday, fill, importing, recovery, scale, searchers, waits


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run.sh")
    parser.add_argument(
        "sections",
        nargs="*",
        help="peers, scale, everyday, recovery, console, fill, waits, searchers or import",
    )
    parser.add_argument("--only", help="some of a section's systems or measures, with commas")
    parser.add_argument(
        "--traces", type=Path, help="a folder with the openb_*.csv files and philly_jobs.csv"
    )
    parser.add_argument(
        "--times",
        type=int,
        default=1,
        help="multiplies the sizes, except of everyday, fill and waits",
    )
    options = parser.parse_args()
    only = options.only.split(",") if options.only else None
    sections: dict[str, Callable[[], None]] = {
        "peers": lambda: compare.report(only, options.times),
        "scale": lambda: scale.report(only, options.times),
        "everyday": lambda: everyday.report(only),
        "recovery": lambda: recovery.report(only),
        "console": lambda: console.report(options.times),
        "fill": lambda: fill.report(options.traces),
        "waits": lambda: waits.report(options.traces),
        "searchers": searchers.report,
        "import": lambda: importing.report(options.times),
    }
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {min(unknown)}")

    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    print(f"{os.cpu_count()} cores ({''.join(model[:1])}), {memory:.0f} GiB,", platform.platform())
    for name in options.sections or sections:
        print()
        sections[name]()


main()
