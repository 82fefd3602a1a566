"""Index videos on this machine. Decoder processes, encoder threads and folding threads all run at once.

decoders ─ chunks of pictures ─► encoder lanes ─ whole videos ─► folders ─► outcomes
"""

import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from reelseek.arrays import Floats
from reelseek.encoders.catalog import Model
from reelseek.media.decoder import Decoder
from reelseek.media.entries import Entry
from reelseek.media.messages import Chunk, Facts, Request
from reelseek.method.settings import Method
from reelseek.runners.cores import usable_cores
from reelseek.runners.outcome import Outcome, finish_video

if TYPE_CHECKING:
    from reelseek.encoders.towers import ImageEncoder

MAX_DECODERS = 32
MAX_DECODER_THREADS = 16
CUDA_LANES = 3  # while one computes, the others gather and copy
WAITING_CHUNKS = 64  # of up to 8 pictures: 77 MB at 224 pixels
WAITING_VIDEOS = 256
POLL_S = 0.1
FILL_S = 0.05  # how long a part-filled batch waits for more

Item = TypeVar("Item")


def encoder_lanes(encoder: "ImageEncoder") -> int:
    return {"cpu": usable_cores(), "cuda": CUDA_LANES}.get(encoder.hardware.device.type, 1)


class _ClosedError(Exception):
    pass


@dataclass(eq=False)
class _Work:
    """A video on its way through."""

    entry: Entry
    facts: Facts = field(default_factory=Facts)
    parts: list[tuple[Floats, Floats]] = field(default_factory=list)  # times and vectors, in any order
    unfinished: int = 1  # pictures not yet encoded, and 1 for the decoding itself
    share_done: float = 0.0


class LocalRunner:
    def __init__(self, entries: list[Entry], model: Model, fps: float, method: Method, precision: str) -> None:
        self.frames_encoded = 0
        self._model, self._fps, self._method, self._precision = model, fps, method, precision
        self._cores = usable_cores()
        self._waiting = deque(sorted(entries, key=lambda entry: -(entry.size or 0)))  # no large file is left for last
        self._total_bytes, self._done_bytes = sum(entry.size or 1 for entry in entries), 0.0
        self._chunks: queue.Queue[tuple[_Work, Chunk]] = queue.Queue(WAITING_CHUNKS)
        self._carried: tuple[_Work, Chunk] | None = None  # what did not fit the last batch
        self._encoded: queue.Queue[_Work] = queue.Queue(WAITING_VIDEOS)
        self._outcomes: queue.Queue[Outcome] = queue.Queue(WAITING_VIDEOS)
        self._errors: list[BaseException] = []
        self._closed, self._lock, self._gathering = threading.Event(), threading.Lock(), threading.Lock()
        self._decoders = [Decoder() for _ in range(min(self._cores, MAX_DECODERS, len(entries)))]
        self._threads = [self._start(self._decode, decoder) for decoder in self._decoders]
        self._threads += [self._start(self._fold) for _ in range(max(self._cores // 4, 1))]
        self._threads.append(self._start(self._run_encoder))

    def collect(self) -> list[Outcome]:
        outcomes = []
        with suppress(queue.Empty):
            outcomes.append(self._outcomes.get(timeout=POLL_S))
            while len(outcomes) < WAITING_VIDEOS:
                outcomes.append(self._outcomes.get_nowait())
        if self._errors and not outcomes:
            raise self._errors[0]
        return outcomes

    def share_done(self) -> float:
        return self._done_bytes / self._total_bytes

    def close(self) -> None:
        self._closed.set()
        for decoder in self._decoders:
            decoder.close()
        for thread in self._threads:
            thread.join()

    def _start(self, stage: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                stage(*arguments)
            except _ClosedError:
                pass
            except BaseException as error:
                self._errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _get(self, source: queue.Queue[Item]) -> Item:
        while not self._closed.is_set():
            with suppress(queue.Empty):
                return source.get(timeout=POLL_S)
        raise _ClosedError

    def _put(self, target: queue.Queue[Item], item: Item) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return target.put(item, timeout=POLL_S)
        raise _ClosedError

    def _decode(self, decoder: Decoder) -> None:
        with decoder:
            while task := self._next_task():
                work, request = task
                for message in decoder.decode(request):
                    if isinstance(message, Facts):
                        work.facts = message
                        continue
                    with self._lock:
                        work.unfinished += len(message.times_s)
                    self._put(self._chunks, (work, message))
                self._settle(work, 1, 0.0)

    def _next_task(self) -> tuple[_Work, Request] | None:
        with self._lock:
            if not self._waiting:
                return None
            left_bytes = max(self._total_bytes - self._done_bytes, 1)
            entry = self._waiting.popleft()
        # A file that is a large share of what is left gets a like share of the cores.
        threads = min(max(round(self._cores * (entry.size or 0) / left_bytes), 1), self._cores, MAX_DECODER_THREADS)
        return _Work(entry), Request(entry.path, self._fps, self._model.framing, threads)

    def _run_encoder(self) -> None:
        self._carried = self._get(self._chunks)  # a run in which every file fails needs no model

        from reelseek.encoders.towers import ImageEncoder, one_thread_per_call

        with one_thread_per_call():
            encoder = ImageEncoder(self._model)
            for lane in [self._start(self._encode, encoder) for _ in range(encoder_lanes(encoder))]:
                lane.join()

    def _next_batch(self, room: int) -> list[tuple[_Work, Chunk]]:
        """Pictures from any videos. Kernels are compiled per batch size, so full batches are all of one size."""
        batch: list[tuple[_Work, Chunk]] = []
        with self._gathering:
            while room and not self._closed.is_set():
                try:
                    work, chunk = self._carried or self._chunks.get(timeout=FILL_S)
                except queue.Empty:
                    if batch:
                        break
                    continue
                rest = Chunk(chunk.times_s[room:], chunk.pixels[room:])
                self._carried = (work, rest) if len(rest.times_s) else None
                batch.append((work, Chunk(chunk.times_s[:room], chunk.pixels[:room])))
                room -= len(batch[-1][1].times_s)
        return batch

    def _encode(self, encoder: "ImageEncoder") -> None:
        while batch := self._next_batch(encoder.batch_size):
            vectors = encoder.encode(np.concatenate([chunk.pixels for _, chunk in batch])).astype(self._precision)
            with self._lock:
                self.frames_encoded += len(vectors)
            for work, chunk in batch:
                own, vectors = np.split(vectors, [len(chunk.times_s)])
                work.parts.append((chunk.times_s, own))
                self._settle(work, len(own), float(chunk.times_s[-1]))

    def _settle(self, work: _Work, pieces: int, reached_s: float) -> None:
        """Count off encoded pictures, or the end of decoding, and pass the video on once nothing is left."""
        share = min(reached_s / (work.facts.stated_duration_s or np.inf), 1.0)
        with self._lock:
            work.unfinished -= pieces
            finished = not work.unfinished
            share = 1.0 if finished else max(work.share_done, share)
            self._done_bytes += (share - work.share_done) * (work.entry.size or 1)
            work.share_done = share
        if finished:
            self._put(self._encoded, work)

    def _fold(self) -> None:
        while True:
            work = self._get(self._encoded)
            outcome = Outcome(work.entry, work.facts)
            if work.parts:
                times_s, vectors = map(np.concatenate, zip(*sorted(work.parts, key=lambda p: p[0][0]), strict=True))
                outcome = finish_video(work.entry, work.facts, times_s, vectors, self._method)
            self._put(self._outcomes, outcome)
