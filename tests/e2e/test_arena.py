"""drover submit, with Arena's flags."""

import pytest
import yaml
from harness import execute
from manifests import apply, core


def submit(cluster, pods, kind, flags, script):
    flags = f"--image {pods.image} --image-pull-policy Never {flags}".split()
    return cluster.cli("submit", kind, *flags, script).stdout.split()[-1]


def printed(kind, flags):
    text = execute("drover", "submit", kind, "--print", *flags.split(), "python a.py").stdout
    execute("drover", "validate", "-", input=text)
    return list(yaml.safe_load_all(text))[-1]


def test_each_role_gets_its_own_flags():
    job = printed(
        "tfjob",
        """--name all --image one:1 --workers 3 --gpus 2 --worker-cpu 4 --worker-memory 1Gi
        --worker-port 3000 --worker-image two:1 --worker-selector disk=ssd --ps 2 --ps-gpus 1
        --ps-cpu 1 --ps-memory 2Gi --ps-image three:1 --chief --chief-cpu 3 --chief-port 3001
        --evaluator --evaluator-memory 3Gi --selector zone=a --rdma --shell bash --toleration all
        --role-sequence p,c,w --priority high --label a=b --annotation c=d --env E=007
        --image-pull-secret hub --running-timeout 2h --ttl-after-finished 1m
        --clean-task-policy None --working-dir /app""",
    )

    def summary(role):
        pod = role["template"]["spec"]
        [main] = pod["containers"]
        limits = {key: str(value) for key, value in main["resources"]["limits"].items()}
        assert main["command"] == ["bash", "-c", "python a.py"] and limits.pop("rdma/hca") == "1"
        assert {"name": "E", "value": "007"} in main["env"] and main["workingDir"] == "/app"
        ports = [int(port["containerPort"]) for port in main.get("ports", [])]
        return role["replicas"], main["image"], limits, ports, pod["nodeSelector"]

    gpu, zone = "nvidia.com/gpu", {"zone": "a"}
    assert {name: summary(role) for name, role in job["spec"]["tfReplicaSpecs"].items()} == {
        "worker": (3, "two:1", {"cpu": "4", "memory": "1Gi", gpu: "2"}, [3000], {"disk": "ssd"}),
        "ps": (2, "three:1", {"cpu": "1", "memory": "2Gi", gpu: "1"}, [], zone),
        "chief": (1, "one:1", {"cpu": "3", gpu: "2"}, [3001], zone),
        "evaluator": (1, "one:1", {"memory": "3Gi", gpu: "2"}, [], zone),
    }
    assert job["metadata"]["annotations"] == {"c": "d", "job-role-sequence": "ps,chief,worker"}
    assert job["spec"]["runPolicy"] == {
        "activeDeadlineSeconds": 7200,
        "ttlSecondsAfterFinished": 60,
        "cleanPodPolicy": "None",
        "backoffLimit": 0,
    }


@pytest.mark.parametrize("kind", ["tfjob", "pytorchjob", "mpijob"])
def test_a_schedule_makes_a_cron_of_any_kind(kind):
    flags = "--name n --image i:1 --workers 2 --schedule @daily --concurrency-policy Forbid"
    spec = printed(kind, f"{flags} --deadline 2040-01-01T00:00:00Z --history-limit 3")["spec"]
    assert spec["template"]["workload"]["kind"].lower() == kind
    assert (spec["concurrencyPolicy"], int(spec["historyLimit"])) == ("Forbid", 3)


@pytest.mark.parametrize(
    "flags, error",
    [
        ("--env A", '--env: "A" has no ='),
        ("--sync-mode git", "--sync-source"),
        ("--worker-memory lots", '"lots" is not a quantity'),
        ("--schedule 61", "schedule"),
        ("--history-limit 3", "--schedule"),
    ],
)
def test_a_bad_flag_is_named(cluster, flags, error):
    flags = f"--name n --image i:1 {flags}".split()
    result = cluster.cli("submit", "tfjob", *flags, "true", check=False)
    assert result.returncode != 0 and error in result.stderr


def test_a_job_gets_its_data_and_config_files(cluster, pods, tmp_path):
    (tmp_path / "settings").write_text("from a file\n")
    (tmp_path / "data").write_text("from the host\n")
    apply(cluster, core("PersistentVolumeClaim", "arena"))
    flags = f"""--name files --workers 2 --data arena:/claim --data-dir {tmp_path}:/host
        --config-file {tmp_path}/settings:/etc/app/settings"""
    script = "cat /etc/app/settings /host/data > /claim/$RANK; echo $WORLD_SIZE $(pwd)"
    ref = submit(cluster, pods, "pytorchjob", flags, script)
    cluster.complete(ref)
    assert cluster.logs(ref, 0) == "2 /root\n"
    assert (cluster.dir / "volumes/default/arena/0").read_text() == "from a file\nfrom the host\n"
