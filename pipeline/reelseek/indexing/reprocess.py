"""Scan the recorded sources again, and do the least that brings the index up to date with them and the settings."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from reelseek.database.root import Root, Settings, Source
from reelseek.database.runs import Failure
from reelseek.database.snapshot import Snapshot
from reelseek.database.tables import open_table
from reelseek.database.videos import REMOVED, VideoRow
from reelseek.database.writer import Writer, same_frames
from reelseek.encoders.catalog import Model
from reelseek.errors import ReelseekError
from reelseek.indexing import rebuild
from reelseek.indexing.estimate import estimate_folding
from reelseek.indexing.job import Update, known_to, read_known
from reelseek.indexing.options import Options
from reelseek.indexing.report import Estimate, Report
from reelseek.indexing.rows import path_of
from reelseek.indexing.run import IndexRun
from reelseek.sources.entries import Listing, read_error, to_path, to_uri
from reelseek.sources.features import FEATURE_SUFFIXES
from reelseek.sources.folders import is_within
from reelseek.sources.scan import list_sources
from reelseek.tracks.picture.index_model import bind_model, with_bank


def reprocess(run: IndexRun, options: Options, drop_unreadable: bool) -> Report:
    with run.writing() as writer:
        assert writer.root
        live = writer.live
        wanted, model = _wanted(writer.root, live.rows, options)
        updates = _scan(run, writer.root, live.rows, options)
        if _drops_rebuild(run, writer.root, wanted, options):
            writer.abandon()
        if "frames" not in writer.root.tables:  # nothing is stored, so nothing has to be made again
            live.settings = wanted
            run.commit(writer)
        elif _needs_rebuild(writer.root.settings, wanted):
            for update in updates:
                update.plan(writer.root, known_to(writer))
                update.settle(writer)
            _rebuild(run, writer, wanted, model, updates, drop_unreadable)
        if not _needs_rebuild(writer.root.settings, wanted):
            live.settings = wanted  # the same weights may have a new name
        run.commit(writer)
        for update in updates:
            update.plan(writer.root, known_to(writer))
            live.settings, model = update.bind()
            update.settle(writer)
            update.encode(writer, model)
    return run.finished()


def _rebuild(
    run: IndexRun, writer: Writer, wanted: Settings, model: Model | None, updates: list[Update], drop_unreadable: bool
) -> None:
    listed = {uri: entry for update in updates for uri, entry in update.listing.entries.items()}
    staged = writer.stage(wanted)
    units = rebuild.find_units(known_to(writer), listed if model else {}, bool(model))
    rebuild.build(run, writer, staged, units, model)
    if _may_switch(run, units, drop_unreadable):
        rebuild.switch(run, writer, staged, units)


def _may_switch(run: IndexRun, units: list[rebuild.Unit], drop_unreadable: bool) -> bool:
    lost = sum(len(unit.rows) for unit in units if unit.failure)
    run.report.switched = drop_unreadable or not lost
    if not run.report.switched:
        run.report.notes.append(
            f"the index keeps its old settings, since {lost} videos could not be made again. Bring them back or "
            "`reelseek remove` them and run this again, or add --drop-unreadable; finished videos are not redone"
        )
    return run.report.switched


def rehearse(run: IndexRun, root: Root, options: Options, drop_unreadable: bool) -> Report:
    """Say what `reprocess` would do. Writes nothing."""
    snapshot, known = Snapshot(run.folder, root), read_known(run.folder, root)
    rows = known.rows
    wanted, model = _wanted(root, rows, options)
    _drops_rebuild(run, root, wanted, options)
    updates, estimates = _scan(run, root, rows, options), []
    for update in updates:
        plan = update.plan(root, known)
        for uri in plan.drop:
            rows.pop(uri, None)
        rows |= plan.put
    entries = []
    if "frames" in root.tables and _needs_rebuild(root.settings, wanted):
        listed = {uri: entry for update in updates for uri, entry in update.listing.entries.items()}
        units = rebuild.find_units(known, listed if model else {}, bool(model))
        progress = root.staged and root.staged.settings == wanted and root.staged.tables.get("videos")
        finished = open_table(run.folder, progress).to_table(columns=["uri"])["uri"].to_pylist() if progress else []
        waiting = rebuild.count_units(run, units, finished)
        run.statuses |= {row.uri: "indexed" for unit in waiting for row in unit.rows}
        _may_switch(run, units, drop_unreadable)
        if model:
            entries = [unit.entry for unit in waiting]
        else:
            estimates.append(estimate_folding([unit.stored for unit in waiting], snapshot, wanted))
    for update in updates:
        settings, own = update.bind() if not model else (wanted, model)
        estimates.append(update.rehearse(replace(settings, method=wanted.method), own, entries))
    run.report.estimate = sum(estimates, Estimate(0, 0.0, 0))
    return run.finished()


def _needs_rebuild(stored: Settings, wanted: Settings) -> bool:
    return not same_frames(stored, wanted) or (stored.method, stored.bank) != (wanted.method, wanted.bank)


def _is_features(row: VideoRow) -> bool:
    return os.path.splitext(path_of(row))[1].lower() in FEATURE_SUFFIXES


def _is_listed(row: VideoRow, listings: Iterable[Listing]) -> bool:
    return any(row.uri in listing.entries and not listing.entries[row.uri].problem for listing in listings)


def _wanted(root: Root, rows: dict[str, VideoRow], options: Options) -> tuple[Settings, Model | None]:
    """The settings to end with, and the model if the videos must be encoded again."""
    wanted, model = _with_options(root, rows, options)
    return with_bank(wanted) if model or options.method else wanted, model


def _with_options(root: Root, rows: dict[str, VideoRow], options: Options) -> tuple[Settings, Model | None]:
    stored = root.settings
    wanted = replace(stored, method=options.method or stored.method, fps=float(options.fps or stored.fps))
    if options.model is None and wanted.fps == stored.fps:
        return wanted, None
    if options.model:  # even under its old name, it may have new weights
        wanted = replace(wanted, model=options.model, model_digest=None, width=None)
    features = next((row for row in rows.values() if row.video_key is not None and _is_features(row)), None)
    if features and (wanted.model, wanted.fps) == (stored.model, stored.fps):
        return replace(stored, method=wanted.method), None
    if features:
        raise ReelseekError(
            f"the index holds ready-made features, such as {features.uri}, which cannot be encoded again; "
            "only --method can change, so index new features into another index"
        )
    wanted, model = bind_model(wanted)
    return (wanted, None) if same_frames(stored, wanted) else (replace(wanted, precision="float16"), model)


def _drops_rebuild(run: IndexRun, root: Root, wanted: Settings, options: Options) -> bool:
    """Asking for any settings but those of an unfinished rebuild ends it."""
    if not root.staged or root.staged.settings == wanted or not (options.model or options.fps or options.method):
        return False
    run.report.notes.append(f"this run drops the unfinished rebuild with {root.staged.settings}")
    return True


def _scan(run: IndexRun, root: Root, rows: dict[str, VideoRow], options: Options) -> list[Update]:
    """One update for video, and one for features if there are any."""
    kept = [row for row in rows.values() if row.index_state != REMOVED]
    recorded = {name: source for name, source in root.sources.items() if not source.removed}
    alone = (row for row in kept if row.indexed_from not in recorded)
    sources = {to_uri(path_of(row)): Source("file", _is_features(row), [], "") for row in alone} | recorded
    listings = {False: Listing()} if not sources or not all(s.features for s in sources.values()) else {}
    with run.timing("scan"):
        for name, source in sources.items():
            listing = listings.setdefault(source.features, Listing())
            try:
                given, here = name + "/" * (source.kind == "folder"), to_path(source.working_folder)
                kind: dict[str, Any] = {"features": source.features, "exclude": source.exclude}
                list_sources([given], **kind, progress=run.progress, into=listing, here=here)
            except (ReelseekError, OSError) as error:
                listing.problems[name] = str(error) if isinstance(error, ReelseekError) else read_error(error)
    # A source is no longer missed once its videos have all been removed, or are found in other sources.
    found = {row.fingerprint for row in kept if _is_listed(row, listings.values())}
    kept = [row for row in kept if row.has_or_awaits_content and row.fingerprint not in found]
    places = {row.indexed_from for row in kept} | {to_uri(os.path.dirname(path_of(row))) for row in kept}
    for listing in listings.values():
        for name, why in listing.problems.items():
            if name not in sources or name in places or any(is_within(place, name) for place in places):
                run.report.source_errors.append(Failure(name, why))
    videos = Options(retry_failed=options.retry_failed)
    features = replace(videos, features=True)
    if any(source.overruled for source in sources.values()):
        features = replace(features, model=root.settings.model, fps=root.settings.fps)
    return [Update(run, listing, features if kind else videos) for kind, listing in sorted(listings.items())]
