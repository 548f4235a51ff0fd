"""Other people's manifests, with a probe in the place of each image and command."""

import json

import pytest
import yaml
from containers import derived_image
from harness import ROOT, execute, wait_until
from manifests import apply, core, manifest

CORPUS = ROOT.parent / "shared" / "corpus" / "kubeflow-volcano"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="there is no corpus of manifests")

# It prints what it was given. Initializers then end, and what has a readiness probe listens.
PROBE = r"""#!/bin/sh
env; echo "hostname=$(hostname)"; echo "uid=$(id -u)"; echo "pwd=$PWD"; echo "words=$*"
for file in /etc/mpi/* /etc/volcano/* /root/.ssh/* /home/*/.ssh/*; do
  [ -f $file ] && echo "$file=$(head -n 9 $file | tr '\n' ,)"
done
awk '{print "mount " $2 "=yes"}' /proc/mounts
for name in $(grep -o '[^ ]*[.]svc ' /etc/hosts); do
  echo "name $name=$(ping -c1 -W1 $name 2>&1 | grep -om1 '[(][0-9.]\+')" &
done; wait
echo probed=yes
case $DROVER_ROLE in *initializer) exit;; esac
exec httpd -f -p 2222
"""
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----"


def tf_config(job, space, task, **counts):
    cluster = {
        role: [f"{job}-{role}-{i}.{space}.svc:2222" for i in range(count)]
        for role, count in counts.items()
    }
    task = {"type": task[0], "index": task[1]}
    return {"cluster": cluster, "task": task, "environment": "cloud"}


def torch(job, nodes):
    return {
        f"{job}-node-0-{nodes - 1}": {
            "PET_NNODES": str(nodes),
            "PET_NODE_RANK": str(nodes - 1),
            "PET_MASTER_ADDR": f"{job}-node-0-0.{job}",
            "PET_MASTER_PORT": "29500",
        }
    }


def pytorch(job):
    common = {"MASTER_ADDR": f"{job}-master-0", "MASTER_PORT": "23456", "WORLD_SIZE": "2"}
    return {f"{job}-master-0": common | {"RANK": "0"}, f"{job}-worker-0": common | {"RANK": "1"}}


def volcano_mpi(job):
    hosts = f"{job}-mpiworker-0.{job},{job}-mpiworker-1.{job}"
    given = {"/etc/volcano/mpiworker.host": hosts, "VC_MPIWORKER_HOSTS": hosts, "pwd": "/home"}
    return {f"{job}-mpimaster-0": given | {"/root/.ssh/id_rsa": [KEY]}}


E2E = "dist-mnist-for-e2e-test"
# For each file: how many pods run, and what some of them are given. A list holds parts of a value.
# "*" stands for the name of a cron's job. A runtime is used by a TrainJob "t".
EXPECTED = {
    "clusterruntime-deepspeed-mpi": (
        2,
        {
            "t-launcher-0-0": {
                "/etc/mpi/hostfile": "t-launcher-0-0.t slots=1,t-node-0-0.t slots=1,",
                "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
                "/home/mpiuser/.ssh/id_rsa": [KEY],
                "uid": "1000",
            },
            "t-node-0-0": {"/home/mpiuser/.ssh/authorized_keys": ["ssh-ed25519 "]},
        },
    ),
    "clusterruntime-jax": (
        2,
        {
            "t-node-0-1": {
                "JAX_NUM_PROCESSES": "2",
                "JAX_PROCESS_ID": "1",
                "JAX_COORDINATOR_ADDRESS": "t-node-0-0.t:29500",
            }
        },
    ),
    "clusterruntime-torch-v2.1": (2, torch("t", 2)),
    "clusterruntime-torch": (2, torch("t", 2)),
    "clusterruntime-torchtune-llama-1b": (
        3,
        {
            "t-model-initializer-0-0": {"STORAGE_URI": ["hf://"], "mount /workspace": "yes"},
            "t-node-0-0": {
                "words": ["--rdzv_endpoint=t-node-0-0.t:29500", "full_finetune_distributed"],
                "PET_NODE_RANK": "0",
                "mount /workspace": "yes",
            },
        },
    ),
    "cron-mpijob": (
        3,
        {"*-launcher": {"/etc/mpi/hostfile": "*-worker-0 slots=1,*-worker-1 slots=1,"}},
    ),
    "cron-tfjob": (
        3,
        {"*-ps-0": {"TF_CONFIG": tf_config("*", "default", ("ps", 0), ps=1, worker=2)}},
    ),
    "mpijob-v1-horovod-mnist": (
        3,
        {
            "tensorflow-mnist-launcher": {
                "/etc/mpi/hostfile": ["tensorflow-mnist-worker-1 slots=1,"],
                "OMPI_MCA_plm_rsh_agent": "/etc/mpi/kubexec.sh",
                "/etc/mpi/kubexec.sh": ["#!/bin/sh"],
            }
        },
    ),
    "mpijob-v2beta1-pi": (
        3,
        {
            "pi-launcher": {
                "/etc/mpi/hostfile": ["pi-worker-1.pi.default.svc slots=1,"],
                "K_MPI_JOB_ROLE": "launcher",
                "/home/mpiuser/.ssh/id_rsa": [KEY],
                "name pi-worker-1.pi.default.svc": ["10.213."],
            },
            "pi-worker-1": {"K_MPI_JOB_ROLE": "worker", "uid": "1000"},
        },
    ),
    "pytorchjob-elastic-imagenet": (
        3,
        {
            "elastic-example-imagenet-worker-2": {
                "PET_NNODES": "1:3",
                "PET_RDZV_BACKEND": "c10d",
                "PET_RDZV_ENDPOINT": "elastic-example-imagenet-worker-0:23456",
                "PET_MAX_RESTARTS": "100",
                "LOGLEVEL": "DEBUG",
            }
        },
    ),
    "pytorchjob-mnist-nccl": (2, pytorch("pytorch-dist-mnist-nccl")),
    "pytorchjob-simple": (2, pytorch("pytorch-simple")),
    "tfjob-v1-dist-mnist": (
        4,
        {
            f"{E2E}-worker-1": {
                "TF_CONFIG": tf_config(E2E, "default", ("worker", 1), chief=1, ps=1, worker=2)
            }
        },
    ),
    "tfjob-v1-flat-policy-keras": (
        2,
        {
            "multi-worker-worker-0": {
                "TF_CONFIG": tf_config("multi-worker", "default", ("worker", 0), worker=2),
                "mount /train": "yes",
                "DROVER_SLOTS": "1",
            }
        },
    ),
    "tfjob-v1-simple": (
        2,
        {
            "tfjob-simple-worker-1": {
                "TF_CONFIG": tf_config("tfjob-simple", "kubeflow", ("worker", 1), worker=2),
                "name tfjob-simple-worker-0.kubeflow.svc": ["10.213."],
            }
        },
    ),
    "tfjob-v1beta2-dist-mnist": (
        6,
        {f"{E2E}-ps-1": {"TF_CONFIG": tf_config(E2E, "default", ("ps", 1), ps=2, worker=4)}},
    ),
    "tfjob-v1beta2-summaries-pvc": (1, {"mnist-worker-0": {"mount /train": "yes"}}),
    "trainjob-multi-node": (3, torch("multi-node-example", 3)),
    "trainjob-runtime-patches": (
        2,
        {
            "runtime-patches-example-node-0-1": {
                "CUSTOM_VAR": "custom-value",
                "PET_NPROC_PER_NODE": "2",
                "DROVER_AGENT": "training",
            }
        },
    ),
    "trainjob-with-namespaced-runtime-multi-step": (
        3,
        torch("multi-step-example", 2)
        | {"multi-step-example-dataset-initializer-0-0": {"STORAGE_URI": "hf://tatsu-lab/alpaca"}},
    ),
    "volcano-cronjob": (1, {"*-task-1-0": {}}),
    "volcano-job-basic": (
        6,
        {
            "test-job-default-nginx-5": {
                "VK_TASK_INDEX": "5",
                "VC_DEFAULT_NGINX_NUM": "6",
                "/root/.ssh/config": ["Host test-job-default-nginx-0,"],
            }
        },
    ),
    "volcano-job-depends-on": (11, {"job-job-nginx3-4": {}}),
    "volcano-job-framework-plugin": (
        3,
        {"test-job-plugin-default-nginx-2": {"/home/user/.ssh/id_rsa": [KEY]}},
    ),
    "volcano-job-mindspore-gpu": (3, volcano_mpi("mindspore-gpu")),
    "volcano-job-mpi-ssh-svc": (3, volcano_mpi("lm-mpi-job")),
    "volcano-job-paddle-ctr": (
        4,
        {
            "ctr-volcano-pserver-1": {
                "POD_NAME": "ctr-volcano-pserver-1",
                "POD_IP": "10.213.0.2",
                "NAMESPACE": "default",
                "mount /mnt/seqdata": "yes",
            }
        },
    ),
    "volcano-job-tf-dist-mnist": (
        3,
        {
            "tensorflow-dist-mnist-worker-1": {
                "VK_TASK_INDEX": "1",
                "/etc/volcano/ps.host": "tensorflow-dist-mnist-ps-0.tensorflow-dist-mnist",
            }
        },
    ),
    "volcano-jobs-hierarchical": (24, {"sci-dev-job-default-nginx-5": {"VC_TASK_INDEX": "5"}}),
}
PREREQUISITES = {
    "trainjob-multi-node": "clusterruntime-torch",
    "trainjob-runtime-patches": "clusterruntime-torch",
    "volcano-jobs-hierarchical": "volcano-queues-hierarchical",
}


def load(name):
    return [each for each in yaml.safe_load_all((CORPUS / f"{name}.yaml").read_text()) if each]


def swap(value, image, folder):
    """Changes images and commands, and whatever would touch this machine or take minutes."""
    if isinstance(value, list):
        return [swap(item, image, folder) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: swap(item, image, folder) for key, item in value.items()}
    if "image" in value:
        value |= {"image": image, "imagePullPolicy": "Never"}
    # The torchtune plugin rewrites this one, and the probe's image has it.
    if ("image" in value or "command" in value) and value.get("command", [""])[0] != "tune":
        value["command"] = ["probe"]
    if "hostPath" in value:
        value["hostPath"]["path"] = str(folder)
    if "schedule" in value:
        value["schedule"] = "@every 1s"
    if "initialDelaySeconds" in value:
        value["initialDelaySeconds"] = 0
    return value


def with_what_it_needs(name):
    documents = load(name)
    if name in PREREQUISITES:
        documents += load(PREREQUISITES[name])
    if name.startswith("clusterruntime"):
        trainer = {"command": ["tune", "run"]} if "tune" in name else {"numNodes": 2}
        spec = {"runtimeRef": {"name": documents[0]["metadata"]["name"]}, "trainer": trainer}
        documents.append(manifest(documents[0]["apiVersion"], "TrainJob", "t", spec=spec))
    for claim, space in [("strategy-volume", "default"), ("tfevent-volume", "kubeflow")]:
        metadata = {"name": claim, "namespace": space}
        documents.append(core("PersistentVolumeClaim", claim, metadata=metadata))
    return documents


def reports(cluster):
    found = {}
    for job in cluster.json("list", "jobs"):
        assert job["phase"] in ("queued", "running"), cluster.show(job["ref"])
        for rank in range(len(job["tasks"])):
            lines = cluster.logs(job["ref"], rank).splitlines()
            given = dict(line.split("=", 1) for line in lines if "=" in line)
            if "probed" in given:
                found[given["hostname"]] = given
    return found


def test_every_file_is_valid_but_the_invalid_one():
    files = {path.stem for path in CORPUS.glob("*.yaml")}
    invalid = "invalid-volcano-job-duplicate-task-name"
    assert files == {*EXPECTED, *PREREQUISITES.values(), invalid}
    execute("drover", "validate", *(CORPUS / f"{name}.yaml" for name in files - {invalid}))
    result = execute("drover", "validate", CORPUS / f"{invalid}.yaml", check=False)
    assert result.returncode == 1 and "duplicated task name task-1" in result.stderr


@pytest.fixture(scope="module")
def probe(pods):
    with derived_image(pods.image, {"/bin/probe": PROBE, "/bin/tune": PROBE}) as name:
        yield name


# One of each kind. The others run with --full.
QUICK = {
    "cron-tfjob",
    "mpijob-v2beta1-pi",
    "pytorchjob-simple",
    "tfjob-v1-dist-mnist",
    "trainjob-multi-node",
    "volcano-cronjob",
    "volcano-job-mpi-ssh-svc",
}
assert EXPECTED.keys() >= QUICK


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.full) for name in EXPECTED],
)
def test_its_pods_get_what_they_expect(new_cluster, probe, tmp_path, name):
    cluster = new_cluster(agents=0)
    size = {"cpu_slots": 8, "cpus": 64, "memory": "256GiB"}
    cluster.add_agent("plain", **size)
    marks = {"labels": {"node-type": "training"}, "taints": ["training-workload=true"]}
    cluster.add_agent("training", **size, **marks)
    apply(cluster, *swap(with_what_it_needs(name), probe, tmp_path))
    count, expected = EXPECTED[name]
    found = wait_until(lambda: len(given := reports(cluster)) >= count and given)
    assert len(found) == count
    job = cluster.json("list", "jobs")[0]["name"]
    for host, values in json.loads(json.dumps(expected).replace("*", job)).items():
        given = found[host]
        for key, value in values.items():
            if isinstance(value, list):
                assert all(part in given[key] for part in value), given[key]
            else:
                assert (json.loads(given[key]) if key == "TF_CONFIG" else given[key]) == value
    for given in found.values():
        names = [value for key, value in given.items() if key.startswith("name ")]
        assert names and all(address.startswith("(10.213.") for address in names)
