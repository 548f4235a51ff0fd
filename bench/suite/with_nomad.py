import contextlib
import http.client
import json
import os
import threading
import uuid
from typing import Any

from .system import SLOTS, System
from .tools import output_of, wait_until

PORT = 4646
MHZ_PER_SLOT = 100
CLOUDS = "env_aws,env_azure,env_digitalocean,env_gce,env_ibmcloud"


class Nomad(System):
    name = "Nomad"
    jobs = 200
    samples = 30

    def start(self) -> None:
        settings = {
            "data_dir": str(self.folder / "data"),
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(["http", "rpc", "serf"], "127.0.0.1"),
            "log_level": "warn",
            "disable_update_check": True,
            "consul": {
                "auto_advertise": False,
                "server_auto_join": False,
                "client_auto_join": False,
            },
            "server": {"enabled": True, "bootstrap_expect": 1},
            "client": {
                "enabled": True,
                "network_interface": "lo",
                "cpu_total_compute": SLOTS * MHZ_PER_SLOT,
                "options": {
                    "fingerprint.denylist": CLOUDS + ",consul,vault",
                    "driver.allowlist": "raw_exec",
                },
            },
            "plugin": {"raw_exec": {"config": {"enabled": True}}},
        }
        (self.folder / "nomad.json").write_text(json.dumps(settings))
        self.env = os.environ | {"NOMAD_ADDR": f"http://127.0.0.1:{PORT}"}
        self.callback(self.unmount)
        self.launch()

    def launch(self) -> None:
        self.process = self.daemon("nomad", "agent", "-config", self.folder / "nomad.json")
        self.server_pid = self.process.pid

        def is_ready() -> bool:
            self.local = threading.local()
            with contextlib.suppress(OSError):
                return any(node["Status"] == "ready" for node in self.call("GET", "nodes"))
            return False

        wait_until(is_ready)

    def unmount(self) -> None:
        """Tasks' folders for secrets stay mounted."""
        mounts = output_of("findmnt", "--raw", "--output=TARGET").split()
        if own := [path for path in mounts if path.startswith(f"{self.folder}/")]:
            output_of("umount", "--lazy", *own)

    def call(self, method: str, path: str, body: object = None) -> Any:
        if not hasattr(self.local, "connection"):
            self.local.connection = http.client.HTTPConnection("127.0.0.1", PORT)
        self.local.connection.request(method, f"/v1/{path}", json.dumps(body) if body else None)
        response = self.local.connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise OSError(response.read())
        return json.load(response)

    @staticmethod
    def job(script: str, count: int) -> dict[str, Any]:
        task = {
            "Name": "main",
            "Driver": "raw_exec",
            "Config": {"command": "/bin/sh", "args": ["-c", script]},
            "Resources": {"CPU": MHZ_PER_SLOT, "MemoryMB": 64},
            "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1},
        }
        group = {"Name": "main", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}}
        return {"Job": {"ID": uuid.uuid4().hex, "Type": "batch", "TaskGroups": [group]}}

    def by_cli(self, script: str) -> None:
        file = self.folder / f"{threading.get_ident()}.json"
        file.write_text(json.dumps(self.job(script, 1)))
        output_of("nomad", "job", "run", "-detach", "-json", file, env=self.env)

    def by_api(self, script: str) -> None:
        self.as_array(script, 1)

    def as_array(self, script: str, count: int) -> None:
        self.call("PUT", "jobs", self.job(script, count))

    def finish(self) -> None:
        wait_until(lambda: all(job["Status"] == "dead" for job in self.call("GET", "jobs")), 0.25)

    def hold(self) -> None:
        node = self.call("GET", "nodes")[0]["ID"]
        self.call("POST", f"node/{node}/eligibility", {"Eligibility": "ineligible"})

    def restart(self) -> None:
        self.process.kill()
        self.process.wait()
        self.launch()
        self.by_api(":")
