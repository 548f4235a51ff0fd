"""Everyday commands, at their usual size and at ten times that."""

import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from .metrics import write_report
from .tools import BIN, Word, output_of, print_row, scratch, seconds_for
from .with_drover import Drover

# A command's title, and its seconds and peak megabytes.
Rows = Iterator[tuple[str, tuple[float, float]]]

TRIAL = r"""echo hello; awk 'BEGIN { srand(ENVIRON["DROVER_SEED"]); for (i = 1; i <= 20; i++)
    printf "{\"step\": %d, \"validation\": {\"loss\": %f}}\n", i, rand() }' >>$DROVER_REPORT"""
SAVE = r"""cd $DROVER_CHECKPOINT_DIR; mkdir $(seq {0}); for i in $(seq {0}); do echo >$i/model
    echo "{{\"step\": $i, \"validation\": {{\"loss\": $i}}, \"checkpoint\": \"$i\"}}"
    done >>$DROVER_REPORT"""


def timed(drover: Drover, *words: Word, repeats: int = 3) -> tuple[float, float]:
    peak = drover.folder / "peak"
    command = ["/usr/bin/time", "-f%M", "-o", peak, BIN / "drover", *words]
    taken = [seconds_for(lambda: output_of(*command, env=drover.env)) for _ in range(repeats)]
    return statistics.median(taken), int(peak.read_text()) * 1024 / 1e6


def search(drover: Drover, script: str, trials: int) -> str:
    file = drover.folder / "search.json"
    keys = {
        "entrypoint": script,
        "searcher": {"name": "random", "metric": "loss", "max_trials": trials},
        "hyperparameters": {"x": {"type": "double", "minval": 0, "maxval": 1}},
        "checkpoint_storage": {"save_trial_latest": 100_000},
    }
    file.write_text(json.dumps(keys))
    experiment = drover.cli("apply", "-f", file).strip()
    drover.cli("wait", experiment)
    return experiment


def finished(drover: Drover, script: str, *flags: Word) -> str:
    job = drover.cli("run", "--detach", *flags, "--", "sh", "-c", script).strip()
    drover.cli("wait", job)
    return job


def fill_folder(folder: Path, files: int) -> Path:
    folder.mkdir()
    for number in range(files):
        (folder / str(number)).write_text(f"{number}\n" * 100)
    return folder


def trials(drover: Drover, times: int) -> Rows:
    experiment = search(drover, TRIAL, 500 * times)
    for command in ["logs", "list trials", "compare", "show"]:
        yield f"`{command}` of 500 trials", timed(drover, *command.split(), experiment)
    yield "`delete` of those", timed(drover, "delete", experiment, repeats=1)


def metrics_a_step(drover: Drover, times: int) -> Rows:
    report = write_report(drover.folder / "report", 10_000, 10 * times)
    job = finished(drover, f"cat {report} >>$DROVER_REPORT")
    yield "`metrics` of 10 metrics a step, over 10,000 steps", timed(drover, "metrics", job)
    yield "`metrics --table` of those", timed(drover, "metrics", job, "--table")


def checkpoints(drover: Drover, times: int) -> Rows:
    experiment = search(drover, SAVE.format(200 * times), 1)
    yield "`list checkpoints` of 200", timed(drover, "list", "checkpoints", experiment)


def files(drover: Drover, times: int) -> Rows:
    source = fill_folder(drover.folder / "source", 1000 * times)
    line = json.dumps({"step": 1, "checkpoint": "last"})
    job = finished(
        drover,
        f"cp -r {source} $DROVER_OUTPUT_DIR/out; cp -r {source} $DROVER_CHECKPOINT_DIR/last;"
        f" echo '{line}' >>$DROVER_REPORT",
    )
    yield "`ls` of 1,000 output files", timed(drover, "ls", f"{job}:out")
    yield "`cp` of those", timed(drover, "cp", f"{job}:out", drover.folder / "copy", repeats=1)
    download: list[Word] = ["checkpoint", "download", job, drover.folder / "checkpoint"]
    yield "`checkpoint download` of 1,000 files", timed(drover, *download, repeats=1)
    run: list[Word] = ["run", "--context", source, "--", "true"]
    yield "`run` with a context of 1,000 files, until it has ended", timed(drover, *run, repeats=1)


def dependencies(drover: Drover, times: int) -> Rows:
    drover.as_array("true", 100 * times)
    flags = [word for job in drover.unfinished for word in ("--after", job)]
    drover.finish()
    yield "`run` after 100 jobs, until it has ended", timed(drover, "run", *flags, "--", "true")


def log_lines(drover: Drover, times: int) -> Rows:
    job = finished(drover, f"seq -f 'step %g of a training run' {100_000 * times}")
    yield "`logs` of 100,000 lines", timed(drover, "logs", job)
    yield "`logs --tail 10` of those", timed(drover, "logs", job, "--tail", 10)
    yield "`show` of that job", timed(drover, "show", job, repeats=51)


MEASURES: list[Callable[[Drover, int], Rows]] = [
    trials,
    metrics_a_step,
    checkpoints,
    files,
    dependencies,
    log_lines,
]


def report(only: list[str] | None) -> None:
    print_row("Command", "Usual size", "Ten times that", header=True)
    for measure in MEASURES:
        if only is not None and measure.__name__ not in only:
            continue
        cells: dict[str, list[str]] = {}
        for times in [1, 10]:
            with scratch() as folder, Drover(folder) as drover:
                drover.start()
                for title, (seconds, megabytes) in measure(drover, times):
                    cell = f"{1000 * seconds:,.0f} ms, {megabytes:.0f} MB"
                    cells.setdefault(title, []).append(cell)
        for title, figures in cells.items():
            print_row(title, *figures)
