import json
import re
import shlex
from pathlib import Path

import pytest

from reelseek.cli.arguments import build_parser
from reelseek.cli.main import main

GROUND = "ground --model m --input i --output-dir o"
SELECT = "select --input i --output o.jsonl"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("status --index a --index b", "--index was given 2 times"),
        ("--index a status --index=a", "--index was given 2 times"),
        ("evaluate --index a retrieval labels --index b", "--index was given 2 times"),
        ("search x --top-k 10 --top-k 10", "--top-k was given 2 times"),
        ("search x --where a --where b", "--where was given 2 times"),
        ("compare a b --query-features f --query-features g", "--query-features was given 2 times"),
        ("search x --ind a", "unrecognized arguments: --ind"),
        ("search x --in a", "there is no track 'a'; the tracks are picture"),
        ("evaluate retrieval labels --labelled", "unrecognized arguments: --labelled"),
        ("search x --top-k many", "invalid int value: 'many'; see `reelseek search --help`"),
        ("", "required: COMMAND"),
        ("--index a compare b c", "--index has no effect on `compare`"),
        (f"{GROUND} --index a", "--index has no effect"),
        (f"{SELECT} --best-f1 --index a", "--index has no effect"),
        ("evaluate grounding --input i --threshold 0 --index a", "--index has no effect"),
        ("check-grounder --model m v q --index a", "--index has no effect"),
        ("index v --dry-run --ray local", "--ray has no effect with --dry-run"),
        (f"{GROUND} --check-only --ray local", "--ray has no effect with --check-only"),
        ("reprocess --drop-unreadable", "--drop-unreadable has no effect"),
        ("retrieve q --output o.csv --exact --propagate", "--exact has no effect"),
        ("remove v --undo --purge", "--purge has no effect"),
        (f"{GROUND} --metric-protocol omtg", "--metric-protocol has no effect"),
        (f"{SELECT} --threshold 0 --seed 0", "--seed has no effect"),
        (f"{SELECT} --budget 0.5 --holdout 0.5", "--holdout has no effect"),
        (f"{SELECT} --threshold 0.5 --metric-protocol set", "--metric-protocol has no effect"),
        ("search x --threshold 0.5", "need a model: give --ground"),
    ],
)
def test_wrong_usage_is_one_line_and_one_json_value(line, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*line.split(), "--json"]) == 2
    output, complaint = capsys.readouterr()
    assert message in complaint and complaint == f"reelseek: {json.loads(output)['error']}\n"


@pytest.mark.parametrize(
    "line",
    [
        "--index a --json index v --exclude x --exclude y --dry-run",
        "index --features f --features g",
        "reprocess --fps 2 --drop-unreadable",
        "search -- --index --index",
        f"{SELECT} --precision 0.9 --holdout 0.3 --seed 1 --metric-protocol set --requests r",
        f"{GROUND} --threshold 0.2 --evaluate --metric-protocol set --attention-backend sdpa --sft-checkpoint s",
        f"{GROUND} --revision main --threshold 0.2 --evaluate --check-only",
    ],
)
def test_options_that_work_together_are_taken(line):
    assert build_parser().parse_args(line.split()).command in line


def test_the_manuals_examples_are_taken():
    root = Path(__file__).parents[2]
    text = "".join(path.read_text() for path in [root / "README.md", *root.glob("docs/*.md")])
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"^reelseek (.*)", blocks, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        build_parser().parse_args(shlex.split(re.split(r" (?:&&|\|) ", line)[0], comments=True))
