"""An index run: scan, plan, run, and commit in batches."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from threadpoolctl import threadpool_limits

from reelseek.binding import bind_model
from reelseek.encoders.catalog import SHORT_NAMES, Model
from reelseek.errors import ReelseekError
from reelseek.indexing.estimate import estimate_features, estimate_videos
from reelseek.indexing.interrupts import deferred_interrupt
from reelseek.indexing.options import Options, choose_settings, fit_features
from reelseek.indexing.plan import Plan, make_plan
from reelseek.indexing.report import IndexInterrupted, Report
from reelseek.indexing.rows import record
from reelseek.media.entries import Entry, Listing
from reelseek.media.messages import Facts
from reelseek.media.sources import list_sources
from reelseek.progress import Progress
from reelseek.runners.features import FeatureRunner
from reelseek.runners.local import LocalRunner
from reelseek.runners.outcome import Outcome, Runner
from reelseek.store.root import Root, Settings, Source, latest_root
from reelseek.store.snapshot import Snapshot
from reelseek.store.status import Failure
from reelseek.store.videos import BUILT_IN, VIDEO_SCHEMA, VideoRow, from_table
from reelseek.store.writer import Writer, open_writer

COMMIT_EVERY_S = 10.0
COMMIT_EVERY_FRAMES = 32_768


class IndexJob:
    def __init__(
        self, folder: Path, sources: Sequence[str | os.PathLike[str]], options: Options, progress: Progress
    ) -> None:
        self._folder, self._options, self._progress = folder, options, progress
        self._began = time.monotonic()
        self._listing = list_sources(sources, features=options.features, exclude=options.exclude, progress=progress)
        self._report = Report(source_errors=[Failure(*problem) for problem in self._listing.problems.items()])
        self._model: Model | None = None
        root = latest_root(folder)
        if not self._listing.entries and not (root and root.sources.keys() & self._listing.problems.keys()):
            raise ReelseekError("; ".join(f"{source}: {why}" for source, why in self._listing.problems.items()))

    def rehearse(self) -> Report:
        """Plan and estimate. Writes nothing."""
        root = latest_root(self._folder)
        table = Snapshot(self._folder, root).videos if root else VIDEO_SCHEMA.empty_table()
        settings, plan, readable = self._plan(root, {row.uri: row for row in from_table(table)}, table.schema)
        report = self._report
        report.failures = [Failure(entry.uri, entry.problem) for entry in plan.work if entry.problem]
        report.indexed, report.failed = report.indexed + len(readable), len(report.failures)
        if self._model and not self._options.features:
            report.estimate = estimate_videos(readable, self._model, settings, self._progress)
        else:
            report.estimate = estimate_features(readable, settings)
        return self._finished()

    def run(self) -> Report:
        with open_writer(self._folder) as writer:
            settings, plan, readable = self._plan(writer.root, writer.rows, writer.schema)
            with deferred_interrupt() as interrupted, threadpool_limits(1, "blas"):
                self._apply(writer, settings, plan)
                if readable:
                    with closing(self._runner(readable, settings)) as runner:
                        self._gather(writer, runner, len(readable), interrupted.is_set)
                if interrupted.is_set():
                    raise IndexInterrupted(self._finished())
            writer.tidy()
        return self._finished()

    def _plan(
        self, root: Root | None, rows: dict[str, VideoRow], schema: pa.Schema
    ) -> tuple[Settings, Plan, list[Entry]]:
        options, report = self._options, self._report
        settings = choose_settings(root, options, self._listing)
        retry = options.retry_failed or (root is not None and settings.method != root.settings.method)
        plan = make_plan(self._listing, rows, schema, features=options.features, retry=retry, progress=self._progress)
        readable = [entry for entry in plan.work if not entry.problem]
        if options.features and settings.width is None:
            settings = fit_features(settings, readable)
        if readable and (not options.features or (options.model and options.model not in SHORT_NAMES)):
            settings, self._model = bind_model(settings)
        report.indexed, report.unchanged, report.removed = plan.copied, plan.unchanged, plan.removed
        report.moved, report.skipped = plan.moved, plan.skipped
        report.notes = _notes(self._listing, plan)
        return settings, plan, readable

    def _apply(self, writer: Writer, settings: Settings, plan: Plan) -> None:
        """Everything that needs no encoding, in one commit."""
        writer.settings = settings
        for source, kind in self._listing.scanned.items():
            if kind != "file":
                writer.sources[source] = Source(kind, self._options.features, list(self._options.exclude))
        for uri in plan.drop:
            writer.drop(uri)
        for row in plan.put:
            writer.put(row)
        for entry in plan.work:
            if entry.problem:
                self._record(writer, Outcome(entry, Facts(failure=entry.problem, retry=True)))
        writer.commit()

    def _runner(self, entries: list[Entry], settings: Settings) -> Runner:
        if self._options.features:
            return FeatureRunner(entries, settings.fps, settings.method, settings.width, settings.precision)
        assert self._model
        return LocalRunner(entries, self._model, settings.fps, settings.method, settings.precision)

    def _gather(self, writer: Writer, runner: Runner, expected: int, interrupted: Callable[[], bool]) -> None:
        due, stop = time.monotonic() + COMMIT_EVERY_S, False
        while expected and not stop:
            stop = interrupted()  # read first, so that one more collection follows it
            try:
                outcomes = runner.collect()
            except Exception:
                writer.commit()
                raise
            for outcome in outcomes:
                self._record(writer, outcome)
            expected -= len(outcomes)
            self._report.frames_encoded = runner.frames_encoded
            self._progress("Indexing", runner.share_done(), 1.0)
            if time.monotonic() >= due or writer.pending_frames >= COMMIT_EVERY_FRAMES:
                writer.commit()
                due = time.monotonic() + COMMIT_EVERY_S
        writer.commit()

    def _record(self, writer: Writer, outcome: Outcome) -> None:
        row = record(writer, outcome)
        if row.failure_reason:
            self._report.failed += 1
            self._report.failures.append(Failure(row.uri, row.failure_reason, row.video_key is not None))
        else:
            self._report.indexed += 1

    def _finished(self) -> Report:
        failures = sorted(self._report.failures, key=lambda failure: failure.uri)
        return replace(self._report, failures=failures, elapsed_s=round(time.monotonic() - self._began, 3))


def _notes(listing: Listing, plan: Plan) -> list[str]:
    headings = {name for entry in listing.entries.values() for name in entry.metadata or ()}
    notes = [f"the manifest's column '{name}' is stored as 'user_{name}'" for name in BUILT_IN if name in headings]
    if plan.offline:
        notes.append(
            f"{plan.offline} videos are missing, along with all else in their folder or drive, and were kept; "
            "`reelseek remove` takes them out"
        )
    if plan.replaced:
        notes.append(f"{plan.replaced} removed paths now hold other content; `reelseek remove --undo` lets them in")
    return notes
