import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from footage import write_video
from reelseek import Index, ReelseekError
from reelseek.evaluation.labels import Label, read_labels

CLEAN = [Label("q1", "a dog, running", {"007": [(1.5, 64.125)]}), Label("q2", "cats", {"b": [(0, 3), (7, 9)]})]
RECORDS = [
    {"query_id": "q1", "query": "a dog, running", "video_ids": ["007"], "gt_intervals": [[1.5, 64.125]]},
    {"query_id": "q2", "query": "cats", "video_ids": ["b"], "gt_intervals": [[0, 3], [7, 9]]},
]
SAVED = {
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS),
    "rows.csv": 'query_id,query,video_id,start_s,end_s\nq1,"a dog, running",007,1.5,64.125\n'
    "q2,cats,b,0,3\nq2,cats,b,7,9",
    "excel.CSV": "\ufeffMy labels\r\n\r\nQuery ID;Caption;Video ID;Start (s);End (s)\r\n"
    "q1;a dog, running;007;1,5;64,125\r\n;;;;\r\nq2;cats;b;0;3\r\nq2;cats;b;7;9\r\n",
    "clock.tsv": "query_id\tquery\tvideo\tstart\tend\nq1\ta dog, running\t007\t0:01.5\t00:01:04,125\n"
    "q2\tcats\tb\t0:00\t0:03\nq2\tcats\tb\t0:07\t0:09",
    "pandas.csv": ',query_id,query,video_ids,gt_intervals\n0,q1,"a dog, running",[\'007\'],"[[1.5, 64.125]]"\n'
    "1,q2,cats,['b'],\"[(0, 3), (7, 9)]\"",
}


@pytest.mark.parametrize("name", SAVED)
def test_labels_are_read_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert read_labels(tmp_path / name) == CLEAN


def test_parquet_is_read(tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "labels.parquet")
    assert read_labels(tmp_path / "labels.parquet") == CLEAN


@pytest.mark.parametrize(
    ("name", "count", "first_id", "first_video", "first_intervals"),
    [
        ("annotations/charades_sta_test.txt", 40, "3MSZA#enc#0", "3MSZA", [(24.3, 30.4)]),
        ("annotations/tvr_val_release.jsonl", 40, "90200", "friends_s01e03_seg02_clip_19", [(16.48, 33.87)]),
        (
            "annotations/tvrtest.caption.txt",
            40,
            "friends_s01e03_seg02_clip_19#enc#0",
            "friends_s01e03_seg02_clip_19",
            [],
        ),
        ("annotations/highlight_val_release.jsonl", 40, "2579", "NUsG9BgSes0_210.0_360.0", [(82, 150)]),
        ("annotations/val_1.json", None, "v_uqiMw7tQ1Cc#enc#0", "v_uqiMw7tQ1Cc", [(0.28, 55.15)]),
        ("msrvtt/captions.csv", 542, "0", "video7026", []),
    ],
)
def test_public_layouts_are_read_as_they_are(shared, name, count, first_id, first_video, first_intervals):
    file = shared / "data" / name
    labels, text = read_labels(file), file.read_text()
    assert len(labels) == (count or sum(len(video["sentences"]) for video in json.loads(text).values()))
    assert (labels[0].id, labels[0].videos) == (first_id, {first_video: first_intervals})
    assert labels[0].text in text and all(" " in label.text and "#enc#" not in label.text for label in labels)


def test_a_benchmarks_reversed_interval_is_kept(tmp_path):
    (tmp_path / "test.txt").write_text("AAA 8.0 7.5##someone sits.\nAAA 1 2##someone sits.\n")
    assert [label.videos for label in read_labels(tmp_path / "test.txt")] == [{"AAA": [(8, 7.5)]}, {"AAA": [(1, 2)]}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "query,clip\nx,a", "no 'video_id' column; it begins: query,clip"),
        ("a.csv", "query,video_id\n", "holds no labels"),
        ("a.csv", "query,video_id\nx,", "row 2: no video is named"),
        ("a.csv", "query,video_id,start,end\nx,a,5,4", r"row 2: the interval \[5, 4\] must keep to"),
        ("a.csv", "query,video_id,start,end\nx,a,5,", "needs both start_s and end_s"),
        ("a.csv", "query,video_id,start,end\nx,a,nan,4", "a time must be a number of seconds"),
        ("a.tsv", "query\tvideo_id\tstart\tend\nx\ta\t1,250\t2,500", "'1,250' could mean 1250 or 1.25"),
        ("a.csv", "query_id,query,video_id\n1,x,a\n1,y,a", "row 3: query_id '1' already belongs to another query"),
        ("a.jsonl", '{"query": "x", "video_id": "a", "gt_intervals": [[1, 2, 3]]}', r"\[start, end\] pairs"),
        ("a.jsonl", '{"query": ["x"], "video_id": "a"}', "expected text"),
        ("a.json", '{"v": {"sentences": ["x"], "timestamps": []}}', "video 'v': expected the lists"),
        ("a.json", "{", "row 1: not valid JSON"),
        ("a.txt", "just a sentence", "row 1: expected 'VIDEO START END##sentence'"),
        ("a.xlsx", "", "not a workbook"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ReelseekError, match=message):
        read_labels(tmp_path / name)


def test_a_labels_video_is_found_however_its_name_is_spelled(tmp_path, tiny_model):
    video = tmp_path / "clips" / "cafe\u0301.mp4"
    write_video(video, seconds=2)
    (index := Index(tmp_path / "index")).add(video, model=tiny_model)
    copied = str(video).replace("/", "\\")
    (tmp_path / "labels.csv").write_text(f'query,file\nx,caf\xe9\ny,"""{copied}"""\nz,other', encoding="utf-8")
    assert index.evaluate(tmp_path / "labels.csv").missing_videos == ["other"]
