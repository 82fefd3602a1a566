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

from reelseek.errors import ReelseekError, UsageError
from reelseek.media.entries import Entry, locate, printable, to_path, to_uri
from reelseek.media.spellings import AmbiguousError, typed
from reelseek.places.addresses import is_remote, split_address
from reelseek.tabular import TEXT_SUFFIXES, read_records

LOOKS_AT_ONCE = 32


def read_manifest(path: str, here: str = "") -> Iterator[Entry]:
    return look_at_all(_entries(path, here))


def look_at_all(entries: Iterator[Entry]) -> Iterator[Entry]:
    """An object store takes a while over each question, so it is asked many at once."""
    with ThreadPoolExecutor(LOOKS_AT_ONCE) as pool:
        while some := list(islice(entries, 8 * LOOKS_AT_ONCE)):
            yield from (pool.map if any(is_remote(entry.path) for entry in some) else map)(Entry.look, some)


def _entries(path: str, here: str) -> Iterator[Entry]:
    suffix = os.path.splitext(path)[1].lower()
    records, separator = read_records(path, "uri")
    if suffix in TEXT_SUFFIXES:
        lines = ((number, record["uri"].strip('"')) for number, record in records)
        records = [(number, {"uri": line}) for number, line in lines if line.lower() != "uri" and line[:2] != "# "]
    names = dict.fromkeys(name for _, record in records for name in record if name not in ("uri", "video_id"))
    columns = {}
    for name in names:
        try:
            columns[name] = typed([record.get(name) for _, record in records], separator)
        except AmbiguousError as error:
            advice = "write dates as YYYY-MM-DD, and numbers with a decimal point in a comma-separated file"
            raise ReelseekError(f"{path}, column '{name}': {error}; {advice}") from error
    for position, (number, record) in enumerate(records):
        uri, label = record["uri"], record.get("video_id")
        if not isinstance(uri, str) or not uri.strip():
            raise ReelseekError(f"{path}, row {number}: 'uri' must be a file's path, not {uri or 'empty'}")
        try:
            file = _locate(uri.strip(), os.path.dirname(path), here)
        except (UsageError, UnicodeError) as error:
            raise ReelseekError(f"{path}, row {number}: {error}") from error
        yield Entry(
            file,
            source=to_uri(path),
            label=None if label is None else str(label),
            metadata={name: _plain(values[position]) for name, values in columns.items()},
        )


def _locate(uri: str, folder: str, here: str) -> str:
    """A relative path starts at the manifest; where nothing lies there, at the working directory."""
    path = os.path.expanduser(to_path(uri))
    if is_remote(folder) and "://" not in path and not os.path.isabs(path):
        bucket, key = split_address(folder)
        return locate(bucket + os.path.normpath(os.path.join("/", key, path)))
    if "://" in path:
        return locate(path)
    beside, working = os.path.join(folder, path), os.path.join(here, path)
    return locate(working if not os.path.lexists(beside) and os.path.exists(working) else beside)


def _plain(value: Any) -> Any:
    """One of the types that a metadata column can have. Lists and objects become JSON text."""
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if value is None or isinstance(value, date) or (isinstance(value, int) and abs(value) < 1 << 63):
        return value
    nested = isinstance(value, list | dict)
    return printable(json.dumps(value, ensure_ascii=False, default=str) if nested else str(value))
