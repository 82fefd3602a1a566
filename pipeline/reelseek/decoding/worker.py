"""Serve as a decoder process: requests arrive pickled on standard input, and answers leave on standard output."""

import os
import pickle
import queue
import sys
import threading
import time
from functools import partial
from itertools import islice
from typing import BinaryIO

import numpy as np

from reelseek.decoding.excerpts import Excerpt
from reelseek.decoding.messages import Chunk, DecodeRequest, DecodeResult, DecoderTask, Reply
from reelseek.decoding.video import Video
from reelseek.errors import BadVideoError, ReelseekError, TooLongError
from reelseek.sources.entries import printable, read_error
from reelseek.sources.fingerprints import fingerprint_file, fingerprint_object
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import File, stat_file

CHUNK_FRAMES = 8
HEARTBEAT_S = 0.25


class DecoderServer:
    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._last_sent = 0.0

    def send(self, message: DecodeResult | Chunk | Reply | None) -> None:
        pickle.dump(message, self._output, pickle.HIGHEST_PROTOCOL)
        self._output.flush()
        self._last_sent = time.monotonic()

    def heartbeat(self) -> None:
        if time.monotonic() - self._last_sent > HEARTBEAT_S:
            self.send(None)

    def run(self, task: DecoderTask) -> None:
        try:
            reply = Reply(task(self.heartbeat))
        except Exception as error:
            reply = Reply(failure=_reason(error))
        self.send(reply)

    def answer(self, request: DecodeRequest) -> None:
        decoded = DecodeResult()
        try:
            stored = stat_file(request.path) if is_remote(request.path) else None
            if request.fingerprint:
                decoded.fingerprint = (
                    fingerprint_object(stored) if stored else fingerprint_file(request.path, self.heartbeat)
                )
            decoded.opened = True
            self.send(decoded)
            self._decode(request, stored or request.path, decoded)
            if stored and stored.failure:
                raise stored.failure
            if decoded.failure and request.fingerprint and not stored:
                # FFmpeg reports a failing drive as bad data. Reading the file again tells the two apart.
                changed = fingerprint_file(request.path, self.heartbeat) != decoded.fingerprint
                decoded.failure_kind = "read" if changed else decoded.failure_kind
        except OSError as error:
            decoded.failure, decoded.failure_kind = read_error(error), "read"
        decoded.finished = True
        self.send(decoded)

    def _decode(self, request: DecodeRequest, file: str | File, decoded: DecodeResult) -> None:
        try:
            reader = partial(Excerpt, request.choose) if request.choose else Video
            video = reader(file, threads=request.threads, gpu=request.gpu, on_progress=self.heartbeat)
            decoded.width, decoded.height, decoded.recorded_at = video.width, video.height, video.recorded_at
            decoded.stated_duration_s = video.stated_duration_s
            if request.most_frames and not request.start_s and video.has_over(request.most_frames, request.fps):
                raise TooLongError(request.too_long)
            decoded.cuts_s = video.cuts_s(request.part_s) if request.part_s else []
            self.send(decoded)
            began = time.process_time()
            end_s, shared = min([request.end_s, *decoded.cuts_s]), bool(request.start_s or decoded.cuts_s)
            framing, *extra = request.framings
            pictures = video.pictures(request.fps, framing, request.start_s, end_s, shared=shared, extra=extra)
            while batch := list(islice(pictures, CHUNK_FRAMES)):
                times_s, *framed = zip(*batch, strict=True)
                self.send(Chunk(np.array(times_s), tuple(map(np.stack, framed))))
            decoded.duration_s, decoded.cpu_s = video.duration_s, time.process_time() - began
            if video.damage:
                raise BadVideoError(video.damage)
        except Exception as error:
            decoded.failure = _reason(error)
            decoded.failure_kind = error.kind if isinstance(error, BadVideoError) else "content"


def _reason(error: Exception) -> str:
    """Describe an error as the file's failure, whatever a strange file has provoked."""
    expected = isinstance(error, ReelseekError) and not isinstance(error, OSError)
    return printable(str(error) if expected else f"decoding failed: {type(error).__name__}: {error}")


def main() -> None:
    server = DecoderServer(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # native code may print
    requests: queue.SimpleQueue[DecodeRequest | DecoderTask] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the parent is gone; leave even if FFmpeg is stuck

    threading.Thread(target=listen, daemon=True).start()
    try:
        server.send(None)
        while True:
            if isinstance(request := requests.get(), DecodeRequest):
                server.answer(request)
            else:
                server.run(request)
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
