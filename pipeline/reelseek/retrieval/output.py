"""Stream result records to a file, which appears only when it is complete."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from reelseek.errors import ReelseekError, UsageError
from reelseek.retrieval.results import RESULT_SCHEMA


def check_output(output: Path, queries: object) -> None:
    if output.suffix.lower() not in {".jsonl", ".ndjson", ".parquet"}:
        raise UsageError(f"the output must be a .jsonl or .parquet file, not {output}")
    if isinstance(queries, str | os.PathLike) and output.resolve() == Path(queries).resolve():
        raise UsageError(f"the output would overwrite the queries in {output}")


def write_results(batches: Iterable[pa.RecordBatch], output: Path) -> None:
    draft = output.with_name(f".{output.name}.{os.getpid()}.draft")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                (_write_parquet if output.suffix.lower() == ".parquet" else _write_lines)(batches, file)
            draft.replace(output)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReelseekError(f"cannot write {output}: {error.strerror or error}") from error


def _write_lines(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    for batch in batches:
        file.writelines(json.dumps(record).encode() + b"\n" for record in batch.to_pylist())


def _write_parquet(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, RESULT_SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)
