"""Ways of looking at an index and of running the command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from reelseek.store.root import latest_root
from reelseek.store.snapshot import Snapshot

COMMAND = [sys.executable, "-m", "reelseek"]


def snapshot(index):
    return Snapshot(str(index.path), latest_root(str(index.path)))


def searchable(index):
    """File names of the videos in the index, after checking that each is there whole and exactly once."""
    seen = snapshot(index)
    rows = [row for row in seen.videos.to_pylist() if row["video_key"] is not None]
    assert len(set(seen.videos["uri"].to_pylist())) == len(seen.videos)
    expected = {row["video_key"]: (row["frame_count"], row["moment_count"]) for row in rows}
    if "frames" in seen.tables:
        frames = seen.tables["frames"].to_table(columns=["video_key", "times_s"]).to_pylist()
        assert sorted((r["video_key"], len(r["times_s"])) for r in frames) == sorted(
            (k, n) for k, (n, _) in expected.items()
        )
        runs = [(k, b - a) for s in seen.shards() for k, a, b in zip(s.keys, s.bounds, s.bounds[1:], strict=False)]
        assert sorted(runs) == sorted((key, moments) for key, (_, moments) in expected.items())
        assert set(seen.tables["graphs"].to_table(columns=["video_key"])["video_key"].to_pylist()) == set(expected)
    else:
        assert not rows
    return sorted(Path(row["uri"]).name for row in rows)


def counts(report):
    names = ("indexed", "unchanged", "removed", "failed", "skipped", "moved", "frames_encoded")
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
