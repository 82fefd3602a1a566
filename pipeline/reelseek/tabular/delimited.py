"""Read text as a table with separators, or as one value on each line."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from reelseek.tabular.header import HEADER_WITHIN, Cells, Header, find_header, table_below
from reelseek.tabular.headings import QUERY_ID
from reelseek.tabular.table import RowError, Table, column_name, find_columns

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\0"  # which no text holds
HEAD_LENGTH = 1 << 20  # characters in which the header is looked for

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_DECORATION = re.compile(r"```\w*|:?-{3}[-: ]*")  # a code fence, or a rule under the headings


def read_delimited(text: str, wanted: Sequence[str]) -> Table:
    """Read a file that must have a header."""
    if not (headers := _headers(text, wanted)):
        first = text.lstrip()[:120].partition("\n")[0]
        raise ValueError(f"it has no '{wanted[0]}' column; " + (f"it begins: {first}" if first else "it is empty"))
    header, separator = headers[0]
    # A spreadsheet quotes only its own separator, so a single column may hold any of the others bare.
    rows = _rows(text, separator if len(header.cells) > 1 else NO_SEPARATOR, strict=True)
    return table_below(header, rows, separator)


def read_text(text: str, wanted: Sequence[str]) -> Table:
    """Read a file that is a table if it has a header of several columns, and otherwise a value on each line."""
    for header, separator in _headers(text, wanted):
        if sum(map(bool, header.cells)) > 1 and not _is_sentence(text, header, separator):
            return table_below(header, _rows(text, separator, strict=True), separator)
    lines = ((number, line[0].strip()) for number, line in enumerate(_LINE.finditer(text), 1))
    rows = ((number, {wanted[0]: line}) for number, line in lines if not _DECORATION.fullmatch(line))
    return Table.of(rows, wanted[:1], headed=False)


def refuse_columns(table: Table, example: str) -> None:
    """Refuse a text file whose lines are mostly cells with no header, since nothing says which cell is which."""
    tabbed = [] if table.headed else [number for number, record in table.rows if "\t" in record[table.columns[0]]]
    if 2 * len(tabbed) > len(table.rows):
        raise RowError(tabbed[0], f"tabs set off columns that have no headings; add a first row such as {example}")


def _is_sentence(text: str, header: Header, separator: str) -> bool:
    """Tell a line such as `text, on a sign` from a header, which has cells below it and seldom a sentence's spaces."""
    below = islice(_first_rows(text, separator), header.position + 1, header.position + HEADER_WITHIN)
    split = [len(cells) > 1 for _, cells in below if any(cells)]
    if 2 * sum(split) < len(split):
        return True
    spaced = separator != "\t" and f"{header.cells[0]}{separator} {header.cells[1]}" in text[:HEAD_LENGTH]
    return spaced and header.by_synonym and not find_columns(map(column_name, header.cells), QUERY_ID)


def _headers(text: str, wanted: Sequence[str]) -> list[tuple[Header, str]]:
    """List the header that each separator gives, the likeliest first."""
    declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # as Excel reads it
    found = []
    for separator in (declared[1] if declared else "") + SEPARATORS:
        if header := find_header(_first_rows(text, separator), wanted):
            found.append((header, separator))
    return sorted(found, key=lambda pair: pair[0][:-1])


def _first_rows(text: str, separator: str) -> Iterator[Cells]:
    with suppress(ValueError):  # under the wrong separator, a cell may run on past the limit
        yield from _rows(text[:HEAD_LENGTH], separator, strict=False)


def _rows(text: str, separator: str, strict: bool) -> Iterator[Cells]:
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            if not _DECORATION.fullmatch("".join(cells)):
                yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        cause = str(error).replace(f"'{NO_SEPARATOR}'", "the line's end")
        raise RowError(number, f"{cause}; check its quotes") from error
