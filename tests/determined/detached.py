"""Counts away from the cluster. Usage: detached.py FOLDER STEPS [fail]"""

import sys

from determined.experimental import core_v2

names = {"external_experiment_id": "mine", "external_trial_id": "first"}
config = core_v2.Config(name="detached", hparams={"x": 1}, **names)
core_v2.init(config=config, checkpoint_storage=sys.argv[1])
start, steps = core_v2.info.trial._steps_completed, int(sys.argv[2])
print("from", start)
for step in range(start + 1, steps + 1):
    core_v2.train.report_validation_metrics(step, {"loss": 1 / step, "word": "dropped"})
with core_v2.checkpoint.store_path({"steps_completed": steps}) as (path, _):
    (path / "step").write_text(str(steps))
if sys.argv[3:]:
    raise RuntimeError("as asked")
core_v2.close()
