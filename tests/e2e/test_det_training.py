"""Training code that uses Determined's package."""

import os
import re
import tarfile

import pytest
import yaml
from buckets import S3
from containers import HOST_PROGRAMS
from det import CODE, PROGRAMS, VARIABLES, Det
from harness import own_ports, wait_until
from installation import Installation
from rpc import Api

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="without an image, these need root")


def test_metrics_checkpoints_and_the_registry(new_cluster, tmp_path):
    cluster = new_cluster()
    det = Det(cluster, tmp_path)
    number, output = det.create(
        "python3 count.py 3", "--follow", data={"a": 1}, records_per_epoch=9
    )
    assert "from 0 hooked {'a': 1}" in output and "warning" not in output.lower()
    det("experiment wait", number)
    assert "0.333" in det("experiment describe --metrics", number)
    assert "COMPLETED" in det("experiment list-trials", number)
    trial = det.json("trial describe 1")["trial"]
    assert (trial["totalBatchesProcessed"], trial["metadata"]) == (3, {"started": 0})
    assert trial["summaryMetrics"]["validation_metrics"]["steps"]["mean"] == 2
    assert "hooked" in det("trial logs 1 --tail 99") and "hooked" in det("experiment logs", number)

    uuid = cluster.json("list", "checkpoints", "job/1")[0]["location"]["name"]
    assert uuid in det("experiment list-checkpoints --best 1", number)
    assert "metadata.json" in det("experiment list-checkpoints", number)
    assert '"steps": 3' in det("checkpoint describe", uuid)
    det("checkpoint download -o a", uuid)
    det("checkpoint download --mode master -o b", uuid)
    det("experiment download --top-n 1 -o c", number)
    assert [(tmp_path / each / "step").read_text() for each in ("a", "b", f"c/{uuid}")] == ["3"] * 3
    det("experiment download-model-def", number)
    with tarfile.open(tmp_path / f"experiment_{number}_model_def.tgz") as archive:
        assert archive.extractfile("count.py").read() == (CODE / "count.py").read_bytes()

    det("model create counter --description counts")
    det("model register-version counter", uuid)
    assert "counter" in det("model list") and uuid in det("model list-versions counter")
    assert uuid in det("model describe counter")
    assert "needs" in det("checkpoint delete --yes", uuid, check=False)
    assert det.sdk("""
trial = client.list_experiments(name="experiment")[0].list_trials()[0]
series = lambda group: [each.metrics for each in trial.iter_metrics(group)]
trial.list_checkpoints()[0].add_metadata({"note": "good"})
model = client.get_model("counter")
model.set_labels(["small"])
version = model.get_version()
version.set_notes("first")
print(json.dumps([series("extra"), series("training")[0], version.checkpoint.metadata,
                  client.get_model_labels(), model.list_versions()[0].notes]))
""") == [
        [{"twice": 2}, {"twice": 4}, {"twice": 6}],
        {"loss": 1, "odd": "NaN"},
        {"steps_completed": 3, "note": "good"},
        ["small"],
        "first",
    ]
    warm = det.create("python3 count.py 4", "--follow", searcher={"source_checkpoint_uuid": uuid})
    assert "from 3" in warm[1]
    trial = cluster.trials(f"experiment/{warm[0]}")[0]["id"]
    shown = det.json("trial describe", trial)["trial"]
    assert shown["warmStartCheckpointUuid"] == uuid
    stored = cluster.json("list", "checkpoints", f"job/{trial}")
    assert int(shown["totalCheckpointSize"]) == sum(each["bytes"] for each in stored) > 0
    det("model delete counter")
    assert "counter" not in det("model list")


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_pause_saves_a_checkpoint_to_resume_from(new_cluster, tmp_path, in_bucket):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage} if in_bucket else {})
        det = Det(cluster, tmp_path)
        number, _ = det.create("python3 count.py 4 2", checkpoint_storage={"save_trial_latest": 2})
        cluster.await_log("job/1", "waiting")
        assert "50.0%" in det("experiment list")
        det("experiment pause", number)
        cluster.await_phase("job/1", "paused")
        det("experiment activate", number)
        cluster.complete("experiment/1")
        assert "from 2" in cluster.logs("job/1")
        uuids = [each["location"]["name"] for each in cluster.json("list", "checkpoints", "job/1")]

        def objects():
            return [name for name in bucket.names() if not name.endswith("-files.tar")]

        assert len(uuids) == 2
        assert all((f"{uuid}/step" in objects()) == in_bucket for uuid in uuids)
        # The package begins a new event file whenever a second has passed.
        listing = cluster.cli("ls", "-R", "job/1").stdout
        assert not in_bucket or set(re.findall(r"unreported-(\d)/.*tfevents", listing)) == {
            "1",
            "2",
        }
        det("trial download 1 --latest -o got")
        assert (tmp_path / "got/step").exists()
        det("checkpoint delete --yes", ",".join(uuids))
        wait_until(lambda: not objects() and not list(cluster.dir.glob("checkpoints/*/*/*/step")))


def test_master_restarts_lose_nothing(new_cluster, tmp_path):
    cluster = new_cluster()
    Det(cluster, tmp_path).create("python3 count.py 60 59", hyperparameters={"pause": 0.02})
    for points in (10, 60, 177):
        wait_until(lambda points=points: len(cluster.json("metrics", "job/1")) >= points)
        cluster.kill("master")
        cluster.up()
    (tmp_path / "go").touch()
    cluster.complete("experiment/1")
    steps = {point["step"] for point in cluster.json("metrics", "job/1", "--group", "validation")}
    assert steps == set(range(1, 61)) and len(cluster.show("job/1")["attempts"]) == 1
    assert len(cluster.json("list", "checkpoints", "job/1")) == 1


@pytest.mark.full
def test_a_search_stops_weak_trials_and_drops_invalid_ones(new_cluster, tmp_path):
    cluster = new_cluster()
    det = Det(cluster, tmp_path)
    searcher = {"name": "adaptive_asha", "mode": "aggressive", "max_trials": 4, "max_rungs": 2}
    searcher |= {"time_metric": "steps", "max_time": 40, "max_concurrent_trials": 1}
    space = {"x": {"type": "double", "minval": 0, "maxval": 9}, "pause": 0.03}
    det.create(
        "python3 count.py 40",
        searcher=searcher,
        hyperparameters=space,
        reproducibility={"experiment_seed": 1},
    )
    preview = det("preview-search file.yaml").split()
    assert "10" in preview and "40" in preview
    det.create("python3 count.py 1", hyperparameters={"x": -1})
    cluster.complete("experiment/1")
    trials = cluster.trials("experiment/1")
    assert 0 < sum(trial["trial"]["stopped_early"] for trial in trials) < 4
    assert all(cluster.json("list", "checkpoints", trial["ref"]) for trial in trials)
    assert cluster.finish("experiment/2")["phase"] == "canceled"
    assert "INVALID_HP" in cluster.trials("experiment/2")[0]["reason"]


def test_two_agents_share_a_sharded_checkpoint_over_tls(new_cluster, tmp_path):
    site = new_cluster(Installation, config=own_ports())
    for name in "ab":
        site.join(name)
        site.add_agent(name)
    det = Det(site, tmp_path, password=site.password)
    det.env["DET_MASTER_CERT_FILE"] = str(site.dir / "keys/authority.crt")
    launch = "python3 -m determined.launch.torch_distributed python3 shards.py"
    det.create(launch, resources={"slots_per_trial": 2}, max_restarts=1)
    site.complete("experiment/1")
    assert det("trial logs 1 --rank-id 1").count("gathered [0, 1] from a b") == 1


@pytest.mark.full
def test_a_trial_class_trains_without_the_det_command(new_cluster):
    cluster = new_cluster()
    file = {
        "entrypoint": "line:Line",
        "searcher": {"name": "single", "metric": "loss", "max_length": {"batches": 60}},
        "hyperparameters": {"global_batch_size": 16},
        "min_validation_period": {"batches": 20},
        "max_restarts": 0,
        "environment": {"environment_variables": VARIABLES},
    }
    cluster.cli("apply", "-f", "-", "--context", CODE, input=yaml.safe_dump(file))
    cluster.complete("experiment/1")
    points = cluster.json("metrics", "job/1", "--group", "validation")
    assert [point["step"] for point in points] == [20, 40, 60] and points[-1]["values"][
        "loss"
    ] < 1e-6
    assert cluster.json("list", "checkpoints", "job/1")


@pytest.mark.full
def test_a_random_search_draws_another_trial_for_an_invalid_one(new_cluster, tmp_path):
    cluster = new_cluster()
    Det(cluster, tmp_path).create(
        "python3 count.py 1",
        searcher={"name": "random", "max_trials": 2},
        hyperparameters={"x": {"type": "double", "minval": -1, "maxval": 2}},
        reproducibility={"experiment_seed": 7},
    )
    cluster.complete("experiment/1")
    phases = [trial["phase"] for trial in cluster.trials("experiment/1")]
    assert phases.count("completed") == 2 and "canceled" in phases


def test_continuing_goes_on_from_the_checkpoint(new_cluster, tmp_path):
    cluster = new_cluster()
    det = Det(cluster, tmp_path)
    det.create(
        "python3 count.py 2", "--follow", log_policies=[{"name": "Hook", "pattern": "hooked"}]
    )
    det("experiment wait 1")
    assert det.json("trial describe 1")["trial"]["logPolicyMatched"] == "Hook"
    assert "from 2" in det("experiment continue 1 -f --config", "entrypoint=python3 count.py 5")
    det("experiment wait 1")
    assert det.json("trial describe 1")["trial"]["totalBatchesProcessed"] == 5
    assert "count.py 5" in det("experiment config 1")


def in_container(image):
    mounts = [
        {"host_path": path, "container_path": path, "read_only": True}
        for path in [*HOST_PROGRAMS, str(PROGRAMS.parent), f"{CODE}/stand_ins"]
    ]
    variables = [*VARIABLES, f"PATH={CODE}/stand_ins:{PROGRAMS}:/usr/bin:/usr/sbin"]
    environment = {"image": image, "environment_variables": variables}
    return {"environment": environment, "bind_mounts": mounts}


def latest_step(det, folder):
    latest = "max(client.get_trial(1).list_checkpoints(), key=lambda each: each.report_time)"
    det("checkpoint download -o got", det.sdk(f"print(json.dumps({latest}.uuid))"))
    return (folder / "got/step").read_text()


def test_a_trial_in_a_container(new_cluster, tmp_path, image):
    cluster = new_cluster(config={"task_container_defaults": {"network_mode": "host"}})
    det = Det(cluster, tmp_path)
    det.create("python3 count.py 2", **in_container(image))
    cluster.complete("experiment/1")
    assert latest_step(det, tmp_path) == "2"


@pytest.mark.full
def test_horovods_launcher_reaches_the_other_agent(new_cluster, tmp_path, image):
    """Horovod itself is not here. Its stand-in logs in to each host as horovodrun does."""
    user = {"default_task": {"uid": 4321, "gid": 4321}}
    cluster = new_cluster(agents=2, slots=1, config=own_ports() | {"security": user})
    Det(cluster, tmp_path).create(
        "python3 -m determined.launch.horovod printenv DROVER_AGENT",
        resources={"slots_per_trial": 2},
        **in_container(image),
    )
    cluster.complete("experiment/1")
    chief, other = (attempt["agent"] for attempt in cluster.show("job/1")["attempts"])
    assert chief != other and f"[rank=1] {other}" in cluster.logs("job/1", rank=1)


def test_an_unmanaged_run_is_recorded_and_resumed(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    det = Det(cluster, tmp_path)
    run = [PROGRAMS / "python", CODE / "detached.py", tmp_path / "kept"]
    assert "from 0" in det.run(*run, "3")
    cluster.complete("experiment/1")
    cluster.kill("master")
    cluster.up()
    assert "from 3" in det.run(*run, "5", "fail", check=False)
    assert cluster.finish("job/1")["phase"] == "failed" and len(cluster.json("list", "jobs")) == 1
    points = cluster.json("metrics", "job/1", "--group", "validation")
    assert [point["values"] for point in points] == [{"loss": 1 / n} for n in range(1, 6)]
    assert "from 0" in det("trial logs 1") and "from 3" in cluster.logs("job/1")
    assert latest_step(det, tmp_path) == "5"
    versions = "streams._client.ModelVersionSpec(model_id=model.model_id)"
    announced = det.sdk(
        "from determined.common import streams\n"
        "model = client.create_model('net')\n"
        "model.register_version(client.get_trial(1).list_checkpoints()[0].uuid)\n"
        "stream = streams.Stream(streams.LomondStreamWebSocket(model._session))\n"
        f"stream.subscribe(model_versions={versions})\n"
        "print([next(stream) for _ in range(2)][1].version)\n"
        "stream.close()\n"
        "model.delete()"
    )
    assert announced == 1
    Api(cluster)("AddTrial", experiment_id=1)
    deleting = "bindings.v1DeleteRunsRequest(runIds=[1], projectId=1)"
    outcome = det.sdk(
        "from determined.common.api import bindings\n"
        f"done = bindings.post_DeleteRuns(client.get_trial(1)._session, body={deleting})\n"
        "print(json.dumps(done.results[0].error))"
    )
    assert "multi-trial" in outcome
    cluster.cli("kill", "experiment/1")
    cluster.finish("experiment/1")
    det("experiment delete 1 --yes")
    assert "from 0" in det.run(*run, "1") and len(list(tmp_path.glob("kept/*/step"))) == 3
