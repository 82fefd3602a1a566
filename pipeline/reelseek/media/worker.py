"""The decoder process: requests arrive pickled on standard input, and answers leave on standard output."""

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

from reelseek.errors import BadVideoError, ReelseekError
from reelseek.media.entries import printable, read_error
from reelseek.media.excerpts import Excerpt, ExcerptRequest
from reelseek.media.fingerprints import fingerprint_file, fingerprint_object
from reelseek.media.messages import Chunk, Errand, Facts, Reply, Request
from reelseek.media.video import Video
from reelseek.places.addresses import is_remote
from reelseek.places.files import File, look

CHUNK_FRAMES = 8
HEARTBEAT_S = 0.25


class Answerer:
    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._last_sent = 0.0

    def send(self, message: Facts | Chunk | Reply | None) -> None:
        pickle.dump(message, self._output, pickle.HIGHEST_PROTOCOL)
        self._output.flush()
        self._last_sent = time.monotonic()

    def heartbeat(self) -> None:
        if time.monotonic() - self._last_sent > HEARTBEAT_S:
            self.send(None)

    def run(self, errand: Errand) -> None:
        try:
            reply = Reply(errand.work(self.heartbeat))
        except Exception as error:
            reply = Reply(failure=_reason(error))
        self.send(reply)

    def answer(self, request: Request) -> None:
        facts = Facts()
        try:
            stored = look(request.path) if is_remote(request.path) else None
            if request.fingerprint:
                facts.fingerprint = (
                    fingerprint_object(stored) if stored else fingerprint_file(request.path, self.heartbeat)
                )
            facts.opened = True
            self.send(facts)
            self._decode(request, stored or request.path, facts)
            if stored and stored.failure:
                raise stored.failure
            if facts.failure and request.fingerprint and not stored:
                # FFmpeg reports a failing drive as bad data. Reading the file again tells the two apart.
                facts.retry = fingerprint_file(request.path, self.heartbeat) != facts.fingerprint
        except OSError as error:
            facts.failure, facts.retry = read_error(error), True
        facts.finished = True
        self.send(facts)

    def _decode(self, request: Request, file: str | File, facts: Facts) -> None:
        try:
            reader = partial(Excerpt, request.choose) if isinstance(request, ExcerptRequest) else Video
            video = reader(file, threads=request.threads, card=request.card, on_progress=self.heartbeat)
            facts.width, facts.height, facts.recorded_at = video.width, video.height, video.recorded_at
            facts.stated_duration_s = video.stated_duration_s
            if request.most_frames and not request.start_s and video.has_over(request.most_frames, request.fps):
                raise BadVideoError(request.too_long)
            facts.cuts_s = video.cuts_s(request.part_s) if request.part_s else []
            self.send(facts)
            began = time.process_time()
            end_s, shared = min([request.end_s, *facts.cuts_s]), request.shared or bool(facts.cuts_s)
            pictures = video.pictures(request.fps, request.framing, request.start_s, end_s, shared=shared)
            while batch := list(islice(pictures, CHUNK_FRAMES)):
                times_s, pixels = zip(*batch, strict=True)
                self.send(Chunk(np.array(times_s), np.stack(pixels)))
            facts.duration_s, facts.failure, facts.cpu_s = video.duration_s, video.damage, time.process_time() - began
        except Exception as error:
            facts.failure = _reason(error)


def _reason(error: Exception) -> str:
    """Whatever a strange file provokes, it is that file's failure."""
    expected = isinstance(error, ReelseekError) and not isinstance(error, OSError)
    return printable(str(error) if expected else f"decoding failed: {type(error).__name__}: {error}")


def main() -> None:
    answerer = Answerer(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # native code may print
    requests: queue.SimpleQueue[Request | Errand] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the parent is gone; leave even if FFmpeg is stuck

    threading.Thread(target=listen, daemon=True).start()
    try:
        answerer.send(None)
        while True:
            if isinstance(request := requests.get(), Errand):
                answerer.run(request)
            else:
                answerer.answer(request)
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
