"""Uses the training operator's SDK, and the Kubernetes client under it. Usage: training.py JOB"""

import json
import sys

from kubeflow.training import TrainingClient
from kubernetes import client, stream, watch

training = TrainingClient(job_kind="PyTorchJob", namespace="default")
core = training.core_api
client.CustomObjectsApi().create_namespaced_custom_object(
    "kubeflow.org", "v1", "default", "pytorchjobs", json.loads(sys.argv[1])
)
training.wait_for_job_conditions("sdk", expected_conditions={"Running"}, polling_interval=1)
assert training.get_job_pod_names("sdk", is_master=True) == ["sdk-master-0"]
assert training.get_job_pod_names("sdk", replica_type="worker", replica_index=0) == ["sdk-worker-0"]

for event in watch.Watch().stream(core.list_namespaced_pod, "default"):
    found = event["object"]
    if found.metadata.name == "sdk-master-0" and found.status.conditions[-1].status == "True":
        break
pod = {"name": "sdk-master-0", "namespace": "default"}
other = client.CoreV1Api()
forward = stream.portforward(other.connect_get_namespaced_pod_portforward, **pod, ports="8000")
connection = forward.socket(8000)
connection.sendall(b"GET /hostname HTTP/1.0\r\n\r\n")
assert connection.makefile("rb").read().endswith(b"sdk-master-0\n")
command = ["sh", "-c", "echo $RANK; touch /tmp/go"]
said = stream.stream(other.connect_get_namespaced_pod_exec, **pod, command=command, stdout=True)
assert said.strip() == "0", said

job = training.wait_for_job_conditions("sdk", polling_interval=1)
assert job.status.replica_statuses["Master"].succeeded == 1
logs, events = training.get_job_logs("sdk", verbose=True)
assert logs["sdk-master-0"].endswith("done\n") and sorted(events) == [
    "pod/sdk-master-0",
    "pytorchjob/sdk",
]
assert [each.metadata.name for each in training.list_jobs()] == ["sdk"]
assert [node.metadata.name for node in core.list_node().items] == ["agent-1"]
assert "default" in [each.metadata.name for each in core.list_namespace().items]
assert client.VersionApi().get_code().major == "1"
training.delete_job("sdk")
assert training.list_jobs() == []
