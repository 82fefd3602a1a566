"""Keep each run's record as one small file, which is rewritten as the run goes."""

import json
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import Literal

import msgspec

from reelseek.storage.small_objects import delete_object, names_in, read_object, sizes_below, write_object

RUNS = "_runs"
RUNS_KEPT = 20
NAMES_KEPT = 20  # of failures and of removed videos; the tables have them all

RunState = Literal["running", "done", "interrupted", "failed", "killed"]


@dataclass(frozen=True)
class Failure:
    uri: str
    reason: str
    searchable: bool = False  # part of it, or an earlier version, is in the index all the same


@dataclass
class RunRecord:
    command: str
    runner: str  # "local", or "ray" and the address
    started_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    state: RunState = "running"  # a killed run is marked so by the next one
    error: str | None = None
    model: str | None = None
    fps: float | None = None
    method: str | None = None
    counts: dict[str, int] = field(default_factory=dict)
    elapsed_s: float = 0.0
    stages_s: dict[str, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    removed_uris: list[str] = field(default_factory=list)

    def path(self, folder: str) -> str:
        return f"{folder}/{RUNS}/{datetime.fromisoformat(self.started_at):%Y%m%dT%H%M%S%f}-{self.run_id}.json"


def save_run(folder: str, record: RunRecord) -> None:
    write_object(record.path(folder), json.dumps(asdict(record)).encode())


def read_runs(folder: str) -> list[RunRecord]:
    """Newest first."""

    def read(name: str) -> RunRecord | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # expired just now, or lost in a power cut
            return msgspec.json.decode(read_object(f"{folder}/{RUNS}/{name}"), type=RunRecord)
        return None

    with ThreadPoolExecutor(8) as pool:
        return [record for record in pool.map(read, reversed(names_in(f"{folder}/{RUNS}"))) if record]


def with_parents(uri: str) -> Iterator[str]:
    """Yield each folder above a URI, and then the URI."""
    return accumulate(uri.split("/"), "{}/{}".format)


def erase_names(folder: str, uris: set[str]) -> None:
    """Take these videos and sources, and whatever lies within them, out of the records."""

    def is_named(uri: str) -> bool:
        return not uris.isdisjoint(with_parents(uri))

    records = {record.path(folder): record for record in read_runs(folder)}
    for path in (f"{folder}/{RUNS}/{name}" for name in sizes_below(f"{folder}/{RUNS}")):
        if path not in records:  # it is damaged or half written, and may hold anything
            delete_object(path)
            continue
        record = records[path]
        record.removed_uris = [uri for uri in record.removed_uris if not is_named(uri)]
        record.failures = [f for f in record.failures if not (is_named(f.uri) or any(uri in f.reason for uri in uris))]
        if record.error and any(uri in record.error for uri in uris):
            record.error = "its message named a video that has been purged"
        save_run(folder, record)


def make_room(folder: str) -> None:
    """Drop the oldest records, and mark unfinished runs as killed. Only the holder of the lease may call it."""
    for name in names_in(f"{folder}/{RUNS}")[: 1 - RUNS_KEPT]:
        delete_object(f"{folder}/{RUNS}/{name}")
    for record in read_runs(folder):
        if record.state == "running":
            record.state = "killed"
            save_run(folder, record)
