import os
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.cluster import drivers

NAMESPACE = "Run `nox -s cluster`, or: unshare -n sh -c 'ip link set lo up && pytest -m cluster'"


class Nodes:
    """A head and one more node, with one CPU each. They have a secret and programs that the driver lacks."""

    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self.programs = folder / "bin"
        self.programs.mkdir()
        self.cluster = Cluster()
        # A lost node is noticed within seconds.
        checks = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
            "health_check_failure_threshold": 4,
        }
        self.add(include_dashboard=False, _system_config=checks)

    def add(self, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NODE_TOKEN", "only-the-nodes-know")
            patch.setenv("PATH", str(self.programs), prepend=os.pathsep)
            return self.cluster.add_node(num_cpus=1, **options)


@pytest.fixture(scope="session")
def started_nodes():
    if [name for name, each in psutil.net_if_stats().items() if each.isup] != ["lo"]:
        pytest.fail(f"Ray probes a public address, so it is started only where there is just loopback. {NAMESPACE}")
    # Short, since Ray's sockets go in it.
    folder = Path(tempfile.mkdtemp(prefix="ray-"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [each for each in os.environ if each.startswith(("RAY_", "ANTHROPIC_", "CLAUDE", "OPENAI_"))]:
            patch.delenv(name)
        for name, value in {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": folder, "HOME": folder}.items():
            patch.setenv(name, str(value))
        import ray

        nodes = Nodes(folder)
        try:
            # Before there is a second node, or the driver might attach to the one that a test removes.
            ray.init(nodes.cluster.address)
            nodes.second = nodes.add()
            yield nodes
        finally:
            ray.shutdown()
            nodes.cluster.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def nodes(started_nodes, request):
    """The workers cannot import the tests, so their functions travel by value, as a notebook's do."""
    from ray import cloudpickle

    for module in (request.module, drivers):
        cloudpickle.register_pickle_by_value(module)
    return started_nodes
