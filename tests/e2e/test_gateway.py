"""drover.v1 as JSON."""

import contextlib
import http.client
import io
import json
import os
import resource
import socket
import tarfile

import jsonschema
import pytest
from harness import report, until_exists, wait_until
from rpc import METHODS, spec
from web import fetch


class Gateway:
    """Holds every request and response against the OpenAPI document."""

    def __init__(self, cluster):
        self.url = cluster.client["http"]
        self.address = self.url.removeprefix("http://")
        self.token = {
            "authorization": "Bearer " + getattr(cluster, "token", cluster.client["token"])
        }
        self.document = json.loads(fetch(self.url + "/openapi.json").body)

    def check(self, value, content):
        [schema] = (each["schema"] for each in content["content"].values())
        jsonschema.validate(value, schema | {"components": self.document["components"]})
        return value

    def send(self, method, body, content_type="application/json"):
        return fetch(
            f"{self.url}/v1/{method}", "POST", body, content_type=content_type, **self.token
        )

    def __call__(self, method, /, **fields):
        operation = self.document["paths"][f"/v1/{method}"]["post"]
        answer = self.send(method, json.dumps(self.check(fields, operation["requestBody"])))
        described = operation["responses"]["200" if answer.status == 200 else "default"]
        return [self.check(json.loads(line), described) for line in answer.body.splitlines()]

    def follow(self, target):
        connection = http.client.HTTPConnection(self.address, timeout=60)
        connection.request("GET", target, headers=self.token)
        return connection.getresponse()


@pytest.fixture
def gateway(cluster):
    return Gateway(cluster)


def test_a_job_from_its_context_to_its_checkpoint(gateway):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        entry = tarfile.TarInfo("data")
        entry.size = 3 << 20
        archive.addfile(entry, io.BytesIO(os.urandom(entry.size)))
    uploaded = gateway.send("UploadContext", buffer.getvalue(), "application/octet-stream")
    line = report(step=1, checkpoint="c", training={"loss": float("nan")})
    script = f"mkdir $DROVER_CHECKPOINT_DIR/c; cp data $DROVER_CHECKPOINT_DIR/c; {line}; printf hi"
    job = spec(script, context_digest=json.loads(uploaded.body)["digest"])
    [ref] = gateway("SubmitJob", spec=job)[0]["references"]
    number = ref.split("/")[1]

    assert gateway("Watch", references=[ref])[-1]["result"]["jobs"][0]["phase"] == "PHASE_COMPLETED"
    assert [each["result"]["data"] for each in gateway("StreamLogs", job_id=number)] == ["aGk="]
    assert gateway("GetJob", id=number)[0]["attempts"][0]["exit"]["code"] == 0
    assert gateway("ListMetrics", job_id=number)[0]["points"][0]["values"] == {"loss": "NaN"}
    [checkpoint] = gateway("ListCheckpoints", reference=ref)[0]["checkpoints"]
    saved = gateway.follow(f"/v1/DownloadCheckpoint?id={checkpoint['location']['id']}").read()
    assert buffer.getvalue()[512 : 512 + entry.size] in saved
    assert gateway.follow(f"/v1/DownloadContext?reference={ref}").read() == buffer.getvalue()
    page = gateway.follow(
        f"/v1/ListJobs?page.size=1&page.token={int(number) - 1}&filter.phases=PHASE_COMPLETED"
    )
    assert [each["id"] for each in json.load(page)["jobs"]] == [number]


def test_every_call_is_described_and_served(gateway):
    assert set(gateway.document["paths"]) == {f"/v1/{name}" for name in METHODS}
    for name in METHODS:
        kind = "application/octet-stream" if name == "UploadContext" else "application/json"
        answer = fetch(f"{gateway.url}/v1/{name}", "POST", "{}", content_type=kind)
        if name == "Attach":
            answer = fetch(f"{gateway.url}/v1/{name}", upgrade="websocket", connection="upgrade")
        assert (answer.status, json.loads(answer.body)["error"]["code"]) == (401, 16), name
    for name in ("GetCluster", "ListAgents", "ListPools", "ListQueues", "ListUsers", "ListAudit"):
        assert "error" not in gateway(name)[0]


def test_limits_on_headers_and_bodies(gateway):
    assert fetch(gateway.url + "/health", padding="x" * 30_000).status == 200
    assert fetch(gateway.url + "/health", padding="x" * 40_000).status == 431
    url, json_type = gateway.url + "/v1/GetCluster", {"content_type": "application/json"}
    for chunked in (False, True):
        for size, token, status in [
            (60_000, {}, 401),
            (70_000, {}, 413),
            (15 << 20, gateway.token, 200),
            (17 << 20, gateway.token, 413),
        ]:
            body = b"{}".ljust(size)
            answer = fetch(url, "POST", iter([body]) if chunked else body, **json_type, **token)
            assert answer.status == status, (size, chunked)


def test_a_short_answer_never_arrives_without_its_body(cluster):
    """A client whose master died between the two would not repeat its request."""
    host, port = Gateway(cluster).address.split(":")
    with socket.create_connection((host, int(port))) as connection:
        for _ in range(300):
            connection.sendall(b"GET /logins.json HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(65536).partition(b"\r\n\r\n")[2]


def test_thousands_of_followed_logs_need_no_more_threads(new_cluster, tmp_path):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    cluster = new_cluster()
    gateways = [Gateway(cluster.add_user(f"user{number}")) for number in range(6)]
    ref = cluster.submit(f"printf a; {until_exists(tmp_path / 'go')}; printf b")
    cluster.await_log(ref, "a")

    def count(kind):
        return len(os.listdir(f"/proc/{cluster.pid('master')}/{kind}"))

    threads = count("task")
    target = f"/v1/StreamLogs?job_id={ref[4:]}&follow=true"
    readers = [gateway.follow(target) for gateway in gateways for _ in range(500)]
    assert count("task") < threads + 20 and count("fd") > 3000
    for reader in readers[1000:]:
        reader.close()
    wait_until(lambda: count("fd") < 1200, "the master to notice who has left")
    (tmp_path / "go").touch()
    for reader in readers[:1000]:
        assert [json.loads(line)["result"]["data"] for line in reader] == ["YQ==", "Yg=="]


def test_a_stream_says_why_it_ends_early(new_cluster):
    cluster = new_cluster(agents=0)
    gateway = Gateway(cluster)
    token = cluster.json("token", "create")
    gateway.token = {"authorization": "Bearer " + token["secret"]}
    watch = gateway.follow("/v1/Watch")
    assert json.loads(watch.readline()) == {
        "result": {"jobs": [], "experiments": [], "resume_token": "0"}
    }
    cluster.cli("token", "revoke", token["id"])
    assert json.loads(watch.read())["error"]["code"] == 14


def test_a_connection_that_says_nothing_whole_is_closed(gateway):
    host, port = gateway.address.split(":")
    with socket.create_connection((host, port), timeout=120) as idle:
        idle.sendall(b"GET /health HTTP/1.1\r\n")
        with contextlib.suppress(ConnectionResetError):
            assert idle.recv(1) == b""


def test_an_ipv4_client_has_one_address_on_both_ports_of_an_ipv6_socket(new_cluster):
    settings = {"bind_address": "::ffff:127.0.0.1", "security": {"allow_plain_text": True}}
    cluster = new_cluster(agents=0, config=settings | {"addresses": ["127.0.0.1"]})
    cluster.with_token("guess").refusal("list", "jobs")
    assert Gateway(cluster.with_token("guess")).send("ListAgents", "{}").status == 401

    def addresses():
        return {each["method"]: each["address"] for each in cluster.json("audit", "--refusals")}

    wait_until(lambda: len(addresses()) == 2)
    assert addresses() == {"ListJobs": "127.0.0.1", "ListAgents": "127.0.0.1"}
