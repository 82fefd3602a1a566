"""After each fault the index equals a clean run's, and a reader alongside has never seen half a video."""

import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest

import reelseek
from footage import scenes, write_hdf5, write_video
from probes import assert_same, finish, reading_alongside, searchable, start, wait_for
from reelseek.database.root import latest_root
from s3server import KEY, SECRET


@pytest.fixture
def index(tmp_path):
    return reelseek.Index(tmp_path / "index")


@pytest.fixture
def launch(cluster, tiny_model):
    jobs = []

    def launch(source, index):
        jobs.append(start("index", source, "--index", index.path, "--model", tiny_model, "--ray", cluster.address))
        return jobs[-1]

    yield launch
    for job in jobs:
        job.kill()


def wait_for_a_commit(index):
    wait_for(lambda: latest_root(str(index.path)) and searchable(index))


def test_a_worker_is_killed_mid_batch(cluster, launch, footage, clean, index):
    with reading_alongside(index):
        job = launch(footage, index)
        os.kill(cluster.wait_at_gate(), signal.SIGKILL)
        cluster.open_gate()
        assert finish(job)["indexed"] == 12
    assert_same(index, clean)


def test_a_node_is_removed_and_another_joins(cluster, launch, footage, clean, index):
    with reading_alongside(index):
        job = launch(footage, index)
        cluster.wait_at_gate()
        while cluster.workers:  # with the vectors that they have made, and that are not yet stored
            cluster.remove(cluster.workers.pop())
        cluster.open_gate()
        cluster.workers = [cluster.add(num_cpus=1) for _ in range(2)]
        assert finish(job)["indexed"] == 12
    assert_same(index, clean)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_the_driver_is_stopped_and_run_again(cluster, launch, footage, clean, prefix, stop):
    index = reelseek.Index(f"{prefix}/index")
    with reading_alongside(index):
        job = launch(footage, index)
        actor = psutil.Process(cluster.wait_at_gate())
        wait_for_a_commit(index)
        job.send_signal(stop)
        assert job.wait() == (130 if stop == signal.SIGTERM else -stop)
        wait_for(lambda: not actor.is_running() or actor.status() == psutil.STATUS_ZOMBIE)
        kept = len(searchable(index))
        cluster.open_gate()
        report = finish(launch(footage, index))
    assert (report["indexed"], report["unchanged"]) == (12 - kept, kept)
    assert [run.state for run in index.status().runs] == ["done", "killed" if stop == signal.SIGKILL else "interrupted"]
    assert_same(index, clean)


def test_files_that_kill_their_decoder_or_worker_are_recorded(cluster, launch, footage, clean, index, tmp_path):
    videos = shutil.copytree(footage, tmp_path / "videos")
    for seed, name in enumerate(("crash.mp4", "murder.mp4")):
        write_video(videos / name, seconds=40, rate=1, seed=100 + seed)
    cluster.open_gate()
    with reading_alongside(index):
        report = finish(launch(videos, index), code=3)
    assert [failure["reason"] for failure in report["failures"]] == [
        "the decoder crashed (segmentation fault)",
        "the worker that held it died 4 times",
    ]
    assert len(set(cluster.visitors("murder.mp4"))) == 4
    assert_same(index, clean)


def test_the_s3_server_is_restarted(cluster, launch, footage, clean, s3, prefix):
    index = reelseek.Index(f"{prefix}/index")
    with reading_alongside(index):
        job = launch(s3.upload(footage, f"{prefix}/videos"), index)
        cluster.wait_at_gate()
        with s3.down() as refused:
            cluster.open_gate()
            wait_for(lambda: any(not re.match("PUT .*/_lease/", line) for line in refused))  # more than a renewal
        assert finish(job)["indexed"] == 12
    assert_same(index, clean)


def test_the_disk_fills_up(cluster, launch, footage, clean, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        with reading_alongside(index := reelseek.Index(disk / "index")):
            job = launch(footage, index)
            cluster.wait_at_gate()
            with pytest.raises(OSError, match="No space"):
                (disk / "ballast").write_bytes(bytes(8 << 20))
            cluster.open_gate()
            assert "No space left on device" in finish(job, code=1)["error"]
            (disk / "ballast").unlink()
            assert finish(launch(footage, index))["failed"] == 0
        assert_same(index, clean)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_worker_that_cannot_see_ends_the_job(cluster, launch, footage, index, s3, prefix):
    """The node claims a GPU, so the one actor goes there and nowhere else."""
    node = cluster.add({"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, num_cpus=1, num_gpus=1)
    try:
        for source, target, what in (
            (s3.upload(footage, f"{prefix}/videos"), index, f"source {prefix}/videos/"),
            (footage, reelseek.Index(f"{prefix}/index"), f"index {prefix}/index"),
        ):
            error = finish(launch(source, target), code=1)["error"]
            assert f"cannot see the {what}" in error and KEY not in error and SECRET not in error
            assert (target.status().failed, target.status().runs[0].error) == (0, error)
        features = reelseek.Index(f"{prefix}/features")
        features.add(features=write_hdf5(index.path / "f.h5", {"a": scenes(0, 9)}))
        while cluster.workers:
            cluster.remove(cluster.workers.pop())
        with pytest.raises(reelseek.ReelseekError, match=r"^the worker on .*: cannot open version"):
            features.retrieve(scenes(1, 4), ray=cluster.address)
    finally:
        cluster.remove(node)
        cluster.workers = cluster.workers or [cluster.add(num_cpus=1) for _ in range(2)]
