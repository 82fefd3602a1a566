"""Describe what an index holds."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from reelseek.database.damage import check_files
from reelseek.database.runs import Failure, RunRecord, read_runs
from reelseek.database.snapshot import Snapshot
from reelseek.database.states import STATES_SUFFIX, State, read_states
from reelseek.database.tables import open_table
from reelseek.database.videos import REMOVED
from reelseek.tracks.registry import PRIMARY, load_primary, load_track

COUNTED = ["video_key", "missing_since", "index_state", "frame_count", "moment_count", "duration_s"]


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
    tracks: list[str]
    tables: dict[str, str]  # each role's name in Lance
    rebuilding: str | None  # the settings that an unfinished `reprocess` is building
    failures: list[Failure]
    runs: list[RunRecord]  # newest first


def track_failure(track: str, state: State) -> str:
    return f"{track}: {state.failure_reason}"


def read_status(snapshot: Snapshot, listed: slice = slice(None)) -> Status:
    """Check the index's files, and describe it. `listed` chooses among the failures."""
    root = snapshot.root
    check_files(snapshot.folder, root)
    rows, failures = snapshot.videos.select(COUNTED), _failures(snapshot)
    stored = rows.filter(rows["video_key"].is_valid())
    online = stored.filter(stored["missing_since"].is_null())
    offline = stored.filter(stored["missing_since"].is_valid())
    offline = offline.filter(pc.invert(pc.is_in(offline["video_key"], online["video_key"]))) if offline else offline
    live = pa.concat_tables([online, offline])  # an offline video gives way to an online copy
    tables = {role: table.name for record in root.tracks.values() for role, table in record.tables.items()}
    return Status(
        videos=len(live),
        offline=len(offline),
        failed=len({uri for uri, *_ in failures}),
        removed=len(rows.filter(pc.equal(rows["index_state"], REMOVED))),
        frames=pc.sum(live["frame_count"], min_count=0).as_py(),
        moments=pc.sum(live["moment_count"], min_count=0).as_py(),
        duration_s=round(pc.sum(live["duration_s"], min_count=0).as_py(), 3),
        **load_primary(root.tracks[PRIMARY.name].settings).summary(),
        format_version=root.format_version,
        sources=sorted(name for name, source in root.sources.items() if not source.removed),
        tracks=list(root.tracks),
        tables={name: name for name in root.catalog} | tables,
        rebuilding="; ".join(str(load_track(name, record.settings)) for name, record in root.staged.items()) or None,
        runs=read_runs(snapshot.folder),
        failures=[Failure(*failure) for failure in sorted(failures)[listed]],
    )


def _failures(snapshot: Snapshot) -> list[tuple[str, str, bool]]:
    """List the files that failed, and those that only a track other than the primary one failed for."""
    rows = snapshot.videos.select(["uri", "video_key", "failure_reason"])
    failed = rows.filter(rows["failure_reason"].is_valid()).to_pylist()
    failures = [(row["uri"], row["failure_reason"], row["video_key"] is not None) for row in failed]
    for name, record in snapshot.root.tracks.items():
        if name != PRIMARY.name and (table := record.tables.get(name + STATES_SUFFIX)):
            stored = open_table(snapshot.folder, table).to_table(filter="failure_kind IS NOT NULL")
            states = {key: state for key, state in read_states(stored).items() if state.row_counts is None}
            failed = rows.filter(pc.field("video_key").isin(pa.array(list(states), pa.int64()))).to_pylist()
            failures += [(row["uri"], track_failure(name, states[row["video_key"]]), True) for row in failed]
    return failures
