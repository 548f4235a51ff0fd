"""Upgrades a running cluster in place, from the programs that the first release's commit builds."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import ROOT, Cluster, clean_environment, free_ports, report, until_exists, wait_until

RELEASE = "4b274a2"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "drover-test"
STEPS = 120_000

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def old_drover():
    source = CACHE / f"release-{RELEASE}"
    if not source.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        source.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    build = (
        'source "$0/scripts/setup.sh"; install_packages "${BUILD_PACKAGES[@]}"; build release OFF'
    )
    subprocess.run(["bash", "-ec", build, source], check=True)
    return source / "build/bin/drover"


def test_running_tasks_and_all_that_they_report_survive_an_upgrade(
    old_drover, new_cluster, tmp_path
):
    def old(*words):
        command = [old_drover, *map(str, words)]
        return subprocess.check_output(command, env=clean_environment(**cluster.env), text=True)

    class OldCluster(Cluster):
        def start(self):
            self.dir.mkdir(parents=True)
            (self.dir / "given.yaml").write_text(yaml.safe_dump(free_ports()))

    cluster = new_cluster(OldCluster, own_server=True)
    old(
        "up", "--dir", cluster.dir, "--detach", "--slots", 2, "--config", cluster.dir / "given.yaml"
    )
    line = r"{\"step\": %g, \"training\": {\"a\": 0.5, \"b\": -2, \"c\": NaN}}"
    count = f"""seq -f "{line}" {STEPS} >> $DROVER_REPORT; step={STEPS}
        while [ ! -e {tmp_path / "go"} ]; do
            step=$((step + 1)); echo $step; {report(step="<$step>", training={"a": 1})}; sleep 0.02
        done"""
    counting, ending, queued = (
        old("run", "--detach", "--", "sh", "-c", script).strip()
        for script in (count, f"echo before; {until_exists(tmp_path / 'end')}; exit 7", "echo last")
    )
    wait_until(lambda: int(cluster.sql("SELECT count(*) FROM drover.metrics")) > 3 * STEPS)

    # The master first, and then the agent. One task ends while no master runs.
    cluster.kill("master", sig=signal.SIGTERM)
    (tmp_path / "end").touch()
    cluster.up()
    assert cluster.finish(ending)["exit_code"] == 7
    cluster.complete(queued)
    cluster.kill("agent-1", sig=signal.SIGTERM)
    cluster.up()
    seen = len(cluster.logs(counting))
    wait_until(lambda: len(cluster.logs(counting)) > seen)
    (tmp_path / "go").touch()
    cluster.complete(counting)

    assert [cluster.logs(ending), cluster.logs(queued)] == ["before\n", "last\n"]
    assert [len(cluster.show(ref)["attempts"]) for ref in (counting, ending, queued)] == [1, 1, 1]
    printed = [int(step) for step in cluster.logs(counting).split()]
    assert printed == list(range(STEPS + 1, printed[-1] + 1))
    points = cluster.json("metrics", counting)
    assert [point["step"] for point in points] == list(range(1, printed[-1] + 1))
    assert all(point["values"] == {"a": 0.5, "b": -2, "c": "NaN"} for point in points[:STEPS])
    assert f"{printed[-1]} values" in cluster.cli("metrics", counting, "--name", "a").stdout
