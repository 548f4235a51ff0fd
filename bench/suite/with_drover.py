import contextlib
import json
import os
import signal
import uuid
from typing import Any

import grpc
import yaml
from drover.v1 import api_pb2, api_pb2_grpc, job_pb2

from .system import SLOTS, System
from .tools import BIN, Word, output_of, wait_until


class Drover(System):
    name = "Drover"
    jobs = 10_000
    agents = 1

    def start(self) -> None:
        self.dir = self.folder / "cluster"
        self.callback(output_of, BIN / "drover", "down", "--dir", self.dir)
        self.unfinished: list[str] = []
        self.up("--agents", self.agents, "--slots", SLOTS)

    def up(self, *flags: Word) -> None:
        output_of(BIN / "drover", "up", "--detach", "--dir", self.dir, *flags)
        client = yaml.safe_load((self.dir / "client.yaml").read_text())
        self.env = os.environ | {
            "DROVER_MASTER": client["master"],
            "DROVER_TOKEN": client["token"],
            "DROVER_AGENT_TOKEN": (self.dir / "agent.token").read_text().strip(),
        }
        self.token = [("authorization", f"Bearer {client['token']}")]
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.stub = api_pb2_grpc.DroverStub(grpc.insecure_channel(client["master"], options))
        self.server_pid = int((self.dir / "master.pid").read_text().split()[0])

    def cli(self, *words: Word) -> str:
        return output_of(BIN / "drover", *words, env=self.env)

    def native(self, measure: str, count: int) -> Any:
        return json.loads(output_of(BIN / "drover-bench", measure, count, env=self.env))

    def by_cli(self, script: str) -> None:
        self.unfinished += self.cli("run", "--detach", "--", "/bin/sh", "-c", script).split()

    def by_api(self, script: str) -> None:
        self.as_array(script, 0)

    def as_array(self, script: str, count: int) -> None:
        role = job_pb2.Role(
            container={"command": ["/bin/sh", "-c", script]}, resources={"slots": 1}
        )
        request = api_pb2.SubmitJobRequest(
            spec={"roles": [role]}, array_size=count, idempotency_key=uuid.uuid4().hex
        )
        references = self.stub.SubmitJob(request, metadata=self.token).references
        self.unfinished.extend(references)

    def finish(self) -> None:
        self.cli("wait", *self.unfinished)
        self.unfinished.clear()

    def hold(self) -> None:
        self.as_array("sleep 9999", SLOTS)

    def restart(self) -> None:
        pid = self.server_pid
        assert pid is not None
        os.kill(pid, signal.SIGKILL)

        def is_gone() -> bool:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, 0)
                return False
            return True

        wait_until(is_gone, 0.005)
        self.up()
        self.by_api(":")
