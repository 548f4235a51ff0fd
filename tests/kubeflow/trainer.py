"""Trains a function on two nodes with Kubeflow Trainer's SDK. Usage: trainer.py [IMAGE]"""

import sys

from kubeflow.trainer import CustomTrainer, TrainerClient


def train():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    print(f"{dist.get_world_size()} ranks add up to {total.item()}")


client = TrainerClient()
assert "torch-distributed" in [runtime.name for runtime in client.list_runtimes()]
image = sys.argv[1] if sys.argv[1:] else None
trainer = CustomTrainer(func=train, num_nodes=2, resources_per_node={"gpu": 1}, image=image)
name = client.train(trainer=trainer)
job = client.wait_for_job_status(name, polling_interval=1)
assert sorted((step.name, step.device, step.device_count) for step in job.steps) == [
    ("node-0", "gpu", "1"),
    ("node-1", "gpu", "1"),
]
assert [each.name for each in client.list_jobs()] == [name]
assert "Scheduled" in [event.reason for event in client.get_job_events(name)]
print(*client.get_job_logs(name, follow=True), sep="\n")
print(*client.get_job_logs(name, step="node-1"), sep="\n")
client.delete_job(name)
assert client.list_jobs() == []
