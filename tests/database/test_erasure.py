"""What the user removes leaves the disk: after a day, or with `purge` at once and along with its name."""

import shutil

import lance.file
import numpy as np
import pytest

import reelseek
from footage import scenes, write_video
from probes import counts, run_json, searchable
from reelseek.database import upkeep, vector_index

SECRET = scenes(99, 50)


def files_with(index, *needles):
    files = [path for path in index.path.rglob("*") if path.is_file()]
    return [str(path) for path in files if any(n in path.read_bytes() or n in bytes(path) for n in needles)]


def readable(index):
    """Every value of every version of the tables of rows, and the key of every vector, deleted or not."""
    values, keys = set(), set()
    for file in index.path.rglob("data/*.lance"):
        table = lance.file.LanceFileReader(str(file)).read_all().to_table()
        if "uri" in table.column_names:
            values |= {str(value) for row in table.to_pylist() for value in row.values()}
        else:
            keys |= set(table["video_key"].to_pylist())
    return " ".join(values), keys


def indexed_moments(index):
    files = index.path.rglob("auxiliary.idx")
    return sum(lance.file.LanceFileReader(str(file)).num_rows() for file in files)


@pytest.fixture(params=["among others", "in a fragment of its own"])
def library(request, tmp_path, monkeypatch):
    """Twenty videos of 50 moments and a private one, which has a column, has moved, and is in a half-done rebuild."""
    index, folder = reelseek.Index(tmp_path / "index"), tmp_path / "features"
    (folder / "hidden-folder").mkdir(parents=True)
    for seed in range(20):
        np.save(folder / f"{seed}.npy", scenes(seed, 50))
    if request.param != "among others":
        index.add(features=folder)
    np.save(folder / "first-name.npy", SECRET)
    monkeypatch.setattr(vector_index, "INDEX_FROM", 300)
    (manifest := tmp_path / "list.csv").write_text("uri,patient\nfeatures/first-name.npy,case-4711\nfeatures/0.npy,x")
    index.add(features=[folder, manifest])
    manifest.write_text("uri\nfeatures/0.npy")
    (folder / "first-name.npy").rename(folder / "hidden-folder" / "private-name.npy")
    index.add(features=folder)
    index.add(features=folder / "hidden-folder")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("reelseek.database.writer.Writer.switch", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        index.reprocess(method="frame-max")
    text, keys = readable(index)
    assert "case-4711" in text and len(keys) == 21 and indexed_moments(index) == 21 * 50
    return index


def assert_erased(index):
    text, keys = readable(index)
    assert "case-4711" not in text and len(keys) == 20 and indexed_moments(index) == 20 * 50
    assert index.verify().sound and len(index.search(SECRET[3], top_k=50)) == 20


def test_a_removed_video_goes_with_the_versions_that_expire(library, monkeypatch):
    library.remove("private-name")
    monkeypatch.setattr(upkeep, "KEEP_S", 0)
    assert counts(library.reprocess()) == {"unchanged": 20, "skipped": 1}
    assert_erased(library)


@pytest.mark.parametrize("before", ["", "removed", "deleted"])
def test_purge_erases_at_once_and_leaves_no_name(library, tmp_path, before):
    hidden = tmp_path / "features" / "hidden-folder"
    if before == "removed":
        library.remove(hidden)
    elif before == "deleted":
        shutil.move(hidden, tmp_path / "bin")
        library.add(features=hidden.parent)
    assert len(library.remove(hidden, purge=True)) == 1
    if before == "deleted":
        shutil.move(tmp_path / "bin", hidden)
    for _ in range(2):
        assert_erased(library)
        assert not any(name in readable(library)[0] for name in ("private-name", "first-name", "hidden-folder"))
        assert files_with(library, b"private-name", b"first-name", b"hidden-folder", b"case-4711") == []
        assert counts(library.reprocess()) == {"unchanged": 20, "skipped": 1}
    assert library.reprocess(method="frame-max").switched
    library.remove(hidden, undo=True)
    library.reprocess()
    assert "private-name.npy" in searchable(library)


def test_purge_takes_a_failure_out_of_the_run_records(index, videos):
    write_video(videos / "private-name.mp4").write_text("not a video")
    index.add(videos)
    assert any("_runs" in path for path in files_with(index, b"private-name"))
    assert run_json("remove", "private-name", "--purge", "--index", index.path)["removed"] == 1
    assert counts(index.add(videos, retry_failed=True)) == {"unchanged": 3, "skipped": 1}
    assert files_with(index, b"private-name") == []


@pytest.mark.parametrize("history", ["moved and edited", "copied and then deleted"])
def test_purge_finds_a_videos_earlier_paths(tmp_path, history):
    (old := tmp_path / "old").mkdir()
    for seed, name in enumerate(["private-name", "b", "c"]):
        np.save(old / f"{name}.npy", scenes(seed, 9))
    (manifest := tmp_path / "list.csv").write_text("uri,patient\nold/private-name.npy,case-4711\n")
    (index := reelseek.Index(tmp_path / "index")).add(features=[old, manifest])
    manifest.unlink()
    new = shutil.copytree(old, tmp_path / "new")
    if history == "copied and then deleted":
        index.add(features=new)
    shutil.rmtree(old)
    index.add(features=new)
    if history == "moved and edited":
        np.save(new / "private-name.npy", SECRET)
    index.add(features=new / "private-name.npy")
    assert index.status().videos == 3
    index.remove(new / "private-name.npy", purge=True)
    assert sorted(hit.video_id for hit in index.search(SECRET[0])) == ["b", "c"]
    assert files_with(index, b"private-name", b"case-4711") == [] and len(readable(index)[1]) == 2
