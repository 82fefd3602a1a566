import os
import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest

import reelseek
from footage import scenes, write_hdf5
from probes import assert_same, counts, snapshot, start, wait_for
from reelseek.database import vector_index
from reelseek.decoding.video import Video
from reelseek.encoders.catalog import find_model
from reelseek.encoders.towers import ImageEncoder
from reelseek.execution import processes
from reelseek.parallel import usable_cores
from reelseek.tracks.picture import track


def size(index):
    return sum(file.stat().st_size for file in index.path.rglob("*") if file.is_file())


def test_five_seconds_are_found_in_ten_hours(shared, charades, tmp_path):
    frames, model = np.resize(np.concatenate(charades[0]), (36_000, 512)), find_model("clip-b32")
    moment = Video(str(shared / "data" / "open" / "cars.mp4")).pictures(1, model.framing, 14.5, 19.5)
    frames[20_000:20_005] = ImageEncoder(model).encode(np.array([picture for _, picture in moment]))
    index = reelseek.Index(tmp_path / "index")
    index.add(features=write_hdf5(tmp_path / "long.h5", {"long": frames, "short": frames[:99]}, backbone="clip-b32"))
    hit = index.search("a red car passes a silver car, seen from above")[0]
    assert (hit.video_id, hit.moments[0].start_s, hit.moments[0].end_s) == ("long", 19_999.5, 20_004.5)


def test_an_hour_takes_at_most_11_megabytes(charades, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_index, "INDEX_FROM", 1)
    monkeypatch.setattr(track, "fit_features", lambda settings, _: replace(settings, width=512, precision="float16"))
    index = reelseek.Index(tmp_path / "index")
    index.add(
        features=write_hdf5(tmp_path / "f.h5", dict(zip(map(str, range(648)), charades[0], strict=True))),
        model="clip-b32",
    )
    assert snapshot(index).moments.segments
    assert size(index) / (index.status().duration_s / 3600) <= 11e6


@pytest.mark.parametrize("kill", [False, True])
def test_processes_store_what_one_thread_does(tmp_path, monkeypatch, kill):
    arrays = {f"v{seed}": scenes(seed, 5 + seed % 40) for seed in range(100)} | {"w": np.full((3, 16), np.nan)}
    file, alone, index = write_hdf5(tmp_path / "f.h5", arrays), *(reelseek.Index(tmp_path / name) for name in "ab")
    expected, begin, started = counts(alone.add(features=file)), processes.Processes.__init__, []

    def watched(pool, count):
        begin(pool, count)
        started.append(pool.submit(os.getpid).result())
        if kill:
            os.kill(started[-1], signal.SIGKILL)

    monkeypatch.setattr(processes, "PROCESSES_FROM_S", 0)
    monkeypatch.setattr(processes, "usable_cores", lambda: 2)
    monkeypatch.setattr(processes.Processes, "__init__", watched)
    assert counts(index.add(features=file)) == expected
    assert index.reprocess(method="paper").indexed == 100
    assert len(started) == 2
    assert_same(index, alone)


def test_processes_end_with_a_driver_that_is_killed(tmp_path):
    file = write_hdf5(tmp_path / "f.h5", {f"v{seed}": scenes(seed, 700) for seed in range(400)})
    if usable_cores() < 2:
        pytest.skip("needs two cores")
    with start("index", "--features", file, "--index", tmp_path / "index") as job:
        wait_for(lambda: list(tmp_path.glob("index/moments.lance/data/*")))
        workers = psutil.Process(job.pid).children()
        job.kill()
    assert len(workers) >= 2
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers), 20)
