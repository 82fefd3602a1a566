"""Every kind of list gives one result, however it was saved."""

import csv
import io
import json
import subprocess
import sys
import unicodedata
from datetime import date, datetime, time

import openpyxl
import pytest

from reelseek.errors import ReelseekError
from reelseek.evaluation.labels import Label, read_labels
from reelseek.grounding.batch.requests import read_requests
from reelseek.search.queries import as_queries
from reelseek.sources import listed_paths
from reelseek.sources.manifests import read_manifest


def delimited(rows, separator=",", **options):
    csv.writer(text := io.StringIO(), delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def workbook(*sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def rtf(body):
    return (
        "{\\rtf1\\ansi\\ansicpg1252{\\fonttbl\\f0\\fswiss Helvetica;}\n" + body.replace("é", "\\'e9") + "}"
    ).encode()


def capitals(rows):
    return [[name.title().replace("_", "") for name in rows[0]], *rows[1:]]


SAVED = {
    "plain.csv": lambda rows: delimited(rows).encode(),
    "excel.csv": lambda rows: ("sep=;\r\n" + delimited(rows, ";")).encode("cp1252"),
    "mac.csv": lambda rows: delimited(rows, lineterminator="\r").encode("mac_roman"),
    "titled.CSV": lambda rows: delimited([["Video", ""], ["File", "x.csv"], [], *capitals(rows), [""]]).encode(),
    "joined.csv": lambda rows: b"".join(delimited([rows[0], row]).encode("utf-8-sig") for row in rows[1:]),
    "powershell.csv": lambda rows: ("#TYPE Selected\r\n" + delimited(rows, quoting=csv.QUOTE_ALL)).encode("utf-16"),
    "unicode.txt": lambda rows: delimited(rows, "\t").encode("utf-16"),
    "commas.txt": lambda rows: f"```csv\n{delimited(rows)}```".encode(),
    "table.rtf": lambda rows: rtf("".join("".join(f"{cell}\\cell " for cell in row) + "\\row\n" for row in rows)),
    "book.xlsx": lambda rows: workbook([["Notes"]], [[], ["", "Title"], *(["", *row] for row in capitals(rows))]),
    "list.json": lambda rows: json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]], indent=2).encode(),
}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


@pytest.fixture(params=SAVED)
def save(request, write):
    return lambda *rows: write(request.param, SAVED[request.param](rows))


def entries(file):
    return [(entry.path, entry.video_id, entry.metadata) for entry in read_manifest(str(file))]


def test_a_manifest(save, tmp_path):
    file = save(
        ["path", "video_id", "scene", "size", "day"],
        ["café.mp4", 1, "1.1", 1.5, "5/13/19"],
        ["b.mp4", "007", "1.10", 2, "1/2/2024"],
    )
    assert entries(file) == [
        (str(tmp_path / "café.mp4"), "1", {"scene": "1.1", "size": 1.5, "day": date(2019, 5, 13)}),
        (str(tmp_path / "b.mp4"), "007", {"scene": "1.10", "size": 2, "day": date(2024, 1, 2)}),
    ]


def test_queries(save):
    queries = as_queries(save(["id", "query"], [17, "a café, at night"], ["1.10", "text"]))
    assert (queries.ids, queries.texts) == (["17", "1.10"], ["a café, at night", "text"])


def test_labels(save):
    file = save(["id", "text", "file_name", "start", "end"], [5, "a café", "a.mp4", 1.5, 4], [6, "cats", 7, 0, "1.50"])
    assert read_labels(file) == [Label("5", "a café", {"a.mp4": [(1.5, 4)]}), Label("6", "cats", {"7": [(0, 1.5)]})]


def test_requests(save, tmp_path):
    file = save(["id", "video", "query", "source_duration_s"], [1, "a.mp4", "a café", 2.5], ["02", "b.mp4", "x", 9])
    assert [(key, r.path, r.question.query, r.question.duration_s) for key, r in read_requests(file).items()] == [
        ("1", str(tmp_path / "a.mp4"), "a café", 2.5),
        ("02", str(tmp_path / "b.mp4"), "x", 9),
    ]


def test_a_requests_cells_hold_intervals(write):
    file = write("r.csv", "request_id;video_path;query;gt_intervals\n1;a;x;[[1, 2.5]]\n2;a;y;[]\n3;a;z;")
    assert [request.truth for request in read_requests(file).values()] == [[(1, 2.5)], [], None]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "text, on a café\na dog, running 🐕\n"),
        ("q.txt", unicodedata.normalize("NFD", "Query\ntext, on a\xa0café\na dog, running 🐕")),
        ("q.csv", 'query\ntext, on a café\n"a dog, running 🐕"\n'),
        ("q.json", '["text, on a café", "a dog, running 🐕"]'),
        ("q.rtf", rtf("{\\listtext\t1.\t}text, on a \\b café\\b0 \\\na dog, running \\uc0\\u55357 \\u56341 ")),
    ],
    ids=range(5),
)
def test_a_query_on_each_line(write, name, content):
    assert as_queries(write(name, content)).texts == ["text, on a café", "a dog, running 🐕"]


def test_a_line_that_holds_a_heading_is_still_a_query(write):
    lines = ["a dog", "sign,text", "cats", "text"]
    assert as_queries(write("q.txt", "\n".join(lines))).texts == lines


def test_an_id_that_different_queries_share_is_not_theirs(write):
    assert [label.id for label in read_labels(write("l.csv", "id,video,query\n9,a,x\n9,a,y"))] == ["0", "1"]


@pytest.mark.parametrize(
    "cell",
    ["été\\a é.mp4", ".\\été\\a é.mp4", '"été/a é.mp4"', "'été/a é.mp4'", '\u202a"D:\\été\\a é.mp4"', "été/a é.mp4"],
)
def test_paths_as_people_copy_them(write, cell, tmp_path, monkeypatch):
    monkeypatch.setattr(listed_paths, "WSL_DRIVES", str(tmp_path))
    video = str(write(unicodedata.normalize("NFD", "d/été/") + "a é.mp4", "x"))
    assert entries(write("d/m.csv", delimited([["FullName"], [cell]])))[0][0] == video
    assert [path for path, *_ in entries(write("d/m.txt", f"\nFullName\n--------\n{cell}\n"))] == [video]
    assert read_requests(write("d/r.csv", delimited([["id", "file", "query"], [1, cell, "x"]])))["1"].path == video


def test_a_name_that_exists_as_written_is_taken_so(write):
    write("a/b.mp4", "x")
    assert str(write("a\\b.mp4", "x")) == entries(write("m.txt", "a\\b.mp4"))[0][0]


def test_the_column_of_paths_is_told_from_its_like(write, tmp_path):
    file = str(tmp_path / "a.mp4")
    assert entries(write("m.csv", "path,uri\nb.mp4,a.mp4")) == [(file, "a", {"path": "b.mp4"})]
    assert entries(write("m.csv", "file,video\nvideo,a.mp4")) == [(file, "a", {"file": "video"})]


def test_a_row_of_totals_is_no_video(write, tmp_path):
    file = write("m.xlsx", workbook([["uri", "size"], ["a.mp4", "1,5"], ["Total", 1.5]]))
    assert entries(file) == [(str(tmp_path / "a.mp4"), "a", {"size": 1.5})]


def test_a_workbooks_own_dates_and_merged_cells(write):
    rows = [[], ["", "uri", "day", "place"], ["", "a", datetime(2019, 5, 1, 8), "park"], ["", "b", "13 May 2024"]]
    rows = [[cell or None for cell in row] for row in [*rows, ["", "c", date(2024, 1, 2)]]]
    file = write("m.xlsx", workbook(rows, change=lambda book: book.worksheets[1].merge_cells("D3:D4")))
    assert [metadata for *_, metadata in entries(file)] == [
        {"day": datetime(2019, 5, 1, 8), "place": "park"},
        {"day": datetime(2024, 5, 13), "place": "park"},
        {"day": datetime(2024, 1, 2), "place": None},
    ]
    file = write("l.xlsx", workbook([["video", "start", "end"], ["a", time(0, 1), time(0, 1, 4)]]))
    assert read_labels(file)[0].videos == {"a": [(60, 64)]}


@pytest.mark.parametrize(
    ("read", "name", "content", "message"),
    [
        (entries, "m.csv", "uri,day\na,1/2/24", "column 'day': '1/2/24' could mean 2024-02-01 or 2024-01-02"),
        (entries, "m.csv", "uri\n\\\\nas\\a.mp4", "row 2: .* is on a Windows drive"),
        (entries, "m.txt", "a.mp4\tdrone", "row 1: tabs set off columns that have no headings"),
        (entries, "m.xlsx", workbook([["uri"], ["a"]], [["file"], ["b"]]), "'Sheet1' and 'Sheet2' could each be"),
        (entries, "m.xlsx", workbook([["clip"], ["a"]]), "none of its visible sheets has a 'uri' column"),
        (entries, "m.xlsx", workbook([["uri"], ["a"]])[:900], "damaged"),
        (as_queries, "q.txt", "q1\ta dog\nq2\tcats", "row 1: tabs set off columns"),
        (as_queries, "q.csv", "id,query\n1,a\n1,b", "id '1' is used more than once"),
        (as_queries, "q.docx", "PK", r"\.docx files are not supported"),
        (read_requests, "r.txt", "a.mp4", "no header with the columns"),
        (read_requests, "r.csv", "video,query\na.mp4,x", "row 2: no 'request_id' column"),
        (read_labels, "l.xlsx", workbook([["video", "start", "end"], ["a", time(0, 9), time(1, 4)]]), "01:04:00 may"),
    ],
    ids=range(12),
)
def test_what_is_ambiguous_or_wrong_names_its_cause(write, read, name, content, message):
    with pytest.raises(ReelseekError, match=message):
        read(write(name, content))


def test_the_formats_libraries_load_only_when_needed():
    libraries = {"python_calamine", "striprtf", "ftfy", "dateutil.parser"}
    code = f"import sys, reelseek.api, reelseek.cli.main; print(sys.modules.keys() & {libraries})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
