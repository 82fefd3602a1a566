"""A small file that would unpack to a vast table is refused."""

import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reelseek.errors import ReelseekError
from reelseek.tabular import limits, read_table


def refused(file, message):
    with pytest.raises(ReelseekError, match=message):
        read_table(file, ["uri"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "".join(f"c{n}," for n in range(16_000)) + "uri\n" + "a\n" * 20_000, "limit of 256 columns"),
        ("a.jsonl", "".join(f'{{"uri": "a", "c{n}": 1}}\n' for n in range(300)) + "{", "limit of 256 columns"),
        ("a.csv", "uri,a,b\n" + "a\n" * 400 + '"', "limit of 1,000 cells"),
        ("a.csv", "uri,a\na," + "x" * 200_000, r"row 2: field larger than field limit \(131072\)"),
        ("a.jsonl", '{"uri": ' + "[" * 32 + "]" * 32 + "}", "row 1: it is nested deeper than the limit of 32"),
    ],
    ids=range(5),
)
def test_reading_stops_at_a_limit(tmp_path, monkeypatch, name, text, message):
    monkeypatch.setattr(limits, "MAX_CELLS", 1_000 if "cells" in message else limits.MAX_CELLS)
    (tmp_path / name).write_text(text)
    refused(tmp_path / name, message)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    refused(tmp_path / "a.csv", "larger than the limit of 2,048 MiB")


@pytest.mark.parametrize("nested", [False, True])
def test_parquet_is_measured_unpacked(tmp_path, nested):
    repeated = pa.DictionaryArray.from_arrays([0] * 30_000, ["x" * 100_000])
    column = pa.ListArray.from_arrays([0, len(repeated)], repeated) if nested else repeated
    pq.write_table(pa.table({"uri": column}), tmp_path / "a.parquet", store_schema=False)
    refused(tmp_path / "a.parquet", "unpacked, it is larger than the limit")


def test_a_stray_cell_far_down_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["BZ1048576"] = "uri", "x"
    book.save(tmp_path / "a.xlsx")
    refused(tmp_path / "a.xlsx", "reaches to column BZ and row 1048576")


def test_a_workbooks_shared_text_is_measured_unpacked(tmp_path):
    cells = "".join(f'<row><c r="A{row}" t="s"><v>0</v></c></row>' for row in range(1, 20_000))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 30_000}</t></si></sst>")
        archive.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")
    refused(tmp_path / "a.xlsx", "unpacked, it is larger than the limit of 512 MiB")
