import csv
import io
import math
import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reelseek
from counting import RATE, numbers_in, write_counting
from probes import run, run_json
from reelseek.export.clips import clip_name
from reelseek.export.results import Moment, result_schema
from reelseek.export.spreadsheet import write_csv


def frames_of(clip, first=0):
    return list(range(first + math.floor(clip.start_s * RATE + 0.01), first + math.ceil(clip.end_s * RATE - 0.01)))


def test_namesakes_get_their_own_clips_and_no_file_is_overwritten(tmp_path, tiny_model):
    firsts = {str(write_counting(tmp_path / f"card{n}" / "00001.ts", 3, sound="ac3", first=n)): n for n in (0, 500)}
    (index := reelseek.Index(tmp_path / "index")).add(*firsts, model=tiny_model)
    hits, folder = index.search("bars"), tmp_path / "new" / "clips"
    clips = index.export_clips(hits, folder)
    assert [(c.uri, c.start_s, c.end_s) for c in clips] == [
        (h.uri, m.start_s, m.end_s) for h in hits for m in h.moments
    ]
    assert [numbers_in(clip.path) for clip in clips] == [frames_of(clip, firsts[clip.uri]) for clip in clips]
    Path(clips[0].path).write_text("mine")
    again = index.export_clips(hits, folder)
    assert Path(clips[0].path).read_text() == "mine" and again[0].path == clips[0].path.replace(".mp4", "-2.mp4")
    assert again[1:] == clips[1:] and len(list(folder.iterdir())) == len(clips) + 1
    Path(again[0].path).unlink()
    Path(again[0].path).symlink_to("an unplugged drive")
    assert index.export_clips(hits[:1], folder)[0].path.endswith("-3.mp4") and Path(again[0].path).is_symlink()
    (outside,) = index.export_clips([replace(hits[0], moments=[Moment(50, 60, 0)])], folder)
    assert outside.path is None and "outside the video's 3 s" in outside.error
    with pytest.raises(reelseek.ReelseekError, match="cannot write"):
        index.export_clips(hits, clips[0].path)


def test_bad_videos_are_reported_and_the_others_written(index, videos, tmp_path, conforms):
    (videos / "a.mp4").unlink()
    (videos / "b.mp4").write_bytes(bytes((videos / "b.mp4").stat().st_size))
    conforms(record := run_json("search", "x", "--clips", "out", "--index", "index", cwd=tmp_path, code=3), "result")
    errors = {Path(clip["uri"]).stem: clip["error"] for clip in record["clips"]}
    assert "offline" in errors["a"] and "has changed" in errors["b"] and errors["c"] is None
    assert sorted(map(str, (tmp_path / "out").iterdir())) == [clip["path"] for clip in record["clips"] if clip["path"]]
    shown = run("search", "x", "--clips", "out", "--index", "index", cwd=tmp_path).stdout
    assert re.search(r"Wrote \d clips? to out; \d failed:.*videos/a.mp4: 0:0\S+ the video is offline", shown, re.DOTALL)


@given(st.text(max_size=300) | st.sampled_from(["../../x", "-rf", "a\r\nb", "$(x)", "", "猫" * 200, ".hidden"]))
def test_a_clip_name_is_harmless(video_id):
    name = clip_name(video_id, 1, 2.25)
    label = name.removesuffix("-1.0s-2.2s.mp4")
    assert label and len(name.encode()) < 200 and label.isprintable()
    assert all(letter.isalnum() or letter == "_" for letter in label if letter.isascii())


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_csv_has_a_row_per_moment_and_no_formula(index, tmp_path):
    queries = {"-1": "=HYPERLINK(1)", "b": ' +2, "猫"\nsecond line', "c": "@x", "d": "a dog"}
    index.retrieve_to(queries, tmp_path / "out.CSV")
    rows = read_csv((tmp_path / "out.CSV").read_bytes())
    assert {row["query_id"]: row["query"] for row in rows} == {
        "'-1": "'=HYPERLINK(1)",
        "b": f"'{queries['b']}",
        "c": "'@x",
        "d": "a dog",
    }
    numbers = ("rank", "score", "moment_rank", "start_s", "end_s", "moment_score")
    assert [(row["uri"], *(float(row[name]) for name in numbers)) for row in rows] == [
        (hit["uri"], rank, hit["score"], place, *moment.values())
        for record in index.retrieve(queries).to_pylist()
        for rank, hit in enumerate(record["results"], 1)
        for place, moment in enumerate(hit["moments"], 1)
    ]
    index.retrieve_to(["a dog"], tmp_path / "none.csv", where="false")
    assert [(row["query"], row["uri"]) for row in read_csv((tmp_path / "none.csv").read_bytes())] == [("a dog", "")]


def test_grounded_csv_has_both_confidences():
    moment = {"start_s": 1, "end_s": 2, "score": -0.5, "confidence": 0.25}
    hit = {"video_id": "=v", "uri": "/v", "moments": [moment], "confidence": 0.75, "grounding": "grounded"}
    batch = pa.RecordBatch.from_pylist(
        [{"query_id": "0", "query": "q", "results": [hit]}], result_schema(grounded=True)
    )
    write_csv([batch], result_schema(grounded=True), file := io.BytesIO())
    (row,) = read_csv(file.getvalue())
    wanted = {"video_id": "'=v", "confidence": "0.75", "moment_confidence": "0.25", "moment_score": "-0.5"}
    assert {name: row[name] for name in wanted} == wanted
