"""Decode and encode on one machine. Decoder processes and encoder threads all run at once.

feed ─ pieces ─► decoders ─ chunks of pictures ─► encoder threads ─ pieces' vectors ─► feed
"""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np

from reelseek.arrays import Floats, Pixels
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.messages import GPU_PIXELS, DecodeRequest, DecodeResult
from reelseek.execution.backlog import Piece
from reelseek.execution.executor import POLL_S, EncodedVideo, LoadedEncoder, Sampling
from reelseek.sources.entries import Entry

MAX_DECODERS = 32
MAX_DECODER_THREADS = 16
GPU_DECODERS = 8  # beside those on the cores; each takes the next piece when it is free, so the faster kind does more
CUDA_THREADS = 3  # while one computes, the others gather and copy
WAITING_CHUNKS = 64  # per encoder, of up to 8 pictures: 77 MB at 224 pixels
IDLE_S = 0.02
FILL_S = 0.05  # how long a part-filled batch waits for more

Item = TypeVar("Item")
Frames = tuple[Floats, ...]  # of a piece: the times, then each encoder's rows; or nothing, if it has no frame


class Feed(Protocol):
    """Gives a pipeline its pieces and takes their frames. Several threads call it at once."""

    def take(self) -> Piece | None: ...

    def cut(self, piece: Piece, cuts_s: list[float]) -> None: ...

    def finish(self, piece: Piece, decoded: DecodeResult, frames: Frames) -> None: ...


def encoder_threads(device: str, cores: int) -> int:
    return {"cpu": cores, "cuda": CUDA_THREADS}.get(device.partition(":")[0], 1)


def join_pieces(entry: Entry, decoded: DecodeResult, pieces: Sequence[Frames], encoders: int) -> EncodedVideo:
    """Make a video from its pieces' frames, which are given in order."""
    pieces = [frames for frames in pieces if frames] or [(np.empty(0), *[np.empty((0, 0))] * encoders)]
    times_s, *vectors = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
    return EncodedVideo(entry, decoded, times_s, tuple(vectors))


class ClosedError(Exception):
    """Ends a thread of a pipeline that has been closed."""


@dataclass(eq=False)
class _Work:
    """Holds a piece on its way through."""

    piece: Piece
    rows: list[dict[int, Floats]]  # for each encoder, runs of rows by the number of their first frame
    times_s: list[float] = field(default_factory=list)
    decoded: DecodeResult = field(default_factory=DecodeResult)
    unfinished: int = 1  # pictures not yet encoded, and 1 for the decoding itself
    reached_s: float = 0.0

    def weight_done(self) -> float:
        if not (duration_s := self.decoded.stated_duration_s):
            return 0.0
        return (self.piece.entry.size or 1) * min(max(self.reached_s - self.piece.start_s, 0) / duration_s, 1)

    def frames(self) -> Frames:
        if not self.times_s:
            return ()
        return np.array(self.times_s), *(np.concatenate([runs[first] for first in sorted(runs)]) for runs in self.rows)


_Pictures = tuple[_Work, int, Pixels]  # with the number of the first frame within the piece


class _Batcher:
    """Gathers one encoder's pictures, from any videos, into batches."""

    def __init__(self, closed: threading.Event) -> None:
        self.waiting: queue.Queue[_Pictures] = queue.Queue(WAITING_CHUNKS)
        self._carried: _Pictures | None = None  # what did not fit the last batch
        self._closed, self._lock = closed, threading.Lock()

    def take(self, room: int) -> list[_Pictures]:
        """Take the next batch. Kernels are compiled per batch size, so full batches are all of one size."""
        batch: list[_Pictures] = []
        with self._lock:
            while room and not self._closed.is_set():
                try:
                    work, first, pixels = self._carried or self.waiting.get(timeout=FILL_S)
                except queue.Empty:
                    if batch:
                        break
                    continue
                self._carried = (work, first + room, pixels[room:]) if len(pixels) > room else None
                batch.append((work, first, pixels[:room]))
                room -= min(len(pixels), room)
        return batch


class Pipeline:
    def __init__(self, feed: Feed, sampling: Sampling, cores: int) -> None:
        self.frames_encoded = 0
        self.errors: list[BaseException] = []
        self._feed, self._sampling, self._cores = feed, sampling, cores
        framings = [encoder.framing() for encoder in sampling.encoders]
        self._framings = tuple(dict.fromkeys(framings))
        self._framing_numbers = [self._framings.index(framing) for framing in framings]  # by encoder
        self._closed, self._has_pictures, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._batchers = [_Batcher(self._closed) for _ in framings]
        self._seen_large = False  # until then, the GPU's decoders would only crowd the cores
        self._under_way: set[_Work] = set()
        self._decoders = [Decoder() for _ in range(min(cores, MAX_DECODERS))]
        self._threads: list[threading.Thread] = []

    def run(self) -> None:
        for decoder in self._decoders:
            self.start_thread(self._decode, decoder)
        self.start_thread(self._run_encoders)

    def weight_under_way(self) -> float:
        """Return the weight of what is done of the unfinished pieces."""
        with self._lock:
            return sum(work.weight_done() for work in self._under_way)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        for decoder in self._decoders:
            decoder.close()
        for thread in self._threads:
            thread.join()

    def start_thread(self, stage: Callable[..., None], *arguments: object) -> threading.Thread:
        """Run a stage in a thread that `close` waits for, and keep its error."""

        def guarded() -> None:
            try:
                stage(*arguments)
            except ClosedError:
                pass
            except BaseException as error:
                self.errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads.append(thread)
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
                    self._decode_piece(decoder, _Work(piece, [{} for _ in self._batchers]), gpu)
                else:
                    self._closed.wait(IDLE_S)

    def _decode_piece(self, decoder: Decoder, work: _Work, gpu: int | None) -> None:
        with self._lock:
            self._under_way.add(work)
        for message in decoder.decode(self._request(work.piece, gpu)):
            if isinstance(message, DecodeResult):
                if message.cuts_s and not work.decoded.cuts_s:
                    self._feed.cut(work.piece, message.cuts_s)
                work.decoded = message
                self._seen_large |= (message.width or 0) * (message.height or 0) >= GPU_PIXELS
                continue
            first = len(work.times_s)
            with self._lock:
                work.times_s += message.times_s.tolist()
                work.unfinished += len(message.times_s) * len(self._batchers)
            self._has_pictures.set()
            for batcher, number in zip(self._batchers, self._framing_numbers, strict=True):
                self.put(batcher.waiting, (work, first, message.pixels[number]))
        if not self._closed.is_set():  # or its decoder was killed, through no fault of the file's
            self._settle(work, 1)

    def _request(self, piece: Piece, gpu: int | None) -> DecodeRequest:
        return DecodeRequest(
            piece.entry.path,
            self._sampling.fps,
            self._framings,
            # A file that is a large share of what is left gets a like share of the cores.
            threads=min(max(round(self._cores * piece.urgency), 1), self._cores, MAX_DECODER_THREADS),
            start_s=piece.start_s,
            end_s=piece.end_s,
            fingerprint=piece.start_s == 0,
            part_s=piece.part_s,
            gpu=gpu,
            most_frames=self._sampling.most_frames,
            too_long=self._sampling.too_long,
        )

    def _run_encoders(self) -> None:
        while not self._has_pictures.wait(POLL_S):  # a run in which every file fails needs no model
            if self._closed.is_set():
                return

        from reelseek.encoders.hardware import one_thread_per_call

        with one_thread_per_call():
            encoders = [encoder.load() for encoder in self._sampling.encoders]
            threads = [
                self.start_thread(self._encode, number, encoder)
                for number, encoder in enumerate(encoders)
                for _ in range(encoder_threads(encoder.device, self._cores))
            ]
            if gpus := [encoder.device for encoder in encoders if encoder.device.startswith("cuda")]:
                self._start_gpu_decoders(int(gpus[0].partition(":")[2] or 0))
            for thread in threads:
                thread.join()

    def _start_gpu_decoders(self, gpu: int) -> None:
        with self._lock:
            decoders = [] if self._closed.is_set() else [Decoder() for _ in range(GPU_DECODERS)]
            self._decoders = self._decoders + decoders
        for decoder in decoders:
            self.start_thread(self._decode, decoder, gpu)

    def _encode(self, number: int, encoder: LoadedEncoder) -> None:
        while batch := self._batchers[number].take(encoder.batch_size):
            rows = encoder.encode(np.concatenate([pixels for _, _, pixels in batch]))
            if number == 0:  # a frame counts once, however many encoders see it
                with self._lock:
                    self.frames_encoded += len(rows)
            for work, first, pixels in batch:
                work.rows[number][first], rows = np.split(rows, [len(pixels)])
                work.reached_s = work.times_s[first + len(pixels) - 1]
                self._settle(work, len(pixels))

    def _settle(self, work: _Work, count: int) -> None:
        """Count off encoded pictures, or the end of decoding, and pass the piece on once nothing is left."""
        with self._lock:
            work.unfinished -= count
            if work.unfinished:
                return
            self._under_way.remove(work)
        self._feed.finish(work.piece, work.decoded, work.frames())
