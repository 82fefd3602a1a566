"""Indexes as released versions wrote them, with the results that those versions gave."""

import json
import shutil
import signal
from pathlib import Path

import pyarrow as pa
import pytest

import reelseek
from footage import scenes, write_hdf5
from probes import assert_same_results, run_until_write, searchable, snapshot
from reelseek.database import upkeep
from reelseek.export.results import result_schema

ARCHIVES = sorted((Path(__file__).parent / "released").iterdir())
# Of 0b868e4: a vector index, the removed v6, the failed bad.npy, and a rebuild to authors-charades that lacks only v7.
REBUILDING = ARCHIVES[0].with_name("format-1-rebuilding.zip")


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    return reelseek.Index(folder), json.loads((folder / "expected.json").read_text())


def assert_answers(index, then, results="results", **options):
    expected = pa.table([["0", "1", "2"], [None] * 3, then[results]], schema=result_schema(False))
    assert_same_results(index.retrieve(then["queries"], **options), expected)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_it_searches_unchanged_and_is_migrated_by_the_first_writer(tmp_path, monkeypatch, archive):
    index, then = unpack(archive, tmp_path / "index")
    files, width = sorted(index.path.rglob("*")), len(then["queries"][0])
    new = write_hdf5(tmp_path / "new.h5", {"new": scenes(99, 9, width)})
    assert_answers(index, then)
    before = index.status()
    assert (before.format_version, index.verify().sound, index.add(features=new, dry_run=True).indexed) == (1, True, 1)
    assert sorted(index.path.rglob("*")) == files

    monkeypatch.setattr(upkeep, "WORTH_MERGING", 2)
    assert index.add(features=new).indexed == 1
    after = index.status()
    assert (after.format_version, len(searchable(index)), index.verify().sound) == (2, before.videos + 1, True)
    assert (after.failures, after.removed, after.rebuilding) == (before.failures, before.removed, before.rebuilding)
    assert snapshot(index).tables["graphs"].count_rows("familiarity IS NULL") == 0
    assert_answers(index, then, where="video_id != 'new'")
    assert index.search(scenes(99, 9, width)[4])[0].video_id == "new"


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_half_done_rebuild_goes_on(tmp_path, request, place):
    index, then = unpack(REBUILDING, tmp_path / "index")
    if place == "s3":
        index = reelseek.Index(request.getfixturevalue("s3").upload(index.path, request.getfixturevalue("prefix")))
    assert snapshot(index).moments.segments
    report = index.reprocess(method="authors-charades")
    assert (report.switched, report.indexed, report.frames_encoded) == (True, 1, 0)
    assert_answers(index, then, "results_after_rebuild")
    found = index.search(then["queries"][0], where="take < 2 AND user_missing_since = 'x'")
    assert sorted(hit.video_id for hit in found) == ["v0", "v1"] and index.verify().sound


def test_the_migration_survives_a_kill_after_any_write(tmp_path):
    for step in range(1, 30):
        index, then = unpack(REBUILDING, tmp_path / str(step))
        if (code := run_until_write(step, index, "remove('v0', undo=True)")) == 0:
            break
        assert code == -signal.SIGKILL
        assert_answers(index, then)
        assert index.reprocess(method="authors-charades").indexed == 1
        assert_answers(index, then, "results_after_rebuild")
    assert 4 < step < 29


def test_a_damaged_index_of_format_1_is_repaired(tmp_path):
    index, then = unpack(REBUILDING, tmp_path / "index")
    for file in (index.path / "moments.lance" / "data").iterdir():
        file.write_bytes(b"")
    assert len(index.verify(repair=True).videos) == 7
    assert_answers(index, then)


def test_an_index_of_format_1_that_has_lost_its_frames_is_repaired(tmp_path):
    index, _ = unpack(ARCHIVES[0].with_name("format-1.zip"), tmp_path / "index")
    videos = index.status().videos
    shutil.rmtree(index.path / "frames.lance")
    assert [video.searchable for video in index.verify(repair=True).videos] == [False] * videos
    assert (index.status().videos, index.verify().sound) == (0, True)
