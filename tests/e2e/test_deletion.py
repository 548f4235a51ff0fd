"""Nobody can fill the cluster's storage: deleting, retention, and each user's limits."""

import os

import pytest
from harness import report, save, wait_until
from manifests import apply, core, vcjob
from rpc import Api, Code

TABLES = [
    "jobs",
    "attempts",
    "job_specs",
    "experiments",
    "experiment_specs",
    "logs",
    "metric_chunks",
    "job_metrics",
    "notes",
    "checkpoints",
    "contexts",
    "context_chunks",
    "uploads",
    "trash",
    "receipts",
    "objects",
]


def rows(cluster):
    counts = cluster.sql(";".join(f"SELECT count(*) FROM drover.{table}" for table in TABLES))
    return {table: int(n) for table, n in zip(TABLES, counts.split(), strict=True) if int(n)}


def context(folder, size=1000):
    folder.mkdir()
    (folder / "data").write_bytes(os.urandom(size))
    return ["--context", folder]


WRITES = f"""echo hello; echo a > a; echo b > $DROVER_OUTPUT_DIR/b; {save(1, 0.5)}
    mkdir $DROVER_CHECKPOINT_DIR/unreported; {report(step=2, training={"x": 1})}"""


def test_deleting_work_leaves_nothing_but_its_usage(new_cluster, pods, tmp_path):
    storage = {"type": "shared_fs", "host_path": str(tmp_path / "storage")}
    cluster = new_cluster(config={"checkpoint_storage": storage})
    shared = context(tmp_path / "shared")
    job, other = cluster.submit(WRITES, *shared), cluster.submit("cat data", *shared)
    experiment = cluster.apply(WRITES, *context(tmp_path / "own"))
    named = apply(cluster, vcjob("named", pods.task("true")))
    running = cluster.submit("sleep 999")
    cluster.complete(job, other, experiment, named)
    Api(cluster)("SetNote", about=job, key="k", json="1")
    assert "kill it first" in cluster.refusal("delete", running)
    assert f"delete {experiment}" in cluster.refusal("delete", cluster.trials(experiment)[0]["ref"])
    assert "belongs to admin" in cluster.add_user("bob").refusal("delete", job)
    cluster.cli("kill", running)
    cluster.finish(running)
    [before] = cluster.json("usage", "--by", "user")
    assert before["storage_bytes"] == 12 and before["database_bytes"] > 2000

    assert "job/99 was not deleted" in cluster.refusal("delete", job, "job/99", experiment)
    assert f"there is no {job}" in cluster.refusal("logs", job)
    wait_until(lambda: rows(cluster)["contexts"] == 1, "the experiment's context to go")
    assert b"".join(c.data for c in Api(cluster)("DownloadContext", reference=other))
    wait_until(lambda: not any(tmp_path.glob("storage/*/*")), "the files to go")
    wait_until(
        lambda: not cluster.sql("SELECT id FROM drover.checkpoints WHERE state = 'deleting'")
    )
    cluster.sql("UPDATE drover.receipts SET created = created - interval '2 days'")
    cluster.cli("delete", other, named, running)
    wait_until(lambda: not rows(cluster), "the tables to be empty")
    [after] = cluster.json("usage", "--by", "user")
    assert after["attempts"] == before["attempts"]
    assert after["slot_hours"] == pytest.approx(before["slot_hours"])


def test_retention_takes_files_and_then_jobs_but_nothing_that_is_held(new_cluster, tmp_path):
    storage = {"type": "shared_fs", "host_path": str(tmp_path / "storage")}
    cluster = new_cluster(config={"checkpoint_storage": storage})
    plain, pinned, trial = cluster.submit(WRITES), cluster.submit(WRITES), cluster.apply(WRITES)
    cluster.complete(plain, pinned, trial)
    cluster.cli("checkpoint", "pin", cluster.show(pinned)["latest_checkpoint"]["id"])

    def keep(**days):
        cluster.reload(lambda all: all.update(retention_policy={"schedule": "1s"} | days))

    keep(file_retention_days=0, job_retention_days=1)
    wait_until(lambda: not any(tmp_path.glob("storage/*/*-[fo]*")), "the files to go")
    assert cluster.json("ls", plain) == [] and len(cluster.json("list", "checkpoints", plain)) == 1
    keep(job_retention_days=0)
    wait_until(lambda: len(cluster.json("list", "jobs")) == 2, "the plain job to go")
    assert cluster.show(pinned)["phase"] == cluster.show(trial)["phase"] == "completed"


def test_a_user_is_held_to_the_limits(new_cluster, tmp_path):
    limits = {"unfinished_jobs": 3, "database_bytes": "1MiB", "storage_bytes": "1MiB"}
    cluster = new_cluster(config={"user_limits": limits})
    ann, bob = cluster.add_user("ann"), cluster.add_user("bob")
    waiting = ann.submit("sleep 999", "--array", 3, "--slots", 0).split()
    assert "user_limits.unfinished_jobs" in ann.refusal("run", "--", "true")
    cluster.run("true", "--array", 4)
    ann.cli("kill", *waiting)
    ann.cli("wait", *waiting, check=False)

    first = ann.submit("true", *context(tmp_path / "first", 700_000))
    second = context(tmp_path / "second", 700_000)
    assert "user_limits.database_bytes" in ann.refusal("run", *second, "--", "true")
    note = {"about": first, "key": "k", "json": "1" + " " * 700_000}
    assert Api(cluster, ann.token).code("SetNote", **note) == Code.FAILED_PRECONDITION
    ann.complete(first)
    ann.cli("delete", first)
    wait_until(lambda: ann.run("true", *second, check=False).returncode == 0, "room")

    values = core("ConfigMap", "big", data={"a": "x" * 900_000})
    apply(bob, values)
    [own] = (row for row in bob.json("usage", "--by", "user") if row["user"] == "bob")
    assert own["database_bytes"] > 900_000
    bob.cli("delete", "configmap/big")

    large = bob.submit("head -c 2M /dev/zero > model")
    bob.complete(large)
    assert "2 MiB" in bob.cli("usage").stdout
    assert "user_limits.storage_bytes" in bob.refusal("run", "--", "true")
    bob.cli("delete", large)
    bob.run("true")
