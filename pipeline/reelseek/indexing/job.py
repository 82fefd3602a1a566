"""An index run: scan, plan, and encode what is new."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from reelseek.database.damage import check_files
from reelseek.database.root import FORMER, Root, Settings, Source, latest_root
from reelseek.database.runs import Failure
from reelseek.database.snapshot import Snapshot
from reelseek.database.videos import BUILT_IN, from_table, read_videos
from reelseek.database.writer import Writer
from reelseek.decoding.messages import DecodeResult
from reelseek.encoders.catalog import SHORT_NAMES, Model
from reelseek.errors import ReelseekError
from reelseek.indexing.estimate import estimate_features, estimate_videos
from reelseek.indexing.options import Options, choose_settings, fit_features
from reelseek.indexing.plan import Known, Plan, make_plan
from reelseek.indexing.report import Estimate, Report, spell_passed_over
from reelseek.indexing.rows import record
from reelseek.indexing.run import IndexRun
from reelseek.sources.entries import Entry, Listing, to_uri
from reelseek.sources.scan import count_passed_over, list_sources
from reelseek.tracks.picture.building import Outcome, read_features
from reelseek.tracks.picture.index_model import bind_model, with_bank


def index_sources(run: IndexRun, sources: Sequence[str | os.PathLike[str]], options: Options, dry_run: bool) -> Report:
    with run.timing("scan"):
        listing = list_sources(sources, features=options.features, exclude=options.exclude, progress=run.progress)
    run.report.source_errors = [Failure(*problem) for problem in listing.problems.items()]
    root = latest_root(run.folder)
    if not listing.entries and not (root and root.sources.keys() & listing.problems.keys()):
        causes = [f"{source}: {why}" for source, why in listing.problems.items()]
        others = spell_passed_over(count_passed_over(listing))
        raise ReelseekError("; ".join(causes + [f"passed over {others}"] * bool(others)))
    update = Update(run, listing, options)
    if dry_run:
        update.plan(root, read_known(run.folder, root))
        run.report.estimate = update.rehearse(*update.bind())
        return run.finished()
    with run.writing() as writer:
        update.plan(writer.root, known_to(writer))
        writer.live.settings, model = update.bind()
        here = to_uri(os.getcwd())
        for source, kind in listing.scanned.items():
            if kind != "file" or options.features:
                overruled = options.features and bool(options.model or options.fps)
                writer.sources.pop(source, None)  # where manifests disagree, the one indexed last has the last word
                writer.sources[source] = Source(kind, options.features, list(options.exclude), here, overruled)
        update.settle(writer)
        update.encode(writer, model)
    return run.finished()


def known_to(writer: Writer) -> Known:
    return Known(writer.live.rows, writer.live.former, writer.live.schema)


def read_known(folder: str, root: Root | None) -> Known:
    """Read what the index holds, for a run that writes nothing."""
    if root:
        check_files(folder, root)
    tables = Snapshot(folder, root).tables if root else {}
    videos, former = read_videos(tables.get("videos")), read_videos(tables.get(FORMER))
    return Known({r.uri: r for r in from_table(videos)}, {r.uri: r for r in from_table(former)}, videos.schema)


@dataclass
class Update:
    """Brings the index up to date with one listing. Call `plan` first."""

    run: IndexRun
    listing: Listing
    options: Options

    def plan(self, root: Root | None, known: Known) -> Plan:
        options, run = self.options, self.run
        self._settings = choose_settings(root, options, self.listing)
        retry = options.retry_failed or (root is not None and self._settings.method != root.settings.method)
        with run.timing("plan"):
            plan = make_plan(self.listing, known, features=options.features, retry=retry, progress=run.progress)
        self._plan, self._readable = plan, [entry for entry in plan.work if not entry.problem]
        run.statuses = plan.statuses | run.statuses  # what an earlier step of the run did to a video stands
        run.report.removed_uris += plan.removed
        run.report.exports_passed_over = max(run.report.exports_passed_over, plan.exports)
        run.report.passed_over |= count_passed_over(self.listing)
        run.report.moved += plan.moved
        run.report.notes += [note for note in _notes(self.listing, plan) if note not in run.report.notes]
        return plan

    def bind(self) -> tuple[Settings, Model | None]:
        """The model is looked for only if the plan needs it."""
        options, settings = self.options, self._settings
        is_new = settings.width is None  # the first frames stored fix the width, and the bank with it
        if options.features and is_new:
            settings = fit_features(settings, self._readable)
        model = None
        if self._readable and (not options.features or (options.model and options.model not in SHORT_NAMES)):
            settings, model = bind_model(settings)
        return with_bank(settings) if is_new else settings, model

    def rehearse(self, settings: Settings, model: Model | None, also: Sequence[Entry] = ()) -> Estimate:
        """Count the work, with `also`, as if it were done, and time a sample of it."""
        work = list({entry.uri: entry for entry in (*also, *self._readable)}.values())
        self.run.failures |= {e.uri: Failure(e.uri, e.problem) for e in self._plan.work if e.problem}
        self.run.statuses |= {entry.uri: "indexed" for entry in work}
        if model and not self.options.features:
            return estimate_videos(work, model, settings, self.run.progress)
        return estimate_features(work, settings)

    def settle(self, writer: Writer) -> None:
        """Everything that needs no encoding, in one commit."""
        for uri in self._plan.drop:
            writer.live.drop(uri)
        for uri in self._plan.drop_former:
            writer.live.drop_former(uri)
        for row in self._plan.put.values():
            writer.live.put(row)
        for row in self._plan.put_former:
            writer.live.put_former(row)
        for entry in self._plan.work:
            if entry.problem:
                self._record(writer, Outcome(entry, DecodeResult(failure=entry.problem, failure_kind="read")))
        self.run.commit(writer)

    def encode(self, writer: Writer, model: Model | None) -> None:
        if not (entries := self._readable):
            return
        run, live = self.run, writer.live
        assert live.settings
        run.keep_bank(live.settings)
        if self.options.features:
            read = partial(read_features, live.settings, live.recipe())
            stage, start = "fold", partial(run.start, read, entries)
        else:
            assert model
            stage, start = "encode", partial(run.start_decoding, entries, live)
        run.gather(stage, start, len(entries), partial(self._record, writer), writer, live)

    def _record(self, writer: Writer, outcome: Outcome) -> None:
        row = record(writer.live, outcome)
        self.run.statuses[row.uri] = "indexed"
        if row.failure_reason:
            self.run.failures[row.uri] = Failure(row.uri, row.failure_reason, row.video_key is not None)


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
