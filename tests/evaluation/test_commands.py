import json

import pytest

from reelseek.cli.main import main


@pytest.fixture
def command(planted, write_labels, capsys, tmp_path, monkeypatch):
    """Runs a command line on the planted index, beside labels.jsonl, and returns what it printed."""
    index, features = planted
    videos = ["v000", "v001", "v007", "gone"]
    write_labels([{"query_id": f"q{n}", "video_id": v, "start_s": 10, "end_s": 20} for n, v in enumerate(videos)])
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        words = [str(index.path) if word == "INDEX" else word for word in line.split()]
        where = [] if words[0] == "compare" else ["--index", str(index.path)]
        assert main([*words, "--query-features", str(features), *where]) == code
        return capsys.readouterr().out

    return run


def test_evaluate_retrieval(command, conforms):
    conforms(record := json.loads(command("evaluate retrieval labels.jsonl --json")), "retrieval-evaluation")
    assert (record["SumR"], record["R@1,IoU=0.5"]) == (225, 75)
    shown = command("evaluate retrieval labels.jsonl")
    assert "225.0 (" in shown and "longer videos" in shown and "count as misses (1): gone" in shown
    assert "cannot read" in json.loads(command("evaluate retrieval nothing.csv --json", code=1))["error"]


def test_ablate(command):
    lines = command("ablate labels.jsonl --base mean-pool --method paper --split-at 45").splitlines()
    assert lines[0] == "4 queries against 120 videos; short ones last up to 45 s."
    rows = {line.split("  ")[0]: line.split() for line in lines}
    assert "base" in rows["mean-pool"] and "225.0" in rows["frame-max"] and "paper" in rows
    assert "75.0" in rows["largest-sum run above the mean"]
    assert "unknown method 'best'" in command("ablate labels.jsonl --method best --json", code=2)


def test_explain(command, tmp_path):
    assert json.loads(command("explain q0 --json"))["video_id"] == "v000"
    shown = command("explain q0 v020 --output why.png")
    assert "#v020 scores 0.800" in shown and "no thumbnails" in shown and (tmp_path / "why.png").stat().st_size


def test_compare(command, tmp_path):
    shown = command("compare INDEX INDEX labels.jsonl --output both.png")
    assert "frames    0.000" in shown and "needs annotations for both" in shown and "Gaussian" in shown
    assert "(1): gone" in shown and (tmp_path / "both.png").stat().st_size
