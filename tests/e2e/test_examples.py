"""The examples that do not mention Drover, with the real frameworks."""

import subprocess

import pytest
from environments import conda_environment
from harness import ROOT, clean_environment, wait_until

pytestmark = pytest.mark.full

# For each: its other flags, its metric, its best model, and Python that reads that.
EXAMPLES = {
    "script": ("--epochs 200", "val_loss", "best.pickle", "pickle.load(open('m', 'rb')).coefs_"),
    "lightning": (
        "--epochs 40",
        "val_loss",
        "checkpoints/best.ckpt",
        "torch.load('m')['state_dict']",
    ),
    "trainer": ("--steps 200", "eval_loss", "best", "transformers.AutoModel.from_pretrained('m')"),
}


@pytest.fixture
def programs():
    return conda_environment("frameworks") / "bin"


@pytest.fixture
def real_cluster(new_cluster, programs):
    variables = [f"PATH={programs}:/usr/bin:/bin", "OMP_NUM_THREADS=1", "HF_HUB_OFFLINE=1"]
    config = {
        "task_container_defaults": {"environment_variables": variables},
        "resource_manager": {"scheduler": {"type": "priority", "preemption": True}},
    }
    return new_cluster(slots=1, config=config)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_script_is_swept_preempted_compared_and_fetched(real_cluster, programs, tmp_path, name):
    cluster, folder = real_cluster, ROOT / "examples" / name
    flags, metric, model, load = EXAMPLES[name]
    assert "drover" not in (folder / "train.py").read_text().lower()
    search = f"--param lr=log:1e-5:1e-2 --metric {metric} --trials 4 --early-stop --seed 1 --detach"
    command = f"python train.py --lr {{{{lr}}}} {flags}"
    ref = cluster.cli(
        "sweep", *search.split(), "--context", folder, "--", *command.split()
    ).stdout.strip()

    def steps():
        points = cluster.json("metrics", "job/1")
        return [each["step"] for each in points if metric in each["values"]]

    wait_until(lambda: len(steps()) >= 3)
    cluster.run("true", "--priority", 1)
    cluster.complete("job/1")
    cluster.complete(ref)
    first = cluster.show("job/1")
    assert first["interruptions"] == 1 and first["restarts"] == 0
    assert steps() == sorted(steps()), "it went on where it was"
    assert len(steps()) - len(set(steps())) <= 1, "it repeats no more than it had not saved"
    assert cluster.show(ref)["trials_stopped_early"] > 0

    runs = cluster.json("compare", ref, "--sort", "BEST")
    assert len({run["hparams"]["lr"] for run in runs}) == 4
    assert runs[0]["ref"] == f"job/{cluster.show(ref)['best_job_id']}"
    cluster.cli("cp", f"{ref}:{model}", tmp_path / "m")
    check = f"import {load.split('.')[0]}; assert {load}"
    subprocess.run([programs / "python", "-c", check], cwd=tmp_path, check=True)


def test_optuna_asks_and_tells(real_cluster, programs):
    output = subprocess.check_output(
        [programs / "python", "examples/optuna/search.py", "--trials", "6", "--at-once", "1"],
        cwd=ROOT,
        env=clean_environment(**real_cluster.env, PYTHONPATH=str(ROOT / "clients/python")),
        text=True,
    )
    shown = real_cluster.show("experiment/1")
    assert shown["trials_completed"] == 6 and f"best value {shown['best_value']} " in output
