"""Whatever becomes of a writer, readers see whole videos, and the next run ends with nothing lost or doubled."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import lancedb
import numpy as np
import psutil
import pytest

import reelseek
from footage import scenes, write_hdf5, write_video
from probes import COMMAND, counts, run_until_write, searchable, snapshot, wait_for
from reelseek import IndexBusyError, ReelseekError
from reelseek.database import upkeep
from reelseek.database.root import latest_root, publish_root, root_files
from reelseek.database.writer import open_writer


@pytest.mark.parametrize("existing", [False, True], ids=["new index", "update"])
def test_a_kill_after_any_write_is_survived(tmp_path, existing):
    file, query = tmp_path / "f.h5", scenes(9, 1)[0]
    old, new = {"a": scenes(0, 20), "b": scenes(1, 20), "c": scenes(2, 20)}, {"a": scenes(0, 20), "b": scenes(3, 30)}
    clean = reelseek.Index(tmp_path / "clean")
    clean.add(features=write_hdf5(file, new))
    for step in range(1, 40):
        index = reelseek.Index(tmp_path / str(step))
        if existing:
            index.add(features=write_hdf5(file, old))
        write_hdf5(file, new)
        code = run_until_write(step, index, f"add(features={str(file)!r})")
        if code == 0:
            break
        assert code == -signal.SIGKILL
        assert {"f.h5#a", "f.h5#b"} <= set(searchable(index)) or not existing
        index.add(features=file)
        assert searchable(index) == ["f.h5#a", "f.h5#b"]
        assert index.search(query) == clean.search(query)
        plain = lancedb.connect(index.path)
        rows = [plain.open_table(name).count_rows() for name in ("videos", "frames", "graphs", "moments")]
        assert rows == ([2, 3, 3, 70] if existing else [2, 2, 2, 50])  # the deleted c keeps its vectors for a while
        assert index.verify().sound
    assert 6 < step < 39


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for seed in range(40):
        write_video(folder / f"{seed}.mp4", seconds=150, seed=seed, rate=1, options={"preset": "ultrafast"})
    return folder


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_what_was_finished(tmp_path, many, tiny_model, stop):
    index, every_s = reelseek.Index(tmp_path / "index"), 0 if stop == signal.SIGKILL else 1000
    script = f"""
import reelseek.indexing.update as job, reelseek.indexing.run as run, reelseek.cli.main as cli
import itertools, sys, reelseek.execution.local as local
run.COMMIT_EVERY_S, run.COMMIT_SHARE, local.WAITING_VIDEOS, local.BATCH_FRAMES = {every_s}, 1e9, 2, 1
record, recorded = job.record, itertools.count(1)
def record_and_wait(*arguments):
    if next(recorded) == 5:  # until the test has sent its signal
        print(flush=True)
        sys.stdin.read()
    return record(*arguments)
job.record = record_and_wait
cli.run()"""
    command = [sys.executable, "-c", script, "index", many, "--index", index.path, "--model", tiny_model]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, start_new_session=True) as job:
        job.stdout.readline()
        decoders = psutil.Process(job.pid).children()
        os.killpg(job.pid, stop)
        _, complaint = job.communicate(timeout=60)
    wait_for(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in decoders))
    kept = len(searchable(index))
    if stop != signal.SIGKILL:
        assert (job.returncode, complaint.decode()) == (
            130,
            f"reelseek: interrupted; {kept} finished videos are saved\n",
        )
    assert (3 if stop == signal.SIGKILL else 5) <= kept < 40
    assert index.status().failures == []
    assert counts(index.add(many)) == {"indexed": 40 - kept, "unchanged": kept, "frames_encoded": 150 * (40 - kept)}
    assert len(searchable(index)) == 40


def test_a_second_writer_is_refused_by_name_while_readers_go_on(index, videos):
    with open_writer(str(index.path)):
        refused = subprocess.run([*COMMAND, "index", videos, "--index", index.path], capture_output=True, text=True)
        assert refused.returncode == 1 and f"being written by process {os.getpid()} on" in refused.stderr
        with pytest.raises(IndexBusyError):
            index.remove("a")
        assert len(index.search("x")) == 3


def test_a_root_is_published_only_once(index):
    root = latest_root(str(index.path))
    with pytest.raises(IndexBusyError, match="another writer has committed"):
        publish_root(str(index.path), replace(root, catalog={}))
    assert latest_root(str(index.path)) == root


def test_readers_write_nothing(index):
    def listing():
        return {path: path.stat().st_mtime_ns for path in index.path.rglob("*")}

    before = listing()
    index.status(), index.search("x", where="width > 1"), index.retrieve(["x"])
    assert listing() == before


def test_another_programs_tables_are_left_alone(tmp_path):
    lancedb.connect(tmp_path / "theirs").create_table("videos", [{"title": "precious"}])
    with pytest.raises(ReelseekError, match="not a Reelseek index"):
        reelseek.Index(tmp_path / "theirs").add(features=write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 5)}))
    assert lancedb.connect(tmp_path / "theirs").open_table("videos").count_rows() == 1


@pytest.mark.parametrize("change", ["format", "field", "setting"])
def test_a_root_from_a_later_release_says_to_upgrade(index, change):
    root = json.loads((newest := Path(root_files(str(index.path))[-1])).read_text())
    if change == "format":
        root["format_version"] = 3
    else:
        (root if change == "field" else root["tracks"]["picture"]["settings"]["method"])["novelty"] = 1
    newest.write_text(json.dumps(root))
    for call in (index.status, index.reprocess, lambda: index.search("x"), lambda: index.verify(repair=True)):
        with pytest.raises(ReelseekError, match="version 3.*upgrade" if change == "format" else "'novelty'.*upgrade"):
            call()


def test_upkeep_merges_fragments_and_expires_only_what_no_reader_needs(tmp_path, monkeypatch):
    def size():
        return sum(path.stat().st_size for path in index.path.rglob("*") if path.is_file())

    (folder := tmp_path / "features").mkdir()
    index = reelseek.Index(tmp_path / "index")
    for seed in range(20):
        np.save(folder / f"{seed}.npy", scenes(seed, 50, 256))
        index.add(features=folder)
        if seed == 5:
            reader = snapshot(index)
    assert len(snapshot(index).tables["moments"].get_fragments()) < upkeep.WORTH_MERGING
    index.remove(*map(str, range(15)))
    assert sum(len(shard.keys) for shard in reader.moments.shards()) == 6
    before, results = size(), index.search(np.ones(256))

    monkeypatch.setattr(upkeep, "KEEP_S", 0)
    index.add(features=folder)
    assert size() < before / 5 and len(root_files(str(index.path))) == 1
    assert len(searchable(index)) == 5
    assert reelseek.Index(index.path).search(np.ones(256)) == results
