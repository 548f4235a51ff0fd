"""Each limit of docs/reference/limits.md, from both sides, with memory and CPU time capped."""

import io
import json
import re
import resource
import subprocess
import tarfile
import uuid
from pathlib import Path

import grpc
import pytest
import yaml
from drover.v1 import access_pb2
from harness import SANITIZED, Cluster, execute, wait_until
from manifests import Pods, core, vcjob
from rpc import Api, Code, spec
from web import fetch

pytestmark = pytest.mark.xdist_group("limits")
KIB, MIB = 2**10, 2**20
MEMORY, CPU_SECONDS = 1024 * MIB, 60
COLUMNS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n"
HALVING = "name: async_halving, max_trials: 9, max_time: 9, time_metric: t"


def cap(memory=MEMORY):
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def experiment(extra="", searcher="name: single"):
    return f"entrypoint: x\nsearcher: {{metric: m, {searcher}}}\n{extra}\n"


def config_map(name, size):
    return yaml.safe_dump(core("ConfigMap", name, data={"k": "x" * (size - 1)}), width=2 * MIB)


def pod(replicas=1, containers=1):
    others = [Pods("i").container("x", f"c{n}") for n in range(containers)]
    return json.dumps(
        vcjob("j", Pods("i").task("x", replicas=replicas, pod={"containers": others}))
    )


def aliases(count, value):
    return experiment(f"data: {{a: &a {value}, b: [{', '.join(['*a'] * count)}]}}")


# The largest count that passes, a file for a count, and what the refusal says.
FILES = {
    "bytes": (2 * MIB, lambda n: experiment().ljust(n, "#"), "2 MiB"),
    "documents": (1000, lambda n: "---\n".join([experiment()] * n), "1000"),
    "nesting": (64, lambda n: experiment(f"data: {{a: {'[' * (n - 2)}{']' * (n - 2)}}}"), "64"),
    "values": (497, lambda n: aliases(n, [1] * 1000), "500000 values"),
    "expansion": (253, lambda n: aliases(n, "x" * 64 * KIB), "16 MiB"),
    "hyperparameters": (
        119,
        lambda n: experiment(f"hyperparameters: {{a: {'x' * n * KIB}}}"),
        "120 KiB",
    ),
    "rungs": (
        64,
        lambda n: experiment(searcher=f"{HALVING}, num_rungs: {n}"),
        "64",
    ),
    "pods": (1024, pod, "1024"),
    "containers": (32, lambda n: pod(containers=n), "32"),
    "config map": (MIB, lambda n: config_map("c", n), "1 MiB"),
}


@pytest.mark.parametrize("name", FILES)
def test_files(name, tmp_path):
    limit, make, refusal = FILES[name]
    for count in (limit, limit + 1):
        (tmp_path / "file").write_text(make(count))
        result = execute("drover", "validate", tmp_path / "file", check=False, preexec_fn=cap)
        assert result.returncode == count - limit, result.stderr[:500]
    assert refusal in result.stderr


def test_errors_beyond_the_first_200_are_only_counted():
    for count in (200, 201):
        text = experiment("".join(f"key{n}: 1\n" for n in range(count)))
        result = execute("drover", "validate", "-", check=False, input=text, preexec_fn=cap)
        assert result.stderr.count("unknown key") == 200
        assert len(result.stderr.splitlines()) == count


def test_a_trace_of_the_most_nodes(tmp_path):
    nodes, tasks = tmp_path / "nodes.csv", tmp_path / "tasks.csv"
    tasks.write_text(COLUMNS + "a,1,1,1,1000\n")
    words = ["drover", "simulate", "--fill", "--nodes", nodes, "--tasks", tasks]
    for count in (100_000, 100_001):
        rows = "".join(f"n{n},1000,1000,1\n" for n in range(count))
        nodes.write_text("sn,cpu_milli,memory_mib,gpu\n" + rows)
        result = execute(*words, check=False, preexec_fn=cap)
        assert result.returncode == count - 100_000, result.stderr
    assert "100000" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("limit", "rows", "refusal"),
    [
        (5_000_000, lambda n: "".join(f"{i},1,1,1,1000\n" for i in range(n)), "5000000"),
        (1024 * MIB, lambda n: "a,1,1,1,1000\n".ljust(n - len(COLUMNS), "#"), "1 GiB"),
    ],
)
def test_the_largest_traces(limit, rows, refusal, tmp_path):
    nodes, tasks = tmp_path / "nodes.csv", tmp_path / "tasks.csv"
    nodes.write_text("sn,cpu_milli,memory_mib,gpu\nn,1000,1000,1\n")
    words = ["drover", "simulate", "--fill", "--nodes", nodes, "--tasks", tasks]
    for count in (limit, limit + 1):
        tasks.write_text(COLUMNS + rows(count))
        result = execute(*words, check=False, preexec_fn=lambda: cap(8 * MEMORY))
        tasks.unlink()
        assert result.returncode == count - limit, result.stderr
    assert refusal in result.stderr


@pytest.mark.parametrize(
    ("program", "limit", "settings"),
    [
        ("drover-agent", 4096, lambda n: {"cpu_slots": n}),
        ("drover-agent", 32, lambda n: {"resources": {f"r{i}": 1 for i in range(n)}}),
        (
            "drover-master",
            5000,
            lambda n: {
                "resource_pools": [
                    {
                        "pool_name": "default",
                        "provider": {
                            "type": "aws",
                            "region": "r",
                            "image_id": "i",
                            "max_instances": n,
                        },
                    }
                ]
            },
        ),
    ],
)
def test_settings(program, limit, settings, tmp_path):
    for count in (limit, limit + 1):
        (tmp_path / "file").write_text(json.dumps(settings(count)))
        result = execute(program, "--config-file", tmp_path / "file", "--check", check=False)
        assert result.returncode == count - limit, result.stderr
    assert str(limit) in result.stderr


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A master without agents. It must come through all that the tests ask."""
    cluster = Cluster(tmp_path_factory.mktemp("limits") / "cluster", agents=0)
    cluster.start()
    try:
        if not SANITIZED:
            resource.prlimit(cluster.pid("master"), resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
        cluster.api = Api(cluster)
        cluster.api("SubmitJob", spec=spec(), array_size=1001)
        yield cluster
        status = Path(f"/proc/{cluster.pid('master')}/status").read_text()
        assert SANITIZED or int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * KIB < MEMORY
    finally:
        cluster.close()


def job(role=None, container=None, **fields):
    role = {"container": {"command": ["x"]} | (container or {})} | (role or {})
    return "SubmitJob", {"spec": {"roles": [role]} | fields}


def jobs(count):
    return [f"job/{n + 1}" for n in range(count)]


def many(count, pattern):
    return [pattern.format(n) for n in range(count)]


CALLS = {
    "description": (1023, lambda n: job(container={"command": ["x" * (KIB - 3)] * n}), "1 MiB"),
    "argument": (120 * KIB, lambda n: job(container={"command": ["x" * n]}), "command"),
    "name": (1024, lambda n: job(name="x" * n), "name"),
    "label": (1024, lambda n: job(labels=["x" * n]), "labels"),
    "labels": (256, lambda n: job(labels=many(n, "l{}")), "256"),
    "roles": (
        1000,
        lambda n: job(roles=[spec()["roles"][0] | {"name": r} for r in many(n, "r{}")]),
        "1000",
    ),
    "tasks": (10_000, lambda n: job({"replicas": n}), "10000"),
    "slots": (100_000, lambda n: job({"resources": {"slots": n}}), "100000"),
    "array": (100_000, lambda n: ("SubmitJob", {"spec": spec(), "array_size": n}), "100000"),
    "host ports": (256, lambda n: job({"host_ports": [f"{p + 1}/udp" for p in range(n)]}), "256"),
    "ports": (64, lambda n: job(endpoints=[{"port": p + 1} for p in range(n)]), "64"),
    "log policies": (
        64,
        lambda n: job(log_policies=[{"pattern": p} for p in many(n, "p{}")]),
        "64",
    ),
    "dependencies": (1000, lambda n: job(after=jobs(n)), "1000"),
    "placement": (1000, lambda n: job({"placement": {"gpu_models": many(n, "m{}")}}), "1000"),
    "resources": (
        32,
        lambda n: job({"resources": {"named": dict.fromkeys(many(n, "r{}"), 1)}}),
        "32",
    ),
    "amount": (10**9, lambda n: job({"resources": {"named": {"r": n}}}), "1000000000"),
    "sources": (
        1000,
        lambda n: (
            "Launch",
            {"spec": {"roles": [{}], "interactive": {"kind": "tensorboard", "sources": jobs(n)}}},
        ),
        "1000",
    ),
    "watch": (100_000, lambda n: ("Watch", {"references": ["job/1"] * n}), "100000"),
    "curves": (1000, lambda n: ("ListMetricNames", {"job_ids": range(1, n + 1)}), "1000"),
    "buckets": (
        200_000,
        lambda n: ("SampleMetric", {"job_ids": [1], "name": "training/x", "buckets": n}),
        "200000",
    ),
    "note": (
        2 * MIB,
        lambda n: ("SetNote", {"about": "job/1", "key": "k", "json": f'"{"x" * (n - 2)}"'}),
        "limit",
    ),
    "password": (
        1024,
        lambda n: ("SetUser", {"name": f"u{n}", "create": True, "password": "x" * n}),
        "1024",
    ),
}


def refusal_of(api, method, fields):
    """Nothing if it is accepted. On a slow machine, the largest outlast the wait for a commit."""
    if method in ("SubmitJob", "Launch") or method == "Apply" and len(fields["content"]) < MIB:
        fields = fields | {"idempotency_key": uuid.uuid4().hex}

    def attempt():
        try:
            answer = api(method, **fields)
            if method == "Watch":
                next(answer)
                answer.cancel()
        except grpc.RpcError as error:
            return [] if error.code() == Code.UNAVAILABLE else [error.details()]
        return [""]

    return wait_until(attempt, method)[0]


@pytest.mark.parametrize("name", CALLS)
def test_calls(name, idle):
    limit, make, refusal = CALLS[name]
    assert refusal_of(idle.api, *make(limit)) == ""
    assert refusal in (refusal_of(idle.api, *make(limit + 1)) or None)


def test_requests(idle):
    def refusal(size):
        return refusal_of(idle.api, "Apply", {"content": b"#" * (size - 5)})

    assert "2 MiB" in refusal(16 * MIB)
    assert str(16 * MIB) in refusal(16 * MIB + 1)
    url = idle.client["http"] + "/health"
    assert [fetch(url, padding="x" * n * KIB).status for n in (31, 32)] == [200, 431]


@pytest.mark.parametrize(
    ("limit", "sizes", "refusal"),
    [(128 * MIB, lambda n: [n], "128 MiB"), (100_000, lambda n: [0] * n, "100000")],
)
def test_contexts(limit, sizes, refusal, idle):
    def upload(count):
        plain = io.BytesIO()
        for number, size in enumerate(sizes(count)):
            entry = tarfile.TarInfo(str(number))
            entry.size = size
            plain.write(entry.tobuf(tarfile.USTAR_FORMAT) + bytes(size + -size % 512))
        packed = subprocess.check_output(["gzip", "-1"], input=plain.getvalue() + bytes(1024))
        return refusal_of(idle.api, "UploadContext", {"data": packed})

    assert upload(limit) == ""
    assert refusal in upload(limit + 1)


def count_until_refused(api, method, make):
    for count in range(20_000):
        if refusal := refusal_of(api, method, make(count)):
            return count, refusal
    return None


def test_things_that_add_up(idle):
    def below(n):
        return {"name": f"d{n}"} | ({"parent": f"d{n - 1}"} if n else {})

    def queues(n):
        kinds = [
            {
                "apiVersion": "scheduling.volcano.sh/v1beta1",
                "kind": "Queue",
                "metadata": {"name": q},
            }
            for q in many(1000, f"q{n}-{{}}")
        ]
        return {"content": "\n---\n".join(map(json.dumps, kinds)).encode()}

    api = idle.api
    assert count_until_refused(api, "SetQueue", below)[0] == 16
    assert count_until_refused(api, "Apply", queues)[0] == 9
    assert "10000" in count_until_refused(api, "SetQueue", lambda n: {"name": f"r{n}"})[1]
    assert len(api("ListQueues").queues) == 10_000
    hooks = count_until_refused(
        api,
        "CreateWebhook",
        lambda n: {"webhook": {"url": f"http://127.0.0.1:9/{n}", "workspace": "none"}},
    )
    assert hooks[0] == 100
    api("SetUser", name="ann", create=True)
    assert count_until_refused(api, "CreateToken", lambda n: {"user": "ann"})[0] == 1000


def test_the_directory(new_cluster):
    """Most of it is put straight into the database."""
    cluster = new_cluster(agents=0)
    projects = [{"id": n + 9, "name": f"p{n}"} for n in range(9999)]
    full = access_pb2.DirectoryEntry(workspace={"id": 8, "name": "w", "projects": projects})
    agent = access_pb2.DirectoryEntry(agent={"revoked": True})
    for key, entry, count in [("'workspace/w'", full, 1), ("'agent/' || n", agent, 199_997)]:
        cluster.sql(
            f"""INSERT INTO drover.directory (key, record) SELECT {key},
            '\\x{entry.SerializeToString().hex()}' FROM generate_series(1, {count}) n"""
        )
    api = Api(cluster)
    assert (
        count_until_refused(api, "SetProject", lambda n: {"workspace": "w", "name": f"q{n}"})[0]
        == 1
    )
    count, refusal = count_until_refused(api, "SetGroup", lambda n: {"name": f"g{n}"})
    assert count == 1 and "200000" in refusal


def test_json_for_determined(idle):
    def answer(body):
        url = idle.client["http"] + "/api/v1/preview-hp-search"
        token = f"Bearer {idle.client['token']}"
        return fetch(url, "POST", body, authorization=token, content_type="application/json").body

    for limit, make in [
        (64, lambda n: '{"a":' * (n - 1) + "[]" + "}" * (n - 1)),
        (2_000_000, lambda n: json.dumps([0] * (n + 1))),
    ]:
        assert f"more than {limit:,}".encode() not in answer(make(limit))
        assert f"more than {limit:,}".encode() in answer(make(limit + 1))


def test_report_lines(cluster, tmp_path):
    def line(step, name, size):
        return json.dumps({"step": step, "training": {name: 1}}).ljust(size) + "\n"

    lines = [
        line(1, "a", 256 * KIB),
        line(2, "a", 256 * KIB + 1),
        line(3, "b" * 256, 0),
        line(4, "b" * 257, 0),
    ]
    (tmp_path / "lines").write_text("".join(lines))
    ref = cluster.submit(f'cat {tmp_path}/lines >>"$DROVER_REPORT"')
    cluster.complete(ref)
    points = Api(cluster)("ListMetrics", job_id=int(ref[4:])).points
    assert [point.step for point in points] == [1, 3]
    assert "256 KiB" in cluster.logs(ref) and "256 bytes" in cluster.logs(ref)
