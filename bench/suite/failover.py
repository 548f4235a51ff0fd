"""How long work waits when a leader or a node fails."""

import signal
import time
from collections.abc import Iterator

from .system import SLOTS
from .tools import wait_until
from .with_drover import PORTS, Drover


def failover(drover: Drover, _scale: int) -> Iterator[tuple[str, str]]:
    drover.start()
    drover.log_in("ann", masters=2)
    log = drover.folder / "drover-master.log"
    leader = drover.master
    for port, (name, fault) in zip(
        reversed(PORTS), [("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)], strict=True
    ):
        standby = drover.start_master(port, "another master leads")
        drover.cli("run", "true")
        began = time.monotonic()
        leader.send_signal(fault)
        wait_until(lambda: "serves" in log.read_text(), 0.01)
        served = time.monotonic() - began
        drover.cli("run", "true")
        yield (
            f"From a {name} leader until the standby serves, and until a new job has run",
            f"{served:.1f} and {time.monotonic() - began:.1f} s",
        )
        leader = standby


def gang(drover: Drover, _scale: int) -> Iterator[tuple[str, str]]:
    """A gang of four whole nodes loses one, twice. A frozen agent is as silent as a dead node."""
    drover.agents = 6
    drover.start()
    starts = drover.folder / "starts"
    starts.touch()
    starts.chmod(0o666)
    script = f"echo $DROVER_AGENT >>{starts}; exec sleep 999"
    drover.cli("run", "-d", "--replicas", 4, "--slots", SLOTS, "--", "sh", "-c", script)

    def await_starts(count: int) -> str:
        wait_until(lambda: len(starts.read_text().split()) == count, 0.01)
        return starts.read_text().split()[-1]

    for lost, (name, fault) in enumerate(
        [("closes", signal.SIGKILL), ("is silent", signal.SIGSTOP)]
    ):
        node = drover.nodes[await_starts(4 + 4 * lost)]
        began = time.monotonic()
        node.send_signal(fault)
        await_starts(8 + 4 * lost)
        yield (
            f"From the death of a node whose connection {name} until its gang runs again",
            f"{time.monotonic() - began:.1f} s",
        )
