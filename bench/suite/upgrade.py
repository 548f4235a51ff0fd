"""How long the first start takes on a large database of the first release."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from .tools import BIN, figure, megabytes_of, output_of
from .with_drover import PORTS, Drover

DUMP = BIN.parents[1] / "tests/releases/0.1.0/database.dump"
# Copies of the first job, which has ended. Of two values for a field of a record, the later holds,
# so each copy gets its identifiers appended. One job in 100 has 100 steps of 10 metrics.
FILL = r"""
SET search_path = drover;
CREATE TEMP TABLE copies AS SELECT n::bigint,
  int4send(((n & 127 | 128) << 24) | ((n >> 7 & 127 | 128) << 16) | ((n >> 14 & 127 | 128) << 8)
    | (n >> 21)) varint
FROM generate_series(101, {jobs} + 100) n;
INSERT INTO jobs SELECT n, 0, pool, queue, owner, workspace, phase, live, spec_digest,
  record || '\x08' || varint FROM jobs, copies WHERE id = 1;
INSERT INTO attempts SELECT n, n, agent, owner, pool, queue, slot_millis, on_gpus, start_micros,
  end_micros, live, record || '\x08' || varint || '\x10' || varint
FROM attempts, copies WHERE id = 1;
INSERT INTO logs SELECT n, 5, 0, 'done.' FROM copies;
INSERT INTO metrics SELECT n, n, step, 'training', 'metric' || name, step, random(), step
FROM copies, generate_series(1, 100) step, generate_series(1, 10) name WHERE n % 100 = 0;
UPDATE cluster SET last_job = {jobs} + 100, last_attempt = {jobs} + 100;
ANALYZE"""


def upgrade(drover: Drover, scale: int) -> Iterator[tuple[str, str]]:
    jobs = 100_000 * scale
    drover.env = {"PATH": f"{BIN}:/usr/bin:/bin"}
    drover.start_database()
    drover.write_settings()
    drover.operate("--init")
    drover.sql("SET client_min_messages = warning; DROP SCHEMA drover CASCADE")
    socket = drover.folder / "local/postgres"
    output_of("pg_restore", "-h", socket, "-U", "drover", "-d", "postgres", DUMP)
    drover.sql(FILL.format(jobs=jobs))

    def megabytes() -> float:
        return int(drover.sql("SELECT pg_database_size('postgres')")) / 1e6

    before = peak = megabytes()
    began = time.monotonic()
    with ThreadPoolExecutor(1) as background:
        starting = background.submit(drover.start_master, PORTS[0], "serves")
        while not starting.done():
            peak = max(peak, megabytes())
            time.sleep(0.2)
    yield (
        f"First start on {jobs:,} jobs and {10 * jobs:,} metric values, and its peak memory",
        f"{time.monotonic() - began:.0f} s, "
        f"{figure(megabytes_of(starting.result().pid, 'VmHWM'))} MB",
    )
    yield (
        "The database before, at its largest, and after",
        f"{figure(before)}, {figure(peak)} and {figure(megabytes())} MB",
    )
