"""What an index holds."""

from dataclasses import dataclass

import pyarrow.compute as pc

from reelseek.database.damage import check_files
from reelseek.database.runs import Failure, RunRecord, read_runs
from reelseek.database.snapshot import Snapshot
from reelseek.database.videos import REMOVED


@dataclass(frozen=True)
class Status:
    videos: int
    offline: int  # of those videos
    failed: int
    removed: int
    frames: int
    moments: int
    duration_s: float
    model: str | None
    fps: float
    method: str
    format_version: int
    sources: list[str]
    tables: dict[str, str]  # each role's name in Lance
    rebuilding: str | None  # the settings that an unfinished `reprocess` is building
    failures: list[Failure]
    runs: list[RunRecord]  # newest first


def read_status(snapshot: Snapshot, listed: slice = slice(None)) -> Status:
    """`listed` chooses among the failures."""
    check_files(snapshot.folder, snapshot.root)
    rows, settings = snapshot.videos, snapshot.settings
    live = rows.filter(pc.is_valid(rows["video_key"]))
    failed = (
        rows.filter(pc.is_valid(rows["failure_reason"])).sort_by("uri").select(["uri", "failure_reason", "video_key"])
    )
    return Status(
        videos=len(live),
        offline=len(live) - live["missing_since"].null_count,
        failed=len(failed),
        removed=len(rows.filter(pc.equal(rows["index_state"], REMOVED))),
        frames=pc.sum(live["frame_count"], min_count=0).as_py(),
        moments=pc.sum(live["moment_count"], min_count=0).as_py(),
        duration_s=round(pc.sum(live["duration_s"], min_count=0).as_py(), 3),
        model=settings.model,
        fps=settings.fps,
        method=settings.method.name,
        format_version=snapshot.root.format_version,
        sources=sorted(name for name, source in snapshot.root.sources.items() if not source.removed),
        tables={role: table.name for role, table in snapshot.root.tables.items()},
        rebuilding=str(snapshot.root.staged.settings) if snapshot.root.staged else None,
        runs=read_runs(snapshot.folder),
        failures=[
            Failure(r["uri"], r["failure_reason"], r["video_key"] is not None) for r in failed[listed].to_pylist()
        ],
    )
