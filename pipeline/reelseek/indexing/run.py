"""What every run that writes has in common: counting, timing, committing in batches, and leaving a record."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from reelseek.database.content import FRAGMENT_FRAMES
from reelseek.database.generation import Generation
from reelseek.database.root import Settings
from reelseek.database.runs import NAMES_KEPT, Failure, RunRecord, State, make_room, save_run
from reelseek.database.writer import Writer, open_writer, writing
from reelseek.errors import ReelseekError
from reelseek.execution.executor import Job
from reelseek.execution.opening import open_executor
from reelseek.execution.visibility import check_unseen
from reelseek.indexing.interrupts import deferred_interrupt
from reelseek.indexing.report import IndexInterrupted, Report
from reelseek.parallel import single_threaded_blas
from reelseek.progress import Progress
from reelseek.sources.entries import Entry
from reelseek.storage.clients import redact
from reelseek.storage.small_objects import has_object, write_object
from reelseek.tracks.picture.banks import bank_path
from reelseek.tracks.picture.building import Outcome, Outcomes, StageWorker, fold_videos, sampling
from reelseek.tracks.picture.index_model import encoded_bank
from reelseek.tracks.picture.vector_index import Map

COMMIT_EVERY_S = 10.0
COMMIT_SHARE = 0.1  # of the time, at most: a commit takes longer as the tables grow
COUNTS = ("indexed", "unchanged", "removed", "offline", "failed", "skipped", "moved", "frames_encoded")


class IndexRun:
    def __init__(self, folder: str, command: str, ray: str | None, progress: Progress) -> None:
        self.folder, self.progress, self._stack = folder, progress, ExitStack()
        self.executor = self._stack.enter_context(open_executor(ray))
        self.report = Report()
        self.statuses: dict[str, str] = {}  # by URI: indexed, unchanged, offline or skipped
        self.failures: dict[str, Failure] = {}  # which overrule those
        self._record = RunRecord(command, self.executor.name)
        self._stages_s: dict[str, float] = defaultdict(float)
        self._began = self._marked = time.monotonic()
        self._stage = ""
        self._recorded = False

    @property
    def probe_path(self) -> str:
        return self._record.path(self.folder)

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
        """An inner stage's time does not count for the outer one."""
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
        with open_writer(self.folder) as writer:
            try:
                with self._stack:
                    yield writer
                    with self.timing("upkeep"):
                        writer.tidy(self._start_pool)
            except BaseException as error:
                interrupted = isinstance(error, KeyboardInterrupt)
                self._record.error = None if interrupted else redact(str(error))[:2000]
                with suppress(ReelseekError):
                    if writer.root:
                        self._save(writer, "interrupted" if interrupted else "failed")
                raise
            self._save(writer, "done")

    def _start_pool(self) -> Map:
        self.progress("Building the vector index", 0, None)
        return self.executor.map

    def start(self, stage: Any, items: list[Any]) -> Job[Outcomes]:
        return self.executor.start(StageWorker(stage, self.folder, self.probe_path), items)

    def start_decoding(self, entries: list[Entry], into: Generation) -> Job[Outcomes]:
        assert into.settings
        worker = StageWorker(partial(fold_videos, into.recipe()), self.folder, self.probe_path)
        return self.executor.start_decoding(sampling(into.settings), entries, worker)

    def keep_bank(self, settings: Settings) -> None:
        """Store the bank that the settings name, before anything is folded with it."""
        if settings.bank and not has_object(path := bank_path(self.folder, settings.bank)):
            with self.timing("start"):
                content = encoded_bank(settings)
            with writing(self.folder):
                write_object(path, content)

    def commit(self, writer: Writer) -> None:
        with self.timing("commit"):
            writer.commit()
            self._save(writer, "running")

    def _save(self, writer: Writer, state: State) -> None:
        assert writer.root
        self._enter(self._stage)
        record, report, settings = self._record, self.finished(), (writer.staged or writer.live).settings
        settings = settings or writer.root.settings
        record.model, record.fps, record.method = settings.model, settings.fps, settings.method.name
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

    def gather(
        self,
        stage: str,
        start: Callable[[], Job[Outcomes]],
        expected: int,
        accept: Callable[[Outcome], None],
        writer: Writer,
        into: Generation,
    ) -> None:
        """Pass each of a runner's outcomes to `accept`, and commit in batches, whatever ends the run."""
        with self.timing("start"):
            runner = start()
        with self.timing(stage), deferred_interrupt() as interrupted, single_threaded_blas(), closing(runner):
            due, frames_before, stop = time.monotonic() + COMMIT_EVERY_S, self.report.frames_encoded, False
            while expected and not stop:
                stop = interrupted.is_set()
                try:
                    outcomes = []
                    for some, complaints in runner.wind_down() if stop else runner.collect():
                        check_unseen(complaints)
                        outcomes += some
                except Exception:
                    with suppress(ReelseekError):  # the first error is the one to tell
                        self.commit(writer)
                    raise
                for outcome in outcomes:
                    accept(outcome)
                expected -= len(outcomes)
                self.report.frames_encoded = frames_before + runner.frames_encoded
                self.progress("Folding" if stage == "fold" else "Indexing", runner.share_done(), 1.0)
                if (began := time.monotonic()) >= due or into.pending_frames >= FRAGMENT_FRAMES:
                    self.commit(writer)
                    due = time.monotonic() + max(COMMIT_EVERY_S, (time.monotonic() - began) / COMMIT_SHARE)
            self.commit(writer)
            if interrupted.is_set():
                raise IndexInterrupted(self.finished())
