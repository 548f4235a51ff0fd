"""With a file's name, it goes on training until that file exists."""

import os
import sys

import line
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
parts = dist.get_world_size()
print(f"training in {parts} parts", flush=True)
x, y = map(torch.from_numpy, line.points(dist.get_rank(), parts))
layer = torch.nn.Linear(1, 1)
model = torch.nn.parallel.DistributedDataParallel(layer)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
done = torch.zeros(1)
while not done:
    # Decided before the steps, so that the last world trains for all of them.
    done = torch.tensor(float(all(map(os.path.exists, sys.argv[1:]))))
    dist.broadcast(done, 0)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
line.announce(layer.weight, layer.bias, parts)
