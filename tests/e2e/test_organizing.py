"""Renaming, moving and archiving, workspaces' defaults, and admins' policies."""

import json
import os

import pytest
from harness import Cluster, report, save, wait_until
from rpc import Api
from web import Answer, Server

RBAC = {"security": {"authz": {"type": "rbac"}}}


def test_a_renamed_user_keeps_their_work_and_loses_their_tokens(new_cluster):
    cluster = new_cluster()
    ann = cluster.add_user("ann")
    cluster.cli("group", "set", "seers", "--add", "ann")
    ann.cli("secret", "set", "WORD", input="kept")
    job = ann.submit("echo $WORD; sleep 999", "--secret", "WORD")
    ann.await_log(job, "kept")
    assert "has not finished" in cluster.refusal("user", "set", "ann", "--rename", "anna")
    assert ann.show(job)["owner"] == "ann"
    ann.cli("kill", job)
    cluster.finish(job)

    cluster.cli("user", "set", "ann", "--rename", "anna")
    assert cluster.show(job)["owner"] == "anna"
    assert "anna" in cluster.cli("group", "list").stdout
    assert [row.user for row in Api(cluster)("GetUsage", group_by=["user"]).rows] == ["anna"]
    newcomer = cluster.add_user("ann")
    assert "does not accept this token" in ann.refusal("list")
    assert "belongs to anna" in newcomer.refusal("delete", job)
    cluster.cli("continue", job)
    wait_until(lambda: cluster.logs(job).count("kept") == 2)


def test_work_follows_its_workspace_and_project(new_cluster):
    cluster = new_cluster(config=RBAC)
    for name in ("old", "other"):
        cluster.cli("workspace", "set", name)
    cluster.cli("project", "set", "old", "cats")
    ann = cluster.add_user("ann", role="Editor", workspace="old")
    bob = cluster.add_user("bob", role="Viewer", workspace="other")
    ref = ann.apply("sleep 999", project="cats")
    trial = "job/{id}".format(**wait_until(lambda: ann.trials(ref))[0])
    assert "has not finished" in cluster.refusal("workspace", "set", "old", "--rename", "new")
    ann.cli("project", "set", "old", "cats", "--rename", "dogs")
    assert ann.show(ref)["project"] == "dogs"
    ann.cli("kill", ref)
    ann.finish(ref)

    assert "already exists" in cluster.refusal("workspace", "set", "old", "--rename", "other")
    cluster.cli("workspace", "set", "old", "--rename", "new")
    assert ann.show(ref)["workspace"] == ann.show(trial)["workspace"] == "new"
    assert "lacks the role" in ann.refusal("move", ref, "--workspace", "other")
    assert "there is no" in bob.refusal("show", trial)
    (project,) = next(
        each.projects for each in Api(cluster)("ListWorkspaces").workspaces if each.name == "new"
    )
    key = f"determined/project-notes/{project.id}"
    Api(cluster)("SetNote", about="workspace/new", key=key, json="[]")
    cluster.cli("project", "set", "new", "dogs", "--move-to", "other")
    assert [note.key for note in Api(cluster)("ListNotes", about="workspace/other").notes] == [key]
    assert (bob.show(ref)["project"], bob.show(trial)["workspace"]) == ("dogs", "other")
    assert "there is no" in ann.refusal("show", trial)

    cluster.cli("workspace", "set", "new", "--archive")
    assert "archived" in ann.refusal("run", "--", "true")
    assert "archived" in cluster.refusal("move", ref, "--workspace", "new")
    cluster.cli("workspace", "set", "other", "--archive")
    assert "archived" in cluster.refusal("continue", ref)
    Api(cluster)("SetWorkspace", name="other", archived=False)
    Api(cluster)("SetWorkspace", name="other", run_as={"uid": 2001})
    assert "another Unix user" in cluster.refusal("continue", ref)
    Api(cluster)("SetWorkspace", name="other", run_as={})
    cluster.cli("policy", "set-experiments", "--priority-limit", 60)
    assert "more urgent than 60" in cluster.refusal("continue", ref)
    cluster.cli("policy", "set-experiments")
    cluster.cli("continue", ref)
    assert bob.show(trial)["workspace"] == "other"


def test_restricted_roles(new_cluster):
    cluster = new_cluster(agents=0, config=RBAC | {"launch_error": False})
    cluster.cli("workspace", "set", "team")
    job = cluster.submit("true", "--workspace", "team")
    trainer = cluster.add_user("trainer", role="EditorRestricted", workspace="team")
    trainer.cli("kill", trainer.apply("true"))
    assert "lacks the role" in trainer.refusal("run", "--", "true")
    assert "lacks the role" in trainer.refusal("kill", job)
    worker = cluster.add_user("worker", role="EditorProjectRestricted", workspace="team")
    assert "lacks the role" in worker.refusal("project", "set", "team", "p")
    worker.cli("kill", job)
    reader = cluster.add_user("reader", role="ModelRegistryViewer", workspace="team")
    for key in ("model/m", "template/t"):
        Api(cluster)("SetNote", about="workspace/team", key=key, json="{}")
    assert not reader.json("list") and not Api(reader, reader.token)("ListNotes").notes
    assert len(Api(reader, reader.token)("ListNotes", key_prefix="model/").notes) == 1


def test_a_workspaces_defaults(new_cluster, public_folder, tmp_path):
    pools = [{"pool_name": "default"}, {"pool_name": "fast"}]
    kept = {"type": "shared_fs", "host_path": str(tmp_path), "save_trial_latest": 7}
    cluster = new_cluster(agents=2, config={"resource_pools": pools, "checkpoint_storage": kept})
    ann = cluster.add_user("ann")
    ann.cli("workspace", "set", "team", "--compute-pool", "fast")
    file = tmp_path / "storage.yaml"
    file.write_text(f"type: shared_fs\nhost_path: {public_folder}\n")
    storage = ["workspace", "set", "team", "--checkpoint-storage", file]
    assert "only an admin" in ann.refusal(*storage)
    cluster.cli(*storage)
    ref = ann.apply(save(1), workspace="team")
    ann.finish(ref)
    assert ann.show(ref)["pool"] == "fast"
    assert Api(cluster)("GetExperiment", id=1).spec.retention.trial_latest == 7
    assert ann.json("list", "checkpoints", ref)[0]["location"]["host_path"] == str(public_folder)

    file.write_text("{type: s3, bucket: b, access_key: AKIA1, secret_key: hush-hush}")
    cluster.cli(*storage)
    assert "hush-hush" not in cluster.cli("workspace", "list", "-o", "json").stdout
    assert "hush-hush" not in cluster.cli("audit").stdout
    assert "hush" not in cluster.sql("SELECT encode(record, 'escape') FROM drover.directory")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_task_has_its_linked_names_and_its_workspaces_group(public_folder, new_cluster):
    cluster = new_cluster(kind=lambda _: Cluster(public_folder / "cluster"))
    ann = cluster.add_user("ann")
    linked = {"uid": 2001, "gid": 2002, "name": "anna", "group": "seers"}
    Api(cluster)("SetUser", name="ann", unix_user=linked)
    Api(cluster)("SetWorkspace", name="team", run_as={"gid": 2003, "group": "team"})
    assert "uid=2001(anna) gid=2002(seers)" in ann.run("id").stdout
    assert "uid=2001(anna) gid=2003(team)" in ann.run("id", "--workspace", "team").stdout
    container = {"command": ["id"], "user": linked | {"name": "daemon"}}
    ref = Api(ann, ann.token)("SubmitJob", spec={"roles": [{"container": container}]}).references[0]
    ann.await_log(ref, "uid=2001(anna)")


def test_policies_bind_new_work_and_changes(new_cluster, tmp_path):
    cluster = new_cluster(slots=4)
    ann = cluster.add_user("ann")
    file = tmp_path / "invariant.yaml"
    file.write_text("max_restart: 1\n")
    policy = ["policy", "set-experiments", "--max-slots", 2, "--invariant-config", file]
    assert "did you mean" in cluster.refusal(*policy)
    file.write_text("max_restarts: 1\nenvironment: {environment_variables: [A=admin]}\n")
    cluster.cli(*policy)
    cluster.cli("policy", "set-jobs", "--priority-limit", 50, "--max-slots", 1)

    assert "1 slots at most" in ann.refusal("run", "--slots", 2, "--", "true")
    assert "more urgent than 50" in ann.refusal("run", "--priority", 49, "--", "true")
    job = ann.submit("sleep 999")
    assert ann.show(job)["priority"] == 50
    assert "more urgent than 50" in ann.refusal("set", job, "--priority", 1)

    variables = {"environment_variables": ["A=user", "B=user"]}
    ref = ann.apply("echo $A $B; exit 1", max_restarts=5, environment=variables)
    assert Api(cluster)("GetExperiment", id=ann.finish(ref)["id"]).spec.max_slots == 2
    assert ann.logs("job/{id}".format(**ann.trials(ref)[0])).count("admin user") == 2
    cluster.cli("policy", "set-jobs")
    ann.run("true", "--slots", 2)


def test_log_retention_can_change_after_the_end(new_cluster):
    cluster = new_cluster()
    jobs = [cluster.submit("echo words") for _ in range(2)]
    cluster.complete(*jobs)
    cluster.cli("set", jobs[0], "--log-retention-days", 0)
    assert Api(cluster)("ApplyRetention").logs == 1
    assert [cluster.logs(job) for job in jobs] == ["", "words\n"]


def test_a_webhook_hears_once_of_a_line_in_work_that_asks_for_it(new_cluster):
    bodies = []
    with Server(lambda request: bodies.append(json.loads(request.body)) or Answer()) as server:
        cluster = new_cluster(config={"webhooks": {"allowed_networks": ["127.0.0.0/8"]}})
        create = ["webhook", "create", server.url, "--on-request", "oom", "--phase", "completed"]
        assert "missing" in cluster.refusal(*create, "--log-pattern", "(")
        cluster.cli(*create, "--log-pattern", "out of \\w+")
        script = "printf 'it is out'; sleep 0.3; echo ' of memory'; echo out of luck"
        cluster.finish(cluster.submit(script))
        asking = {"webhooks": {"webhook_name": ["oom"]}}
        script += "; " + report(step=1, validation={"loss": 1})
        cluster.complete(cluster.apply(script, integrations=asking))
        wait_until(lambda: len(bodies) >= 2 and not cluster.json("webhook", "list")[0]["waiting"])
    bodies.sort(key=lambda body: body["event_type"])
    assert [body["event_type"] for body in bodies] == ["EXPERIMENT_STATE_CHANGE", "TASK_LOG"]
    assert bodies[1]["event_data"]["task_log"]["triggering_log"] == "it is out of memory"
