"""Tracing a result to its code, and running it again."""

from checkouts import git, make_checkout
from containers import docker


def test_a_job_records_its_checkout_and_its_code_comes_back(new_cluster, tmp_path):
    cluster, folder = new_cluster(), make_checkout(tmp_path / "code")
    ref = cluster.submit("sh run.sh", "--context", folder)
    cluster.complete(ref)
    shown = cluster.cli("show", ref).stdout
    assert f"commit {git(folder, 'rev-parse', 'HEAD')} on tuning" in shown
    assert "with uncommitted changes" in shown
    diff = cluster.cli("code", ref, "--diff").stdout
    assert "+echo new" in diff and "hunter2" not in diff + str(cluster.show(ref))
    assert "https://git.invalid/a.git" in str(cluster.show(ref))
    cluster.cli("code", ref, tmp_path / "back")
    assert (tmp_path / "back/run.sh").read_text() == (folder / "run.sh").read_text()

    other = cluster.add_user("other")
    for words in (["code", ref, "--diff"], ["code", ref, tmp_path / "stolen"], ["rerun", ref]):
        assert "echo new" not in other.refusal(*words)
    assert not other.show(ref)["spec"]["provenance"]["diff"]


def test_a_rerun_has_the_same_code_and_only_what_is_asked_changed(cluster, tmp_path):
    folder = make_checkout(tmp_path / "code")
    ref = cluster.submit("sh run.sh 1", "--context", folder, "--env", "A=a", "--label", "kept")
    (folder / "run.sh").write_text("echo later")
    assert cluster.cli("rerun", ref).stdout == "new 1 a\n"
    assert (
        cluster.cli("rerun", ref, "--env", "A=b", "--", "sh", "run.sh", "2").stdout == "new 2 b\n"
    )
    again = cluster.finish(cluster.cli("rerun", ref, "--slots", 2, "--detach").stdout.strip())
    assert again["spec"]["labels"] == ["kept"] and len(again["attempts"][0]["slots"]) == 2


def test_a_trial_is_rerun_with_another_hyperparameter_and_compared(cluster):
    script = "echo {{a}} {{b.c}} $DROVER_SEED; echo loss={{a}}"
    keys = {"hyperparameters": {"a": 1, "b": {"c": 2}}, "metrics": {"from_output": True}}
    ref = cluster.apply(script, **keys)
    cluster.complete(ref)
    assert "did you mean b.c" in cluster.refusal("rerun", ref, "--param", "b.d=3")
    again = cluster.cli("rerun", ref, "--param", "a=5", "--detach").stdout.strip()
    plain = cluster.cli("run", "--detach", "--", "true", "--a", "7").stdout.strip()
    cluster.complete(again, plain)
    assert cluster.logs(again).split()[:3] == ["5", *cluster.logs(ref).split()[1:3]]
    runs = cluster.json("compare", ref, again, plain)
    found = [(run["hparams"]["a"], run["metrics"].get("validation/loss")) for run in runs]
    assert found == [(1, 1), (5, 5), (7, None)]
    assert f"B {again}" in cluster.cli("compare", ref, again, "--curve", "loss").stdout


def test_an_attempt_records_the_image_that_ran(cluster, image):
    ref = cluster.submit("true", "--image", image)
    cluster.complete(ref)
    assert docker("inspect", "--format", "{{.Id}}", image) in cluster.cli("show", ref).stdout
