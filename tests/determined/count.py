"""Counts with the Core API. Usage: count.py STEPS [STEP_TO_WAIT_AT]"""

import os
import sys
import time
from pathlib import Path

import determined as det

info = det.get_cluster_info()
steps, gate = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None
hparams = info.trial.hparams


def save(context, step):
    with context.checkpoint.store_path({"steps_completed": step}) as (path, uuid):
        (path / "step").write_text(str(step))
    assert context.checkpoint.get_metadata(uuid) == {"steps_completed": step}


with det.core.init() as context:
    if hparams.get("x", 0) < 0:
        raise det.InvalidHP()
    start = 0
    if info.latest_checkpoint:
        with context.checkpoint.restore_path(info.latest_checkpoint) as path:
            start = int((path / "step").read_text())
    print("from", start, os.environ["FROM_HOOK"], info.user_data)
    context.train.set_metadata({"started": start})
    for step in range(start + 1, steps + 1):
        loss = hparams.get("x", 0) + 1 / step
        context.train.report_training_metrics(step, {"loss": loss, "odd": float("nan")})
        context.train.report_validation_metrics(step, {"loss": loss, "steps": step})
        context.train.report_metrics("extra", step, {"twice": 2 * step})
        context.train.report_progress(step / steps)
        if step == gate:
            print("waiting")
        while step == gate and not Path(os.environ["GATES"], "go").exists():
            if context.preempt.should_preempt():
                break
            time.sleep(0.05)
        if context.preempt.should_preempt() or step == steps:
            save(context, step)
            break
        time.sleep(hparams.get("pause", 0))
