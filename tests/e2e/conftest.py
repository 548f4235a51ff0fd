import itertools
import sys

import pytest
from harness import BUILD, Cluster

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture
def new_cluster(tmp_path):
    """Starts clusters that the test may do anything to."""
    clusters = []
    numbers = itertools.count()

    def start(**options):
        clusters.append(Cluster(tmp_path / f"cluster{next(numbers)}", **options))
        clusters[-1].start()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two agents with two slots each, for tests that leave nothing running."""
    shared = Cluster(tmp_path_factory.mktemp("shared") / "cluster", agents=2)
    shared.start()
    yield shared
    shared.close()
