"""Read an Excel or OpenDocument workbook as the table that its tab-separated text would be."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from reelseek.tabular.header import Cells, find_header, table_below
from reelseek.tabular.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_unpacked
from reelseek.tabular.table import Table

# An Excel cell that has content: its column, its row and, for shared text, that text's number.
_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"(?:[^<>]*t="s"[^<>]*><(?:\w+:)?v>(\d{1,9})|[^<>/]*>)')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")


def read_workbook(content: bytes, wanted: Sequence[str], has_merges: bool) -> Table:
    """Read the one visible sheet that has a wanted heading. `has_merges`: the format can report merged cells."""
    try:
        _check_unpacked_size(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            tables = {}
            for about in book.sheets_metadata:
                if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
                    sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
                    if header := find_header(_rows(sheet, has_merges), wanted):
                        tables[about.name] = table_below(header, _rows(sheet, has_merges), "\t")
                    if len(tables) > 1:
                        both = "' and '".join(tables)
                        raise ValueError(f"the sheets '{both}' could each be the list; hide or delete the other one")
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise ValueError(f"it is damaged, locked or not a workbook ({error})") from error
    if not tables:
        raise ValueError(f"none of its visible sheets has a '{wanted[0]}' column")
    return next(iter(tables.values()))


def _rows(sheet: CalamineSheet, has_merges: bool) -> Iterator[Cells]:
    """Yield the rows as text. A cell that is merged downwards holds for each of its rows."""
    if sheet.start is None:
        return
    merges = sheet.merged_cell_ranges if has_merges else []
    last_rows = {(top, left - sheet.start[1]): bottom for (top, left), (bottom, _) in merges}
    merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text
    for row, values in enumerate(sheet.iter_rows()):
        cells = [_as_text(value) for value in values]
        for column in range(len(cells)) if merges else ():
            if (row, column) in last_rows:
                merged[column] = last_rows[row, column], cells[column]
            elif column in merged and row <= merged[column][0]:
                cells[column] = merged[column][1]
        yield row + 1, cells


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1 << 53 else f"{value:.15g}"  # Excel's digits
    if isinstance(value, timedelta) and value.days > 0:
        return f"{value // timedelta(hours=1)}:{str(value).partition(':')[2]}"
    return str(value).strip()


def _check_unpacked_size(content: bytes) -> None:
    """Check the size as the library loads it: with each sheet's whole rectangle, and shared text in every cell."""
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        return
    with zipfile.ZipFile(file) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
        names = archive.namelist()
        shared = b"".join(archive.read(name) for name in names if name.lower().endswith("sharedstrings.xml"))
        lengths, size = [len(text) for text in _SHARED_TEXT.split(shared)[1:]], 0
        for name in (name for name in names if "worksheets/" in name):
            rows, last = 0, (0, b"")
            for cell in _CELL.finditer(archive.read(name)):
                rows, last = max(rows, int(cell[2])), max(last, (len(cell[1]), cell[1]))
                size += lengths[int(cell[3])] if cell[3] and int(cell[3]) < len(lengths) else 0
            check_unpacked(size, MAX_WORKBOOK_BYTES)
            columns = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(last[1][::-1]))
            if rows * columns > MAX_SHEET_CELLS:
                raise ValueError(
                    f"a sheet reaches to column {last[1].decode()} and row {rows}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells; clear any stray cell, or save it as CSV"
                )
