"""Scan the recorded sources again, and do the least that brings the index up to date with them and the settings."""

import os
from dataclasses import replace

from reelseek.database.root import Source
from reelseek.database.runs import Failure
from reelseek.database.videos import REMOVED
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
from reelseek.tracks.registry import load_track, settings_of
from reelseek.tracks.track import PrimaryTrack, Track, TrackOptions


def reprocess(run: IndexRun, options: Options, drop_unreadable: bool) -> Report:
    with run.writing() as writer:
        update = Update(run, writer, options)
        primary, changed = _change_settings(update)
        listings = _scan(run, writer)
        listed = {uri: entry for listing in listings.values() for uri, entry in listing.entries.items()}
        if changed:
            for features, listing in listings.items():
                update.settle(listing, features)
            rebuild(update, changed, primary, listed, drop_unreadable)
        overruled = any(source.overruled for source in writer.sources.values())
        for features, listing in listings.items():
            stored = update.primary.summary()
            update.add(
                listing,
                features,
                TrackOptions(stored["model"], stored["fps"]) if features and overruled else TrackOptions(),
            )
        update.fill(listed)
        run.commit(writer)
    return run.finished()


def _change_settings(update: Update) -> tuple[PrimaryTrack, list[Track]]:
    """Return the primary track as it is to be, and the tracks that must be rebuilt. Other changes apply at once."""
    writer, asked = update.writer, update.options.settings
    stored = (row for row in writer.catalog.rows.values() if row.video_key is not None)
    features = next((row.uri for row in stored if is_features(row)), None) if asked.model or asked.fps else None
    primary = update.primary.configure(update.primary, replace(asked, features_uri=features))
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
            given, listing = name + "/" * (source.kind == "folder"), listings[source.features]
            here, exclude = to_path(source.working_folder), source.exclude
            try:
                list_sources(
                    [given], features=source.features, exclude=exclude, progress=run.progress, into=listing, here=here
                )
            except (ReelseekError, OSError) as error:
                listing.problems[name] = str(error) if isinstance(error, ReelseekError) else read_error(error)
    if problems := {name: why for listing in listings.values() for name, why in listing.problems.items()}:
        # A source is no longer missed once its videos have all been removed, or are found in other sources.
        readable = {uri for listing in listings.values() for uri, entry in listing.entries.items() if not entry.problem}
        found = {row.fingerprint for row in kept if row.uri in readable}
        missed = [row for row in kept if row.has_or_awaits_content and row.fingerprint not in found]
        places = {row.indexed_from for row in missed} | {to_uri(os.path.dirname(path_of(row))) for row in missed}
        for name, why in problems.items():
            if name not in sources or name in places or any(is_within(place, name) for place in places):
                run.report.source_errors.append(Failure(name, why))
    return listings
