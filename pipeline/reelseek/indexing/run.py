"""Do what every run that writes has in common: count, time, commit in batches, and leave a record."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from reelseek.database.runs import NAMES_KEPT, Failure, RunRecord, RunState, make_room, save_run
from reelseek.database.states import State
from reelseek.database.writer import Writer, writing
from reelseek.errors import ReelseekError
from reelseek.execution.executor import Executor
from reelseek.execution.visibility import check_unseen
from reelseek.indexing.building import Built
from reelseek.indexing.estimate import estimate
from reelseek.indexing.interrupts import deferred_interrupt
from reelseek.indexing.migration import open_for_writing
from reelseek.indexing.passes import Pass
from reelseek.indexing.report import Estimate, IndexInterrupted, Report
from reelseek.parallel import single_threaded_blas
from reelseek.progress import Progress
from reelseek.sources.entries import Entry
from reelseek.storage.clients import redact
from reelseek.tracks.registry import PRIMARY, load_primary
from reelseek.tracks.track import PrimaryTrack

COMMIT_EVERY_S = 10.0
COMMIT_SHARE = 0.1  # of the time, at most: a commit takes longer as the tables grow
COMMIT_BYTES = 80 << 20  # of a track's rows, which then make shards that upkeep has no need to merge
COUNTS = ("indexed", "unchanged", "removed", "offline", "failed", "skipped", "moved", "frames_encoded")

Accept = Callable[[Entry, list[State]], None]  # is told each video's state in each of a pass's targets


class IndexRun:
    def __init__(self, folder: str, command: str, executor: Executor, dry_run: bool, progress: Progress) -> None:
        self.folder, self.progress, self._executor = folder, progress, executor
        self.report = Report(estimate=Estimate(0, 0.0, 0) if dry_run else None)
        self.statuses: dict[str, str] = {}  # by URI: indexed, unchanged, offline or skipped
        self.failures: dict[str, Failure] = {}  # which overrule those
        self.attempted: set[tuple[str, int]] = set()  # tracks' names and stored contents' keys
        self.rebuilt_primary: PrimaryTrack | None = None  # the settings that this run rebuilds with, if it does
        self._record = RunRecord(command, executor.name)
        self._stages_s: dict[str, float] = defaultdict(float)
        self._began = self._marked = time.monotonic()
        self._stage, self._recorded = "", False

    def finished(self) -> Report:
        counts = Counter(status for uri, status in self.statuses.items() if uri not in self.failures)
        offline = [uri for uri, status in self.statuses.items() if status == "offline" and uri not in self.failures]
        return replace(
            self.report,
            indexed=counts["indexed"],
            unchanged=counts["unchanged"],
            skipped=counts["skipped"],
            removed=len(self.report.removed_uris),
            removed_uris=sorted(self.report.removed_uris),
            offline=len(offline),
            offline_uris=sorted(offline),
            failed=len(self.failures),
            failures=[self.failures[uri] for uri in sorted(self.failures)],
            elapsed_s=round(time.monotonic() - self._began, 3),
        )

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the time for this stage, and not for the one that it interrupts."""
        outer = self._enter(stage)
        try:
            yield
        finally:
            self._enter(outer)

    def _enter(self, stage: str) -> str:
        now, left = time.monotonic(), self._stage
        self._stages_s[left] += now - self._marked
        self._stage, self._marked = stage, now
        return left

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """Open the index for the run, tidy it afterwards, and record how the run ended."""
        with open_for_writing(self.folder, dry_run=self.report.estimate is not None) as writer:
            try:
                yield writer
                with self.timing("upkeep"):
                    writer.tidy(self._executor.map, progress=self.progress)
            except BaseException as error:
                interrupted = isinstance(error, KeyboardInterrupt)
                self._record.error = None if interrupted else redact(str(error))[:2000]
                with suppress(ReelseekError):
                    self._save(writer, "interrupted" if interrupted else "failed")
                raise
            self._save(writer, "done")

    def commit(self, writer: Writer) -> None:
        with self.timing("commit"):
            writer.commit()
            self._save(writer, "running")

    def _save(self, writer: Writer, state: RunState) -> None:
        if writer.is_dry or not writer.exists:
            return
        self._enter(self._stage)
        report = self.finished()
        primary = self.rebuilt_primary or load_primary(writer.tracks[PRIMARY.name].settings)
        record = self._record = replace(self._record, **primary.summary())
        record.state, record.elapsed_s = state, report.elapsed_s
        record.counts = {name: getattr(report, name) for name in COUNTS}
        record.stages_s = {stage: round(seconds, 3) for stage, seconds in self._stages_s.items() if stage}
        record.failures = (report.source_errors + report.failures)[:NAMES_KEPT]
        record.removed_uris = report.removed_uris[:NAMES_KEPT]
        with writing(self.folder):
            if not self._recorded:
                make_room(self.folder)
            save_run(self.folder, record)
        self._recorded = True

    def execute(self, writer: Writer, work: Pass, accept: Accept) -> None:
        """Run a pass, and commit in batches whatever ends it. A dry run only counts its videos and estimates it."""
        if self.report.estimate is not None:
            self._estimate(work)
        elif work.items:
            self._run(writer, work, accept)

    def _estimate(self, work: Pass) -> None:
        assert self.report.estimate
        if work.contents:
            uris = [row.uri for content in work.contents.values() for row in content.rows]
            self.attempted |= {(target.track.name, key) for target in work.targets for key in work.contents}
        else:
            uris = [entry.uri for entry in work.items]
        self.statuses |= dict.fromkeys(uris, "indexed")
        self.report.estimate += estimate(work, self.progress)

    def _run(self, writer: Writer, work: Pass, accept: Accept) -> None:
        with self.timing("start"):
            with writing(self.folder):
                for target in work.targets:
                    target.tables.keep_files(target.track.files())
            worker = work.worker(self._record.path(self.folder))
            if work.sampling:
                job = self._executor.start_decoding(work.sampling, work.items, worker)
            else:
                job = self._executor.start(worker, work.items)
        stage, shown = ("encode", "Indexing") if work.sampling else ("fold", "Folding")
        with self.timing(stage), deferred_interrupt() as interrupted, single_threaded_blas(), closing(job):
            due, frames_before = time.monotonic() + COMMIT_EVERY_S, self.report.frames_encoded
            expected, stop = len(work.items), False
            while expected and not stop:
                stop = interrupted.is_set()
                try:
                    for built in job.wind_down() if stop else job.collect():
                        if self._executor.name != "local":
                            check_unseen(built.complaints)
                        _take_in(writer, work, built, accept)
                        expected -= len(built.videos)
                except Exception:
                    with suppress(ReelseekError):  # the first error is the one to tell
                        self.commit(writer)
                    raise
                self.report.frames_encoded = frames_before + job.frames_encoded
                self.progress(shown, job.share_done(), 1.0)
                is_full = any(target.tables.unwritten_bytes >= COMMIT_BYTES for target in work.targets)
                if (began := time.monotonic()) >= due or is_full:
                    self.commit(writer)
                    due = time.monotonic() + max(COMMIT_EVERY_S, (time.monotonic() - began) / COMMIT_SHARE)
            self.commit(writer)
            if interrupted.is_set():
                raise IndexInterrupted(self.finished())


def _take_in(writer: Writer, work: Pass, built: Built, accept: Accept) -> None:
    for part in built.parts:
        work.targets[part.track].tables.add(part.role, part.schema, part.rows)
    if not work.contents:  # the catalog may not take what was made of a file, and its rows must then go again
        with_rows = (video for video in built.videos if video.states[0].row_counts or len(video.states) > 1)
        writer.catalog.doubt(video.entry.key for video in with_rows)
    for video in built.videos:
        accept(video.entry, video.states)
