"""What users who do not trust each other can see and do."""

import os

import grpc
import pytest
import yaml
from harness import report, wait_until
from manifests import apply, core, refusal
from rpc import Api

RBAC = {"security": {"authz": {"type": "rbac"}}}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing the user takes root")


def two_teams(cluster):
    for name in ("red", "blue"):
        cluster.cli("workspace", "set", name)
        yield cluster.add_user(f"{name}-user", role="Editor", workspace=name)


def test_nothing_of_another_workspace_is_listed_watched_or_used(new_cluster):
    cluster = new_cluster(config=RBAC)
    red, blue = two_teams(cluster)
    watch = Api(cluster, blue.token)("Watch")
    watch.initial_metadata()
    script = f"mkdir $DROVER_CHECKPOINT_DIR/c; {report(step=1, checkpoint='c')}; echo secret"
    experiment = red.apply(script)
    apply(red, core("Secret", "key", stringData={"a": "b"}))
    red.complete(experiment)
    trial = red.trials(experiment)[0]["ref"]
    checkpoint = red.json("list", "checkpoints", trial)[0]["location"]["id"]

    for kind in ("jobs", "experiments", "objects"):
        assert len(red.json("list", kind)) == 1 and blue.json("list", kind) == []
    assert len(Api(cluster, blue.token)("ListHistory").jobs) == 0
    assert "red-user" in red.cli("usage").stdout and "red" not in blue.cli("usage").stdout
    assert [each["name"] for each in blue.json("workspace", "list")] == ["blue"]
    assert "@red" not in blue.cli("user", "list").stdout
    # The answer is the same as for what does not exist.
    for command in ("show", "logs", "why", "kill", "metrics"):
        assert blue.refusal(command, trial) == blue.refusal(command, "job/99").replace(
            "job/99", trial
        )
    assert "there is no" in blue.refusal("run", "--after", trial, "--", "true")
    for source in ({"source_trial_id": int(trial[4:])}, {"source_checkpoint_uuid": checkpoint}):
        searcher = {"name": "single", "metric": "loss"} | source
        assert "there is no" in refusal(blue, {"entrypoint": "true", "searcher": searcher})
    assert "lacks the role Editor" in blue.refusal("run", "--workspace", "red", "--", "true")

    blue.submit("true")
    first = next(each for each in watch if each.jobs or each.experiments)
    assert [job.workspace for job in first.jobs] == ["blue"] and not first.experiments


def test_a_role_that_is_taken_away_ends_a_stream(new_cluster):
    cluster = new_cluster(config=RBAC)
    cluster.cli("workspace", "set", "red")
    ann = cluster.add_user("ann")
    cluster.cli("group", "set", "reds", "--add", "ann")
    cluster.cli("role", "give", "Editor", "--group", "reds", "--workspace", "red")
    ref = ann.submit("echo hello; sleep 999")
    logs = Api(cluster, ann.token)("StreamLogs", job_id=int(ref[4:]), follow=True)
    assert next(logs).data == b"hello\n"
    cluster.cli("group", "set", "reds", "--remove", "ann")
    with pytest.raises(grpc.RpcError, match="rights"):
        next(logs)
    assert "there is no" in ann.refusal("logs", ref)


def test_with_basic_users_see_all_and_change_their_own(new_cluster):
    cluster = new_cluster(agents=0)
    ann, bob = cluster.add_user("ann"), cluster.add_user("bob")
    ref = ann.submit("true")
    assert bob.show(ref)["owner"] == "ann"
    assert "belongs to ann" in bob.refusal("kill", ref)
    assert "only an admin" in bob.refusal("queue", "set", "q")
    ann.cli("set", ref, "--weight", 2)
    cluster.reload(
        lambda s: s.setdefault("security", {}).update(authz={"strict_job_queue_control": True})
    )
    assert "only an admin" in ann.refusal("set", ref, "--weight", 3)
    assert "only an admin" in ann.refusal("move", ref, "--front")
    cluster.cli("move", ref, "--front")
    ann.cli("kill", ref)


def test_a_tasks_token_ends_with_it(new_cluster):
    cluster = new_cluster()
    ref = cluster.submit("echo $DROVER_TASK_TOKEN; sleep 999")
    cluster.await_log(ref, "\n")
    task = cluster.with_token(cluster.logs(ref).strip())
    assert task.show(ref)["phase"] == "running"
    assert task.token not in cluster.cli("show", ref, "-o", "json").stdout
    cluster.cli("kill", ref)
    cluster.finish(ref)
    assert "does not accept" in task.refusal("show", ref)


@needs_root
def test_tasks_run_as_their_owners_unix_user_and_root_needs_the_agents_leave(
    public_folder, new_cluster
):
    config = {
        "security": {"default_task": {"uid": 65534, "gid": 65534}},
        "checkpoint_storage": {"type": "shared_fs", "host_path": str(public_folder / "saved")},
    }
    cluster = new_cluster(agents=0, config=config)
    cluster.add_agent("a", state_dir=str(public_folder / "a"), process={"enabled": True})
    ann, bob = cluster.add_user("ann", "--unix-user", "1234:567"), cluster.add_user("bob")
    assert ann.run("id -u; id -G").stdout == "1234\n567\n"
    assert bob.run("id -u").stdout == "65534\n"
    assert "any_user" in ann.refusal("run", "--user", "0:0", "--", "true")
    assert "allow_root" in cluster.refusal("run", "--user", "0:0", "--", "true")

    cluster.cli("agent", "drain", "a")
    cluster.add_agent("b", state_dir=str(public_folder / "b"), cpu_slots=2)
    ref = ann.submit("echo mine > file; echo $PWD $DROVER_CHECKPOINT_DIR; sleep 999")
    ann.await_log(ref, "\n")
    for folder in ann.logs(ref).split():
        assert "denied" in bob.run(f"ls {folder}", check=False).stdout


def test_the_audit_log_has_changes_and_refusals_and_no_secret(new_cluster):
    cluster = new_cluster(agents=0, config={"__internal": {"audit_logging_enabled": True}})
    ann = cluster.add_user("ann")
    cluster.cli("user", "password", "ann", input="very secret")
    ref = ann.submit("echo very secret")
    secret = yaml.safe_dump(core("Secret", "s", stringData={"a": "very secret"}))
    ann.cli("apply", "-f", "-", input=secret)
    ann.cli("list", "jobs")
    ann.refusal("queue", "set", "q")
    ann.cli("kill", ref)
    cluster.with_token("guess").refusal("list", "jobs")

    def entries(*flags):
        return [(e["method"], e["outcome"]) for e in cluster.json("audit", *flags)]

    wait_until(lambda: len(entries("--refusals")) == 2)
    assert entries("--refusals")[1] == ("ListJobs", "UNAUTHENTICATED")
    assert entries("--user", "ann") == [
        ("SubmitJob", "OK"),
        ("Apply", "OK"),
        ("SetQueue", "PERMISSION_DENIED"),
        ("Control", "OK"),
    ]
    stored, said = (
        cluster.cli("audit", "-o", "json").stdout,
        (cluster.dir / "master.log").read_text(),
    )
    for text in (stored, said):
        assert ref in text and "very secret" not in text and ann.token not in text
