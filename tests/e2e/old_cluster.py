"""A database of Determined's, filled the way its master would."""

import ctypes
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import urllib.parse
import uuid

from det import CODE, VARIABLES
from harness import ROOT, execute

BEGAN, ENDED = "2024-03-01T10:00:00.000000Z", "2024-03-01T11:30:00.000000Z"
UNFINISHED = ("ACTIVE", "PAUSED", "RUNNING")


def bcrypt_of(password):
    """Its clients send a salted SHA-512, of which its master hashes the first 72 characters."""
    sent = hashlib.sha512(f"GubPEmmotfiK9TMD6Zdw{password}".encode()).hexdigest()
    library = ctypes.CDLL("libcrypt.so.1")
    library.crypt.restype = ctypes.c_char_p
    return library.crypt(sent[:72].encode(), b"$2a$04$abcdefghijklmnopqrstuu").decode()


def as_bytea(data):
    return "\\x" + data.hex()


def model_definition():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("count.py", "startup-hook.sh"):
            archive.add(CODE / name, name)
    return packed.getvalue()


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


class OldCluster:
    """Its database is on the server of `cluster`. Rows wait until `flush`."""

    def __init__(self, cluster, storage):
        self.cluster, self.storage = cluster, storage
        self.name = f"old_{uuid.uuid4().hex}"
        host = urllib.parse.quote(str(cluster.server_dir), safe="")
        self.url = f"postgresql://drover:sesame@{host}/{self.name}"
        self.statements = []
        self.projects = {}
        cluster.sql(f"CREATE DATABASE {self.name}", database="postgres")
        script = ROOT / "tests/importing/database.py"
        self.sql(subprocess.check_output([sys.executable, script], text=True))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.cluster.sql(f"DROP DATABASE {self.name} (FORCE)", database="postgres")

    def sql(self, statement):
        return self.cluster.sql(statement, database=self.name)

    def flush(self):
        self.sql("\n".join(["BEGIN;", *self.statements, "COMMIT;"]))
        self.statements = []

    def arguments(self, url=None):
        """With the settings that drover up gives the master."""
        return [
            f"--config-file={self.cluster.dir}/master.yaml",
            f"--security-secret-key-file={self.cluster.dir}/secret.key",
            "--checkpoint-storage-type=shared_fs",
            f"--checkpoint-storage-host-path={self.cluster.dir}/checkpoints",
            f"--import-determined={url or self.url}",
        ]

    def bring(self, *flags, url=None, **options):
        """Runs the import."""
        self.flush()
        return execute("drover-master", *self.arguments(url), *flags, **options)

    def insert(self, table, **row):
        columns, text = ", ".join(row), json.dumps(row).replace("'", "''")
        self.statements.append(
            f"INSERT INTO {table} ({columns}) SELECT {columns}"
            f" FROM json_populate_record(NULL::{table}, '{text}');"
        )

    def user(self, id, name, password=None, **more):
        """Their own group, which holds their roles, has the same number."""
        hashed = None if password is None else bcrypt_of(password)
        self.insert("users", **{"active": True} | more, id=id, username=name, password_hash=hashed)
        self.insert("groups", id=id, group_name=f"{id} alone", user_id=id)
        self.insert("user_group_membership", group_id=id, user_id=id)

    def config(self, changes):
        """A stored config has every key, and null for what is not set."""
        unset = dict.fromkeys
        usual = unset(["data", "description", "integrations", "preemption_timeout"]) | {
            "name": "counting",
            "entrypoint": "python3 count.py 4",
            "labels": [],
            "workspace": "",
            "project": "",
            "bind_mounts": [],
            "checkpoint_policy": "best",
            "checkpoint_storage": {
                "type": "shared_fs",
                "host_path": str(self.storage),
                "storage_path": None,
                "propagation": "rprivate",
                "save_experiment_best": 0,
                "save_trial_best": 1,
                "save_trial_latest": 1,
            },
            "debug": False,
            "environment": unset(["image", "pod_spec", "registry_auth"])
            | {
                "environment_variables": {"cpu": VARIABLES, "cuda": [], "rocm": []},
                "add_capabilities": [],
                "drop_capabilities": [],
                "force_pull_image": False,
                "ports": {},
                "proxy_ports": [],
            },
            "hyperparameters": changes.get("hyperparameters", {"x": {"type": "const", "val": 1}}),
            "log_policies": [{"name": "CUDA OOM", "pattern": ".*CUDA out of memory.*"}],
            "max_restarts": 0,
            "min_checkpoint_period": {"batches": 0},
            "min_validation_period": {"batches": 0},
            "optimizations": {"aggregation_frequency": 1, "grad_updates_size_file": None},
            "pbs": {},
            "slurm": {},
            "perform_initial_validation": False,
            "profiling": {"enabled": False, "begin_on_batch": 0, "end_after_batch": None},
            "records_per_epoch": 0,
            "reproducibility": {"experiment_seed": 1709287200},
            "resources": unset(["max_slots", "shm_size", "priority", "is_single_node"])
            | {"devices": [], "resource_pool": "default", "slots_per_trial": 1, "weight": 1},
            "scheduling_unit": 100,
            "searcher": unset(["source_trial_id", "source_checkpoint_uuid"])
            | {"name": "single", "metric": "loss", "smaller_is_better": True},
        }
        return merged(usual, changes)

    def experiment(self, id, state="COMPLETED", config=None, **more):
        row = {"owner_id": 1, "project_id": 1, "notes": "", "start_time": BEGAN} | more
        self.projects[id] = row["project_id"]
        self.insert("jobs", job_id=f"job-{id}", job_type="EXPERIMENT")
        self.insert(
            "experiments",
            **row,
            id=id,
            job_id=f"job-{id}",
            state=state,
            end_time=None if state in UNFINISHED else ENDED,
            config=self.config(config or {}),
            model_definition=as_bytea(model_definition()),
        )

    def trial(self, id, experiment, state="COMPLETED", **more):
        self.insert(
            "runs",
            **{"hparams": {"x": 1}, "start_time": BEGAN} | more,
            id=id,
            experiment_id=experiment,
            project_id=self.projects[experiment],
            state=state,
            end_time=None if state in UNFINISHED else ENDED,
        )
        self.insert("trials_v2", run_id=id, request_id=f"request-{id}", seed=1000 + id)
        self.insert("tasks", task_id=f"task-{id}", task_type="TRIAL", start_time=BEGAN)
        self.insert("run_id_task_id", run_id=id, task_id=f"task-{id}")

    def metrics(self, trial, group, step, values, **more):
        plain = {"avg_metrics": values, "batch_metrics": None}
        self.insert(
            "metrics",
            **more,
            trial_id=trial,
            total_batches=step,
            end_time=BEGAN,
            metric_group=group,
            partition_type=group.upper() if group in ("training", "validation") else "GENERIC",
            metrics={"validation_metrics": values} if group == "validation" else plain,
        )

    def log(self, trial, data, **more):
        row = {"timestamp": BEGAN, "task_id": f"task-{trial}", "log": as_bytea(data)}
        self.insert("task_logs", **row | more)

    def checkpoint(self, trial, step, state="COMPLETED", folder=None, **more):
        """Writes its files too, and returns its UUID."""
        name, metadata = str(uuid.uuid4()), {"steps_completed": step}
        files = {"step": str(step), "metadata.json": json.dumps(metadata)}
        path = (folder or self.storage) / name
        for file, text in files.items() if state != "DELETED" else []:
            path.mkdir(parents=True, exist_ok=True)
            (path / file).write_text(text)
        sizes = {file: len(text) for file, text in files.items()}
        self.insert(
            "checkpoints_v2",
            **more,
            uuid=name,
            task_id=f"task-{trial}",
            state=state,
            report_time=ENDED,
            metadata=metadata,
            resources=sizes,
            size=sum(sizes.values()),
        )
        self.insert("run_checkpoints", run_id=trial, checkpoint_id=name)
        return name
