"""One real Ray for the tests' commands to join: a head with no cores, and two workers with one each."""

import os
import secrets
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import reelseek
from footage import write_video
from probes import wait_for
from reelseek.execution.ray.session import private_environment
from s3server import free_ports


class Cluster:
    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self.gates = folder / "gates"
        (folder / "home").mkdir()
        self._environment = private_environment(folder / "home") | {
            "PYTHONPATH": os.pathsep.join(
                [str(Path(__file__).with_name("faults")), *os.environ.get("PYTHONPATH", "").split()]
            ),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "TEST_GATES": str(self.gates),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        }
        (self.dashboard_port,) = free_ports(1)
        quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        with patch.dict(os.environ, self._environment):
            self._ray = Cluster(shutdown_at_exit=False)
        self.add(num_cpus=0, include_dashboard=True, dashboard_port=self.dashboard_port, _system_config=quick_to_notice)
        self.address = self._ray.address
        self.workers = [self.add(num_cpus=1) for _ in range(2)]

    def add(self, environment=None, **resources):
        with patch.dict(os.environ, self._environment | (environment or {})):
            return self._ray.add_node(**resources)

    def remove(self, node):
        self._ray.remove_node(node, allow_graceful=False)

    def visitors(self, name):
        """The processes of the actors whose decoders have opened this file."""
        visitors = self.gates / f"{name}.visitors"
        return [int(line) for line in visitors.read_text().split()] if visitors.exists() else []

    def wait_at_gate(self):
        return wait_for(lambda: self.visitors("gate.mp4"))[0]

    def open_gate(self):
        (self.gates / "open").touch()


@pytest.fixture(scope="package")
def _cluster(tmp_path_factory, s3):
    from ray._private import ray_constants

    shared = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with patch.dict(os.environ, shared), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        cluster = Cluster(tmp_path_factory.mktemp("ray"))
        yield cluster
        cluster._ray.shutdown()


@pytest.fixture
def cluster(_cluster):
    shutil.rmtree(_cluster.gates, ignore_errors=True)
    _cluster.gates.mkdir()
    yield _cluster
    _cluster.open_gate()


@pytest.fixture(scope="package")
def footage(tmp_path_factory):
    """Larger files go first, so gate.mp4, at which the cluster's decoders wait, comes about midway."""
    folder = tmp_path_factory.mktemp("footage")
    for seed in range(12):
        write_video(folder / f"{'gate' if seed == 5 else seed}.mp4", seconds=10 + 8 * seed, rate=1, seed=seed)
    return folder


@pytest.fixture(scope="package")
def clean(tmp_path_factory, footage, tiny_model):
    """`footage`, indexed on this machine."""
    index = reelseek.Index(tmp_path_factory.mktemp("clean"))
    assert index.add(footage, model=tiny_model).indexed == 12
    return index
