"""For training code. It needs only the standard library, and also runs off the cluster."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, SupportsFloat

_reported: set[Path] = set()


def on_cluster() -> bool:
    return "DROVER_REPORT" in os.environ


def rank() -> int:
    """This task's number among its job's, from 0."""
    return int(os.environ.get("DROVER_RANK", 0))


def seed() -> int:
    return int(os.environ.get("DROVER_SEED", 0))


def output_dir() -> Path:
    """The job's own folder for results. Off the cluster it is the working directory."""
    return Path(os.environ.get("DROVER_OUTPUT_DIR", "."))


def hparams(**defaults: Any) -> dict[str, Any]:
    """The trial's hyperparameters, laid over the defaults."""

    def merge(under: Any, over: Any) -> Any:
        if isinstance(under, dict) and isinstance(over, dict):
            return under | {key: merge(under.get(key), value) for key, value in over.items()}
        return over

    return dict(merge(defaults, json.loads(os.environ.get("DROVER_HPARAMS", "{}"))))


def report(
    step: int,
    *,
    training: Mapping[str, SupportsFloat] | None = None,
    validation: Mapping[str, SupportsFloat] | None = None,
) -> None:
    """Records numbers, NumPy's and tensors too. Off the cluster they go to standard error."""
    groups = {"training": training, "validation": validation}
    numbers = {
        group: {name: float(value) for name, value in values.items()}
        for group, values in groups.items()
        if values
    }
    _append({"step": int(step), **numbers})


@contextlib.contextmanager
def checkpoint(step: int, tasks: int | None = None) -> Iterator[Path]:
    """Gives a folder to fill. It is synced and reported, unless the block raises.

    The processes of a distributed job get the same one for the same step, each for its shard. With
    `tasks`, it counts once so many tasks have saved it. Off the cluster it is under `checkpoints/`.
    """
    if on_cluster() and "DROVER_CHECKPOINT_DIR" not in os.environ:
        raise RuntimeError("this job has no checkpoint storage")
    root = Path(os.environ.get("DROVER_CHECKPOINT_DIR", "checkpoints"))
    alone = all(os.environ.get(name, "1") == "1" for name in ("WORLD_SIZE", "DROVER_WORLD_SIZE"))
    # One that this process has reported is never written to again.
    names = (f"step-{int(step)}" + (f".{n}" if n else "") for n in itertools.count())
    folder = next(
        each
        for each in map(root.joinpath, names)
        if not (each.exists() if alone else each in _reported)
    )
    folder.mkdir(parents=True, exist_ok=not alone)
    try:
        yield folder
    except BaseException:
        if alone:
            shutil.rmtree(folder)
        raise
    for path in (*folder.rglob("*"), folder, root):
        # A peer may be renaming its own.
        with contextlib.suppress(FileNotFoundError):
            _sync(path)
    _reported.add(folder)
    _append({"step": int(step), "checkpoint": folder.name} | ({"tasks": tasks} if tasks else {}))


def latest_checkpoint() -> Path | None:
    """The folder to resume from."""
    path = os.environ.get("DROVER_LATEST_CHECKPOINT")
    return Path(path) if path else None


def latest_step() -> int:
    """That checkpoint's step, or 0."""
    return int(os.environ.get("DROVER_LATEST_STEP", 0))


class _Stop:
    """A handler for SIGTERM that remembers it, and passes it on to the one before."""

    def __init__(self) -> None:
        self.requested = False
        self.before = signal.getsignal(signal.SIGTERM)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.requested = True
        if callable(self.before):
            self.before(number, frame)


def stop_requested() -> bool:
    """Whether to save and exit, for a pause, a preemption or an early stop.

    The first call must come from the main thread. Until then SIGTERM ends the process.
    """
    handler = signal.getsignal(signal.SIGTERM)
    if not isinstance(handler, _Stop):
        handler = _Stop()
        signal.signal(signal.SIGTERM, handler)
    return handler.requested


def _sync(path: Path) -> None:
    if not path.is_symlink():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _append(entry: Mapping[str, Any]) -> None:
    line = json.dumps(entry) + "\n"
    if not on_cluster():
        sys.stderr.write(line)
        return
    # In one write, so that the lines of several processes do not mix.
    with open(os.environ["DROVER_REPORT"], "ab", buffering=0) as file:
        file.write(line.encode())
