"""Ray's own autoscaler, with the provider whose nodes are processes on this machine."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import reelseek
from probes import assert_same, finish, start, wait_for
from reelseek.execution.ray.session import private_environment
from s3server import free_ports


@pytest.fixture
def empty_cluster(tmp_path):
    """Its address, and the environment that joins it. The head has no cores, and workers claim a GPU each."""
    from ray.autoscaler._private.fake_multi_node import node_provider

    (port,), log = free_ports(1), tmp_path / "log"
    nodes = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 1},
    }
    provider = {
        "type": "fake_multinode",
        "head_node_id": node_provider.FAKE_HEAD_NODE_ID,
        "gcs_address": f"127.0.0.1:{port}",
    }
    provider |= dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "launch_multiple"], True)
    config = {"cluster_name": "test", "max_workers": 1, "provider": provider, "auth": {}, "file_mounts": {}}
    config |= {"head_node_type": "ray.head.default", "available_node_types": nodes, "cluster_synced_files": []}
    config |= {
        f"{role}_commands": []
        for role in ("setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray", "initialization")
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    (home := tmp_path / "home").mkdir()
    joining = private_environment(home) | {"RAY_AUTH_TOKEN": "a" * 64, "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    head_id = dict.fromkeys(
        ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], node_provider.FAKE_HEAD_NODE_ID
    )
    command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--num-cpus=0", f"--port={port}"]
    command += ["--include-dashboard=false", f"--autoscaling-config={tmp_path / 'config.yaml'}"]
    environment = os.environ | joining | head_id | {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1"}
    environment |= {
        "TEST_AUTOSCALING": str(tmp_path / "config.yaml"),
        "PYTHONPATH": str(Path(__file__).with_name("faults")),
    }
    with log.open("w") as output:
        head = psutil.Popen(
            command, env=environment | {"PYTHONUNBUFFERED": "1"}, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        wait_for(lambda: "--block" in log.read_text() or head.poll() is not None)
        assert head.poll() is None, log.read_text()
        yield f"127.0.0.1:{port}", joining
    finally:
        for process in [*head.children(recursive=True), head] if head.poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def test_a_job_brings_up_workers_from_zero(empty_cluster, footage, clean, tiny_model, tmp_path):
    (address, environment), index = empty_cluster, reelseek.Index(tmp_path / "index")
    job = start("index", footage, "--index", index.path, "--model", tiny_model, "--ray", address, **environment)
    assert finish(job)["indexed"] == 12
    assert_same(index, clean)
