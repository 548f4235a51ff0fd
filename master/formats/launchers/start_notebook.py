"""Runs JupyterLab on DROVER_PORT until it has been idle for DROVER_IDLE_SECONDS."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from typing import Any

PORT, PATH, SECRET = (os.environ["DROVER_" + n] for n in ("PORT", "PROXY_PATH", "PROXY_SECRET"))
PATIENCE = float(os.environ["DROVER_IDLE_SECONDS"])
WEB = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(what: str) -> Any:
    url = f"http://127.0.0.1:{PORT}{PATH}api/{what}"
    request = urllib.request.Request(url, headers={"Authorization": "token " + SECRET})
    with WEB.open(request, timeout=30) as answer:
        return json.load(answer)


def is_in_use() -> bool:
    kind = os.environ["DROVER_IDLE_TYPE"]
    try:
        kernels = ask("kernels")
        if kind == "kernel_connections":
            return any(kernel["connections"] for kernel in kernels)
        if kind == "activity":
            return any(kernel["execution_state"] == "busy" for kernel in kernels)
        return bool(kernels or ask("terminals"))
    except OSError:
        return True


def await_idleness() -> None:
    used = time.monotonic()
    while time.monotonic() - used < PATIENCE:
        time.sleep(min(PATIENCE / 4, 5))
        if is_in_use():
            used = time.monotonic()
    print(f"It has been idle for {PATIENCE:g} seconds.")
    idle.set()
    server.terminate()


if not os.access(os.environ.get("HOME", ""), os.W_OK):
    os.environ["HOME"] = os.getcwd()
flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=" + PORT, "--port-retries=0"]
flags += ["--ServerApp.base_url=" + PATH, "--ServerApp.allow_remote_access=True"]
server = subprocess.Popen(
    [sys.executable, "-m", "jupyterlab", *flags, *sys.argv[1:]],
    env=dict(os.environ, JUPYTER_TOKEN=SECRET),
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    errors="replace",
)
signal.signal(signal.SIGTERM, lambda *_: server.terminate())
idle = threading.Event()
if PATIENCE > 0:
    threading.Thread(target=await_idleness, daemon=True).start()
# Others may read the log, and both of these are secrets.
for line in server.stdout or ():
    print(line.replace(PATH.strip("/"), "...").replace(SECRET, "..."), end="")
code = server.wait()
sys.exit(0 if idle.is_set() else code)
