"""Real frameworks, across two agents that have separate network namespaces."""

import contextlib
import json
import re
import subprocess
import urllib.request

import pytest
from containers import containers_of, derived_image
from environments import conda_environment
from harness import ROOT, wait_until
from kubectl import Kubectl
from manifests import Pods, apply, manifest, mpijob, pytorchjob, tfjob, vcjob

pytestmark = pytest.mark.full

FOLDER = ROOT / "tests/frameworks"
RESULT = "2 parts found y = 3.00x + 2.00"
TENSORFLOW = [
    {"name": "PYTHONPATH", "value": "/opt/tensorflow"},
    {"name": "NO_GCE_CHECK", "value": "true"},
    {"name": "GRPC_DNS_RESOLVER", "value": "native"},
]
# Under Python 3.11, this version of torchrun cannot parse its own defaults for the two flags.
TORCHRUN = "exec torchrun --redirects 1 --tee 1 /programs/torch_ddp.py"
MPIRUN = "mpirun --allow-run-as-root -n 2 {} python3 /programs/mpi_descent.py"


class Programs(Pods):
    environment = None

    def template(self, script, name="main", pod=None, **keys):
        volumes = [
            {"name": "programs", "hostPath": {"path": str(FOLDER / "programs")}},
            {"name": "t", "hostPath": {"path": str(self.folder)}},
        ]
        mounts = [
            {"name": "programs", "mountPath": "/programs", "readOnly": True},
            {"name": "t", "mountPath": "/t"},
        ]
        if self.environment:
            volumes.append({"name": "conda", "hostPath": {"path": str(self.environment)}})
            mounts.append({"name": "conda", "mountPath": str(self.environment), "readOnly": True})
        pod = {"volumes": volumes} | (pod or {})
        return super().template(script, name, pod, volumeMounts=mounts, **keys)


@pytest.fixture
def real(pods, tmp_path):
    built = subprocess.check_output(["flock", FOLDER, FOLDER / "build_image.sh"], text=True)
    programs = Programs(built.strip())
    programs.folder = tmp_path
    return programs


def check_result(cluster, ref):
    cluster.complete(ref)
    assert RESULT in cluster.logs(ref)
    assert {attempt["agent"] for attempt in cluster.show(ref)["attempts"]} == {"a", "b"}


def test_tensorflow_multi_worker(two_nodes, real):
    script = "python3 /programs/tf_multi_worker.py"
    workers = real.role(script, "tensorflow", replicas=2, gpus=1, env=TENSORFLOW)
    check_result(two_nodes, apply(two_nodes, tfjob("mirrored", {"Worker": workers})))


def test_tensorflow_parameter_server(two_nodes, real):
    def role(**keys):
        script = "python3 /programs/tf_parameter_server.py"
        return real.role(script, "tensorflow", env=TENSORFLOW, **keys)

    roles = {"Chief": role(), "PS": role(), "Worker": role(replicas=2, gpus=1)}
    check_result(two_nodes, apply(two_nodes, tfjob("served", roles)))


def test_pytorch_ddp(two_nodes, real):
    role = real.role("python3 /programs/torch_ddp.py", "pytorch", gpus=1)
    check_result(two_nodes, apply(two_nodes, pytorchjob("ddp", {"Master": role, "Worker": role})))


def test_torchrun_in_a_train_job(two_nodes, real):
    template = real.template(TORCHRUN, "node", gpus=1)
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    step = {"metadata": {"labels": labels}, "spec": {"template": template}}
    job_set = {"spec": {"replicatedJobs": [{"name": "node", "template": step}]}}
    version = "trainer.kubeflow.org/v1alpha1"
    runtime = {"mlPolicy": {"torch": {}}, "template": job_set}
    job = {"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 2, "numProcPerNode": 1}}
    ref = apply(
        two_nodes,
        manifest(version, "ClusterTrainingRuntime", "torch", spec=runtime),
        manifest(version, "TrainJob", "run", spec=job),
    )
    check_result(two_nodes, ref)


def test_the_trainer_sdk_trains_a_function_on_two_nodes(two_nodes, real, tmp_path):
    # For the same reason as TORCHRUN's flags.
    with derived_image(real.image, {}, "ENV PET_REDIRECTS=1 PET_TEE=1") as image:
        output = Kubectl(two_nodes, tmp_path).python("trainer.py", image)
    # Without a real GPU, torchrun starts a process for each core.
    sums = re.findall(r"(\d+) ranks add up to (\d+)", output)
    ranks = len(sums)
    assert ranks >= 2 and set(sums) == {(str(ranks), str(ranks * (ranks + 1) // 2))}


def test_elastic_pytorch_grows_shrinks_for_another_job_and_grows_again(two_nodes, real, tmp_path):
    cluster = two_nodes

    def await_worlds(*sizes):
        def seen():
            return tuple(map(int, re.findall(r"training in (\d)", cluster.logs(ref, 0))))

        wait_until(lambda: seen()[-len(sizes) :] == sizes, f"worlds of {sizes}")

    blocker = cluster.submit("sleep 999")
    role = real.role(f"{TORCHRUN} /t/end", "pytorch", 2, "OnFailure", gpus=1)
    settings = {"last_call_timeout": "1", "keep_alive_interval": "1"}
    elastic = {
        "minReplicas": 1,
        "maxReplicas": 2,
        "nProcPerNode": 1,
        "maxRestarts": 9,
        "rdzvConf": [{"key": key, "value": value} for key, value in settings.items()],
    }
    ref = apply(cluster, pytorchjob("elastic", {"Worker": role}, elasticPolicy=elastic))
    await_worlds(1)
    cluster.cli("kill", blocker)
    await_worlds(1, 2)
    blocker = cluster.submit("sleep 999")
    await_worlds(2, 1)
    cluster.cli("kill", blocker)
    await_worlds(2, 1, 2)
    (tmp_path / "end").touch()
    check_result(cluster, ref)
    assert cluster.show(ref)["tasks"][0]["attempts"] == 1


@pytest.mark.parametrize("version", ["v1", "v2beta1"])
def test_open_mpi_over_ssh(two_nodes, real, version):
    workers = real.role("", "mpi", replicas=2, gpus=1, command=None)
    roles = {"Launcher": real.role(MPIRUN.format(""), "mpi"), "Worker": workers}
    check_result(two_nodes, apply(two_nodes, mpijob(version, "mpi", roles)))


@pytest.mark.parametrize("version", ["v1", "v2beta1"])
def test_open_mpi_5(two_nodes, real, version):
    real.environment = conda_environment("frameworks")
    programs = real.environment / "bin"
    script = f"""{programs}/mpirun --version
        {programs}/mpirun --allow-run-as-root {programs}/python3 /programs/mpi_descent.py"""
    workers = real.role("", "mpi", replicas=2, gpus=1, command=None)
    roles = {"Launcher": real.role(script, "mpi"), "Worker": workers}
    ref = apply(two_nodes, mpijob(version, "mpi", roles))
    check_result(two_nodes, ref)
    assert "(Open MPI) 5." in two_nodes.logs(ref)


@pytest.mark.parametrize(
    "command, slots",
    [
        ("python3 lightning_fit.py", 4),
        ("torchrun lightning_fit.py", 4),
        ("accelerate launch accelerate_fit.py", 2),
    ],
)
def test_current_frameworks_need_no_flags(lan, new_cluster, command, slots):
    cluster = new_cluster(agents=0)
    for name in "ab":
        lan.add_agent(cluster, name, cpu_slots=slots // 2)
    script = f"PATH={conda_environment('frameworks')}/bin:$PATH {command}"
    ref = cluster.submit(script, "--slots", slots, "--context", FOLDER / "programs")
    cluster.complete(ref)
    assert cluster.logs(ref).count(RESULT.replace("2 parts", f"{slots} parts")) == slots
    assert {attempt["agent"] for attempt in cluster.show(ref)["attempts"]} == {"a", "b"}


@pytest.mark.parametrize("version, launcher_is_node", [(4, False), (5, False), (5, True)])
def test_every_rank_of_a_train_job_has_its_variables(two_nodes, real, version, launcher_is_node):
    mpirun = "mpirun"
    if version == 5:
        real.environment = conda_environment("frameworks")
        mpirun = real.environment / "bin/mpirun"
    launch = f"OWN=x {mpirun} --allow-run-as-root -x OWN sh -c 'echo has $GIVEN and $OWN'"
    listening = {"tcpSocket": {"port": 22}, "periodSeconds": 1}
    node = real.template("/usr/sbin/sshd -D", "node", gpus=1, readinessProbe=listening)
    launcher = {
        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
        "spec": {"template": real.template(launch, "node")},
    }
    ready = [{"name": "node", "status": "Ready"}]
    job_set = {
        "replicatedJobs": [
            {"name": "node", "template": {"spec": {"template": node}}},
            {"name": "launcher", "dependsOn": ready, "template": launcher},
        ],
        "successPolicy": {"operator": "All", "targetReplicatedJobs": ["launcher"]},
    }
    policy = {"mpi": {"runLauncherAsNode": launcher_is_node}}
    runtime = {"mlPolicy": policy, "template": {"spec": job_set}}
    trainer = {"numNodes": 2, "env": [{"name": "GIVEN", "value": "two words"}]}
    group = "trainer.kubeflow.org/v1alpha1"
    apply(two_nodes, manifest(group, "ClusterTrainingRuntime", "mpi", spec=runtime))
    spec = {"runtimeRef": {"name": "mpi"}, "trainer": trainer}
    ref = apply(two_nodes, manifest(group, "TrainJob", "ranks", spec=spec))
    two_nodes.complete(ref)
    assert two_nodes.logs(ref).count("has two words and x") == 2


def test_open_mpi_in_a_volcano_job(two_nodes, real):
    done = {"policies": [{"event": "TaskCompleted", "action": "CompleteJob"}]}
    after = {"dependsOn": {"name": ["worker"]}}
    master = real.task(MPIRUN.format("--host $MPI_HOST"), "master", task=done | after)
    listening = {"tcpSocket": {"port": 22}, "periodSeconds": 1}
    workers = real.task("/usr/sbin/sshd -D", "worker", 2, gpus=1, readinessProbe=listening)
    check_result(two_nodes, apply(two_nodes, vcjob("mpi", master, workers, plugins={"mpi": []})))


@pytest.mark.parametrize("mode", ["git", "rsync"])
def test_arena_fetches_code(lan, two_nodes, real, tmp_path, mode):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/main.py").write_text("print('fetched')")
    (tmp_path / "rsyncd.conf").write_text("[all]\npath = /t\nuid = 0\n")
    script = """cd /t/project; git init -q; git add .
        git -c user.name=test -c user.email=test commit -qm Start
        rsync --daemon --config /t/rsyncd.conf; git daemon --verbose --export-all --base-path=/t"""
    server = lan.run(real.image, "sh", "-c", script, flags=["--volume", f"{tmp_path}:/t"])
    wait_until(lambda: "Ready" in server.log())
    source = f"{mode}://{server.address}/{'all/' if mode == 'rsync' else ''}project"
    flags = f"--name {mode} --image {real.image} --image-pull-policy Never --sync-mode {mode}"
    command = "python3 code/project/main.py"
    ref = two_nodes.cli("submit", "tfjob", *flags.split(), "--sync-source", source, command).stdout
    two_nodes.complete(ref.strip())
    assert two_nodes.logs(ref.strip()).endswith("fetched\n")


def test_arena_runs_a_tensorboard_that_outlives_the_job(new_cluster, real):
    cluster = new_cluster()
    script = """mkdir /training_logs/run; PYTHONPATH=/opt/tensorflow NO_GCE_CHECK=true python3 -c '
import tensorflow as tf
with tf.summary.create_file_writer("/training_logs/run").as_default():
    tf.summary.scalar("loss", 0.5, 1)'"""
    launcher = """#!/bin/sh
        export PYTHONPATH=/opt/tensorflow NO_GCE_CHECK=true
        exec python3 -m tensorboard.main "$@" --load_fast=false"""
    with derived_image(real.image, {"/usr/bin/tensorboard": launcher}) as board:
        flags = f"--name board --image {real.image} --image-pull-policy Never --tensorboard"
        flags += f" --tensorboard-image {board}"
        ref = cluster.cli("submit", "tfjob", *flags.split(), script).stdout.strip()
        cluster.complete(ref)
        url = cluster.show(ref)["status"]["tensorboard"] + "/data/plugin/scalars/tags"

        def tags():
            with contextlib.suppress(OSError), urllib.request.urlopen(url) as response:
                return json.load(response)

        assert list(wait_until(tags)["run"]) == ["loss"]
        cluster.cli("kill", ref)
        wait_until(lambda: containers_of(cluster) == [])
