"""Bugs to plant in the running cluster, to show that the checker notices them."""

import atexit
import signal
import subprocess

from lab import AGENTS, LAB


def drop_rows(lab, table, condition):
    lab.sql(
        f"""CREATE OR REPLACE FUNCTION drover.drop_row() RETURNS trigger LANGUAGE plpgsql
              AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER planted BEFORE INSERT ON drover.{table} FOR EACH ROW WHEN ({condition})
              EXECUTE FUNCTION drover.drop_row()"""
    )


def lost_logs(lab):
    drop_rows(lab, "logs", "NEW.attempt_id % 5 = 0")


def lost_metrics(lab):
    drop_rows(lab, "metric_chunks", "NEW.attempt_id % 5 = 0")


def lost_receipts(lab):
    drop_rows(lab, "receipts", "true")


def lost_files(lab):
    """Every second, what has been saved is taken away."""
    script = f"for _ in $(seq 600); do rm -f {LAB}/checkpoints/*/*-files/work/*; sleep 1; done"
    thief = subprocess.Popen(["sh", "-c", script])
    atexit.register(thief.kill)


def second_start(lab):
    """One agent's supervisor runs each command twice."""
    program = lab.hosts[AGENTS[0]].disk / "state/drover-supervisor"
    real = program.rename(program.with_name("real"))
    program.write_text(f'#!/bin/sh\n{real} "$@"; : >"$1/status"; exec {real} "$@"\n')
    program.chmod(0o755)


def deadly_restart(lab):
    """An agent takes its tasks with it."""
    agent = lab.services[AGENTS[1]]
    plain = agent.down
    agent.down = lambda number, children=False: plain(signal.SIGKILL, children=True)


PLANTS = {
    plant.__name__: plant
    for plant in (lost_logs, lost_metrics, lost_receipts, lost_files, second_start, deadly_restart)
}
