import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from probes import COMMAND, run, run_json
from reelseek.database.root import root_files
from reelseek.demo import FOOTAGE
from reelseek.schemas import generate
from reelseek.storage.small_objects import read_object


def test_a_whole_session(tmp_path, videos, tiny_model, conforms):
    (videos / "bad \x1b[31m[red].mp4").write_text("x")
    report = run_json("index", "videos", "--model", tiny_model, cwd=tmp_path, code=3)
    conforms(report, "report")
    assert [report[name] for name in ("indexed", "unchanged", "removed", "failed", "frames_encoded")] == [
        3,
        0,
        0,
        1,
        12,
    ]
    assert run_json("index", "videos", cwd=tmp_path)["unchanged"] == 3

    status = run_json("status", cwd=tmp_path)
    conforms(status, "status")
    assert [status[name] for name in ("videos", "failed", "frames", "moments", "duration_s")] == [3, 1, 12, 12, 12]
    assert r"videos/bad \x1b[31m[red].mp4: not a video" in run("status", cwd=tmp_path).stdout
    conforms(json.loads(read_object(root_files(str(tmp_path / "reelseek-index"))[-1])), "root")

    found = run("search", "dog " * 50, "--top-k", 2, "--json", cwd=tmp_path)
    conforms(record := json.loads(found.stdout), "result")
    assert len(record["results"]) == 2
    assert found.stderr == "warning: the query was cut to the 16 tokens that the model reads\n"

    assert run_json("remove", "videos/a.mp4", cwd=tmp_path)["removed"] == 1
    (tmp_path / "queries.txt").write_text("a dog\na cat\n")
    assert run_json("retrieve", "queries.txt", "--output", "out.jsonl", cwd=tmp_path)["queries"] == 2
    assert [len(json.loads(line)["results"]) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [2, 2]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["status", "--index", "nowhere"], 1, "there is no index at"),
        (["index", "nowhere"], 1, "No such file or directory"),
        (["index", "videos", "--index", "videos/a.mp4"], 1, "cannot write to the index"),
        (["index", "videos", "--index", "ftp://host/index"], 2, "ftp:// addresses are not supported"),
        (["index"], 2, "give either sources"),
        (["index", "videos", "--fps", "0"], 2, "fps must be a number"),
        (["index", "videos", "--method", "best"], 2, "unknown method 'best'"),
        (["search", " ", "--index", "index"], 2, "the query is empty"),
        (["search", "x", "--top-k", "0", "--index", "index"], 2, "top_k must be"),
        (["search", "x", "--where", "colour = 1", "--index", "index"], 2, "The columns are"),
        (["retrieve", "q.txt", "--output", "out.xlsx"], 2, "must be a .jsonl, .parquet or .csv"),
    ],
)
def test_errors_have_a_message_and_a_code(index, tmp_path, arguments, code, message):
    result = run(*arguments, "--json", cwd=tmp_path)
    assert result.returncode == code and message in result.stderr and "Traceback" not in result.stderr
    assert message in json.loads(result.stdout)["error"]


@pytest.mark.parametrize("command", ["--help", "status"])
def test_light_commands_import_nothing_heavy(index, command):
    result = run("--index", index.path, command, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "reelseek.errors" in imported
    assert not imported & {"torch", "open_clip", "av", "scipy", "ray"}


def test_a_terminal_gets_a_progress_bar_beside_clean_json(tmp_path, videos, tiny_model):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "index", videos, "--model", tiny_model, "--json"]
    shown = b""
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as job:
        os.close(terminal)
        try:
            while part := os.read(screen, 4096):
                shown += part
        except OSError:  # how Linux ends a terminal
            pass
        assert json.load(job.stdout)["indexed"] == 3
    assert b"Indexing" in shown and b"left" in shown


def test_the_demo_finds_each_shot(tmp_path):
    searches = run_json("demo", cwd=tmp_path)["searches"]
    for record, photograph in zip(searches, ("cat", "rocket", "photographer"), strict=True):
        best = record["results"][0]
        names, lengths = zip(*FOOTAGE[best["video_id"]], strict=True)
        shot, moment = names.index(photograph), best["moments"][0]
        assert [moment["start_s"], moment["end_s"]] == pytest.approx(
            [sum(lengths[:shot]), sum(lengths[: shot + 1])], abs=1
        )


def test_schemas_are_those_of_the_code():
    saved = {file.name: file.read_text() for file in (Path(__file__).parents[2] / "schemas").iterdir()}
    assert saved == generate(), "run `make schemas`"
