"""What Drover adds to the start of a container, and of a task with a cached environment."""

import shutil
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator

from .tools import Word, output_of
from .with_drover import Drover

SAMPLES = 25


def containers(drover: Drover, _scale: int) -> Iterator[tuple[str, str]]:
    drover.start()
    image = f"drover-bench-{uuid.uuid4().hex[:12]}"
    root = drover.folder / "image"
    root.mkdir()
    shutil.copy("/bin/busybox", root)
    layer = subprocess.check_output(["tar", "-C", root, "-c", "."])
    subprocess.run(["docker", "import", "-", image], input=layer, check=True, capture_output=True)
    drover.callback(output_of, "docker", "rmi", image)
    stamp = drover.folder / "stamp"
    stamp.touch()
    stamp.chmod(0o666)
    command = ["/busybox", "touch", "/stamp"]

    def milliseconds(run: Callable[[], object]) -> float:
        began = time.time_ns()
        run()
        return (stamp.stat().st_mtime_ns - began) / 1e6

    drover.log_in("admin")  # A user would need an allowance for the mount.
    ways: list[Callable[[], object]] = [
        lambda: drover.cli("run", "--image", image, "--mount", f"{stamp}:/stamp", "--", *command),
        lambda: output_of("docker", "run", "--rm", "--volume", f"{stamp}:/stamp", image, *command),
    ]
    samples = [[milliseconds(way) for way in ways] for _ in range(SAMPLES)]
    own, bare = map(statistics.median, zip(*samples, strict=True))
    yield (
        "Command to a container's first instruction: `drover run` and `docker run`",
        f"{own:.0f} and {bare:.0f} ms",
    )

    requirements = drover.folder / "requirements.txt"
    requirements.write_text("--no-index\n")
    flags: list[Word] = ["--requirements", requirements, "--setup", "sleep 1"]
    first, *later = (
        milliseconds(lambda: drover.cli("run", *flags, "--", "touch", stamp))
        for _ in range(SAMPLES)
    )
    yield (
        "Command to a process's first instruction, with an environment: first, and cached",
        f"{first:.0f} and {statistics.median(later):.0f} ms",
    )
