"""Find the header among rows of cells, and read the rows below it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from reelseek.tabular.table import Row, RowError, Table, as_record, column_name, column_names, find_columns

Cells = tuple[int, list[str]]  # with the row's number in the file

HEADER_WITHIN = 50  # rows
_WORDS = re.compile(r"[^\W\d][^.]*\.?")  # unlike a number, a date or a file's name


class Header(NamedTuple):
    """Describes a row that may be the header. The likeliest one sorts first."""

    by_synonym: bool
    minus_words: int
    position: int
    minus_width: int
    cells: list[str]


def find_header(rows: Iterable[Cells], wanted: Sequence[str]) -> Header | None:
    """Choose among the first rows that hold a wanted heading. A title or a value may hold one too."""
    found = []
    for position, (_, cells) in enumerate(islice(rows, HEADER_WITHIN)):
        if names := find_columns(map(column_name, filter(None, cells)), wanted):
            words = sum(bool(_WORDS.fullmatch(cell)) for cell in cells)
            found.append(Header(names[0] != wanted[0], -words, position, -len(cells), cells))
    return min(found, default=None)


def table_below(header: Header, rows: Iterable[Cells], separator: str) -> Table:
    """Read the rows that follow the header. `rows` starts where it did for `find_header`."""
    names = column_names(header.cells)

    def records() -> Iterator[Row]:
        for number, cells in islice(rows, header.position + 1, None):
            if any(cells[len(names) :]):
                advice = f"put quotes around values that contain {separator!r}"
                raise RowError(number, f"{len(cells)} values under {len(names)} headings; {advice}")
            if cells != header.cells:  # lists joined end to end repeat it
                yield number, as_record(names, (cell or None for cell in cells))

    return Table.of(records(), names, separator)
