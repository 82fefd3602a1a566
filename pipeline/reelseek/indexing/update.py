"""Bring an index up to date with scanned sources, and with the tracks that a run asks for."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from reelseek.database.root import Source, latest_root
from reelseek.database.runs import Failure
from reelseek.database.states import State
from reelseek.database.videos import BUILT_IN, VideoRow
from reelseek.database.writer import Writer
from reelseek.errors import RETRIED_KINDS, ReelseekError, UsageError
from reelseek.indexing.building import read_features
from reelseek.indexing.passes import Content, Pass, Target, contents_from_files, decoding_pass, passes_for
from reelseek.indexing.plan import Plan, make_plan
from reelseek.indexing.report import Report, spell_passed_over
from reelseek.indexing.rows import is_features, path_of, record
from reelseek.indexing.run import IndexRun
from reelseek.indexing.status import track_failure
from reelseek.sources.entries import Entry, Listing, to_uri
from reelseek.sources.scan import count_passed_over, list_sources
from reelseek.tracks.registry import PRIMARY, TRACKS, check_names, load_primary, load_track, settings_of
from reelseek.tracks.track import PrimaryTrack, Track, TrackOptions


@dataclass(frozen=True)
class Options:
    """Holds what an `index` or `reprocess` run asks for."""

    settings: TrackOptions
    with_tracks: Sequence[str] = ()
    without_tracks: Sequence[str] = ()
    retry_failed: bool = False

    def __post_init__(self) -> None:
        check_names({*self.with_tracks, *self.without_tracks} - {"all"})
        if {PRIMARY.name, "all"} & set(self.without_tracks):
            raise UsageError(f"every index has the {PRIMARY.name} track")
        if both := sorted(set(self.with_tracks) & set(self.without_tracks)):
            raise UsageError(f"the track '{both[0]}' cannot be both added and dropped")


def index_sources(
    run: IndexRun, sources: Sequence[str | os.PathLike[str]], features: bool, exclude: list[str], options: Options
) -> Report:
    with run.timing("scan"):
        listing = list_sources(sources, features=features, exclude=exclude, progress=run.progress)
    run.report.source_errors = [Failure(*problem) for problem in listing.problems.items()]
    if not listing.entries:
        _refuse_unless_known(run.folder, listing)
    with run.writing() as writer:
        overruled = features and bool(options.settings.model or options.settings.fps)
        for source, kind in listing.scanned.items():
            if kind != "file" or features:
                writer.sources.pop(source, None)  # where manifests disagree, the one indexed last has the last word
                writer.sources[source] = Source(kind, features, exclude, to_uri(os.getcwd()), overruled)
        update = Update(run, writer, options)
        update.add(listing, features, options.settings)
        update.fill(listing.entries)
    return run.finished()


def _refuse_unless_known(folder: str, listing: Listing) -> None:
    """Say why a scan found nothing, unless the index has one of its sources, whose videos have then gone."""
    root = latest_root(folder)
    if root and root.sources.keys() & listing.empty:
        return
    causes = [f"{source}: {why}" for source, why in listing.problems.items()]
    if others := spell_passed_over(count_passed_over(listing)):
        causes.append(f"passed over {others}")
    raise ReelseekError("; ".join(causes))


class Update:
    """Takes the steps of one `index` or `reprocess` run, on an index that is open for writing."""

    def __init__(self, run: IndexRun, writer: Writer, options: Options) -> None:
        self.run, self.writer, self.options = run, writer, options

    @property
    def primary(self) -> PrimaryTrack:
        return load_primary(self.writer.tracks[PRIMARY.name].settings)

    @property
    def is_empty(self) -> bool:
        """Tell whether nothing is stored yet, so that any settings will do."""
        return not (self.writer.tracks and self.writer.tracks[PRIMARY.name].has_rows)

    def targets(self) -> list[Target]:
        """List the live tracks, the primary one first."""
        return [Target(load_track(name, tables.settings), tables) for name, tables in self.writer.tracks.items()]

    def set_track(self, track: Track) -> None:
        """Give the index a track, or a track new settings that need no rebuild."""
        if track.name == PRIMARY.name and self.writer.tracks and self.is_empty and str(track) != str(self.primary):
            self.retry_too_long()
        if track.name in self.writer.tracks:
            self.writer.tracks[track.name].settings = settings_of(track)
        else:
            self.writer.new_track(track.name, settings_of(track), track.tables)

    def choose_tracks(self, primary: PrimaryTrack) -> None:
        """Add and drop the tracks that the run asks to. `primary` has the settings that the run is to end with."""
        asked = TRACKS if "all" in self.options.with_tracks else self.options.with_tracks
        for name in set(asked) - set(self.options.without_tracks) - self.writer.tracks.keys():
            self.set_track(TRACKS[name].configure(None, TrackOptions(fps=primary.summary()["fps"])))
        for name in self.options.without_tracks:
            self.writer.tracks.pop(name, None)
            self.writer.staged.pop(name, None)

    def retry_too_long(self) -> None:
        """Give the videos that were too long for the old settings another try."""
        for row in [row for row in self.writer.catalog.rows.values() if row.failure_kind == "too_long"]:
            self.writer.catalog.put(replace(row, retry_next_run=True))

    def settle(self, listing: Listing, features: bool) -> list[Entry]:
        """Make the changes that need no encoding, and return the files that do."""
        run, catalog = self.run, self.writer.catalog
        with run.timing("plan"):
            plan = make_plan(
                listing, catalog, features=features, retry=self.options.retry_failed, progress=run.progress
            )
            plan.apply(catalog)
        run.statuses = plan.statuses | run.statuses  # what an earlier step of the run did to a video stands
        run.report.moved += plan.moved
        run.report.removed_uris += plan.removed
        run.report.exports_passed_over = max(run.report.exports_passed_over, plan.exports)
        run.report.passed_over |= count_passed_over(listing)
        run.report.notes += [note for note in _notes(listing, plan) if note not in run.report.notes]
        for entry in (entry for entry in plan.work if entry.problem):
            self._record([], entry, [State(failure_kind="read", failure_reason=entry.problem)])
        return [entry for entry in plan.work if not entry.problem]

    def add(self, listing: Listing, features: bool, settings: TrackOptions) -> None:
        """Settle a listing, and store its new and edited videos in every track."""
        stored = self.primary if self.writer.tracks else None
        arrays = list(listing.entries.values()) if features else None
        primary = PRIMARY.admit(stored, self.is_empty, settings, arrays)
        self.set_track(primary)
        if work := self.settle(listing, features):
            primary = primary.prepare(work if features else None)
            self.set_track(primary)
        self.choose_tracks(primary)
        self.run.commit(self.writer)
        for entry in work:
            entry.video_key = self.writer.new_key()
        if features:
            new = Pass(self.targets()[:1], work, partial(read_features, primary.summary()["fps"]))
        else:
            new = decoding_pass(self.targets(), work, primary)
        self.run.execute(self.writer, new, partial(self._record, new.targets))

    def _record(self, targets: Sequence[Target], entry: Entry, states: list[State]) -> None:
        """Store what became of a new or edited file, whose first state is the primary track's."""
        row = record(self.writer.catalog, entry, states[0])
        self.run.statuses[row.uri] = "indexed"
        for target, state in zip(targets[1:], states[1:], strict=True):
            if row.video_key == state.video_key:
                self.note_state(target, state, [row])
        if row.failure_reason:
            self.run.failures[row.uri] = Failure(row.uri, row.failure_reason, row.video_key is not None)

    def note_state(self, target: Target, state: State, rows: list[VideoRow]) -> None:
        """Count what a track made of a video that the index has already."""
        if state.video_key in target.tables.states:
            target.tables.discard([state.video_key])
        target.tables.states[state.video_key] = state
        self.run.attempted.add((target.track.name, state.video_key))
        for row in rows:
            self.run.statuses[row.uri] = "indexed"
            if state.row_counts is None:
                self.run.failures[row.uri] = Failure(row.uri, track_failure(target.track.name, state), searchable=True)

    def gaps(self, targets: list[Target], contents: list[Content]) -> Iterator[tuple[Content, Target]]:
        """Yield the contents that live tracks lack. An edited file waits for the run that takes it in."""
        stored = (content for content in contents if not content.is_edited)
        return ((content, target) for content in stored for target in targets if self._lacks(target, content.row))

    def _lacks(self, target: Target, row: VideoRow) -> bool:
        if is_features(row) or (target.track.name, row.key) in self.run.attempted:
            return False
        state = target.tables.states.get(row.key)
        if state is None or state.failure_kind in RETRIED_KINDS or (state.failure_kind and self.options.retry_failed):
            return True
        return state.input_stamp != target.track.input_stamp(path_of(row))

    def fill(self, listed: Mapping[str, Entry]) -> None:
        """Build the other tracks for the stored videos that they lack, as far as their files are at hand."""
        if others := self.targets()[1:]:
            stored = (row for row in self.writer.catalog.rows.values() if row.video_key is not None)
            lacking = [row for row in stored if any(self._lacks(target, row) for target in others)]
            contents = contents_from_files(self.writer, lacking, listed)
            self.build(list(self.gaps(others, contents)), self.primary)

    def build(self, needs: list[tuple[Content, Target]], primary: PrimaryTrack) -> None:
        """Build stored videos for the targets that need them."""

        def accept(work: Pass, entry: Entry, states: list[State]) -> None:
            for target, state in zip(work.targets, states, strict=True):
                self.note_state(target, state, work.contents[entry.key].rows)

        for work in passes_for(needs, primary):
            self.run.execute(self.writer, work, partial(accept, work))


def _notes(listing: Listing, plan: Plan) -> list[str]:
    headings = {name for entry in listing.entries.values() for name in entry.metadata or ()}
    notes = [f"the manifest's column '{name}' is stored as 'user_{name}'" for name in BUILT_IN if name in headings]
    if "offline" in plan.statuses.values():
        notes.append(
            "videos that went missing along with most of their source or drive were kept as offline; "
            "if they are gone for good, `reelseek remove --offline FOLDER` takes them out"
        )
    if plan.replaced:
        notes.append(f"{plan.replaced} removed paths now hold other content; `reelseek remove --undo` lets them in")
    return notes
