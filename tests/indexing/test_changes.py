"""Running `add` again does only what changed, and never loses a video by mistake."""

import os
import shutil
import subprocess
import sys

import pytest

import reelseek
from footage import save_random_clip, write_video
from probes import counts, searchable, snapshot
from reelseek import ReelseekError

ABC = ["a.mp4", "b.mp4", "c.mp4"]


def test_an_unchanged_rerun_commits_nothing_and_loads_no_model(index, videos, tiny_model):
    before = snapshot(index).root
    script = (
        "import sys, reelseek; print(reelseek.Index(sys.argv[1]).add(sys.argv[2]).unchanged, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, index.path, videos], text=True) == "3 False\n"
    assert snapshot(index).root == before


def test_new_changed_moved_touched_and_deleted(index, videos):
    write_video(videos / "sub" / "new.mp4", seconds=2, seed=7)
    write_video(videos / "a.mp4", seconds=6, seed=8)
    (videos / "b.mp4").rename(videos / "sub" / "renamed.mp4")
    os.utime(videos / "c.mp4", (1, 1))
    assert counts(index.add(videos)) == {"indexed": 2, "unchanged": 2, "moved": 1, "frames_encoded": 8}
    assert sorted(hit.video_id for hit in index.search("x")) == ["a", "c", "new", "renamed"]
    shutil.rmtree(videos / "sub")
    assert counts(index.add(videos)) == {"unchanged": 2, "removed": 2}
    assert searchable(index) == ["a.mp4", "c.mp4"]
    assert index.status().duration_s == pytest.approx(11)


def test_a_remounted_drive_rewrites_no_vectors(index, videos, tmp_path):
    before = snapshot(index).root.tracks
    assert counts(index.add(videos.rename(tmp_path / "drive2"))) == {"unchanged": 3, "moved": 3}
    assert snapshot(index).root.tracks == before
    assert all(hit.uri.startswith(str(tmp_path / "drive2")) for hit in index.search("x"))


def test_copies_and_swapped_names_are_not_encoded_again(index, videos):
    shutil.copy(videos / "c.mp4", videos / "copy.mp4")
    for old, new in (("a", "held"), ("b", "a"), ("held", "b")):
        (videos / f"{old}.mp4").rename(videos / f"{new}.mp4")
    assert counts(index.add(videos)) == {"indexed": 1, "unchanged": 3, "moved": 2}
    assert [hit.video_id for hit in index.search("x", where="duration_s = 3")] == ["b"]
    (videos / "c.mp4").unlink()
    assert counts(index.add(videos)) == {"unchanged": 3, "removed": 1}
    assert searchable(index) == ["a.mp4", "b.mp4", "copy.mp4"]


def test_recordings_of_one_size_and_name_are_told_apart(tmp_path, tiny_model):
    first = write_video(tmp_path / "card1" / "00001.avi", seconds=30, codec="rawvideo")
    data = bytearray(first.read_bytes())
    data[data.index(b"00dc", len(data) // 3) + 100] ^= 0xFF  # one pixel
    index = reelseek.Index(tmp_path / "index")
    index.add(first, model=tiny_model)
    first.unlink()
    (second := tmp_path / "00001.avi").write_bytes(data)
    assert counts(index.add(second)) == {"indexed": 1, "frames_encoded": 30}
    assert searchable(index) == ["00001.avi", "00001.avi"]


@pytest.mark.parametrize("state", ["missing", "empty", "unreadable"])
def test_an_absent_source_removes_nothing(index, videos, state, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    if state == "unreadable":
        monkeypatch.setattr(os, "scandir", refuse)  # permissions do not bind root, who runs CI
    else:
        shutil.rmtree(videos)
    if state == "empty":
        videos.mkdir()
    report = index.add(videos)
    assert [error.uri for error in report.source_errors] == [str(videos)]
    assert counts(report) == ({} if state == "unreadable" else {"offline": 3})
    assert searchable(index) == ABC
    assert len(index.search("search works offline")) == 3


@pytest.mark.parametrize("leaves_a_folder", [False, True])
def test_a_drive_linked_into_the_folder_may_go_offline(index, videos, tmp_path, leaves_a_folder):
    write_video(tmp_path / "drive" / "d.mp4", seed=9)
    (videos / "link").symlink_to(tmp_path / "drive")
    index.add(videos)
    shutil.rmtree(tmp_path / "drive")
    if leaves_a_folder:
        (tmp_path / "drive").mkdir()
    report = index.add(videos)
    assert counts(report) == {"unchanged": 3, "offline": 1} and "were kept" in report.notes[0]
    assert searchable(index) == [*ABC, "d.mp4"]


def test_one_source_never_removes_anothers_videos(index, videos, tmp_path):
    write_video(tmp_path / "videos2" / "d.mp4", seed=9)
    (videos / "a.mp4").unlink()
    index.add(tmp_path / "videos2")
    index.add(videos / "b.mp4", videos / "c*")
    assert searchable(index) == [*ABC, "d.mp4"]
    (tmp_path / "videos2" / "d.mp4").unlink()
    assert counts(index.add(videos, exclude="b.*")) == {"unchanged": 1, "removed": 1}
    assert searchable(index) == ["b.mp4", "c.mp4", "d.mp4"]


def test_what_the_user_removed_stays_removed(index, videos):
    assert index.remove("a") == [str(videos / "a.mp4")]
    assert counts(index.add(videos, videos / "a.mp4", retry_failed=True)) == {"unchanged": 2, "skipped": 1}
    (videos / "a.mp4").rename(videos / "moved.mp4")
    assert counts(index.add(videos)) == {"unchanged": 2, "skipped": 1}
    assert searchable(index) == ["b.mp4", "c.mp4"]
    index.remove(videos / "moved.mp4", undo=True)
    assert counts(index.add(videos)) == {"indexed": 1, "unchanged": 2, "frames_encoded": 3}
    assert len(index.remove(videos)) == 3
    assert (searchable(index), index.search("x"), index.status().removed) == ([], [], 3)


def test_remove_refuses_what_is_unknown_or_ambiguous(index, videos):
    shutil.copy(videos / "a.mp4", videos / "a.mov")
    index.add(videos)
    with pytest.raises(ReelseekError, match="2 videos have the id 'a'"):
        index.remove("b", "a")
    with pytest.raises(ReelseekError, match="no video in the index has the path or id 'z'"):
        index.remove("b", "z")
    with pytest.raises(ReelseekError, match="is not a path"):
        index.remove("")
    assert searchable(index) == ["a.mov", *ABC]


def test_manifest_columns_change_without_encoding_and_outlast_scans(index, videos):
    def labels(where):
        return sorted(hit.video_id for hit in index.search("x", where=where))

    manifest = videos / "list.csv"
    manifest.write_text("uri,video_id,take,width\na.mp4,first,1,wide\nb.mp4,,2,\n")
    report = index.add(manifest)
    assert counts(report) == {"unchanged": 2} and "'user_width'" in report.notes[0]
    assert (labels("take < 2"), labels("user_width = 'wide' AND width = 64")) == (["first"], ["first"])

    (videos / "a.mp4").rename(videos / "moved.mp4")
    index.add(videos)
    assert labels("take IS NOT NULL") == ["b", "first"]

    manifest.write_text("uri,take\nc.mp4,2.5\n")
    index.add(manifest)
    assert (labels("take >= 2"), len(searchable(index))) == (["b", "c"], 3)
    manifest.write_text("uri,take\nc.mp4,last\nb.mp4,\n")
    index.add(manifest)
    assert (labels("take = 'last'"), labels("take IS NULL")) == (["c"], ["b"])
    before = snapshot(index).root
    index.add(manifest)
    assert snapshot(index).root == before


def test_other_settings_are_refused_by_name(index, videos, tiny_model, tmp_path):
    other = save_random_clip(tmp_path / "other", seed=1)
    for options, message in [
        ({"fps": 2}, "built with fps 1, but this run has fps 2"),
        ({"method": "paper"}, "built with method default, but this run has method paper"),
        ({"model": other}, "built with model .*tiny, but this run has model .*other"),
    ]:
        with pytest.raises(ReelseekError, match=message):
            index.add(videos, **options)

    moved = shutil.copytree(tiny_model, tmp_path / "same weights")
    assert index.add(videos, model=moved).unchanged == 3
    shutil.copytree(other, moved, dirs_exist_ok=True)
    with pytest.raises(ReelseekError, match="no longer has the weights"):
        index.search("x")


def test_awkward_names_stay_text(tmp_path, videos, tiny_model):
    names = ['it\'s "x"; DROP --.mp4', "back\\slash %d #1?.mp4", "日本語\n.mp4", os.fsdecode(b"caf\xe9.mp4")]
    for name in names:
        shutil.copy(videos / "a.mp4", videos / name)
    index = reelseek.Index(tmp_path / "an index #1 100%")
    assert index.add(videos, model=tiny_model).indexed == 7
    assert len(index.search("x")) == 7
    for name in names:
        (videos / name).unlink()
    assert counts(index.add(videos)) == {"unchanged": 3, "removed": 4}
    assert searchable(index) == ABC


def test_a_dry_run_predicts_the_run_and_writes_nothing(tmp_path, videos, tiny_model):
    index = reelseek.Index(tmp_path / "index")
    predicted = index.add(videos, model=tiny_model, fps=2, dry_run=True)
    assert not index.path.exists()
    actual = index.add(videos, model=tiny_model, fps=2)
    assert (predicted.indexed, predicted.estimate.frames) == (actual.indexed, actual.frames_encoded) == (3, 24)
    assert predicted.estimate.time_s > 0 and predicted.estimate.disk_bytes > 24 * 32 * 4
    (videos / "a.mp4").unlink()
    assert counts(index.add(videos, dry_run=True)) == {"unchanged": 2, "removed": 1}
    assert searchable(index) == ABC


def test_a_removed_path_reused_by_another_video(index, videos):
    index.remove("a")
    (videos / "a.mp4").rename(videos / "z.mp4")
    (videos / "b.mp4").rename(videos / "a.mp4")
    assert counts(index.add(videos)) == {"unchanged": 2, "moved": 1, "skipped": 1}
    assert [hit.video_id for hit in index.search("x", where="duration_s < 5")] == ["a"]
    write_video(videos / "z.mp4", seed=9)
    report = index.add(videos)
    assert counts(report) == {"unchanged": 2, "skipped": 1} and "remove --undo" in report.notes[0]


def test_a_renamed_video_is_not_taken_for_its_removed_twin(index, videos):
    shutil.copy(videos / "a.mp4", videos / "0.mp4")
    index.add(videos)
    index.remove("0")
    (videos / "0.mp4").unlink()
    (videos / "a.mp4").rename(videos / "z.mp4")
    assert counts(index.add(videos)) == {"unchanged": 3, "moved": 1}


def test_a_folder_returns_whole_after_its_copies_took_its_place(index, videos, tmp_path):
    index.remove("b")
    shutil.copytree(videos, tmp_path / "copies", copy_function=shutil.copy)
    videos.rename(tmp_path / "unplugged")
    assert counts(index.add(tmp_path / "copies")) == {"unchanged": 2, "moved": 2, "skipped": 1}
    (tmp_path / "unplugged").rename(videos)
    assert counts(index.add(videos)) == {"indexed": 2, "skipped": 1}


def test_a_deleted_subfolder_goes_even_if_it_was_once_a_source(index, videos):
    index.add(write_video(videos / "sub" / "d.mp4", seed=9).parent)
    index.add(videos)
    shutil.rmtree(videos / "sub")
    assert counts(index.add(videos)) == {"unchanged": 3, "removed": 1}
