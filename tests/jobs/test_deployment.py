"""The deployment files, checked with no cloud and no running Ray."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config

from reelseek.cli.arguments import build_parser

ROOT = Path(__file__).parents[2]
JOBS = ROOT / "jobs"
COMMANDS = ["index", "retrieve", "reprocess"]


def load(path):
    return yaml.safe_load(path.read_text())


@pytest.fixture
def cluster():
    """cluster.yaml with Ray's defaults filled in, as `ray up` sees it."""
    return prepare_config(load(ROOT / "cluster.yaml"))


def assert_gpus_scale_from_zero(config):
    workers = dict(config["available_node_types"])
    assert workers.pop(config["head_node_type"])["resources"]["CPU"] == 0
    assert workers
    for worker in workers.values():
        assert worker["min_workers"] == 0 < worker["max_workers"]
        assert worker["resources"]["CPU"] >= 8 * worker["resources"]["GPU"] > 0


def test_the_cluster_passes_rays_schema_and_scales_from_zero(cluster):
    validate_config(cluster)
    assert_gpus_scale_from_zero(cluster)


def test_only_workers_are_spot_and_every_node_has_a_profile(cluster):
    resources = load(JOBS / "iam.yaml")["Resources"].values()
    profiles = {resource["Properties"].get("InstanceProfileName") for resource in resources}
    for name, node_type in cluster["available_node_types"].items():
        machine = node_type["node_config"]
        spot = machine.get("InstanceMarketOptions") == {"MarketType": "spot"}
        assert spot == (name != cluster["head_node_type"])
        assert machine["IamInstanceProfile"]["Name"] in profiles


def test_the_head_is_private(cluster):
    start = cluster["head_start_ray_commands"][-1].split()
    assert [word for word in start if "dashboard-host" in word] == ["--dashboard-host=127.0.0.1"]
    assert {"RAY_USAGE_STATS_ENABLED=0", "RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/"} <= set(start)
    assert cluster["auth_mode"] == "token"
    assert "security_group" not in cluster["provider"]


def test_the_files_agree_on_rays_version_and_the_region(cluster):
    version = load(JOBS / "kuberay/base/rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"]
    for path in (ROOT / "cluster.yaml", JOBS / "Dockerfile", JOBS / "README.md"):
        assert re.findall(r"ray==([\d.]+)", path.read_text()) == [version]
    for role in ("head", "worker"):
        assert f"AWS_REGION={cluster['provider']['region']}" in cluster[f"{role}_start_ray_commands"][-1].split()


def test_nodes_and_the_image_receive_what_the_package_is_built_from(cluster):
    needed = {"pyproject.toml", "README.md", "LICENSE", "pipeline"}
    copies = re.findall(r"^COPY (.+) \S+$", (JOBS / "Dockerfile").read_text(), re.MULTILINE)
    assert set(" ".join(copies).split()) == needed
    assert set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == needed
    assert needed <= set(cluster["file_mounts"].values())
    assert all((ROOT / source).exists() for source in cluster["file_mounts"].values())


@pytest.mark.parametrize("name", ["README.md", "crontab", *(f"{command}.sh" for command in COMMANDS)])
def test_example_command_lines_parse(name):
    text = (JOBS / name).read_text().replace("\\\n", "")
    examples = re.findall(rf"(?:jobs/|reelseek )({'|'.join(COMMANDS)})(?:\.sh)? ([^>\n]+)", text)
    assert examples
    for command, words in examples:
        assert build_parser().parse_args([command, *shlex.split(words)]).index


def entrypoint(command):
    (patch,) = load(JOBS / "kuberay" / command / "kustomization.yaml")["patches"]
    (value,) = (step["value"] for step in yaml.safe_load(patch["patch"]) if step["path"] == "/spec/entrypoint")
    return value


@pytest.fixture
def run_on_head(tmp_path):
    """Run an entrypoint in a shell, as Ray does, with a `reelseek` that notes its arguments and exits as told."""
    stand_in = tmp_path / "reelseek"
    stand_in.write_text('#!/bin/sh\nprintf "%s\\0" "$@"\nexit "$CODE"\n')
    stand_in.chmod(0o755)

    def run(line, code=0):
        environment = {"PATH": f"{tmp_path}:{os.defpath}", "CODE": str(code)}
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.stdout.split("\0")[:-1], done.returncode

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_kuberay_entrypoints_parse(command, run_on_head):
    arguments = build_parser().parse_args(run_on_head(entrypoint(command))[0])
    assert (arguments.command, arguments.ray) == (command, "auto")


@pytest.mark.parametrize("command", ["index", "reprocess"])
def test_kuberay_does_not_fail_a_job_over_bad_videos(command, run_on_head):
    assert [code for code in (0, 1, 2, 3, 130) if run_on_head(entrypoint(command), code)[1] == 0] == [0, 3]


def test_kuberay_clusters_are_private_short_lived_and_scale_from_zero():
    job = load(JOBS / "kuberay/base/rayjob.yaml")["spec"]
    spec = job["rayClusterSpec"]
    assert job["shutdownAfterJobFinishes"] and 0 < job["activeDeadlineSeconds"] < 24 * 3600
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["headGroupSpec"]["serviceType"] == "ClusterIP" and not spec["headGroupSpec"]["enableIngress"]
    assert spec["enableInTreeAutoscaling"]
    resource = {"metadata": {"name": "reelseek", "namespace": "default"}, "spec": spec}
    assert_gpus_scale_from_zero(_derive_autoscaling_config_from_ray_cr(resource))
    (worker,) = spec["workerGroupSpecs"][0]["template"]["spec"]["containers"]
    assert "video" in {each["name"]: each["value"] for each in worker["env"]}["NVIDIA_DRIVER_CAPABILITIES"].split(",")


@pytest.mark.skipif(not shutil.which("kustomize"), reason="needs kustomize")
@pytest.mark.parametrize("command", COMMANDS)
def test_kuberay_jobs_build(command):
    built = yaml.safe_load(subprocess.check_output(["kustomize", "build", JOBS / "kuberay" / command]))
    scheduled = command == "reprocess"
    assert (built["kind"], built["metadata"]["name"]) == (
        "RayCronJob" if scheduled else "RayJob",
        f"reelseek-{command}",
    )
    job = built["spec"]["jobTemplate"] if scheduled else built["spec"]
    assert job["entrypoint"] == entrypoint(command) and job["shutdownAfterJobFinishes"]


@pytest.fixture
def submit(tmp_path):
    """Run a script, with the real `ray` command, against a stand-in job server that reports the given outcome."""

    async def run(script, *words, status="SUCCEEDED", message=None):
        job = {"type": "SUBMISSION", "status": status, "message": message}

        async def answer(request):
            if request.path.endswith("/logs/tail"):
                log = web.WebSocketResponse()
                await log.prepare(request)
                await log.close()
                return log
            if request.method == "POST":
                job.update(await request.json())
                return web.json_response({"job_id": job["submission_id"], "submission_id": job["submission_id"]})
            if request.path == "/api/version":
                return web.json_response({"version": "4", "ray_version": "2.61.0"})
            return web.json_response(job)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", answer)
        async with Server(app, host="127.0.0.1") as server:
            environment = {
                "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
                "HOME": str(tmp_path),
                "RAY_AUTH_TOKEN": "test",
                "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{server.port}",
            }
            done = await asyncio.to_thread(subprocess.run, [JOBS / script, *words], env=environment, timeout=120)
        return job.get("entrypoint"), done.returncode

    return lambda *words, **outcome: asyncio.run(run(*words, **outcome))


def test_a_users_text_reaches_the_head_unchanged(submit, run_on_head):
    words = ["my $HOME/*.txt", "--output", "$(echo a);`echo b`\n\\", "--where", "a > 'b c' and \"d\"", "--index", ""]
    line, code = submit("retrieve.sh", *words)
    assert code == 0
    assert run_on_head(line)[0] == ["retrieve", "--ray", "auto", *words]


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        ("FAILED", "Job entrypoint command failed with exit code 3, last available logs:\nexit code 2", 3),
        ("FAILED", "Job entrypoint command failed with exit code -9. No logs available.", 1),
        ("STOPPED", None, 130),
        ("RUNNING", None, 1),
    ],
)
def test_scripts_exit_as_the_job_did(submit, status, message, expected):
    assert submit("reprocess.sh", "--index", "s3://bucket/index", status=status, message=message)[1] == expected


def test_a_dry_run_is_submitted_without_ray(submit, run_on_head):
    line, _ = submit("index.sh", "s3://bucket/videos", "--dry-run")
    assert build_parser().parse_args(run_on_head(line)[0]).dry_run


def test_nodes_and_the_image_can_ground():
    for path in (ROOT / "cluster.yaml", JOBS / "Dockerfile"):
        assert set(re.findall(r"pip install .*\[(.*)\]", path.read_text())) == {"ray,grounding"}


def test_a_script_without_arguments_submits_nothing(submit):
    assert submit("index.sh") == (None, 2)
