"""How a video's row changes with what a scan or a runner found."""

import os
from dataclasses import replace

import pyarrow as pa

from reelseek.media.entries import Entry, printable, to_path, to_uri
from reelseek.runners.outcome import Outcome
from reelseek.store.content import Written
from reelseek.store.generation import Generation
from reelseek.store.videos import INDEXED, PARTIAL, VideoRow, as_stored, user_column


def path_of(row: VideoRow) -> str:
    return to_path(row.uri if row.array_name is None else row.uri.removesuffix(f"#{row.array_name}"))


def entry_of(row: VideoRow) -> Entry:
    return Entry(path_of(row), row.indexed_from, member=row.array_name)


def describe(row: VideoRow | None, entry: Entry, schema: pa.Schema) -> VideoRow:
    """The row, brought up to date with the entry's name, place and metadata. A manifest's word outlasts a scan."""
    uri = entry.uri
    row = VideoRow() if row is None else replace(row)
    if row.uri != uri:
        own_name = row.uri and (row.array_name or printable(os.path.splitext(os.path.basename(path_of(row)))[0]))
        row.video_id = entry.video_id if row.video_id == own_name else row.video_id
        row.uri, row.array_name, row.indexed_from = uri, entry.member, entry.source
        row.anchor_folder = to_uri(os.path.dirname(entry.path))
    row.anchor_folder = entry.anchor or row.anchor_folder
    row.file_size, row.file_mtime_ns, row.file_etag = entry.stamp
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


def store_content(generation: Generation, row: VideoRow, outcome: Outcome) -> VideoRow:
    facts, content = outcome.facts, outcome.content
    assert content
    written = content if isinstance(content, Written) else generation.add_content(content, outcome.key)
    row.video_key, row.frame_count, row.moment_count = written.key, written.frame_count, written.moment_count
    row.fingerprint, row.index_state = facts.fingerprint, PARTIAL if facts.failure else INDEXED
    row.duration_s, row.width, row.height, row.recorded_at = (
        facts.duration_s,
        facts.width,
        facts.height,
        facts.recorded_at,
    )
    return row


def record(generation: Generation, outcome: Outcome) -> VideoRow:
    """Store an outcome. A failure never replaces a whole earlier version, nor a longer part of one."""
    facts, content = outcome.facts, outcome.content
    row = describe(generation.rows.get(outcome.entry.uri), outcome.entry, generation.schema)
    row.failure_reason, row.retry_next_run = facts.failure, facts.retry
    if content and not (facts.failure and (row.index_state == INDEXED or row.frame_count > content.frame_count)):
        store_content(generation, row, outcome)
    generation.put(row)
    return row
