import ast
import importlib
import re
import shutil
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
MARKED = re.compile(r"<!-- ([\w-]+) -->(.*?)<!-- /\1 -->", re.DOTALL)


@pytest.fixture
def report(monkeypatch, tmp_path):
    """Return the module, set to write into copies of the docs."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    module = importlib.import_module("report")
    monkeypatch.setattr(module, "PAGES", [Path(shutil.copy(page, tmp_path)) for page in module.PAGES])
    monkeypatch.setattr(module, "_writing", True)
    monkeypatch.setattr(module, "machine", lambda: "3 cores")
    monkeypatch.setattr(module, "machine_and_torch", lambda: "3 cores, torch 2")
    return module


def docs(report):
    return "".join(page.read_text(encoding="utf-8") for page in report.PAGES)


def written_by_scripts():
    """Yield each name that a script gives to `Table` or `headline`, with that call."""
    for script in BENCHMARKS.glob("*.py"):
        for call in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("Table", "headline"):
                name = call.args[0]
                for choice in (name.body, name.orelse) if isinstance(name, ast.IfExp) else (name,):
                    yield ast.literal_eval(choice), call


def write_size(report):
    with report.Table("size", "part", "size") as table:
        table.row("frames", r"1 MB \1")


def test_the_docs_mark_exactly_what_the_scripts_write(report):
    marked = [name for name, _ in MARKED.findall(docs(report))]
    assert sorted(marked) == sorted(name for name, _ in written_by_scripts())


def test_the_docs_have_the_columns_that_the_scripts_spell_out(report):
    marked = dict(MARKED.findall(docs(report)))
    for name, call in written_by_scripts():
        if call.func.id == "Table":
            columns = [column.value for column in call.args[1:] if isinstance(column, ast.Constant)]
            assert marked[name].lstrip().startswith(report.line(*columns) if columns else "|"), name


def test_rewriting_changes_only_its_own_place_and_is_idempotent(report):
    before, after = dict(MARKED.findall(docs(report))), []
    prose = MARKED.sub("", docs(report))
    for _ in range(2):
        write_size(report)
        report.headline("headline-batch", "a job", 2.0, "a peer", 5.0)
        after.append(docs(report))
    assert after[0] == after[1]
    assert MARKED.sub("", after[0]) == prose
    assert dict(MARKED.findall(after[0])) == before | {
        "size": "\n\n| part | size |\n|-|-|\n| frames | 1 MB \\1 |\n\nMeasured on 3 cores, torch 2.\n",
        "headline-batch": "a job | 2 s | a peer, 5 s | **2.5x** | 3 cores",
    }


def test_a_failed_or_print_only_run_leaves_the_docs_alone(report):
    before = docs(report)
    with pytest.raises(ValueError, match="2 columns, but a row has 1"), report.Table("size", "part", "size") as table:
        table.row("frames")
    report.print_only()
    write_size(report)
    assert docs(report) == before


def test_a_name_without_marks_is_refused(report):
    with pytest.raises(LookupError, match="<!-- unknown -->"):
        report.write("unknown", "text")
