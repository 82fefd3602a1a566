"""Read and write the files of requests and predictions."""

import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from reelseek.errors import ReelseekError, UsageError
from reelseek.grounding.intervals import Interval
from reelseek.storage.addresses import Location
from reelseek.storage.files import replace_file
from reelseek.tabular import Record, Table

T = TypeVar("T")

MAX_INTERVALS = 10_000  # in one list


def on_disk(location: Location) -> Path:
    if "://" in os.fspath(location):
        raise UsageError("requests, predictions and reports must be local files; only their videos may be remote")
    return Path(location).expanduser()


def rows_by_id(table: Table, path: Path, convert: Callable[[str, Record], T]) -> dict[str, T]:
    """Convert each row, in order. `convert` refuses a row with a ValueError, and one bad row refuses the file."""
    rows: dict[str, T] = {}
    for number, record in table.rows:
        try:
            given = required(record, "request_id")
            if isinstance(given, bool) or not isinstance(given, str | int | float) or not str(given).strip():
                raise ValueError(f"request_id must be text or a number, not {shown(given)}")
            if str(given) in rows:
                raise ValueError(f"request_id '{given}' is used more than once")
            rows[str(given)] = convert(str(given), record)
        except (ValueError, OverflowError) as error:
            raise ReelseekError(f"{path}, row {number}: {error}") from error
    if not rows:
        raise ReelseekError(f"{path} holds no rows")
    return rows


def required(record: Record, name: str) -> Any:
    if name not in record:
        raise ValueError(f"no '{name}' column; found {', '.join(record)}")
    return record[name]


def shown(value: Any) -> str:
    return json.dumps(value, default=str)[:80]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def duration_of(record: Record) -> float | None:
    value = record.get("source_duration_s")
    if value is not None and not (is_number(value) and value > 0):
        raise ValueError(f"source_duration_s must be a number of seconds above 0, not {shown(value)}")
    return None if value is None else float(value)


def intervals_of(record: Record, name: str, duration_s: float | None) -> list[Interval] | None:
    if (value := record.get(name)) is None:
        return None
    if not isinstance(value, list) or not all(
        isinstance(pair, list) and len(pair) == 2 and all(map(is_number, pair)) for pair in value
    ):
        raise ValueError(f"{name} must be a list of [start, end] pairs of seconds, not {shown(value)}")
    if len(value) > MAX_INTERVALS:
        raise ValueError(f"{name} has more than the limit of {MAX_INTERVALS:,} intervals")
    for start, end in value:
        if not 0 <= start < end <= (duration_s or math.inf):
            rule = "0 <= start < end" + (f" <= {duration_s}" if duration_s else "")
            raise ValueError(f"{name} holds [{start}, {end}], and must keep to {rule}")
    return [(float(start), float(end)) for start, end in value]


def write_whole(path: Path, parts: Iterable[str]) -> None:
    """Write a file, which changes only once all of it is on disk."""
    try:
        with replace_file(str(path)) as file:
            file.writelines(part.encode() for part in parts)
    except OSError as error:
        raise ReelseekError(f"cannot write {path}: {error.strerror or error}") from error
