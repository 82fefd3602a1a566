"""Repair an index: keep all that is sound, build again what stored frames allow, and leave the rest to the next run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain

from reelseek.database.catalog import Catalog
from reelseek.database.salvage import Survey
from reelseek.database.states import RowCounts, State, count_rows, lacking_tables
from reelseek.database.track_tables import TrackWriter
from reelseek.database.videos import VideoRow
from reelseek.database.writer import Writer
from reelseek.execution.local import LocalExecutor
from reelseek.indexing.building import BuildWorker, read_stored, without_frames
from reelseek.indexing.migration import migrate
from reelseek.indexing.rows import as_lost, entry_of, with_moments, without_content
from reelseek.tracks.registry import PRIMARY, load_track
from reelseek.tracks.track import Track

LOST = "its stored frames were damaged; the next run encodes it again"


def repair_index(folder: str, check_lease: Callable[[], None]) -> tuple[set[str], list[str]]:
    """Publish the repair as one commit. Return the searchable videos' URIs, and notes on what could not be kept."""
    survey = Survey(folder, restore=True)
    found = survey.run()
    writer = Writer(folder, check_lease, repaired=survey.without_damage(found, check_lease))
    for name, tables in (*writer.tracks.items(), *writer.staged.items()):
        if tables.files:
            tables.keep_files(load_track(name, tables.settings).files())
    if found.format_version == 1:
        migrate(writer)
    for name, tables in writer.tracks.items():
        _complete(writer.catalog, load_track(name, tables.settings), tables)
    for tables in writer.staged.values():  # the rebuild makes these videos again when it goes on
        counts = _row_counts(tables)
        tables.discard({key for key in chain(*counts.values()) if lacking_tables(key, tables.states, counts)})
    writer.commit(erase=True)
    writer.tidy(LocalExecutor().map)
    notes = []
    if survey.went_back:
        notes.append("the newest commits could not be read, so their work, and any removal among it, is undone")
    if any(map(survey.has_lost_rows, found.catalog)):
        notes.append(
            "some videos' rows were lost, with their columns and removals. `reelseek reprocess` indexes those files "
            "again, so remove again any that you had removed"
        )
    return {uri for uri, row in writer.catalog.rows.items() if row.video_key is not None}, notes


def _row_counts(tables: TrackWriter) -> RowCounts:
    tables.flush()
    return {role: count_rows(table.fragments()) for role, table in tables.tables.items()}


def _complete(catalog: Catalog, track: Track, tables: TrackWriter) -> None:
    """Make each video whole from its stored frames, or else take it out of the track, for the next run to build."""
    counts = _row_counts(tables)
    stored = set(chain(*counts.values()))
    catalog.doubt(stored)  # since their rows in the catalog may have been lost
    every_row = chain(catalog.former.values(), catalog.rows.values())
    rows = {row.key: row for row in every_row if row.video_key is not None}
    expected = rows.keys() if track.name == PRIMARY.name else rows.keys() & stored
    lacking = {key: roles for key in expected if (roles := lacking_tables(key, tables.states, counts))}
    with_frames = [key for key, roles in lacking.items() if track.frames_table and track.frames_table not in roles]
    made = _build_from_frames(track, tables, [rows[key] for key in with_frames])
    tables.discard(lacking.keys() - made.keys())
    if track.name != PRIMARY.name:
        return
    for row in [row for row in catalog.rows.values() if row.video_key in lacking]:
        catalog.put(with_moments(row, made[row.key]) if row.key in made else as_lost(row, LOST))
    for row in [row for row in catalog.former.values() if row.video_key in lacking]:
        catalog.put_former(with_moments(row, made[row.key]) if row.key in made else without_content(row))


def _build_from_frames(track: Track, tables: TrackWriter, rows: list[VideoRow]) -> dict[int, State]:
    """Replace these videos' rows in every table but that of the frames. Return the states of those that were made."""
    if not rows:
        return {}
    stored = tables.stored
    derived = {role: name for role, name in stored.record.names.items() if role != track.frames_table}
    tables.discard([row.key for row in rows], derived)
    written = replace(stored, record=replace(stored.record, names=derived))
    worker = BuildWorker([(track, written)], partial(read_stored, track, stored))
    worker.load()
    built = worker.run([without_frames(entry_of(row), row) for row in rows])
    for part in built.parts:
        tables.add(part.role, part.schema, part.rows)
    states = (video.states[0] for video in built.videos)
    return {state.video_key: state for state in states if state.row_counts}
