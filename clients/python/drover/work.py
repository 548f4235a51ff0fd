"""Jobs, experiments and checkpoints. Each method asks the master afresh."""

from __future__ import annotations

import json
import math
import os
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Literal, TypeVar

from .archives import move_into, unpack
from .arguments import Since, flatten, moment, to_json
from .connection import FAILED_PRECONDITION, NOT_FOUND, PERMISSION_DENIED, Connection, Error
from .logs import Line, LogReader

Group = Literal["training", "validation"]
Row = dict[str, Any]
W = TypeVar("W", bound="Work")


def each_of(connection: Connection, method: str, key: str, **request: Any) -> Iterator[Row]:
    token = ""
    while True:
        page = connection.call(method, request | {"page": {"size": 1000, "token": token}})
        yield from page[key]
        if not (token := page["next_page_token"]):
            return


def _download_folder(connection: Connection, method: str, request: Row, target: Path) -> Path:
    if target.exists() and any(target.iterdir()):
        raise FileExistsError(f"{target} is not empty")
    target.parent.mkdir(parents=True, exist_ok=True)

    def attempt() -> None:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            whole = Path(scratch, "whole")
            whole.mkdir()
            with connection.open(method, request) as response:
                unpack(response, whole)
            whole.replace(target)

    connection.retry(attempt)
    return target


def runs_of(connection: Connection, references: Sequence[str], where: Row) -> list[Row]:
    rows = []
    for run in each_of(connection, "ListRuns", "runs", references=references, filter=where):
        job, trial = run["job"], run["job"].get("trial", {})
        rows.append(
            {
                "job": int(job["id"]),
                "experiment": int(trial["experiment_id"]) if trial else None,
                "name": job["name"],
                "phase": _phase_of(job),
                "stopped_early": trial.get("stopped_early", False),
                "commit": run["commit"],
                "dirty": run["dirty"],
                "best_value": float(trial["best_value"]) if "best_value" in trial else None,
                **flatten(json.loads(run["hparams_json"] or "{}"), "hparams."),
                **{name: float(value) for name, value in sorted(run["metrics"].items())},
            }
        )
    return rows[::-1]


def _phase_of(record: Row) -> str:
    return str(record["phase"]).removeprefix("PHASE_").lower()


class Failed(Exception):
    """What was waited for has failed, or was canceled."""


@dataclass(frozen=True)
class Checkpoint:
    _connection: Connection = field(repr=False, compare=False)
    id: str
    job_id: int
    step: int
    # The searcher's metric at the validation that it belongs to.
    value: float | None

    def download(self, folder: str | os.PathLike[str] | None = None) -> Path:
        """Into a new or empty folder, which appears whole or not at all. The default is its id."""
        request = {"id": self.id}
        return _download_folder(
            self._connection, "DownloadCheckpoint", request, Path(folder or self.id)
        )


@dataclass(frozen=True)
class Work:
    kind: ClassVar[str]
    _connection: Connection = field(repr=False, compare=False)
    id: int

    @property
    def ref(self) -> str:
        """Such as "job/12"."""
        return f"{self.kind}/{self.id}"

    def __str__(self) -> str:
        return self.ref

    def record(self) -> Row:
        """The API's Job or Experiment, in its JSON form."""
        return dict(self._get()[self.kind])

    def phase(self) -> str:
        """Such as "queued", "running" or "completed"."""
        return _phase_of(self.record())

    def why(self) -> str:
        return str(self._connection.call("Explain", {"reference": self.ref})["explanation"])

    def wait(self: W, timeout: float = math.inf) -> W:
        """Returns once it has completed, and raises Failed or TimeoutError otherwise."""
        request = {"references": [self.ref]}
        for _ in self._connection.stream("Watch", request, time.monotonic() + timeout):
            pass
        record = self.record()
        if _phase_of(record) != "completed":
            raise Failed(f"{self.ref} is {_phase_of(record)}: {record['reason']}")
        return self

    def pause(self) -> None:
        self._control("ACTION_PAUSE")

    def resume(self) -> None:
        self._control("ACTION_RESUME")

    def kill(self) -> None:
        self._control("ACTION_CANCEL")

    def checkpoints(self) -> list[Checkpoint]:
        """Those that are stored, oldest first."""
        return [
            Checkpoint(
                self._connection,
                each["location"]["id"],
                int(each["job_id"]),
                int(each["location"]["step"]),
                float(each["value"]) if "value" in each else None,
            )
            for each in each_of(
                self._connection, "ListCheckpoints", "checkpoints", reference=self.ref
            )
        ]

    def files(self, path: str = "", recursive: bool = False) -> list[Row]:
        """What a job, or an experiment's best trial, has written: path, type, size and more."""
        request = {"reference": self.ref, "path": path, "recursive": recursive}
        found: dict[str, Row] = {}
        for page in self._connection.stream("ListFiles", request):
            found |= {each["path"]: each | {"size": int(each["size"])} for each in page["files"]}
            for warning in page["warnings"]:
                warnings.warn(warning, stacklevel=2)
        return [found[name] for name in sorted(found)]

    def download(self, path: str = "", folder: str | os.PathLike[str] = ".") -> Path:
        """Copies a file or a folder of those into `folder`, and returns where it is.

        The empty path stands for all of them. Files that are in the way are replaced.
        """
        within = PurePosixPath(path.lstrip("/"))
        # Unlike a download, a listing can still say what is wrong once it has begun.
        self.files(path)
        Path(folder).mkdir(parents=True, exist_ok=True)

        def attempt() -> None:
            request = {"reference": self.ref, "path": path}
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                with self._connection.open("DownloadFiles", request) as response:
                    unpack(response, Path(scratch))
                move_into(Path(scratch, within.parent), Path(folder))

        self._connection.retry(attempt)
        return Path(folder, within.name)

    def code(self, folder: str | os.PathLike[str]) -> Path:
        """Fetches the context that it ran with, into a new or empty folder."""
        request = {"reference": self.ref}
        return _download_folder(self._connection, "DownloadContext", request, Path(folder))

    def delete(self) -> None:
        """Once it has finished: with its logs, files and checkpoints."""
        self._connection.call(f"Delete{self.kind.title()}", {"id": self.id})

    def _get(self) -> Row:
        return self._connection.call(f"Get{self.kind.title()}", {"id": self.id})

    def _control(self, action: str) -> None:
        self._connection.call("Control", {"reference": self.ref, "action": action})


class Job(Work):
    kind = "job"

    def hparams(self) -> dict[str, Any]:
        found = self._get()
        return dict(json.loads(found["job"].get("trial", found["spec"])["hparams_json"] or "{}"))

    def value(self) -> float | None:
        """A trial's best value of its searcher's metric so far."""
        value = self.record().get("trial", {}).get("best_value")
        return None if value is None else float(value)

    def stop(self) -> None:
        """Ends it as completed, as an early stop does."""
        self._control("ACTION_COMPLETE")

    def logs(
        self,
        follow: bool = False,
        rank: int | None = None,
        *,
        tail: int | None = None,
        since: Since | None = None,
        timestamps: bool = False,
    ) -> Iterator[str]:
        """Each line once, without its end. With `follow`, until the job has finished."""
        reader = LogReader(self._connection, self.id, rank)
        start = None if since is None else moment(since)

        def lines() -> Iterator[Line]:
            if tail is not None:
                yield from reader.tail(tail, with_rest=not follow)
            if tail is None or follow:
                yield from reader.lines(follow=follow)
                yield from reader.rest()

        for line in lines():
            if start is None or line.time >= start:
                stamp = line.time.isoformat(timespec="milliseconds")
                yield f"{stamp} {line.text}" if timestamps else line.text

    def metrics(self, group: Group | None = None) -> list[Row]:
        """Rows for pandas.DataFrame: job, attempt, group, step, time and each metric.

        A metric that has one of those five names gets "metric." before it.
        """
        rows = []
        for point in each_of(
            self._connection, "ListMetrics", "points", job_id=self.id, group=group
        ):
            row = {"job": self.id, "attempt": int(point["attempt_id"]), "group": point["group"]}
            row |= {"step": int(point["step"]), "time": point["time"]}
            values = sorted(point["values"].items())
            rows.append(row | {f"metric.{n}" if n in row else n: float(v) for n, v in values})
        return rows


class Experiment(Work):
    kind = "experiment"

    def trials(self) -> list[Job]:
        return [Job(self._connection, int(job["id"])) for job in self._trials()]

    def results(self) -> list[Row]:
        """One row for each trial, as Client.compare gives."""
        return runs_of(self._connection, [self.ref], {})

    def add_trial(self, hparams: Mapping[str, Any]) -> Job:
        """For the searcher "external"."""
        request = {"experiment_id": self.id, "hparams_json": to_json(hparams)}
        job = self._connection.call("AddTrial", request | {"key": uuid.uuid4().hex})
        return Job(self._connection, int(job["id"]))

    def complete(self) -> None:
        """Lets an experiment whose searcher is "external" end with the trials that it has."""
        self._control("ACTION_COMPLETE")

    def extend(self, trials: int) -> Experiment:
        """Gives a finished search so many more trials."""
        self._connection.call("ContinueExperiment", {"id": self.id, "more_trials": trials})
        return self

    def best_trial(self) -> Job:
        number = int(self.record()["best_job_id"])
        if not number:
            raise Error(NOT_FOUND, f"{self.ref} has no best trial yet")
        return Job(self._connection, number)

    def best_checkpoint(self) -> Checkpoint:
        """The stored one with the best validation."""
        sign = 1 if self._get()["spec"]["searcher"]["smaller_is_better"] else -1
        ranked = [
            (sign * each.value, each)
            for each in self.checkpoints()
            if each.value is not None and not math.isnan(each.value)
        ]
        if ranked:
            return min(ranked, key=lambda pair: pair[0])[1]
        raise Error(NOT_FOUND, f"{self.ref} has no stored checkpoint with a value of its metric")

    def metrics(self, group: Group | None = None) -> list[Row]:
        """The rows of all trials, each also with columns such as "hparams.rate"."""
        rows = []
        for job in self._trials():
            hparams = flatten(json.loads(job["trial"]["hparams_json"] or "{}"), "hparams.")
            rows += [row | hparams for row in Job(self._connection, int(job["id"])).metrics(group)]
        return rows

    def _trials(self) -> Iterator[Row]:
        return each_of(self._connection, "ListJobs", "jobs", experiment_id=self.id)


def control_each(work: Iterable[Work], action: str) -> list[str]:
    """Returns those that obeyed. The others may have finished, or be someone else's."""
    obeyed = []
    for each in work:
        try:
            each._control(action)
            obeyed.append(each.ref)
        except Error as error:
            if error.code not in (PERMISSION_DENIED, FAILED_PRECONDITION):
                raise
    return obeyed


@dataclass(frozen=True)
class Array:
    """Jobs that were submitted together. Its number is its first job's."""

    _connection: Connection = field(repr=False, compare=False)
    id: int

    @property
    def ref(self) -> str:
        return f"array/{self.id}"

    def __str__(self) -> str:
        return self.ref

    def jobs(self) -> list[Job]:
        found = each_of(self._connection, "ListJobs", "jobs", array=self.ref)
        jobs = [Job(self._connection, int(each["id"])) for each in found]
        if not jobs:
            raise Error(NOT_FOUND, f"there is no {self.ref}")
        return jobs

    def wait(self, timeout: float = math.inf) -> Array:
        """Returns once all have completed. It raises Failed only once all have finished."""
        deadline = time.monotonic() + timeout
        failures = []
        for job in self.jobs():
            try:
                job.wait(max(deadline - time.monotonic(), 0))
            except Failed as failure:
                failures.append(failure)
        if failures:
            raise Failed(f"{len(failures)} of {self.ref} did not complete; {failures[0]}")
        return self

    # The last first, so that no job starts in the slots that an earlier one has just given up.
    def pause(self) -> None:
        control_each(reversed(self.jobs()), "ACTION_PAUSE")

    def kill(self) -> None:
        control_each(reversed(self.jobs()), "ACTION_CANCEL")

    def resume(self) -> None:
        control_each(self.jobs(), "ACTION_RESUME")

    def logs(self, follow: bool = False) -> Iterator[str]:
        """Those of each job in turn."""
        for job in self.jobs():
            yield from job.logs(follow)
