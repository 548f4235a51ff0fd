"""Shows the metrics and event files of DROVER_SOURCES, until nobody has looked for a while."""

from __future__ import annotations

import hmac
import http.client
import json
import os
import re
import shutil
import ssl
import sys
import tarfile
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from tensorboard import program
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

PATIENCE = float(os.environ["DROVER_IDLE_SECONDS"])
FOLDER = Path(tempfile.mkdtemp(dir="."))
TRUST = ssl.create_default_context(cadata=os.environ.get("DROVER_MASTER_CA"))
WEB = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=TRUST)
)
used = time.monotonic()


def call(method: str, **fields: Any) -> Any:
    headers = {
        "Authorization": "Bearer " + os.environ["DROVER_TASK_TOKEN"],
        "Content-Type": "application/json",
    }
    for master in os.environ["DROVER_MASTER_URLS"].split():
        request = urllib.request.Request(
            f"{master}/v1/{method}", json.dumps(fields).encode(), headers
        )
        try:
            return WEB.open(request, timeout=60)
        except OSError as error:
            failure = error
    raise failure


def pages(method: str, token: str = "", **fields: Any) -> Iterator[Any]:
    while True:
        page = json.load(call(method, page={"size": 1000, "token": token}, **fields))
        yield page
        token = page["next_page_token"]
        if not token:
            return


class Run:
    def __init__(self, job: Any) -> None:
        self.id = job["id"]
        experiment = job.get("trial", {}).get("experiment_id")
        self.folder = FOLDER / (f"experiment/{experiment}/trial" if experiment else "job") / self.id
        self.folder.mkdir(parents=True, exist_ok=True)
        # The last page of metrics, and how much of it has been written.
        self.token, self.written = "", 0
        # When each attempt's files were fetched. None once it had ended.
        self.fetched: dict[str, float | None] = {}
        self.whole_revision = None

    def update(self, job: Any) -> None:
        if job["revision"] == self.whole_revision:
            return
        self.copy_metrics()
        # The job's own files go by the attempt 0, and can change until it has ended.
        own = {"id": "0"} | ({"exit": "ended"} if "end_time" in job else {})
        for attempt in [own, *json.load(call("GetJob", id=self.id))["attempts"]]:
            last, now = self.fetched.get(attempt["id"], -1e9), time.monotonic()
            if last is not None:
                self.copy_files(attempt["id"], int(now - last) + 60)
                self.fetched[attempt["id"]] = None if "exit" in attempt else now
        if "end_time" in job:
            self.whole_revision = job["revision"]

    def copy_metrics(self) -> None:
        with (self.folder / "events.out.tfevents.0.drover").open("ab") as file:
            writer = RecordWriter(file)
            for page in pages("ListMetrics", self.token, job_id=self.id):
                for point in page["points"][self.written :]:
                    moment = datetime.strptime(point["time"][:19] + "Z", "%Y-%m-%dT%H:%M:%S%z")
                    event = Event(step=int(point["step"]), wall_time=moment.timestamp())
                    for name, value in point["values"].items():
                        tag = f"{point['group']}/{name}"
                        event.summary.value.add(tag=tag, simple_value=float(value))
                    writer.write(event.SerializeToString())
                self.token = page["next_page_token"] or self.token
                self.written = 0 if page["next_page_token"] else len(page["points"])

    def copy_files(self, attempt: str, seconds: int) -> None:
        answer = call("DownloadEvents", job_id=self.id, attempt_id=attempt, within_seconds=seconds)
        if not answer.peek(1):
            return
        with tarfile.open(fileobj=answer, mode="r|") as archive:
            for entry in archive:
                name = Path(re.sub(r"^experiment/\d+/trial/\d+/", "", entry.name))
                content = archive.extractfile(entry) if entry.isfile() else None
                if content is None or name.is_absolute() or ".." in name.parts:
                    continue
                path = self.folder / name
                path.parent.mkdir(parents=True, exist_ok=True)
                # TensorBoard keeps its place in a file, which must therefore never shrink.
                with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    shutil.copyfileobj(content, file)


def jobs_of(source: str) -> list[Any]:
    kind, number = source.split("/")
    if kind == "job":
        return [json.load(call("GetJob", id=number))["job"]]
    return [job for page in pages("ListJobs", experiment_id=number) for job in page["jobs"]]


def update(runs: dict[str, Run]) -> None:
    for source in os.environ["DROVER_SOURCES"].split():
        try:
            for job in jobs_of(source):
                runs.setdefault(job["id"], Run(job)).update(job)
        except (OSError, http.client.HTTPException, tarfile.TarError) as error:
            print(f"{source} is not up to date: {error}")


def guarded_server(pages: Any, flags: Any) -> Any:
    """Other tasks may share this node's loopback address."""
    expected = ("token " + os.environ["DROVER_PROXY_SECRET"]).encode()

    def guard(request: Any, respond: Any) -> Any:
        global used
        if not hmac.compare_digest(request.get("HTTP_AUTHORIZATION", "").encode(), expected):
            respond("403 Forbidden", [])
            return []
        used = time.monotonic()
        return pages(request, respond)

    return program.WerkzeugServer(guard, flags)


all_runs: dict[str, Run] = {}
update(all_runs)
board = program.TensorBoard(server_class=guarded_server)
flags = [f"--logdir={FOLDER}", "--host=127.0.0.1", "--port=" + os.environ["DROVER_PORT"]]
flags += ["--path_prefix=" + os.environ["DROVER_PROXY_PATH"], "--reload_multifile=true"]
board.configure(["tensorboard", *flags, "--load_fast=false", *sys.argv[1:]])
print(f"TensorBoard is ready at {board.launch()}")
used = time.monotonic()
while PATIENCE == 0 or time.monotonic() - used < PATIENCE:
    time.sleep(min(PATIENCE or 5, 5))
    update(all_runs)
print(f"It has been idle for {PATIENCE:g} seconds.")
