"""Read a manifest: a list of files, with optional labels and the user's own columns."""

import json
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from reelseek.errors import ReelseekError
from reelseek.sources.entries import Entry, printable, to_uri
from reelseek.sources.listed_paths import ListedPaths, file_column
from reelseek.storage.addresses import is_remote
from reelseek.tabular.column_types import as_name, typed
from reelseek.tabular.delimited import refuse_columns
from reelseek.tabular.headings import FILE
from reelseek.tabular.reader import naming_faults, read_table
from reelseek.tabular.table import Table, column_name, find_columns
from reelseek.tabular.text import as_typed

STATS_AT_ONCE = 32
TOTALS = {"total", "totals", "grand total", "sum"}  # what a spreadsheet's last row may have in place of a path


def read_manifest(path: str, here: str = "") -> Iterator[Entry]:
    return stat_all(_entries(path, here))


def stat_all(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Stat each entry. An object store takes a while over each request, so it is sent many at once."""
    with ThreadPoolExecutor(STATS_AT_ONCE) as pool:
        while some := list(islice(entries, 8 * STATS_AT_ONCE)):
            yield from (pool.map if any(is_remote(entry.path) for entry in some) else map)(Entry.stat, some)


def _entries(path: str, here: str) -> Iterator[Entry]:
    table, files, source = read_table(path, FILE), ListedPaths([os.path.dirname(path), here]), to_uri(path)
    with naming_faults(path):
        refuse_columns(table, "uri, video_id")
    uris, ids = file_column(table, "uri"), table.column(["video_id"])
    if table.rows and _is_total(table.rows[-1][1].get(uris), files):
        del table.rows[-1]
    columns = {name: _column(table, name, path) for name in table.columns if name not in (uris, ids)}
    for position, (number, record) in enumerate(table.rows):
        if not isinstance(uri := record.get(uris), str) or not uri.strip():
            raise ReelseekError(f"{path}, row {number}: '{uris}' must be a file's path, not {uri or 'empty'}")
        if not table.headed and _is_remark(uri):
            continue
        try:
            file, label = files.locate(uri.strip()), as_name(record.get(ids))
        except ValueError as error:
            raise ReelseekError(f"{path}, row {number}: {error}") from error
        yield Entry(file, source, label=label, metadata={name: values[position] for name, values in columns.items()})


def _is_remark(line: str) -> bool:
    """Tell a comment or a heading from a path, in a manifest of plain lines."""
    return line.startswith("# ") or (set(line).isdisjoint("./") and bool(find_columns([column_name(line)], FILE)))


def _is_total(uri: Any, files: ListedPaths) -> bool:
    return isinstance(uri, str) and uri.lower().rstrip(":") in TOTALS and not os.path.lexists(files.locate(uri))


def _column(table: Table, name: str, path: str) -> list[Any]:
    try:
        return [None if value is None else _plain(value) for value in typed(table.values(name), table.separator)]
    except ValueError as error:
        raise ReelseekError(f"{path}, column '{name}': {error}") from error


def _plain(value: Any) -> Any:
    """Convert a value to a type that a metadata column can have. Lists and objects become JSON text."""
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if isinstance(value, date) or (isinstance(value, int) and abs(value) < 1 << 63):
        return value
    nested = isinstance(value, list | dict)
    return as_typed(printable(json.dumps(value, ensure_ascii=False, default=str) if nested else str(value).strip()))
