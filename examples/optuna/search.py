"""Optuna chooses the values, and Drover runs the trials. It needs: pip install optuna

Run it from the repository's root, where it searches over examples/script.
"""

import argparse
import time

import drover
import optuna
from optuna.trial import TrialState

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trials", type=int, default=20)
parser.add_argument("--at-once", type=int, default=2)
args = parser.parse_args()

study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=2))
experiment = drover.Client().sweep(
    "python3 train.py --lr {{lr}} --layers {{layers}}",
    {"lr": drover.Log(1e-5, 1e-1), "layers": drover.Int(1, 4)},
    metric="val_loss",
    searcher="external",
    trials=args.trials,
    context="examples/script",
)

running: dict[drover.Job, optuna.Trial] = {}
while running or len(study.trials) < args.trials:
    while len(running) < args.at_once and len(study.trials) < args.trials:
        trial = study.ask()
        trial.suggest_float("lr", 1e-5, 1e-1, log=True)
        trial.suggest_int("layers", 1, 4)
        running[experiment.add_trial(trial.params)] = trial
    time.sleep(0.2)
    for job, trial in list(running.items()):
        phase = job.phase()
        known = study.trials[trial.number].intermediate_values
        for row in job.metrics("validation"):
            if row["step"] not in known:
                trial.report(row["val_loss"], row["step"])
        if phase == "completed":
            study.tell(trial, job.value())
        elif phase in ("failed", "canceled"):
            study.tell(trial, state=TrialState.FAIL)
        elif trial.should_prune():
            job.stop()
            study.tell(trial, state=TrialState.PRUNED)
        else:
            continue
        del running[job]

print(experiment.wait(), "has the best value", study.best_value, "with", study.best_params)
