"""What tests/hardware/run.sh has Drover run.

Usage: check.py count|matmul|identify|fault|all-reduce
"""

import os
import subprocess
import sys
import time
import types

import torch
import torch.distributed as dist

if sys.argv[1] == "count":
    # A task must not get at the other GPUs by choosing its own.
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    print("GPUs:", torch.cuda.device_count() if torch.cuda.is_available() else 0)
elif sys.argv[1] == "matmul":
    ones = torch.ones(1024, 1024, device="cuda")
    print("product:", int((ones @ ones).min()))
elif sys.argv[1] == "identify":
    uuid = f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    # As vLLM does, take the number to be the driver's too.
    index = int(os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    query = ["nvidia-smi", f"--id={index}", "--query-gpu=uuid", "--format=csv,noheader"]
    assert subprocess.check_output(query, text=True).strip() == uuid
    print(uuid)
    time.sleep(10)
elif sys.argv[1] == "fault":
    stale = torch.ones(1 << 28, device="cuda")
    view = torch.as_tensor(
        types.SimpleNamespace(__cuda_array_interface__=stale.__cuda_array_interface__),
        device="cuda",
    )
    del stale
    torch.cuda.empty_cache()
    print(view.sum().item())
else:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    values = torch.ones(1 << 24, device="cuda")
    dist.all_reduce(values)
    print("sum:", int(values.min()))
    dist.destroy_process_group()
