"""The kinds' lifecycles in a real cluster. tests/unit/master/kinds/ has their finer points."""

import pytest
from containers import containers_of
from harness import ROOT, wait_until
from manifests import apply, cron, manifest, tfjob, vcjob

TRAINER = "trainer.kubeflow.org/v1alpha1"


def slots_in_use(cluster):
    return sum(pool["slots_used"] for pool in cluster.json("list", "pools"))


@pytest.mark.parametrize("clean, kept", [({}, 0), ({"cleanPodPolicy": "None"}, 1)])
def test_a_failed_worker_fails_the_job_and_frees_the_others(new_cluster, pods, clean, kept):
    cluster = new_cluster()
    role = pods.role("[ $DROVER_REPLICA = 0 ] && sleep 999", "tensorflow", replicas=2, gpus=1)
    job = cluster.finish(apply(cluster, tfjob("broken", {"worker": role}, runPolicy=clean)))
    assert (job["phase"], job["reason"]) == ("failed", "worker-1: exited with code 1")
    assert job["status"]["conditions"][-1]["type"] == "Failed"
    assert job["status"]["replicaStatuses"]["Worker"]["failed"] == 1
    assert slots_in_use(cluster) == kept
    cluster.kill("master")
    cluster.up()
    assert slots_in_use(cluster) == kept
    cluster.cli("delete", "tfjob/broken")
    wait_until(lambda: slots_in_use(cluster) == 0 and containers_of(cluster) == [])


def test_the_example_runs(cluster, pods):
    text = (ROOT / "examples/manifests/hello.yaml").read_text()
    cluster.cli("apply", "-f", "-", input=text.replace("busybox:1.36", pods.image))
    cluster.complete("tfjob/hello")
    assert cluster.logs("tfjob/hello").count("hello from the parameter server") == 2


def test_a_job_that_always_fails_stops_at_its_backoff_limit(cluster, pods):
    role = pods.role("exit 1", "tensorflow", restart="OnFailure")
    job = cluster.finish(apply(cluster, tfjob("hopeless", {"Worker": role}, backoffLimit=1)))
    assert (job["phase"], len(job["attempts"])) == ("failed", 2)


def test_the_ttl_frees_containers_and_the_name_and_the_history_stays(new_cluster, pods):
    cluster = new_cluster()
    roles = {
        "Worker": pods.role("echo done", "tensorflow"),
        "PS": pods.role("sleep 999", "tensorflow"),
    }
    document = tfjob("brief", roles, cleanPodPolicy="None", ttlSecondsAfterFinished=1)
    ref = apply(cluster, document)
    cluster.complete(ref)
    wait_until(lambda: cluster.json("list", "tfjobs") + containers_of(cluster) == [])
    assert "Succeeded" in cluster.cli("show", ref).stdout and cluster.logs(ref, 0) == "done\n"
    assert apply(cluster, document) != ref


def test_a_volcano_job_is_scaled_aborted_resumed_and_counted_in_its_queue(new_cluster, pods):
    cluster = new_cluster()
    script = """while :; do now=$(cat /etc/volcano/VC_MAIN_NUM)
        [ $now = "$last" ] || echo $VK_TASK_INDEX of $now; last=$now; sleep 0.05; done"""

    def scale(replicas):
        task = pods.task(script, replicas=replicas)
        return apply(cluster, vcjob("grows", task, plugins={"svc": [], "env": []}, queue="lab"))

    def await_state(phase, running):
        def status():
            return cluster.show(ref)["status"]

        wait_until(lambda: (status()["state"]["phase"], status()["running"]) == (phase, running))

    apply(cluster, manifest("scheduling.volcano.sh/v1beta1", "Queue", "lab"))
    ref = scale(1)
    cluster.await_log(ref, "0 of 1")
    assert scale(3) == ref
    for line in ("0 of 3", "2 of 3"):
        cluster.await_log(ref, line)
    scale(2)
    cluster.await_log(ref, "0 of 2")
    await_state("Running", 2)
    assert [task["attempts"] for task in cluster.show(ref)["tasks"]] == [1, 1, 1]
    cluster.cli("pause", "vcjob/grows")
    await_state("Aborted", 0)
    cluster.cli("resume", ref)
    await_state("Running", 2)
    cluster.cli("complete", ref)
    await_state("Completed", 0)
    cluster.finish(apply(cluster, vcjob("fails", pods.task("false"), queue="lab")))
    cluster.kill("master")
    cluster.up()
    [lab] = [queue for queue in cluster.json("list", "queues") if queue["name"] == "lab"]
    assert (lab["jobs_completed"], lab["jobs_failed"]) == (1, 1)


def test_a_train_job_runs_its_initializer_and_then_its_nodes(cluster, pods):
    def step(name, label, script, **keys):
        template = pods.template(script, name, volumeMounts=[{"name": "w", "mountPath": "/w"}])
        labels = {"trainer.kubeflow.org/trainjob-ancestor-step": label}
        inner = {"metadata": {"labels": labels}, "spec": {"template": template}}
        return {"name": name, "template": inner} | keys

    first = "dataset-initializer"
    job_set = {
        "volumeClaimPolicies": [{"templates": [{"metadata": {"name": "w"}}]}],
        "replicatedJobs": [
            step(first, first, "echo $STORAGE_URI > /w/data"),
            step("node", "trainer", "false", dependsOn=[{"name": first, "status": "Complete"}]),
        ],
    }
    runtime = {"mlPolicy": {"torch": {}}, "template": {"spec": job_set}}
    apply(cluster, manifest(TRAINER, "ClusterTrainingRuntime", "steps", spec=runtime))
    script = "cat /w/data; echo $(PET_NODE_RANK) $(PET_NNODES) $(PET_MASTER_ADDR)"
    spec = {
        "runtimeRef": {"name": "steps"},
        "initializer": {"dataset": {"storageUri": "hf://some/data"}},
        "trainer": {"numNodes": 2, "command": ["sh", "-c", script]},
    }
    ref = apply(cluster, manifest(TRAINER, "TrainJob", "tune", spec=spec))
    cluster.complete(ref)
    assert cluster.logs(ref, 2) == "hf://some/data\n1 2 tune-node-0-0.tune\n"
    assert cluster.show(ref)["status"]["conditions"][0]["type"] == "Complete"


def test_a_cron_never_fires_twice_for_one_time_across_master_crashes(new_cluster, pods):
    cluster = new_cluster()
    job = tfjob("", {"Worker": pods.role("hostname", "tensorflow")})
    assert apply(cluster, cron("tick", "@every 1s", job, historyLimit=2)) == "cron/tick"
    for count in (1, 3, 5):
        wait_until(lambda count=count: len(cluster.json("list", "jobs")) >= count)
        cluster.kill("master")
        cluster.up()
    cluster.cli("pause", "cron/tick")
    jobs = cluster.json("list", "jobs")
    cluster.complete(*(job["ref"] for job in jobs))
    assert len({job["name"] for job in jobs}) == len(jobs)
    assert cluster.logs(jobs[0]["ref"]) == f"{jobs[0]['name']}-worker-0\n"
    assert len(cluster.json("list", "tfjobs")) == 2
