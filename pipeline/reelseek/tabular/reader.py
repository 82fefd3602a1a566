"""Open a list, and read it by its format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from reelseek.errors import ReelseekError
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import open_file, stat_file
from reelseek.tabular.delimited import read_delimited, read_text
from reelseek.tabular.json_values import json_rows, json_values
from reelseek.tabular.limits import MAX_BYTES, check_bytes
from reelseek.tabular.table import RowError, Table, find_columns
from reelseek.tabular.text import as_text

TEXT_SUFFIXES = {".txt", ".list", ".lst", ".rtf"}
DELIMITED_SUFFIXES = {".csv", ".tsv", ".tab"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
# These are known as lists only so that they are refused as such, and not taken for video or for lines of text.
UNSUPPORTED_SUFFIXES = {".numbers", ".xlsb", ".gsheet", ".doc", ".docx", ".odt", ".pages", ".feather", ".arrow"}
TABLE_SUFFIXES = DELIMITED_SUFFIXES | JSON_SUFFIXES | WORKBOOK_SUFFIXES | UNSUPPORTED_SUFFIXES | {".parquet"}


def read_table(location: str | os.PathLike[str], wanted: Sequence[str]) -> Table:
    """Read a list that has a column with one of the wanted names, of which the first is the usual one.

    A file with any other suffix is text. Text with no header is that one column. Empty rows are left out.
    """
    path = os.fspath(location)
    with naming_faults(path):
        if suffix_of(path) in UNSUPPORTED_SUFFIXES:
            raise ValueError(f"{suffix_of(path)} files are not supported; export it as .csv, .xlsx or .txt")
        with _open(path) as file:
            table = _read(file, suffix_of(path), wanted)
        if table.rows and not find_columns(table.columns, wanted):
            raise ValueError(f"it has no '{wanted[0]}' column; found {', '.join(table.columns)}")
    return table


def read_json(path: str) -> list[Any]:
    """Read the values at the top level of a JSON file."""
    with naming_faults(path), _open(path) as file:
        return [value for _, value in json_values(as_text(file.read()))]


def suffix_of(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(path)[1].lower()


@contextmanager
def naming_faults(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the ValueError by which a list is refused, or a failure to read it, into an error that names the file."""
    try:
        yield
    except RowError as error:
        raise ReelseekError(f"{path}, {error}") from error
    except OSError as error:
        raise ReelseekError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, OverflowError, NotImplementedError) as error:
        raise ReelseekError(f"cannot read {path}: {error}") from error
    except MemoryError:
        raise ReelseekError(f"cannot read {path}: it does not fit in memory; split it") from None


def _open(path: str) -> BinaryIO:
    check_bytes(stat_file(path).size if is_remote(path) else os.path.getsize(path), MAX_BYTES)
    return open_file(path)


def _read(file: BinaryIO, suffix: str, wanted: Sequence[str]) -> Table:
    if suffix == ".parquet":
        from reelseek.tabular.parquet import read_parquet

        return read_parquet(file)
    if suffix in WORKBOOK_SUFFIXES:
        from reelseek.tabular.workbooks import read_workbook

        return read_workbook(file.read(), wanted, has_merges=suffix != ".ods")
    text = as_text(file.read())
    if suffix in JSON_SUFFIXES:
        return Table.of(json_rows(text, wanted[0]))
    return (read_delimited if suffix in DELIMITED_SUFFIXES else read_text)(text, wanted)
