"""Indexing on Ray, against the local runner and a plain Ray Data pipeline on the same cores."""

import json
import shutil
import sys
import time

import reelseek
from measure import DATA, HERE, WORK, describe_machine, figure, heading, row, timed


def index_once(videos, folder, ray=None):
    """Start-up ends with the first encoded frames. The clock stops when the last video has been stored."""
    marks = []

    def mark(stage, done, total):
        if stage == "Indexing" and done > 0:
            marks.append((time.perf_counter(), done))

    report = reelseek.Index(folder).add(videos, ray=ray, progress=mark)
    (first, share), (last, _) = marks[0], marks[-1]
    print(json.dumps({"frames": report.frames_encoded, "rate": report.frames_encoded * (1 - share) / (last - first)}))


def main():
    describe_machine()
    shutil.rmtree(work := WORK / "cluster", ignore_errors=True)
    (videos := work / "videos").mkdir(parents=True)
    for clip in sorted((DATA / "msrvtt").rglob("*.mp4"))[::2]:
        shutil.copy(clip, videos)
    commands = {
        "Reelseek, local": [__file__, videos, work / "local"],
        "Reelseek on Ray": [__file__, videos, work / "ray", "local"],
        "Ray Data and open_clip": [HERE / "peers" / "run_ray_data.py", videos],
    }
    heading("runner", "frames", "whole command", "frames per second past start-up")
    rates = []
    for name, command in commands.items():
        seconds, result = timed(sys.executable, *command)
        rates.append(result["rate"])
        row(name, f"{result['frames']:,}", f"{seconds:.1f} s", f"{result['rate']:.1f}")
    local, ray, peer = rates
    print(f"\nOn Ray: {ray / local:.0%} of the local runner, and {ray / peer:.2f}x Ray Data.")
    figure("a frame on Ray, past start-up", 1 / ray, "Ray Data and open_clip", 1 / peer)
    shutil.rmtree(work)


if __name__ == "__main__":
    index_once(*sys.argv[1:]) if sys.argv[1:] else main()
