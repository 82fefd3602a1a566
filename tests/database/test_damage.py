"""Damage to any file of an index is reported in a line, named by `verify`, and repaired with nothing sound lost."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import reelseek
from footage import scenes
from probes import counts, run, run_json, searchable, snapshot
from reelseek import ReelseekError
from reelseek.database import protection, upkeep, vector_index
from reelseek.database.damage import check_files
from reelseek.database.root import root_files
from reelseek.storage import small_objects

QUERIES = np.array([scenes(seed, 40)[7] for seed in range(6)])


def overwrite_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3 : len(content) // 3 + 8] = b"\x01\x02\x03\x04" * 2
    path.write_bytes(content)


SPOIL = {
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": Path.unlink,
    "overwritten in the middle": overwrite_middle,
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Two runs, a vector index, a column, a deleted video, and a removed one."""
    folder = tmp_path_factory.mktemp("sound")
    index = reelseek.Index(folder / "index")
    (features := folder / "features").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_index, "INDEX_FROM", 300)
        for seed in range(12):
            np.save(features / f"{seed}.npy", scenes(seed, 40))
            if seed in (7, 11):
                index.add(features=features)
        index.remove("6")
    (manifest := folder / "list.csv").write_text("uri,take\nfeatures/0.npy,1\n")
    index.add(features=manifest)
    manifest.write_text("uri\nfeatures/0.npy\n")
    (features / "11.npy").unlink()
    index.add(features=features)
    assert snapshot(index).moments.segments
    return index


def copy_of(index, folder):
    return reelseek.Index(shutil.copytree(index.path, folder))


def assert_as_sound(index, sound):
    assert index.retrieve(QUERIES) == sound.retrieve(QUERIES)
    assert [hit.video_id for hit in index.search(QUERIES[0], where="take = 1")] == ["0"]
    assert searchable(index) == searchable(sound) and index.verify().sound


@pytest.mark.parametrize("how", SPOIL)
def test_damage_to_any_file_is_named_and_repaired(sound, tmp_path, how):
    files = [file.path for file in check_files(str(sound.path), snapshot(sound).root)]
    assert {path.split("/")[1] for path in files} == {"data", "_versions", "_deletions", "_indices"}
    for number, path in enumerate(files):
        index = copy_of(sound, tmp_path / str(number))
        SPOIL[how](index.path / path)
        if how != "overwritten in the middle":
            for call in (index.status, index.reprocess, lambda index=index: index.remove("1")):
                with pytest.raises(ReelseekError, match=r"^the index at \S+ is damaged .*reelseek verify --repair`$"):
                    call()
        found = index.verify()
        assert (found.sound, [file.uri for file in found.files]) == (False, [str(index.path / path)])
        repaired = index.verify(repair=True)
        lost = [video.uri for video in repaired.videos if not video.searchable]
        assert bool(lost) == path.startswith("frames.lance/data") and repaired.notes == []
        assert len(searchable(index)) == 10 - len(lost) and index.verify().sound
        assert index.reprocess().indexed == len(lost)
        assert_as_sound(index, sound)


@pytest.mark.parametrize("table", ["videos", "frames", "graphs", "moments"])
def test_the_commands_say_so_in_one_line(index, table):
    before = index.search("a dog")
    for file in (index.path / f"{table}.lance" / "data").iterdir():
        SPOIL["zeroed"](file)
    for command in (["search", "a dog"], ["status"], ["reprocess", "--dry-run"]):
        result = run(*command, "--index", index.path, "--json")
        assert result.returncode == 1 and result.stderr.count("\n") == 1 and "reelseek verify" in result.stdout
    found = run_json("verify", "--index", index.path, code=3)
    assert [Path(video["uri"]).name for video in found["videos"]] == ["a.mp4", "b.mp4", "c.mp4"]
    assert "Repaired" in run("verify", "--repair", "--index", index.path).stdout
    assert index.reprocess().frames_encoded == (12 if table == "frames" else 0)
    assert reelseek.Index(index.path).search("a dog") == before


@pytest.mark.parametrize("how", ["emptied", "zeroed"])
def test_files_that_the_newest_commit_does_not_need_stop_nothing(sound, tmp_path, monkeypatch, how):
    index = copy_of(sound, tmp_path / "index")
    needed = {index.path / file.path for file in check_files(str(index.path), snapshot(index).root)}
    needed.add(Path(root_files(str(index.path))[-1]))
    for path in index.path.rglob("*"):
        if path.is_file() and path not in needed and "_copies" not in path.parts:
            SPOIL[how](path)
    monkeypatch.setattr(upkeep, "KEEP_S", 0)
    index.remove("1")
    index.remove("1", undo=True)
    assert index.reprocess().indexed == 1 and len(root_files(str(index.path))) == 1
    assert_as_sound(index, sound)


@pytest.mark.parametrize("spoiled", ["the newest root", "a deleted root", "every root", "a manifest and its copy"])
def test_a_lost_root_or_manifest(sound, tmp_path, spoiled):
    index = copy_of(sound, tmp_path / "index")
    if spoiled == "every root":
        shutil.rmtree(index.path / "_roots")
    elif spoiled.endswith(" root"):
        SPOIL["deleted" if "deleted" in spoiled else "emptied"](Path(root_files(str(index.path))[-1]))
    else:
        for table in ("videos.lance", "_copies/videos"):
            SPOIL["emptied"](min((index.path / table / "_versions").glob("*.manifest")))
    with pytest.raises(ReelseekError, match="reelseek verify"):
        index.status()
    assert bool(index.verify(repair=True).notes) == (spoiled == "a manifest and its copy")
    index.reprocess()
    assert_as_sound(index, sound)


def test_going_back_a_commit_past_a_torn_manifest(sound, tmp_path):
    index = copy_of(sound, tmp_path / "index")
    SPOIL["emptied"](min((index.path / "videos.lance" / "_versions").glob("*.manifest")))
    os.remove(root_files(str(index.path))[-1])
    assert counts(index.reprocess())["removed"] == 1
    assert_as_sound(index, sound)


def test_rows_lost_with_their_copy_are_indexed_again(sound, tmp_path):
    index = copy_of(sound, tmp_path / "index")
    shutil.rmtree(index.path / "_copies")
    shutil.rmtree(index.path / "videos.lance" / "data")
    assert "remove again" in index.verify(repair=True).notes[0]
    assert (searchable(index), index.reprocess().indexed) == ([], 11)


def test_a_wrong_checksum_costs_no_rows(sound, tmp_path):
    index = copy_of(sound, tmp_path / "index")
    lines = (checksums := index.path / protection.CHECKSUMS).read_text().split("\n")
    checksums.write_text("\n".join("0" * 32 + line[32:] if "  videos.lance" in line else line for line in lines))
    assert [file.uri for file in index.verify(repair=True).files] == [str(checksums)]
    assert_as_sound(index, sound)


def test_a_damaged_bank_is_encoded_again(index):
    before = index.search("a dog")
    for bank in index.path.rglob("*.npy"):
        SPOIL["zeroed"](bank)
    assert index.verify(repair=True).repaired and reelseek.Index(index.path).search("a dog") == before


def test_upkeep_does_not_launder_damage(sound, tmp_path):
    index = copy_of(sound, tmp_path / "index")
    fragment = snapshot(index).tables["moments"].get_fragments()[0]
    overwrite_middle(index.path / "moments.lance" / "data" / fragment.metadata.files[0].path)
    with pytest.raises(ReelseekError, match="its content has changed"):
        index.remove("0", "8")


def test_a_commits_files_reach_the_disk_before_its_root(tmp_path, monkeypatch):
    def sync(path):
        synced.append(Path(path))
        if str(path).endswith(".draft"):
            synced.append(len(list(Path(path).parent.glob("*.json"))))  # the root that is about to appear

    synced, index = [], reelseek.Index(tmp_path / "index")
    for module in (small_objects, protection):
        monkeypatch.setattr(module, "sync", sync)
    np.save(tmp_path / "a.npy", scenes(0, 9))
    index.add(features=tmp_path / "a.npy")
    root = snapshot(index).root
    files = [index.path / file.path for file in check_files(str(index.path), root)]
    assert len(files) == 10
    assert {*files, *(file.parent for file in files), index.path} <= set(synced[: synced.index(root.number)])
    assert synced[-1] == index.path / "_roots"


def test_repair_in_an_object_store(prefix, tmp_path):
    np.save(tmp_path / "a.npy", scenes(0, 40))
    index = reelseek.Index(f"{prefix}/index")
    index.add(features=tmp_path / "a.npy")
    before = index.search(QUERIES[0])
    for file in check_files(index.path, snapshot(index).root):
        if file.path.startswith(("videos", "moments.lance/data")):
            small_objects.write_object(f"{index.path}/{file.path}", b"")
    with pytest.raises(ReelseekError, match="reelseek verify"):
        index.status()
    assert index.verify(repair=True).repaired and index.search(QUERIES[0]) == before
