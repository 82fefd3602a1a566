import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from reelseek.cli.main import main

WITHOUT_TORCH = """
import sys
from reelseek.cli.main import main
codes = [main(["select", "--input", "in.jsonl", "--best-f1", "--output", "out.jsonl"]),
         main(["evaluate", "grounding", "--input", "out.jsonl", "--threshold", "0.5"])]
print(codes, {"torch", "transformers"} & set(sys.modules))
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code, output = main(list(map(str, arguments))), capsys.readouterr().out
        return code, json.loads(output) if "--json" in arguments else output

    return run


def test_ground_then_select_and_evaluate(run, release, asked, videos, write_lines, tmp_path):
    (videos / "b.mp4").rename(tmp_path / "aside.mp4")
    command = "ground", "--model", release, "--input", write_lines("requests.jsonl", asked), "--output-dir", "out"
    code, text = run(*command, "--evaluate")
    assert code == 3
    assert "Grounded 3 requests; 0 done before, 1 failed.\n  r4: " in text
    (tmp_path / "aside.mp4").rename(videos / "b.mp4")
    code, report = run(*command, "--evaluate", "--json")
    assert (code, report["resumed"], report["grounded"]) == (0, 3, 1)
    assert run(*command[:5], "--check-only") == (0, "The model, 4 requests and 3 videos are in order.\n")

    saved = "--input", "out/predictions.jsonl"
    assert run("select", *saved, "--budget", 0.5, "--output", "half.jsonl", "--json")[1]["selected"] == 2
    code, evaluation = run("evaluate", "grounding", *saved, "--threshold", 0, "--json")
    assert (code, evaluation) == (0, json.loads((tmp_path / "out" / "evaluation.json").read_text()))


def test_the_self_check(run, release, videos):
    code, text = run("check-grounder", "--model", release, videos / "a.mp4", "dog", "cat")
    assert (code, text.count("\nok "), "passed" in text) == (0, 2, True)


def test_wrong_usage_and_bad_files_have_their_codes(run):
    assert run("ground", "--model", "m", "--input", "r.jsonl")[0] == 2
    assert run("ground", "--model", "m", "--input", "r.jsonl", "--output-dir", "o", "--threshold", 2)[0] == 2
    assert run("select", "--input", "p.jsonl", "--threshold", 0, "--output", "s3://bucket/p.jsonl")[0] == 2
    code, report = run("evaluate", "grounding", "--input", "absent.jsonl", "--threshold", 0, "--json")
    assert (code, report) == (1, {"error": "cannot read absent.jsonl: No such file or directory"})


def test_select_and_evaluate_print_tables_and_never_load_torch(labelled, write_lines, tmp_path):
    write_lines("in.jsonl", labelled)
    output = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=tmp_path, capture_output=True, text=True).stdout
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert lines[-1] == "[0, 0] set()"
    assert {"chosen on 10 20 20 100.00 100.00 (100.00 to 100.00)", "confidence 20.00 50.00 100.00 100.00"} < set(lines)


def test_search_and_retrieve_ground_their_best_videos(run, release, index, videos, tmp_path, conforms):
    open_client = "--index", index.path, "--ground", release
    code, record = run("search", "cat", *open_client, "--ground-top", 2, "--json")
    conforms(record, "grounded-result")
    assert (code, [hit["grounding"] for hit in record["results"]]) == (0, ["grounded", "grounded", "skipped"])
    assert "grounded" in (table := run("search", "cat", *open_client)[1]) and "0:01.0-0:02.5 (0." in table
    (videos / "b.mp4").unlink()
    (tmp_path / "queries.txt").write_text("cat\nunicorn\n")
    code, report = run("retrieve", "queries.txt", "--output", "out.parquet", *open_client, "--json")
    assert (code, report["queries"], report["grounding_failed"]) == (3, 2, 2)
    unicorn = pq.read_table(tmp_path / "out.parquet")["results"][1].as_py()
    assert [hit["grounding"] for hit in unicorn] == ["failed", "rejected", "rejected"]
