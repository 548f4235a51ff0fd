"""Determined's routes for organizing, administering and observing work."""

import csv
import io
import json
import os
import re

import grpc
import pytest
from det import CODE, PASSWORD, PROGRAMS, VARIABLES, Det
from harness import ROOT, wait_until
from rpc import Api, Code
from web import Answer, Server, fetch


def test_the_manual_lists_each_call_of_the_package_that_is_not_served(cluster, tmp_path):
    Det(cluster, tmp_path)
    (package,) = PROGRAMS.parent.glob("lib/*/site-packages/determined")
    bindings = package / "common/api/bindings.py"
    sources = "".join(file.read_text() for file in package.rglob("*.py") if file != bindings)
    used = set(re.findall(r"\b(?:get|post|put|patch|delete)_([A-Z]\w+)", sources))
    pattern = r'\ndef [a-z]+_(\w+)\(.*?method="(\w+)",\s+path=f?"([^"]+)"'
    calls = [call for call in re.findall(pattern, bindings.read_text(), re.S) if call[0] in used]
    assert len(calls) > 150
    unserved = {
        name
        for name, method, path in calls
        if fetch(cluster.client["http"] + re.sub("{.*?}", "1", path), method, "{}").status == 501
    }
    page = (ROOT / "docs/migrating/determined.md").read_text()
    section = page.partition("## What is not served")[2]
    assert unserved == set(re.findall(r"`([A-Z][a-z]+[A-Z]\w+)`", section)) & used


def test_the_sdk_organizes_searches_and_follows_work(new_cluster, tmp_path):
    det = Det(new_cluster(agents=0, config={"launch_error": False}), tmp_path)
    left = det.run(PROGRAMS / "python", CODE / "organize.py")
    assert json.loads(left) == ["Uncategorized", "audio"]


def test_tokens_policies_and_the_clusters_message(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    det = Det(cluster, tmp_path)
    made = det.json("token create admin --expiration-days 2 --description robot")
    robot = cluster.with_token(made["token"])
    robot.cli("list")
    assert "robot" in det("token list")
    det("token revoke", made["tokenId"])
    assert "does not accept this token" in robot.refusal("list")

    (tmp_path / "policy.yaml").write_text("constraints: {resources: {max_slots: 1}}\n")
    det("config-policies set tasks policy.yaml")
    assert "1 slots at most" in cluster.refusal("run", "--slots", 2, "--", "true")
    det("master cluster-message set --duration 1h -m", "Down at noon")
    assert Api(cluster)("GetCluster").announcement.text == "Down at noon"
    assert b"noon" not in fetch(cluster.client["http"] + "/api/v1/master").body


def test_a_command_acts_as_its_owner_until_it_ends(new_cluster, tmp_path):
    cluster = new_cluster()
    det = Det(cluster, tmp_path)
    script = f"{PROGRAMS}/det user whoami; echo token=$DET_USER_TOKEN; sleep 999"
    task = det("command run --detach", script).strip()
    cluster.await_log("job/1", "token=")
    log = cluster.logs("job/1")
    assert "'admin'" in log
    inside = cluster.with_token(re.search(r"token=(\S+)", log)[1])
    job = inside.submit("echo [$DROVER_USER_TOKEN]")
    assert inside.finish(job)["owner"] == "admin" and cluster.logs(job) == "[]\n"
    assert "in job/1" in cluster.cli("audit").stdout
    for method, request in {
        "CreateToken": {},
        "SetUser": {"name": "admin", "password": PASSWORD},
        "SetSecret": {"name": "A", "value": b"b"},
        "GetLink": {"job_id": 1},
        "SetGroup": {"name": "g"},
    }.items():
        with pytest.raises(grpc.RpcError) as refusal:
            Api(cluster, inside.token)(method, **request)
        assert refusal.value.code() == Code.PERMISSION_DENIED
    det("command kill", task)
    cluster.finish("job/1")
    assert "does not accept this token" in inside.refusal("list")

    report = det("resources allocations 2020-01-01T00:00:00Z 2100-01-01T00:00:00Z")
    first = next(csv.DictReader(io.StringIO(report)))
    assert (first["allocation_id"], first["username"]) == (task + ".1", "admin")
    assert not det.json("resources raw 2020-01-01T00:00:00Z 2020-02-01T00:00:00Z")[
        "resourceEntries"
    ]
    days = det.json("resources aggregated 2020-01-01 2100-01-01")["resourceEntries"]
    used = Api(cluster)("GetUsage").rows[0].slot_hours * 3600
    assert sum(day["byUsername"]["admin"] for day in days) == pytest.approx(used, abs=0.01)
    fields = f"bindings.get_TaskLogsFields(client.whoami()._session, taskId={task!r})"
    fields = det.sdk(
        f"from determined.common.api import bindings\nprint(json.dumps(next({fields}).to_json()))"
    )
    assert fields["agentIds"] == ["agent-1"] and None not in fields.values()
    path = f"{cluster.client['http']}/api/v1/tasks/{task}/logs?levels=LOG_LEVEL_"
    for level, expected in {"INFO": True, "ERROR": False}.items():
        found = fetch(path + level, authorization=f"Bearer {cluster.client['token']}").body
        assert (b"token=" in found) == expected
    assert "token=" in det("task logs --agent-id agent-1", task)
    assert "token=" not in det("task logs --agent-id agent-2", task)


@pytest.mark.skipif(os.geteuid() != 0, reason="without an image, this needs root")
def test_a_trial_is_profiled_and_raises_an_alert(new_cluster, tmp_path):
    bodies = []
    with Server(lambda request: bodies.append(json.loads(request.body)) or Answer()) as server:
        cluster = new_cluster(config={"webhooks": {"allowed_networks": ["127.0.0.0/8"]}})
        cluster.cli("webhook", "create", server.url, "--on-request", "pager", "--task-alerts")
        number, _ = Det(cluster, tmp_path).create(
            "python3 observed.py",
            environment={"environment_variables": VARIABLES},
            integrations={"webhooks": {"webhook_name": ["pager"]}},
        )
        cluster.complete("job/1")
        data = wait_until(lambda: bodies)[0]["event_data"]
    assert data["experiment"]["id"] == int(number)
    assert data["custom_data"] == {
        "title": "half way",
        "description": "by admin",
        "level": "WARNING",
    }
