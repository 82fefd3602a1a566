"""Ways of looking at an index and of running the command."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from reelseek.database.root import TableVersion, latest_root
from reelseek.database.snapshot import Snapshot
from reelseek.database.tables import open_table
from reelseek.tracks.picture.reader import PictureReader
from reelseek.tracks.registry import load_primary

COMMAND = [sys.executable, "-m", "reelseek"]


# The start of a script that is killed just after its n-th change to the disk.
KILLED_AFTER = """
import os, signal
import lance, reelseek
def fatal(function):
    def wrapped(*arguments, **options):
        global left
        result = function(*arguments, **options)
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return wrapped
from lance.dataset import MergeInsertBuilder
from reelseek.database import root
writes = [(lance.LanceFragment, "create"), (lance.LanceDataset, "commit"), (lance.LanceDataset, "delete")]
for owner, name in [*writes, (MergeInsertBuilder, "execute"), (root, "create_object")]:
    setattr(owner, name, fatal(getattr(owner, name)))
"""


def run_until_write(step, index, call):
    """Make a call, given as text, in a process that is killed after so many writes. Return its exit code."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["reelseek.method.moments"])  # SciPy, which would be most of each run's time
    script = f"{KILLED_AFTER}reelseek.Index({str(index.path)!r}).{call}"
    (process := processes.Process(target=exec, args=(script, {"left": step}))).start()
    process.join()
    return process.exitcode


def snapshot(index):
    """The picture's reader for the latest commit, with that commit's `root` and `videos`, and all of its `tables`."""
    seen = Snapshot(folder := str(index.path), root := latest_root(folder))
    reader = PictureReader(load_primary(root.tracks["picture"].settings), seen.tracks["picture"])
    tables = [
        {name: TableVersion(name, v) for name, v in root.catalog.items()},
        *(t.tables for t in root.tracks.values()),
    ]
    reader.root, reader.videos = root, seen.videos
    reader.tables = {role: open_table(folder, table) for some in tables for role, table in some.items()}
    return reader


def searchable(index):
    """File names of the videos in the index, after checking that each is there whole and exactly once."""
    seen = snapshot(index)
    rows = [row for row in seen.videos.to_pylist() if row["video_key"] is not None]
    assert len(set(seen.videos["uri"].to_pylist())) == len(seen.videos)
    former = seen.tables["former_videos"].to_table().to_pylist() if "former_videos" in seen.tables else []
    holders = rows + [row for row in former if row["video_key"] is not None]
    expected = {row["video_key"]: (row["frame_count"], row["moment_count"]) for row in holders}
    if "frames" in seen.tables:
        frames = seen.tables["frames"].to_table(columns=["video_key", "times_s"]).to_pylist()
        assert sorted((r["video_key"], len(r["times_s"])) for r in frames) == sorted(
            (k, n) for k, (n, _) in expected.items()
        )
        runs = [
            (k, b - a) for s in seen.moments.shards() for k, a, b in zip(s.keys, s.bounds, s.bounds[1:], strict=False)
        ]
        assert sorted(runs) == sorted((key, moments) for key, (_, moments) in expected.items())
        assert set(seen.tables["graphs"].to_table(columns=["video_key"])["video_key"].to_pylist()) == set(expected)
    else:
        assert not rows
    return sorted(Path(row["uri"]).name for row in rows)


def counts(report):
    names = ("indexed", "unchanged", "removed", "offline", "failed", "skipped", "moved", "frames_encoded")
    return {name: getattr(report, name) for name in names if getattr(report, name)}


def run(*arguments, cwd=None, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600)


def run_json(*arguments, code=0, **options):
    result = run(*arguments, "--json", **options)
    assert result.returncode == code, result.stderr
    return json.loads(result.stdout)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


def contents(index):
    """By file name: each video's state and length, its frame times, and its frames."""
    seen = snapshot(index)
    rows = [row for row in seen.videos.to_pylist() if row["video_key"] is not None]
    frames = {key: stored for key, *stored in seen.frames([row["video_key"] for row in rows])}
    return {Path(r["uri"]).name: ((r["index_state"], r["duration_s"]), *frames[r["video_key"]]) for r in rows}


def assert_same(index, clean):
    assert searchable(index) == searchable(clean) != []
    ours = contents(index)
    for name, (facts, times_s, frames) in contents(clean).items():
        assert (ours[name][0], ours[name][1].tolist()) == (facts, times_s.tolist())
        assert (ours[name][2].astype(float) * frames).sum(axis=1).min() > 0.999


@contextmanager
def reading_alongside(index, tolerated=()):
    """Checks again and again that every video in the index is there whole."""
    stop = threading.Event()

    def read():
        reads = 0
        while not stop.wait(0.2) or not reads:
            with suppress(*tolerated):
                if latest_root(str(index.path)):
                    searchable(index)
            reads += 1

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            yield
        finally:
            stop.set()
        reader.result()


def start(*arguments, **environment):
    command = [*COMMAND, *map(str, arguments), "--json"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    )


def finish(job, code=0):
    try:
        output, complaint = job.communicate(timeout=180)
    finally:
        job.kill()
    assert job.returncode == code, (job.returncode, output, complaint)
    return json.loads(output)


def assert_same_results(ours, theirs, tolerance=2e-6):
    """The same videos in the same order, with the same spans. Scores may differ by rounding."""
    for record, expected in zip(ours.to_pylist(), theirs.to_pylist(), strict=True):
        assert (record["query_id"], record["query"]) == (expected["query_id"], expected["query"])
        for hit, wanted in zip(record["results"], expected["results"], strict=True):
            assert hit["video_id"] == wanted["video_id"] and abs(hit["score"] - wanted["score"]) <= tolerance
            assert [(m["start_s"], m["end_s"]) for m in hit["moments"]] == [
                (m["start_s"], m["end_s"]) for m in wanted["moments"]
            ]
