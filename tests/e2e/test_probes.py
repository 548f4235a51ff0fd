"""Liveness and startup probes and lifecycle hooks, in real containers."""

from harness import until_exists, wait_until
from manifests import apply, core, manifest


def shell(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def shared(path):
    """Returns the keys with which a pod and its containers have `path` at /t."""
    volumes = {"volumes": [{"name": "t", "hostPath": {"path": str(path)}}]}
    return volumes, {"volumeMounts": [{"name": "t", "mountPath": "/t"}]}


def test_probes_wait_for_startup_and_a_dead_pod_is_stopped_and_retried(cluster, pods, tmp_path):
    volumes, mounts = shared(tmp_path)
    server = pods.container(
        "sleep 1; touch /t/alive-$DROVER_ATTEMPT; exec httpd -f -p 80 -h /t",
        "server",
        restartPolicy="Always",
        startupProbe={"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 60},
        livenessProbe={"httpGet": {"port": 80, "path": "/alive-1"}, "periodSeconds": 1}
        | {"failureThreshold": 1, "timeoutSeconds": 10},
        lifecycle={"preStop": shell("echo $DROVER_ATTEMPT >> /t/stopped")},
        **mounts,
    )
    script = "test -f /t/alive-$DROVER_ATTEMPT || exit 9; [ $DROVER_ATTEMPT = 2 ] && exit;"
    script += "trap 'touch /t/alive-1; exit 0' TERM; rm /t/alive-1; sleep 999 & wait"
    pod = volumes | {"initContainers": [server], "restartPolicy": "Never"}
    pod["terminationGracePeriodSeconds"] = 20
    spec = {"backoffLimit": 1, "template": pods.template(script, pod=pod, **mounts)}
    ref = apply(cluster, manifest("batch/v1", "Job", "probed", spec=spec))
    first, second = (attempt["exit"] for attempt in cluster.finish(ref)["attempts"])
    assert "server: its liveness probe failed 1 time" in first["message"]
    assert (first["code"], second["code"]) == (143, 0)
    assert (tmp_path / "stopped").read_text() == "1\n2\n"


def test_a_pod_that_never_starts_up_is_stopped(cluster, pods):
    probe = shell("exit 1") | {"periodSeconds": 1, "failureThreshold": 2}
    template = pods.template("exec sleep 999", pod={"restartPolicy": "Never"}, startupProbe=probe)
    job = cluster.finish(apply(cluster, core("Pod", "slow", **template)))
    assert job["phase"] == "failed"
    assert "its startup probe failed 2 times" in job["attempts"][0]["exit"]["message"]


def test_hooks_may_sleep_or_make_a_request(cluster, pods):
    hooks = {
        "postStart": {"sleep": {"seconds": 1}},
        "preStop": {"httpGet": {"port": 80, "path": "/goodbye"}},
    }
    script = "mkdir /www; touch /www/goodbye; exec httpd -f -vv -p 80 -h /www"
    ready = {"tcpSocket": {"port": 80}, "periodSeconds": 1}
    pod = {"restartPolicy": "Never"}
    template = pods.template(script, pod=pod, lifecycle=hooks, startupProbe=ready)
    ref = apply(cluster, core("Pod", "polite", **template))
    wait_until(lambda: cluster.cli("exec", ref, "--", "pidof", "httpd", check=False).stdout)
    cluster.cli("kill", ref)
    cluster.finish(ref)
    assert "url:/goodbye" in cluster.logs(ref) and "hook failed" not in cluster.logs(ref)


def test_a_post_start_hook_that_fails_fails_its_pod(cluster, pods):
    hooks = {"postStart": shell("echo no licence >&2; exit 3")}
    template = pods.template("sleep 999", pod={"restartPolicy": "Never"}, lifecycle=hooks)
    ref = apply(cluster, core("Pod", "hooked", **template))
    assert cluster.finish(ref)["phase"] == "failed"
    assert "its postStart hook failed: it exited with 3: no licence" in cluster.logs(ref)


def test_only_a_hook_that_its_agent_left_unfinished_runs_again(new_cluster, pods, tmp_path):
    cluster = new_cluster()
    volumes, mounts = shared(tmp_path)
    hooks = {
        "postStart": shell("echo start >> /t/hooks"),
        "preStop": shell(
            f"echo stop >> /t/hooks; {until_exists('/t/go')}; touch /t/quit; sleep 99"
        ),
    }
    pod = volumes | {"restartPolicy": "Never", "terminationGracePeriodSeconds": 60}
    template = pods.template(until_exists("/t/quit"), pod=pod, lifecycle=hooks, **mounts)
    ref = apply(cluster, core("Pod", "adopted", **template))

    def await_hooks(*words):
        log = tmp_path / "hooks"
        wait_until(lambda: log.exists() and tuple(log.read_text().split()) == words, str(words))

    wait_until(lambda: cluster.show(ref)["tasks"][0]["state"] == "running")
    cluster.cli("pause", ref)
    await_hooks("start", "stop")
    cluster.kill("agent-1")
    cluster.up()
    await_hooks("start", "stop", "stop")
    (tmp_path / "go").touch()
    # The hook makes the program exit with 0, which must not complete the job.
    cluster.await_phase(ref, "paused")
    assert cluster.logs(ref) == (
        "[drover] warning: a restart of the agent cut short the preStop hook of main, "
        "so it runs again\n"
    )
