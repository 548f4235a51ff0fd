"""Searches over scripts that know nothing of Drover."""

import csv
import json

import pytest
import yaml
from det import PROGRAMS
from event_files import scalar
from harness import until_exists, wait_until
from rpc import Api, Code


def sweep(cluster, flags, *command):
    result = cluster.cli("sweep", "--detach", *flags.split(), "--", *command)
    return result.stdout.strip()


def values(cluster, ref, name="val_loss"):
    points = Api(cluster)("ListMetrics", job_id=int(ref.split("/")[1])).points
    return [(each.step, each.values[name]) for each in points if name in each.values]


def test_a_sweep_sets_flags_reads_the_output_and_names_the_best(cluster, tmp_path):
    (tmp_path / "train.sh").write_text('echo "got <$2>"; echo "epoch 1: val_loss=$1"')
    hostile = "a b;$(touch hacked)"
    flags = ["--param", "net.x=3,1,2", "--param", f"note={hostile}", "--metric", "val_loss"]
    command = ["--context", tmp_path, "--", "sh", "train.sh", "{{net.x}}", "{{note}}"]
    output = cluster.cli("sweep", *flags, *command).stdout
    ref = output.split()[0]
    best = f"job/{cluster.show(ref)['best_job_id']}"
    assert f"Best trial {best}" in " ".join(output.split())
    assert f"got <{hostile}>" in cluster.logs(best) and values(cluster, best) == [(1, 1)]

    table = cluster.cli("compare", ref, "--sort", "val_loss", "--where", "net.x<3", "-o", "csv")
    rows = list(csv.DictReader(table.stdout.splitlines()))
    assert [(row["net.x"], float(row["val_loss"])) for row in rows] == [("1", 1), ("2", 2)]

    file = cluster.cli("sweep", "--print", *flags, *command).stdout
    assert yaml.safe_load(file)["hyperparameters"]["net"]["x"]["vals"] == [3, 1, 2]
    again = cluster.cli("apply", "-f", "-", "--context", tmp_path, input=file).stdout.strip()
    assert cluster.finish(again)["best_value"] == 1


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--param lr=1,2 -- echo {{lrr}}", "there is no --param lrr; did you mean lr"),
        ("--param lr=1,2 -- echo", "never uses the parameter lr"),
        ("--param lr=log:-5:-1 -- echo {{lr}}", "values and not exponents"),
        ("--param lr=0.1:1 -- echo {{lr}}", "uniform:LOW:HIGH"),
        ("--param lr=uniform(0,1) -- echo {{lr}}", "uniform:LOW:HIGH"),
        ("--param lr=1,2 --metric-pattern loss -- echo {{lr}}", "needs a group"),
    ],
)
def test_a_sweep_that_would_mislead_is_refused(cluster, flags, error):
    assert error in cluster.refusal("sweep", "--metric", "loss", *flags.split())


def test_usual_slips_are_pointed_out(cluster, tmp_path):
    (tmp_path / "train.sh").touch()
    flags = "--param x=1,2 --metric val_acc --early-stop -- echo train.sh val_acc={{x}}"
    result = cluster.cli("sweep", *flags.split(), cwd=tmp_path)
    assert "pass --maximize" in result.stderr and "with --context" in result.stderr
    assert [each["trial"]["hparams"]["x"] for each in cluster.trials(result.stdout.split()[0])] in (
        [1, 2],
        [2, 1],
    )
    baseline = cluster.submit("echo val_loss=3", "--metric", "val_loss")
    cluster.complete(baseline)
    assert values(cluster, baseline) == [(1, 3)]


def test_a_sweep_whose_metric_never_appears_says_so(cluster):
    ref = sweep(cluster, "--param x=1 --metric val_los", "echo", "val_loss={{x}}")
    shown = cluster.finish(ref)
    assert shown["phase"] == "failed" and "val_los" in shown["reason"]


def test_a_followed_sweep_shows_why_its_first_trial_failed(cluster):
    flags = ["--param", "x=1,2,3", "--metric", "loss"]
    script = "seq 100 120; echo No module named torch >&2; exit {{x}}"
    result = cluster.cli("sweep", *flags, "--", "sh", "-c", script, check=False)
    assert result.returncode == 1
    assert result.stdout.count("\n120\nNo module named torch\n") == 1
    assert "\n100\n" not in result.stdout


def test_a_file_has_placeholders_in_its_entry_point_and_variables(cluster):
    ref = cluster.apply(
        "echo {{a.b}} \"$V\" '{{.Id}} {{other}}'; echo loss=1",
        hyperparameters={"a": {"b": "x; y"}, "c": True},
        environment={"environment_variables": ["V=is {{c}}"]},
        metrics={"from_output": True},
    )
    cluster.complete(ref)
    assert cluster.logs(ref).startswith("x; y is true {{.Id}} {{other}}\n")


def test_event_files_are_read_once_across_restarts_and_a_pause(new_cluster, tmp_path):
    cluster = new_cluster()
    for step in (1, 2, 3):
        (tmp_path / f"{step}").write_bytes(scalar(step, "Loss/val", 1 / 2**step))
    write = f"cat {tmp_path}/%d >> runs/events.out.tfevents.$DROVER_ATTEMPT"
    script = f"""if [ -e runs ]; then {write % 3}; exit; fi; mkdir runs; {write % 1}
        {until_exists(tmp_path / "go")}; {write % 2}; touch {tmp_path}/written; sleep 999"""
    ref = sweep(cluster, "--param x=1 --reads-hparams --metric val_loss", "sh", "-c", script)
    wait_until(lambda: cluster.trials(ref) and values(cluster, "job/1"))
    cluster.kill("master", "agent-1")
    (tmp_path / "go").touch()
    wait_until((tmp_path / "written").exists)
    cluster.up()
    wait_until(lambda: len(values(cluster, "job/1")) >= 2)
    cluster.cli("pause", ref)
    cluster.await_phase("job/1", "paused")
    cluster.cli("resume", ref)
    cluster.complete(ref)
    assert values(cluster, "job/1") == [(1, 0.5), (2, 0.25), (3, 0.125)]
    assert cluster.show(ref)["best_value"] == 0.125


def test_a_plain_job_gets_curves_from_its_output_folder(cluster, tmp_path):
    (tmp_path / "good").write_bytes(scalar(4, "loss", 2))
    script = f"""cd $DROVER_OUTPUT_DIR; cp {tmp_path}/good events.out.tfevents.1
        yes | head -c 9999 > events.out.tfevents.2"""
    ref = cluster.submit(script)
    cluster.complete(ref)
    assert values(cluster, ref, "loss") == [(4, 2)]
    assert '"events.out.tfevents.2" cannot be read' in cluster.logs(ref)


def test_scalars_that_are_tensors_are_read_as_keras_writes_them(cluster):
    code = "from tensorboard.summary import Writer; w = Writer('logs/validation')"
    code += "; w.add_scalar('epoch_loss', {{x}}, 7); w.close()"
    ref = sweep(cluster, "--param x=0.3 --metric val_loss", PROGRAMS / "python", "-c", code)
    cluster.complete(ref)
    assert values(cluster, cluster.trials(ref)[0]["ref"]) == [(7, 0.3)]


def test_early_stopping_ends_the_weak_and_a_search_takes_more_trials(cluster, tmp_path):
    # The first trial is the best, and the only one that ends by itself.
    script = f"""echo val_loss=$DROVER_JOB_ID {{{{x}}}}; mkdir {tmp_path}/first || sleep 999"""
    flags = "--param x=uniform:0:1 --metric val_loss --trials 3 --early-stop --max-concurrent 1"
    ref = sweep(cluster, flags, "sh", "-c", script)
    assert cluster.finish(ref)["trials_stopped_early"] == 2
    cluster.cli("continue", ref, "--trials", 2)
    assert cluster.finish(ref)["trials_stopped_early"] == 4
    assert len({each["trial"]["hparams"]["x"] for each in cluster.trials(ref)}) == 5


def test_pbt_goes_on_from_the_files_of_the_best(cluster):
    script = "echo {{generation}} {{x}} >> history; echo val_loss={{x}}"
    flags = "--param x=uniform:0:1 --metric val_loss --searcher pbt --population 2 --trials 4"
    ref = sweep(cluster, flags, "sh", "-c", script)
    cluster.complete(ref)
    trials = cluster.trials(ref)
    best = min(each["trial"]["hparams"]["x"] for each in trials[:2])
    for child in trials[2:]:
        history = cluster.cli("cp", f"{child['ref']}:history", "-").stdout.split()
        assert list(map(float, history)) == [1, best, 2, child["trial"]["hparams"]["x"]]


def test_only_its_owner_adds_trials_to_an_external_search(new_cluster):
    cluster = new_cluster()
    ann = cluster.add_user("ann")
    ref = ann.apply(
        "echo loss={{x}}; [ {{x}} = 1 ] || sleep 999",
        searcher={"name": "external", "max_trials": 9},
        hyperparameters={"x": {"type": "int", "minval": 1, "maxval": 9}},
        metrics={"from_output": True},
    )
    requests = [{"experiment_id": 1, "hparams_json": json.dumps({"x": x})} for x in (1, 2)]
    assert Api(cluster).code("AddTrial", **requests[0]) == Code.PERMISSION_DENIED
    for number in (1, 2, 1, 2):
        added = Api(cluster, ann.token)("AddTrial", key=f"\0{number}", **requests[number - 1])
        assert added.id == number
    cluster.complete("job/1")
    cluster.kill("master")
    cluster.up()
    ann.cli("complete", ref)
    assert cluster.show(ref)["phase"] == "running"
    ann.cli("complete", "job/2")
    cluster.complete(ref)
    assert cluster.show(ref)["best_value"] == 1
