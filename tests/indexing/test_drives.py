"""Drives come and go, and files are copied, deleted and put back, with nothing lost, doubled or let back in."""

import os
import shutil

import numpy as np
import pytest

import reelseek
from footage import scenes, write_video
from probes import counts, run, run_json, searchable, snapshot
from reelseek.database import upkeep

ANY = np.ones(16)


def save(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, scenes(seed, 6))
    return path


@pytest.fixture
def drive(tmp_path):
    """Five videos' features, which stand in for videos and need no model."""
    for seed in range(5):
        save(tmp_path / "drive" / f"{seed}.npy", seed)
    return tmp_path / "drive"


@pytest.fixture
def library(tmp_path, drive):
    """An index of `drive`, in which each video has a label and a column from a manifest."""
    (manifest := tmp_path / "list.csv").write_text(
        "uri,video_id,take\n" + "".join(f"drive/{n}.npy,v{n},{n}\n" for n in range(5))
    )
    index = reelseek.Index(tmp_path / "index")
    index.add(features=drive)
    index.add(features=manifest)
    manifest.write_text("uri\n")
    return index


def hits(index, where=None):
    return sorted((hit.video_id, hit.uri) for hit in index.search(ANY, top_k=100, where=where))


def labelled(folder, numbers=range(5)):
    return [(f"v{n}", str(folder / f"{n}.npy")) for n in numbers]


@pytest.mark.parametrize("stray", ["export.mp4", "x.mp3"])
def test_a_stray_file_at_the_mount_point_removes_nothing(index, videos, stray):
    away = videos.rename(videos.with_name("away"))
    write_video(videos / "export.mp4", seed=9).rename(videos / stray)
    if stray == "x.mp3":
        (videos / stray).write_bytes(b"")
    assert "0 removed" in (said := run("reprocess", "--index", index.path).stdout) and "3 offline" in said
    assert index.status().offline == 3
    shutil.rmtree(videos)
    away.rename(videos)
    report = index.reprocess()
    assert (report.unchanged, report.frames_encoded, index.status().failed) == (3, 0, 0)


@pytest.mark.parametrize("how", ["another folder", "a folder made later", "older files"])
@pytest.mark.parametrize("names", ["01234", "012", "abcde", "0"])
def test_two_cards_at_one_path_are_both_searchable(library, drive, tmp_path, how, names):
    def fill(folder):
        return [save(folder / f"{name}.npy", 10 + seed) for seed, name in enumerate(names)]

    first = shutil.copytree(drive, tmp_path / "first")
    if how == "older files":
        for file in list(drive.iterdir()):
            file.unlink()
        for file in fill(drive):
            os.utime(file, (1e9, 1e9))
    else:
        ready = how == "another folder" and fill(tmp_path / "second")
        shutil.rmtree(drive)
        (tmp_path / "second").rename(drive) if ready else fill(drive)
    assert counts(library.add(features=drive)) == {"indexed": len(names), "offline": 5}
    assert len({uri for _, uri in hits(library)}) == 5 + len(names)
    assert [label for label, _ in hits(library, "take IS NOT NULL")] == [f"v{n}" for n in range(5)]
    assert library.search(scenes(0, 6)[0])[0].video_id == "v0"

    shutil.rmtree(drive)
    first.rename(drive)
    assert counts(library.add(features=drive)) == {"unchanged": 5, "offline": len(names)}
    assert hits(library, "take IS NOT NULL") == labelled(drive)
    assert len(library.remove(drive, offline=True)) == len(names)
    assert hits(library) == labelled(drive)


@pytest.mark.parametrize("by_renaming", [False, True])
def test_editing_every_file_is_not_a_swap(library, drive, by_renaming):
    for n in range(5):
        save(drive / ("draft.npy" if by_renaming else f"{n}.npy"), 10 + n).rename(drive / f"{n}.npy")
    assert counts(library.add(features=drive)) == {"indexed": 5}
    assert hits(library, "take IS NOT NULL") == labelled(drive) and len(searchable(library)) == 5


def test_a_file_deleted_while_its_drive_was_away_goes_when_the_drive_returns(library, drive):
    (away := drive.rename(drive.with_name("away"))).joinpath("0.npy").unlink()
    assert library.add(features=drive).offline == 5
    report = library.add(features=away.rename(drive))
    assert (counts(report), report.removed_uris) == ({"unchanged": 4, "removed": 1}, [str(drive / "0.npy")])


@pytest.mark.parametrize("indexed_between", [False, True])
def test_a_copied_library_takes_the_place_of_its_deleted_original(library, drive, tmp_path, indexed_between):
    library.remove("v4")
    new = shutil.copytree(drive, tmp_path / "new", copy_function=shutil.copy)
    if indexed_between:
        assert counts(library.add(features=new)) == {"indexed": 4, "skipped": 1}
    shutil.rmtree(drive)
    library.add(features=new)
    assert [error.uri for error in library.reprocess().source_errors] == []
    assert hits(library) == labelled(new, range(4))
    assert hits(library, "take = 2 AND path LIKE '%/new/%'") == labelled(new, [2])


@pytest.mark.parametrize("purge", [False, True])
@pytest.mark.parametrize("indexed_between", [False, True])
def test_a_removed_video_stays_out_through_an_edit_and_a_move(library, drive, tmp_path, purge, indexed_between):
    library.remove("v0", purge=purge)
    save(drive / "0.npy", 9)
    if indexed_between:
        library.add(features=drive)
    new = drive.rename(tmp_path / "new")
    assert counts(library.add(features=new)) == {"unchanged": 4, "moved": 4, "skipped": 1}
    save(new / "its first version.npy", 0)
    library.reprocess()
    assert hits(library) == labelled(new, range(1, 5))


def test_a_bad_file_moves_with_its_drive(index, videos):
    (videos / "bad.mp4").write_text("not a video")
    (videos / "dangling.mp4").symlink_to("nowhere")
    assert index.add(videos).failed == 2
    (videos / "dangling.mp4").unlink()
    index.add(new := videos.rename(videos.with_name("new")))
    assert run_json("reprocess", "--index", index.path)["skipped"] == 1
    assert [failure.uri for failure in index.status().failures] == [str(new / "bad.mp4")]


@pytest.mark.parametrize("undone", ["", "a.mp4"])
def test_what_is_undone_returns_with_the_next_reprocess(index, videos, undone):
    index.remove(videos)
    index.remove(videos / undone, undo=True)
    write_video(videos / "d.mp4", seed=9)
    index.reprocess()
    assert searchable(index) == ([undone] if undone else ["a.mp4", "b.mp4", "c.mp4", "d.mp4"])


@pytest.mark.parametrize("returns_as", ["a.mp4", "elsewhere/z.mp4"])
def test_a_deleted_file_that_returns_is_not_encoded_and_has_its_columns(index, videos, tmp_path, returns_as):
    (manifest := tmp_path / "list.csv").write_text("uri,video_id,take\nvideos/a.mp4,first,1\n")
    index.add(manifest)
    manifest.write_text("uri\nvideos/b.mp4\n")
    bin = shutil.move(videos / "a.mp4", tmp_path)
    assert "removed: " + str(videos / "a.mp4") in run("index", videos, "--index", index.path).stdout
    assert sorted(hit.video_id for hit in index.search("x")) == ["b", "c"]
    index.reprocess(method="mean-pool")
    (videos / returns_as).parent.mkdir(exist_ok=True)
    shutil.copy(bin, videos / returns_as)
    assert counts(index.add(videos)) == {"indexed": 1, "unchanged": 2}
    assert [(hit.video_id, hit.uri) for hit in index.search("x", where="take = 1")] == [
        ("first", str(videos / returns_as))
    ]
    assert len(searchable(index)) == 3


def test_a_deleted_video_is_forgotten_after_a_while(library, drive, monkeypatch):
    (drive / "0.npy").unlink()
    library.add(features=drive)
    assert snapshot(library).tables["frames"].count_rows() == 5
    monkeypatch.setattr(upkeep, "KEEP_FORMER_S", 0)
    library.add(features=drive)
    assert snapshot(library).tables["frames"].count_rows() == 4
    save(drive / "0.npy", 0)
    library.add(features=drive)
    assert hits(library, "take IS NULL") == [("0", str(drive / "0.npy"))]


def test_a_file_replaced_with_its_size_and_time_kept_is_noticed(tmp_path, tiny_model):
    video, other = (write_video(tmp_path / f"{seed}" / "tape.avi", seed=seed, codec="rawvideo") for seed in (0, 1))
    index, was = reelseek.Index(tmp_path / "index"), video.stat()
    index.add(video.parent, model=tiny_model)
    video.chmod(0o600)
    assert index.export_clips(before := index.search("x"), tmp_path / "clips")[0].error is None
    video.write_bytes(other.read_bytes())
    os.utime(video, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert video.stat().st_size == was.st_size
    assert index.export_clips(before, tmp_path / "clips")[0].error == "the file has changed since it was indexed"
    assert counts(index.reprocess()) == {"indexed": 1, "frames_encoded": 3}
    assert len(index.search("x")) == 1 and index.search("x") != before


def test_scans_count_what_they_pass_over_and_skip_exported_clips(videos, tiny_model):
    for name in ("a.JPG", "b.jpg", "raw/A001.R3D", "raw/B.braw", "README", ".DS_Store"):
        (videos / name).parent.mkdir(exist_ok=True)
        (videos / name).touch()
    index = reelseek.Index(videos / "index")
    index.add(videos, model=tiny_model)
    clips = index.export_clips(index.search("x"), videos / "clips")
    os.rename(clips[0].path, videos / "renamed.mp4")
    report = index.reprocess()
    assert (counts(report), report.exports_passed_over) == ({"unchanged": 3}, len(clips))
    assert report.passed_over == {".jpg": 2, ".r3d": 1, ".braw": 1, "": 1}
    assert index.add(videos / "renamed.mp4").indexed == 1
    assert "passed over 1 .r3d, 1 .braw" in run("index", videos / "raw", "--index", index.path).stderr


def test_a_column_of_text_takes_its_type_once_it_is_corrected(library, drive, tmp_path):
    for value in ("last", "10"):
        (tmp_path / "list.csv").write_text(f"uri,take\ndrive/0.npy,{value}\n")
        library.add(features=tmp_path / "list.csv")
    assert hits(library, "take > 3") == labelled(drive, [0, 4])


def test_a_manifests_files_go_offline_move_and_are_deleted_like_any(tmp_path):
    files = [save(tmp_path / f"drive{seed // 3}" / f"{seed}.npy", seed) for seed in range(5)]
    (manifest := tmp_path / "list.txt").write_text("\n".join(map(str, files)))
    (index := reelseek.Index(tmp_path / "index")).add(features=manifest)
    away = files[4].parent.rename(tmp_path / "away")
    files[0].unlink()
    assert counts(index.reprocess()) == {"unchanged": 2, "removed": 1, "offline": 2}
    assert index.add(features=away).moved == 2
    assert counts(index.reprocess()) == {"unchanged": 4}


def test_older_versions_copied_over_some_files_are_edits(library, drive):
    for n in range(4):
        os.utime(save(drive / f"{n}.npy", 10 + n), (1e9, 1e9))
    assert counts(library.add(features=drive)) == {"indexed": 4, "unchanged": 1}


def test_a_removal_holds_only_for_its_own_card(library, drive, tmp_path):
    library.remove("v4")
    drive.rename(tmp_path / "first")
    for n in (0, 4):
        save(drive / f"{n}.npy", 10 + n)
        assert library.add(features=drive).indexed == 1


def test_removing_a_folder_takes_the_drives_linked_into_it(drive, tmp_path):
    save(tmp_path / "folder" / "own.npy", 9).with_name("link").symlink_to(drive)
    (index := reelseek.Index(tmp_path / "index")).add(features=tmp_path / "folder")
    assert len(index.remove(tmp_path / "folder")) == 6


def test_a_video_and_its_removed_copy_keep_their_standing_when_both_are_renamed(library, drive):
    os.utime(shutil.copy(drive / "0.npy", drive / "copy.npy"), (1e9, 1e9))
    library.add(features=drive)
    library.remove("copy")
    (drive / "copy.npy").rename(drive / "a.npy")
    (drive / "0.npy").rename(drive / "z.npy")
    library.add(features=drive)
    assert hits(library, "take = 0") == [("v0", str(drive / "z.npy"))]
