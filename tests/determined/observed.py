"""Profiles itself, raises an alert, and uses the SDK as its owner."""

import time

import determined as det
from determined.experimental import client

with det.core.init(tensorboard_mode=det.core.TensorboardMode.MANUAL) as core:
    trial = client.get_trial(det.get_cluster_info().trial.trial_id)
    core.profiler.on(sampling_interval=0.1, samples_per_report=1)
    while not list(trial.iter_metrics("cpu")):
        time.sleep(0.1)
    core.profiler.off()
    core.alert(title="half way", description="by " + client.whoami().username, level="warn")
