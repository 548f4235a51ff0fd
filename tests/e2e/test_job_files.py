"""What a job writes: it is kept, found again, listed and fetched."""

import hashlib
import os
import shutil
import subprocess

import pytest
from buckets import S3
from harness import BIN, clean_environment, save, until_exists, wait_until
from manifests import apply, vcjob


def paths(cluster, source, *flags):
    return [file["path"] for file in cluster.json("ls", source, *flags)]


def fetch(cluster, ref, folder):
    """The content of each of the job's files."""
    shutil.rmtree(folder, ignore_errors=True)
    cluster.cli("cp", ref, folder)
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text().strip() for path in files}


@pytest.fixture(params=["folder", "bucket"])
def two_agents(request, new_cluster, tmp_path):
    if request.param == "folder":
        yield new_cluster(agents=2, slots=1)
        return
    with S3(tmp_path) as bucket:
        yield new_cluster(agents=2, slots=1, config={"checkpoint_storage": bucket.storage})


def test_cp_puts_files_where_cp_would(cluster, tmp_path):
    ref = cluster.submit("mkdir -p out/deep; echo w > out/model.pt; ln -s model.pt out/link")
    cluster.complete(ref)
    assert paths(cluster, ref) == ["out"]
    assert paths(cluster, f"{ref}:./out/") == ["out/deep", "out/link", "out/model.pt"]
    assert paths(cluster, f"{ref}:out/model.pt") == ["out/model.pt"]
    assert "out/link -> model.pt" in cluster.cli("ls", "-R", ref).stdout
    (tmp_path / "there").mkdir()
    for source, destination, result in [
        ("out/model.pt", ".", "model.pt"),
        ("out/model.pt", ".", "model.pt"),
        ("out/model.pt", "renamed", "renamed"),
        ("out/link", ".", "link"),
        ("out", "new", "new/model.pt"),
        ("out", "there", "there/out/link"),
        ("out/.", "there", "there/model.pt"),
        ("", "all", "all/out/model.pt"),
    ]:
        cluster.cli("cp", f"{ref}:{source}", destination, cwd=tmp_path)
        assert (tmp_path / result).read_text() == "w\n"
    assert (tmp_path / "new/deep").is_dir()
    assert cluster.cli("cp", f"{ref}:out/model.pt", "-").stdout == "w\n"
    assert 'no file "out/nope"' in cluster.refusal("cp", f"{ref}:out/nope", tmp_path / "nope")
    assert not (tmp_path / "nope").exists()
    assert "leads out" in cluster.refusal("ls", f"{ref}:../x")
    assert "is not like job/12" in cluster.refusal("cp", "model.pt", ref)


def test_only_what_changed_is_kept_and_no_cache(cluster, image, tmp_path):
    for name in ("same", "edited", "src/untouched", "mounted/data"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("old")
    script = """printf new > edited; mkdir -p src/__pycache__ .cache env/lib
        touch src/__pycache__/a.pyc .cache/b env/pyvenv.cfg env/lib/c src/made in/data/more"""
    flags = ["--image", image, "--mount", f"{tmp_path}/mounted:in/data", "--context", tmp_path]
    ref = cluster.submit(script, *flags)
    cluster.complete(ref)
    assert paths(cluster, ref, "-R") == ["edited", "src", "src/made"]


def test_a_job_that_writes_nothing_or_opts_out_stores_nothing(new_cluster, tmp_path):
    storage = {"type": "shared_fs", "host_path": str(tmp_path / "storage")}
    cluster = new_cluster(config={"checkpoint_storage": storage})
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").touch()
    cluster.run("cat train.py", "--context", tmp_path / "code", "--replicas", 2)
    cluster.run("touch a", "--no-keep-files")
    cluster.reload(lambda settings: settings.update(task_container_defaults={"keep_files": False}))
    cluster.run("touch a")
    wait_until(lambda: not any(tmp_path.glob("storage/*/*")), "empty folders to go")
    assert paths(cluster, "job/3") == []
    assert "has no files" in cluster.refusal("cp", "job/3", tmp_path)


def test_files_outlast_failure_pause_and_kill_on_any_node(two_agents, tmp_path):
    cluster = two_agents
    script = """echo $DROVER_ATTEMPT | tee -a last.ckpt >> $DROVER_OUTPUT_DIR/history
        case $DROVER_ATTEMPT in 1) touch -d 2001-02-03 old gone; ln -s $PWD/old link; exit 1;;
          2) cat link && rm gone link;; esac
        echo "ready $DROVER_ATTEMPT $(date -r old +%Y)"; sleep 999"""
    ref = cluster.submit(script, "--max-restarts", 1)
    cluster.await_log(ref, "ready 2 2001")
    assert fetch(cluster, ref, tmp_path / "got") == {
        "last.ckpt": "1\n2",
        "history": "1\n2",
        "old": "",
    }
    cluster.cli("pause", ref)
    cluster.await_phase(ref, "paused")
    cluster.cli("agent", "disable", cluster.show(ref)["attempts"][-1]["agent"])
    cluster.cli("resume", ref)
    cluster.await_log(ref, "ready 3 2001")
    cluster.cli("kill", ref)
    assert len(cluster.finish(ref)["saved_files"]) == 1
    assert fetch(cluster, ref, tmp_path / "got") == {
        "last.ckpt": "1\n2\n3",
        "history": "1\n2\n3",
        "old": "",
    }
    wait_until(lambda: cluster.sql("SELECT count(*) FROM drover.trash") == "0", "old copies to go")


def test_no_ranks_file_is_lost_to_anothers(two_agents, tmp_path):
    cluster = two_agents
    script = f"""echo $DROVER_RANK >> log; touch {tmp_path}/$DROVER_RANK
        if [ $DROVER_ATTEMPT = 2 ]; then cat last.ckpt; exit; fi
        if [ $DROVER_RANK = 0 ]; then mkdir clash; touch clash/x; echo model > last.ckpt
          {until_exists(tmp_path / "1")}; sleep 0.3; exit 1
        else echo file > clash; sleep 999; fi"""
    ref = cluster.submit(script, "--nodes", 2, "--max-restarts", 1)
    cluster.complete(ref)
    assert cluster.logs(ref).count("model") == 2
    assert fetch(cluster, ref, tmp_path / "got") == {
        "log": "0\n0",
        "log~rank-1": "1\n1",
        "last.ckpt": "model",
        "clash/x": "",
        "clash~rank-1": "file",
    }
    cluster.cli("cp", f"{ref}:log~rank-1", tmp_path)
    assert (tmp_path / "log~rank-1").read_text() == "1\n1\n"


def test_a_large_file_streams_through_agent_and_master(two_agents, tmp_path):
    cluster = two_agents
    ref = cluster.submit("yes $RANDOM | head -c 400M | tee big | sha256sum; echo > small")
    cluster.complete(ref)
    assert paths(cluster, ref) == ["big", "small"]
    cluster.cli("cp", f"{ref}:big", tmp_path)
    with (tmp_path / "big").open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() in cluster.logs(ref)
    assert max(map(cluster.peak_megabytes, ("master", "agent-1", "agent-2"))) < 300


def test_a_peers_file_stays_the_peers_when_only_its_mode_changes(new_cluster, tmp_path):
    cluster = new_cluster()
    script = f"""chmod -R u+w .; [ $DROVER_ATTEMPT = 3 ] && exec cat last.ckpt
        [ $DROVER_RANK = 1 ] && touch {tmp_path}/$DROVER_ATTEMPT && exec sleep 999
        echo epoch$DROVER_ATTEMPT > last.ckpt
        {until_exists(tmp_path / "$DROVER_ATTEMPT")}; exit 1"""
    assert cluster.run(script, "--replicas", 2, "--max-restarts", 2).stdout.count("epoch2") == 2


def test_a_sparse_file_stays_sparse(cluster):
    script = """[ $DROVER_ATTEMPT = 2 ] && exec stat -c '%s %b' big
        truncate -s 100G big; echo data >> big; truncate -s 200G big; exit 1"""
    size, blocks = map(int, cluster.run(script, "--max-restarts", 1).stdout.split())
    assert size == 200 << 30 and 0 < blocks < 10_000


def test_a_file_that_cannot_be_read_costs_no_other(new_cluster):
    cluster = new_cluster()
    script = """[ $DROVER_ATTEMPT = 2 ] && exec cat last.ckpt; echo kept > last.ckpt
        for n in $(seq 20); do mkdir $(printf %0250d 0); cd -P 0*; done; exit 1"""
    ref = cluster.submit(script, "--max-restarts", 1)
    cluster.complete(ref)
    assert "kept\n" in cluster.logs(ref) and "which cannot be read" in cluster.logs(ref)
    assert "last.ckpt" in paths(cluster, ref, "-R")


def test_files_that_cannot_be_saved_stay_on_the_node(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        storage = bucket.storage | {"access_key": "wrong"}
        cluster = new_cluster(config={"checkpoint_storage": storage})
        ref = cluster.submit(
            "echo $DROVER_ATTEMPT >> a; [ $DROVER_ATTEMPT = 2 ]", "--max-restarts", 1
        )
        cluster.complete(ref)
        kept = cluster.dir / "agent-1/kept"
        assert f"on agent-1 in {kept}/2" in cluster.cli("show", ref).stdout
        wait_until((kept / "2/work/a").exists)
        assert fetch(cluster, ref, tmp_path / "got")["a"] == "1\n2"
        cluster.cli("delete", ref)
        wait_until(lambda: not any(kept.iterdir()), "them to go with the job")


def test_with_a_bucket_what_is_never_reported_is_kept_too(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage})
        script = f"cd $DROVER_CHECKPOINT_DIR; mkdir final; touch final/w notes; {save(1)}; exit "
        done, cut = cluster.submit(script + "0"), cluster.submit(script + "1")
        cluster.complete(done)
        cluster.finish(cut)
        assert list(fetch(cluster, f"{done}:unreported-1", tmp_path / "got")) == [
            "notes",
            "final/w",
        ]
        assert paths(cluster, cut, "-R") == ["unreported-2", "unreported-2/notes"]
        assert len(cluster.json("list", "checkpoints", done)) == 1


def test_an_agent_that_is_killed_saves_them_when_it_is_back(new_cluster, tmp_path):
    cluster = new_cluster()
    ref = cluster.submit(f"echo ready; {until_exists(tmp_path / 'go')}; touch a {tmp_path}/done")
    cluster.await_log(ref, "ready")
    cluster.kill("agent-1")
    (tmp_path / "go").touch()
    wait_until((tmp_path / "done").exists)
    cluster.up()
    cluster.complete(ref)
    assert paths(cluster, ref) == ["a"]


def test_others_see_only_the_output_folder(new_cluster):
    cluster = new_cluster()
    ref = cluster.submit("touch .env both $DROVER_OUTPUT_DIR/both")
    cluster.complete(ref)
    assert paths(cluster, ref) == [".env", "both", "both~work"]
    other = cluster.add_user("bob")
    assert paths(other, ref) == ["both"]
    assert "for its owner" in other.refusal("ls", f"{ref}:.env")


def test_an_experiment_stands_for_its_best_trial(cluster, tmp_path):
    script = """x=$(echo $DROVER_HPARAMS | tr -cd 0-9); echo $x > x
        echo "{\\"step\\": 1, \\"validation\\": {\\"loss\\": $x}}" >> $DROVER_REPORT"""
    values = {"x": {"type": "categorical", "vals": [5, 2, 7]}}
    ref = cluster.apply(script, searcher={"name": "grid"}, hyperparameters=values)
    cluster.complete(ref)
    assert fetch(cluster, ref, tmp_path / "got") == {"x": "2"}


def test_a_pod_keeps_only_its_output_folder(cluster, pods):
    task = pods.task("touch /tmp/a $DROVER_OUTPUT_DIR/c", securityContext={"runAsUser": 2001})
    ref = apply(cluster, vcjob("file-writer", task))
    cluster.complete(ref)
    assert paths(cluster, ref) == ["c"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_user_can_change_the_files_that_it_finds_again(cluster, image):
    script = "mkdir -p d && echo x >> d/a && touch d/$DROVER_ATTEMPT && [ -e d/2 ]"
    ref = cluster.submit(script, "--image", image, "--user", "2001:2001", "--max-restarts", 1)
    cluster.complete(ref)
    assert paths(cluster, f"{ref}:d") == ["d/1", "d/2", "d/a"]


def test_cp_to_standard_output_appends_where_the_shell_does(cluster, tmp_path):
    ref = cluster.submit("echo new > result")
    cluster.complete(ref)
    (tmp_path / "all").write_text("old\n")
    with (tmp_path / "all").open("a") as output:
        command = [BIN / "drover", "cp", f"{ref}:result", "-"]
        subprocess.run(command, env=clean_environment(**cluster.env), stdout=output, check=True)
    assert (tmp_path / "all").read_text() == "old\nnew\n"
