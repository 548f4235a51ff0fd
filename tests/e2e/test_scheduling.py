"""That the master's settings reach the scheduler. Its decisions have unit tests."""

from collections import Counter

from harness import until_exists, wait_until


def scheduler(**keys):
    return {"resource_manager": {"scheduler": keys}}


def test_fair_share_preempts_trials_down_to_their_weight(new_cluster):
    cluster = new_cluster(slots=4)
    many = {"name": "random", "max_trials": 6}

    def running():
        jobs = cluster.json("list", "jobs", "--phase", "running")
        return Counter(job["trial"]["experiment_id"] for job in jobs)

    first = cluster.apply("sleep 999", searcher=many, max_restarts=0)
    wait_until(lambda: running() == {1: 4})
    cluster.apply("sleep 999", searcher=many, resources={"weight": 3})
    wait_until(lambda: running() == {1: 1, 2: 3})
    cluster.cli("set", first, "--weight", 3)
    wait_until(lambda: running() == {1: 2, 2: 2})
    jobs = cluster.json("list", "jobs")
    assert (sum(j["interruptions"] for j in jobs), sum(j["restarts"] for j in jobs)) == (4, 0)


def test_priority_preempts_only_what_is_preemptible(new_cluster, tmp_path):
    cluster = new_cluster(config=scheduler(type="priority", preemption=True))
    hold = until_exists(tmp_path / "go")
    fixed = cluster.submit(hold, "--priority", 90)
    movable = cluster.submit(hold, "--priority", 50, "--preemptible")
    waiting = cluster.submit("true", "--priority", 60)
    assert "1 lacks a free slot" in cluster.cli("why", waiting).stdout

    cluster.cli("set", waiting, "--priority", 1)
    cluster.complete(waiting)
    (tmp_path / "go").touch()
    cluster.complete(fixed, movable)
    assert [len(cluster.show(ref)["attempts"]) for ref in (fixed, movable)] == [1, 2]


def test_jobs_without_slots_go_to_the_aux_pool_and_are_counted(new_cluster):
    pools = [{"pool_name": "default"}, {"pool_name": "aux", "max_aux_containers_per_agent": 1}]
    config = {"resource_pools": pools, "resource_manager": {"default_aux_resource_pool": "aux"}}
    cluster = new_cluster(agents=2, config=config)
    first, second = cluster.submit("sleep 999", "--slots", 0, "--array", 2).split()
    assert cluster.show(first)["attempts"][0]["agent"] == "agent-2"
    assert "max_aux_containers_per_agent" in cluster.cli("why", second).stdout
    assert {p["name"]: p["jobs_waiting"] for p in cluster.json("list", "pools")} == {
        "aux": 1,
        "default": 0,
    }


def test_without_launch_error_a_job_waits_for_agents_and_may_be_split_unequally(new_cluster):
    cluster = new_cluster(config={"launch_error": False} | scheduler(allow_heterogeneous_fits=True))
    result = cluster.run("echo $DROVER_SLOTS", "--detach", "--slots", 3)
    assert "it needs 3 slots and the pool has 2" in result.stderr
    cluster.up("--agents", 2)
    cluster.complete("job/1")
    assert cluster.logs("job/1") == "[0] 2\n[1] 1\n"


def test_container_defaults_reach_tasks(new_cluster):
    defaults = {
        "environment_variables": ["A=default", "B=default"],
        "startup_hook": "export C=hook",
    }
    cluster = new_cluster(config={"task_container_defaults": defaults})
    assert cluster.run("echo $A $B $C", "-e", "B=own").stdout == "default own hook\n"
    assert "priority has no effect" in cluster.run("true", "--priority", 1).stderr


def test_one_users_many_jobs_do_not_hold_up_another_user(new_cluster, tmp_path):
    cluster = new_cluster(slots=1)
    first = cluster.submit(until_exists(tmp_path / "go"))
    cluster.submit("sleep 999", "--array", 50)
    other = cluster.add_user("bob").submit("true")
    assert f"in its way: {first}" in cluster.cli("why", other).stdout
    (tmp_path / "go").touch()
    cluster.complete(other)
