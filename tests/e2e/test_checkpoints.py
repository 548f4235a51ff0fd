"""Checkpoints are whole, the best one is the best, and none goes while something needs it."""

import json

import pytest
from buckets import S3
from environments import conda_environment
from harness import ROOT, own_ports, report, save, until_exists, wait_until
from rpc import Api, Code


def stored(cluster, ref):
    return {each["location"]["name"]: each for each in cluster.json("list", "checkpoints", ref)}


def await_review(cluster):
    pending = "SELECT count(*) FROM drover.checkpoints WHERE state = 'deleting' OR NOT reviewed"
    wait_until(lambda: cluster.sql(pending + " AND experiment_id > 0") == "0", "clean-up")


def shard(name):
    folder = f"$DROVER_CHECKPOINT_DIR/{name}"
    return f"mkdir -p {folder}; echo > {folder}/part$DROVER_RANK"


def write(name):
    return (
        f"mkdir -p $DROVER_CHECKPOINT_DIR/{name}; echo {name} > $DROVER_CHECKPOINT_DIR/{name}/model"
    )


SHOW_RESUMED = """[ $DROVER_ATTEMPT = 1 ] ||
    { echo ${DROVER_LATEST_CHECKPOINT##*/} $(ls $DROVER_LATEST_CHECKPOINT); exit; }"""


@pytest.fixture(params=["folder", "bucket"])
def pair(request, new_cluster, tmp_path):
    if request.param == "folder":
        yield new_cluster(agents=2, slots=1, config=own_ports())
        return
    with S3(tmp_path) as bucket:
        config = own_ports() | {"checkpoint_storage": bucket.storage}
        yield new_cluster(agents=2, slots=1, config=config)


def test_shards_make_one_checkpoint_which_counts_once_it_is_complete(pair, tmp_path):
    script = f"""{SHOW_RESUMED}; {shard("s5")}; {report(step=5, checkpoint="s5")}
        {until_exists(tmp_path / "go")}
        [ $DROVER_RANK = 1 ] || {{ {shard("s10")}; {report(step=10, checkpoint="s10")}; }}
        sleep 999"""
    ref = pair.submit(script, "--nodes", 2)
    wait_until(lambda: pair.show(ref)["sharded_checkpoints"] and stored(pair, ref))
    wait_until(lambda: len(pair.show(ref)["sharded_checkpoints"]["writers"]) == 2)
    (tmp_path / "go").touch()
    wait_until(lambda: "incomplete" in pair.cli("list", "checkpoints", ref, "--deleted").stdout)
    assert list(stored(pair, ref)) == ["s5"]
    pair.cli("restart", ref)
    pair.complete(ref)
    assert pair.logs(ref).count("s5 part0 part1") == 2
    pair.cli("checkpoint", "download", ref, tmp_path / "got")
    assert sorted(path.name for path in (tmp_path / "got").iterdir()) == ["part0", "part1"]


@pytest.mark.parametrize("peer", ["runs on", "has exited"])
def test_one_rank_may_report_for_all(pair, tmp_path, peer):
    wait = f"{until_exists(tmp_path / 'go')}; {report(step=5, checkpoint='s5')}; sleep 999"
    script = f"""{SHOW_RESUMED}; {shard("s5")}; [ $DROVER_RANK = 1 ] || {{ {wait}; }}
        echo written; {"sleep 999" if peer == "runs on" else "true"}"""
    ref = pair.submit(script, "--nodes", 2)
    pair.await_log(ref, "written")
    wait_until(lambda: peer == "runs on" or pair.show(ref)["tasks"][1]["state"] == "succeeded")
    (tmp_path / "go").touch()
    wait_until(lambda: stored(pair, ref))
    pair.cli("restart", ref)
    pair.complete(ref)
    assert pair.logs(ref).count("s5 part0 part1") == 2


@pytest.mark.full
def test_pytorch_resumes_from_its_distributed_checkpoint(pair):
    program = ROOT / "tests/frameworks/programs/torch_shards.py"
    flags = ["--nodes", 2, "--max-restarts", 1, "-e", f"PYTHONPATH={ROOT}/clients/python"]
    output = pair.run(f"{conda_environment('frameworks')}/bin/python {program}", *flags).stdout
    assert "rank 0 restored [10.0, 10.0]" in output and "rank 1 restored [11.0, 11.0]" in output


def lines(*events):
    """A number is a validation's loss, and a text a checkpoint's name. Each has its step."""
    return "; ".join(
        f"{write(what)}; {report(step=step, checkpoint=what)}"
        if isinstance(what, str)
        else report(step=step, validation={"loss": what})
        for step, what in events
    )


RANKED = {
    "a step later": (
        lines((99, 0.1), (100, "a"), (199, 0.2), (200, "b"), (299, 0.3), (300, "c")),
        "a",
    ),
    "repeated steps": (
        lines((100, 0.9), (100, "a"), (100, 0.1), (100, "b"), (100, 0.5), (100, "c")),
        "b",
    ),
    "saved first": (
        lines((100, "a"), (100, 0.9), (100, "b"), (100, 0.1), (100, "c"), (100, 0.5)),
        "b",
    ),
}


@pytest.mark.parametrize("case", RANKED)
def test_a_checkpoint_is_ranked_by_its_own_validation(cluster, tmp_path, case):
    script, best = RANKED[case]
    ref = cluster.apply(script)
    cluster.complete(ref)
    await_review(cluster)
    assert list(stored(cluster, ref)) == [best, "c"]
    assert stored(cluster, ref)[best]["value"] == 0.1
    assert f"/{best}\n" in cluster.cli("show", ref).stdout
    cluster.cli("checkpoint", "download", ref, tmp_path / "got")
    assert (tmp_path / "got/model").read_text().strip() == best


def test_a_script_that_saves_one_epoch_ahead_keeps_its_best(cluster, tmp_path):
    epochs = (
        f"{report(step=epoch, training={'x': 1})}; {lines((epoch, loss), (epoch + 1, f'c{epoch}'))}"
        for epoch, loss in enumerate([0.9, 0.1, 0.5, 0.7])
    )
    ref = cluster.apply("; ".join(epochs))
    cluster.complete(ref)
    await_review(cluster)
    values = {name: each["value"] for name, each in stored(cluster, ref).items()}
    assert values == {"c1": 0.1, "c3": 0.7}


def test_one_that_cannot_be_ranked_is_kept_and_is_not_called_best(cluster, tmp_path):
    ref = cluster.apply(lines((10, "a"), (15, 0.1), (20, "b"), (30, "c")))
    cluster.complete(ref)
    await_review(cluster)
    assert list(stored(cluster, ref)) == ["a", "b", "c"]
    assert "none with that value" in cluster.cli("show", ref).stdout
    assert "none is the best" in cluster.refusal("checkpoint", "download", ref, tmp_path / "got")


def test_a_search_without_its_time_metric_fails_early(cluster):
    script = f"""for n in 1 2 3 4 5 6 7 8; do
        {report(step="<${n}00>", validation={"loss": 0.5, "epochs": "<$n>"})}; done; sleep 999"""
    searcher = {"name": "adaptive_asha", "time_metric": "epoch", "max_time": 8, "max_trials": 4}
    found = cluster.finish(cluster.apply(script, searcher=searcher))
    assert (found["phase"], found["best_value"], found["trials_completed"]) == ("failed", None, 0)
    assert 'do not report "epoch"' in found["reason"] and '"epochs"' in found["reason"]


@pytest.mark.parametrize("group", ["validation", "training"])
def test_a_search_without_its_metric_fails_early(cluster, group):
    script = report(step=1, **{group: {"val_loss" if group == "validation" else "loss": 1}})
    searcher = {"name": "random", "max_trials": 50, "max_concurrent_trials": 2}
    found = cluster.finish(cluster.apply(script, searcher=searcher))
    assert found["phase"] == "failed" and found["trials_created"] < 5
    assert 'metric "loss"' in found["reason"] and f"they reported {group}" in found["reason"]


def test_a_name_may_be_used_again_after_its_deletion(pair, tmp_path):
    again = (
        f"{write('a')}; echo new > $DROVER_CHECKPOINT_DIR/a/model; {report(step=3, checkpoint='a')}"
    )
    ref = pair.submit(f"{lines((1, 'a'), (2, 'b'))}; {until_exists(tmp_path / 'go')}; {again}")
    wait_until(lambda: len(stored(pair, ref)) == 2)
    pair.cli("checkpoint", "delete", stored(pair, ref)["a"]["location"]["id"])
    assert list(stored(pair, ref)) == ["b"]
    (tmp_path / "go").touch()
    pair.complete(ref)
    assert list(stored(pair, ref)) == ["b", "a"]
    pair.cli("checkpoint", "download", ref, tmp_path / "got")
    assert (tmp_path / "got/model").read_text() == "new\n"


def test_a_deletion_spares_what_a_task_is_writing_again(new_cluster, tmp_path):
    cluster = new_cluster()
    script = f"""{lines((1, "a"), (2, "b"))}; {until_exists(tmp_path / "write")}
        echo new > $DROVER_CHECKPOINT_DIR/a/model; echo written
        {until_exists(tmp_path / "report")}; {report(step=3, checkpoint="a")}"""
    ref = cluster.submit(script)
    wait_until(lambda: len(stored(cluster, ref)) == 2)
    (tmp_path / "write").touch()
    cluster.await_log(ref, "written")
    cluster.cli("checkpoint", "delete", stored(cluster, ref)["a"]["location"]["id"])
    # Clean-up takes them in order, so once this one has gone it has been at the other.
    later = cluster.submit(lines((1, "c")))
    cluster.complete(later)
    cluster.cli("checkpoint", "delete", stored(cluster, later)["c"]["location"]["id"])
    wait_until(lambda: not any(cluster.dir.glob("**/c/model")))
    (tmp_path / "report").touch()
    cluster.complete(ref)
    cluster.cli("checkpoint", "download", ref, tmp_path / "got")
    assert (tmp_path / "got/model").read_text() == "new\n"


def test_a_hold_needs_the_right_and_ends_with_its_holder(new_cluster):
    cluster = new_cluster()
    ann, bob = cluster.add_user("ann"), cluster.add_user("bob")
    ref = ann.submit(f"{save(1)}; {save(2)}; {save(3)}")
    ann.complete(ref)
    first, second, third = (each["location"]["id"] for each in stored(ann, ref).values())

    def warm(user, checkpoint, **keys):
        return user.apply("true", searcher={"source_checkpoint_uuid": checkpoint}, **keys)

    def register(user, checkpoints):
        versions = {n: {"checkpoint": each} for n, each in enumerate(checkpoints)}
        note = {"about": "workspace/default", "key": "model/m"}
        return Api(cluster, user.token)("SetNote", **note, json=json.dumps({"versions": versions}))

    with pytest.raises(AssertionError, match="cannot run in pool"):
        warm(ann, first, resources={"slots_per_trial": 99})
    bob.complete(warm(bob, first))
    assert "belongs to ann" in bob.refusal("checkpoint", "pin", first)
    with pytest.raises(Exception, match=Code.PERMISSION_DENIED.name):
        register(bob, [first])
    ann.cli("checkpoint", "delete", first)

    own = warm(ann, second)
    ann.complete(own)
    assert f"{own} needs" in ann.refusal("checkpoint", "delete", second)
    ann.cli("delete", own)
    register(ann, [second])
    assert "model/m needs" in ann.refusal("delete", ref)
    register(ann, [])
    ann.cli("checkpoint", "pin", third)
    assert "is pinned" in ann.refusal("delete", ref)
    ann.cli("checkpoint", "unpin", third)
    ann.cli("delete", ref)


def test_clean_up_takes_what_it_had_spared_once_that_is_let_go(new_cluster, tmp_path):
    cluster = new_cluster()
    ref = cluster.apply(f"{save(1, 0.9)}; {save(2, 0.1)}; {until_exists(tmp_path / 'go')}")
    worse = wait_until(lambda: stored(cluster, ref))["s1"]["location"]["id"]
    cluster.cli("checkpoint", "pin", worse)
    (tmp_path / "go").touch()
    cluster.complete(ref)
    await_review(cluster)
    assert list(stored(cluster, ref)) == ["s1", "s2"]
    cluster.cli("checkpoint", "unpin", worse)
    wait_until(lambda: list(stored(cluster, ref)) == ["s2"])


def test_a_flood_of_one_warning_hides_no_other(cluster):
    flood = f"for n in $(seq 300); do {report(step='<$n>', training={'name$n': 'text'})}; done"
    log = cluster.run(f"{flood}; {report(step=1, checkpoint='missing')}").stdout
    assert log.count("is not a number") == 50
    assert 'checkpoint "missing" is not a folder' in log


def test_a_first_checkpoint_that_a_peer_was_still_writing_is_not_resumed(new_cluster, tmp_path):
    cluster = new_cluster(agents=2, slots=1, config=own_ports())
    script = f"""{SHOW_RESUMED}
        if [ $DROVER_RANK = 0 ]; then {shard("s5")}; {report(step=5, checkpoint="s5")}
        else {until_exists(tmp_path / "go")}; {shard("s5")}; echo halfway; fi; exec sleep 999"""
    ref = cluster.submit(script, "--nodes", 2, "--slots", 2)
    wait_until(lambda: stored(cluster, ref))
    (tmp_path / "go").touch()
    cluster.await_log(ref, "halfway")
    cluster.cli("restart", ref)
    cluster.complete(ref)
    assert [each["resume_from"] for each in cluster.show(ref)["attempts"]] == [None] * 4
    [checkpoint] = cluster.json("list", "checkpoints", ref, "--deleted")
    assert checkpoint["state"] == "incomplete"
