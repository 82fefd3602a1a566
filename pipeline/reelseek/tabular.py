"""Read the lists that users keep (text, CSV, JSONL, Parquet) as records."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from reelseek.errors import ReelseekError
from reelseek.places.addresses import is_remote
from reelseek.places.files import look, open_file

Record = dict[str, Any]

TEXT_SUFFIXES = {".txt", ".list", ".lst"}
TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet"}
SEPARATORS = ",;\t|"
MAX_BYTES = 2 << 30
MAX_COLUMNS = 256
HEADER_WITHIN = 50  # rows


def column_name(heading: str) -> str:
    """`Camera Model` becomes `camera_model`, which a filter can name without quotes."""
    return re.sub(r"\W+", "_", heading.lower()).strip("_")


def read_records(
    location: str | os.PathLike[str], required: str, *synonyms: str
) -> tuple[list[tuple[int, Record]], str | None]:
    """Numbered rows, each with the column `required` or one of its synonyms, and the separator if the file is CSV.

    A text file is that one column. Empty rows are left out.
    """
    path, wanted = os.fspath(location), (required, *synonyms)
    suffix, separator = os.path.splitext(path)[1].lower(), None
    with _reading(path):
        if suffix == ".parquet":
            rows = _parquet_rows(path)
        elif suffix in {".jsonl", ".ndjson"}:
            rows = _json_rows(path)
        elif suffix in {".csv", ".tsv"}:
            separator, header_row = _find_header(text := _text(path), wanted, path)
            rows = _csv_rows(text, separator, header_row, path)
        else:
            rows = ((number, {required: line.strip()}) for number, line in _lines(path))
        records = [(number, row) for number, row in rows if any(value not in (None, "") for value in row.values())]
    for number, record in records:
        if record.keys().isdisjoint(wanted):
            raise ReelseekError(f"{path}, row {number}: no '{required}' column; found {', '.join(record)}")
    if len({name for _, record in records for name in record}) > MAX_COLUMNS:
        raise ReelseekError(f"{path} has more than the limit of {MAX_COLUMNS} columns")
    return records, separator


def read_json(path: str) -> Any:
    """A file that is one JSON value."""
    with _reading(path):
        return json.loads(_text(path))


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        if (look(path).size if is_remote(path) else os.path.getsize(path)) > MAX_BYTES:
            raise ReelseekError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB; split it")
        yield
    except UnicodeDecodeError as error:
        raise ReelseekError(f"{path} is not UTF-8 text (see byte {error.start}); save it as UTF-8") from error
    except OSError as error:
        raise ReelseekError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, RecursionError, csv.Error) as error:
        raise ReelseekError(f"cannot read {path}: {error}") from error


def _text(path: str) -> str:
    with io.TextIOWrapper(open_file(path), encoding="utf-8-sig") as file:
        text = file.read()
    if "\0" in text:
        raise ReelseekError(f"{path} is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return text


def _lines(path: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(_text(path).split("\n"), 1) if line.strip())


def _names(headings: list[str], path: str) -> list[str]:
    names = [column_name(heading) for heading in headings]
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise ReelseekError(f"{path} has more than one column named {', '.join(sorted(repeated))}")
    return names


def _record(names: list[str], values: Any) -> Record:
    return {name: value for name, value in zip(names, values, strict=False) if name}


def _parquet_rows(path: str) -> Iterator[tuple[int, Record]]:
    import pyarrow.parquet as pq

    with open_file(path) as file:
        table = pq.ParquetFile(file).read()
    names = _names(table.column_names, path)
    for number, values in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1):
        yield number, _record(names, values)


def _json_rows(path: str) -> Iterator[tuple[int, Record]]:
    names_of: dict[tuple[str, ...], list[str]] = {}
    for number, line in _lines(path):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ReelseekError(f"{path}, row {number}: not one JSON object on a line ({error})") from error
        if not isinstance(row, dict):
            raise ReelseekError(f"{path}, row {number}: expected a JSON object, found {line.strip()[:40]}")
        if (headings := tuple(row)) not in names_of:
            names_of[headings] = _names(list(headings), path)
        yield number, _record(names_of[headings], row.values())


def _csv_rows(text: str, separator: str, header_row: int, path: str) -> Iterator[tuple[int, Record]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows = ([cell.strip() for cell in cells] for cells in islice(reader, header_row, None))
    header = next(rows)
    names = _names(header, path)
    for cells in rows:
        if any(cells[len(names) :]):
            raise ReelseekError(
                f"{path}, row {reader.line_num}: {len(cells)} values under {len(names)} headings; "
                f"put quotes around values that contain {separator!r}"
            )
        if cells != header:  # lists joined end to end repeat it
            yield reader.line_num, dict.fromkeys(filter(None, names)) | _record(names, (c or None for c in cells))


def _find_header(text: str, wanted: tuple[str, ...], path: str) -> tuple[str, int]:
    """The separator, and the first row in which it sets off one of the wanted headings."""
    found = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text[: 1 << 16]), delimiter=separator, skipinitialspace=True)
        for row, cells in enumerate(islice(reader, HEADER_WITHIN)):
            if any(column_name(cell) in wanted for cell in cells):
                found.append((-len(cells), row, SEPARATORS.index(separator)))
    if not found:
        first = text.strip().partition("\n")[0][:120]
        raise ReelseekError(
            f"{path} has no '{wanted[0]}' column; " + (f"it begins: {first}" if first else "it is empty")
        )
    _, row, separator_number = min(found)
    return SEPARATORS[separator_number], row
