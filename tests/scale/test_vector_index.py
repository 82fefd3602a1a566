"""The vector index through a collection's life."""

import numpy as np
import pytest

import reelseek
from footage import scenes, write_hdf5
from probes import assert_same_results, searchable, snapshot
from reelseek.database import upkeep, vector_index
from reelseek.execution import processes
from reelseek.indexing import run
from reelseek.tracks.picture import searcher

QUERIES = scenes(0, 200, 64)[::25]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for name, value in {"INDEX_FROM": 2000, "NEW_SEGMENT_FROM": 500, "SEGMENT_MOMENTS": 6000}.items():
        monkeypatch.setattr(vector_index, name, value)
    monkeypatch.setattr(searcher, "NEAREST_FROM_MOMENTS", 0)


@pytest.fixture
def grow(tmp_path):
    def add(index, first, count, width=64, **options):
        arrays = {f"v{seed}": scenes(seed, 50, width) for seed in range(first, first + count)}
        assert index.add(features=write_hdf5(tmp_path / f"{first}.h5", arrays), **options).indexed == count
        return covered(index)

    return add


def covered(index):
    return [segment.rows for segment in snapshot(index).moments.segments]


def assert_exact(index):
    assert_same_results(index.retrieve(QUERIES, top_k=3), index.retrieve(QUERIES, top_k=3, exact=True))


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_it_is_built_extended_and_rebuilt_by_itself(tmp_path, request, grow, monkeypatch, place):
    monkeypatch.setattr(upkeep, "WORTH_MERGING", 2)
    index = reelseek.Index(tmp_path / "index" if place == "disk" else request.getfixturevalue("prefix"))
    assert grow(index, 0, 30) == []
    assert grow(index, 30, 20) == [2500]
    assert grow(index, 50, 2) == [2500]
    assert index.search(scenes(51, 50, 64)[20])[0].video_id == "v51"
    assert grow(index, 52, 10) == [2500, 600]
    assert_exact(index)
    assert grow(index, 62, 14) == [3800]
    index.remove("v51", "v0")
    assert covered(index) == [3700]
    assert index.search(scenes(51, 50, 64)[20])[0].video_id != "v51"
    assert index.search(scenes(60, 50, 64)[20])[0].video_id == "v60"
    assert_exact(index)
    index.remove([f"v{seed}" for seed in range(1, 25)])
    assert_exact(index)
    index.reprocess()
    assert (covered(index), len(searchable(index))) == ([2500], 50)
    index.reprocess(method="authors-activitynet")
    assert covered(index) == [2500]
    assert_exact(index)
    index.remove([f"v{seed}" for seed in range(25, 76) if seed != 51])
    assert index.search(QUERIES[0]) == []
    index.reprocess()
    assert covered(index) == []


def test_superseded_segments_leave_the_disk(tmp_path, grow, monkeypatch):
    index = reelseek.Index(tmp_path / "index")
    grow(index, 0, 50)
    assert grow(index, 50, 50) == [5000]
    monkeypatch.setattr(upkeep, "KEEP_S", 0)
    index.reprocess()
    assert len({file.parent for file in index.path.glob("moments.lance/_indices/*/*")}) == 1
    assert_exact(index)


def test_a_build_that_is_stopped_keeps_its_finished_segments(tmp_path, grow, monkeypatch):
    monkeypatch.setattr(run, "COMMIT_BYTES", 1)
    monkeypatch.setattr(processes, "TURN_S", 0)
    monkeypatch.setattr(upkeep, "SHARD_BYTES", 1)
    monkeypatch.setattr(vector_index, "SEGMENT_MOMENTS", 1000)
    index, build = reelseek.Index(tmp_path / "index"), vector_index._build

    def once(shards, *rest):
        if 0 not in shards:
            raise KeyboardInterrupt
        return build(shards, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vector_index, "_build", once)
        grow(index, 0, 40)
    assert (covered(index), len(searchable(index))) == ([1000], 40)
    assert_exact(index)
    index.reprocess()
    assert sum(covered(index)) == 2000


def test_a_width_that_it_cannot_take_is_scanned(tmp_path, grow):
    assert grow(index := reelseek.Index(tmp_path / "index"), 0, 50, width=20) == []
    assert index.search(scenes(7, 50, 20)[20])[0].video_id == "v7"


def test_long_still_videos_do_not_crowd_out_the_others(tmp_path):
    index, query = reelseek.Index(tmp_path / "index"), QUERIES[0]
    arrays = {f"v{seed}": scenes(seed, 50, 64) for seed in range(1, 30)} | {"still": np.tile(query, (5000, 1))}
    index.add(features=write_hdf5(tmp_path / "f.h5", arrays), method="frame-max")
    assert covered(index)
    assert index.search(query, top_k=5) == index.search(query, top_k=5, exact=True)
