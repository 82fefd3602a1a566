"""Change a video's row by what a scan or a track found."""

import os
from dataclasses import replace

import pyarrow as pa

from reelseek.database.catalog import Catalog
from reelseek.database.states import State
from reelseek.database.videos import (
    FAILED,
    INDEXED,
    PARTIAL,
    PENDING,
    REMOVED,
    VideoRow,
    as_stored,
    user_column,
    utc_now,
)
from reelseek.errors import RETRIED_KINDS, FailureKind
from reelseek.indexing.masking import is_masked, masked_row
from reelseek.sources.entries import Entry, printable, to_path
from reelseek.sources.features import FEATURE_SUFFIXES
from reelseek.tracks.registry import PRIMARY

MEASURED = ("video_key", "fingerprint", "frame_count", "duration_s", "width", "height", "recorded_at")


def path_of(row: VideoRow) -> str:
    return to_path(row.home_uri if row.array_name is None else row.home_uri.removesuffix(f"#{row.array_name}"))


def is_features(row: VideoRow) -> bool:
    return os.path.splitext(path_of(row))[1].lower() in FEATURE_SUFFIXES


def entry_of(row: VideoRow) -> Entry:
    if row.uri != row.home_uri:  # its path holds another file, so name one that is not there
        return Entry(row.uri, row.indexed_from, video_key=row.video_key)
    return Entry(path_of(row), row.indexed_from, member=row.array_name, video_key=row.video_key)


def has_stamp(row: VideoRow, entry: Entry) -> bool:
    """Tell whether the file is as it was at the last attempt. Format 1 has no change times."""
    return entry.stamp == row.stamp and row.file_ctime_ns in (None, entry.ctime_ns)


def adds_nothing(row: VideoRow, entry: Entry) -> bool:
    """Tell whether `describe` would leave the row of an unchanged file as it is, which saves copying most rows."""
    if entry.label or entry.metadata or row.missing_since or row.stamp_taken_at is None:
        return False
    same_place = entry.anchor in (None, row.anchor_folder) and entry.folder_birth_ns in (None, row.folder_birth_ns)
    return same_place and row.file_ctime_ns == entry.ctime_ns


def has_own_label(row: VideoRow) -> bool:
    """Tell whether its video_id came from a manifest, and not from its file's name."""
    return row.video_id != (row.array_name or printable(os.path.splitext(os.path.basename(path_of(row)))[0]))


def with_stamp(row: VideoRow, entry: Entry) -> VideoRow:
    row = replace(row)
    if (row.stamp, row.file_ctime_ns) != (entry.stamp, entry.ctime_ns) or row.stamp_taken_at is None:
        row.file_size, row.file_mtime_ns, row.file_etag = entry.stamp
        row.file_ctime_ns, row.stamp_taken_at = entry.ctime_ns, utc_now()
    row.folder_birth_ns = entry.folder_birth_ns or row.folder_birth_ns
    return row


def describe(earlier: VideoRow | None, entry: Entry, schema: pa.Schema) -> VideoRow:
    """Bring a row up to date with the entry's name, source and metadata. A manifest's word outlasts a scan."""
    uri, row = entry.uri, earlier or VideoRow()
    row = replace(row) if earlier and entry.problem else with_stamp(row, entry)
    if row.uri != uri:
        row.video_id = row.video_id if earlier and has_own_label(earlier) else entry.video_id
        row.uri, row.array_name, row.indexed_from = uri, entry.member, entry.source
        row.anchor_folder, row.folder_birth_ns = entry.anchor_folder, entry.folder_birth_ns
    row.anchor_folder = entry.anchor or row.anchor_folder
    row.missing_since = row.missing_since if entry.problem else None
    if row.index_state == REMOVED:  # which keeps none of the user's values
        return masked_row(row) if earlier and is_masked(earlier.uri) else row
    if entry.label:
        row.video_id = entry.video_id
    if entry.metadata:
        row.metadata = dict(row.metadata)
        for heading, value in entry.metadata.items():
            name = user_column(heading)
            if value is None:
                row.metadata.pop(name, None)
            elif not _is_stored(value, row.metadata.get(name), name, schema):
                row.metadata[name] = value
    return row


def _is_stored(value: object, stored: object, name: str, schema: pa.Schema) -> bool:
    if stored is None or name not in schema.names:
        return False
    try:
        return bool(as_stored(value, schema.field(name).type) == stored)
    except (TypeError, ValueError):
        return False


def with_content(row: VideoRow, source: VideoRow) -> VideoRow:
    """Give a row the stored content of another."""
    stored = {name: getattr(source, name) for name in (*MEASURED, "index_state", "moment_count")}
    row = replace(row, **stored)
    if source.index_state == INDEXED:  # its failure was an edit's, and is not this content's
        return with_failure(row, None, None)
    return with_failure(row, source.failure_kind, source.failure_reason)


def with_state(row: VideoRow, state: State) -> VideoRow:
    """Give a row the content that the primary track has stored."""
    row = replace(row, **{name: getattr(state, name) for name in MEASURED})
    row.index_state = PARTIAL if state.failure_kind else INDEXED
    return with_failure(with_moments(row, state), state.failure_kind, state.failure_reason)


def with_moments(row: VideoRow, state: State) -> VideoRow:
    assert state.row_counts
    return replace(row, moment_count=state.row_counts[PRIMARY.moments_table])


def with_failure(row: VideoRow, kind: FailureKind | None, reason: str | None) -> VideoRow:
    return replace(row, failure_kind=kind, failure_reason=reason, retry_next_run=kind in RETRIED_KINDS)


def without_content(row: VideoRow) -> VideoRow:
    state = row.index_state if row.video_key is None else PENDING
    return replace(row, video_key=None, frame_count=0, moment_count=0, index_state=state)


def as_lost(row: VideoRow, reason: str) -> VideoRow:
    """Turn a row whose frames are gone into a failure that each later run tries again."""
    return with_failure(replace(without_content(row), index_state=FAILED), "lost", reason)


def record(catalog: Catalog, entry: Entry, state: State) -> VideoRow:
    """Store what became of a file. A failure never replaces a whole earlier version, nor a longer part of one."""
    row = describe(catalog.rows.get(entry.uri), entry, catalog.schema)
    is_worse = state.failure_kind and (row.index_state == INDEXED or row.frame_count > state.frame_count)
    if state.row_counts and not is_worse:
        row = with_state(row, state)
    else:
        row = with_failure(row, state.failure_kind, state.failure_reason)
    if row.video_key is None:  # so that a bad file is known when it moves
        row.index_state, row.fingerprint = FAILED, state.fingerprint or row.fingerprint
    catalog.put(row)
    return row
