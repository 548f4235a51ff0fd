"""Runs other people's servers where they can reach nothing but their own loopback."""

import contextlib
import ctypes
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from proxy import Proxy
from web import fetch

CLONE_NEWNET = 0x40000000


class Island(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        # Its one thread is in the namespace, and so is whatever that makes.
        self.inside = self.enter_context(ThreadPoolExecutor(1))
        if self.do(ctypes.CDLL(None).unshare, CLONE_NEWNET) != 0:
            pytest.skip("a network namespace takes root")
        self.do(subprocess.check_call, ["busybox", "ip", "link", "set", "lo", "up"])

    def do(self, function, *arguments, **options):
        return self.inside.submit(function, *arguments, **options).result()

    def serve(self, port, route, program, *arguments, **options):
        """Starts a server. Returns its URL for the outside, once the route answers."""
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH")
        log = self.enter_context((self.folder / "server.log").open("w"))
        options |= {"stdout": log, "stderr": log, "cwd": self.folder}
        server = self.do(subprocess.Popen, [program, *map(str, arguments)], **options)
        self.callback(server.wait)
        self.callback(server.kill)
        bridge = Proxy(lambda: self.do(socket.create_connection, ("127.0.0.1", port)))
        url = f"http://127.0.0.1:{self.enter_context(bridge).port}"

        def answers():
            with contextlib.suppress(OSError):
                return fetch(url + route).status < 500

        wait_until(lambda: server.poll() is not None or answers(), program)
        assert server.poll() is None, (self.folder / "server.log").read_text()[-3000:]
        return url

    def let_reach(self, port):
        """Makes a port of the outside's loopback appear on the island's."""
        listener = self.do(socket.create_server, ("127.0.0.1", port))
        self.enter_context(Proxy(lambda: socket.create_connection(("127.0.0.1", port)), listener))
