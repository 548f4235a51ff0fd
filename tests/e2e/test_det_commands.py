"""The det command."""

import json
import re

import yaml
from det import PASSWORD, Det
from harness import ROOT, wait_until
from web import fetch

RBAC = {"security": {"authz": {"type": "rbac"}}}


def test_users(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    det = Det(cluster, tmp_path)
    det("user create ann --password", PASSWORD)
    det("user link-with-agent-user ann --agent-uid 7 --agent-gid 8 --agent-user a --agent-group g")
    assert re.search(r"ann .* 7 .* 8", det("user list"))
    assert "7:8" in cluster.cli("user", "list").stdout

    ann = Det(cluster, tmp_path, "ann")
    del ann.env["DET_USER"], ann.env["DET_PASS"]
    ann("user login ann", input="wrong\n", check=False)
    ann("user login ann", input=PASSWORD + "\n")
    assert "'ann'" in ann("user whoami")
    assert "only an admin" in ann("user create bob --password", PASSWORD, check=False)
    ann("user change-password", input="Another-one-2\n" * 2)
    ann("user logout")
    ann("user whoami", check=False)
    login = ["login", cluster.client["master"], "--plain-text", "--user", "ann"]
    cluster.env = {"DROVER_CONFIG": str(tmp_path / "login.yaml")}
    cluster.cli(*login, input="Another-one-2")


def test_workspaces_projects_groups_and_roles(new_cluster, tmp_path):
    pools = {"resource_pools": [{"pool_name": "default"}, {"pool_name": "fast"}]}
    cluster = new_cluster(agents=0, config=RBAC | pools)
    det = Det(cluster, tmp_path)
    det("workspace create vision")
    det("project create vision cats --description felines")
    assert [each["name"] for each in det.json("workspace list")] == ["Uncategorized", "vision"]
    assert "vision" in det("workspace describe vision") and "felines" in det("project list vision")
    det("user create ann --password", PASSWORD)
    det("user-group create seers --add-user ann")
    assert "seers" in det("user-group list") and "ann" in det("user-group describe seers")
    ann = Det(cluster, tmp_path, "ann", PASSWORD)
    det.create("true", "--paused", workspace="vision", project="cats", name="secret")
    assert "secret" not in ann("experiment list --all")

    det("rbac assign-role Editor -g seers -w vision")
    assert "secret" in ann("project list-experiments vision cats --all")
    assert "CREATE_EXPERIMENT" in ann("rbac my-permissions")
    assert "WorkspaceAdmin" in det("rbac list-roles") and "seers" in det(
        "rbac describe-role Editor"
    )
    assert "Editor" in det("rbac list-users-roles ann") and "vision" in det(
        "rbac list-groups-roles seers"
    )
    det("resource-pool bindings add fast vision")
    assert "vision" in det("resource-pool bindings list-workspaces fast")
    assert "fast" in det("workspace list-pools vision") and "fast" not in det(
        "workspace list-pools Uncategorized"
    )
    det("resource-pool bindings remove fast vision")
    det("rbac unassign-role Editor -g seers -w vision")
    assert "not found" in ann("experiment describe 1", check=False)
    det("user-group remove-user seers ann")
    det("user-group delete seers --yes")
    det("experiment kill 1")
    det("project delete vision cats --yes")
    det("workspace delete vision --yes")
    assert [each["name"] for each in cluster.json("workspace", "list")] == ["default"]


def test_an_experiment_from_a_template_to_its_deletion(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    det = Det(cluster, tmp_path)
    base = {"description": "based", "environment": {"environment_variables": ["A=1"]}}
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(base))
    det("template create base base.yaml")
    assert "base" in det("template list") and "based" in det("template describe base")
    det.create("true", "--paused", "--template", "base", "--config", "max_restarts=7")
    assert "PAUSED" in det("experiment list")
    det("experiment label add 1 good")
    det("experiment set name 1 renamed")
    det("experiment set max-slots 1 3")
    det("experiment set weight 1 2")
    det(
        "experiment set gc-policy 1 --yes --save-experiment-best 4",
        *["--save-trial-best", 5, "--save-trial-latest", 6],
    )
    config = yaml.safe_load(det("experiment config 1"))
    assert (config["description"], config["max_restarts"], config["labels"]) == (
        "based",
        7,
        ["good"],
    )
    assert (config["resources"]["max_slots"], config["resources"]["weight"]) == (3, 2)
    assert config["checkpoint_storage"]["save_trial_best"] == 5
    assert "A=1" in json.dumps(config["environment"]) and "GATES" in json.dumps(
        config["environment"]
    )
    assert [each["name"] for each in cluster.json("list", "experiments", "--label", "good")] == [
        "renamed"
    ]

    det("experiment activate 1")
    assert "renamed (1)" in det("job list")
    assert "kill it first" in det("experiment delete 1 --yes", check=False)
    det("trial kill 1")
    det("experiment wait 1", check=False)
    det("experiment archive 1")
    assert "renamed" not in det("experiment list") and "renamed" in det("experiment list --all")
    det("experiment delete 1 --yes")
    assert cluster.json("list", "experiments") == cluster.json("list", "jobs") == []

    det.create("true")
    det("experiment cancel 2")
    assert cluster.finish("experiment/2")["phase"] == "canceled"
    (tmp_path / "bad.yaml").write_text("entrypoint: x\nsearcher: {name: single, metirc: m}\n")
    assert "config:2:26: searcher.metirc" in det("experiment create bad.yaml", check=False)
    det("template remove base")
    assert "not found" in det("template describe base", check=False)


def test_a_commands_log_ends_with_how_it_exited(new_cluster, tmp_path):
    det = Det(new_cluster(), tmp_path)
    assert "resources exited successfully" in det("command run true")
    assert "failed with non-zero exit code: 3" in det("command run", "exit 3")


def test_commands_agents_the_queue_and_the_master(new_cluster, tmp_path):
    cluster = new_cluster(config={"cluster_name": "ours", "db": {"password": "hunter2"}})
    det = Det(cluster, tmp_path)
    assert "hooked 2" in det(
        "command run --config resources.slots=2 -c",
        ROOT / "tests/determined",
        "echo $FROM_HOOK $DROVER_SLOTS",
    )
    task = det("command run -d sleep 999").strip()
    cluster.await_phase("job/2", "running")
    assert re.search(f"{task} .* RUNNING", det("command list")) and "sleep" in det(
        "command config", task[:8]
    )
    assert task in det("task list") and "hooked" in det("task logs", task.replace("2", "1"))
    assert [slot["task_name"] for slot in det.json("slot list")] == ["Command", "FREE"]
    det("job update job/2 --weight 3")
    assert det.json("job list")["jobs"][0]["weight"] == 3

    det("slot disable agent-1 1")
    assert [slot["enabled"] for slot in det.json("slot list")] == [True, False]
    det("slot enable agent-1 1")
    assert task in det("agent disable agent-1 --drain")
    assert [(each["draining"], each["num_containers"]) for each in det.json("agent list")] == [
        (True, 1)
    ]
    det("agent enable agent-1")
    cluster.kill("master")
    cluster.up()
    det("command kill", task)
    assert (
        cluster.finish("job/2")["phase"] == "canceled"
        and len(cluster.show("job/2")["attempts"]) == 1
    )

    assert det.json("master info")["clusterName"] == "ours"
    assert det.json("master config show")["cluster_name"] == "ours"
    wait_until(lambda: "joined" in det("master logs --tail 5"))
    assert "Deleted 0 rows" in det("task cleanup-logs")


def test_generic_tasks_form_trees(new_cluster, tmp_path):
    cluster = new_cluster(slots=4)
    det = Det(cluster, tmp_path)
    (tmp_path / "task.yaml").write_text("entrypoint: ['echo $FROM_HOOK; exec sleep 999']")
    root = det("task create task.yaml --context", ROOT / "tests/determined").split()[-1]
    child = det("task create task.yaml --inherit_context --parent", root).split()[-1]
    det("task create task.yaml --no_pause --parent", root)
    det("task fork", root)
    for ref in ("job/1", "job/2", "job/4"):
        cluster.await_log(ref, "hooked")
    assert "sleep 999" in det("task config", child)

    def await_phases(*phases):
        wait_until(lambda: tuple(job["phase"] for job in cluster.json("list", "jobs")) == phases)

    det("task pause", root)
    await_phases("paused", "paused", "running", "running")
    det("task unpause", root)
    await_phases(*["running"] * 4)
    det("task kill --root", child)
    await_phases("canceled", "canceled", "canceled", "running")


def test_every_route_but_three_needs_a_token_in_its_header(cluster):
    sources = "".join(file.read_text() for file in (ROOT / "master/api/determined").glob("*.cc"))
    routes = re.findall(r'\{"(GET|POST|PUT|PATCH|DELETE)",\s*"(\^?)(/[^"]*)"', sources)
    assert len(routes) > 100
    for kind in ("commands", "notebooks", "shells", "tensorboards"):
        routes += [
            (m, "", f"/{kind}{rest}") for m, rest in re.findall(r'add\("(\w+)", "(|/.*?)"', sources)
        ]
    for method, action in re.findall(r'add\("(\w+)", "(\w+)"', sources):
        routes.append((method, "", f"/projects/*/experiments/{action}"))
    served = set()
    for method, from_root, path in routes:
        url = cluster.client["http"] + ("" if from_root else "/api/v1") + path.replace("*", "1")
        if fetch(url, method, "{}", cookie="det_jwt=" + cluster.client["token"]).status != 401:
            served.add(path)
    assert served == {"/info", "/master", "/auth/login"}
    assert fetch(cluster.client["http"] + "/api/v1/nothing").status == 501
