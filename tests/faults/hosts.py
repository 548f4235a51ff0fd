"""Hosts with networks and disks of their own, and their programs. It runs in private namespaces."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

from harness import clean_environment

LAB = Path("/run/lab")
CLIENTS = "192.0.2.1"


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, **options)
    assert result.returncode == 0, (words, result.stderr)
    return result.stdout.decode().strip()


def prepare_hub():
    """The clients are in the hub, whose bridge joins the hosts and leads nowhere else."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run")
    LAB.mkdir()
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "hub", "up", "type", "bridge")
    run("ip", "address", "add", f"{CLIENTS}/24", "dev", "hub")


class Host:
    def __init__(self, name, number):
        self.name = name
        self.address = f"192.0.2.{number}"
        self.dir = LAB / name
        self.disk = self.dir / "disk"
        self.disk.mkdir(parents=True)
        run("mount", "-t", "tmpfs", "-o", "size=2g,mode=755", "none", self.disk)
        network = self.dir / "network"
        network.touch()
        run("unshare", f"--net={network}", "true")
        self.enter = ["nsenter", f"--net={network}"]
        run("ip", "link", "add", name, "type", "veth", "peer", "name", "lan", "netns", network)
        run("ip", "link", "set", name, "up", "master", "hub")
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "link", "set", "lan", "up")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "lan")

    def run(self, *words, **options):
        return run(*self.enter, *words, **options)

    @contextlib.contextmanager
    def filtering(self, table, rule):
        """Applies a rule of nftables to what arrives."""
        chain = f"chain in {{ type filter hook input priority 0; {rule}; }}"
        self.run("nft", "-f", "-", input=f"table ip {table} {{ {chain}; }}".encode())
        try:
            yield
        finally:
            self.run("nft", "delete", "table", "ip", table)

    @contextlib.contextmanager
    def full_disk(self):
        def resize(size):
            return subprocess.run(
                ["mount", "-o", f"remount,size={size}", self.disk], capture_output=True
            )

        # It cannot shrink below what is in use, which may just have grown.
        while resize(shutil.disk_usage(self.disk).used + 4096).returncode != 0:
            pass
        try:
            yield
        finally:
            resize("2g").check_returncode()


class Service:
    """A program that is started again whenever it ends, as by systemd."""

    def __init__(self, host, name, words, logs, env=None):
        self.name = name
        self.command = [*host.enter, *map(str, words)]
        self.env = clean_environment(**(env or {}))
        self.log = logs / f"{name}.log"
        # Those that no fault has caused.
        self.exits = []
        self.lock = threading.Lock()
        self.wanted = True
        self._start()
        threading.Thread(target=self._restart, daemon=True).start()

    def _start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, env=self.env, stdout=log, stderr=log)

    def _restart(self):
        while self.wanted:
            time.sleep(0.2)
            with self.lock:
                if self.wanted and self.process.poll() is not None:
                    self.exits.append(self.process.returncode)
                    self._start()

    def children(self):
        with contextlib.suppress(OSError):
            lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
            return [int(pid) for each in lists for pid in each.read_text().split()]
        return []

    def send(self, number, pids):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    @contextlib.contextmanager
    def down(self, number, children=False):
        with self.lock:
            others = self.children() if children else []
            self.process.send_signal(number)
            self.send(number, others)
            self.process.wait()
            try:
                yield
            finally:
                self._start()

    @contextlib.contextmanager
    def frozen(self, children=False):
        with self.lock:
            self.process.send_signal(signal.SIGSTOP)
            others = self.children() if children else []
            self.send(signal.SIGSTOP, others)
            try:
                yield
            finally:
                self.send(signal.SIGCONT, others)
                self.process.send_signal(signal.SIGCONT)

    def stop(self):
        with self.lock:
            self.wanted = False
            self.process.send_signal(signal.SIGINT)
        self.process.wait()
