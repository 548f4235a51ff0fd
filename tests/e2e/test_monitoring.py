"""Prometheus, webhooks, traces and logs in OpenSearch."""

import hmac
import json
import os
import re
import shutil
import ssl
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import yaml
from fake_gpus import nvml
from harness import ROOT, wait_until
from installation import Installation
from island import Island
from web import Answer, Server, fetch

MONITORING = ROOT / "packaging/monitoring"
LOOPBACK = {"allowed_networks": ["127.0.0.0/8"]}


def busy_gpu(cluster):
    """One job completes, one fails, one waits, and one runs, whose number it returns."""
    cluster.add_agent("gpu", env=nvml(1), slot_type="cuda")
    cluster.run("true")
    cluster.run("false", check=False)
    ref = cluster.submit("sleep 999")
    cluster.await_phase(ref, "running")
    cluster.submit("true")
    return ref.split("/")[1]


def test_metrics(new_cluster):
    cluster = new_cluster(agents=0)
    number = busy_gpu(cluster)

    def scrape():
        return fetch(
            cluster.client["http"] + "/metrics", authorization="Bearer " + cluster.client["token"]
        )

    wait_until(lambda: re.search(f'ratio{{.*job_id="{number}"', scrape().body.decode()))
    text = scrape().body.decode()
    values = dict(re.findall(r"^drover_(\w+)\{.*\} (\S+)$", text, re.M))
    expected = {
        "slots": "1",
        "slots_used": "1",
        "queue_jobs": "2",
        "queue_jobs_waiting": "1",
        "jobs_completed_total": "1",
        "jobs_failed_total": "1",
        "queue_wait_seconds_count": "3",
        "gpu_utilization_ratio": "0.75",
        "gpu_temperature_celsius": "61",
    }
    assert {name: values[name] for name in expected} == expected
    assert all(
        float(values[name]) > 0
        for name in ("commit_seconds_sum", "scheduling_seconds_sum", "gpu_memory_used_bytes")
    )
    cluster.reload(lambda settings: settings.update(observability={"enable_prometheus": False}))
    assert scrape().status == 404


@pytest.mark.full
def test_prometheus_scrapes_all_that_the_alerts_and_the_dashboard_use(new_cluster, tmp_path):
    site = new_cluster(Installation)
    site.join("gpu")
    number = busy_gpu(site)
    port = site.ports["m0"][0]
    job = {
        "job_name": "drover",
        "scheme": "https",
        "tls_config": {"ca_file": str(site.dir / "keys/authority.crt")},
        "authorization": {"credentials": site.add_user("prometheus", role="Viewer").token},
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [job],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    with Island(tmp_path) as island:
        island.let_reach(port)
        flags = [
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:9090",
        ]
        url = island.serve(9090, "/-/ready", "prometheus", *flags)

        def query(expression):
            answer = fetch(f"{url}/api/v1/query?query={urllib.parse.quote(expression)}")
            assert answer.status == 200, answer.body
            return json.loads(answer.body)["data"]["result"]

        wait_until(lambda: query(f'drover_gpu_temperature_celsius{{job_id="{number}"}} == 61'))
        for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                expression = target["expr"].replace("$__rate_interval", "1m")
                wait_until(lambda e=expression: query(e), expression)
        names = set(re.findall(r"drover_\w+", (MONITORING / "alerts.yaml").read_text()))
        # It exists only while a job is stalled, which test_stalls.py covers.
        names.remove("drover_job_stalled")
        for name in names:
            assert query(name), name
        text = fetch(
            site.client["http"] + "/metrics",
            tls=site.tls,
            authorization="Bearer " + site.client["token"],
        )
        subprocess.run(["promtool", "check", "metrics"], input=text.body, check=True)
        site.kill("m0")
        wait_until(lambda: query('ALERTS{alertname="DroverDown"}'))


class Receiver(Server):
    def __init__(self):
        super().__init__()
        self.status = 200
        self.taken = []

    def answer(self, request):
        status = self.status
        if status == 200:
            self.taken.append(request)
        return Answer(status, headers={"location": self.url + "/elsewhere"})


def is_signed(request, key):
    text = request.headers["X-Determined-AI-Signature-Timestamp"].encode() + b"," + request.body
    return (
        request.headers["X-Determined-AI-Signature"]
        == hmac.digest(key.encode(), text, "sha256").hex()
    )


def test_a_webhook_is_signed_and_survives_an_outage_and_a_restart(new_cluster):
    cluster = new_cluster(
        config={"webhooks": LOOPBACK | {"base_url": "https://drover.example.org/"}}
    )
    with Receiver() as receiver:
        key = cluster.json("webhook", "create", receiver.url + "/secret")["signing_key"]
        receiver.status = 307
        ref = cluster.apply("true")
        cluster.complete(ref)
        wait_until(lambda: "HTTP 307" in cluster.cli("webhook", "list").stdout)
        assert "secret" not in cluster.cli("webhook", "list").stdout
        cluster.kill("master")
        receiver.status = 200
        cluster.up()
        wait_until(lambda: cluster.json("webhook", "list")[0]["waiting"] == 0)
    [request] = receiver.taken
    event = json.loads(request.body)
    assert request.route == "/secret" and is_signed(request, key)
    assert (event["event_type"], event["condition"]) == (
        "EXPERIMENT_STATE_CHANGE",
        {"state": "COMPLETED"},
    )
    assert event["event_data"]["experiment"]["url"] == f"https://drover.example.org/{ref}"


def test_a_slack_webhook_gets_only_what_it_asked_for_and_names_stay_text(new_cluster):
    cluster = new_cluster(config={"webhooks": LOOPBACK | {"signing_key": "key"}})
    with Receiver() as receiver:
        cluster.cli(
            "webhook", "create", receiver.url, "--format=slack", "--workspace=red", "--phase=failed"
        )
        cluster.run("true", "--workspace=red")
        cluster.run("false", check=False)
        cluster.run("false", "--workspace=red", "--name=<!channel>", check=False)
        wait_until(lambda: cluster.json("webhook", "list")[0]["waiting"] == 0)
    [request] = receiver.taken
    assert is_signed(request, "key")
    assert json.loads(request.body)["text"].startswith("job/3 (&lt;!channel&gt;) of admin: failed")


def test_a_webhook_reaches_a_private_address_only_by_the_allow_list(new_cluster):
    cluster = new_cluster()
    with Receiver() as receiver:
        hosts = ("127.0.0.1", "localhost", "0x7f000001", "[::ffff:127.0.0.1]")
        for host in hosts:
            cluster.cli("webhook", "create", f"http://{host}:{receiver.server_port}")
        cluster.run("true")
        wait_until(
            lambda: cluster.cli("webhook", "list").stdout.count("allowed_networks") == len(hosts)
        )
        assert receiver.taken == []
        cluster.reload(lambda settings: settings.update(webhooks=LOOPBACK))
        wait_until(lambda: len(receiver.taken) == len(hosts))


def test_traces_go_to_a_collector_only_if_it_is_enabled(new_cluster):
    exports = []

    def export(request, _context):
        exports.append(request)
        return b""

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    collector = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(service, handlers)]
    )
    telemetry = {
        "enabled": True,
        "otel_endpoint": f"127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}",
    }
    collector.start()
    silent = new_cluster(agents=0, config={"telemetry": telemetry})
    silent.cli("list", "queues")
    new_cluster(agents=0, config={"telemetry": telemetry | {"otel_enabled": True}}).cli(
        "list", "pools"
    )
    wait_until(lambda: b"ListPools" in b"".join(exports))
    collector.stop(0)
    assert b"ListQueues" not in b"".join(exports)


@pytest.mark.full
def test_logs_in_opensearch(new_cluster, public_folder):
    if not shutil.which("opensearch"):
        pytest.skip("opensearch is not on the PATH")
    # It will not run as root, and writes into its own folder.
    prefix = Path(shutil.which("opensearch")).parents[1]
    home = shutil.copytree(prefix / "libexec/opensearch", public_folder / "home")
    java = shutil.copytree(prefix / "lib/jvm", public_folder / "java")
    subprocess.check_call(["chown", "-R", "65534", public_folder])
    settings = "discovery.type=single-node cluster.routing.allocation.disk.threshold_enabled=false"
    env = {"PATH": os.defpath, "JAVA_HOME": str(java), "OPENSEARCH_TMPDIR": str(public_folder)}
    with Island(public_folder) as island:
        flags = [f"-E{each}" for each in settings.split()]
        url = island.serve(
            9200, "/", home / "bin/opensearch", *flags, user=65534, group=65534, env=env
        )
        logging = {"type": "elastic", "host": "127.0.0.1", "port": int(url.rsplit(":", 1)[1])}
        cluster = new_cluster(config={"logging": logging})
        expected = "".join(f"{n}\n" for n in range(1, 500001))
        assert cluster.run("seq 500000").stdout == expected == cluster.logs("job/1")
        assert cluster.run(r"printf 'a\377\0b'", errors="surrogateescape").stdout == "a\udcff\0b"
        assert cluster.sql("SELECT count(*) FROM drover.logs") == "0"
        assert json.loads(fetch(url + "/drover-logs-*/_count?q=log:499999").body)["count"] == 1
        cluster.reload(
            lambda s: s.update(retention_policy={"schedule": "1s", "log_retention_days": 0})
        )
        wait_until(lambda: json.loads(fetch(url + "/drover-logs-*/_count").body)["count"] == 0)


def test_a_log_server_is_reached_with_a_login_and_a_verified_certificate(new_cluster):
    keys = new_cluster(Installation).dir / "keys"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "master.crt", keys / "master.key")
    logins = []

    class Secure(Server):
        def get_request(self):
            plain, peer = super().get_request()
            return context.wrap_socket(plain, server_side=True), peer

        def answer(self, request):
            logins.append(request.headers["authorization"])
            return Answer(200, b'{"errors": false}')

    def start(**tls):
        security = {"username": "u", "password": "p", "tls": {"enabled": True} | tls}
        logging = {"type": "elastic", "host": "127.0.0.1", "port": server.server_port}
        cluster = new_cluster(config={"logging": logging | {"security": security}})
        return cluster, cluster.submit("echo hello")

    with Secure() as server:
        authority = str(keys / "authority.crt")
        cluster, _ = start(certificate=authority, certificate_name="other.invalid")
        cluster.await_message("master", "cannot store logs")
        assert logins == []
        # A task is known to run, though its output waits.
        ref = cluster.submit("echo hello; sleep 999")
        wait_until(lambda: any(run.get("start_time") for run in cluster.show(ref)["attempts"]))
        for tls in (
            {"certificate": authority, "certificate_name": "localhost"},
            {"skip_verify": True},
        ):
            cluster, ref = start(**tls)
            cluster.complete(ref)
    assert set(logins) == {"Basic dTpw"}
