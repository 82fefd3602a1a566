"""Measure what one driver sustains, and how an index grows over many small runs. No peer is involved."""

import json
import shutil
import sys
import time

import h5py
import numpy as np

import reelseek
from measure import DATA, WORK, folder_bytes, timed, usage
from reelseek.database import upkeep
from report import Table

FRAMES = 16  # per video, as in MSR-VTT
RERUNS = 200


def drive(videos, folder):
    """Run the real driver, actors, tasks and commits. Only the actors' pipeline is replaced, by an instant one."""
    import ray

    from reelseek.decoding.messages import DecodeResult
    from reelseek.execution.ray import decoding, pipeline_actor

    class Instant(pipeline_actor.PipelineActor):
        def start(self, worker):
            return pipeline_actor.ActorReport(room=500)

        def exchange(self, pieces):
            vectors = np.random.default_rng().standard_normal((FRAMES, 512), np.float32).astype(np.float16)
            for piece in pieces:
                decoded = DecodeResult(piece.entry.uri, duration_s=FRAMES)
                self.finish(piece, decoded, (np.arange(FRAMES, dtype=float), vectors.copy()))
            time.sleep(pipeline_actor.REPORT_S)
            report, vectors = self._report, self._vectors
            self._report, self._vectors = pipeline_actor.ActorReport(), []
            report.room = 500
            return report, vectors

    decoding._ACTOR = ray.remote(Instant)
    index = reelseek.Index(folder)
    assert index.add(videos, method="frame-max", ray="local").failed == 0
    print(json.dumps(usage() | index.status().runs[0].stages_s))


def time_driver(work):
    with Table("driver", "videos", "whole run", "driver's CPU time", "per video", "driver's peak memory") as table:
        for count in (10_000, 100_000):
            for number in range(count):
                (folder := work / f"videos-{count}" / str(number // 1000)).mkdir(parents=True, exist_ok=True)
                (folder / f"{number}.mp4").write_bytes(b"x")
            seconds, spent = timed(sys.executable, __file__, "drive", folder.parent, work / f"index-{count}")
            times = f"{seconds:.1f} s", f"{spent['cpu_s']:.1f} s", f"{spent['cpu_s'] / count * 1000:.2f} ms"
            table.row(f"{count:,}", *times, f"{spent['megabytes']:.0f} MB")


def megabytes(index):
    return folder_bytes(index.path) / 1e6


def measure_reruns(work):
    """Measure an index after many runs, of which half add a file and half change one."""
    with h5py.File(DATA / "charades" / "videos.h5") as source:
        arrays = [source[name][:] for name in source]
    (folder := work / "features").mkdir()
    index, fresh = reelseek.Index(work / "grown"), reelseek.Index(work / "fresh")
    for number, array in enumerate(arrays[RERUNS:]):
        np.save(folder / f"{number}.npy", array)
    index.add(features=folder)
    for number, array in enumerate(arrays[:RERUNS]):
        np.save(folder / (f"{number}.npy" if number % 2 else f"new-{number}.npy"), array)
        assert index.add(features=folder).indexed == 1
    before, upkeep.KEEP_S = megabytes(index), 0
    index.add(features=folder)
    fresh.add(features=folder)
    with Table("reruns", "one-file runs", "with old versions", "once they expire", "a fresh index") as table:
        table.row(RERUNS, *(f"{size:.1f} MB" for size in (before, megabytes(index), megabytes(fresh))))


def main():
    shutil.rmtree(work := WORK / "scale", ignore_errors=True)
    work.mkdir(parents=True)
    measure_reruns(work)
    time_driver(work)
    shutil.rmtree(work)


if __name__ == "__main__":
    drive(*sys.argv[2:]) if sys.argv[1:] else main()
