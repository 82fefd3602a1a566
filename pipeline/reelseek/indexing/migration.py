"""Turn an index of format 1 into one of format 2, in one commit that encodes nothing and moves no vector."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from reelseek.database.root import VIDEOS, load_stored
from reelseek.database.states import STATE_SCHEMA, State, count_rows, states_table
from reelseek.database.track_tables import TrackWriter
from reelseek.database.videos import PARTIAL, VideoRow, from_table, read_videos
from reelseek.database.writer import Writer, open_writer, writing
from reelseek.errors import FailureKind
from reelseek.indexing.rows import MEASURED
from reelseek.tracks.columns import keyed
from reelseek.tracks.picture.format_1 import Format1Reader
from reelseek.tracks.picture.tables import FAMILIARITY
from reelseek.tracks.picture.track import PictureTrack
from reelseek.tracks.registry import settings_of


@contextmanager
def open_for_writing(folder: str, dry_run: bool = False) -> Iterator[Writer]:
    """Open the index's writer, and migrate the index first if it has format 1."""
    with open_writer(folder, dry_run) as writer:
        if writer.root.format_version == 1:
            with writing(folder):
                migrate(writer)
            writer.commit()
        yield writer


def migrate(writer: Writer) -> None:
    """Give the picture its states, each failure its kind, and each frame its familiarity. The caller commits."""
    catalog, live = writer.catalog, writer.tracks[PictureTrack.name]
    last_seen = datetime.fromtimestamp(writer.root.committed_at, UTC).replace(tzinfo=None)
    for row in list(catalog.rows.values()):
        if row.failure_reason:
            row = replace(row, failure_kind=_failure_kind(row))
        catalog.put(replace(row, stamp_taken_at=last_seen))
    _migrate_tables(writer, live, list(catalog.rows.values()))
    if staged := writer.staged.get(PictureTrack.name):
        progress = staged.tables.pop(VIDEOS, None)  # which has a row for each finished video
        if load_stored(staged.settings, PictureTrack).has_frames_of(load_stored(live.settings, PictureTrack)):
            del staged.tables["frames"]
        _migrate_tables(writer, staged, from_table(read_videos(progress.dataset if progress else None)))


def _failure_kind(row: VideoRow) -> FailureKind:
    """Tell a failure's kind from its words, which are all that format 1 kept."""
    if row.retry_next_run:
        return "read"
    return "too_long" if str(row.failure_reason).startswith("too long for method") else "content"


def format_1_states(rows: list[VideoRow], windows: Counter[int]) -> dict[int, State]:
    """Work out the picture's states from rows of videos, and from how many rows each has in `graphs`."""
    states = {}
    for row in (row for row in rows if row.video_key is not None):
        state = states[row.key] = State(**{name: getattr(row, name) for name in MEASURED})
        state.row_counts = {"frames": 1, "graphs": max(windows[row.key], 1), "moments": row.moment_count}
        if row.index_state == PARTIAL:
            state.failure_kind, state.failure_reason = row.failure_kind or "content", row.failure_reason
    return states


def _migrate_tables(writer: Writer, tables: TrackWriter, rows: list[VideoRow]) -> None:
    """Migrate the picture's live tables, or those of its unfinished rebuild."""
    track, graphs = load_stored(tables.settings, PictureTrack), tables.tables["graphs"]
    tables.settings = settings_of(track)
    tables.states = format_1_states(rows, count_rows(graphs.fragments()))
    suffix = graphs.name.removeprefix("graphs")
    tables.tables[tables.states_role] = writer.open_table(tables.states_role + suffix)
    if tables.states:
        tables.add(tables.states_role, STATE_SCHEMA, states_table(list(tables.states.values())))
    if graphs.dataset is None or writer.is_dry:
        return
    if FAMILIARITY not in graphs.dataset.schema.names or graphs.dataset.count_rows(f"{FAMILIARITY} IS NULL"):
        # A rebuild with a new method has its own bank, and reads the live frames.
        stored = (tables if "frames" in tables.tables else writer.tracks[track.name]).stored
        reader = Format1Reader(track, replace(stored, record=replace(stored.record, files=tables.files)))
        filled = (reader.with_familiarity(fragment.to_table()) for fragment in graphs.fragments())
        graphs.overwrite(list(map(graphs.write_fragment, filled)), keyed(track.schemas()["graphs"]))
