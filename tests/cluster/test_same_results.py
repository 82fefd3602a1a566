"""Ray gives what the local executor gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import reelseek
from footage import scenes, write_hdf5, write_video
from probes import assert_same, assert_same_results, counts, finish, searchable, snapshot, start
from reelseek.database import upkeep, vector_index
from reelseek.execution.ray.session import ray_session
from reelseek.indexing import run
from reelseek.search import searcher
from reelseek.tracks.picture import searcher as picture
from s3server import free_ports

JOBS = Path(__file__).parents[2] / "jobs"


def test_a_long_video_is_shared_between_the_workers(cluster, tiny_model, tmp_path):
    video = write_video(tmp_path / "slow.mp4", seconds=1200, rate=2, options={"preset": "ultrafast"})
    local, index = reelseek.Index(tmp_path / "local"), reelseek.Index(tmp_path / "ray")
    local.add(video, model=tiny_model, fps=0.5)
    job = start("index", video, "--index", index.path, "--model", tiny_model, "--fps", 0.5, "--ray", cluster.address)
    assert finish(job)["frames_encoded"] == 600
    assert len(set(cluster.visitors("slow.mp4"))) == 2
    assert_same(index, local)


def test_features_give_identical_rankings(cluster, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "COMMIT_EVERY_S", 0.1)
    monkeypatch.setattr(searcher, "QUERIES_AT_ONCE", 40)
    for name in ("MOMENTS_PER_TASK", "HITS_PER_TASK"):
        monkeypatch.setattr(picture, name, 10)
    arrays = {f"v{seed}": scenes(seed, 5 + seed % 40) for seed in range(150)} | {"bad": np.full((3, 16), np.nan)}
    file, queries = write_hdf5(tmp_path / "f.h5", arrays), scenes(999, 100)
    local, index = reelseek.Index(tmp_path / "local"), reelseek.Index(f"{prefix}/index")
    with ray_session(cluster.address):
        assert counts(index.add(features=file, ray="auto")) == counts(local.add(features=file))
        assert len(snapshot(index).moments.counts) > 1
        assert_same_results(index.retrieve(queries, ray="auto"), local.retrieve(queries))
        assert counts(index.reprocess(method="paper", ray="auto")) == counts(local.reprocess(method="paper"))
        for options in ({"where": "frame_count > 35"}, {"where": "false"}, {"propagate": True}):
            assert_same_results(index.retrieve(queries, ray="auto", **options), local.retrieve(queries, **options))
    assert len(searchable(index)) == 150


def test_workers_build_the_vector_index(cluster, prefix, tmp_path, monkeypatch):
    for name, value in {"INDEX_FROM": 1000, "SEGMENT_MOMENTS": 1500}.items():
        monkeypatch.setattr(vector_index, name, value)
    monkeypatch.setattr(vector_index, "open_table", None)  # so that the driver cannot
    monkeypatch.setattr(upkeep, "SHARD_BYTES", 1)
    monkeypatch.setattr("reelseek.indexing.run.COMMIT_BYTES", 1)  # so that there are several shards
    monkeypatch.setattr(picture, "NEAREST_FROM_MOMENTS", 0)
    index, arrays = reelseek.Index(f"{prefix}/index"), {f"v{seed}": scenes(seed, 50, 64) for seed in range(50)}
    index.add(features=write_hdf5(tmp_path / "f.h5", arrays), ray=cluster.address)
    moments = snapshot(index).moments
    assert (len(moments.segments), moments.unindexed) == (2, [])
    assert [index.search(arrays[name][9])[0].video_id for name in ("v0", "v49")] == ["v0", "v49"]


def test_workers_encode_many_sentences(cluster, clean, monkeypatch):
    monkeypatch.setattr(searcher, "QUERIES_AT_ONCE", 4)
    sentences = [f"sentence number {n}" for n in range(9)] + ["word " * 50]
    with pytest.warns(reelseek.QueryCutWarning, match=r"1 of the queries \(9\)"):
        assert_same_results(clean.retrieve(sentences, ray=cluster.address), clean.retrieve(sentences))


def test_the_jobs_run_when_submitted(cluster, footage, clean, tiny_model, s3, prefix):
    def submit(job, *arguments):
        environment = os.environ | {
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{cluster.dashboard_port}",
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        }
        command = [JOBS / f"{job}.sh", *arguments, "--index", index.path]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        print(result.stdout, result.stderr)
        return result.returncode

    cluster.open_gate()
    index, videos = reelseek.Index(f"{prefix}/index"), s3.upload(footage, f"{prefix}/videos")
    s3.put(f"{videos}/empty.mp4", b"")
    assert submit("index", videos, "--model", tiny_model) == 3
    assert_same(index, clean)
    assert submit("reprocess", "--method", "frame-max") == 0
    assert (index.status().method, index.status().runs[0].runner) == ("frame-max", "ray auto")
    queries, output = s3.put(f"{prefix}/queries.txt", b"one\ntwo\n"), f"{prefix}/results.jsonl"
    assert submit("retrieve", queries, "--output", output, "--where", "video_id IN ('3', '$(gate)')") == 0
    found = [[hit["video_id"] for hit in json.loads(line)["results"]] for line in s3.get(output).splitlines()]
    assert found == [["3"], ["3"]]


@pytest.mark.parametrize(
    ("address", "message"),
    [(f"127.0.0.1:{free_ports(1)[0]}", "no Ray cluster answers"), ("http://x:1", "HOST:PORT")],
    ids=["closed", "misspelt"],
)
def test_a_wrong_address_is_refused_at_once(clean, address, message):
    with pytest.raises(reelseek.ReelseekError, match=message):
        clean.retrieve(["x"], ray=address)
