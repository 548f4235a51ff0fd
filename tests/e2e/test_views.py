"""The calls behind charts and lists, and the terminal's use of them."""

import itertools
import json
import os
import pty
import subprocess

import pytest
from fake_gpus import nvml
from harness import BIN, clean_environment, report, wait_until
from rpc import Api, Code
from web import fetch


def number_of(ref):
    return int(ref.split("/")[1])


def test_sampling_keeps_spikes_and_marks_what_is_not_finite(cluster, tmp_path):
    odd = {1234: 900.0, 4321: -7.0, 5000: float("nan"), 7000: 1e308, 7001: 1e308}
    lines = [{"step": step, "training": {"a/b": odd.get(step, 1.0)}} for step in range(10_000)]
    (tmp_path / "lines").write_text("".join(json.dumps(line) + "\n" for line in lines))
    ref = cluster.submit(
        f"cat {tmp_path}/lines >>$DROVER_REPORT; {report(step=1, validation={'x': 2})}"
    )
    cluster.complete(ref)
    api, ids = Api(cluster), [number_of(ref)]
    assert api("ListMetricNames", job_ids=ids).names == ["training/a/b", "validation/x"]

    [curve] = api("SampleMetric", job_ids=ids, name="training/a/b", buckets=50).curves
    assert curve.points == 10_000 and 40 < len(curve.steps) <= 51 and curve.steps[-1] == 9999
    assert (min(curve.lows), max(curve.highs)) == (-7, 900) and max(curve.means) < 10
    assert curve.broken_steps == [5000, 7001]
    zoomed = {"first_step": 1233, "last_step": 1235}
    [curve] = api("SampleMetric", job_ids=ids, name="training/a/b", **zoomed).curves
    assert curve.means == [1, 900, 1]
    for wrong in ({"name": "loss"}, {"name": "training/a", "buckets": 200_001}):
        assert api.code("SampleMetric", job_ids=ids, **wrong) == Code.INVALID_ARGUMENT

    head, top, *rest = cluster.cli("metrics", ref, "--name", "a/b").stdout.splitlines()
    assert "10000 values, ending at 1, not finite" in head and len(rest) == 11
    assert top.split()[0] == "900" and len(top.split()) == 3
    assert "validation/x" in cluster.cli("metrics", ref, "--log").stdout
    assert cluster.cli("metrics", ref, "--table", "--name", "x").stdout.split()[-2:] == ["1", "2"]


def test_a_long_curve_is_exact_in_any_range(cluster, tmp_path):
    values = {step: float(step * 7919 % 1000) for step in range(0, 20_000, 3)}
    lines = [{"step": step, "training": {"y": value}} for step, value in values.items()]
    (tmp_path / "lines").write_text("".join(json.dumps(line) + "\n" for line in lines))
    nan = report(step=9001, training={"y": float("nan")})
    ref = cluster.submit(f"cat {tmp_path}/lines {tmp_path}/lines >>$DROVER_REPORT; {nan}")
    cluster.complete(ref)
    for first, last in [(0, 20_000), (300, 17_000), (7680, 10_239)]:
        asked = {"name": "training/y", "buckets": 4, "first_step": first, "last_step": last}
        [curve] = Api(cluster)("SampleMetric", job_ids=[number_of(ref)], **asked).curves
        starts = [first - 1, *curve.steps]
        found = [
            [v for s, v in values.items() if a < s <= z] for a, z in itertools.pairwise(starts)
        ]
        assert curve.points == 2 * sum(first <= step <= last for step in values) + 1
        assert list(curve.means) == pytest.approx([sum(each) / len(each) for each in found])
        assert list(zip(curve.lows, curve.highs, strict=True)) == [(min(v), max(v)) for v in found]
        assert curve.broken_steps == [9001] and 3 <= len(found) <= 5


def test_lists_filter_sort_and_page_on_the_server(new_cluster):
    cluster = new_cluster(agents=0)
    for name in ("b 100%", "C", "a"):
        cluster.apply("true", name=name, labels=["old"])
    cluster.submit("true", "--name", "Plain")
    api = Api(cluster)
    api("EditExperiment", id=2, edits={"name": "c", "archived": True, "labels": {"all": ["new"]}})

    def ids(method, **fields):
        found, token = [], ""
        while True:
            page = api(method, page={"size": 2, "token": token}, **fields)
            found += [each.id for each in getattr(page, method[4:].lower())]
            if not (token := page.next_page_token):
                return found

    assert ids("ListExperiments", descending=True) == [3, 2, 1]
    assert ids("ListExperiments", sort_by="name") == [3, 1, 2]
    assert ids("ListExperiments", sort_by="name", descending=True, archived=False) == [1, 3]
    assert ids("ListExperiments", filter={"text": "%"}) == [1]
    assert api("ListExperiments", filter={"text": "C"}).experiments[0].labels == ["new"]
    assert api.code("ListExperiments", sort_by="id; --") == Code.INVALID_ARGUMENT
    assert ids("ListJobs", descending=True) == [4, 3, 2, 1]
    assert ids("ListJobs", without_trials=True) == ids("ListJobs", filter={"text": "plain"}) == [4]


def test_an_experiments_file_is_kept_without_secrets(cluster):
    login = {"registry_auth": {"username": "u", "password": "hush"}}
    ref = cluster.apply("true", environment=login, hyperparameters={"x": 1.0})
    cluster.complete(ref)
    text = Api(cluster)("GetExperiment", id=number_of(ref)).spec.file_yaml
    assert "hush" not in text and "x: 1.0" in text and "max_restarts" not in text
    assert cluster.cli("apply", "-f", "-", "--dry-run", input=text).stderr == ""


def test_a_log_from_its_tail(cluster):
    ref = cluster.submit("seq 100000")
    cluster.complete(ref)
    chunks = Api(cluster)("StreamLogs", job_id=number_of(ref), tail_bytes=13)
    assert b"".join(chunk.data for chunk in chunks) == b"99999\n100000\n"


def test_the_line_and_activity_as_top_shows_them(new_cluster):
    pools = [{"pool_name": "default", "scheduler": {"type": "priority"}}]
    cluster = new_cluster(agents=0, config={"resource_pools": pools})
    cluster.add_agent("gpu", env=nvml(2), slot_type="cuda")
    cluster.await_phase(cluster.submit("sleep 999", "--slots", 2), "running")
    for flags in (["--after", "job/1"], ["--priority", 50], ["--priority", 9, "--slots", 2], []):
        cluster.submit("true", *flags)
    api = Api(cluster)
    line = api("ListWaiting", pool="default").waiting
    assert [(each.job.id, each.in_line) for each in line] == [(4, 1), (5, 1), (3, 1), (2, 0)]
    assert "waits for job/1" in line[3].why.explanation

    sample = wait_until(lambda: api("SampleActivity", job_id=1).samples)[0]
    assert (sample.utilization, sample.memory_bytes) == (
        pytest.approx(0.75),
        pytest.approx(2 << 30),
    )
    text = cluster.cli("top").stdout
    assert "75%" in text and "job/1 (admin)" in text and text.index("job/4") < text.index("job/3")
    cluster.kill("master")
    cluster.up()
    url, token = f"{cluster.client['http']}/v1/SampleActivity?pool=default", cluster.client["token"]
    samples = json.loads(fetch(url, authorization=f"Bearer {token}").body)["samples"]
    assert samples[-1]["slots_used"] == 2

    screen, terminal = pty.openpty()
    environment = clean_environment(**cluster.env)
    with subprocess.Popen([BIN / "drover", "top"], env=environment, stdout=terminal) as top:
        wait_until(lambda: b"job/4" in os.read(screen, 65536))
        cluster.cli("kill", "job/1")
        wait_until(lambda: b"0/2" in os.read(screen, 65536))
        top.terminate()
