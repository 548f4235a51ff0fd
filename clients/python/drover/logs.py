"""A job's output, as lines."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any, NamedTuple

from .connection import Connection


class Line(NamedTuple):
    time: datetime
    text: str


class LogReader:
    """Each call goes on where the one before has ended."""

    def __init__(self, connection: Connection, job_id: int, rank: int | None) -> None:
        self.connection = connection
        self.offsets: dict[str, int] = {}
        self.request = {"job_id": job_id, "rank": rank, "offsets": self.offsets}
        self.unfinished: dict[str, tuple[datetime, bytearray]] = {}
        # For each attempt that was not read from its beginning, the time of the first chunk read.
        self.cuts: list[datetime] = []

    def lines(self, **fields: Any) -> Iterator[Line]:
        for chunk in self.connection.stream("StreamLogs", self.request | fields):
            attempt, data = chunk["attempt_id"], base64.b64decode(chunk["data"])
            whole, fraction = re.findall(r"([^.Z]+)(\.\d+)?Z", chunk["time"])[0]
            time = datetime.fromisoformat(whole).replace(
                microsecond=min(round(float(fraction or 0) * 1e6), 999_999), tzinfo=timezone.utc
            )
            if attempt not in self.offsets and int(chunk["offset"]) > 0:
                self.cuts.append(time)
            self.offsets[attempt] = int(chunk["offset"]) + len(data)
            pending = self.unfinished.get(attempt, (time, bytearray()))[1]
            pending.extend(data)
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                yield from (Line(time, line.decode(errors="replace")) for line in lines)
            self.unfinished[attempt] = (time, pending)

    def rest(self) -> list[Line]:
        """The lines that have no end."""
        pending = self.unfinished.values()
        return [Line(time, data.decode(errors="replace")) for time, data in pending if data]

    def tail(self, count: int, with_rest: bool) -> list[Line]:
        size = 16 << 10
        while True:
            for state in (self.offsets, self.unfinished, self.cuts):
                state.clear()
            lines = [*self.lines(tail_bytes=size), *(self.rest() if with_rest else [])]
            last = sorted(lines, key=lambda line: line.time)[-count:] if count else []
            if not self.cuts or not count:
                return last
            # Whatever is missing is older than these, or came before them in the same chunk.
            alone = len(self.offsets) == 1
            if len(lines) > count and (alone or last[0].time > max(self.cuts)):
                return last
            size *= 8
