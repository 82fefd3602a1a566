"""Stream result records to a file, which appears only when it is complete."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from reelseek.errors import ReelseekError, UsageError
from reelseek.export.results import result_schema
from reelseek.export.spreadsheet import write_csv
from reelseek.sources.entries import locate
from reelseek.storage.addresses import Location
from reelseek.storage.clients import check_reachable
from reelseek.storage.files import replace_file


@dataclass(frozen=True)
class Retrieved:
    queries: int
    output: str
    grounding_failed: int = 0  # hits


def check_output(output: Location, suffixes: Collection[str], *inputs: object) -> str:
    """Return the output's location, after refusing one of another type, one out of reach, or one of the inputs."""
    if _suffix(target := locate(output)) not in suffixes:
        *others, last = suffixes
        kinds = f"{', '.join(others)} or {last}" if others else last
        raise UsageError(f"the output must be a {kinds} file, not {output}")
    for given in inputs:
        if isinstance(given, str | os.PathLike) and os.path.realpath(target) == os.path.realpath(locate(given)):
            raise UsageError(f"the output would overwrite the input {output}")
    check_reachable(target)
    return target


def _suffix(path: str) -> str:
    return "." + path.lower().rpartition(".")[2].replace("ndjson", "jsonl")


@contextmanager
def open_output(output: str) -> Iterator[BinaryIO]:
    try:
        with replace_file(output) as file:
            yield file
    except OSError as error:
        raise ReelseekError(f"cannot write {output}: {error.strerror or error}") from error


def write_results(batches: Iterable[pa.RecordBatch], grounded: bool, output: str) -> Retrieved:
    """Write the records in the format that the output's suffix names, and count them."""
    queries = failed = 0

    def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal queries, failed
        queries += len(batch)
        failed += len(batch["results"].flatten().field("grounding_error").drop_null()) if grounded else 0
        return batch

    with open_output(output) as file:
        WRITERS[_suffix(output)](map(counted, batches), result_schema(grounded), file)
    return Retrieved(queries, output, failed)


def _write_lines(batches: Iterable[pa.RecordBatch], _: pa.Schema, file: BinaryIO) -> None:
    for batch in batches:
        file.write("".join(json.dumps(record) + "\n" for record in batch.to_pylist()).encode())


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


WRITERS: dict[str, Callable[[Iterable[pa.RecordBatch], pa.Schema, BinaryIO], None]] = {
    ".jsonl": _write_lines,
    ".parquet": _write_parquet,
    ".csv": write_csv,
}
