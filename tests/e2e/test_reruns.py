"""Log policies, and continuing experiments."""

from harness import RESUME, save, wait_until


def test_a_log_policy_cancels_retries(cluster):
    policies = [{"pattern": "fatal: \\d+", "action": "cancel_retries"}]
    script = '[ "$DROVER_ATTEMPT" = 2 ] && printf "fatal: 17"; echo CUDA out of memory; exit 1'
    ref = cluster.apply(script, log_policies=policies, max_restarts=5)
    assert cluster.finish(ref)["phase"] == "failed"
    trial = cluster.show(cluster.trials(ref)[0]["ref"])
    assert len(trial["attempts"]) == 2
    assert trial["troubles"]["matches"] == ["CUDA OOM", "fatal: \\d+"]


def test_an_excluded_trial_waits_where_work_may_wait_for_agents(new_cluster):
    cluster = new_cluster(config={"launch_error": False})
    policies = [{"pattern": "broken", "action": "exclude_node"}]
    cluster.apply("echo broken; exit 1", log_policies=policies, max_restarts=5)
    wait_until(lambda: cluster.show("job/1").get("restarts") == 1)
    assert cluster.show("job/1")["phase"] == "queued"


def test_a_log_policy_excludes_nodes_until_none_is_left(cluster):
    policies = [{"name": "ECC Error", "action": "exclude_node"}]
    script = "echo uncorrectable ECC error encountered; exit 1"
    ref = cluster.apply(script, log_policies=policies, max_restarts=5)
    cluster.finish(ref)
    trial = cluster.show(cluster.trials(ref)[0]["ref"])
    assert sorted(each["agent"] for each in trial["attempts"]) == ["agent-1", "agent-2"]
    assert "fits nowhere else" in trial["reason"]
    file = "{entrypoint: x, searcher: {name: single, metric: m}, log_policies: [%s]}"
    for policy, error in {
        "{pattern: '(', action: exclude_node}": "missing )",
        "{name: n, action: exclude_node}": "no pattern",
    }.items():
        assert error in cluster.refusal("apply", "-f", "-", input=file % policy)


def test_continuing_a_search_runs_only_what_did_not_complete(new_cluster, tmp_path):
    cluster = new_cluster()
    script = f"{RESUME}; {save('$DROVER_ATTEMPT', 1)}"
    script += f"; [ $DROVER_JOB_ID != 2 ] || [ -e {tmp_path}/fixed ]"
    ref = cluster.apply(script, searcher={"name": "random", "max_trials": 3}, max_restarts=0)
    assert cluster.finish(ref)["trials_failed"] == 1
    assert "single" in cluster.refusal("continue", ref, "-f", "-", input="max_restarts: 1")
    (tmp_path / "fixed").touch()
    cluster.kill("agent-1")
    wait_until(lambda: cluster.agent_state("agent-1") != "connected")
    cluster.cli("continue", ref)
    assert "only a finished" in cluster.refusal("continue", ref)
    cluster.kill("master")
    cluster.up()
    cluster.complete(ref)
    assert (cluster.show(ref)["trials_completed"], cluster.show(ref)["trials_failed"]) == (3, 0)
    assert [len(cluster.show(f"job/{n}")["attempts"]) for n in (1, 2, 3)] == [1, 2, 1]
    assert cluster.logs("job/2") == "from 0\nfrom 1\n"
    assert "all of its trials" in cluster.refusal("continue", ref)


def test_only_the_owner_changes_what_is_continued(new_cluster):
    cluster = new_cluster()
    ann = cluster.add_user("ann")
    ref = ann.apply(
        "echo $DROVER_HPARAMS $A",
        hyperparameters={"a": 1, "b": 2},
        environment={"environment_variables": ["A=kept"]},
    )
    cluster.complete(ref)
    change = "\ufeff# Later\r\nhyperparameters:\r\n  b: 3\r\n"
    assert "ann, who alone" in cluster.refusal("continue", ref, "-f", "-", input=change)
    assert "changes:2:1: max_restart" in ann.refusal(
        "continue", ref, "-f", "-", input="\nmax_restart: 1"
    )
    assert "cannot be changed" in ann.refusal("continue", ref, "-f", "-", input="workspace: other")
    assert ann.cli("continue", ref, "-f", "-", input=change).stderr == ""
    cluster.complete(ref)
    assert cluster.logs("job/1").splitlines()[1] == '{"a":1,"b":3} kept'
