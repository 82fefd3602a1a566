"""Decode and encode videos on Ray. The driver hands out pieces and passes on references to their vectors.

backlog ─ pieces ─► pipeline actors ─ vectors, in the object store ─► the worker, in CPU tasks ─ results ─► the driver
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple

import ray
from ray.exceptions import ObjectLostError, RayError

from reelseek.decoding.messages import DecodeResult
from reelseek.execution.backlog import Backlog, Piece
from reelseek.execution.executor import POLL_S, EncodedVideo, Sampling, Value, Worker
from reelseek.execution.pipeline import join_pieces
from reelseek.execution.ray.actors import TOKEN_CPUS, ActorPool, Member
from reelseek.execution.ray.pipeline_actor import ActorReport, PipelineActor
from reelseek.execution.ray.retries import KEPT_DYING, RetryQueue, get_result
from reelseek.execution.ray.tasks import Tasks
from reelseek.execution.visibility import check_unseen
from reelseek.sources.entries import Entry

BATCH_FRAMES, BATCH_VIDEOS = 40_000, 2048  # either fills a batch; so many frames make a table fragment of a good size
BATCH_S = 5.0  # the longest that an encoded video waits for its batch to fill
WORTH_A_NODE_S = 120.0  # of work left
WIND_DOWN_S = 20.0


class _StoredPiece(NamedTuple):
    vectors: Any  # a reference to all that one call of an actor returned
    position: int  # of this piece among those
    frames: int


class _StoredVideo(NamedTuple):
    entry: Entry
    decoded: DecodeResult
    pieces: list[_StoredPiece]
    frames: int
    finished_at: float


@dataclass(frozen=True)
class _Fetcher(Generic[Value]):
    """Fetches videos' vectors for a worker. Beside its result it returns the videos that were lost with their node."""

    worker: Worker[EncodedVideo, Value]
    encoders: int

    def load(self) -> None:
        self.worker.load()

    def run(self, batch: Sequence[_StoredVideo]) -> tuple[list[Value], list[Entry]]:
        fetch, videos, lost = cache(ray.get), [], []
        for video in batch:
            try:
                pieces = [fetch(piece.vectors)[piece.position] for piece in video.pieces]
                videos.append(join_pieces(video.entry, video.decoded, pieces, self.encoders))
            except ObjectLostError:
                lost.append(video.entry)
        return [self.worker.run(videos)] if videos else [], lost

    def give_up(self, item: _StoredVideo, reason: str) -> tuple[list[Value], list[Entry]]:
        return [self.worker.give_up(join_pieces(item.entry, item.decoded, [], self.encoders), reason)], []


class RayDecodingJob(Generic[Value]):
    """Feeds a pipeline in each actor, and runs the worker over their videos in tasks."""

    def __init__(
        self, sampling: Sampling, entries: Sequence[Entry], worker: Worker[EncodedVideo, Value], elastic: bool
    ) -> None:
        self._sampling, self._worker = sampling, worker
        self._backlog = Backlog[_StoredPiece | None](entries)
        self._pieces = RetryQueue(self._backlog.waiting, lambda piece: piece.entry.uri)
        self._videos = RetryQueue(deque[_StoredVideo](), lambda video: video.entry.uri)
        self._tasks = Tasks(_Fetcher(worker, len(sampling.encoders)), self._videos, TOKEN_CPUS)
        self._pool = ActorPool(self._spawn, elastic)
        self._vectors: dict[Member, Any] = {}  # the other half of each member's call
        self._last: dict[Member, ActorReport] = {}
        self._began: float | None = None  # when the first actor answered
        self.frames_encoded = 0

    def collect(self) -> list[Value]:
        self._pool.resize(len(self._backlog.waiting), self._seconds_left() > WORTH_A_NODE_S)
        tasks_lag = bool(self._ready_videos(batches=2))
        for member in self._pool.answered(POLL_S, also=self._tasks.running):
            self._receive(member, tasks_lag)
        decoding = self._backlog.waiting or any(member.held for member in self._pool.members)
        self._tasks.launch(max(self._pool.cpus // 2, 1), lambda: self._ready_videos(flush=not decoding))
        return self._results(0)

    def wind_down(self) -> list[Value]:
        results, until = list[Value](), time.monotonic() + WIND_DOWN_S
        while (self._videos.waiting or self._tasks.running) and time.monotonic() < until:
            self._tasks.launch(max(self._pool.cpus, 2), lambda: self._ready_videos(flush=True))
            results += self._results(POLL_S)
        return results

    def share_done(self) -> float:
        return self._backlog.share_done(sum(last.weight_under_way for m, last in self._last.items() if m.held))

    def close(self) -> None:
        self._pool.close()
        self._tasks.close()

    def _seconds_left(self) -> float:
        done = self.share_done()
        return 0.0 if self._began is None else (time.monotonic() - self._began) * (1 - done) / max(done, 0.01)

    def _ready_videos(self, batches: int = 1, flush: bool = False) -> int:
        """Count the encoded videos that make up so many batches, or return 0 if it is better to wait for more."""
        waiting, frames = self._videos.waiting, 0
        for count, video in enumerate(waiting, 1):
            frames += video.frames
            if frames >= batches * BATCH_FRAMES or count >= batches * BATCH_VIDEOS:
                return count
        overdue = waiting and time.monotonic() > waiting[0].finished_at + batches * BATCH_S
        return len(waiting) if flush or overdue else 0

    def _results(self, wait_s: float) -> list[Value]:
        results = []
        for values, lost in self._tasks.collect(wait_s):
            results += values
            for entry in lost:
                self._backlog.redo(entry)
        return results

    def _spawn(self, options: dict[str, Any], cores: int | None) -> tuple[Any, Any]:
        actor = _ACTOR.options(**options).remote(self._sampling, cores)
        return actor, actor.start.remote(self._worker)

    def _receive(self, member: Member, tasks_lag: bool) -> None:
        """Take in a member's report, and call it again with new pieces."""
        try:
            report: ActorReport = get_result(member.call)
        except RayError as error:
            for piece in self._pieces.on_death(self._pool.on_death(member, error)):
                self._finish(piece, DecodeResult(failure=KEPT_DYING, failure_kind="resources"), None)
            return
        check_unseen(report.complaints)
        member.started, self._began = True, self._began or time.monotonic()
        self.frames_encoded += report.frames_encoded - self._last.get(member, ActorReport()).frames_encoded
        self._last[member] = report
        for piece, cuts_s in report.cuts:
            self._backlog.cut(piece, cuts_s)
        for position, (piece, decoded, frames) in enumerate(report.finished):
            del member.held[piece.entry.uri, piece.start_s]
            self._finish(piece, decoded, _StoredPiece(self._vectors[member], position, frames) if frames else None)
        room = 0 if member.leaving or tasks_lag else report.room
        pieces = [self._backlog.with_urgency(piece) for piece in self._pieces.take(room, member.held.values())]
        member.held |= {(piece.entry.uri, piece.start_s): piece for piece in pieces}
        member.call, self._vectors[member] = member.actor.exchange.options(num_returns=2).remote(pieces)

    def _finish(self, piece: Piece, decoded: DecodeResult, stored: _StoredPiece | None) -> None:
        if whole := self._backlog.finish(piece, decoded, stored):
            decoded, pieces = whole[0], list(filter(None, whole[1]))
            frames = sum(each.frames for each in pieces)
            self._videos.waiting.append(_StoredVideo(piece.entry, decoded, pieces, frames, time.monotonic()))


_ACTOR: Any = ray.remote(PipelineActor)
