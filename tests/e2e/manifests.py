"""Short ways to write manifests."""

import yaml


class Pods:
    """Pod templates whose containers run shell scripts in one image."""

    def __init__(self, image):
        self.image = image

    def container(self, script, name="main", gpus=0, **keys):
        # Kubernetes expands $(NAME) and $$ in a command.
        command = ["sh", "-c", script.replace("$", "$$")]
        limits = {"resources": {"limits": {"nvidia.com/gpu": gpus}}} if gpus else {}
        return {"name": name, "image": self.image, "command": command} | limits | keys

    def template(self, script, name="main", pod=None, **keys):
        usual = {"containers": [self.container(script, name, **keys)]}
        return {"spec": usual | {"terminationGracePeriodSeconds": 1} | (pod or {})}

    def role(self, script, name, replicas=1, restart="Never", **keys):
        template = self.template(script, name, **keys)
        return {"replicas": replicas, "restartPolicy": restart, "template": template}

    def task(self, script, name="main", replicas=1, pod=None, task=None, **keys):
        template = self.template(script, pod={"restartPolicy": "Never"} | (pod or {}), **keys)
        return {"name": name, "replicas": replicas, "template": template} | (task or {})


def manifest(api_version, kind, name, **keys):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}} | keys


def core(kind, name, **keys):
    return manifest("v1", kind, name, **keys)


def tfjob(name, roles, **spec):
    return manifest("kubeflow.org/v1", "TFJob", name, spec={"tfReplicaSpecs": roles} | spec)


def pytorchjob(name, roles, **spec):
    spec["pytorchReplicaSpecs"] = roles
    return manifest("kubeflow.org/v1", "PyTorchJob", name, spec=spec)


def mpijob(version, name, roles, **spec):
    spec["mpiReplicaSpecs"] = roles
    return manifest(f"kubeflow.org/{version}", "MPIJob", name, spec=spec)


def vcjob(name, *tasks, **spec):
    return manifest("batch.volcano.sh/v1alpha1", "Job", name, spec={"tasks": list(tasks)} | spec)


def cron(name, schedule, workload, **spec):
    spec |= {"schedule": schedule, "template": {"workload": workload | {"metadata": {}}}}
    return manifest("apps.kubedl.io/v1alpha1", "Cron", name, spec=spec)


def apply(cluster, *documents, flags=()):
    """Returns the last document's reference."""
    text = yaml.safe_dump_all(documents)
    return cluster.cli("apply", "-f", "-", *flags, input=text).stdout.split()[-1]


def refusal(cluster, *documents):
    result = cluster.cli("apply", "-f", "-", input=yaml.safe_dump_all(documents), check=False)
    assert result.returncode == 1
    return result.stderr
