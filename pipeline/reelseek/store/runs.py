"""Each run's record: one small file, rewritten as the run goes."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Literal

from reelseek.places.notes import delete_note, names_in, read_note, write_note

RUNS = "_runs"
RUNS_KEPT = 20
FAILURES_KEPT = 20  # the videos table has them all

State = Literal["running", "done", "interrupted", "failed", "killed"]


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
    state: State = "running"  # a killed run is marked so by the next one
    error: str | None = None
    model: str | None = None
    fps: float | None = None
    method: str | None = None
    counts: dict[str, int] = field(default_factory=dict)
    elapsed_s: float = 0.0
    stages_s: dict[str, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    def path(self, folder: str) -> str:
        return f"{folder}/{RUNS}/{datetime.fromisoformat(self.started_at):%Y%m%dT%H%M%S%f}-{self.run_id}.json"


def save_run(folder: str, record: RunRecord) -> None:
    write_note(record.path(folder), json.dumps(asdict(record)).encode())


def read_runs(folder: str) -> list[RunRecord]:
    """Newest first."""

    def read(name: str) -> RunRecord | None:
        with suppress(FileNotFoundError, ValueError):  # expired just now, or lost in a power cut
            stored = json.loads(read_note(f"{folder}/{RUNS}/{name}"))
            return RunRecord(**stored | {"failures": [Failure(**failure) for failure in stored["failures"]]})
        return None

    with ThreadPoolExecutor(8) as pool:
        return [record for record in pool.map(read, reversed(names_in(f"{folder}/{RUNS}"))) if record]


def make_room(folder: str) -> None:
    """For the holder of the lease, before its first record: no other run can still be going."""
    for name in names_in(f"{folder}/{RUNS}")[: 1 - RUNS_KEPT]:
        delete_note(f"{folder}/{RUNS}/{name}")
    for record in read_runs(folder):
        if record.state == "running":
            record.state = "killed"
            save_run(folder, record)
