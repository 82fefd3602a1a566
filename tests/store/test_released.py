"""Indexes as released versions wrote them, with the results that those versions gave."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import reelseek
from footage import scenes, write_hdf5
from probes import assert_same_results, searchable, snapshot
from reelseek.database import upkeep
from reelseek.export.results import result_schema


@pytest.mark.parametrize("archive", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda path: path.stem)
def test_it_opens_whole_and_takes_more_videos(tmp_path, monkeypatch, archive):
    shutil.unpack_archive(archive, tmp_path / "index")
    index, then = reelseek.Index(tmp_path / "index"), json.loads((tmp_path / "index" / "expected.json").read_text())
    expected = pa.table([["0", "1", "2"], [None] * 3, then["results"]], schema=result_schema(grounded=False))
    assert_same_results(index.retrieve(then["queries"]), expected)
    monkeypatch.setattr(upkeep, "WORTH_MERGING", 2)
    index.add(features=write_hdf5(tmp_path / "new.h5", {"new": scenes(0, 9, 32)}))
    assert len(searchable(index)) == 5
    assert list(snapshot(index).familiarity(range(5))) == [4]
    assert_same_results(index.retrieve(then["queries"], where="video_id != 'new'"), expected)
    assert index.search(scenes(0, 9, 32)[4])[0].video_id == "new"
