"""How a video's row changes with what a scan or a runner found."""

import os
from dataclasses import replace

import pyarrow as pa

from reelseek.database.generation import Generation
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
from reelseek.indexing.masking import is_masked, masked_row
from reelseek.sources.entries import Entry, printable, to_path
from reelseek.tracks.picture.building import Outcome


def path_of(row: VideoRow) -> str:
    return to_path(row.home_uri if row.array_name is None else row.home_uri.removesuffix(f"#{row.array_name}"))


def entry_of(row: VideoRow) -> Entry:
    entry = Entry(path_of(row), row.indexed_from, member=row.array_name)
    return entry if row.uri == row.home_uri else Entry(row.uri, row.indexed_from)  # its path holds another file


def has_stamp(row: VideoRow, entry: Entry) -> bool:
    """Tell whether the file is as it was at the last attempt. Format 1 has no change times."""
    return entry.stamp == row.stamp and row.file_ctime_ns in (None, entry.ctime_ns)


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
    """Bring a row up to date with the entry's name, place and metadata. A manifest's word outlasts a scan."""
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
    stored = ("video_key", "fingerprint", "index_state", "frame_count", "moment_count")
    measured = ("duration_s", "width", "height", "recorded_at")
    whole = source.index_state == INDEXED
    return replace(
        row,
        **{name: getattr(source, name) for name in stored + measured},
        failure_reason=None if whole else source.failure_reason,
        retry_next_run=not whole and source.retry_next_run,
    )


def without_content(row: VideoRow) -> VideoRow:
    state = row.index_state if row.video_key is None else PENDING
    return replace(row, video_key=None, frame_count=0, moment_count=0, index_state=state)


def as_lost(row: VideoRow, reason: str | None) -> VideoRow:
    """Turn a row whose frames are gone into a failure that each later run tries again."""
    return replace(without_content(row), index_state=FAILED, failure_reason=reason, retry_next_run=True)


def store_content(generation: Generation, row: VideoRow, outcome: Outcome) -> VideoRow:
    decoded, content = outcome.decoded, outcome.content
    assert content
    written = generation.add_content(content, outcome.key)
    row.video_key, row.frame_count, row.moment_count = written.key, written.frame_count, written.moment_count
    row.fingerprint, row.index_state = decoded.fingerprint, PARTIAL if decoded.failure else INDEXED
    row.duration_s, row.width, row.height, row.recorded_at = (
        decoded.duration_s,
        decoded.width,
        decoded.height,
        decoded.recorded_at,
    )
    return row


def record(generation: Generation, outcome: Outcome) -> VideoRow:
    """Store an outcome. A failure never replaces a whole earlier version, nor a longer part of one."""
    decoded, content = outcome.decoded, outcome.content
    row = describe(generation.rows.get(outcome.entry.uri), outcome.entry, generation.schema)
    row.failure_reason, row.retry_next_run = decoded.failure, decoded.retry
    if content and not (decoded.failure and (row.index_state == INDEXED or row.frame_count > content.frame_count)):
        store_content(generation, row, outcome)
    elif row.video_key is None:  # so that a bad file is known when it moves
        row.index_state, row.fingerprint = FAILED, decoded.fingerprint or row.fingerprint
    generation.put(row)
    return row
