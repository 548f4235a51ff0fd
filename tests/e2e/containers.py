"""Docker for tests: an image out of a static busybox, and nodes with networks of their own."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import types
import uuid

from proxy import Proxy

# With these mounted, the image has this machine's Python and OpenSSH.
HOST_PROGRAMS = ["/usr", "/lib", "/lib64", "/etc/alternatives"]


def docker(*arguments, **options):
    return subprocess.check_output(["docker", *arguments], **options).decode().strip()


def build_layer():
    buffer = io.BytesIO()
    busybox = shutil.which("busybox")
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(os.path.realpath(busybox), "bin/busybox")
        # One more name makes the layer differ from that of any other run.
        for name in {
            *subprocess.check_output([busybox, "--list"], text=True).split(),
            uuid.uuid4().hex,
        } - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
        scratch = tarfile.TarInfo("tmp")
        scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(scratch)
        # No name server is ever asked.
        switch = tarfile.TarInfo("etc/nsswitch.conf")
        switch.size = len(b"hosts: files\n")
        archive.addfile(switch, io.BytesIO(b"hosts: files\n"))
    return buffer.getvalue()


@contextlib.contextmanager
def derived_image(base, programs, *changes):
    """The same image with these scripts, by path, and these lines of a Dockerfile."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in programs.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    name = f"drover-test-{uuid.uuid4().hex[:12]}:1"
    container = docker("create", base, "true")
    docker("cp", "-", f"{container}:/", input=buffer.getvalue())
    docker("commit", *(f"--change={line}" for line in changes), container, name)
    docker("rm", container)
    yield name
    docker("rmi", name)


def containers_of(cluster, agent="agent-1"):
    instance = (cluster.dir / agent / "instance").read_text()[:8]
    return docker("ps", "--all", "--quiet", "--filter", f"name=drover-{instance}-").split()


def engine_proxy(folder):
    """Docker's API, at the socket d.sock in `folder`."""

    def connect():
        engine = socket.socket(socket.AF_UNIX)
        engine.connect("/var/run/docker.sock")
        return engine

    path = f"/proc/self/fd/{os.open(folder, os.O_PATH)}/d.sock"
    return Proxy(connect, socket.create_server(path, family=socket.AF_UNIX))


class Lan(contextlib.ExitStack):
    """A Docker network with no route out. Its agents each have a network namespace."""

    def __init__(self, image):
        super().__init__()
        self.image = image
        self.name = f"drover-test-{uuid.uuid4().hex[:12]}"
        docker("network", "create", "--internal", self.name)
        self.callback(docker, "network", "rm", self.name)
        self.host = json.loads(docker("inspect", self.name))[0]["IPAM"]["Config"][0]["Gateway"]
        self.pids = {}
        self.addresses = {}

    def run(self, image, program, *arguments, flags=()):
        """Starts a host on this network."""
        flags = ["--detach", "--network", self.name, "--entrypoint", program, *flags]
        container = docker("run", *flags, image, *arguments)
        self.callback(docker, "rm", "--force", container)
        found = json.loads(docker("inspect", container))[0]
        return types.SimpleNamespace(
            name=container,
            pid=found["State"]["Pid"],
            address=found["NetworkSettings"]["Networks"][self.name]["IPAddress"],
            log=lambda: docker("logs", container, stderr=subprocess.STDOUT),
        )

    def add_agent(self, cluster, name, **settings):
        node = self.run(self.image, "sleep", "9999")
        self.pids[name], self.addresses[name] = node.pid, node.address
        master = Proxy(
            lambda: socket.create_connection(("127.0.0.1", cluster.grpc_port)),
            socket.create_server((self.host, 0)),
        )
        cluster.add_agent(
            name,
            wrapper=["nsenter", f"--net=/proc/{node.pid}/ns/net"],
            master_host=self.host,
            master_grpc_port=self.enter_context(master).port,
            **{"address": None} | settings,
        )

    def state(self, name):
        """The links, routes and UDP sockets that an agent's namespace has."""
        with contextlib.ExitStack() as files:
            dev, route, udp = (
                files.enter_context(open(f"/proc/{self.pids[name]}/net/{table}")).readlines()
                for table in ("dev", "route", "udp")
            )
        return [line.split(":")[0] for line in dev], route, len(udp)
