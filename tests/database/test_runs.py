from dataclasses import asdict

from probes import run
from reelseek.database import runs


def test_each_run_leaves_a_record_and_the_oldest_go(index, videos, tiny_model, conforms, monkeypatch):
    (videos / "empty.mp4").touch()
    report = index.add(videos)
    newest, first = index.status().runs
    assert (first.command, first.runner, first.state, first.model, first.fps) == (
        "index",
        "local",
        "done",
        str(tiny_model),
        1,
    )
    assert (first.counts["indexed"], first.counts["frames_encoded"], newest.failures) == (3, 12, report.failures)
    assert {"scan", "plan", "encode", "commit", "upkeep"} <= first.stages_s.keys()
    assert 0.5 * first.elapsed_s < sum(first.stages_s.values()) <= first.elapsed_s + 0.01
    conforms(asdict(index.status()), "status")
    monkeypatch.setattr(runs, "RUNS_KEPT", 2)
    index.reprocess()
    assert [record.command for record in index.status().runs] == ["reprocess", "index"]
    assert "reprocess  local  done" in run("status", "--index", index.path).stdout
