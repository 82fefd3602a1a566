"""Decode and encode in an actor: one pipeline, on one GPU or a few cores."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from reelseek.decoding.messages import DecodeResult
from reelseek.execution.backlog import Piece
from reelseek.execution.executor import Sampling, Worker
from reelseek.execution.pipeline import Frames, Pipeline
from reelseek.execution.ray.actors import share_of_cores
from reelseek.execution.visibility import unseen

REPORT_S = 0.25
SHORT_FRAMES = 100


@dataclass
class ActorReport:
    """Tells the driver what an actor has done. The vectors go beside it, to the object store."""

    room: int = 0  # for more pieces
    cuts: list[tuple[Piece, list[float]]] = field(default_factory=list)
    finished: list[tuple[Piece, DecodeResult, int]] = field(default_factory=list)  # with the number of frames
    frames_encoded: int = 0  # so far
    weight_under_way: float = 0.0
    complaints: dict[str, str] = field(default_factory=dict)


class PipelineActor:
    def __init__(self, sampling: Sampling, cores: int | None) -> None:
        """Take so many cores, or else one GPU's share of the node's."""
        self._sampling, self._cores = sampling, cores or share_of_cores()
        self._waiting: deque[Piece] = deque()
        self._report, self._vectors, self._lock = ActorReport(), list[Frames](), threading.Lock()
        self._idle: set[int] = set()  # the decoders' threads that have found nothing to take
        self._ran_out = threading.Event()

    def start(self, worker: Worker[Any, Any]) -> ActorReport:
        self._pipeline = Pipeline(self, self._sampling, self._cores)
        self._pipeline.run()
        self._pipeline.start_thread(worker.load)  # so that the job ends early if it cannot work on this node
        return ActorReport(room=self._cores)

    def exchange(self, pieces: list[Piece]) -> tuple[ActorReport, list[Frames]]:
        """Take new pieces, work for a moment or until a decoder has run out, and hand back what has been finished."""
        self._waiting.extend(pieces)
        self._ran_out.wait(REPORT_S)
        self._ran_out.clear()
        if self._pipeline.errors:
            raise self._pipeline.errors[0]
        with self._lock:
            report, vectors, self._report, self._vectors = self._report, self._vectors, ActorReport(), []
            # Only short pieces are queued ahead: a long one might keep this actor busy when all others are done.
            short = sum(frames <= SHORT_FRAMES for *_, frames in report.finished)
            report.room = len(self._idle) + 2 * short - len(self._waiting)
        report.frames_encoded = self._pipeline.frames_encoded
        report.weight_under_way = self._pipeline.weight_under_way()
        report.complaints = unseen((piece.entry, decoded) for piece, decoded, _ in report.finished)
        return report, vectors

    def take(self) -> Piece | None:
        with self._lock:
            if self._waiting:
                self._idle.discard(threading.get_ident())
                return self._waiting.popleft()
            if threading.get_ident() not in self._idle:
                self._idle.add(threading.get_ident())
                self._ran_out.set()
            return None

    def cut(self, piece: Piece, cuts_s: list[float]) -> None:
        with self._lock:
            self._report.cuts.append((piece, cuts_s))

    def finish(self, piece: Piece, decoded: DecodeResult, frames: Frames) -> None:
        with self._lock:
            self._report.finished.append((piece, decoded, len(frames[0]) if frames else 0))
            self._vectors.append(frames)
