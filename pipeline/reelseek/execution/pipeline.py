"""Decode and encode on one machine. Decoder processes and encoder threads all run at once.

feed ─ pieces ─► decoders ─ chunks of pictures ─► encoder lanes ─ pieces' vectors ─► feed
"""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from reelseek.decoding.decoder import Decoder
from reelseek.decoding.messages import GPU_PIXELS, Chunk, DecodeRequest, DecodeResult
from reelseek.encoders.catalog import Model
from reelseek.execution.backlog import Piece
from reelseek.execution.outcome import Frames
from reelseek.method.graph import most_frames, too_long
from reelseek.method.settings import Method

if TYPE_CHECKING:
    from reelseek.encoders.towers import ImageEncoder

MAX_DECODERS = 32
MAX_DECODER_THREADS = 16
GPU_DECODERS = 8  # beside those on the cores; each takes the next piece when it is free, so the faster kind does more
CUDA_THREADS = 3  # while one computes, the others gather and copy
WAITING_CHUNKS = 64  # of up to 8 pictures: 77 MB at 224 pixels
POLL_S = 0.1
IDLE_S = 0.02
FILL_S = 0.05  # how long a part-filled batch waits for more

Item = TypeVar("Item")


class Feed(Protocol):
    """Called from several threads."""

    def take(self) -> Piece | None: ...

    def cut(self, piece: Piece, cuts_s: list[float]) -> None: ...

    def finish(self, piece: Piece, decoded: DecodeResult, frames: Frames) -> None: ...


def encoder_threads(encoder: "ImageEncoder", cores: int) -> int:
    return {"cpu": cores, "cuda": CUDA_THREADS}.get(encoder.hardware.device.type, 1)


class ClosedError(Exception):
    """Ends a thread of a pipeline that has been closed."""


@dataclass(eq=False)
class _Work:
    """A piece on its way through."""

    piece: Piece
    decoded: DecodeResult = field(default_factory=DecodeResult)
    frames: Frames = field(default_factory=list)
    unfinished: int = 1  # pictures not yet encoded, and 1 for the decoding itself
    reached_s: float = 0.0


class Pipeline:
    def __init__(self, feed: Feed, model: Model, fps: float, precision: str, method: Method, cores: int) -> None:
        self._limit: dict[str, Any] = {"most_frames": most_frames(method), "too_long": too_long(method)}
        self.frames_encoded = 0
        self.errors: list[BaseException] = []
        self._feed, self._model, self._fps, self._precision, self._cores = feed, model, fps, precision, cores
        self._chunks: queue.Queue[tuple[_Work, Chunk]] = queue.Queue(WAITING_CHUNKS)
        self._carried: tuple[_Work, Chunk] | None = None  # what did not fit the last batch
        self._seen_large = False  # until then, the card's decoders would only crowd the cores
        self._under_way: set[_Work] = set()
        self._closed, self._lock, self._gathering = threading.Event(), threading.Lock(), threading.Lock()
        self._decoders = [Decoder() for _ in range(min(cores, MAX_DECODERS))]
        self._threads: list[threading.Thread] = []

    def run(self, *stages: Callable[[], None]) -> None:
        """Start, along with a thread for each of the caller's own stages."""
        self._threads = [self._start(self._decode, decoder) for decoder in self._decoders]
        self._threads += [self._start(stage) for stage in (self._run_encoder, *stages)]

    def weight_under_way(self) -> float:
        """How much of the unfinished pieces is done."""
        with self._lock:
            works = [work for work in self._under_way if work.decoded.stated_duration_s]
        return sum(
            (w.piece.entry.size or 1)
            * min(max(w.reached_s - w.piece.start_s, 0) / (w.decoded.stated_duration_s or 1), 1)
            for w in works
        )

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        for decoder in self._decoders:
            decoder.close()
        for thread in self._threads:
            thread.join()

    def _start(self, stage: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                stage(*arguments)
            except ClosedError:
                pass
            except BaseException as error:
                self.errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def get(self, source: queue.Queue[Item]) -> Item:
        while not self._closed.is_set():
            with suppress(queue.Empty):
                return source.get(timeout=POLL_S)
        raise ClosedError

    def put(self, target: queue.Queue[Item], item: Item) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return target.put(item, timeout=POLL_S)
        raise ClosedError

    def _decode(self, decoder: Decoder, gpu: int | None = None) -> None:
        with decoder:
            while not self._closed.is_set():
                if (gpu is None or self._seen_large) and (piece := self._feed.take()):
                    self._decode_piece(decoder, _Work(piece), gpu)
                else:
                    self._closed.wait(IDLE_S)

    def _decode_piece(self, decoder: Decoder, work: _Work, gpu: int | None) -> None:
        with self._lock:
            self._under_way.add(work)
        for message in decoder.decode(replace(self._request(work.piece), gpu=gpu, **self._limit)):
            if isinstance(message, DecodeResult):
                if message.cuts_s and not work.decoded.cuts_s:
                    self._feed.cut(work.piece, message.cuts_s)
                work.decoded = message
                self._seen_large |= (message.width or 0) * (message.height or 0) >= GPU_PIXELS
                continue
            with self._lock:
                work.unfinished += len(message.times_s)
            self.put(self._chunks, (work, message))
        if not self._closed.is_set():  # or its decoder was killed, through no fault of the file's
            self._settle(work, 1)

    def _request(self, piece: Piece) -> DecodeRequest:
        # A file that is a large share of what is left gets a like share of the cores.
        threads = min(max(round(self._cores * piece.urgency), 1), self._cores, MAX_DECODER_THREADS)
        first, framing = piece.start_s == 0, self._model.framing
        return DecodeRequest(
            piece.entry.path, self._fps, framing, threads, piece.start_s, piece.end_s, first, piece.part_s, not first
        )

    def _run_encoder(self) -> None:
        self._carried = self.get(self._chunks)  # a run in which every file fails needs no model

        from reelseek.encoders.hardware import one_thread_per_call
        from reelseek.encoders.towers import ImageEncoder

        with one_thread_per_call():
            encoder = ImageEncoder(self._model)
            threads = [self._start(self._encode, encoder) for _ in range(encoder_threads(encoder, self._cores))]
            if (device := encoder.hardware.device).type == "cuda":
                with self._lock:
                    extra = [] if self._closed.is_set() else [Decoder() for _ in range(GPU_DECODERS)]
                    self._decoders = self._decoders + extra
                threads += [self._start(self._decode, decoder, device.index or 0) for decoder in extra]
            for thread in threads:
                thread.join()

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
                work.frames.append((chunk.times_s, own))
                work.reached_s = float(chunk.times_s[-1])
                self._settle(work, len(own))

    def _settle(self, work: _Work, count: int) -> None:
        """Count off encoded pictures, or the end of decoding, and pass the piece on once nothing is left."""
        with self._lock:
            work.unfinished -= count
            if work.unfinished:
                return
            self._under_way.remove(work)
        self._feed.finish(work.piece, work.decoded, work.frames)
