import os
import shutil
from pathlib import Path

import pytest

import reelseek
from footage import write_video
from probes import counts, searchable


def reasons(failures):
    return {Path(failure.uri).name: failure.reason.partition(":")[0] for failure in failures}


def truncated(path):
    write_video(path, seconds=20, seed=5, options={"g": "10"}, container_options={"movflags": "faststart"})
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    return whole


def test_bad_files_are_recorded_and_retried_by_their_kind(index, videos):
    (videos / "empty.mp4").touch()
    (videos / "text.mov").write_text("not a video")
    whole = truncated(videos / "cut.mp4")
    (videos / "dangling.mp4").symlink_to(videos / ".later")
    os.mkfifo(videos / "pipe.mp4")
    expected = {
        "empty.mp4": "the file is empty",
        "text.mov": "not a video, or cut off before its header",
        "cut.mp4": "truncated",
        "dangling.mp4": "read error",
        "pipe.mp4": "read error",
    }
    assert reasons(index.add(videos).failures) == reasons(index.status().failures) == expected
    assert searchable(index) == ["a.mp4", "b.mp4", "c.mp4", "cut.mp4"]

    assert counts(index.add(videos)) == {"unchanged": 3, "failed": 2, "skipped": 3}
    assert reasons(index.add(videos, retry_failed=True).failures) == expected

    (videos / "cut.mp4").write_bytes(whole)
    write_video(videos / ".later", seed=6, format="mp4")
    (videos / "pipe.mp4").unlink()
    assert counts(index.add(videos)) == {"indexed": 2, "unchanged": 3, "skipped": 2, "frames_encoded": 23}
    assert reasons(index.status().failures).keys() == {"empty.mp4", "text.mov"}
    assert len(searchable(index)) == 5


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b"oops"), truncated])
def test_a_failed_reindex_keeps_the_old_video(index, videos, spoil):
    before, original = index.search("x"), (videos / "a.mp4").read_bytes()
    spoil(videos / "a.mp4")
    (failure,) = index.add(videos).failures
    assert failure.searchable and index.search("x") == before
    (videos / "a.mp4").write_bytes(original)
    assert counts(index.add(videos)) == {"unchanged": 3}
    assert index.status().failures == []


def test_an_index_with_only_failures_takes_new_settings(tmp_path, videos, tiny_model):
    (tmp_path / "bad.mp4").write_text("x")
    index = reelseek.Index(tmp_path / "index")
    assert counts(index.add(tmp_path / "bad.mp4", model=tiny_model, fps=5)) == {"failed": 1}
    assert (index.search("x"), index.status().videos) == ([], 0)
    assert counts(index.add(videos, fps=2)) == {"indexed": 3, "frames_encoded": 24}


def test_a_broken_model_fails_the_job_and_blames_no_video(tmp_path, videos, tiny_model):
    broken = shutil.copytree(tiny_model, tmp_path / "broken")
    (broken / "open_clip_model.safetensors").write_bytes(b"half a download")
    index = reelseek.Index(tmp_path / "index")
    with pytest.raises(reelseek.ReelseekError, match="cannot load model"):
        index.add(videos, model=broken)
    assert counts(index.add(videos, model=tiny_model)) == {"indexed": 3, "frames_encoded": 12}


def test_a_sidecar_among_the_named_files_ends_no_job(index, videos):
    (videos / "a.info.json").write_text('{"title": "a"}')
    report = index.add(sorted(videos.iterdir()))
    assert (report.unchanged, [Path(error.uri).name for error in report.source_errors]) == (3, ["a.info.json"])
