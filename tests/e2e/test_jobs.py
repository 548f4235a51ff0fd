"""Plain jobs, from the command line to their processes."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import is_alive, report, until_exists, wait_until
from manifests import Pods, vcjob

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def test_run_streams_output_in_order_and_exits_with_the_code(cluster):
    result = cluster.run("echo one; echo two >&2; printf three; exit 7", check=False)
    assert (result.returncode, result.stdout) == (7, "one\ntwo\nthree")


def test_arguments_reach_the_command_untouched(cluster):
    words = ["--help", "[a,b]", "", "$HOME", "'; DROP TABLE jobs; --", "--", "é\\"]
    result = cluster.cli("run", "--", "printf", "%s\\n", *words)
    assert result.stdout.splitlines() == words


def test_a_task_knows_who_it_is_and_none_of_the_agents_secrets(cluster):
    ref = cluster.submit("env", "-e", "MINE=a=b")
    cluster.complete(ref)
    seen = dict(line.split("=", 1) for line in cluster.logs(ref).splitlines())
    expected = {"DROVER_JOB_ID": ref[4:], "DROVER_ROLE": "main", "DROVER_RANK": "0", "MINE": "a=b"}
    expected |= {"DROVER_WORLD_SIZE": "1", "DROVER_ATTEMPT": "1"}
    assert expected.items() <= seen.items()
    assert seen["DROVER_SEED"].isdigit()
    assert "DROVER_LATEST_CHECKPOINT" not in seen and "PYTEST_CURRENT_TEST" not in seen


def test_an_array_gives_each_job_its_index(cluster):
    refs = cluster.submit("echo $DROVER_ARRAY_INDEX", "--array", 5).split()
    cluster.complete(*refs)
    assert [cluster.logs(ref) for ref in refs] == [f"{i}\n" for i in range(5)]


def test_a_job_larger_than_an_agent_is_a_gang_whose_tasks_find_each_other(cluster):
    script = """
import os, socket, time
chief = os.environ["DROVER_CHIEF_ADDRESS"], int(os.environ["DROVER_CHIEF_PORT"])
if os.environ["DROVER_RANK"] == "0":
    print(os.environ["DROVER_AGENT"], socket.create_server(chief).accept()[0].recv(99).decode())
else:
    while (peer := socket.socket()).connect_ex(chief):
        time.sleep(0.05)
    peer.send(os.environ["DROVER_AGENT"].encode())
"""
    rank, *agents = cluster.cli(
        "run", "--slots", 4, "--", "/usr/bin/python3", "-c", script
    ).stdout.split()
    assert (rank, sorted(agents)) == ("[0]", ["agent-1", "agent-2"])


@pytest.mark.parametrize(
    "command, code, reason, words",
    [
        (["false"], 1, "exited", "exited with code 1"),
        (["sh", "-c", "kill -SEGV $$"], 139, "signaled", "signal 11 (SIGSEGV)"),
        (["no-such-program"], 127, "command_not_found", "no-such-program"),
        (["/etc/passwd"], 126, "start_failed", "Permission denied"),
    ],
)
def test_an_attempts_end_has_a_reason(cluster, command, code, reason, words):
    ref = cluster.cli("run", "--detach", "--", *command).stdout.strip()
    job = cluster.finish(ref)
    assert (job["phase"], job["exit_code"]) == ("failed", code)
    assert job["attempts"][0]["exit"]["reason"] == reason
    assert words in cluster.cli("why", ref).stdout


def test_no_process_outlives_its_task(cluster):
    script = "sleep 999 & echo $!; setsid sh -c 'sleep 999 & echo $!'"
    pids = cluster.run(script).stdout.split()
    assert len(pids) == 2 and not any(map(is_alive, pids))


def test_a_task_that_ignores_sigterm_is_killed_after_its_grace(cluster):
    ref = cluster.submit("trap 'echo no' TERM; echo up; while :; do sleep 0.1; done", "--grace", 1)
    cluster.await_log(ref, "up")
    cluster.cli("kill", ref)
    job = cluster.finish(ref)
    assert (job["phase"], job["attempts"][0]["exit"]["signal"]) == ("canceled", 9)
    assert "no" in cluster.logs(ref)
    assert cluster.cli("wait", ref, check=False).returncode == 1


def test_a_program_under_a_shell_gets_time_to_save(cluster):
    inner = 'trap "sleep 0.5; echo saved; exit" TERM; echo up; while :; do sleep 0.1; done'
    ref = cluster.submit(f"sh -c '{inner}'; echo never")
    cluster.await_log(ref, "up")
    cluster.cli("kill", ref)
    cluster.finish(ref)
    assert "saved" in cluster.logs(ref)


def test_interrupting_run_cancels_the_job(cluster):
    run = cluster.background("run", "--", "sh", "-c", "echo $DROVER_JOB_ID; sleep 999")
    ref = f"job/{run.stdout.readline().strip()}"
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert (run.returncode, cluster.show(ref)["phase"]) == (130, "canceled")


def test_wait_gives_up_at_its_timeout(cluster, tmp_path):
    ref = cluster.submit(until_exists(tmp_path / "go"))
    assert cluster.cli("wait", ref, "--timeout", 0, check=False).returncode == 124
    (tmp_path / "go").touch()
    cluster.complete(ref)


def test_a_large_log_arrives_whole(cluster):
    assert cluster.run("seq 1500000").stdout == "".join(f"{i}\n" for i in range(1, 1500001))


def test_metrics_are_stored_and_a_bad_line_is_a_warning(cluster):
    lines = [
        report(step=1, training={"loss": 0.5}, validation={"loss": float("nan")}),
        'echo oops >> "$DROVER_REPORT"',
        report(step=2, training={"it's \\": float("-inf"), "note": "text"}).replace("\\\\", "x"),
    ]
    ref = cluster.submit("\n".join(lines))
    cluster.complete(ref)
    points = [(p["group"], p["step"], p["values"]) for p in cluster.json("metrics", ref)]
    assert points == [
        ("training", 1, {"loss": 0.5}),
        ("validation", 1, {"loss": "NaN"}),
        ("training", 2, {"it's x": "-Infinity"}),
    ]
    assert cluster.logs(ref).count("[drover] warning: DROVER_REPORT") == 2


def test_the_context_is_the_working_directory(cluster, tmp_path):
    for name in ["run.sh", "sub/data", "skip.bin", ".git/config"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("#!/bin/sh\nfind . -type f | sort\n")
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / ".detignore").write_text("*.bin\r\n")
    assert cluster.run("./run.sh", "--context", tmp_path).stdout == "./run.sh\n./sub/data\n"


def test_a_context_beyond_the_limit_is_refused(cluster, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(129 << 20)
    error = cluster.run("true", "--context", tmp_path, check=False).stderr
    assert "limit of 128 MiB" in error and "huge" in error


def test_a_task_cannot_point_the_agent_at_other_files(cluster, tmp_path):
    secret = tmp_path / "private" / "secret"
    secret.parent.mkdir()
    secret.write_text('{"step": 1, "training": {"stolen": 1}}\n')
    ref = cluster.submit(f"""
        ln -s {secret.parent} link; cd "$DROVER_CHECKPOINT_DIR"
        ln -s {secret.parent} linked; {report(step=1, checkpoint="linked")}
        {report(step=2, checkpoint="../..")}
        mkdir real; ln -s {secret} real/inside; {report(step=3, checkpoint="real")}
        ln -sf {secret} "$DROVER_REPORT"
    """)
    cluster.complete(ref)
    assert cluster.json("metrics", ref) == []
    assert [c["location"]["name"] for c in cluster.json("list", "checkpoints", ref)] == ["real"]
    cluster.cli("checkpoint", "download", ref, tmp_path / "copy")
    assert (tmp_path / "copy" / "inside").is_symlink()
    attempt = cluster.show(ref)["attempts"][0]
    wait_until(
        lambda: not (cluster.dir / attempt["agent"] / "attempts" / str(attempt["id"])).exists()
    )
    assert "stolen" in secret.read_text()


def test_lists_filter_and_line_up(cluster):
    ref = cluster.submit("true", "--label", "rare", "--name", "a\x1b[2Jname")
    cluster.complete(ref)
    assert [job["ref"] for job in cluster.json("list", "jobs", "--label", "rare")] == [ref]
    assert cluster.json("list", "jobs", "--label", "rare", "--phase", "queued,failed") == []
    header, row = cluster.cli("list", "jobs", "--label", "rare").stdout.splitlines()
    assert header.index("PHASE") == row.index("completed") and "\x1b" not in row


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["show", "job/999999"], "there is no job/999999"),
        (["logs", "12"], "not a reference such as job/12"),
        (["list", "trials"], "say whose"),
        (["run", "--pool", "nope", "--", "true"], "the pools are default"),
        (["run", "--slots", "3", "--", "true"], "allow_heterogeneous_fits"),
        (["lsit"], "did you mean list?"),
    ],
)
def test_mistakes_get_a_plain_message(cluster, arguments, words):
    result = cluster.cli(*arguments, check=False)
    assert result.returncode != 0 and words in result.stderr


@as_root
def test_a_process_is_held_to_its_memory(cluster):
    result = cluster.run("head -c 300m /dev/zero | tail", "--memory", "32M", check=False)
    assert result.returncode == 137 and "out of memory: its limit is 32 MiB" in result.stderr


@as_root
def test_a_process_is_held_to_its_cpus(cluster):
    script = "import time\nwhile time.process_time() < 0.3: pass"
    ref = cluster.cli(
        "run",
        "-d",
        "--cpus",
        0.1,
        "--",
        "/usr/bin/python3",
        "-c",
        script + "\nprint('busy')\ntime.sleep(999)",
    ).stdout.strip()
    cluster.await_log(ref, "busy")
    attempt = cluster.show(ref)["attempts"][0]
    instance = (cluster.dir / attempt["agent"] / "instance").read_text()[:8]
    name = f"drover-{instance}-{attempt['id']}"
    groups = [*Path("/sys/fs/cgroup").glob(name), *Path("/sys/fs/cgroup").glob(f"*/{name}")]
    stats = [
        line.split()
        for g in groups
        if (g / "cpu.stat").exists()
        for line in (g / "cpu.stat").read_text().splitlines()
    ]
    cluster.cli("kill", ref)
    cluster.finish(ref)
    assert int(dict(stats)["nr_throttled"]) > 0
    assert not any(group.exists() for group in groups)


@as_root
def test_a_process_can_have_another_user_and_mounts(cluster, tmp_path):
    (tmp_path / "file").write_text("mounted\n")
    script = "id -u > /dev/stdout; cat data/file; touch data/new 2>&1 | grep -o Read-only"
    tmp_path.chmod(0o777)
    result = cluster.run(script, "--user", "1234:1234", "--mount", f"{tmp_path}:data:ro")
    assert result.stdout == "1234\nmounted\nRead-only\n"


@as_root
def test_processes_are_found_even_if_their_supervisor_is_killed(cluster):
    ref = cluster.submit("setsid sleep 999 & echo $! $PPID; sleep 999", "--no-requeue")
    stray, supervisor = wait_until(lambda: cluster.logs(ref)).split()
    os.kill(int(supervisor), signal.SIGKILL)
    assert cluster.finish(ref)["attempts"][0]["exit"]["reason"] == "lost"
    assert not is_alive(stray)


def test_a_command_with_flags_of_its_own_is_told_to_follow_dashes(cluster):
    assert "put -- before" in cluster.refusal("run", "python3", "-c", "1")
    assert "follows the command" in cluster.refusal("run", "echo", "train.py", "--gpus", 2)
    assert "belongs to no flag" in cluster.refusal("run", "--image-entrypoint", "/e", "--", "true")
    assert cluster.cli("run", "--gpus", 1, "echo", "a", "b").stdout == "a b\n"


@pytest.mark.parametrize(
    "words, message",
    [
        ("run --after job/1 job/2 -- echo hi", '"job/2" is before --'),
        ("run --after job/1 job/2 echo hi", "another value of --after"),
        ("run -e A=1 B=2 echo", "another value of --env"),
        ("run --gpu-model A100 H100 echo", "another value of --gpu-model"),
        ("run --name --detach -- echo", "--name: its value is missing"),
        ("run --image  -- echo", "--image: its value is missing"),
        ("run --priority 010 -- echo", "leading zero"),
        ("run --shm-size 64 -- echo", "give a unit"),
        ("run echo -o json", "-o follows the command"),
        ("submit tfjob --name a -e A=1 B=2 -- echo", '"B=2" is before --'),
    ],
)
def test_a_doubtful_command_line_is_refused(cluster, words, message):
    assert message in cluster.refusal(*words.split(" "))


def test_an_arrays_reference_stands_for_all_its_jobs(cluster):
    jobs = cluster.submit("sleep 999", "--array", 3, "--slots", 0).split()
    array = jobs[0].replace("job", "array")
    last = cluster.submit("true", "--after", f"any:{array}")
    assert cluster.show(last)["waits_for"] == [f"any:{jobs[0].replace('job', 'array')}"]
    assert cluster.cli("kill", array).stdout.split()[::2] == jobs[::-1]
    assert cluster.refusal("wait", array).count("canceled by") == 3
    cluster.complete(last)
    cluster.cli("delete", array)
    assert f"there is no {array}" in cluster.refusal("wait", array)


def test_a_job_waits_for_another_by_its_name(cluster):
    job = vcjob("first", Pods("i").task("x"))
    blocker = cluster.submit("sleep 999", "--slots", 0)
    first = cluster.cli(
        "apply", "-f", "-", "--after", blocker, input=json.dumps(job)
    ).stdout.strip()
    second = cluster.submit("true", "--after", "failed:vcjob/first")
    assert cluster.show(second)["waits_for"] == [f"failed:{first}"]
    cluster.cli("kill", blocker)
    assert cluster.finish(second)["reason"] == f"{first} was canceled, and it had to fail first"
