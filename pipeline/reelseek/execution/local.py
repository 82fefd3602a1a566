"""Run the stages on this machine."""

import queue
import threading
from contextlib import suppress
from itertools import chain

from reelseek.decoding.messages import DecodeResult
from reelseek.encoders.catalog import Model
from reelseek.execution.backlog import Backlog, Piece
from reelseek.execution.outcome import Frames, Outcome, fold_frames
from reelseek.execution.pipeline import POLL_S, Pipeline
from reelseek.method.video import Recipe
from reelseek.parallel import usable_cores
from reelseek.sources.entries import Entry

WAITING_VIDEOS = 256


class LocalRunner:
    """Feeds one pipeline, and folds its videos in threads beside it."""

    def __init__(self, entries: list[Entry], model: Model, fps: float, recipe: Recipe, precision: str) -> None:
        self._recipe, self._lock = recipe, threading.Lock()
        self._backlog = Backlog[Frames](entries)
        self._encoded: queue.Queue[tuple[Entry, DecodeResult, Frames]] = queue.Queue(WAITING_VIDEOS)
        self._outcomes: queue.Queue[Outcome] = queue.Queue(WAITING_VIDEOS)
        self._pipeline = Pipeline(self, model, fps, precision, recipe.method, cores := usable_cores())
        self._pipeline.run(*[self._fold] * max(cores // 4, 1))

    @property
    def frames_encoded(self) -> int:
        return self._pipeline.frames_encoded

    def collect(self) -> list[Outcome]:
        outcomes = []
        with suppress(queue.Empty):
            outcomes.append(self._outcomes.get(timeout=POLL_S))
            while len(outcomes) < WAITING_VIDEOS:
                outcomes.append(self._outcomes.get_nowait())
        if self._pipeline.errors and not outcomes:
            raise self._pipeline.errors[0]
        return outcomes

    wind_down = collect

    def share_done(self) -> float:
        return 1 - max(self._backlog.left - self._pipeline.weight_under_way(), 0) / self._backlog.total

    def close(self) -> None:
        self._pipeline.close()

    def take(self) -> Piece | None:
        with self._lock:
            return self._backlog.take()

    def cut(self, piece: Piece, cuts_s: list[float]) -> None:
        with self._lock:
            self._backlog.cut(piece, cuts_s)

    def finish(self, piece: Piece, decoded: DecodeResult, frames: Frames) -> None:
        with self._lock:
            whole = self._backlog.finish(piece, decoded, frames)
        if whole:
            self._pipeline.put(self._encoded, (piece.entry, whole[0], list(chain(*whole[1]))))

    def _fold(self) -> None:
        while True:
            self._pipeline.put(self._outcomes, fold_frames(*self._pipeline.get(self._encoded), self._recipe))
