"""Inputs, arrays, and the commands that take many jobs at once."""

import csv
import os
import re
import shutil

import pytest
from harness import save, until_exists, wait_until


@pytest.mark.parametrize("in_container", [False, True])
def test_an_input_is_awaited_and_cannot_be_changed(cluster, request, tmp_path, in_container):
    flags = ["--image", request.getfixturevalue("image")] if in_container else []
    first = cluster.submit(
        f"{until_exists(tmp_path / 'go')}; echo 1 > a; echo 2 > $DROVER_OUTPUT_DIR/b"
    )
    script = "cat data/a $DROVER_INPUT_DATA/b; stat -c %a data/a; echo 3 > data/a; echo 4 > own"
    second = cluster.submit(script, "--input", f"data={first}", *flags)
    cluster.await_why(second, f"waits for {first}")
    (tmp_path / "go").touch()
    cluster.complete(second)
    assert cluster.logs(second).split()[:3] == ["1", "2", "444"]
    assert cluster.cli("cp", f"{first}:a", "-").stdout == "1\n"
    assert [each["path"] for each in cluster.json("ls", second)] == ["own"]


def test_an_input_gives_no_more_than_its_submitter_may_read(new_cluster):
    cluster = new_cluster()
    first = cluster.submit("echo private > a; echo 2 > $DROVER_OUTPUT_DIR/b")
    other = cluster.add_user("other")
    assert other.run("ls data", "--input", f"data={first}").stdout == "b\n"
    assert "job/99" in other.refusal("run", "--input", "data=job/99", "--", "true")
    assert "letters" in other.refusal("run", "--input", f"../up={first}", "--", "true")


def test_an_input_that_is_out_of_reach_fails_the_job(new_cluster):
    cluster = new_cluster()
    cluster.run("echo 1 > $DROVER_OUTPUT_DIR/result")
    [result] = cluster.dir.glob("checkpoints/**/result")
    shutil.rmtree(result.parent)
    assert (
        "not in storage" in cluster.finish(cluster.submit("true", "--input", "a=job/1"))["reason"]
    )


def test_a_rerun_has_the_inputs_that_its_original_had(cluster):
    failed = cluster.submit("echo partial > a; false")
    searcher = {"name": "random", "max_trials": 1, "smaller_is_better": False}
    script = "echo loss=$DROVER_JOB_ID | tee b"
    search = cluster.apply(script, searcher=searcher, metrics={"from_output": True})
    flags = ["--input", f"x={failed}", "--after", f"any:{failed}", "--input", f"y={search}"]
    ref = cluster.submit("cat x/a y/b", *flags)
    cluster.complete(ref)
    cluster.cli("continue", search, "--trials", 1)
    cluster.complete(search)
    assert cluster.cli("rerun", ref).stdout == cluster.logs(ref)


def test_an_array_is_limited_followed_awaited_and_its_failures_rerun(cluster, tmp_path):
    script = f"""mkdir {tmp_path}/lock || exit 9; echo index $DROVER_ARRAY_INDEX $DROVER_SEED
        sleep 0.1
        rmdir {tmp_path}/lock; [ $DROVER_ARRAY_INDEX = 0 ] || [ -e {tmp_path}/fixed ]"""
    jobs = cluster.submit(script, "--array", 3, "--max-concurrent", 1).split()
    array = jobs[0].replace("job", "array")
    cleanup = cluster.submit("true", "--after", f"failed:{array}")
    assert cluster.cli("wait", array, check=False).returncode != 0
    assert [cluster.finish(job)["exit_code"] for job in jobs] == [0, 1, 1]
    assert re.findall(r"index (\d)", cluster.logs(array)) == ["0", "1", "2"]
    cluster.complete(cleanup)
    (tmp_path / "fixed").touch()
    assert cluster.cli("rerun", array, "--failed").stdout == "".join(map(cluster.logs, jobs[1:]))


def test_jobs_are_chosen_by_owner_label_phase_name_and_time(new_cluster):
    cluster = new_cluster(agents=0)
    ann = cluster.add_user("ann")
    ann.submit("true", "--name", "=beta", "--label", "x")
    ann.submit("true", "--name", "alpha")
    cluster.submit("true", "--name", "gamma", "--label", "x")

    def listed(*flags):
        table = cluster.cli("list", *flags, "-o", "csv").stdout
        return [row["NAME"] for row in csv.DictReader(table.splitlines())]

    assert "--mine" in cluster.refusal("kill")
    assert cluster.cli("pause", "--label", "x").stdout.split()[::2] == ["job/3", "job/1"]
    assert ann.cli("resume", "--mine", "--phase", "paused").stdout == "job/1 queued\n"
    ann.cli("kill", "--mine")
    assert listed("--phase", "canceled", "--sort", "name") == ["'=beta", "alpha"]
    assert listed("--name", "AMM", "--since", "1h") == ["gamma"]
    assert listed("--since", "2099-01-01") == []


def test_logs_have_a_tail_a_start_and_timestamps(cluster, tmp_path):
    ref = cluster.submit(f"seq 20000; {until_exists(tmp_path / 'go')}; echo last")
    cluster.await_log(ref, "20000")
    assert cluster.cli("logs", ref, "--tail", 2).stdout == "19999\n20000\n"
    assert cluster.cli("logs", ref, "--tail", 9000).stdout.split()[0] == "11001"
    assert cluster.cli("logs", ref, "--since", "2099-01-01").stdout == ""
    stamped = cluster.cli("logs", ref, "--since", "1h", "--tail", 1, "--timestamps").stdout
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d 20000\n", stamped)
    with cluster.background("logs", ref, "--tail", 1, "--follow") as follower:
        assert follower.stdout.readline() == "20000\n"
        (tmp_path / "go").touch()
        assert follower.stdout.read() == "last\n"
    wait_until(lambda: cluster.show(ref)["phase"] == "completed")
    assert re.search(r"\n1 +main +0 +agent-\d +1 ", cluster.cli("show", ref).stdout)


def test_an_arrays_logs_come_in_order_whether_short_long_empty_or_unfinished(cluster, tmp_path):
    script = f"""case $DROVER_ARRAY_INDEX in
        0) printf short;; 1) seq 300000;; 3) echo live; {until_exists(tmp_path / "go")};;
        4) echo x;; esac"""
    refs = cluster.submit(script, "--array", 6).split()
    cluster.complete(*refs[:3], *refs[4:])
    cluster.await_log(refs[3], "live")
    array = refs[0].replace("job", "array")
    expected = "".join(f"==> {ref} <==\n{cluster.logs(ref)}" for ref in refs)
    assert "\n300000\n" in expected and cluster.logs(array) == expected
    (tmp_path / "go").touch()
    assert cluster.cli("logs", array, "--follow").stdout == expected


def test_every_table_comes_as_csv(new_cluster):
    cluster = new_cluster()
    cluster.complete(cluster.apply(f"echo x > file; {save(1, 0.5)}"))
    cluster.cli("secret", "set", "KEY", input="value")
    cluster.cli("group", "set", "team")
    cluster.cli("webhook", "create", "http://127.0.0.1:9/")
    kinds = ["jobs", "experiments", "agents", "pools", "queues"]
    subjects = ["user", "group", "workspace", "token", "secret", "webhook"]
    for command in [
        *(f"list {kind}" for kind in kinds),
        *(f"{subject} list" for subject in subjects),
        "list trials experiment/1",
        "list checkpoints experiment/1",
        "compare experiment/1",
        "metrics job/1 --table",
        "ls job/1",
        "usage",
        "audit",
    ]:
        rows = list(csv.reader(cluster.cli(*command.split(), "-o", "csv").stdout.splitlines()))
        assert len(rows) > 1 and not any("  " in cell for cell in rows[0]), command
        assert {len(row) for row in rows} == {len(rows[0])}, command


def test_a_progress_bar_in_a_gang_shows_before_its_line_ends(cluster, tmp_path):
    bar = r"printf '\r10%%\r20%%\r30%%'"
    script = f"[ $DROVER_RANK = 0 ] || {bar}; {until_exists(tmp_path / 'go')}"
    ref = cluster.submit(script, "--nodes", 2, "--slots", 2)
    with cluster.background("logs", ref, "--follow") as follower:
        os.set_blocking(follower.stdout.fileno(), False)
        seen = bytearray()
        try:
            wait_until(
                lambda: seen.extend(follower.stdout.buffer.read() or b"") or b"[1] 30%" in seen
            )
        finally:
            (tmp_path / "go").touch()
    cluster.complete(ref)
