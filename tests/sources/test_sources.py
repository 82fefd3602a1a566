import json
import os
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reelseek.errors import ReelseekError, UsageError
from reelseek.sources.entries import to_path
from reelseek.sources.scan import list_sources


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


def listed(folder, *sources, **options):
    return sorted(os.path.relpath(e.path, folder) for e in list_sources(sources, **options).entries.values())


def test_a_real_folder_gives_each_video_once(tmp_path):
    root, elsewhere = tmp_path / "videos", tmp_path / "elsewhere"
    touch(root, "a.mp4", "day 1/B.MOV", "day 1/deep/c.Mkv", "notes.txt", "poster.jpg", "._a.mp4", ".hidden.mp4")
    touch(root, ".Trash-1000/d.mp4", "$RECYCLE.BIN/e.mp4", "@eaDir/a.mp4/f.mp4", ".thumbnails/g.mp4", "#recycle/h.mp4")
    touch(tmp_path, "elsewhere/i.mp4", "outside.mp4")
    links = {"loop": root, "day 1/up": tmp_path, "again": root / "day 1", "linked": elsewhere, "alias.mp4": "a.mp4"}
    for name, target in (links | {"self.mp4": "self.mp4"}).items():
        (root / name).symlink_to(target)
    expected = ["../elsewhere/i.mp4", "a.mp4", "day 1/B.MOV", "day 1/deep/c.Mkv"]
    assert listed(root, root) == listed(root, root / "loop", root / "again" / "deep", root / "a.mp4") == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.mp4", ["A.MP4"]),
        ("**/*.mp4", ["A.MP4", "[2020]/d.mp4", "x/b.mp4"]),
        ("*.insv", ["e.insv"]),
        ("x*", ["x/b.mp4", "x/y/c.mov"]),
        ("*/*/*", ["x/y/c.mov"]),
        ("[2020]", ["[2020]/d.mp4"]),
        ("[2020]/*.mp4", ["[2020]/d.mp4"]),
    ],
)
def test_globs(tmp_path, monkeypatch, pattern, expected):
    touch(tmp_path, "A.MP4", "x/b.mp4", "x/y/c.mov", "x/y/c.jpg", "[2020]/d.mp4", "e.insv")
    monkeypatch.chdir(tmp_path)
    assert listed(tmp_path, pattern) == listed(tmp_path, tmp_path / pattern) == expected


@pytest.mark.parametrize("pattern", ["raw", "raw/", "raw/*", "**/raw/**", "*/raw/*", "videos/raw", "*.MOV", "b.*"])
def test_exclude(tmp_path, monkeypatch, pattern):
    touch(tmp_path, "raw/videos/a.mp4", "raw/videos/raw/b.mov")
    monkeypatch.chdir(tmp_path / "raw")
    assert listed("videos", "videos", exclude=[pattern]) == ["a.mp4"]


def test_a_name_that_is_not_utf8_survives(tmp_path):
    touch(tmp_path, name := os.fsdecode(b"caf\xe9 100%.mp4"))
    (entry,) = list_sources([tmp_path]).entries.values()
    assert entry.uri.isascii() and to_path(entry.uri) == str(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "uri,video_id,Camera No,take,shot on\na.mp4,007,01,3,2024-05-01\n",
        "\ufeffURI;Video ID;camera_no;Take;Shot On\r\n\r\n;;;;\r\n a.mp4 ; 007 ;01;3;2024-05-01\r\n",
        'Our videos\n\nuri\tvideo_id\tcamera no\ttake\tshot_on\t\n"a.mp4"\t007\t01\t3\t2024-05-01\t\n',
        "sep=|\nuri|video_id|camera_no|take|shot_on\ra.mp4|007|01|3|2024-05-01",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    touch(tmp_path, "a.mp4")
    (tmp_path / "list.CSV").write_bytes(text.encode())
    (entry,) = list_sources([tmp_path / "list.CSV"]).entries.values()
    assert (entry.path, entry.video_id) == (str(tmp_path / "a.mp4"), "007")
    assert entry.metadata == {"camera_no": "01", "take": 3, "shot_on": date(2024, 5, 1)}


def test_text_jsonl_and_parquet_manifests(tmp_path):
    touch(tmp_path, "a, b.mp4", "c d.mp4")
    (tmp_path / "list.txt").write_text(f'# mine\n"a, b.mp4"\n\n{(tmp_path / "c d.mp4").as_uri()}\n')
    assert listed(tmp_path, tmp_path / "list.txt") == ["a, b.mp4", "c d.mp4"]

    row = {"uri": "c d.mp4", "video_id": 7, "tags": ["x", "é"]}
    (tmp_path / "list.jsonl").write_text(json.dumps(row | {"at": None}))
    pq.write_table(pa.Table.from_pylist([row | {"at": datetime(2024, 5, 1, 8)}]), tmp_path / "list.parquet")
    for name, at in (("list.jsonl", None), ("list.parquet", datetime(2024, 5, 1, 8))):
        (entry,) = list_sources([tmp_path / name]).entries.values()
        assert (entry.video_id, entry.metadata) == ("7", {"tags": '["x", "é"]', "at": at})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"clip,label\na.mp4,x\n", "no 'uri' column; it begins: clip,label"),
        ("a.csv", b"uri,label\na, b.mp4,x\n", "row 2: 3 values under 2 headings"),
        ("a.csv", b"uri,label\n,x\n", "row 2: 'uri' must be a file's path"),
        ("a.csv", b"uri,Take,take\na.mp4,1,2\n", "more than one column named take"),
        ("a.csv", b'uri,label\na.mp4,"x\nb.mp4,y\n', "unexpected end of data"),
        ("a.txt", "a.mp4".encode("utf-16-le"), "NUL bytes"),
        ("a.txt", b"https://example.invalid/a.mp4", "row 1: https:// addresses are not supported"),
        ("a.jsonl", b'{"uri": "a.mp4"}\n{"uri": \n', "row 2: not valid JSON"),
        ("a.jsonl", b'{"clip": "a.mp4"}', "no 'uri' column; found clip"),
        ("a.jsonl", b"[" * 100_000, "row 1: it is nested deeper"),
        ("a.parquet", b"uri\n", "cannot read"),
    ],
    ids=range(11),
)
def test_a_wrong_manifest_names_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ReelseekError, match=message):
        list_sources([tmp_path / name])


def test_a_list_in_an_unsupported_format_is_a_source_that_gives_nothing(tmp_path):
    (tmp_path / "a.numbers").write_bytes(b"PK")
    listing = list_sources([tmp_path / "a.numbers"])
    assert not listing.entries and ".numbers files are not supported" in listing.problems[str(tmp_path / "a.numbers")]


def test_features_given_as_video_point_to_the_option(tmp_path):
    touch(tmp_path, "a.h5")
    with pytest.raises(UsageError, match="--features"):
        list_sources([tmp_path / "a.h5"])


def test_a_document_among_the_sources_gives_nothing_and_says_why(tmp_path):
    (document := tmp_path / "a.numbers").write_bytes(b"PK")
    listing = list_sources([document])
    assert not listing.entries and ".numbers files are not supported" in listing.problems[str(document)]
