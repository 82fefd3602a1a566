"""Sources, manifests, the index, queries and results in a real S3 server."""

import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import reelseek
from footage import scenes, write_hdf5, write_video
from probes import assert_same, counts, finish, run, searchable, start, wait_for
from reelseek import IndexBusyError, ReelseekError, UsageError
from reelseek.database import lease, upkeep
from reelseek.database.writer import open_writer
from reelseek.decoding.framing import Framing
from reelseek.decoding.video import Video
from reelseek.storage import files
from reelseek.storage.clients import redact
from s3server import KEY, SECRET, free_ports


def test_videos_are_indexed_and_their_changes_noticed(s3, prefix, index, videos, tiny_model):
    remote, source = reelseek.Index(f"{prefix}/my index #1 100%/"), s3.upload(videos, f"{prefix}/videos")
    for clutter in (".trash/a.mp4", "._a.mp4", "notes.txt", "proxies/a.mp4"):
        s3.put(f"{source}/{clutter}", b"x")
    s3.put(f"{source}-2/sibling.mp4", b"x")
    assert remote.add(source, model=tiny_model, exclude="proxies").indexed == 3
    assert_same(remote, index)
    assert counts(remote.reprocess()) == {"unchanged": 3}

    s3.put(f"{source}/new/é #1 %20?.MP4", s3.get(f"{source}/a.mp4"))
    s3.delete(f"{source}/a.mp4")
    s3.delete(f"{source}/b.mp4")
    s3.put(f"{source}/c.mp4", s3.get(f"{source}/c.mp4")[:-1] + b"!")  # the same size, and maybe the same second
    s3.put(f"{source}/odd\tkey.mp4", b"x")
    assert counts(remote.reprocess()) == {"indexed": 1, "unchanged": 1, "moved": 1, "removed": 1, "failed": 1} | {
        "frames_encoded": 5
    }
    for uri in s3.below(source):
        s3.delete(uri)
    assert len(remote.reprocess().source_errors) == 1 and len(searchable(remote)) == 2
    assert remote.remove(f"{source}/new/") == [f"{source}/new/é #1 %20?.MP4"]


def test_globs_manifests_and_single_objects(s3, prefix, videos, tiny_model, tmp_path):
    source, index = s3.upload(videos, f"{prefix}/videos"), reelseek.Index(tmp_path / "index")
    rows = f"\ufeffURI;Camera\n../videos/a.mp4;drone\n{source}/gone.mp4;phone\n"
    report = index.add(s3.put(f"{prefix}/lists/m.csv", rows.encode()), f"{prefix}/v*/B.*", model=tiny_model)
    assert (report.indexed, [failure.reason for failure in report.failures]) == (2, ["read error: Not Found"])
    assert [hit.uri for hit in index.search("x", where="camera = 'drone'")] == [f"{source}/a.mp4"]
    assert counts(index.add(f"{source}/c.mp4", f"{source}/a.mp4")) == {
        "indexed": 1,
        "unchanged": 1,
        "frames_encoded": 5,
    }
    with pytest.raises(ReelseekError, match=r"nothing\.mp4: read error: Not Found"):
        index.add(f"{source}/nothing.mp4")
    with pytest.raises(ReelseekError, match="NoSuchBucket"):
        index.add("s3://no-such-bucket/videos")


def test_features_queries_and_results(s3, prefix, tmp_path, monkeypatch):
    (folder := tmp_path / "features").mkdir()
    write_hdf5(folder / "f.h5", {"a": scenes(0, 20), "b": scenes(1, 20)})
    np.save(folder / "c.npy", scenes(2, 20))
    np.savez(folder / "d.npz", features=scenes(3, 20))
    local, remote = reelseek.Index(tmp_path / "index"), reelseek.Index(f"{prefix}/index")
    assert counts(remote.add(features=s3.upload(folder, f"{prefix}/f"))) == counts(local.add(features=folder))
    file = write_hdf5(tmp_path / "q.h5", {f"q{n}": vector for n, vector in enumerate(scenes(9, 4))})
    queries, expected = s3.put(f"{prefix}/q.h5", file.read_bytes()), remote.retrieve(file).to_pylist()
    assert [hit["video_id"] for hit in expected[0]["results"]] == [h.video_id for h in local.search(scenes(9, 4)[0])]
    remote.retrieve_to(queries, f"{prefix}/r.jsonl")
    remote.retrieve_to(queries, f"{prefix}/r.parquet")
    assert [json.loads(line) for line in s3.get(f"{prefix}/r.jsonl").splitlines()] == expected
    assert pq.read_table(io.BytesIO(s3.get(f"{prefix}/r.parquet"))).to_pylist() == expected
    with pytest.raises(UsageError):
        remote.retrieve_to(queries, f"{prefix}/r.parquet", where="nonsense >")
    assert pq.read_table(io.BytesIO(s3.get(f"{prefix}/r.parquet"))).to_pylist() == expected

    monkeypatch.setattr(upkeep, "KEEP_S", 0)
    assert remote.reprocess(method="paper").switched
    assert len(searchable(remote)) == 4 and not s3.below(f"{prefix}/index/moments.lance")


def test_a_video_is_read_by_range_and_as_one_version(s3, prefix, tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", seconds=120, size=(160, 120), options={"g": "10", "preset": "ultrafast"})
    monkeypatch.setattr(files, "BLOCK_BYTES", path.stat().st_size // 50)
    video, before = (
        Video(stored := files.stat_file(s3.put(f"{prefix}/a.mp4", path.read_bytes()))),
        files._block.cache_info(),
    )
    ours, theirs = (list(v.pictures(1, Framing(), 60, 62)) for v in (video, Video(str(path))))
    np.testing.assert_array_equal([pixels for _, pixels in ours], [pixels for _, pixels in theirs])
    assert len(ours) == 2 and files._block.cache_info().misses - before.misses < 10
    s3.put(stored.path, path.read_bytes() + b"more")
    with pytest.raises(OSError, match="changed while it was being read"):
        list(video.pictures(1, Framing()))


def test_credentials_come_from_a_profile_and_are_never_stored_or_shown(s3, prefix, tmp_path, monkeypatch):
    (profiles := tmp_path / "credentials").write_text(
        f"[mine]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}"
    )
    source = s3.put(f"{prefix}/f.h5", write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 9)}).read_bytes())
    command = "index", "--features", source, "--index", f"{prefix}/index"
    shown = [
        run(*command, AWS_SECRET_ACCESS_KEY="wrong-secret"),
        run("status", "--index", f"s3://{KEY}:{SECRET}@bucket"),
    ]
    shown.append(run(*command, AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_ports(1)[0]}"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    shown.append(run(*command, AWS_SHARED_CREDENTIALS_FILE=str(profiles), AWS_PROFILE="mine"))
    assert [result.returncode for result in shown] == [1, 2, 1, 0]
    assert "cannot reach s3://bucket at http://127.0.0.1" in shown[2].stderr
    everything = "".join(r.stdout + r.stderr for r in shown).encode() + b"".join(map(s3.get, s3.below(prefix)))
    assert not any(secret.encode() in everything for secret in (KEY, SECRET, "wrong-secret"))


def test_a_refusal_that_quotes_the_request_is_cut_to_its_code():
    body = "<Error><Code>InvalidToken</Code><Token-0>FwoGZXIvYXdz</Token-0>\n<KeyId>ASIA1</KeyId></Error>"
    assert redact(f'GET https://me:pw@host/x: <?xml version="1.0"?>\n{body}.') == "GET https://host/x: InvalidToken."


def test_overlapping_runs_leave_one_whole_index(s3, prefix, tmp_path):
    file = write_hdf5(tmp_path / "f.h5", {f"v{seed}": scenes(seed, 30) for seed in range(100)})
    jobs = [start("index", "--features", file, "--index", f"{prefix}/index") for _ in range(3)]
    reports = [json.loads(job.communicate()[0]) for job in jobs]
    assert sum(report.get("indexed", 0) for report in reports) == 100
    assert all("is being written by" in report["error"] for report in reports if "error" in report)
    assert len(searchable(reelseek.Index(f"{prefix}/index"))) == 100


# Removes a video, but stops when a function's n-th check of the lease has passed, just before the write that follows.
SLEEPER = """
import os, signal, sys
import reelseek.cli.main
from reelseek.database.lease import _ObjectLease
left, caller, check = int(sys.argv.pop()), sys.argv.pop(), _ObjectLease._check
def check_and_stop(self):
    global left
    check(self)
    if sys._getframe(1).f_code.co_name == caller and not (left := left - 1):
        os.kill(os.getpid(), signal.SIGSTOP)
_ObjectLease._check = check_and_stop
reelseek.cli.main.run()
"""


@pytest.mark.parametrize(
    "step", ["change 1", "change 5", "change 6", "_publish 2"], ids=["frames", "old row", "new row", "root"]
)
def test_a_writer_that_outslept_its_lease_changes_nothing(s3, prefix, tmp_path, monkeypatch, step):
    index, arrays = reelseek.Index(f"{prefix}/index"), {name: scenes(n, 9) for n, name in enumerate("abcd")}
    index.add(features=write_hdf5(tmp_path / "f.h5", arrays))
    command = [sys.executable, "-c", SLEEPER, "remove", "a", "--index", index.path, "--json", *step.split()]
    sleeper = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    os.waitpid(sleeper.pid, os.WUNTRACED)
    monkeypatch.setattr(lease, "EXPIRY_S", 0.5)
    with open_writer(index.path) as writer:
        sleeper.send_signal(signal.SIGCONT)
        assert "another writer has" in finish(sleeper, code=1)["error"]
        writer.catalog.drop(f"{tmp_path}/f.h5#b")
        writer.commit()
    assert searchable(index) == ["f.h5#a", "f.h5#c", "f.h5#d"]


def test_a_living_writer_keeps_its_lease(s3, prefix, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_S", 0.1)
    with lease.lease(prefix) as check:
        (note,) = s3.below(f"{prefix}/_lease")
        wait_for(lambda: json.loads(s3.get(note))["renewals"] >= 2)
        with pytest.raises(IndexBusyError, match=f"process {os.getpid()} on"), lease.lease(prefix):
            pass
        check()


def test_prefixes_that_look_like_globs_or_files(s3, prefix, videos, tiny_model, tmp_path):
    index = reelseek.Index(tmp_path / "index")
    sources = s3.upload(videos, f"{prefix}/day [1]") + "/a*", s3.upload(videos, f"{prefix}/clips.ts") + "/"
    assert index.add(sources, model=tiny_model).indexed == 4
    report = index.reprocess()
    assert (counts(report), report.source_errors) == ({"unchanged": 4}, [])


@pytest.mark.parametrize(("name", "value"), [("AWS_ENDPOINT_URL", "127.0.0.1:1"), ("AWS_ACCESS_KEY_ID", f"{KEY}\n")])
def test_a_misspelt_variable_is_named(prefix, name, value):
    result = run("status", "--index", prefix, **{name: value})
    assert (result.returncode, result.stderr.split()[1]) == (2, name)
