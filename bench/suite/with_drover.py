import json
import re
import shlex
import subprocess
import uuid
from typing import Any

import grpc
import yaml
from drover.v1 import api_pb2, api_pb2_grpc, job_pb2

from .system import SLOTS, System
from .tools import BIN, Word, output_of, wait_until

PORTS = [18081, 18082]
HTTP_OFFSET = 100
HTTP_PORT = PORTS[0] + HTTP_OFFSET


class Drover(System):
    """From the packages' settings: TLS, agents' certificates, roles and the audit log.

    The work is that of a user who is an editor of one workspace.
    """

    name = "Drover"
    jobs = 10_000
    # These three are set before the start. The pretend agents of a fleet share a token.
    agents = 1
    slots = SLOTS
    certified = True

    def start(self) -> None:
        self.unfinished: list[str] = []
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin", "DROVER_CONFIG": f"{self.folder}/client.yaml"}
        self.nodes: dict[str, subprocess.Popen[bytes]] = {}
        self.start_database()
        self.write_settings()
        self.invitation = shlex.split(re.findall(r"sudo (.*) &&", self.operate("--init"))[0])
        self.env["DROVER_AGENT_TOKEN"] = self.operate("--create-agent-token", "fleet")
        self.master = self.start_master(PORTS[0], "serves")
        self.server_pid = self.master.pid
        self.log_in("admin")
        self.cli("user", "create", "ann")
        self.cli("workspace", "set", "lab")
        self.cli("role", "give", "Editor", "--user", "ann", "--workspace", "lab")
        self.log_in("ann")
        for number in range(self.agents):
            self.add_agent(f"node-{number}")

    def start_database(self) -> None:
        """Of a local cluster, only PostgreSQL is kept."""
        local = self.folder / "local"
        self.callback(self.cli, "down", "--dir", local)
        self.cli("up", "--detach", "--agents", 0, "--dir", local)
        output_of("/bin/sh", "-c", f"kill $(cat {local}/master.pid)")
        self.sql("SET client_min_messages = warning; DROP SCHEMA drover CASCADE")

    def sql(self, statement: str) -> str:
        socket = self.folder / "local/postgres"
        return output_of("psql", "-XAt", "-h", socket, "-U", "drover", "postgres", "-c", statement)

    def write_settings(self) -> None:
        settings = yaml.safe_load((BIN.parents[1] / "etc/master.yaml").read_text())
        settings["db"] |= {"host": f"{self.folder}/local/postgres", "name": "postgres"}
        settings["checkpoint_storage"]["host_path"] = str(self.folder)
        settings["resource_manager"]["require_authentication"] = self.certified
        settings["user_limits"] = {"unfinished_jobs": 2_000_000}
        settings["addresses"] = [f"127.0.0.1:{port}" for port in PORTS]
        settings |= {"root": f"{self.folder}/keys", "cache": {"cache_dir": f"{self.folder}/cache"}}
        (self.folder / "master.yaml").write_text(yaml.safe_dump(settings))

    def operate(self, *flags: str) -> str:
        settings = f"--config-file={self.folder}/master.yaml"
        return output_of(BIN / "drover-master", settings, *flags).strip()

    def start_master(self, port: int, expected: str) -> subprocess.Popen[bytes]:
        log = self.folder / "drover-master.log"
        log.write_text("")
        ports = [
            f"--grpc-port={port}",
            f"--port={port + HTTP_OFFSET}",
            f"--proxy-port={port + 200}",
        ]
        settings = f"--config-file={self.folder}/master.yaml"
        master = self.daemon("drover-master", settings, *ports, env={"PATH": self.env["PATH"]})
        wait_until(lambda: expected in log.read_text() or master.poll() is not None, 0.005)
        if master.returncode is not None:
            raise RuntimeError(log.read_text())
        return master

    def log_in(self, user: str, masters: int = 1) -> None:
        token = self.operate("--create-user-token", user)
        authority = (self.folder / "keys/authority.crt").read_text()
        addresses = [f"127.0.0.1:{port}" for port in PORTS[:masters]]
        login = {"master": ",".join(addresses), "token": token, "tls": True, "authority": authority}
        (self.folder / "client.yaml").write_text(yaml.safe_dump(login))
        self.token = [("authorization", f"Bearer {token}")]
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        trust = grpc.ssl_channel_credentials(authority.encode())
        self.stub = api_pb2_grpc.DroverStub(grpc.secure_channel(addresses[0], trust, options))

    def add_agent(self, name: str) -> None:
        flags = [f"--agent-id={name}", f"--state-dir={self.folder}/{name}", "--slot-type=cpu"]
        flags += [f"--cpu-slots={self.slots}", "--process-enabled=true"]
        env = {"PATH": self.env["PATH"]}
        output_of(*self.invitation, *flags, env=env)
        self.callback(output_of, "drover-agent", *flags, "--stop-tasks", env=env)
        self.nodes[name] = self.daemon("drover-agent", *flags, env=env)
        wait_until(lambda: name in self.cli("list", "agents"))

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
        self.master.kill()
        self.master.wait()
        self.master = self.start_master(PORTS[0], "serves")
        self.server_pid = self.master.pid
        self.by_cli(":")
