import contextlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from containers import Lan, build_layer, docker
from harness import BUILD, SHARED_SERVER, Cluster, shared_server
from manifests import Pods

sys.path.insert(0, str(BUILD / "python"))


# What a CI machine may rightly lack.
OPTIONAL = re.compile("corpus|public trace|one version of cgroups")


def pytest_configure(config):
    """Workers, and suites that a test starts, inherit the server."""
    if SHARED_SERVER not in os.environ:
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(shared_server())


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that cannot run fails."""
    report = (yield).get_result()
    if os.environ.get("CI") and report.skipped and not OPTIONAL.search(report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"CI must run this. {report.longrepr[2]}"


@pytest.fixture
def new_cluster(tmp_path):
    """Starts clusters that the test may do anything to."""
    clusters = []
    numbers = itertools.count()

    def start(kind=Cluster, **options):
        clusters.append(kind(tmp_path / f"cluster{next(numbers)}", **options))
        clusters[-1].start()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def public_folder():
    """One that other Unix users can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two agents with two slots each, for tests that leave nothing running. Quarantine is off,
    since the jobs that one test fails on purpose would earn the next test's job a free restart."""
    config = {"resource_pools": [{"pool_name": "default", "quarantine_limit": 0}]}
    shared = Cluster(tmp_path_factory.mktemp("shared") / "cluster", agents=2, config=config)
    shared.start()
    yield shared
    shared.close()


@pytest.fixture(scope="session")
def image():
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "info"], capture_output=True).returncode != 0
    ):
        pytest.skip("no Docker engine is reachable")
    # Without a tag, a pod would pull it.
    name = f"drover-test-{uuid.uuid4().hex[:12]}:1"
    docker("import", "--change", 'ENTRYPOINT ["false"]', "-", name, input=build_layer())
    yield name
    # An agent that is stopped while Docker creates a container leaves that behind, never started.
    unused = ["--filter", f"ancestor={name}", "--filter", "status=created"]
    for container in docker("ps", "--all", "--quiet", *unused).split():
        docker("rm", container)
    docker("rmi", name)


@pytest.fixture(scope="session")
def pods(image):
    if os.geteuid() != 0:
        pytest.skip("pods need an agent that runs as root")
    return Pods(image)


@pytest.fixture
def lan(pods):
    with Lan(pods.image) as made:
        yield made


@pytest.fixture
def two_nodes(lan, new_cluster):
    """The agents "a" and "b" have one slot each, and pods have no route out."""
    cluster = new_cluster(agents=0, config={"task_container_defaults": {"network_mode": lan.name}})
    for name in "ab":
        lan.add_agent(cluster, name)
    return cluster
