"""Seeded work for the cluster, and a record of what its clients were told."""

import random
import threading

import grpc
import yaml
from client import Client
from drover.v1 import job_pb2
from lab import IMAGE, SHARED
from manifests import Pods, cron, tfjob, vcjob
from rpc import Code

UNFINISHED = [p for n, p in job_pb2.Phase.items() if n[6:] in ("QUEUED", "RUNNING") or "ING" in n]
MOST_UNFINISHED = 24
MOUNT = {"host_path": str(SHARED), "container_path": str(SHARED)}
VOLUME = {"volumes": [{"name": "shared", "hostPath": {"path": str(SHARED)}}]}
VOLUME_MOUNTS = [{"name": "shared", "mountPath": str(SHARED)}]


class Load:
    def __init__(self, lab, seed):
        self.call = Client(lab)
        self.asker = Client(lab)
        self.dice = random.Random(f"{seed} load")
        self.over = threading.Event()
        self.submissions = []
        self.orders = []
        self.explanations = []
        self.refusals = []
        self.cron = None
        self.names = []

    def unfinished(self, call):
        return call("ListJobs", filter={"phases": UNFINISHED}).jobs

    def submit(self):
        """For a thread. Every kind comes in the first round."""
        kinds = [self.plain] * 14 + [self.array, self.gang, self.gang, self.search]
        kinds += [self.container, self.container, self.pods, self.next_cron, self.misspelt]
        while not self.over.is_set():
            for kind in self.dice.sample(kinds, len(kinds)):
                while len(self.unfinished(self.call)) >= MOST_UNFINISHED:
                    if self.over.wait(0.2):
                        return
                word = f"w{len(self.submissions) + len(self.refusals)}"
                steps = self.dice.choice([1, 3, 6, 6, 12, 40])
                code = self.dice.choice([0, 0, 0, 0, 0, 3])
                self.plan = {"word": word, "kind": kind.__name__, "code": code}
                kind(word, f"exec sh {SHARED}/task.sh {word} {steps} {code}")
                if self.over.wait(0.15):
                    return
            self.free_names()

    def free_names(self):
        """They stay in the master's memory until they are deleted, which would look like a leak."""
        busy = {job.name.split("-")[0] for job in self.unfinished(self.call)}
        while len(self.names) > 6 and self.names[0].rsplit("/", 1)[1] not in busy:
            try:
                self.call("DeleteObject", key=self.names.pop(0))
            except grpc.RpcError as error:
                if error.code() != Code.NOT_FOUND:  # An answer was lost.
                    raise

    def ask(self):
        """For a thread."""
        while not self.over.wait(0.5):
            for job in self.unfinished(self.asker)[-2:]:
                answer = self.asker("Explain", reference=f"job/{job.id}")
                self.explanations.append(answer.explanation)

    def send(self, method, jobs=1, tasks=1, **fields):
        """It sends some twice, as a client that has missed the answer would."""
        answers = [
            list(self.call(method, idempotency_key=self.plan["word"], **fields).references)
            for _ in range(self.dice.choice([1, 1, 2]))
        ]
        self.submissions.append(self.plan | {"answers": answers, "jobs": jobs, "tasks": tasks})
        return answers[0][-1]

    def apply(self, document, **counts):
        return self.send("Apply", content=yaml.safe_dump(document).encode(), **counts)

    def order(self, reference, action):
        try:
            phase = self.call("Control", reference=reference, action=f"ACTION_{action}").phase
        except grpc.RpcError as error:
            if error.code() != Code.FAILED_PRECONDITION:
                raise
            phase = 0
        told = job_pb2.Phase.Name(phase)[6:].lower()
        self.orders.append({"reference": reference, "action": action, "phase": told})

    def spec(self, word, script, container=None, replicas=1, slots=1, **keys):
        container = {"command": ["sh", "-c", script]} | (container or {})
        role = {"container": container, "replicas": replicas, "resources": {"slots": slots}}
        return {"name": word, "roles": [role], "grace_period": {"seconds": 3}} | keys

    def plain(self, word, script):
        spec = self.spec(word, script, priority=self.dice.choice([10, 42, 42]))
        reference = self.send("SubmitJob", spec=spec)
        for action in self.dice.choice([[]] * 8 + [["CANCEL"], ["PAUSE", "RESUME"]]):
            self.order(reference, action)

    def array(self, word, script):
        spec = self.spec(word, script, priority=80, preemptible=True)
        self.send("SubmitJob", spec=spec, array_size=4, jobs=4)

    def gang(self, word, script):
        spec = self.spec(word, script, replicas=3, slots=2, priority=20)
        self.send("SubmitJob", spec=spec, tasks=3)

    def container(self, word, script):
        self.send("SubmitJob", spec=self.spec(word, script, {"image": IMAGE, "mounts": [MOUNT]}))

    def pods(self, word, script):
        task = Pods(IMAGE).task(script, replicas=2, pod=VOLUME, volumeMounts=VOLUME_MOUNTS)
        self.plan["code"] = None
        self.apply(vcjob(word, task), tasks=2)
        self.names.append(f"vcjob/{word}")

    def search(self, word, script, **keys):
        searcher = {"name": "async_halving", "metric": "loss", "time_metric": "step"}
        searcher |= {"max_time": 8, "num_rungs": 2, "max_trials": 5, "max_concurrent_trials": 3}
        self.plan["code"] = None
        experiment = {"name": word, "entrypoint": script, "searcher": searcher, "max_restarts": 1}
        self.apply(experiment | keys, jobs=5)

    def misspelt(self, word, script):
        try:
            self.search(word, script, max_restrats=1)
            message = ""
        except grpc.RpcError as error:
            message = error.details()
        self.refusals.append({"word": word, "key": "max_restrats", "message": message})

    def next_cron(self, word, script):
        role = Pods(IMAGE).role(script, "tensorflow", pod=VOLUME, volumeMounts=VOLUME_MOUNTS)
        self.pause_cron()
        self.plan["code"] = None
        workload = tfjob("", {"Worker": role})
        self.cron = self.apply(
            cron(word, "@every 6s", workload, concurrencyPolicy="Forbid"), jobs=None
        )
        self.names.append(self.cron)

    def pause_cron(self):
        if self.cron:
            self.order(self.cron, "PAUSE")
