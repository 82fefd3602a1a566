"""Stream result records to a file, which appears only when it is complete."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from reelseek.errors import ReelseekError, UsageError
from reelseek.sources.entries import locate
from reelseek.storage.clients import check_reachable
from reelseek.storage.files import replace_file


@dataclass(frozen=True)
class Retrieved:
    queries: int
    output: str
    grounding_failed: int = 0  # hits


def check_output(output: str, queries: object) -> None:
    if not output.lower().endswith((".jsonl", ".ndjson", ".parquet", ".csv")):
        raise UsageError(f"the output must be a .jsonl, .parquet or .csv file, not {output}")
    if isinstance(queries, str | os.PathLike) and os.path.realpath(output) == os.path.realpath(locate(queries)):
        raise UsageError(f"the output would overwrite the queries in {output}")
    check_reachable(output)


@contextmanager
def open_output(output: str) -> Iterator[BinaryIO]:
    try:
        with replace_file(output) as file:
            yield file
    except OSError as error:
        raise ReelseekError(f"cannot write {output}: {error.strerror or error}") from error


def write_results(batches: Iterable[pa.RecordBatch], schema: pa.Schema, output: str) -> None:
    with open_output(output) as file:
        if output.lower().endswith(".parquet"):
            _write_parquet(batches, schema, file)
        elif output.lower().endswith(".csv"):
            from reelseek.export.spreadsheet import write_csv

            write_csv(batches, schema, file)
        else:
            _write_lines(batches, file)


def _write_lines(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    for batch in batches:
        file.write("".join(json.dumps(record) + "\n" for record in batch.to_pylist()).encode())


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
