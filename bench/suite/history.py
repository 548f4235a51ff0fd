"""Whether finished work slows anything down."""

import statistics
from collections.abc import Iterator

from drover.v1 import api_pb2

from .tools import figure, megabytes_of, seconds_for, start_latency
from .with_drover import Drover

# The filters match nothing, which is their slowest case.
LISTINGS = {
    "the newest page": {},
    "unfinished": {"phases": ["PHASE_QUEUED", "PHASE_RUNNING"]},
    "failed": {"phases": ["PHASE_FAILED"]},
    "by owner": {"owner": "nobody"},
    "by name": {"text": "nothing"},
    "by label": {"label": "none"},
}


def history(drover: Drover, scale: int) -> Iterator[tuple[str, str]]:
    count = 100_000 * scale
    drover.agents, drover.certified = 0, False
    drover.start()
    run = drover.native("history", count)
    yield (
        f"{count:,} jobs from submission to end on pretend agents, a second",
        figure(count / run["job_seconds"]),
    )
    drover.sql("VACUUM ANALYZE")
    yield "Restart to serving with those in history", f"{seconds_for(drover.restart):.2f} s"
    assert drover.server_pid is not None
    yield "Master memory then", f"{figure(megabytes_of(drover.server_pid))} MB"
    drover.add_agent("real")
    drover.finish()
    yield "Start latency then", f"{start_latency(drover.by_api, drover.folder, 30):.1f} ms"
    drover.finish()

    def milliseconds(method: str, request: object) -> str:
        def call() -> None:
            getattr(drover.stub, method)(request, metadata=drover.token)

        return figure(1000 * statistics.median(seconds_for(call) for _ in range(5)))

    listings = [
        milliseconds("ListJobs", api_pb2.ListJobsRequest(filter=given, descending=True))
        for given in LISTINGS.values()
    ]
    yield f"Listing jobs: {', '.join(LISTINGS)}", f"{', '.join(listings)} ms"
    yield "Usage over all of them", milliseconds("GetUsage", api_pb2.GetUsageRequest()) + " ms"
