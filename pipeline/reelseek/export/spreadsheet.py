"""Write result records as CSV: one row per moment, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from reelseek.tabular import Record

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # with the full-width forms


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: BinaryIO) -> None:
    hit = schema.field("results").type.value_type
    of_hit = [name for name in hit.names if name != "moments"]
    of_moment = hit.field("moments").type.value_type.names
    renamed = [f"moment_{name}" if name in of_hit else name for name in of_moment]
    header = ["query_id", "query", "rank", *of_hit, "moment_rank", *renamed]
    file.write(f"\ufeff{','.join(header)}\r\n".encode())  # without the mark, Excel misreads UTF-8
    for batch in batches:
        rows = (row for record in batch.to_pylist() for row in _rows(record, of_hit, of_moment))
        csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
        file.write(text.getvalue().encode())


def _rows(record: Record, of_hit: list[str], of_moment: list[str]) -> Iterator[list[Any]]:
    for rank, hit in _numbered(record["results"]):
        lead = [record["query_id"], record["query"], rank, *map(hit.get, of_hit)]
        for moment_rank, moment in _numbered(hit.get("moments", [])):
            yield [*lead, moment_rank, *map(moment.get, of_moment)]


def _numbered(items: list[Record]) -> Iterable[tuple[int | None, Record]]:
    """Number the items from 1. A query with no hit, and a hit with no moment, still get a row."""
    return enumerate(items, 1) if items else [(None, {})]


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
