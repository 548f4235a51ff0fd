"""How long the import of a Determined database takes."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from .tools import BIN, figure, output_of, print_row, scratch, wait_until

# Half of the trials are in searches of 100, and the others are experiments of their own. Each has
# 500 metric values in 100 rows, 50 log lines and 2 checkpoints. Each experiment has 20 KB of code.
FILL = r"""
SET session_replication_role = replica;
CREATE TEMP TABLE plan AS
SELECT id, CASE WHEN id <= :trials / 2 THEN (id + 99) / 100 ELSE id END experiment
FROM generate_series(1, :trials) id;
INSERT INTO experiments
  (id, job_id, owner_id, project_id, state, notes, start_time, end_time, config, model_definition)
SELECT experiment, experiment, 1, 1, 'COMPLETED', '', now(), now(), jsonb_build_object(
    'name', 'run ' || experiment, 'searcher', jsonb_build_object('name', 'random', 'metric', 'loss',
    'max_trials', count(*))) || '{"entrypoint": "python3 train.py", "max_restarts": 5,
    "checkpoint_storage": {"type": "shared_fs", "host_path": "/shared", "storage_path": null},
    "environment": {"image": {"cpu": "torch:cpu", "cuda": "torch:cuda", "rocm": "torch:rocm"}},
    "hyperparameters": {"rate": {"type": "log", "base": 10, "minval": -5, "maxval": -1},
      "batch": {"type": "const", "val": 64}}, "reproducibility": {"experiment_seed": 1},
    "resources": {"slots_per_trial": 1, "resource_pool": "default", "weight": 1}}',
  convert_to(repeat(md5(experiment::text), 640), 'UTF8')
FROM plan GROUP BY experiment;
INSERT INTO runs (id, experiment_id, project_id, state, hparams, start_time, end_time)
SELECT id, experiment, 1, 'COMPLETED', jsonb_build_object('rate', random(), 'batch', 64),
  now(), now()
FROM plan;
INSERT INTO trials_v2 (run_id, request_id, seed) SELECT id, id, id FROM plan;
INSERT INTO run_id_task_id (run_id, task_id) SELECT id, id FROM plan;
CREATE TEMP TABLE readings AS SELECT step, jsonb_build_object(
    CASE WHEN step % 10 = 0 THEN 'validation_metrics' ELSE 'avg_metrics' END, jsonb_build_object(
    'loss', random(), 'accuracy', random(), 'rate', random(), 'norm', random(), 'speed', random()))
  reading FROM generate_series(1, 100) step;
INSERT INTO metrics (trial_id, total_batches, partition_type, metric_group, end_time, metrics)
SELECT id, 100 * step, upper(kind), kind, now(), reading FROM plan, LATERAL (
  SELECT *, CASE WHEN step % 10 = 0 THEN 'validation' ELSE 'training' END kind
  FROM readings WHERE id > 0 OFFSET 0) each;
INSERT INTO task_logs (task_id, timestamp, level, log)
SELECT id, now() + line / 5 * interval '1 minute', 'INFO',
  convert_to('step ' || line || ' of a run that prints lines of an ordinary length, ' || id, 'UTF8')
FROM plan, generate_series(1, 50) line;
INSERT INTO checkpoints_v2 (uuid, task_id, state, report_time, metadata, resources, size)
SELECT md5(id || '/' || step)::uuid, id, 'COMPLETED', now(),
  jsonb_build_object('steps_completed', step), '{"model.pt": 1000000}', 1000000
FROM plan, generate_series(5000, 10000, 5000) step;
INSERT INTO run_checkpoints (run_id, checkpoint_id) SELECT task_id::int, uuid FROM checkpoints_v2;
VACUUM ANALYZE;
CHECKPOINT;
"""


def server_seconds(pid: int) -> float:
    """The processor time of a server, and of its running and ended children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    ticks = 0
    for each in [str(pid), *children]:
        fields = Path(f"/proc/{each}/stat").read_text().rsplit(")", 1)[1].split()
        ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def measure(local: Path, trials: int) -> None:
    psql = ["psql", "-XAtq", "-vON_ERROR_STOP=1", "-h", f"{local}/postgres", "-U", "drover"]

    def sql(database: str, script: str) -> str:
        command = [*psql, f"-vtrials={trials}", database]
        return subprocess.check_output(command, input=script, text=True).strip()

    sql("postgres", "CREATE DATABASE old")
    sql("old", output_of(sys.executable, BIN.parents[1] / "tests/importing/database.py"))
    sql("old", FILL)
    server = int((local / "postgres/postmaster.pid").read_text().split()[0])
    url = f"postgresql:///old?user=drover&host={local}/postgres"
    command = [f"{BIN}/drover-master", f"--config-file={local}/master.yaml", "--db-user=drover"]
    command += [f"--db-host={local}/postgres", "--db-name=postgres", "--db-ssl-mode=disable"]
    before, began = server_seconds(server), time.monotonic()
    with subprocess.Popen([*command, "--import-determined", url], stdout=sys.stderr) as importer:
        _, status, usage = os.wait4(importer.pid, 0)
    seconds = time.monotonic() - began
    assert status == 0
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name ~ 'drover-import'"
    wait_until(lambda: sql("postgres", sessions) == "0")
    in_server = server_seconds(server) - before
    count = "SELECT sum(line_count * (SELECT count(*) FROM jsonb_object_keys(names)))"
    values = int(sql("postgres", f"{count} FROM drover.metric_chunks"))
    assert values == 500 * trials
    size = int(sql("postgres", "SELECT pg_database_size('postgres')"))
    print_row(f"Importing {trials:,} trials and {values:,} metric values", "", header=True)
    print_row("Wall time", f"{figure(seconds)} s")
    print_row("Processor time of the importer", f"{figure(usage.ru_utime + usage.ru_stime)} s")
    print_row("Processor time of PostgreSQL, for both databases", f"{figure(in_server)} s")
    print_row("Peak memory of the importer", f"{figure(usage.ru_maxrss / 1024)} MiB")
    print_row("Drover's database afterwards", f"{figure(size / 1e9)} GB")


def report(times: int) -> None:
    with scratch() as folder:
        local = folder / "local"
        env = {"PATH": os.environ["PATH"], "DROVER_CONFIG": f"{folder}/client.yaml"}
        (folder / "ports.yaml").write_text("{port: 18181, grpc_port: 18081, proxy_port: 18281}")
        flags = ["--detach", "--agents", "0", "--config", f"{folder}/ports.yaml"]
        try:
            output_of(BIN / "drover", "up", "--dir", local, *flags, env=env)
            os.kill(int(re.findall(r"\d+", (local / "master.pid").read_text())[0]), signal.SIGTERM)
            measure(local, 10_000 * times)
        finally:
            output_of(BIN / "drover", "down", "--dir", local, env=env)
