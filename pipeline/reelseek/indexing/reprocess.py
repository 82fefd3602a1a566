"""Scan the recorded sources again, and do the least that brings the index up to date with them and the settings."""

import os
from collections import ChainMap
from dataclasses import replace

from reelseek.database.root import Source
from reelseek.database.runs import Failure
from reelseek.database.videos import REMOVED, VideoRow
from reelseek.database.writer import Writer
from reelseek.errors import ReelseekError
from reelseek.indexing.rebuild import rebuild
from reelseek.indexing.report import Report
from reelseek.indexing.rows import is_features, path_of
from reelseek.indexing.run import IndexRun
from reelseek.indexing.update import Options, Update
from reelseek.sources.entries import Listing, read_error, to_path, to_uri
from reelseek.sources.folders import is_within
from reelseek.sources.scan import list_sources
from reelseek.tracks.registry import PRIMARY, load_track, settings_of
from reelseek.tracks.track import PrimaryTrack, Track, TrackOptions


def reprocess(run: IndexRun, options: Options, drop_unreadable: bool) -> Report:
    with run.writing() as writer:
        update = Update(run, writer, options)
        primary, changed = _change_settings(update)
        listings = _scan(run, writer)
        listed = ChainMap(*(listing.entries for listing in listings.values()))
        if changed:
            for features, listing in listings.items():
                update.settle(listing, features)
            rebuild(update, changed, primary, listed, drop_unreadable)
        overruled = any(source.overruled for source in writer.sources.values())
        for features, listing in listings.items():
            stored = update.primary.summary()
            settings = TrackOptions(stored["model"], stored["fps"]) if features and overruled else TrackOptions()
            update.add(listing, features, settings)
        update.fill(listed)
        run.commit(writer)
    return run.finished()


def _change_settings(update: Update) -> tuple[PrimaryTrack, list[Track]]:
    """Return the primary track as it is to be, and the tracks that must be rebuilt. Other changes apply at once."""
    writer, asked = update.writer, update.options.settings
    features_uri = None
    if asked.model or asked.fps:
        stored = (row for row in writer.catalog.rows.values() if row.video_key is not None)
        features_uri = next((row.uri for row in stored if is_features(row)), None)
    primary = PRIMARY.configure(update.primary, replace(asked, features_uri=features_uri))
    update.choose_tracks(primary)
    changed: list[Track] = []
    for target in update.targets():
        old, rate = target.track, TrackOptions(fps=primary.summary()["fps"])
        wanted = primary if old.name == primary.name else old.configure(old, rate)
        staged = writer.staged.get(old.name)
        if staged and staged.settings != settings_of(wanted) and asked != TrackOptions():
            update.run.report.notes.append(
                f"this run drops the unfinished rebuild with {load_track(old.name, staged.settings)}"
            )
            del writer.staged[old.name]
        if target.tables.has_rows and wanted.reusable(old) != "everything":
            changed.append(wanted)
        else:  # nothing is stored, or the same weights have a new name
            update.set_track(wanted)
    return primary, changed


def _scan(run: IndexRun, writer: Writer) -> dict[bool, Listing]:
    """List the recorded sources: those of video under False, and those of features under True."""
    kept = [row for row in writer.catalog.rows.values() if row.index_state != REMOVED]
    recorded = {name: source for name, source in writer.sources.items() if not source.removed}
    alone = (row for row in kept if row.indexed_from not in recorded)
    sources = {to_uri(path_of(row)): Source("file", is_features(row), [], "") for row in alone} | recorded
    listings = {features: Listing() for features in sorted({source.features for source in sources.values()})}
    with run.timing("scan"):
        for name, source in sources.items():
            given = f"{name}/" if source.kind == "folder" else name
            listing = listings[source.features]
            here, exclude = to_path(source.working_folder), source.exclude
            try:
                list_sources(
                    [given], features=source.features, exclude=exclude, progress=run.progress, into=listing, here=here
                )
            except (ReelseekError, OSError) as error:
                listing.problems[name] = str(error) if isinstance(error, ReelseekError) else read_error(error)
    if any(listing.problems for listing in listings.values()):
        run.report.source_errors += _source_errors(list(listings.values()), sources, kept)
    return listings


def _source_errors(listings: list[Listing], sources: dict[str, Source], kept: list[VideoRow]) -> list[Failure]:
    """List the scans' problems. A source is no longer missed once its videos are all removed, or found elsewhere."""
    readable = {uri for listing in listings for uri, entry in listing.entries.items() if not entry.problem}
    found = {row.fingerprint for row in kept if row.uri in readable}
    missed = [row for row in kept if row.has_or_awaits_content and row.fingerprint not in found]
    needed = {row.indexed_from for row in missed} | {to_uri(os.path.dirname(path_of(row))) for row in missed}
    problems = {name: why for listing in listings for name, why in listing.problems.items()}
    return [
        Failure(name, why)
        for name, why in problems.items()
        if name not in sources or name in needed or any(is_within(folder, name) for folder in needed)
    ]
