"""Two masters on one database."""

import contextlib

import pytest
from harness import is_alive, until_exists, wait_until
from installation import Installation


@contextlib.contextmanager
def killed(site):
    site.kill("m0")
    yield


def frozen(site):
    return site.frozen("m0")


@contextlib.contextmanager
def cut_off(site):
    site.links["m0"].flowing.clear()
    yield
    site.links["m0"].heal()


@pytest.mark.parametrize("fault", [killed, frozen, cut_off])
def test_the_standby_takes_over_and_no_task_restarts(new_cluster, tmp_path, fault):
    site = new_cluster(Installation, masters=2)
    site.join("a")
    site.add_agent("a", cpu_slots=2)
    follower = site.background(
        "run", "--", "sh", "-c", f"echo before; {until_exists(tmp_path / 'go')}; echo after"
    )
    assert follower.stdout.readline() == "before\n"

    with fault(site):
        site.await_message("m1", "serves HTTP")
        assert site.run("echo new").stdout == "new\n"
        (tmp_path / "go").touch()
        assert follower.communicate()[0] == "after\n" and follower.returncode == 0
    wait_until(lambda: not is_alive(site.pid("m0")), "the old leader to end")
    jobs = [site.show(job["ref"]) for job in site.json("list", "jobs")]
    assert [(job["phase"], len(job["attempts"])) for job in jobs] == [("completed", 1)] * 2

    site.start_master("m0", "another master leads")
    site.kill("m1")
    site.await_message("m0", "serves HTTP")
    site.run("true")


def test_a_leader_that_is_cut_off_can_neither_write_nor_command(new_cluster, tmp_path):
    site = new_cluster(Installation, masters=2)
    site.join("a")
    site.add_agent("a")
    only_old = ["--master", site.addresses[0]]
    site.cli(*only_old, "list", "jobs")
    with cut_off(site):
        # Their statements wait in the link, and reach the database after the takeover.
        late = [
            site.background(*only_old, "run", "--detach", "--", "touch", tmp_path / "ran"),
            site.background(*only_old, "user", "create", "late"),
        ]
        site.await_message("m1", "serves HTTP")
    wait_until(lambda: not is_alive(site.pid("m0")), "the old leader to end")
    for command in late:
        command.kill()
        assert command.communicate()[0] == ""
    site.run("true")
    assert len(site.json("list", "jobs")) == 1 and not (tmp_path / "ran").exists()
    assert [user["name"] for user in site.json("user", "list")] == ["admin"]
