"""Time indexing on Ray, against the local executor and a plain Ray Data pipeline on the same cores."""

import json
import shutil
import sys
import time

import reelseek
from measure import DATA, HERE, WORK, timed
from report import Table, headline, ratio


def index_once(videos, folder, ray=None):
    """Index, and print the frames per second from the first encoded frames until the last video is stored."""
    marks = []

    def mark(stage, done, total):
        if stage == "Indexing" and done > 0:
            marks.append((time.perf_counter(), done))

    report = reelseek.Index(folder).add(videos, ray=ray, progress=mark)
    (first, share), (last, _) = marks[0], marks[-1]
    print(json.dumps({"frames": report.frames_encoded, "rate": report.frames_encoded * (1 - share) / (last - first)}))


def main():
    shutil.rmtree(work := WORK / "cluster", ignore_errors=True)
    (videos := work / "videos").mkdir(parents=True)
    for clip in sorted((DATA / "msrvtt").rglob("*.mp4"))[::2]:
        shutil.copy(clip, videos)
    local_s, local = timed(sys.executable, __file__, videos, work / "local")
    ray_s, ray = timed(sys.executable, __file__, videos, work / "ray", "local")
    peer_s, peer = timed(sys.executable, HERE / "peers" / "run_ray_data.py", videos)
    print(f"frames: {local['frames']:,} locally, {ray['frames']:,} on Ray and {peer['frames']:,} for the peer")
    ray_frame_s, peer_frame_s = 1 / ray["rate"], 1 / peer["rate"]
    ratios = f"**{ray['rate'] / local['rate']:.0%}** of local, **{ratio(peer_frame_s, ray_frame_s)}** the peer"
    with Table("ray", "indexer", "whole command", "frames per second past start-up") as table:
        table.row("Reelseek, local", f"{local_s:.1f} s", f"{local['rate']:.1f}")
        table.row("Reelseek, `--ray local`", f"{ray_s:.1f} s", f"{ray['rate']:.1f}: {ratios}")
        table.row("Ray Data and open_clip", f"{peer_s:.1f} s", f"{peer['rate']:.1f}")
    job = "indexing a frame on Ray, past start-up"
    headline("headline-ray", job, ray_frame_s, "Ray Data and open_clip", peer_frame_s)
    shutil.rmtree(work)


if __name__ == "__main__":
    index_once(*sys.argv[1:]) if sys.argv[1:] else main()
