"""Run work on this machine."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from typing import Any, Generic

from reelseek.decoding.messages import DecodeResult
from reelseek.execution.backlog import Backlog, Piece
from reelseek.execution.executor import POLL_S, EncodedVideo, Job, ModelWorker, Sampling, Value, Worker
from reelseek.execution.pipeline import Frames, Pipeline, join_pieces
from reelseek.execution.processes import LocalBatchJob, Processes
from reelseek.parallel import usable_cores
from reelseek.sources.entries import Entry

WAITING_VIDEOS = 256
BATCH_FRAMES = 1000  # a thread takes no more videos once it has so many, and leaves the rest to the others


class LocalExecutor:
    """Runs work on this machine. A `map` runs in the caller's thread, or in `width` processes if that is over 1."""

    name = "local"

    def __init__(self, width: int = 1) -> None:
        self.width = width
        self._loaded: ModelWorker[Any, Any] | None = None

    def connect(self) -> None:
        pass

    def map(self, function: Callable[..., Value], parts: Iterable[Any], *shared: Any) -> Iterator[Value]:
        calls = (partial(function, part, *shared) for part in parts)
        return _call_in_processes(calls, self.width) if self.width > 1 else (call() for call in calls)

    def start(self, worker: Worker[Any, Value], items: Sequence[Any]) -> Job[Value]:
        return LocalBatchJob(worker, items)

    def start_decoding(
        self, sampling: Sampling, entries: Sequence[Entry], worker: Worker[EncodedVideo, Value]
    ) -> Job[Value]:
        return LocalDecodingJob(sampling, entries, worker)

    def stream(self, worker: ModelWorker[Any, Value], items: Sequence[Any]) -> Iterator[Value]:
        if not items:
            return
        if self._loaded is None or self._loaded != worker:
            self.close()
            worker.load()
            self._loaded = worker
        yield from self._loaded.run(items)

    def close(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded:
            loaded.close()


def _call_in_processes(calls: Iterable[Callable[[], Value]], count: int) -> Iterator[Value]:
    running: deque[tuple[Future[Value], Callable[[], Value]]] = deque()
    with closing(Processes(count)) as processes:
        for call in calls:
            running.append((processes.submit(call), call))
            if len(running) >= 2 * count:
                yield processes.result(*running.popleft())
        while running:
            yield processes.result(*running.popleft())


class LocalDecodingJob(Generic[Value]):
    """Feeds one pipeline, and runs the worker over its videos in threads beside it."""

    def __init__(self, sampling: Sampling, entries: Sequence[Entry], worker: Worker[EncodedVideo, Value]) -> None:
        self._sampling, self._worker, self._cores = sampling, worker, usable_cores()
        self._backlog, self._lock = Backlog[Frames](entries), threading.Lock()
        self._encoded: queue.Queue[EncodedVideo] = queue.Queue(WAITING_VIDEOS)
        self._results: queue.Queue[Value] = queue.Queue(WAITING_VIDEOS)
        self._loaded, self._loading = False, threading.Lock()
        self._pipeline = Pipeline(self, sampling, self._cores)
        self._pipeline.run()
        for _ in range(max(self._cores // 4, 1)):
            self._pipeline.start_thread(self._run_worker)

    @property
    def frames_encoded(self) -> int:
        return self._pipeline.frames_encoded

    def collect(self) -> list[Value]:
        results = []
        with suppress(queue.Empty):
            results.append(self._results.get(timeout=POLL_S))
            while len(results) < WAITING_VIDEOS:
                results.append(self._results.get_nowait())
        if self._pipeline.errors and not results:
            raise self._pipeline.errors[0]
        return results

    wind_down = collect

    def share_done(self) -> float:
        return self._backlog.share_done(self._pipeline.weight_under_way())

    def close(self) -> None:
        self._pipeline.close()

    def take(self) -> Piece | None:
        with self._lock:
            return self._backlog.with_urgency(self._backlog.waiting.popleft()) if self._backlog.waiting else None

    def cut(self, piece: Piece, cuts_s: list[float]) -> None:
        with self._lock:
            self._backlog.cut(piece, cuts_s)

    def finish(self, piece: Piece, decoded: DecodeResult, frames: Frames) -> None:
        with self._lock:
            whole = self._backlog.finish(piece, decoded, frames)
        if whole:
            self._pipeline.put(self._encoded, join_pieces(piece.entry, *whole, len(self._sampling.encoders)))

    def _run_worker(self) -> None:
        while batch := self._next_batch():
            with self._loading:  # only now, so that it does not delay the start of the decoders and encoders
                if not self._loaded:
                    self._worker.load()
                    self._loaded = True
            self._pipeline.put(self._results, self._worker.run(batch))

    def _next_batch(self) -> list[EncodedVideo]:
        batch = [self._pipeline.get(self._encoded)]
        frames = len(batch[0].times_s)
        with suppress(queue.Empty):
            while frames < BATCH_FRAMES and len(batch) < WAITING_VIDEOS:
                batch.append(self._encoded.get_nowait())
                frames += len(batch[-1].times_s)
        return batch
