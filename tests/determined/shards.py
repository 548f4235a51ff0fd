"""Each worker saves its shard and fails. After the restart, each reads all of them."""

import determined as det
import torch.distributed

torch.distributed.init_process_group("gloo")
info = det.get_cluster_info()
with det.core.init(distributed=det.core.DistributedContext.from_torch_distributed()) as context:
    rank = context.distributed.rank
    if info.latest_checkpoint is None:
        with context.checkpoint.store_path({"steps_completed": 1}, shard=True) as (path, _):
            (path / f"shard-{rank}").write_text(info.agent_id)
        context.distributed.allgather(None)
        raise SystemExit(1)
    with context.checkpoint.restore_path(info.latest_checkpoint) as path:
        shards = sorted(file.read_text() for file in path.glob("shard-*"))
    print("gathered", context.distributed.allgather(rank), "from", *shards)
