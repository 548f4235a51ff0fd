"""How long a cluster is without a master when its leader fails."""

import os
import signal
import time
from collections.abc import Iterator

from .tools import BIN, wait_until
from .with_drover import Drover

PORTS = [18081, 18082]


def failover(drover: Drover) -> Iterator[tuple[str, str]]:
    drover.agents = 0
    drover.start()
    assert drover.server_pid is not None
    os.kill(drover.server_pid, signal.SIGTERM)
    addresses = ",".join(f"127.0.0.1:{port}" for port in PORTS)
    drover.env["DROVER_MASTER"] = addresses
    drover.env["PATH"] += f":{BIN}"
    log = drover.folder / "drover-master.log"

    def start_master(port: int, expected: str) -> int:
        log.write_text("")
        database = [f"--db-host={drover.dir}/postgres", "--db-name=postgres", "--db-user=drover"]
        flags = [
            f"--port={port + 100}",
            f"--grpc-port={port}",
            f"--proxy-port={port + 200}",
            *database,
        ]
        pid = drover.daemon("drover-master", *flags, env=drover.env).pid
        wait_until(lambda: expected in log.read_text())
        return pid

    leader = start_master(PORTS[0], "serves")
    flags = [f"--master-host={addresses}", f"--state-dir={drover.folder}/agent", "--slot-type=cpu"]
    flags += ["--process-enabled=true", "--process-allow-root=true"]
    drover.daemon("drover-agent", *flags, env=drover.env)
    for port, (name, fault) in zip(
        reversed(PORTS), [("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)], strict=True
    ):
        standby = start_master(port, "another master leads")
        drover.cli("run", "true")
        began = time.monotonic()
        os.kill(leader, fault)
        wait_until(lambda: "serves" in log.read_text(), 0.01)
        served = time.monotonic() - began
        drover.cli("run", "true")
        yield (
            f"From a {name} leader until the standby serves, and until a new job has run",
            f"{served:.1f} and {time.monotonic() - began:.1f} s",
        )
        leader = standby
