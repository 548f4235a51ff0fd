"""Fits a linear model to made-up data with DistributedDataParallel, on GPUs or on CPUs.

torchrun --nproc-per-node 2 train.py
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist


def say(text: str) -> None:
    # In one write, so that the lines of a node's processes do not mix.
    print(text + "\n", end="")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank = dist.get_rank()

torch.manual_seed(rank)
inputs = torch.randn(256, 8).to(device)
targets = inputs.sum(dim=1, keepdim=True)

model = torch.nn.Linear(8, 1).to(device)
done = 0
if Path("last.pt").exists():
    weights, done = torch.load("last.pt", map_location=device)
    model.load_state_dict(weights)
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(parallel.parameters(), lr=0.05)
say(f"process {rank} of {dist.get_world_size()} starts after epoch {done}")

for epoch in range(done + 1, args.epochs + 1):
    for batch, wanted in zip(inputs.split(32), targets.split(32), strict=True):
        loss = torch.nn.functional.mse_loss(parallel(batch), wanted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if rank == 0:
        say(f"epoch {epoch}: loss={loss.item():.4f}")
        torch.save((model.state_dict(), epoch), "partial")
        Path("partial").replace("last.pt")

dist.barrier()
dist.destroy_process_group()
