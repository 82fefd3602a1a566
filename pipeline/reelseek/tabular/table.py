"""Hold a list's rows, whatever format they came from, and name its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from reelseek.tabular.limits import check_shape

Record = dict[str, Any]
Row = tuple[int, Record]  # with its number in the file


class RowError(ValueError):
    """Names the row that is at fault."""

    def __init__(self, number: int, cause: object) -> None:
        super().__init__(f"row {number}: {cause}")


@dataclass(frozen=True)
class Table:
    """Holds a list's rows. A row's record may lack the columns that are empty in it."""

    columns: list[str]
    rows: list[Row]
    separator: str | None = None  # where every cell is text: the file's own, or a tab for a workbook
    headed: bool = True  # if not, it is a text file's lines, as one column

    @classmethod
    def of(
        cls, rows: Iterable[Row], columns: Iterable[str] = (), separator: str | None = None, headed: bool = True
    ) -> "Table":
        """Collect the rows that are not empty, stopping as soon as they pass a limit."""
        names, kept = dict.fromkeys(filter(None, columns)), list[Row]()
        for row in rows:
            if any(value not in (None, "") for value in row[1].values()):
                if not row[1].keys() <= names.keys():
                    names |= dict.fromkeys(row[1])
                kept.append(row)
                check_shape(len(kept), len(names))
        return cls(list(names), kept, separator, headed)

    def column(self, wanted: Sequence[str]) -> str:
        """Name the most wanted of the columns. If there is none, it is the usual name, under which all is empty."""
        return next(iter(find_columns(self.columns, wanted)), wanted[0])

    def values(self, column: str) -> list[Any]:
        return [record.get(column) for _, record in self.rows]


def column_name(heading: str) -> str:
    """Turn `Camera Model` into `camera_model`, which a filter can name without quotes."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", heading).lower()).strip("_")


def column_names(headings: Sequence[str]) -> list[str]:
    """Name each column of a header. One with no heading gets the empty name."""
    names = [column_name(heading) for heading in headings]
    counts = Counter(filter(None, names))
    check_shape(0, counts.total())
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"it has more than one column named {', '.join(sorted(repeated))}")
    return names


def find_columns(columns: Iterable[str], wanted: Sequence[str]) -> list[str]:
    """List the columns that have a wanted name, in the order of those names. `filename` passes for `file_name`."""
    ranks = {name.replace("_", ""): wanted.index(name) for name in wanted}
    found = [(ranks[bare], name not in wanted, name) for name in columns if (bare := name.replace("_", "")) in ranks]
    return [name for *_, name in sorted(found)]


def as_record(names: Sequence[str], values: Iterable[Any]) -> Record:
    return {name: value for name, value in zip(names, values, strict=False) if name}
