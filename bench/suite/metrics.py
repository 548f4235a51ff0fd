"""How fast metrics are stored and read back, and in how much room."""

import json
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from .tools import figure, seconds_for
from .with_drover import Drover

WRITERS = 4
# It reports as a training loop does: a line at a time, here 50 a second.
TRICKLE = """
import json, os, random, sys, time
with open(os.environ["DROVER_REPORT"], "a", buffering=1) as report:
    for step in range(int(sys.argv[1])):
        values = {f"metric_{name}": random.random() for name in range(10)}
        print(json.dumps({"step": step, "training": values}), file=report)
        time.sleep(0.02)
"""


def write_report(path: Path, steps: int, names: int) -> Path:
    with path.open("w") as file:
        for step in range(steps):
            values = {f"metric_{name}": random.random() for name in range(names)}
            print(json.dumps({"step": step, "training": values}), file=file)
    return path


def stored_bytes(drover: Drover) -> int:
    """With indexes, and with the dead rows that PostgreSQL has yet to reuse."""
    tables = "unnest(ARRAY['drover.metric_chunks', 'drover.job_metrics']) name"
    return int(drover.sql(f"SELECT sum(pg_total_relation_size(name)) FROM {tables}"))


def metrics(drover: Drover, scale: int) -> Iterator[tuple[str, str]]:
    drover.start()
    drover.sql("ALTER TABLE drover.metric_chunks SET (autovacuum_enabled = false)")
    drover.sql("ANALYZE")
    report = write_report(drover.folder / "report", 100_000 * scale, 1)
    drover.by_api(f"cat {report} >>$DROVER_REPORT")
    drover.finish()
    taken = [seconds_for(lambda: drover.cli("metrics", "job/1", "--table")) for _ in range(3)]
    yield (
        f"`metrics --table` of {100_000 * scale:,} values, with statistics of an empty table",
        f"{statistics.median(taken):.2f} s",
    )
    drover.sql("ALTER TABLE drover.metric_chunks RESET (autovacuum_enabled)")

    values = 2_000_000 * scale
    for names in [1, 10, 100]:
        write_report(report, values // WRITERS // names, names)
        before = stored_bytes(drover)
        seconds = seconds_for(lambda: drover.as_array(f"cat {report} >>$DROVER_REPORT", WRITERS))
        seconds += seconds_for(drover.finish)
        yield (
            f"Metric values stored a second, and bytes for each: {names} a step",
            f"{figure(values / seconds)} and {(stored_bytes(drover) - before) / values:.0f}",
        )

    steps, before = 1000 * scale, stored_bytes(drover)
    (drover.folder / "trickle.py").write_text(TRICKLE)
    drover.as_array(f"/usr/bin/python3 {drover.folder}/trickle.py {steps}", WRITERS)
    drover.finish()
    each = [(stored_bytes(drover) - before) / (10 * steps * WRITERS)]
    rows = "(SELECT bytes FROM drover.job_metrics ORDER BY job_id DESC LIMIT 1)"
    each.append(int(drover.sql(f"SELECT {rows}")) / (10 * steps))
    yield (
        "Bytes for each if every line arrives alone, 10 a step: on disk, and without dead rows",
        f"{each[0]:.0f} and {each[1]:.0f}",
    )
