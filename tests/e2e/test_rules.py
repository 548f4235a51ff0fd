"""Every call and route against every role."""

import io
import itertools
import json
import tarfile

import grpc
import pytest
import yaml
from harness import ROOT, Cluster, report, wait_until
from manifests import core
from rpc import METHODS, Api, Code, spec
from web import Answer, Server, fetch

# All work is in the workspace "team". The outsider has every right in another.
ROLES = {
    "nobody": (None, None),
    "viewer": ("Viewer", "team"),
    "editor": ("Editor", "team"),
    "manager": ("WorkspaceAdmin", "team"),
    "outsider": ("WorkspaceAdmin", "other"),
    "auditor": ("Viewer", None),
    "creator": ("WorkspaceCreator", None),
    "scripter": ("TokenCreator", None),
    "operator": ("ClusterAdmin", None),
}
ADMINS = {"operator"}
MANAGERS = ADMINS | {"manager"}
EDITORS = MANAGERS | {"editor"}
VIEWERS = EDITORS | {"viewer", "auditor"}
USERS = set(ROLES)
# "task" is a task of the job in question, and "other task" one of another job in its workspace.
TASKS = {"task", "other task"}
ANYONE = USERS | TASKS | {"stranger"}
REFUSALS = {Code.UNAUTHENTICATED, Code.PERMISSION_DENIED, Code.NOT_FOUND}
PASSWORD = "long enough"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Server(lambda request: Answer()) as proxied:
        config = {
            "security": {"authz": {"type": "rbac"}},
            "__internal": {"proxied_servers": [{"path_prefix": "/p", "destination": proxied.url}]},
        }
        cluster = Cluster(tmp_path_factory.mktemp("rules") / "cluster", config=config)
        cluster.start()
        try:
            populate(cluster)
            yield cluster
        finally:
            cluster.close()


def populate(cluster):
    for name in ("team", "other"):
        cluster.cli("workspace", "set", name)
    cluster.tokens = {"stranger": ""}
    for name, (role, workspace) in ROLES.items():
        cluster.tokens[name] = cluster.add_user(name, role=role, workspace=workspace).token
    cluster.add_user("subject")
    cluster.cli("user", "password", "subject", input=PASSWORD)
    script = f"""mkdir -p $DROVER_CHECKPOINT_DIR/c/d; {report(step=1, checkpoint="c")}
        echo $DROVER_TASK_TOKEN; sleep 999"""
    for name, port in (("other task", 8), ("task", 9)):
        flags = ["--workspace", "team", "--context", ROOT / "etc", "--port", port]
        cluster.job = cluster.submit(script, *flags)
        cluster.await_log(cluster.job, "\n")
        cluster.tokens[name] = cluster.logs(cluster.job).strip()
    cluster.checkpoint = wait_until(lambda: cluster.json("list", "checkpoints", cluster.job))[0][
        "location"
    ]["id"]


def empty_archive():
    buffer = io.BytesIO()
    tarfile.open(fileobj=buffer, mode="w").close()
    return buffer.getvalue()


def calls(world):
    """By method: who may, and a request or a function that makes what it needs and returns it."""
    admin = Api(world)
    job, number = world.job, int(world.job.split("/")[1])
    waiting = world.submit("true", "--workspace", "team", "--after", job)
    experiment = int(world.apply("true", workspace="team").split("/")[1])
    names = (f"new-{n}" for n in itertools.count())
    manifest = {"content": yaml.safe_dump(core("ConfigMap", "c")).encode(), "workspace": "team"}
    key = {"key": admin("Apply", **manifest).references[0]}
    project = {"workspace": "team", "name": "p"}
    url = "http://127.0.0.1:9"
    webhook = {"webhook": {"url": url, "workspace": "team"}}

    def after(method, fields, request=None):
        def prepare():
            admin(method, **fields)
            return request or fields

        return prepare

    def finished_experiment():
        ref = world.apply("true", "--paused", workspace="team")
        world.cli("kill", ref)
        return {"id": world.finish(ref)["id"]}

    def job_that_ran():
        return {"id": world.finish(world.submit("true", "--workspace", "team", "--slots", 0))["id"]}

    def finished_job():
        ref = world.submit("true", "--workspace", "team", "--after", job)
        world.cli("kill", ref)
        return {"id": world.finish(ref)["id"]}

    file = b"{entrypoint: x, searcher: {name: single, metric: m}, workspace: team}"
    detached = int(admin("Apply", content=file, unmanaged=True).references[0].split("/")[1])
    trial = {"experiment_id": detached}
    attempt = world.show(job)["attempts"][0]["id"]
    shell = {"workspace": "team", "roles": [{}], "interactive": {"kind": "notebook"}}

    def managed_workspace():
        name = admin("SetWorkspace", name=next(names)).name
        admin("Assign", user="manager", role="WorkspaceAdmin", workspace=name)
        admin("Assign", user="editor", role="Editor", workspace=name)
        return {"name": name}

    sample = {"group": "cpu", "json": "{}"}
    readers = VIEWERS | {"task"}
    lists = """Agents Pools Instances Queues Experiments History Objects Users Groups Workspaces
        Tokens Webhooks Secrets Runs ObjectVersions"""
    return {f"List{kind}": (USERS, {}) for kind in lists.split()} | {
        "Login": (ANYONE, {"user": "subject", "password": PASSWORD}),
        "GetCluster": (USERS | TASKS, {}),
        "GetUsage": (USERS, {}),
        "ListJobs": (VIEWERS, {"experiment_id": experiment}),
        "GetExperiment": (VIEWERS, {"id": experiment}),
        "GetObject": (VIEWERS, key),
        "DescribeObjects": (USERS, {"keys": [key["key"]]}),
        "WatchObjects": (USERS, {}),
        "GetCheckpoint": (readers, {"id": world.checkpoint}),
        "ListNotes": (readers, {"about": job}),
        "SetNote": (EDITORS | {"task"}, {"about": job, "key": "k", "json": "1"}),
        "Report": (TASKS, {"line": ""}),
        "ControlCheckpoint": (EDITORS, {"id": world.checkpoint, "pin": True}),
        "PruneCheckpoint": (EDITORS | {"task"}, {"id": world.checkpoint}),
        "DeleteEvents": (EDITORS, lambda: {"reference": f"job/{finished_job()['id']}"}),
        "EditExperiment": (EDITORS, {"id": experiment, "edits": {"archived": True}}),
        "DeleteExperiment": (EDITORS, finished_experiment),
        "ContinueExperiment": (EDITORS, finished_experiment),
        "AddTrial": (EDITORS, trial),
        "Track": (EDITORS, {"job_id": admin("AddTrial", **trial).id, "start": True}),
        "Launch": (EDITORS, {"spec": shell, "dry_run": True}),
        "Attach": (ADMINS, {"to": {"job_id": number, "command": ["true"]}}),
        "GetLink": (ADMINS, {"job_id": number}),
        "DownloadEvents": (readers, {"job_id": number, "attempt_id": attempt}),
        "GetSettings": (ADMINS, {}),
        "SetLogLevel": (ADMINS, {"level": "info"}),
        "SetPolicy": (ADMINS, {"workspace": "team"}),
        "GetPolicy": (VIEWERS, {"workspace": "team"}),
        "SetAnnouncement": (ADMINS, {}),
        "SetLogRetention": (EDITORS, {"reference": job, "days": -1}),
        "ApplyRetention": (ADMINS, {}),
        "RecordProfile": (EDITORS | {"task"}, {"job_id": number, "sample": sample}),
        "ListProfile": (readers, {"job_id": number}),
        "RaiseAlert": (TASKS, {}),
        "EditToken": (ADMINS, {"id": admin("CreateToken", user="subject").id}),
        "EditWebhook": (MANAGERS, {"id": admin("CreateWebhook", **webhook).id, "url": url}),
        "ListJournal": (ADMINS, {}),
        "GetJob": (readers, {"id": number}),
        "Explain": (readers, {"reference": job}),
        "ListMetrics": (readers, {"job_id": number}),
        "ListMetricNames": (readers, {"job_ids": [number]}),
        "SampleMetric": (readers, {"job_ids": [number], "name": "training/loss"}),
        "SampleActivity": (VIEWERS, {"job_id": number}),
        "ListWaiting": (USERS, {"pool": "default"}),
        "ListCheckpoints": (readers, {"reference": job}),
        "StreamLogs": (readers, {"job_id": number}),
        "Watch": (readers, {"references": [job]}),
        "WatchChanges": (VIEWERS, {"reference": job}),
        "DownloadCheckpoint": (readers, {"id": world.checkpoint}),
        "ListFiles": (readers, {"reference": job}),
        "DownloadFiles": (readers, {"reference": job}),
        "SetSecret": (USERS, {"name": "A", "value": b"b"}),
        "DeleteJob": (EDITORS, finished_job),
        "ContinueJob": (EDITORS, job_that_ran),
        "GetStacks": (ADMINS, {"job_id": number}),
        "DownloadContext": (ADMINS | {"task"}, {"reference": job}),
        "UploadContext": (EDITORS | {"outsider"}, {"data": empty_archive()}),
        "SubmitJob": (EDITORS, {"spec": spec(workspace="team")}),
        "Apply": (EDITORS, manifest),
        "Control": (EDITORS, {"reference": waiting, "action": "ACTION_PAUSE"}),
        "Update": (EDITORS, {"reference": waiting, "weight": 2}),
        "Move": (EDITORS, {"reference": waiting, "front": True}),
        "DeleteObject": (EDITORS, after("Apply", manifest, key)),
        "SetProject": (EDITORS, project),
        "DeleteProject": (MANAGERS, after("SetProject", project)),
        "Assign": (MANAGERS, {"user": "subject", "role": "Viewer", "workspace": "team"}),
        "CreateWebhook": (MANAGERS, webhook),
        "DeleteWebhook": (MANAGERS, lambda: {"id": admin("CreateWebhook", **webhook).id}),
        "DeleteWorkspace": (MANAGERS, managed_workspace),
        "SetWorkspace": (ADMINS | {"creator"}, lambda: {"name": next(names)}),
        "CreateToken": (ADMINS | {"scripter"}, {}),
        "RevokeToken": (ADMINS, lambda: {"id": admin("CreateToken", user="subject").id}),
        "SetUser": (ADMINS, {"name": "subject", "display_name": "S"}),
        "SetGroup": (ADMINS, {"name": "g"}),
        "DeleteGroup": (ADMINS, after("SetGroup", {"name": "g"})),
        "SetQueue": (ADMINS, {"name": "q"}),
        "DeleteQueue": (ADMINS, after("SetQueue", {"name": "q"}, {"name": "q"})),
        "SetAvailability": (ADMINS, {"agent": "agent-1", "availability": "AVAILABILITY_ENABLED"}),
        "RevokeAgent": (ADMINS, {"name": "gone"}),
        "ListAudit": (ADMINS, {}),
        "Diagnose": (ADMINS, {}),
        # Last, since it ends the tokens.
        "Logout": (USERS, {}),
    }


def is_allowed(api, method, request):
    try:
        response = api(method, **(request() if callable(request) else request))
        if isinstance(response, grpc.Call):
            next(response, None)
            response.cancel()
    except grpc.RpcError as error:
        assert error.code() in REFUSALS and "no rule" not in error.details(), method
        return False
    return True


def test_every_call_against_every_role(world):
    table = calls(world)
    assert set(table) == set(METHODS), "a call has no line in this table"
    tokens = world.tokens | {name: Api(world)("CreateToken", user=name).secret for name in ROLES}
    apis = {name: Api(world, token) for name, token in tokens.items()}
    for method, (expected, request) in table.items():
        assert {name for name in apis if is_allowed(apis[name], method, request)} == expected, (
            method
        )


def test_every_route_against_every_role(world):
    table = {
        "/health": ANYONE,
        "/oidc/sso": ANYONE,
        "/oidc/callback": ANYONE,
        "/openapi.json": ANYONE,
        "/logins.json": ANYONE,
        "/metrics": ADMINS | {"auditor"},
    }
    base = world.client["http"]
    routes = json.loads(fetch(base + "/nothing").body)["error"]["message"].split()[3:]
    assert set(routes) == set(table), "a route has no line in this table"
    for route, expected in (table | {"/p/x": USERS, "/v1/ListAudit": ADMINS}).items():
        answers = {
            name: fetch(base + route, authorization=f"Bearer {token}").status
            for name, token in world.tokens.items()
        }
        assert {name for name in answers if answers[name] not in (401, 403)} == expected, route


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("SetUser", {"name": "manager", "admin": True}),
        ("SetUser", {"name": "manager", "unix_user": {"uid": 0}}),
        ("SetUser", {"name": "subject", "password": "taken over"}),
        ("Assign", {"user": "manager", "role": "ClusterAdmin"}),
        ("Assign", {"user": "manager", "role": "Viewer", "workspace": "other"}),
        ("SetWorkspace", {"name": "team", "bind": ["default"]}),
        ("SetWorkspace", {"name": "other", "description": "mine"}),
        ("CreateToken", {"user": "admin"}),
        ("CreateToken", {"join": True}),
        ("CreateWebhook", {"webhook": {"url": "http://127.0.0.1:9"}}),
    ],
)
def test_managing_a_workspace_leads_no_further(world, method, fields):
    assert Api(world, world.tokens["manager"]).code(method, **fields) == Code.PERMISSION_DENIED


def test_the_map_and_the_line_hide_other_workspaces(world):
    waiting = world.submit("true", "--workspace", "team", "--name", "hidden")

    def view(name):
        api = Api(world, Api(world)("CreateToken", user=name).secret)
        [agent] = api("ListAgents", details=True).agents
        line = api("ListWaiting", pool="default").waiting
        return agent.holders, [f"job/{each.job.id}" for each in line]

    holders, line = view("viewer")
    assert [each.owner for each in holders] == ["admin"] * 2 and waiting in line
    holders, line = view("outsider")
    assert [len(each.ListFields()) for each in holders] == [1, 1] and not line
