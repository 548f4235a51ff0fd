"""The Kubernetes API: listing many pods, and what open watches cost a job's start."""

import contextlib
import itertools
import json
import shutil
import socket
import ssl
import statistics
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from drover.v1 import api_pb2

from .tools import output_of, seconds_for, start_latency
from .with_drover import HTTP_PORT, Drover

PODS = 10_000
WATCHES = 500


def tfjob(name: str, namespace: str, pods: int) -> dict[str, Any]:
    container = {"name": "tensorflow", "image": "none:1", "command": ["true"]}
    spec = {"containers": [container | {"imagePullPolicy": "Never"}], "nodeName": "nowhere"}
    worker = {"replicas": pods, "template": {"spec": spec}}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "TFJob",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"tfReplicaSpecs": {"Worker": worker}},
    }


def apply(drover: Drover, jobs: list[dict[str, Any]]) -> None:
    for first in range(0, len(jobs), 100):
        content = json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs[first:][:100]})
        drover.stub.Apply(api_pb2.ApplyRequest(content=content.encode()), metadata=drover.token)


@contextlib.contextmanager
def changing_pods(drover: Drover) -> Iterator[None]:
    """Twice a second, a job of four pods is suspended or resumed."""
    done = threading.Event()

    def change() -> None:
        for action in itertools.cycle(["ACTION_PAUSE", "ACTION_RESUME"]):
            if done.wait(0.5):
                return
            request = api_pb2.ControlRequest(reference="job/1", action=action)
            drover.stub.Control(request, metadata=drover.token)

    with ThreadPoolExecutor() as pool:
        changes = pool.submit(change)
        try:
            yield
        finally:
            done.set()
        changes.result()


@contextlib.contextmanager
def watching(drover: Drover) -> Iterator[None]:
    """Nothing reads the events, for which the sockets' buffers have room."""
    trust = ssl.create_default_context(cafile=drover.folder / "keys/authority.crt")
    token = drover.operate("--create-user-token", "ann")
    path = "/kubernetes/api/v1/namespaces/lab/pods?watch=1"
    with contextlib.ExitStack() as stack:
        for _ in range(WATCHES):
            plain = socket.create_connection(("127.0.0.1", HTTP_PORT))
            secure = stack.enter_context(trust.wrap_socket(plain, server_hostname="127.0.0.1"))
            secure.sendall(f"GET {path} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
            if b" 200 " not in (answer := secure.recv(100)):
                raise RuntimeError(answer)
        yield


def kubernetes_api(drover: Drover, scale: int) -> Iterator[tuple[str, str]]:
    # A pool without agents takes any job, even one for a node that never comes.
    drover.agents = 0
    drover.start()
    drover.log_in("admin")
    apply(drover, [tfjob("watched", "lab", 4)])
    drover.cli("workspace", "set", "wide")
    drover.cli("workspace", "set", "many")
    pods = PODS * scale
    apply(drover, [tfjob(f"job{n}", "wide", 100) for n in range(pods // 100)])
    apply(drover, [tfjob(f"job{n}", "many", 1) for n in range(pods)])
    config = drover.folder / "kubeconfig"
    config.write_text(drover.cli("kubeconfig"))
    kubectl = [shutil.which("kubectl") or "kubectl", f"--kubeconfig={config}"]
    kubectl.append(f"--cache-dir={drover.folder}/kubectl")
    output_of(*kubectl, "get", "nodes", "-o", "name")

    def list_pods(namespace: str) -> float:
        def run() -> None:
            if output_of(*kubectl, "get", "pods", "-n", namespace).count("\n") != pods + 1:
                raise RuntimeError("some pods are missing")

        return seconds_for(run)

    for namespace, shape in {"wide": "in jobs of 100", "many": "each a job of its own"}.items():
        first, *later = (list_pods(namespace) for _ in range(6))
        yield (
            f"`kubectl get pods` with {pods:,} pods, {shape}: first, and again",
            f"{first:.2f} and {statistics.median(later):.2f} s",
        )

    drover.add_agent("node-0")
    with changing_pods(drover):
        without = start_latency(drover.by_api, drover.folder, 100)
        with watching(drover):
            watched = start_latency(drover.by_api, drover.folder, 100)
    yield (
        f"Submission to first instruction: without watches, and with {WATCHES} of changing pods",
        f"{without:.1f} and {watched:.1f} ms",
    )
