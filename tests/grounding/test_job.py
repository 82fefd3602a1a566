import json
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from reelseek.errors import ReelseekError
from reelseek.grounding.batch.job import ground
from reelseek.grounding.batch.journal import sole_writer
from releases import seal

KILLED_AFTER_TWO = """
import os, signal, sys
from reelseek.grounding.batch.job import ground
ground(*sys.argv[1:], progress=lambda stage, done, total: done == 2 and os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.fixture
def job(release, pool, asked, write_lines, tmp_path, monkeypatch):
    """Grounds `asked` as it then stands, on the shared pool. `sent` holds the ids in each unit of the last run."""

    def run(model=release, **options):
        def spy(executor, spec, units):
            job.sent.extend([question.id for question in unit.questions] for unit in units)
            return pool.run(units)

        job.sent.clear()
        monkeypatch.setattr("reelseek.grounding.batch.job.run_grounding", spy)
        return ground(model, write_lines("requests.jsonl", asked), job.out, **options)

    job = SimpleNamespace(run=run, sent=[], out=tmp_path / "out", file=tmp_path / "out" / "predictions.jsonl")
    return job


def test_predictions_keep_the_requests_order_and_fields(job, asked, read_lines):
    report = job.run(evaluate=True)
    assert (report.requests, report.videos, report.grounded, report.failed) == (4, 3, 4, 0)
    assert job.sent == [["r1", "r3"], ["2"], ["r4"]]
    dog, late, *_ = rows = read_lines(job.file)
    assert all(row.items() >= request.items() for row, request in zip(rows, asked, strict=True))
    assert (dog["source_duration_s"], dog["selected_intervals"]) == (3, [[0.5, 2], [2.25, 3]])
    assert [span["predicted_span_correctness_probability"] for span in dog["span_predictions"]] == dog["span_scores"]
    assert (late["candidate_intervals"], late["normalization_status"]) == ([[0, 1]], "duration_filter")
    evaluation = json.loads((job.out / "evaluation.json").read_text())
    assert evaluation["metrics"]["occurrence_f1_05"] == pytest.approx((2 / 3 + 0 + 1 + 1) / 4)
    assert evaluation["negatives"] == {"requests": 2, "rejected": 1, "failed": 0}
    assert list(evaluation["budget_recall"]) == ["generation_order", "token_likelihood", "confidence"]


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(job, release, asked, write_lines, read_lines):
    command = [sys.executable, "-c", KILLED_AFTER_TWO, release, write_lines("requests.jsonl", asked), job.out]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    saved = read_lines(job.file)
    with job.file.open("a") as file:
        file.write('{"request_id": 2, "video_pa')
    report = job.run()
    assert (report.resumed, report.grounded, job.sent) == (2, 2, [["2"], ["r4"]])
    rows = read_lines(job.file)
    assert ([row["request_id"] for row in rows], rows[::2]) == (["r1", 2, "r3", "r4"], saved)


def test_a_finished_run_takes_a_new_threshold_without_the_model_or_the_videos(job, videos, read_lines):
    job.run(evaluate=True)
    first = job.file.read_bytes()
    shutil.rmtree(videos)
    assert (job.run().resumed, job.sent, job.file.read_bytes()) == (4, [], first)
    assert (job.out / "evaluation.json").exists()
    assert (job.run(threshold=1).resumed, job.sent) == (4, [])
    assert [(row["selected_intervals"], row["confidence_threshold"]) for row in read_lines(job.file)] == [([], 1)] * 4
    assert not (job.out / "evaluation.json").exists()


def test_failures_are_rows_and_are_tried_again_as_are_changed_videos(job, videos, read_lines):
    (videos / "b.mp4").write_bytes(b"")
    report = job.run(evaluate=True)
    assert (report.grounded, report.failed, report.failures[0].reason) == (3, 1, "the file is empty")
    expected = {"infer_status": "fail", "error_type": "BadVideoError", "span_scores": [], "selected_intervals": []}
    assert read_lines(job.file)[3].items() >= expected.items()
    shutil.copy(videos / "c.mp4", videos / "b.mp4")
    shutil.copy(videos / "c.mp4", videos / "a.mp4")
    assert (job.run().failed, job.sent) == (0, [["r1", "r3"], ["r4"]])
    assert [row["source_duration_s"] for row in read_lines(job.file)] == [5, 4, 5, 5]


def test_a_label_just_past_a_measured_end_is_still_evaluated(job, asked):
    asked[0]["gt_intervals"] = [[2.25, 3.04]]
    assert job.run(evaluate=True).metrics["occurrence_recall_05"] == 0.75


def test_a_folder_of_other_work_is_left_alone(job, asked, release_copy):
    job.run()
    before = job.file.read_bytes()
    with pytest.raises(ReelseekError, match="another model"):
        job.run(seal(release_copy, note="changed"))
    with sole_writer(job.out), pytest.raises(ReelseekError, match="another run is writing"):
        job.run()
    asked[0]["query"] = "cat"
    with pytest.raises(ReelseekError, match="other requests"):
        job.run()
    (job.out / "run.json").unlink()
    with pytest.raises(ReelseekError, match="not empty"):
        job.run()
    assert job.file.read_bytes() == before


def test_a_check_writes_nothing_and_misses_no_video(job, videos):
    assert job.run(check_only=True).requests == 4
    (videos / "b.mp4").unlink()
    with pytest.raises(ReelseekError, match=r"no such video file: .*b\.mp4"):
        job.run(check_only=True)
    shutil.rmtree(videos)
    with pytest.raises(ReelseekError, match="3 of 3 are missing"):
        job.run()
    assert not job.out.exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"request_id": "2"}, "row 3: request_id '2' is used more than once"),
        ({"request_id": " "}, "row 3: request_id must be"),
        ({"query": " "}, "row 3: query must be text"),
        ({"video_path": 7}, "row 3: video_path must be text"),
        ({"source_duration_s": 0}, "row 3: source_duration_s must be"),
        ({"source_duration_s": float("nan")}, "row 3: source_duration_s must be"),
        ({"source_duration_s": 2}, r"row 3: gt_intervals holds \[1, 2.5\]"),
        ({"gt_intervals": [1, 2]}, "row 3: gt_intervals must be a list of"),
        ({"gt_intervals": None}, "'r3' has no gt_intervals"),
    ],
)
def test_one_bad_line_refuses_the_run(job, asked, changes, message):
    asked[2] |= changes
    with pytest.raises(ReelseekError, match=message):
        job.run(evaluate=True)
    assert not job.out.exists()


def test_requests_as_windows_saves_them_resume_the_same_run(job, release, asked, tmp_path):
    job.run()
    lines = [json.dumps({name.upper(): value for name, value in request.items()}) for request in asked]
    (tmp_path / "Saved.JSONL").write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert ground(release, tmp_path / "Saved.JSONL", job.out).resumed == 4
