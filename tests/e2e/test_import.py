"""drover-master --import-determined"""

import contextlib
import os
import signal
import subprocess
import tarfile
import types

import pytest
from det import CODE, PROGRAMS, Det
from harness import BIN, Cluster, clean_environment, execute, wait_until
from old_cluster import BEGAN, ENDED, OldCluster, as_bytea

RBAC = {"security": {"authz": {"type": "rbac"}}}
SECRET = "wJalr-very-secret"
BUCKET = {"type": "s3", "bucket": "saved", "endpoint_url": "http://127.0.0.1:9"}
NOT_SHARED = dict.fromkeys(["host_path", "propagation"])
LONG_LINE = "x" * 3_000_000
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="without an image, trials need root")


@contextlib.contextmanager
def moving_to(cluster):
    """Stops the master, and gives a Determined that has the same checkpoint storage."""
    cluster.kill("master", sig=signal.SIGTERM)
    with OldCluster(cluster, cluster.dir / "checkpoints") as old:
        yield old


def add_people(old):
    old.user(3, "ann", "old password", display_name="Ann O'Neil")
    old.user(4, "bo lee", "another one")
    old.user(5, "gone", "old password", active=False)
    old.user(6, "blank", "")
    old.insert("agent_user_groups", user_id=4, uid=1234, gid=99, user_="bo", group_="staff")
    old.insert("groups", id=20, group_name="readers")
    old.insert("user_group_membership", group_id=20, user_id=4)
    keys = BUCKET | {"access_key": "AKIA", "secret_key": SECRET, "prefix": None}
    old.insert("workspaces", id=2, name="vision", user_id=3)
    old.insert(
        "workspaces", id=3, name="a/b", user_id=3, archived=True, checkpoint_storage_config=keys
    )
    page = [{"name": "plan", "contents": "count"}]
    old.insert("projects", id=2, name="digits", key="DIG", workspace_id=2, user_id=3, notes=page)
    old.insert("projects", id=3, name="past", key="PAST", workspace_id=3, user_id=3, archived=True)
    old.insert("role_assignment_scopes", id=2, scope_workspace_id=2)
    for group, role, scope in [(3, 5, 2), (20, 4, 1), (3, 8, 2)]:
        old.insert("role_assignments", group_id=group, role_id=role, scope_id=scope)
    old.insert("rp_workspace_bindings", workspace_id=3, pool_name="elsewhere", valid=True)
    policy = {"constraints": {"resources": {"max_slots": 8}}, "last_updated_by": 1}
    policy["invariant_config"] = {"max_restarts": 1, "checkpoint_storage": keys}
    old.insert("task_config_policies", workload_type="EXPERIMENT", **policy)


def add_search(old):
    """Experiment 7. Returns the checkpoints of its best trial, which is number 41."""
    config = {"labels": ["paper"], "description": "it's; DROP TABLE jobs"}
    config["searcher"] = {"name": "random", "max_trials": 3, "max_concurrent_trials": 16}
    old.experiment(7, config=config, owner_id=3, project_id=2, notes="see table 2")
    old.trial(40, 7, "ERROR", restarts=2, log_retention_days=30)
    old.metrics(40, "validation", 1, {"loss": "NaN"})
    old.trial(41, 7, hparams={"x": 2, "nested": {"none": None}})
    old.insert("runs_metadata", run_id=41, metadata={"data": "v2"})
    for step, loss in [(100, 0.5), (200, 0.25), (300, 0.375)]:
        old.metrics(41, "training", step, {"loss": 2 * loss, "huge": "Infinity", "word": "no"})
        old.metrics(41, "validation", step, {"loss": loss})
    old.metrics(41, "validation", 400, {"loss": 0.001}, archived=True)
    old.metrics(41, "inference", 300, {"speed": 12})
    old.insert("trial_logs", trial_id=41, message=as_bytea(b"from an old release\n"))
    old.log(41, b"first \xff line\n", level="INFO")
    old.log(41, b"second", rank_id=1, timestamp=ENDED)
    old.trial(42, 7, "CANCELED")
    old.log(42, LONG_LINE.encode())
    return [
        old.checkpoint(41, 100, "DELETED"),
        old.checkpoint(41, 200),
        old.checkpoint(41, 300),
    ]


def add_oddities(old, folder):
    """Returns a checkpoint that is not in its experiment's storage."""
    login = {"registry_auth": {"username": "ann", "password": "hub-password"}}
    removed = {"searcher": {"name": "adaptive_simple", "max_trials": 9}, "environment": login}
    old.experiment(8, config=removed, archived=True, project_id=3)
    old.trial(43, 8)
    old.metrics(43, "validation", 5, {"loss": 3})
    old.insert("storage_backend_shared_fs", id=1, host_path=str(folder), propagation="rprivate")
    old.insert("storage_backend", id=1, shared_fs_id=1)
    elsewhere = old.checkpoint(43, 5, folder=folder, storage_id=1)

    mount = {"host_path": "/etc", "container_path": "/host", "read_only": False}
    old.experiment(9, "ACTIVE", {"bind_mounts": [mount]}, owner_id=3, project_id=2)
    old.trial(44, 9, "ACTIVE")

    storage = NOT_SHARED | BUCKET | {"access_key": "AKIA", "secret_key": SECRET}
    old.experiment(10, "STOPPING_KILLED", {"checkpoint_storage": storage}, project_id=3)
    old.trial(45, 10, "ACTIVE")
    old.checkpoint(45, 1, "PARTIALLY_DELETED")

    detached = {"entrypoint": None, "name": "detached"}
    old.experiment(11, "RUNNING", detached, unmanaged=True, external_experiment_id="mine")
    old.trial(46, 11, "RUNNING", external_run_id="first")
    old.checkpoint(46, 2)
    old.experiment(12, "DELETING")
    drawn = {"hyperparameters": {"x": {"type": "double", "minval": 0, "maxval": 1}}}
    old.experiment(6, "ERROR", drawn | {"entrypoint": "true"})
    old.trial(39, 6, "ERROR", hparams={"x": 0.125})
    old.insert("webhooks", url="http://127.0.0.1:9", webhook_type="DEFAULT")
    return elsewhere


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """A cluster that has imported a bit of everything."""
    folder = tmp_path_factory.mktemp("moved")
    cluster = Cluster(folder / "cluster", config=RBAC)
    cluster.start()
    try:
        cluster.cli("webhook", "create", "http://127.0.0.1:9/hook")
        with moving_to(cluster) as old:
            add_people(old)
            uuids = add_search(old)
            elsewhere = add_oddities(old, folder / "other storage")
            stamp = {"user_id": 3, "creation_time": BEGAN}
            old.insert("models", id=1, name="counter", workspace_id=2, labels=["small"], **stamp)
            old.insert("model_versions", model_id=1, version=2, checkpoint_uuid=uuids[1], **stamp)
            old.insert("templates", name="patient", workspace_id=2, config={"max_restarts": 9})
            # Its later trials were deleted.
            old.sql("SELECT setval(pg_get_serial_sequence('runs', 'id'), 90)")
            # An account that can only read is enough.
            reader = f"{old.name}_reader"
            old.sql(f"CREATE ROLE {reader} LOGIN")
            for kind in ("TABLES", "SEQUENCES"):
                old.sql(f"GRANT SELECT ON ALL {kind} IN SCHEMA public TO {reader}")
            result = old.bring(url=old.url.replace("drover:", f"{reader}:"))
            old.sql(f"DROP OWNED BY {reader}; DROP ROLE {reader}")
        outbox = cluster.sql("SELECT count(*) FROM drover.outbox")
        cluster.up()
        yield types.SimpleNamespace(
            cluster=cluster, uuids=uuids, elsewhere=elsewhere, result=result, outbox=outbox
        )
    finally:
        cluster.close()


def test_it_reports_what_it_brought_and_what_it_did_not(moved):
    for text in [
        "6 finished experiments",
        "8 trials",
        "5 users",
        'user "bo lee" is now bo_lee-4',
        'workspace "a/b" is now a_b-3',
        "user admin: Drover has a user of that name",
        "user determined: the password was blank",
        "user ann in vision: Drover has no role GenAIUser",
        "experiment/7: metrics that are not numbers",
        "experiment/8: its history is brought, but it cannot run again",
        "experiment/9: it arrives canceled, since it cannot run",
        "experiments that were being deleted: not brought",
        "the cluster: its invariant config arrives without its credentials",
        "webhooks: not brought",
    ]:
        assert text in moved.result.stdout
    assert "experiment/10" not in moved.result.stdout
    assert moved.result.stdout.count("cannot run") == 2
    assert "0 of 8 trials" in moved.result.stderr
    assert "sesame" not in moved.result.stdout + moved.result.stderr
    assert moved.outbox == "0"


def test_users_log_in_with_their_old_passwords(moved, tmp_path):
    cluster = moved.cluster

    def login(user, password):
        command = ["login", cluster.client["master"], "--plain-text", "--user", user]
        file = {"DROVER_CONFIG": str(tmp_path / "client.yaml")}
        return execute("drover", *command, env=file, input=password, check=False).returncode == 0

    assert login("ann", "old password") and login("bo_lee-4", "another one")
    assert login("admin", cluster.client["password"])
    assert not login("ann", "old password!") and not login("gone", "old password")
    assert not login("determined", "\n") and not login("blank", "\n") and not login("admin", "\n")
    users = {user["name"]: user for user in cluster.json("user", "list")}
    assert users["ann"]["display_name"] == "Ann O'Neil" and not users["ann"].get("admin")
    assert users["ann"]["roles"] == [{"role": "Editor", "workspace": "vision"}]
    assert users["bo_lee-4"]["unix_user"] == {
        "uid": 1234,
        "gid": 99,
        "name": "bo",
        "group": "staff",
    }
    [readers] = cluster.json("group", "list")
    assert (readers["members"], readers["roles"][0]["role"]) == (["bo_lee-4"], "Viewer")
    spaces = {each["name"]: each for each in cluster.json("workspace", "list")}
    assert spaces["a_b-3"]["archived"] and spaces["a_b-3"]["projects"][0]["archived"]
    assert spaces["a_b-3"]["pools"] == ["elsewhere"] and spaces["vision"]["owner"] == "ann"


def test_det_shows_the_history(moved, tmp_path):
    det = Det(moved.cluster, tmp_path, "ann", "old password")
    _, best, latest = moved.uuids
    experiment = det.json("experiment describe 7")[0]["experiment"]
    keys = [
        "state",
        "username",
        "workspaceName",
        "projectName",
        "labels",
        "numTrials",
        "bestTrialId",
    ]
    expected = ["STATE_COMPLETED", "ann", "vision", "digits", ["paper"], 3, 41]
    assert [experiment[key] for key in keys] == expected
    assert experiment["description"] == "it's; DROP TABLE jobs"
    assert (experiment["startTime"], experiment["endTime"]) == (BEGAN, ENDED)
    table = det("experiment describe 7 --metrics")
    assert "0.375" in table and "0.001" not in table and "ERROR" in table
    assert det("trial logs 41").splitlines()[2:4] == [
        f"[{BEGAN}] || INFO: first \ufffd line",
        f"[{ENDED}] || [rank=1] second",
    ]
    assert det.json("trial describe 41")["trial"]["metadata"] == {"data": "v2"}
    ranked = det("experiment list-checkpoints --best 1 7")
    assert best in ranked and latest not in ranked
    det("checkpoint download -o got", best)
    assert (tmp_path / "got/step").read_text() == "200"
    assert best in det("model list-versions counter")
    assert "max_restarts: 9" in det("template describe patient")
    det("experiment download-model-def 7")
    with tarfile.open(tmp_path / "experiment_7_model_def.tgz") as archive:
        assert archive.extractfile("count.py").read() == (CODE / "count.py").read_bytes()
    assert det.sdk("""
trial = client.get_trial(41)
speeds = [each.metrics for each in trial.iter_metrics("inference")]
print(json.dumps([trial.hparams, speeds]))
""") == [{"x": 2, "nested": {"none": None}}, [{"speed": 12}]]


def test_drover_shows_the_history(moved, tmp_path):
    cluster = moved.cluster
    search = cluster.show("experiment/7")
    assert (search["best_job_id"], search["best_value"], search["trials_failed"]) == (41, 0.25, 1)
    assert [each["phase"] for each in cluster.trials("experiment/7")] == [
        "failed",
        "completed",
        "canceled",
    ]
    assert "job/41" in cluster.cli("show", "job/41").stdout
    points = cluster.json("metrics", "job/41")
    assert [(p["step"], p["values"]["loss"]) for p in points if p["group"] == "validation"] == [
        (100, 0.5),
        (200, 0.25),
        (300, 0.375),
    ]
    assert "nan" in cluster.cli("metrics", "job/40", "--table").stdout.lower()
    assert "training/loss of job/41" in cluster.cli("metrics", "job/41").stdout
    assert cluster.logs("job/42") == LONG_LINE + "\n"
    stored = cluster.json("list", "checkpoints", "job/41")
    assert [(c["location"]["id"], c["value"]) for c in stored] == [
        (moved.uuids[1], 0.25),
        (moved.uuids[2], 0.375),
    ]
    notes = cluster.sql("SELECT json FROM drover.notes WHERE key LIKE 'determined/%notes%'")
    assert "see table 2" in notes and "plan" in notes

    removed = cluster.show("experiment/8")
    assert (removed["searcher"], removed["best_value"]) == ("adaptive_simple", 3)
    assert removed["archived"]
    cluster.cli("checkpoint", "download", moved.elsewhere, tmp_path / "got")
    assert (tmp_path / "got/step").read_text() == "5"
    assert "/etc" in cluster.show("experiment/9")["reason"]
    assert {cluster.show(f"job/{number}")["phase"] for number in (44, 45, 46)} == {"canceled"}
    [in_bucket] = cluster.json("list", "checkpoints", "job/45")
    assert in_bucket["pruned"] and in_bucket["location"]["unpacked"]


def test_a_continued_trial_keeps_the_hyperparameters_that_were_drawn(moved):
    moved.cluster.cli("continue", "experiment/6")
    moved.cluster.cli("kill", "experiment/6")
    moved.cluster.finish("experiment/6")
    assert moved.cluster.trials("experiment/6")[0]["trial"]["hparams"] == {"x": 0.125}
    assert "only its history" in moved.cluster.refusal("continue", "experiment/8")


def test_no_secret_is_stored_in_the_clear(moved):
    tables = {"directory": "record", "checkpoints": "record", "jobs": "record", "audit": "record"}
    for table, column in (tables | {"job_specs": "spec", "experiment_specs": "spec"}).items():
        text = moved.cluster.sql(f"SELECT encode({column}, 'escape') FROM drover.{table}")
        assert text and SECRET not in text and "sesame" not in text and "hub-password" not in text


def test_an_unmanaged_run_goes_on_and_new_work_gets_later_numbers(moved, tmp_path):
    Det(moved.cluster, tmp_path).run(PROGRAMS / "python", CODE / "detached.py", tmp_path, "3")
    assert "from 2" in moved.cluster.logs("job/46")
    assert moved.cluster.finish("experiment/11")["phase"] == "completed"
    assert moved.cluster.submit("true") == "job/91"
    assert moved.cluster.apply("true") == "experiment/13"


@needs_root
def test_unfinished_experiments_resume_and_their_checkpoints_stay(new_cluster, tmp_path):
    cluster = new_cluster()
    with moving_to(cluster) as old:
        old.experiment(3, "ACTIVE", {"resources": {"resource_pool": "retired"}}, owner_id=2)
        old.trial(5, 3, "RUNNING")
        for step in (1, 2):
            old.metrics(5, "validation", step, {"loss": 10 - step})
        first, second = (old.checkpoint(5, step) for step in (1, 2))
        old.checkpoint(5, 3, "DELETED")
        old.experiment(4, "PAUSED", {"searcher": {"source_checkpoint_uuid": first}}, owner_id=2)
        assert "experiment/3: Drover has no pool retired" in old.bring().stdout
    cluster.up()
    assert [cluster.show(ref)["phase"] for ref in ("experiment/3", "job/5")] == ["paused"] * 2
    det = Det(cluster, tmp_path)
    det("experiment activate 3")
    cluster.cli("resume", "experiment/4")
    cluster.complete("experiment/3", "experiment/4")
    assert "from 2" in cluster.logs("job/5") and "from 1" in cluster.logs("job/6")
    assert cluster.show("experiment/3")["best_value"] == 1.25

    # The new checkpoint is both the best and the latest, so the policy wants no other.
    wait_until(lambda: cluster.sql("SELECT bool_and(reviewed) FROM drover.checkpoints") == "t")
    assert len(cluster.json("list", "checkpoints", "job/5")) == 3
    assert (old.storage / second / "step").exists()
    cluster.cli("continue", "experiment/3")
    cluster.complete("experiment/3")
    wait_until(lambda: cluster.sql("SELECT bool_and(reviewed) FROM drover.checkpoints") == "t")
    states = "SELECT string_agg(DISTINCT state, ' ') FROM drover.checkpoints WHERE imported"
    assert cluster.sql(f"{states} AND step = 2") == "stored"
    keep = "--save-experiment-best 0 --save-trial-best 0 --save-trial-latest 1"
    det(f"experiment set gc-policy --yes {keep} 3")
    wait_until(lambda: not (old.storage / second).exists())
    assert (old.storage / first / "step").exists(), "experiment 4 holds it"


@needs_root
def test_searches_go_on_where_they_were(new_cluster, tmp_path):
    cluster = new_cluster()
    Det(cluster, tmp_path)  # Skips the test without the package.
    with moving_to(cluster) as old:
        axes = {
            "x": {"type": "int", "minval": 1, "maxval": 3, "count": 2},
            "y": {"type": "log", "base": 10, "minval": -3, "maxval": -1, "count": 2},
        }
        old.experiment(1, "PAUSED", {"hyperparameters": axes, "searcher": {"name": "grid"}})
        old.trial(1, 1, hparams={"x": 3, "y": 0.1})
        old.trial(2, 1, "PAUSED", hparams={"x": 3, "y": 0.001})

        # Its brackets have rungs at 2 and 4, and at 4 alone.
        asha = {"name": "adaptive_asha", "max_trials": 4, "divisor": 2, "bracket_rungs": [2, 1]}
        asha |= {"time_metric": "steps", "max_time": 4}
        old.experiment(2, "ACTIVE", {"searcher": asha})
        table = {"request-3": 0, "request-4": 1, "request-5": 1, "request-6": 0}
        state = {"searcher_state": {"search_method_state": {"trial_table": table}}}
        old.insert("experiment_snapshots", experiment_id=2, version=6, content=state)
        for trial in (3, 4, 5):
            old.trial(trial, 2)
            for step in (2, 4):
                old.metrics(trial, "validation", step, {"loss": 0.1, "steps": step})
        old.trial(6, 2, "ACTIVE")
        assert "grid" not in old.bring().stdout
    cluster.up()
    wait_until(lambda: len(cluster.trials("experiment/1")) == 2)
    cluster.cli("resume", "experiment/2")
    cluster.complete("experiment/2")
    assert cluster.show("job/6")["reason"] == "stopped early at rung 1"
    assert len(cluster.trials("experiment/2")) == 4
    cluster.cli("resume", "experiment/1")
    wait_until(lambda: len(cluster.trials("experiment/1")) == 4)
    points = [job["trial"]["hparams"] for job in cluster.trials("experiment/1")]
    assert [(each["x"], each["y"]) for each in points[2:]] == [(1, 0.1), (1, 0.001)]


def test_refusals_and_a_dry_run_change_nothing(new_cluster):
    cluster = new_cluster()
    cluster.complete(cluster.submit("true"))
    state = "SELECT last_job, (SELECT count(*) FROM drover.directory) FROM drover.cluster"
    before = cluster.sql(state)
    with OldCluster(cluster, cluster.dir / "checkpoints") as old:

        def refusal(*flags, **options):
            result = old.bring(*flags, check=False, **options)
            assert result.returncode == 1 and "sesame" not in result.stdout + result.stderr
            return result.stderr

        old.user(3, "ann", "old password")
        old.experiment(1)
        old.trial(2, 1)
        old.metrics(2, "training", 1, {"loss": 1})
        assert "1 metric value" in old.bring("--dry-run").stdout
        assert "stop every master" in refusal()
        cluster.kill("master", sig=signal.SIGTERM)
        old.trial(1, 1)
        assert "such as job/1; nothing was changed" in refusal()
        assert "such as job/1" in refusal("--dry-run")
        for password in ("open@sesame", "sesame/x", "x/sesame", "sesame%"):
            assert "%40" in refusal(url=old.url.replace("sesame", password))
        assert "Determined's database" in refusal(url=old.url + "_missing")
        assert "is not Determined's" in refusal(url=old.url.replace(old.name, cluster.database))
        for version, advice in [(20230101000000, "upgrades it"), (20250101000000, "a backup")]:
            old.insert("gopg_migrations", version=version)
            assert advice in refusal()
    assert cluster.sql(state) == before
    assert cluster.sql("SELECT count(*) FROM drover.experiments") == "0"


def test_an_interrupted_import_goes_on(new_cluster):
    cluster = new_cluster(agents=0)
    with moving_to(cluster) as old:
        old.user(3, "ann", "old password")
        # It binds new work, and must not keep the second run from admitting the history.
        old.insert("workspaces", id=2, name="vision", user_id=3)
        old.insert("rp_workspace_bindings", workspace_id=2, pool_name="default", valid=True)
        for number in range(1, 121):
            old.experiment(number)
            old.trial(number, number)
            old.metrics(number, "training", 1, {"loss": 1, "word": "no"})
            old.log(number, b"once\n")
        old.flush()
        # The second transaction waits for this lock, after it has written its trials.
        cluster.sql("""
            CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
              'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END';
            CREATE TRIGGER stall BEFORE INSERT ON drover.experiments FOR EACH ROW
              WHEN (NEW.id = 110) EXECUTE FUNCTION stall()""")
        locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7"
        with subprocess.Popen(
            cluster.psql(), cwd=cluster.server_dir, stdin=subprocess.PIPE, text=True
        ) as holder:
            print("SELECT pg_advisory_lock(7);", file=holder.stdin, flush=True)
            wait_until(lambda: cluster.sql(locks) == "1")
            command = [BIN / "drover-master", *old.arguments()]
            with subprocess.Popen(command, env=clean_environment()) as importer:
                try:
                    wait_until(lambda: cluster.sql(locks) == "2")
                finally:
                    importer.kill()

        # A master can use what has arrived, and what an admin changes then stays.
        cluster.up()
        assert cluster.logs("job/100") == "once\n" and "no job/101" in cluster.refusal(
            "show", "job/101"
        )
        assert cluster.submit("true", "--workspace", "vision") == "job/121"
        cluster.cli("user", "set", "ann", "--disable")
        cluster.kill("master", sig=signal.SIGTERM)
        report = old.bring().stdout
        assert "20 trials" in report and "experiment/10 and 110 more" in report
        assert "cannot run" not in report
        assert "nothing new" in old.bring().stdout
    cluster.up()
    assert cluster.logs("job/110") == "once\n"
    assert cluster.sql("SELECT sum(line_count) FROM drover.metric_chunks") == "120"
    assert [user["name"] for user in cluster.json("user", "list") if user.get("disabled")] == [
        "ann"
    ]
