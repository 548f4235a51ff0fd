"""Job, CronJob, JobSet and Pod, through kubectl."""

from kubectl import Kubectl
from manifests import manifest


def test_what_kubectl_creates_runs_and_can_be_waited_for(new_cluster, pods, tmp_path):
    kubectl = Kubectl(new_cluster(), tmp_path)
    image = f"--image={pods.image}"
    kubectl("create cronjob nightly --schedule=@yearly", image, "--", "echo", "fired")
    kubectl("create job now --from=cronjob/nightly")
    kubectl("run alone --restart=Never", image, "--", "false")
    template = pods.template("grep set-w-1-0.set /etc/hosts")
    workers = {"name": "w", "replicas": 2, "template": {"spec": {"template": template}}}
    spec = {"replicatedJobs": [workers]}
    kubectl.apply(manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "set", spec=spec))
    kubectl.wait("job/now", "condition=Complete")
    assert kubectl("logs job/now") == "fired\n"
    kubectl.wait("pod/alone", "jsonpath={.status.phase}=Failed")
    kubectl.wait("jobset/set", "condition=Completed")
    assert kubectl("get pods -o name -l jobset.sigs.k8s.io/job-index=1") == "pod/set-w-1-0\n"
