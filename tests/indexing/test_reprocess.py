"""Reprocessing ends with the index that a fresh run would make, by the least work, and never loses a video."""

import shutil
import signal

import lancedb
import numpy as np
import pytest

import reelseek
from footage import save_random_clip, scenes, write_hdf5, write_video
from probes import assert_same, counts, reading_alongside, run, run_json, searchable, snapshot
from reelseek import ReelseekError
from reelseek.database import upkeep
from reelseek.database.catalog import Catalog
from reelseek.database.root import latest_root
from reelseek.method import graph


@pytest.fixture(scope="module")
def other_model(tmp_path_factory):
    return save_random_clip(tmp_path_factory.mktemp("models") / "other", seed=1)


def assert_as_fresh(index, videos, **settings):
    fresh = reelseek.Index(index.path.with_name("fresh"))
    fresh.add(videos, **settings)
    assert_same(index, fresh)
    for ours, theirs in zip(index.search("a dog"), fresh.search("a dog"), strict=True):
        assert (ours.uri, ours.score) == (theirs.uri, pytest.approx(theirs.score, abs=2e-3))
    assert (index.status().moments, index.status().rebuilding) == (fresh.status().moments, None)
    shutil.rmtree(fresh.path)


def test_every_recorded_source_is_scanned_again_with_its_own_exclusions(tmp_path, videos, tiny_model):
    index, single = reelseek.Index(tmp_path / "index"), write_video(tmp_path / "single.mp4", seed=7)
    (manifest := tmp_path / "list.txt").write_text(str(write_video(tmp_path / "listed.mp4", seed=8)))
    index.add(videos, exclude="c.*", model=tiny_model)
    index.add(single, manifest)
    assert counts(index.reprocess()) == {"unchanged": 4}
    (videos / "a.mp4").unlink()
    (videos / "b.mp4").rename(videos / "renamed.mp4")
    write_video(single, seconds=2, seed=9)
    manifest.write_text(f"{manifest.read_text()}\n{write_video(tmp_path / 'more.mp4', seed=10)}")
    expected = {"indexed": 2, "unchanged": 2, "moved": 1, "removed": 1}
    assert counts(index.reprocess(dry_run=True)) == expected
    assert counts(index.reprocess()) == expected | {"frames_encoded": 5}
    assert searchable(index) == ["listed.mp4", "more.mp4", "renamed.mp4", "single.mp4"]


def test_a_source_is_missed_only_while_the_index_has_videos_from_it(index, videos):
    moved = videos.rename(videos.with_name("elsewhere"))
    assert [failure.uri for failure in index.reprocess().source_errors] == [str(videos)]
    assert index.add(moved).moved == 3
    assert index.reprocess().source_errors == []


def test_a_new_method_needs_neither_the_videos_nor_the_model(index, videos, tiny_model):
    away, before = videos.rename(videos.with_name("away")), snapshot(index).root.tracks["picture"].tables["frames"]
    assert index.reprocess(method="mean-pool", dry_run=True).estimate.frames == 0
    report = index.reprocess(method="mean-pool")
    assert (counts(report), report.switched) == ({"indexed": 3}, True)
    assert snapshot(index).root.tracks["picture"].tables["frames"] == before
    assert_as_fresh(index, away.rename(videos), model=tiny_model, method="mean-pool")


@pytest.mark.parametrize("change", ["model", "fps"])
def test_a_new_model_or_rate_encodes_each_content_once(index, videos, tiny_model, other_model, change):
    shutil.copy(videos / "a.mp4", videos / "copy.mp4")
    index.add(videos)
    index.remove("c")
    write_video(videos / "b.mp4", seconds=2, seed=5)
    write_video(videos / "new.mp4", seconds=1, seed=6)
    settings, frames = ({"model": other_model}, 6) if change == "model" else ({"fps": 2}, 12)
    before = latest_root(str(index.path))
    rehearsed = index.reprocess(**settings, dry_run=True)
    assert (counts(rehearsed), rehearsed.estimate.frames) == ({"indexed": 4, "skipped": 1}, frames)
    assert latest_root(str(index.path)) == before
    with reading_alongside(index):
        assert counts(index.reprocess(**settings)) == {"indexed": 4, "skipped": 1, "frames_encoded": frames}
    assert counts(index.reprocess(**settings)) == {"unchanged": 4, "skipped": 1}
    (videos / "c.mp4").unlink()
    assert_as_fresh(index, videos, **{"model": tiny_model} | settings)


def test_a_video_that_cannot_be_read_again_holds_the_switch(index, videos, tiny_model, tmp_path):
    index.add(single := write_video(tmp_path / "single.mp4", seconds=2, seed=9))
    away, before = single.rename(tmp_path / "away"), index.search("a dog")
    (videos / "a.mp4").write_bytes(b"no longer a video")
    report = run_json("reprocess", "--fps", 2, "--index", index.path, code=3)
    assert (report["switched"], report["indexed"], report["failed"]) == (False, 2, 2)
    assert index.search("a dog") == before
    assert "fps 2" in run("status", "--index", index.path).stdout

    away.rename(single)  # the work so far outlasts moves, removals and other runs
    (videos / "b.mp4").rename(videos / "moved.mp4")
    index.remove("a", "c")
    assert index.reprocess().switched is None
    assert counts(index.reprocess(fps=2)) == {"indexed": 1, "unchanged": 1, "skipped": 2, "frames_encoded": 4}
    assert_as_fresh(index, [videos / "moved.mp4", single], model=tiny_model, fps=2)


def test_dropped_videos_are_listed_and_come_back(index, videos):
    away = videos.rename(videos.with_name("away"))
    report = index.reprocess(fps=2, drop_unreadable=True)
    assert (report.switched, report.failed, searchable(index), index.search("x")) == (True, 3, [], [])
    assert [failure.searchable for failure in index.status().failures] == [False] * 3
    away.rename(videos)
    assert counts(index.reprocess()) == {"indexed": 3, "frames_encoded": 24}


def test_an_interrupted_rebuild_resumes_and_another_target_replaces_it(index, videos, tiny_model, monkeypatch):
    def interrupt(stage, done, total):
        if stage == "Indexing" and done == 1 and fps not in stopped:  # a second Ctrl-C would commit nothing
            stopped.add(fps)
            signal.raise_signal(signal.SIGINT)

    before, stopped = index.search("a dog"), set()
    for fps in (3, 2):
        with pytest.raises(KeyboardInterrupt):
            index.reprocess(fps=fps, progress=interrupt)
        assert index.search("a dog") == before
    finished = index.status().runs[0].counts["indexed"]
    assert finished and index.reprocess(fps=2).unchanged == finished
    assert_as_fresh(index, videos, model=tiny_model, fps=2)
    monkeypatch.setattr(upkeep, "KEEP_S", 0)
    index.reprocess()
    assert sorted(lancedb.connect(index.path).list_tables().tables) == sorted(index.status().tables.values())


def test_naming_the_present_settings_drops_an_unfinished_rebuild(index, videos):
    videos.rename(videos.with_name("away"))
    assert index.reprocess(fps=2).switched is False
    assert "drops the unfinished rebuild" in index.reprocess(method="paper", dry_run=True).notes[0]
    assert "drops the unfinished rebuild" in index.reprocess(fps=1).notes[0]
    assert (index.status().rebuilding, len(searchable(index))) == (None, 3)


def test_a_failure_in_the_switch_publishes_none_of_it(index, videos, tiny_model, monkeypatch):
    def fail(self):
        flush(self)
        if any(row.frame_count == 10 for row in self.rows.values()):
            raise OSError(28, "No space left on device")

    flush, before = Catalog.flush, index.search("a dog")
    with monkeypatch.context() as patch, pytest.raises(ReelseekError, match="No space"):
        patch.setattr(Catalog, "flush", fail)
        index.reprocess(fps=2)
    assert index.search("a dog") == before
    assert counts(index.reprocess(fps=2)) == {"unchanged": 3}
    assert_as_fresh(index, videos, model=tiny_model, fps=2)


def test_features_take_a_new_method_but_no_new_rate(tmp_path, monkeypatch):
    index, arrays = reelseek.Index(tmp_path / "index"), {"short": scenes(0, 20), "long": scenes(1, 900)}
    index.add(features=write_hdf5(tmp_path / "f.h5", arrays, fps=5), fps=2)
    with pytest.raises(ReelseekError, match="ready-made features"):
        index.reprocess(fps=3)
    monkeypatch.setattr(graph, "MAX_NODES", 800)
    report = index.reprocess(method="authors-charades")
    assert report.switched is False and "too long" in report.failures[0].reason
    assert index.reprocess(method="authors-charades", drop_unreadable=True).switched
    assert searchable(index) == ["f.h5#short"]
    assert counts(index.reprocess(method="frame-max")) == {"indexed": 2}
    assert index.search(arrays["long"][450])[0].score == pytest.approx(1)
    assert np.isclose(index.status().duration_s, 460)


def test_a_run_from_another_folder_reads_the_sources_as_they_were_meant(videos, tiny_model, tmp_path, monkeypatch):
    write_video(videos / "private" / "p.mp4", seed=7)
    write_video(tmp_path / "listed.mp4", seed=8)
    (tmp_path / "lists").mkdir()
    monkeypatch.chdir(tmp_path)
    index = reelseek.Index("index")
    index.add("videos", exclude="videos/private", model=tiny_model)
    for manifest, label in (("first", "wrong"), ("second", "other"), ("first", "right")):
        (tmp_path / "lists" / f"{manifest}.csv").write_text(f"uri,video_id\nlisted.mp4,{label}")
        index.add(f"lists/{manifest}.csv")
    monkeypatch.chdir("/")
    report = index.reprocess()
    assert (counts(report), report.source_errors) == ({"unchanged": 4}, [])
    assert {hit.video_id for hit in index.search("x")} == {"a", "b", "c", "right"}


def test_a_removed_folder_is_no_longer_scanned(index, videos):
    index.remove(videos)
    write_video(videos / "new.mp4", seed=7)
    assert (counts(index.reprocess()), index.status().sources) == ({}, [])


def test_new_weights_under_the_old_name(videos, tiny_model, other_model, tmp_path):
    index, model = reelseek.Index(tmp_path / "index"), shutil.copytree(tiny_model, tmp_path / "model")
    index.add(videos, model=model)
    assert counts(index.reprocess(model=model)) == {"unchanged": 3}
    shutil.copytree(other_model, model, dirs_exist_ok=True)
    assert index.reprocess(model=model).switched
    assert_as_fresh(index, videos, model=other_model)


def test_a_dropped_video_on_an_unplugged_drive_stays_listed(index, videos, tmp_path):
    (videos / "drive").symlink_to(write_video(tmp_path / "drive" / "d.mp4", seed=7).parent)
    index.add(videos)
    (tmp_path / "drive").rename(tmp_path / "away")
    assert index.reprocess(fps=2, drop_unreadable=True).failed == index.status().failed == 1


def test_a_deleted_copy_follows_its_content_to_a_new_rate(index, videos):
    shutil.copy(videos / "a.mp4", copy := videos / "copy.mp4")
    index.add(videos)
    copy.unlink()
    assert index.reprocess(fps=2).switched
    assert snapshot(index).tables["former_videos"].to_table()["frame_count"].to_pylist() == [6]


def test_a_run_records_its_own_settings_beside_an_unfinished_rebuild(index, videos):
    videos.rename(videos.with_name("away"))
    assert index.reprocess(fps=2).switched is False
    assert index.status().runs[0].fps == 2
    index.reprocess()
    assert index.status().runs[0].fps == 1


def test_a_removal_keeps_what_a_rebuild_has_made_of_another_edited_video(index, videos, tmp_path):
    index.add(single := write_video(tmp_path / "single.mp4", seconds=2, seed=9))
    single.unlink()
    write_video(videos / "b.mp4", seconds=2, seed=5)
    estimated, report = index.reprocess(fps=2, dry_run=True), index.reprocess(fps=2)
    assert (report.switched, estimated.estimate.frames) == (False, report.frames_encoded)
    index.remove("single")
    assert counts(index.reprocess(fps=2)) == {"unchanged": 3}
    assert searchable(index) == ["a.mp4", "b.mp4", "c.mp4"]


def test_a_new_method_tries_an_edit_that_was_too_long_again(tmp_path, monkeypatch):
    index, file = reelseek.Index(tmp_path / "index"), tmp_path / "a.npy"
    np.save(file, scenes(0, 20))
    index.add(features=file, method="authors-charades")
    np.save(file, scenes(1, 900))
    monkeypatch.setattr(graph, "MAX_NODES", 800)
    assert "too long" in index.reprocess().failures[0].reason
    assert index.reprocess(method="frame-max").switched
    assert (index.status().frames, index.status().failed) == (900, 0)
